//! Factoring in `f32`, and refining the solution to an `f64` residual.
//!
//! With powers of two `D` that bring the diagonal near 1, every element of a positive definite
//! `D A D` is within the range of `f32`. Its factor there preconditions conjugate gradients, whose
//! products with `A` are in `f64`.

mod condition;
mod demote;

mod fused;

mod system;

use warpline::Runtime;

use crate::refine::{self, Attempt, ConjugateGradients, Fallback, Refined};
use crate::{CholeskyOptions, DenseRef, Error, Matrix, Result, Tiling};
use condition::Equilibrated;
use system::CholeskySystem;

pub(crate) fn attempt(
    rt: &Runtime,
    (a, b): (DenseRef<'_, f64>, DenseRef<'_, f64>),
    tiling: Tiling,
    checks: CholeskyOptions,
) -> Result<Attempt<Refined<f64>>> {
    refine::check_fits::<f64, ConjugateGradients>(b)?;
    rt.scope(|scope| {
        let system =
            match CholeskySystem::new(Matrix::borrow(scope, a, tiling)?, b.cols + 1, checks) {
                Err(Error::NotPositiveDefinite { col }) => {
                    return Ok(Fallback::Breakdown { col }.into());
                }
                system => system?,
            };
        let equilibrated = Equilibrated::new(&system);
        refine::solve::<f64, ConjugateGradients>(&system, b, Some(equilibrated.start_vector()))?
            .and_then(|found| {
                let (logdet, logdet_error) = found.probe.round(system.logdet, a.rows);
                let rcond = equilibrated.rcond(&found.probed, &found.product)?;
                Ok(rcond.map(|rcond| Refined {
                    x: found.x,
                    sign: 1.0,
                    logdet,
                    logdet_error,
                    rcond,
                }))
            })
    })
}
