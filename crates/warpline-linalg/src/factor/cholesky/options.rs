//! The entry points of the factorisation, and their options.

use std::cell::RefCell;

use warpline::{Data, Place};

use super::asymmetry::{Asymmetry, Perturbation};
use super::condition::Probe;
use super::factor::{self, UpdatePrecision};
use super::symmetry::{self, SymmetryCheck};
use super::upload::Uploader;
use super::{Cholesky, logdet, min_pivot};
use crate::condition::{Condition, Iterates, min_rcond};
use crate::error::{check_shape, check_square};
use crate::factor::stream::check_range;
use crate::kernels::TileTasks;
use crate::norms::underflows_in;
use crate::scalar::Arithmetic;
use crate::{Error, Matrix, Result, Scalar, Triangle, dealt};

/// How to check a matrix that is to be factored.
///
/// By default the whole of it is checked on the host, while the factorisation runs. NaN and
/// infinities are refused, and so is a difference between `a[i][j]` and the conjugate of `a[j][i]` of more
/// than `∛ε √|a[i][i] a[j][j]|`. With smaller ones the factor is that of `(A + Aᴴ) / 2`, or of the lower
/// triangle if it is made in place or on ranks. [`Cholesky::check`] says whether they can change a solution.
///
/// ```
/// use warpline::{Place, Runtime};
/// use warpline_linalg::{CholeskyOptions, Dense, Layout, Matrix, Tiling};
///
/// let lower_only = Dense::new(vec![4.0, 0.0, 2.0, 5.0], 2, 2, Layout::RowMajor)?;
/// let a = Matrix::from_dense(&Runtime::new()?, lower_only, Tiling::new(64, Place::Cpu))?;
/// assert!(CholeskyOptions::new().factor(&a).is_err());
/// assert_eq!(CholeskyOptions::new().assume_symmetric().factor(&a)?.logdet(), 16f64.ln());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Copy, Debug, Default)]
#[must_use]
pub struct CholeskyOptions {
    unchecked: bool,
    allows_singular: bool,
    epsilon: f64,
}

impl CholeskyOptions {
    /// The full check, with the ε of the element type.
    pub fn new() -> Self {
        Self::default()
    }

    /// A larger ε, for values that were rounded to a shorter type before. A type shorter than
    /// `f32` counts as `f32`, but its triangles may always differ by `2 ε`.
    pub fn epsilon(self, epsilon: f64) -> Self {
        Self { epsilon, ..self }
    }

    /// Checks nothing and reads nothing above the diagonal, so that a matrix that was made on a
    /// device stays there. A NaN then shows as a matrix that is not positive definite.
    pub fn assume_symmetric(self) -> Self {
        Self { unchecked: true, ..self }
    }

    /// Lets a matrix that is singular to working precision be solved, and have a log-determinant. No
    /// digit of either need be right. A pivot that is not positive is still an error.
    pub fn allow_singular(self) -> Self {
        Self { allows_singular: true, ..self }
    }

