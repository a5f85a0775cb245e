//! Operations on matrices, on one core.
//!
//! faer is slow to build, so it is used only for the real types, behind functions that are not generic.
//! A complex product is a real one of twice the size, and the other complex operations recurse to it.

mod complex;
pub(crate) mod gemv;
#[cfg(target_arch = "x86_64")]
mod packed;
mod real;
mod recursive;
mod transpose;
pub(crate) mod vector;

use faer::reborrow::ReborrowMut;
use faer::{MatMut, MatRef};
use warpline::{RegionMut, RegionRef};

pub(super) use real::symm;
pub(crate) use transpose::{column, column_mut};

use super::operation::{Form, Triangular};
use crate::scalar::Arithmetic;
use crate::{DenseRef, Layout, Scalar, c64};

/// A row- or column-major matrix to read, which may stand for its conjugate.
#[derive(Clone, Copy)]
pub struct View<'a, T> {
    pub values: MatRef<'a, T>,
    pub conjugated: bool,
}

impl<'a, T: Scalar> View<'a, T> {
    pub fn of(values: MatRef<'a, T>) -> Self {
        Self { values, conjugated: false }
    }

    pub fn of_dense(a: DenseRef<'a, T>) -> Self {
        let (lines, len) = a.layout.major_minor(a.rows, a.cols);
        let stored = MatRef::from_column_major_slice_with_stride(a.values, len, lines, a.pitch);
        Self::of(if a.layout == Layout::RowMajor { stored.transpose() } else { stored })
    }

    pub fn in_form(self, form: Form) -> Self {
        let values = if form.transposed { self.values.transpose() } else { self.values };
        Self { values, conjugated: self.conjugated != form.conjugated }
    }

    pub fn t(self) -> Self {
        self.in_form(Form::PLAIN.t())
    }

    pub fn adjoint(self) -> Self {
        self.in_form(Form { transposed: true, conjugated: T::IS_COMPLEX })
    }

    pub fn block(self, (top, left): (usize, usize), (rows, cols): (usize, usize)) -> Self {
        Self { values: self.values.submatrix(top, left, rows, cols), ..self }
    }

    #[inline]
    pub fn at(self, row: usize, col: usize) -> T {
        self.values[(row, col)].conjugate_if(self.conjugated)
    }
}

/// What differs between the types.
#[doc(hidden)]
pub trait CpuKernels: Sized {
    /// `c += alpha a b` for a column-major `c`, which without `accumulate` is not read.
    fn multiply(alpha: c64, factors: [View<'_, Self>; 2], accumulate: bool, c: MatMut<'_, Self>);
    /// `c -= a aᴴ`, in the lower triangle.
    fn herk(a: MatRef<'_, Self>, c: MatMut<'_, Self>);
    /// `b = a⁻¹ b`
    fn trsm(shape: Triangular, a: View<'_, Self>, b: MatMut<'_, Self>);
    /// `b = a b`
    fn trmm(lower: bool, a: View<'_, Self>, b: MatMut<'_, Self>);
    /// Fails with the first column whose pivot is not positive.
    fn potrf(a: MatMut<'_, Self>) -> Result<(), usize>;
}

pub(crate) fn input<T: Scalar>(a: RegionRef<'_, T>, form: Form) -> View<'_, T> {
    // SAFETY: the same elements, under the same borrow.
    let a = unsafe { MatRef::from_raw_parts(a.ptr(), a.rows(), a.cols(), 1, a.pitch() as isize) };
    View::of(a).in_form(form)
}

pub(crate) fn output<T>(mut a: RegionMut<'_, T>, transposed: bool) -> MatMut<'_, T> {
    warpline::map_scratch_once(real::map_scratch);
    // SAFETY: the same elements, whose borrow passes to the result.
    let a =
        unsafe { MatMut::from_raw_parts_mut(a.ptr(), a.rows(), a.cols(), 1, a.pitch() as isize) };
    if transposed { a.transpose_mut() } else { a }
}

/// Changes each element of a row- or column-major matrix.
pub(crate) fn map<T: Copy>(a: MatMut<'_, T>, change: impl Fn(T) -> T) {
    let mut a = if a.row_stride() == 1 { a } else { a.transpose_mut() };
    for col in 0..a.ncols() {
        column_mut(a.rb_mut(), col).iter_mut().for_each(|value| *value = change(*value));
    }
}

pub(super) fn scaled<T: Scalar>(factor: c64, mut a: MatMut<'_, T>) -> MatMut<'_, T> {
    if factor != 1.0.into() {
        let factor = T::from_c64(factor);
        map(a.rb_mut(), |value| factor * value);
    }
    a
}

/// `b = a`, for a column-major `b`.
#[inline(never)]
pub(crate) fn copy<T: Scalar>(a: View<'_, T>, mut b: MatMut<'_, T>) {
    transpose::copy(a.values, b.rb_mut());
    if a.conjugated {
        map(b, T::conjugate);
    }
}

/// `b = a`, for a row- or column-major `b`.
pub(crate) fn copy_any<T: Scalar>(a: View<'_, T>, b: MatMut<'_, T>) {
    if b.row_stride() == 1 { copy(a, b) } else { copy(a.t(), b.transpose_mut()) }
}

/// `b += a`, for column-major matrices.
pub(super) fn add<T: Scalar>(a: View<'_, T>, mut b: MatMut<'_, T>) {
    for col in 0..b.ncols() {
        let pairs = column_mut(b.rb_mut(), col).iter_mut().zip(column(a.values, col));
        pairs.for_each(|(to, from)| *to = *to + from.conjugate_if(a.conjugated));
    }
}

/// `c = alpha a b + beta c`. With a `beta` of zero, `c` is not read.
#[inline(never)]
pub(crate) fn gemm<T: Scalar>(
    alpha: c64,
    a: View<'_, T>,
    b: View<'_, T>,
    beta: c64,
    c: MatMut<'_, T>,
) {
    let (factors, c) =
        if c.row_stride() == 1 { ([a, b], c) } else { ([b.t(), a.t()], c.transpose_mut()) };
    let accumulate = beta != 0.0.into();
    T::multiply(alpha, factors, accumulate, if accumulate { scaled(beta, c) } else { c });
}

/// `c -= a b`
pub(crate) fn subtract_product<T: Scalar>(a: View<'_, T>, b: View<'_, T>, c: MatMut<'_, T>) {
    gemm((-1.0).into(), a, b, 1.0.into(), c);
}

/// The largest [size](Arithmetic::size) of these values. The order of sizes is that of their bits.
#[inline(always)]
pub(crate) fn largest<T: Scalar>(values: &[T]) -> f64 {
    let bits = crate::scalar::parts(values).iter().map(|part| part.real().abs().to_bits() as i64);
    f64::from_bits(bits.fold(0, i64::max) as u64).size()
}
