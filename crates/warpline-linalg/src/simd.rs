//! Run-time dispatch of a loop to the widest SIMD instructions.

/// Runs an inlined closure with the processor's widest vectors. pulp would call it as `FnOnce`, through
/// a shim that is compiled without them.
pub(crate) fn vectorised<R>(work: impl FnMut() -> R) -> R {
    struct Work<F>(F);
    impl<R, F: FnMut() -> R> pulp::WithSimd for Work<F> {
        type Output = R;

        #[inline(always)]
        fn with_simd<S: pulp::Simd>(mut self, _: S) -> R {
            (self.0)()
        }
    }
    pulp::Arch::new().dispatch(Work(work))
}
