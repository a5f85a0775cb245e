//! Misuse that must not compile. Each case differs from its twin, which runs, by that misuse alone.
//!
//! `TRYBUILD=overwrite` records the messages of a compiler that words them anew.

#[test]
fn misuse_is_refused() {
    trybuild::TestCases::new().compile_fail("tests/compile/*_refused.rs");
}

// The twins are built here, since trybuild would build all dependencies again to run them.
macro_rules! twins {
    ($($case:ident),*) => {$(
        mod $case {
            include!(concat!("compile/", stringify!($case), "_accepted.rs"));

            #[test]
            fn is_accepted_once_mended() {
                main().unwrap();
            }
        }
    )*};
}

twins!(writing, escaping_view, escaping_data, short_borrow);
