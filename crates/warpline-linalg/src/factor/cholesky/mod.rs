//! The Cholesky factorisation.

mod asymmetry;
mod compare;
mod condition;
mod factor;
pub(crate) mod mixed;
mod options;
mod symmetry;
mod upload;

use crate::condition::check_nonsingular;
use crate::factor::stream;
use crate::factor::{Op, Sweeps};
use crate::kernels::operation::Form;
use crate::scalar::Arithmetic;
use crate::triangular::multiply_lower;
use crate::{Dense, DenseRef, Error, Matrix, Result, Scalar, Triangle, solve_triangular};
pub(crate) use asymmetry::FullSystem;
use asymmetry::Perturbation;
pub use options::CholeskyOptions;

/// The factor `L` of a Hermitian positive definite `A = L Lᴴ`. It stays where it was computed, for
/// any number of solves.
///
/// A matrix that is singular to working precision may have a factor, which serves for sampling. Its
/// solves are errors: see [`check`](Self::check).
///
/// ```
/// use warpline::Runtime;
/// use warpline_linalg::{Cholesky, Dense, Layout, Matrix, Tiling};
///
/// let rt = Runtime::new()?;
/// let tiling = Tiling::for_cholesky::<f64>(&rt, 2);
/// let a = Matrix::from_dense(&rt, Dense::new(vec![4.0, 2.0, 2.0, 5.0], 2, 2, Layout::RowMajor)?, tiling)?;
/// let b = Matrix::from_dense(&rt, Dense::new(vec![8.0, 12.0], 2, 1, Layout::RowMajor)?, tiling)?;
///
/// let cholesky = Cholesky::new(&a)?;
/// cholesky.solve_in_place(&b)?;
/// assert_eq!(b.to_dense()?.as_slice(), [1.0, 2.0]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
pub struct Cholesky<'a, T> {
    lower: Matrix<'a, T>,
    pub(crate) logdet: f64,
    rcond: f64,
    /// The square of the least element of the diagonal.
    pub(crate) min_pivot: f64,
    pub(crate) change: Perturbation,
    allows_singular: bool,
}

fn substitute<T: Scalar>(lower: &Matrix<'_, T>, b: &Matrix<'_, T>) -> Result<()> {
    solve_triangular(Triangle::Lower, T::from_f64(1.0), lower, b)?;
    solve_triangular(Triangle::Upper, T::from_f64(1.0), &lower.adjoint(), b)
}

fn min_pivot<T: Scalar>(diagonal: &[T]) -> f64 {
    diagonal.iter().map(|pivot| pivot.real().powi(2)).fold(f64::INFINITY, f64::min)
}

/// cuSOLVER may let a pivot through that is not a number.
fn logdet<T: Scalar>(diagonal: &[T]) -> Result<f64> {
    diagonal.iter().enumerate().try_fold(0.0, |sum, (col, pivot)| {
        let log = pivot.real().ln();
        if log.is_finite() { Ok(sum + 2.0 * log) } else { Err(Error::NotPositiveDefinite { col }) }
    })
}

impl<T: Scalar> Cholesky<'static, T> {
    /// [`CholeskyOptions::factor`] with the full check.
    pub fn new(a: &Matrix<'_, T>) -> Result<Self> {
        CholeskyOptions::new().factor(a)
    }
}

impl<'a, T: Scalar> Cholesky<'a, T> {
    /// [`CholeskyOptions::restore`] with the default options and no `rcond`.
    ///
    /// ```
    /// use warpline::{Place, Runtime};
    /// use warpline_linalg::{Cholesky, Dense, Layout, Matrix, Tiling};
    ///
    /// let l = Dense::new(vec![2.0, 0.0, 1.0, 2.0], 2, 2, Layout::RowMajor)?;
    /// let l = Matrix::from_dense(&Runtime::new()?, l, Tiling::new(64, Place::Cpu))?;
    /// assert_eq!(Cholesky::from_lower(l)?.logdet(), 16f64.ln());
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn from_lower(lower: Matrix<'a, T>) -> Result<Self> {
        CholeskyOptions::new().restore(lower, None)
    }

    /// An estimate of the reciprocal condition number, in the 2-norm, of `A` scaled to a diagonal of
    /// ones. A solution loses about `-log10(rcond)` digits.
    pub fn rcond(&self) -> f64 {
        self.rcond
    }

