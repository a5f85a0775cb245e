//! Solving a system that lies in host memory.

use warpline::{Place, Runtime};

use crate::error::{check_shape, check_square};
use crate::factor::cholesky::FullSystem;
use crate::factor::cholesky::mixed::{self, Attempt, Refined};
use crate::memory::{self, elements};
use crate::norms::{is_f32, norm};
use crate::tiling::Job;
use crate::{
    Cholesky, CholeskyOptions, Dense, DenseRef, Error, Fallback, Matrix, Result, Scalar, Tiling,
    gemm,
};

/// Solves `A X = B` for a symmetric positive definite `A`, from host memory to host memory.
///
/// The [crate's first example](crate) uses it.
#[derive(Clone, Copy, Debug, Default)]
#[must_use]
pub struct Solver {
    tile: Option<usize>,
    checks: CholeskyOptions,
    keep_factor: bool,
}

/// What a [`Solver`] found.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Solution<T> {
    /// `X`, in the layout of `B`.
    pub x: Dense<T>,
    /// The natural logarithm of the determinant of `A`.
    pub logdet: f64,
    /// A power of ten that estimates the error of `logdet`, where that is more than rounding: if
    /// mixed precision was used, or if the triangles of `A` differ by enough to change it.
    pub logdet_error: Option<f64>,
    /// The estimate of [`Cholesky::rcond`].
    pub rcond: f64,
    /// The steps of refinement that mixed precision took, also if it fell back after them.
    pub refinement_steps: usize,
    /// Why mixed precision was asked for and not used.
    pub fallback: Option<Fallback>,
    /// The lower Cholesky factor, if it was asked for.
    pub factor: Option<Dense<T>>,
    /// The tiles and the place that were used.
    pub tiling: Tiling,
}

impl Solver {
    /// A solver that chooses its tiles and checks `A` in full.
    pub fn new() -> Self {
        Self::default()
    }

    /// The size of the tiles. `None` leaves it to [`Tiling::for_cholesky`].
    pub fn tile(self, tile: Option<usize>) -> Self {
        Self { tile, ..self }
    }

    /// How `A` is checked.
    pub fn checks(self, checks: CholeskyOptions) -> Self {
        Self { checks, ..self }
    }

    /// Whether to return the factor too.
    pub fn keep_factor(self, keep_factor: bool) -> Self {
        Self { keep_factor, ..self }
    }

    /// Checks, before they are read, that matrices of these shapes make a system and that the
    /// machine's memory holds them and the work. Returns about how many tasks the solve takes.
    pub fn plan<T: Scalar>(
        self,
        rt: &Runtime,
        a: (usize, usize),
        b: (usize, usize),
    ) -> Result<u64> {
        let tiling = self.prepare::<T>(rt, a, b, elements(&[a, b]))?;
        let (count, across) = (tiling.count(a.0) as f64, tiling.count(b.1) as f64);
        Ok((count * (count + 1.0) * ((count + 2.0) / 6.0 + 3.0 + across)) as u64)
    }

    fn prepare<T: Scalar>(
        self,
        rt: &Runtime,
        a: (usize, usize),
        b: (usize, usize),
        inputs: u128,
    ) -> Result<Tiling> {
        self.prepare_by::<T>(Tiling::for_cholesky::<T>, rt, a, b, inputs)
    }

    fn prepare_by<T: Scalar>(
        self,
        choose: fn(&Runtime, usize) -> Tiling,
        rt: &Runtime,
        a: (usize, usize),
        b: (usize, usize),
        inputs: u128,
    ) -> Result<Tiling> {
        check_square(a)?;
        check_shape("the right-hand side", b, (a.0, b.1))?;
        let fits = |elements: u128| {
            memory::check_fits(
                elements.saturating_add(inputs).saturating_mul(size_of::<T>() as u128),
            )
        };
        fits(elements(&[b]))?;
        let tiling = choose(rt, a.0).or_size(self.tile);
        let triangle = elements(&[(a.0, a.0.midpoint(tiling.size.min(a.0)))]);
        let factor = if self.keep_factor { elements(&[a]) } else { 0 };
        let with_tiles = fits(elements(&[b]).saturating_add(triangle).saturating_add(factor));
        // Devices that cannot hold the triangle evict it to the host. Asking opens their contexts.
        let stays_on_devices = || {
            tiling.place != Place::Cpu && !self.keep_factor && tiling.triangle_fits::<T>(rt, a.0)
        };
        match with_tiles {
            Err(error) if !stays_on_devices() => Err(error.into()),
            _ => Ok(tiling),
        }
    }

