//! Loops over vectors, to be inlined into [vectorised](crate::simd::vectorised) code.

use crate::Scalar;

/// `xᴴ y`
#[inline(always)]
pub(crate) fn dot<T: Scalar>(x: &[T], y: &[T]) -> T {
    const LANES: usize = 16;
    let ((x, x_rest), (y, y_rest)) = (x.as_chunks::<LANES>(), y.as_chunks::<LANES>());
    let mut sums = [T::zeroed(); LANES];
    for (x, y) in x.iter().zip(y) {
        for k in 0..LANES {
            sums[k] = sums[k] + x[k].conjugate() * y[k];
        }
    }
    for ((sum, x), &y) in sums.iter_mut().zip(x_rest).zip(y_rest) {
        *sum = *sum + x.conjugate() * y;
    }
    for half in [8, 4, 2, 1] {
        for k in 0..half {
            sums[k] = sums[k] + sums[k + half];
        }
    }
    sums[0]
}

/// `y -= factor x`
#[inline(always)]
pub(crate) fn subtract<T: Scalar>(factor: T, x: &[T], y: &mut [T]) {
    for (y, &x) in y.iter_mut().zip(x) {
        *y = *y - factor * x;
    }
}
