//! A conjugate gradient for Poisson's equation on a square, in slabs of rows, as in the example of that
//! name. An iteration is three kernels for each slab, and one for the scalars.

mod by_hand;
mod by_kernels;
mod by_tasks;

use std::cell::Cell;
use std::ops::Range;

use warpline::{CudaKernel, Data, Runtime};

use super::driver::Driver;
use super::make_resident;
use crate::measure::{Measurement, compare};
use crate::{Result, Settings};

const SIDE: usize = 256;
const POINTS: usize = SIDE * SIDE;
const SLABS: usize = 16;
const SLAB: usize = POINTS / SLABS;
/// The r·r at which the residual is 1e-8 of the right-hand side, which is all ones.
const TARGET: f64 = 1e-16 * POINTS as f64;
const MAX_ITERATIONS: u32 = 2000;

/// Every element of x, r, p and q at the start.
const START_VECTORS: [f64; 4] = [0.0, 1.0, 1.0, 0.0];
/// r·r, the next r·r and p·q at the start.
const START_SCALARS: [f64; 3] = [POINTS as f64, 0.0, 0.0];

const SOURCE: &str = include_str!("kernels.cu");
static APPLY: CudaKernel = CudaKernel::from_source("apply", SOURCE);
static ADVANCE: CudaKernel = CudaKernel::from_source("advance", SOURCE);
static TURN: CudaKernel = CudaKernel::from_source("turn", SOURCE);
static ROLL: CudaKernel = CudaKernel::from_source("roll", SOURCE);

/// How the iterations are run. Recordings and graphs are made before the clock starts.
#[derive(Clone, Copy, PartialEq)]
pub enum Iteration {
    /// Kernel by kernel, and the host tests r·r after each iteration.
    Submitted,
    /// As a graph, and the host tests r·r after each.
    Replayed,
    /// As a graph that the device tests and repeats.
    OnDevice,
}

struct Solution {
    x: Vec<f64>,
    iterations: u32,
    seconds: f64,
}

/// By tasks that launch the baseline's kernels.
pub fn run(iteration: Iteration, settings: Settings) -> Result<Measurement> {
    against_hand(iteration, settings, |rt| by_tasks::solve(rt, iteration))
}

pub fn written_once(settings: Settings) -> Result<Measurement> {
    against_hand(Iteration::Submitted, settings, by_kernels::solve)
}

fn against_hand(
    iteration: Iteration,
    settings: Settings,
    solve: impl Fn(&Runtime) -> Result<Solution>,
) -> Result<Measurement> {
    let (rt, driver) = (settings.gpu_runtime()?, Driver::new()?);
    let by_hand = by_hand::Solver::new(&driver)?;
    let (ours, theirs) = (Cell::new(0.0), Cell::new(0.0));
    let mut measured = compare(
        &rt,
        settings.effort,
        || {
            let solution = solve(&rt)?.checked("our")?;
            ours.set(solution.iterations.into());
            check_iterations(ours.get(), theirs.get()).map(|()| solution.seconds)
        },
        || {
            let solution = by_hand.solve(iteration)?.checked("the baseline's")?;
            theirs.set(solution.iterations.into());
            Ok(solution.seconds)
        },
    )?;
    measured.extra = vec![
        ("iterations", ours.get()),
        ("us_per_iteration", 1e6 * measured.seconds / ours.get()),
        ("baseline_us_per_iteration", 1e6 * measured.baseline_seconds / theirs.get()),
    ];
    Ok(measured)
}

/// The points that a slab's rows of the Laplacian read.
fn halo(slab: usize) -> Range<usize> {
    (slab * SLAB).saturating_sub(SIDE)..POINTS.min((slab + 1) * SLAB + SIDE)
}

/// Uploads x, r, p and q part by part, as the first iteration would. A task on a whole vector could give the
/// runtime a better layout than an ordinary program does.
fn make_parts_resident(
    rt: &Runtime,
    vectors: &[Data<'_, f64>; 4],
    scalars: &[Data<'_, f64>],
) -> Result<()> {
    let halos = (0..SLABS).map(|slab| vectors[2].part(halo(slab)));
    let slabs = vectors
        .iter()
        .flat_map(|it| (0..SLABS).map(|slab| it.part(slab * SLAB..(slab + 1) * SLAB)));
    let scalars = scalars.iter().map(|scalar| scalar.part(..));
    halos.chain(slabs).chain(scalars).try_for_each(|part| make_resident(rt, &[part?]))
}

/// Calls `iterate`, which returns r·r, until that meets the target. Returns how often.
fn test_on_host(mut iterate: impl FnMut() -> Result<f64>) -> Result<u32> {
    for iterations in 1..=MAX_ITERATIONS {
        if iterate()? <= TARGET {
            return Ok(iterations);
        }
    }
    Ok(MAX_ITERATIONS)
}

/// A wrong sum may only slow the convergence. Atomic sums round differently in each run, so the
/// counts need not be equal.
fn check_iterations(ours: f64, baseline: f64) -> Result<()> {
    match (ours - baseline).abs() <= 0.02 * baseline {
        true => Ok(()),
        false => Err(format!("we took {ours} iterations, and the baseline {baseline}").into()),
    }
}

impl Solution {
    /// Fails unless the true residual meets the target, with room for the recurrence's rounding.
    fn checked(self, whose: &str) -> Result<Self> {
        let Self { x, iterations, .. } = &self;
        let at =
            |row: usize, col: usize| if row.max(col) < SIDE { x[row * SIDE + col] } else { 0.0 };
        let residual = |point: usize| {
            let (row, col) = (point / SIDE, point % SIDE);
            let vertical = at(row.wrapping_sub(1), col) + at(row + 1, col);
            1.0 - 4.0 * x[point] + vertical + at(row, col.wrapping_sub(1)) + at(row, col + 1)
        };
        let rr: f64 = (0..POINTS).map(|point| residual(point).powi(2)).sum();
        match rr <= 2.0 * TARGET {
            true => Ok(self),
            false => Err(format!("{whose} r·r is {rr:e} after {iterations} iterations").into()),
        }
    }
}