    /// Factors `a` into new tiles, and waits for that. `a` is only read, and a device gets only
    /// its lower triangle and does not keep it.
    pub fn factor<T: Scalar>(self, a: &Matrix<'_, T>) -> Result<Cholesky<'static, T>> {
        self.factor_and_solve(a, None)
    }

    /// Overwrites the lower triangle of `a` with its factor, and waits for that. The check, if
    /// any, comes first. After a failure, the lower triangle is arbitrary.
    pub fn factor_in_place<'a, T: Scalar>(self, a: &Matrix<'a, T>) -> Result<Cholesky<'a, T>> {
        self.in_place(self.check(a)?, a.clone(), None)
    }

    /// [`factor_in_place`](Self::factor_in_place) and [`Cholesky::solve_in_place`] in one go, for
    /// [distributed](dealt) matrices. It waits for both, and a solution that is not finite is an
    /// overflow. Tiles of `a` above the diagonal are freed once they have been checked, unless they
    /// are parts of one region or have other handles.
    pub fn solve_in_place<'a, T: Scalar>(
        self,
        a: Matrix<'a, T>,
        b: &Matrix<'_, T>,
    ) -> Result<Cholesky<'a, T>> {
        check_shape("the right-hand side", b.shape(), (a.rows(), b.cols()))?;
        b.check_input(&a)?;
        self.solve_checked(self.check(&a)?, a, b)
    }

    pub(crate) fn solve_checked<'a, T: Scalar>(
        self,
        asymmetry: Asymmetry,
        a: Matrix<'a, T>,
        b: &Matrix<'_, T>,
    ) -> Result<Cholesky<'a, T>> {
        let given = dealt::column_max_abs(b)?;
        let cholesky = self.in_place(asymmetry, a.into_lower()?, Some(b))?;
        cholesky.check()?;
        check_range::<T>(&dealt::column_max_abs(b)?, &given, cholesky.min_pivot).map(|()| cholesky)
    }

    pub(crate) fn assumes_symmetric(self) -> bool {
        self.unchecked
    }

    pub(crate) fn allows_singular(self) -> bool {
        self.allows_singular
    }

    /// How far the triangles may differ, in a matrix with a diagonal of ones.
    pub(crate) fn tolerance<T: Scalar>(self) -> f64 {
        symmetry::tolerance(self.epsilon.max(T::EPSILON))
    }

    /// A factor from before, of which only the lower triangle counts. Without the
    /// [`rcond`](Cholesky::rcond) that it had, the host reads all of it to estimate that again.
    pub fn restore<'a, T: Scalar>(
        self,
        lower: Matrix<'a, T>,
        rcond: Option<f64>,
    ) -> Result<Cholesky<'a, T>> {
        check_square(lower.shape())?;
        let tiles: Vec<_> =
            (0..lower.grid_shape().0).map(|j| lower.at(j, j).region.read()).collect();
        let pivots: Vec<_> = lower.runtime().host(tiles, |tiles| {
            tiles.iter().flat_map(|tile| (0..tile.rows()).map(|i| tile[(i, i)])).collect()
        })?;
        let (logdet, allows_singular) = (logdet(&pivots)?, self.allows_singular);
        if let Some(rcond) = rcond {
            return Ok(Cholesky {
                lower,
                logdet,
                rcond,
                min_pivot: min_pivot(&pivots),
                change: Perturbation::default(),
                allows_singular,
            });
        }
        let probe = Probe::new(&lower)?;
        probe.rebuild_diagonal()?;
        probe.solve(None)?;
        self.estimate_condition(lower, &probe, Ok((pivots, Asymmetry::default())))
    }

    pub(crate) fn check<T: Scalar>(self, a: &Matrix<'_, T>) -> Result<Asymmetry> {
        check_square(a.shape())?;
        self.symmetry_check(a)?
            .map_or(Ok(Asymmetry::default()), |symmetry_check| symmetry_check.run(a))
    }

    pub(super) fn symmetry_check<T: Scalar>(
        self,
        a: &Matrix<'_, T>,
    ) -> Result<Option<SymmetryCheck>> {
        (!self.unchecked).then(|| SymmetryCheck::new(a, self.epsilon.max(T::EPSILON))).transpose()
    }

    /// Also submits the solution of `a x = b`, which replaces `b`, whatever the factor's
    /// [check](Cholesky::check) will say. The two have one tiling and as many rows.
    #[inline(never)]
    pub(crate) fn factor_and_solve<T: Scalar>(
        self,
        a: &Matrix<'_, T>,
        b: Option<&Matrix<'_, T>>,
    ) -> Result<Cholesky<'static, T>> {
        if a.is_distributed() {
            let asymmetry = self.check(a)?;
            return self.in_place(
                asymmetry,
                dealt::copy(&a.clone().into_lower()?)?.into_lower()?,
                b,
            );
        }
        check_square(a.shape())?;
        let lower = Matrix::zeros(a.runtime(), a.rows(), a.cols(), a.tiling())?;
        let probe = Probe::new(&lower)?;
        let Some(symmetry_check) = self.symmetry_check(a)? else {
            let mut copy = |i, j| {
                let tasks = factor::with_priority(lower.tasks_for(i, j), 3 * j, false);
                tasks.copy(a.at(i, j), lower.at(i, j).region)?;
                (i == j).then(|| probe.take_diagonal(tasks, &lower, j)).transpose().map(|_| None)
            };
            let pivots = factor::submit(
                &lower,
                &|_, _| Ok(()),
                UpdatePrecision::Exact,
                &Default::default(),
                &mut copy,
            )?;
            probe.solve(b)?;
            return self.estimate_condition(lower, &probe, wait(&pivots, None));
        };

        (0..a.grid_shape().0)
            .try_for_each(|k| probe.take_diagonal(TileTasks::at(Place::Cpu), a, k))?;
        probe.begin(Iterates::probe(a.rows() * T::PARTS))?;
        // A factor that does not fit its devices would have to be uploaded again for the forward
        // substitution, so that is interleaved with the factorisation.
        let is_interleaved = b.is_none_or(|b| b.grid_shape().1 <= 1)
            && !a.tiling().triangle_fits::<T>(a.runtime(), a.rows());
        let finished = |i, j| if is_interleaved { probe.forward_step(b, (i, j)) } else { Ok(()) };
        let (stop, uploader) =
            (symmetry_check.stop.clone(), RefCell::new(Uploader::new(a, symmetry_check)));
        let pivots =
            factor::submit(&lower, &finished, UpdatePrecision::Exact, &stop, &mut |i, j| {
                Uploader::submit(&uploader, a, &lower, (i, j))
            })?;
        if !is_interleaved {
            probe.substitute(Triangle::Lower, b)?;
        }
        probe.substitute(Triangle::Upper, b)?;
        self.estimate_condition(
            lower,
            &probe,
            wait(&pivots, Some(uploader.into_inner().symmetry_check)),
        )
    }

    /// Factors a matrix that has been checked.
    #[inline(never)]
    fn in_place<'a, T: Scalar>(
        self,
        asymmetry: Asymmetry,
        lower: Matrix<'a, T>,
        b: Option<&Matrix<'_, T>>,
    ) -> Result<Cholesky<'a, T>> {
        let probe = Probe::new(&lower)?;
        for k in 0..lower.grid_shape().0 {
            probe.take_diagonal(lower.tasks_for(k, k), &lower, k)?;
        }
        let pivots = factor::submit(
            &lower,
            &|_, _| Ok(()),
            UpdatePrecision::Exact,
            &Default::default(),
            &mut |_, _| Ok(None),
        )?;
        probe.solve(b)?;
        self.estimate_condition(
            lower,
            &probe,
            wait(&pivots, None).map(|(pivots, _)| (pivots, asymmetry)),
        )
    }

    /// Estimates the condition number from the probe's first step, which has been submitted.
    #[inline(never)]
    fn estimate_condition<'a, T: Scalar>(
        self,
        lower: Matrix<'a, T>,
        probe: &Probe<'a, T>,
        factored: Result<(Vec<T>, Asymmetry)>,
    ) -> Result<Cholesky<'a, T>> {
        // Wait even after a failure: this consumes the errors of skipped tasks, which would
        // otherwise reach the user's next wait.
        let probed = probe.finish();
        let (n, (pivots, asymmetry)) = (lower.rows(), factored?);
        let (logdet, (images, diagonal)) = (logdet(&pivots)?, probed?);
        if diagonal.iter().any(|&element| underflows_in::<T>(element)) {
            return Err(Error::Underflow { what: "the matrix" });
        }
        // No pivot's square is below the least eigenvalue.
        let shrinkage = |(element, pivot): (&f64, &T)| (element.sqrt() / pivot.real()).powi(2);
        let inverse_norm = diagonal.iter().zip(&pivots).map(shrinkage).fold(1.0, f64::max);
        let condition = Condition { inverse_norm, ..Condition::IDENTITY }.estimate(
            probe,
            (Iterates::probe(n * T::PARTS), images),
            min_rcond::<T>(),
            asymmetry.stop_when::<T>(n),
        )?;
        let (rcond, change) = (condition.rcond(), asymmetry.change::<T>(n, condition));
        Ok(Cholesky {
            lower,
            logdet,
            rcond,
            min_pivot: min_pivot(&pivots),
            change,
            allows_singular: self.allows_singular,
        })
    }
}

/// Waits for a factor's diagonal, and for the check that went with it.
pub(super) fn wait<T: Scalar>(
    pivots: &[Data<'static, T>],
    symmetry_check: Option<SymmetryCheck>,
) -> Result<(Vec<T>, Asymmetry)> {
    let accesses: Vec<_> = pivots.iter().map(Data::read).collect();
    let whole = pivots.first().map(|first| first.runtime().host(accesses, |parts| parts.concat()));
    // A fault in the input explains any failure of the factorisation.
    let asymmetry = symmetry_check.map(SymmetryCheck::wait).transpose()?;
    Ok((whole.transpose()?.unwrap_or_default(), asymmetry.unwrap_or_default()))
}