    /// Fails if the factor gives no solutions that can be relied on:
    ///
    /// - with [`Error::Singular`] if [`rcond`](Self::rcond) is below 4 ε, unless that is
    ///   [allowed](CholeskyOptions::allow_singular);
    /// - with [`Error::Asymmetry`] if the two triangles of `A` differ by enough to change a solution
    ///   in its sixth digit, or for values that were `f32` in its fourth.
    ///
    /// ```
    /// use warpline_linalg::{DenseRef, Error, Layout, Solver};
    ///
    /// let a = DenseRef::new(&[1.0, 1.0, 1.0, 1.0 + f64::EPSILON], 2, 2, Layout::RowMajor)?;
    /// let cholesky = Solver::new().factor(&warpline::Runtime::new()?, a)?;
    /// assert!(matches!(cholesky.check(), Err(Error::Singular { .. })));
    /// assert_eq!(cholesky.to_dense()?[(1, 0)], 1.0);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn check(&self) -> Result<()> {
        self.check_nonsingular()?;
        self.change.check()
    }

    pub(crate) fn check_nonsingular(&self) -> Result<()> {
        if self.allows_singular { Ok(()) } else { check_nonsingular::<T>(self.rcond) }
    }

    /// The natural logarithm of the determinant of `A`. It is NaN if `A` is singular, or if its
    /// asymmetry makes even this inaccurate. [`check`](Self::check) then says which.
    pub fn logdet(&self) -> f64 {
        let is_inaccurate = self.change.logdet_error(self.lower.rows()).is_some();
        if is_inaccurate || self.check_nonsingular().is_err() { f64::NAN } else { self.logdet }
    }

    /// 1, or NaN where [`logdet`](Self::logdet) is. The determinant is this times the exponential of that.
    pub fn sign(&self) -> T {
        T::from_f64(if self.logdet().is_nan() { f64::NAN } else { 1.0 })
    }

    /// Submits the solution of `A x = b`, which replaces `b`, unless [`check`](Self::check) fails.
    pub fn solve_in_place(&self, b: &Matrix<'_, T>) -> Result<()> {
        self.check()?;
        self.substitute(b)
    }

    pub(crate) fn substitute(&self, b: &Matrix<'_, T>) -> Result<()> {
        substitute(&self.lower, b)
    }

    /// The solution of `A X = B`, in the layout of `b`, which is only read.
    ///
    /// [`Solver::factor`](crate::Solver::factor) has an example.
    pub fn solve(&self, b: DenseRef<'_, T>) -> Result<Dense<T>> {
        self.sweep(Sweeps::SOLVE, Some(b))
    }

    /// The same for the transpose or the adjoint of `A`.
    pub fn solve_with(&self, op: Op, b: DenseRef<'_, T>) -> Result<Dense<T>> {
        self.sweep(Sweeps::of::<T>(None, op), Some(b))
    }

    /// The same for one factor alone: the lower `L`, or the upper `Lᴴ`.
    ///
    /// ```
    /// use warpline_linalg::{DenseRef, Layout, Op, Solver, Triangle};
    ///
    /// let a = DenseRef::new(&[4.0, 2.0, 2.0, 5.0], 2, 2, Layout::RowMajor)?;
    /// let cholesky = Solver::new().factor(&warpline::Runtime::new()?, a)?;
    /// let white = cholesky.solve_triangular(Triangle::Lower, Op::N, DenseRef::new(&[2.0, 7.0], 2, 1, Layout::RowMajor)?)?;
    /// assert_eq!(white.as_slice(), [1.0, 3.0]);
    /// assert_eq!(cholesky.multiply_lower(white.view())?.as_slice(), [2.0, 7.0]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn solve_triangular(
        &self,
        factor: Triangle,
        op: Op,
        b: DenseRef<'_, T>,
    ) -> Result<Dense<T>> {
        self.sweep(Sweeps::of::<T>(Some(factor), op), Some(b))
    }

    /// The inverse of `A`, column-major.
    pub fn inverse(&self) -> Result<Dense<T>> {
        self.sweep(Sweeps::SOLVE, None)
    }

    /// `L B`, in the layout of `b`. For independent normal values in `b`, its columns are samples with the
    /// covariance `A`. It works even if `A` is singular.
    pub fn multiply_lower(&self, b: DenseRef<'_, T>) -> Result<Dense<T>> {
        self.stream(Some(b), f64::INFINITY, &|x| multiply_lower(&self.lower, x))
    }

    fn sweep(
        &self,
        Sweeps { form, forward, backward }: Sweeps,
        b: Option<DenseRef<'_, T>>,
    ) -> Result<Dense<T>> {
        self.check()?;
        // The transpose of a Hermitian matrix is its conjugate.
        let conjugated = T::IS_COMPLEX && form.transposed != form.conjugated;
        let (lower, one) =
            (self.lower.in_form(Form { transposed: false, conjugated }), T::from_f64(1.0));
        let min_pivot = if forward && backward { self.min_pivot } else { self.min_pivot.sqrt() };
        self.stream(b, min_pivot, &|x| {
            forward.then(|| solve_triangular(Triangle::Lower, one, &lower, x)).transpose()?;
            backward
                .then(|| solve_triangular(Triangle::Upper, one, &lower.adjoint(), x))
                .transpose()
                .map(drop)
        })
    }

    #[inline(never)]
    fn stream(
        &self,
        b: Option<DenseRef<'_, T>>,
        min_pivot: f64,
        solve: &dyn Fn(&Matrix<'_, T>) -> Result<()>,
    ) -> Result<Dense<T>> {
        let (rt, n, tiling) = (self.lower.runtime(), self.lower.rows(), self.lower.tiling());
        stream::solve(
            rt,
            (n, tiling, tiling.width_for::<T>(rt, n, b.map_or(n, |b| b.cols))),
            b,
            &mut |x, ends| (ends.fill)().and_then(|()| solve(x)),
        )?
        .check(min_pivot)
    }

    /// A matrix whose lower triangle is `L`. What lies above the diagonal is arbitrary.
    pub fn lower(&self) -> &Matrix<'a, T> {
        &self.lower
    }

    /// `L` in host memory, with zeros above the diagonal.
    pub fn to_dense(&self) -> Result<Dense<T>> {
        let mut dense = self.lower.copy_out(|row, col| row >= col)?;
        let size = self.lower.tiling().size;
        for col in 0..dense.cols {
            (col - col % size..col).for_each(|row| dense[(row, col)] = T::zeroed());
        }
        Ok(dense)
    }
}