    /// Solves the system. `a` and `b` are only read.
    ///
    /// A matrix that is singular to working precision is an error, unless the
    /// [checks](CholeskyOptions::allow_singular) allow it. If its two triangles differ by rounding,
    /// and that can change the solution, this is refined to that for the whole matrix.
    ///
    /// [`Error::NotFinite`] is about `b` if [`DenseRef::check_finite`] fails on that, and about
    /// `a` otherwise.
    #[inline(never)]
    pub fn solve<T: Scalar>(
        self,
        rt: &Runtime,
        a: DenseRef<'_, T>,
        b: DenseRef<'_, T>,
    ) -> Result<Solution<T>> {
        let tiling = self.prepare::<T>(rt, (a.rows, a.cols), (b.rows, b.cols), 0)?;
        let (mut x, cholesky) = solve_in_copy(rt, b, tiling, |x| {
            rt.scope(|scope| {
                self.checks.factor_and_solve(&Matrix::borrow(scope, a, tiling)?, Some(x))
            })
        })?;
        cholesky.check_nonsingular()?;
        cholesky.check_solution(x.view(), b)?;
        let mut change = cholesky.change;
        if change.needs_refinement() {
            let full_system = FullSystem::new(self, a, &cholesky);
            full_system.refine(&mut x, b)?;
            cholesky.check_solution(x.view(), b)?;
            if change.logdet_error(a.rows).is_some() {
                change = full_system.measure()?;
            }
        }
        Ok(Solution {
            x,
            logdet: cholesky.logdet,
            logdet_error: change.logdet_error(a.rows),
            rcond: cholesky.rcond(),
            refinement_steps: 0,
            fallback: None,
            factor: self.keep_factor.then(|| cholesky.to_dense()).transpose()?,
            tiling,
        })
    }

