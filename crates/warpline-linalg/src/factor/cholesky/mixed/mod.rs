//! Factoring in `f32`, and refining the solution to an `f64` residual.
//!
//! With powers of two `D` that bring the diagonal near 1, every element of a positive definite
//! `D A D` is within the range of `f32`. Its factor there preconditions conjugate gradients, whose
//! products with `A` are in `f64`. Any failure is a [`Fallback`], so the `f64` solver decides about
//! every doubtful matrix.

mod condition;
mod demote;
mod fallback;
mod fused;
mod probe;
mod refine;
mod system;

use warpline::Runtime;
use warpline::device::Library;

pub use fallback::Fallback;
pub(crate) use fallback::{Attempt, Refined};

use crate::{CholeskyOptions, DenseRef, Error, Matrix, Result, Tiling};
use system::System;

pub(crate) fn attempt(
    rt: &Runtime,
    (a, b): (DenseRef<'_, f64>, DenseRef<'_, f64>),
    tiling: Tiling,
    checks: CholeskyOptions,
) -> Result<Attempt> {
    if tiling.devices(rt).any(|device| Library::Nvrtc.load_for(&device).is_err()) {
        return Ok(Fallback::NoCompiler.into());
    }
    refine::check_fits(b)?;
    rt.scope(|scope| match System::new(Matrix::borrow(scope, a, tiling)?, b.cols + 1, checks) {
        Ok(system) => refine::solve(&system, b),
        Err(Error::NotPositiveDefinite { col }) => Ok(Fallback::Breakdown { col }.into()),
        Err(error) => Err(error),
    })
}
