//! Running one test on both kinds of device.

macro_rules! on_both {
    ($($test:ident),* $(,)?) => {$(
        mod $test {
            use warpline_device::Device;

            #[test]
            fn sim() {
                (0..16).for_each(|seed| super::$test(&Device::sim(seed)));
            }

            #[test]
            #[ignore = "needs a GPU"]
            fn cuda() {
                super::$test(&Device::cuda(0).unwrap());
            }
        }
    )*};
}
pub(crate) use on_both;
