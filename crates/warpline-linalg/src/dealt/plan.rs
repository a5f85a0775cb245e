//! Agreeing on the tiles of a job, before anything is read.

use warpline::Runtime;

use crate::error::{check_shape, check_square};
use crate::tiling::Job;
use crate::{Method, Result, Scalar, Tiling, memory};

type Shape = (usize, usize);

/// Checks that matrices of these shapes make a system, and that each machine holds its ranks' share.
/// The tiles have the size given, or else one that suits all ranks.
pub fn plan_solve<T: Scalar>(
    rt: &Runtime,
    a: Shape,
    b: Shape,
    tile: Option<usize>,
) -> Result<Tiling> {
    check_square(a)?;
    check_shape("the right-hand side", b, (a.0, b.1))?;
    agree::<T>(rt, Job::factorisation::<T>(Method::Cholesky, a.0), &[a, b, b], tile)
}

/// The block columns for the LU factors of a matrix that the ranks hold already.
pub(super) fn plan_lu<T: Scalar>(rt: &Runtime, n: usize, tile: Option<usize>) -> Result<Tiling> {
    agree::<T>(rt, Job::factorisation::<T>(Method::Lu, n), &[(n, n)], tile)
}

/// The same as [`plan_solve`], for the product of two matrices.
pub fn plan_product<T: Scalar>(
    rt: &Runtime,
    a: Shape,
    b: Shape,
    tile: Option<usize>,
) -> Result<Tiling> {
    check_shape("the second factor", b, (a.1, b.1))?;
    agree::<T>(rt, Job::product::<T>(a.0, b.1, a.1), &[a, b, (a.0, b.1)], tile)
}

/// The gather is also a barrier: no rank allocates before all have checked the free memory.
fn agree<T: Scalar>(rt: &Runtime, job: Job, held: &[Shape], tile: Option<usize>) -> Result<Tiling> {
    let each = memory::elements(held) / rt.ranks() as u128;
    let bytes = each.saturating_mul((rt.local_ranks() * size_of::<T>()) as u128);
    memory::check_fits(bytes).inspect_err(|error| rt.abort(error))?;
    let own = job.shared_by(rt.ranks()).tiling(rt, rt.is_auto()).or_size(tile);
    Ok(own.or_size(rt.all_gather(own.size)?.into_iter().min()))
}
