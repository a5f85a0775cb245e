//! The complex types, whose products run on the real kernels.
//!
//! With its parts alternating, a column-major complex matrix is a real one with twice the rows. If each
//! column `a` of the left factor becomes the two columns `a` and `i a`, the real product of those
//! matrices is the complex one, in as many operations. This is Van Zee's 1m method.

use std::cell::RefCell;

use faer::reborrow::ReborrowMut;
use faer::{MatMut, MatRef};

use super::{CpuKernels, View, column, column_mut, gemm, recursive, transpose};
use crate::kernels::operation::Triangular;
use crate::scalar::Arithmetic;
use crate::simd::vectorised;
use crate::{Scalar, c32, c64};

/// The most rows and columns of the left factor that are expanded at once, and the most columns of a
/// right factor that are transposed at once.
const HEIGHT: usize = 288;
const DEPTH: usize = 144;
const WIDTH: usize = 1024;

thread_local! {
    static BUFFER: RefCell<Vec<c64>> = const { RefCell::new(Vec::new()) };
}

fn multiply<T: Scalar>(
    alpha: c64,
    [a, b]: [View<'_, T>; 2],
    accumulate: bool,
    mut c: MatMut<'_, T>,
) {
    let ((rows, cols), depth) = (c.shape(), a.values.ncols());
    if !accumulate {
        (0..cols).for_each(|col| column_mut(c.rb_mut(), col).fill(T::zeroed()));
    }
    if cols == 1 {
        return add_vector_product(alpha, a, b, c);
    } else if rows == 1 {
        return add_vector_product(alpha, b.t(), a.t(), c.transpose_mut());
    }
    let spans = |len: usize, most| (0..len).step_by(most).map(move |at| (at, most.min(len - at)));
    BUFFER.with_borrow_mut(|buffer| {
        let (of_a, of_b) =
            (2 * HEIGHT.min(rows) * DEPTH.min(depth), DEPTH.min(depth) * WIDTH.min(cols));
        buffer.resize(buffer.len().max(of_a + of_b), c64::ZERO);
        let (of_a, of_b) = bytemuck::cast_slice_mut::<_, T>(buffer).split_at_mut(of_a);
        for (left, width) in spans(cols, WIDTH) {
            for (k, depth) in spans(depth, DEPTH) {
                let mut right = b.values.submatrix(k, left, depth, width);
                if right.row_stride() != 1 {
                    let copy = &mut of_b[..depth * width];
                    transpose::copy(right, MatMut::from_column_major_slice_mut(copy, depth, width));
                    right = MatRef::from_column_major_slice(copy, depth, width);
                }
                for (top, height) in spans(rows, HEIGHT) {
                    let expanded = &mut of_a[..2 * height * depth];
                    expand(alpha, a.block((top, k), (height, depth)), b.conjugated, expanded);
                    let expanded = MatRef::from_column_major_slice(expanded, height, 2 * depth);
                    let c = as_real_mut(c.rb_mut().submatrix_mut(top, left, height, width));
                    gemm(1.0.into(), as_real(expanded), as_real(right), 1.0.into(), c);
                }
            }
        }
    });
}

/// Writes `alpha a` and `i alpha a` for each column `a`. For a conjugated right factor, the second has
/// the other sign.
fn expand<T: Scalar>(alpha: c64, a: View<'_, T>, is_right_conjugated: bool, to: &mut [T]) {
    let ((rows, cols), alpha) = (a.values.shape(), T::from_c64(alpha));
    transpose::copy(
        a.values,
        MatMut::from_column_major_slice_with_stride_mut(to, rows, cols, 2 * rows),
    );
    let turned = alpha * T::from_c64(if is_right_conjugated { -c64::I } else { c64::I });
    vectorised(
        #[inline(always)]
        || {
            for pair in to.chunks_exact_mut(2 * rows) {
                let (first, second) = pair.split_at_mut(rows);
                for (first, second) in first.iter_mut().zip(second) {
                    let value = first.conjugate_if(a.conjugated);
                    (*first, *second) = (alpha * value, turned * value);
                }
            }
        },
    );
}

/// `y += alpha a x`, with its sums in `c64`, so that long ones keep their small terms.
fn add_vector_product<T: Scalar>(alpha: c64, a: View<'_, T>, x: View<'_, T>, mut y: MatMut<'_, T>) {
    // `conj(a) x` is the conjugate of `a conj(x)`.
    let x = Vec::from_iter(
        (0..a.values.ncols()).map(|k| x.at(k, 0).conjugate_if(a.conjugated).to_c64()),
    );
    let mut sums = vec![c64::ZERO; y.nrows()];
    vectorised(
        #[inline(always)]
        || {
            if super::gemv::is_row_major(a.values) {
                for (row, sum) in sums.iter_mut().enumerate() {
                    let terms = column(a.values.transpose(), row).iter().zip(&x);
                    *sum = terms.map(|(value, x)| value.to_c64() * x).sum();
                }
            } else {
                for (col, x) in x.iter().enumerate() {
                    let terms = sums.iter_mut().zip(column(a.values, col));
                    terms.for_each(|(sum, value)| *sum += value.to_c64() * x);
                }
            }
        },
    );
    for (row, sum) in sums.into_iter().enumerate() {
        y[(row, 0)] = T::from_c64(y[(row, 0)].to_c64() + alpha * sum.conjugate_if(a.conjugated));
    }
}

fn as_real<T: Scalar>(a: MatRef<'_, T>) -> View<'_, T::Real> {
    assert!(T::IS_COMPLEX && a.row_stride() == 1);
    let (first, pitch) = (a.as_ptr().cast(), 2 * a.col_stride());
    // SAFETY: each column is a run of pairs of parts, under the same borrow.
    View::of(unsafe { MatRef::from_raw_parts(first, 2 * a.nrows(), a.ncols(), 1, pitch) })
}

fn as_real_mut<T: Scalar>(a: MatMut<'_, T>) -> MatMut<'_, T::Real> {
    assert!(T::IS_COMPLEX && a.row_stride() == 1);
    let (first, pitch) = (a.as_ptr_mut().cast(), 2 * a.col_stride());
    // SAFETY: as above, and the borrow passes to the result.
    unsafe { MatMut::from_raw_parts_mut(first, 2 * a.nrows(), a.ncols(), 1, pitch) }
}

macro_rules! kernels {
    ($($complex:ty),*) => {$(
        impl CpuKernels for $complex {
            fn multiply(alpha: c64, factors: [View<'_, Self>; 2], accumulate: bool, c: MatMut<'_, Self>) {
                multiply(alpha, factors, accumulate, c);
            }

            fn herk(a: MatRef<'_, Self>, c: MatMut<'_, Self>) {
                recursive::herk(a, c);
            }

            fn trsm(shape: Triangular, a: View<'_, Self>, b: MatMut<'_, Self>) {
                recursive::trsm(shape, a, b);
            }

            fn trmm(lower: bool, a: View<'_, Self>, b: MatMut<'_, Self>) {
                recursive::trmm(lower, a, b);
            }

            fn potrf(a: MatMut<'_, Self>) -> Result<(), usize> {
                recursive::potrf(a)
            }
        }
    )*};
}

kernels!(c32, c64);