    /// Factors `a`, which is only read, for any number of [solves](Cholesky::solve).
    ///
    /// ```
    /// use warpline_linalg::{DenseRef, Layout, Solver};
    ///
    /// let a = DenseRef::new(&[4.0, 2.0, 2.0, 5.0], 2, 2, Layout::RowMajor)?;
    /// let cholesky = Solver::new().factor(&warpline::Runtime::new()?, a)?;
    /// let b = DenseRef::new(&[8.0, 12.0], 2, 1, Layout::RowMajor)?;
    /// assert_eq!(cholesky.solve(b)?.as_slice(), [1.0, 2.0]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn factor<T: Scalar>(
        self,
        rt: &Runtime,
        a: DenseRef<'_, T>,
    ) -> Result<Cholesky<'static, T>> {
        let tiling = self.prepare::<T>(rt, (a.rows, a.cols), (a.rows, 0), 0)?;
        let mut cholesky =
            rt.scope(|scope| self.checks.factor(&Matrix::borrow(scope, a, tiling)?))?;
        if cholesky.check_nonsingular().is_ok() && cholesky.change.check().is_err() {
            cholesky.change = FullSystem::new(self, a, &cholesky).measure()?;
        }
        Ok(cholesky)
    }

    /// Solves the system with a factor in `f32`, from a GPU's tensor cores, and refines each column
    /// of `X` until its [residual](Self::residual) is under 5e-15.
    ///
    /// Where that fails, the result or the error is that of [`solve`](Self::solve), and
    /// [`Solution::fallback`] says why.
    ///
    /// ```
    /// use warpline_linalg::{Solver, random_spd};
    ///
    /// let rt = warpline::Runtime::new()?;
    /// let a = random_spd::<f64>(&rt, 300, 7)?;
    /// let b = a.view().row_sums()?;
    /// let mixed = Solver::new().solve_mixed(&rt, a.view(), b.view())?;
    /// assert_eq!(mixed.fallback, None);
    /// assert!(Solver::new().residual(&rt, a.view(), mixed.x.view(), b.view())? < 1e-14);
    ///
    /// let exact = Solver::new().solve(&rt, a.view(), b.view())?.logdet;
    /// assert!(mixed.logdet_error.is_some_and(|error| (mixed.logdet - exact).abs() <= error));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn solve_mixed(
        self,
        rt: &Runtime,
        a: DenseRef<'_, f64>,
        b: DenseRef<'_, f64>,
    ) -> Result<Solution<f64>> {
        let tiling =
            self.prepare_by::<f64>(Tiling::for_mixed, rt, (a.rows, a.cols), (b.rows, b.cols), 0)?;
        b.check_finite()?;
        let Attempt { steps: refinement_steps, result } = match self.keep_factor {
            true => Fallback::FactorWanted.into(),
            false => mixed::attempt(rt, (a, b), tiling, self.checks)?,
        };
        Ok(match result {
            Ok(Refined { x, logdet, logdet_error, rcond }) => {
                let (logdet_error, fallback, factor) = (Some(logdet_error), None, None);
                Solution {
                    x,
                    logdet,
                    logdet_error,
                    rcond,
                    refinement_steps,
                    fallback,
                    factor,
                    tiling,
                }
            }
            Err(why) => Solution { refinement_steps, fallback: Some(why), ..self.solve(rt, a, b)? },
        })
    }

    /// `‖A X − B‖ / (‖A‖ ‖X‖)` in the Frobenius norm, or 0 if `A X` is `B`.
    pub fn residual<T: Scalar>(
        self,
        rt: &Runtime,
        a: DenseRef<'_, T>,
        x: DenseRef<'_, T>,
        b: DenseRef<'_, T>,
    ) -> Result<f64> {
        let (difference, (of_a, of_x)) = self.difference(rt, a, x, b, || (norm(a), norm(x)))?;
        let difference = norm(difference.view());
        Ok(if difference == 0.0 { 0.0 } else { difference / of_a / of_x })
    }

    /// `A X − B`, in the layout of `b`, and the result of `meanwhile`, which runs on this thread
    /// while the tasks do.
    pub(crate) fn difference<T: Scalar, R>(
        self,
        rt: &Runtime,
        a: DenseRef<'_, T>,
        x: DenseRef<'_, T>,
        b: DenseRef<'_, T>,
        meanwhile: impl FnOnce() -> R,
    ) -> Result<(Dense<T>, R)> {
        // Uploading all of `a` for a few columns would take longer than the product.
        let tiling = Job::product::<T>(a.rows, x.cols, a.cols).tiling(rt, true).or_size(self.tile);
        let mut difference = copy_of(b)?;
        let found = rt.scope(|scope| {
            let factors = (Matrix::borrow(scope, a, tiling)?, Matrix::borrow(scope, x, tiling)?);
            let difference = Matrix::borrow_mut(scope, difference.view_mut(), tiling)?;
            gemm(T::from_f64(1.0), &factors.0, &factors.1, T::from_f64(-1.0), &difference)
                .map(|()| meanwhile())
        })?;
        Ok((difference, found))
    }
}

impl<T: Scalar> Cholesky<'_, T> {
    /// The solution of `A X = B`, in the layout of `b`, which is only read.
    ///
    /// [`Solver::factor`] has an example.
    pub fn solve(&self, b: DenseRef<'_, T>) -> Result<Dense<T>> {
        let lower = self.lower();
        let (x, ()) =
            solve_in_copy(lower.runtime(), b, lower.tiling(), |x| self.solve_in_place(x))?;
        self.check_solution(x.view(), b).map(|()| x)
    }

    /// Fails if the solution is beyond the range of its type.
    fn check_solution(&self, x: DenseRef<'_, T>, b: DenseRef<'_, T>) -> Result<()> {
        x.check_finite().map_err(|_| Error::Overflow)?;
        if is_f32::<T>() {
            self.check_underflow(&x.column_max_abs(), &b.column_max_abs())
        } else {
            Ok(())
        }
    }
}

/// Checks that `b` is finite, copies it, and calls `solve` to overwrite the copy with the solution.
fn solve_in_copy<T: Scalar, R>(
    rt: &Runtime,
    b: DenseRef<'_, T>,
    tiling: Tiling,
    solve: impl FnOnce(&Matrix<'_, T>) -> Result<R>,
) -> Result<(Dense<T>, R)> {
    b.check_finite()?;
    let mut x = copy_of(b)?;
    let found = rt.scope(|scope| solve(&Matrix::borrow_mut(scope, x.view_mut(), tiling)?))?;
    Ok((x, found))
}

fn copy_of<T: Scalar>(matrix: DenseRef<'_, T>) -> Result<Dense<T>> {
    let mut copy = Dense::zeros(matrix.rows, matrix.cols, matrix.layout)?;
    for (index, line) in matrix.lines().enumerate() {
        copy.values[index * line.len()..][..line.len()].copy_from_slice(line);
    }
    Ok(copy)
}
