//! Solving in mixed precision.

use warpline::Runtime;
use warpline::device::Library;

use super::{Solution, Solver};
use crate::factor::{cholesky, lu};
use crate::refine::{Attempt, Refined};
use crate::tiling::Job;
use crate::{DenseRef, Fallback, Method, Result, Scalar, Tiling, c64};

/// `f64` or [`c64`]: a type whose systems can be [factored in half its size](Solver::solve_mixed).
pub trait Double: Scalar<Real = f64> {
    #[doc(hidden)]
    fn solve_mixed(
        solver: Solver,
        rt: &Runtime,
        a: DenseRef<'_, Self>,
        b: DenseRef<'_, Self>,
    ) -> Result<Solution<Self>>;
}

/// An attempt by Cholesky.
type ByCholesky<'c, T> = &'c dyn Fn(Tiling) -> Result<Attempt<Refined<T>>>;

impl Double for f64 {
    fn solve_mixed(
        solver: Solver,
        rt: &Runtime,
        a: DenseRef<'_, Self>,
        b: DenseRef<'_, Self>,
    ) -> Result<Solution<Self>> {
        solver.refine(
            rt,
            a,
            b,
            Some(&|tiling| cholesky::mixed::attempt(rt, (a, b), tiling, solver.checks)),
        )
    }
}

impl Double for c64 {
    fn solve_mixed(
        solver: Solver,
        rt: &Runtime,
        a: DenseRef<'_, Self>,
        b: DenseRef<'_, Self>,
    ) -> Result<Solution<Self>> {
        solver.refine(rt, a, b, None)
    }
}

impl Solver {
    /// Solves the system with a factor in single precision, from a GPU's tensor cores, and refines each
    /// column of `X` until its [residual](Self::residual) is under 5e-15.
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
    pub fn solve_mixed<T: Double>(
        self,
        rt: &Runtime,
        a: DenseRef<'_, T>,
        b: DenseRef<'_, T>,
    ) -> Result<Solution<T>> {
        T::solve_mixed(self, rt, a, b)
    }

    fn refine<T: Scalar>(
        self,
        rt: &Runtime,
        a: DenseRef<'_, T>,
        b: DenseRef<'_, T>,
        by_cholesky: Option<ByCholesky<'_, T>>,
    ) -> Result<Solution<T>> {
        let may_use_lu = self.forced_method() != Some(Method::Cholesky) && a.rows > 0;
        let (method, tiling, Attempt { steps, result }) = self.choose(a, &|method| {
            let method = if may_use_lu && by_cholesky.is_none() { Method::Lu } else { method };
            let job = Job::factorisation::<T>(method, a.rows).in_f32();
            let tiling =
                self.prepare::<T>(rt, (method, job), (a.rows, a.cols), (b.rows, b.cols), 0)?;
            b.check_finite()?;
            let attempt = match (method, by_cholesky) {
                _ if self.keep_factor => Fallback::FactorWanted.into(),
                _ if tiling.devices(rt).any(|device| Library::Nvrtc.load_for(&device).is_err()) => {
                    Fallback::NoCompiler.into()
                }
                (Method::Lu, _) if may_use_lu => lu::mixed::attempt(rt, (a, b), tiling)?,
                (_, Some(attempt)) => attempt(tiling)?,
                (_, None) => Fallback::ComplexCholesky.into(),
            };
            Ok((method, tiling, attempt))
        })?;
        Ok(match result {
            Ok(refined) => Solution::refined(refined, method, steps, tiling),
            Err(why) => {
                Solution { refinement_steps: steps, fallback: Some(why), ..self.solve(rt, a, b)? }
            }
        })
    }
}
