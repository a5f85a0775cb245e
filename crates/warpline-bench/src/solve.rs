//! A whole solve from pageable host memory, against cuSOLVER's factorisation alone of a matrix that
//! is on the GPU already.

use rayon::prelude::*;
use warpline::{Devices, Runtime};
use warpline_linalg::{Dense, DenseRef, Layout, Scalar, Solution, Solver, c64, random_spd};

use crate::bus::PinnedCopy;
use crate::cusolver::ResidentPotrf;
use crate::measure::{Effort, Measurement, check_logdet, compare, timed};
use crate::{Result, Settings};

/// `random_spd` adds `n / 100,000` to its diagonal, for a condition number of about 40,000. Adding `n`
/// times this more makes that about 1,300.
const EXTRA_SHIFT: f64 = 29e-5;

pub fn run(n: usize, settings: Settings) -> Result<Measurement> {
    in_f64(&settings.gpu_runtime()?, n, settings.effort)
}

pub fn out_of_core(n: usize, budget: usize, settings: Settings) -> Result<Measurement> {
    within_budget(budget, |rt| in_f64(rt, n, settings.effort.at_most(3)))
}

/// Fails unless the case keeps to the budget, and needs more.
pub fn within_budget(
    budget: usize,
    run: impl FnOnce(&Runtime) -> Result<Measurement>,
) -> Result<Measurement> {
    let rt = Runtime::builder().devices(Devices::Cuda(vec![0])).device_memory(budget).build()?;
    let measurement = run(&rt)?;
    let (peak, evictions) = (rt.stats().peak_device_bytes, measurement.stats.evictions);
    if peak > budget as u64 || evictions == 0 {
        return Err(
            format!("{peak} of {budget} bytes were used, with {evictions} evictions").into()
        );
    }
    Ok(measurement)
}

pub fn mixed(n: usize, settings: Settings) -> Result<Measurement> {
    let rt = &settings.gpu_runtime()?;
    let solve = |a: &Dense<f64>, b: &Dense<f64>| Solver::new().solve_mixed(rt, a.view(), b.view());
    measure(rt, system(rt, n, EXTRA_SHIFT)?, settings.effort, solve)
}

/// As many right-hand sides as rows, with a factor that is on the GPU.
pub fn many(n: usize, settings: Settings) -> Result<Measurement> {
    let rt = &settings.gpu_runtime()?;
    let (a, _) = system(rt, n, 0.0)?;
    let (cholesky, mut bus) = (
        Solver::new().factor(rt, a.view())?,
        PinnedCopy::new(&rt.devices()[0], size_of_val(a.as_slice()))?,
    );
    let b = Vec::from_iter((0..n * n).map(|at| (at % 17) as f64 - 7.0));
    let b = DenseRef::new(&b, n, n, Layout::RowMajor)?;
    let ours = || {
        let (x, seconds) = timed(|| Ok(cholesky.solve(b)?))?;
        let [x, b] =
            [x.view(), b].map(|matrix| Vec::from_iter((0..n).map(|row| matrix[(row, n - 1)])));
        check_residual(&a, &x, &b).map(|()| seconds)
    };
    compare(rt, settings.effort, ours, || bus.time())
}

/// Fails if the solve fell back, or if its log-determinant is not the baseline's.
pub fn check_logdet_of<T>(solution: &Solution<T>, logdet: f64) -> Result<()> {
    let Solution { logdet: ours, logdet_error, fallback, .. } = *solution;
    match (fallback, logdet_error) {
        (Some(why), _) => Err(format!("it fell back to f64: {why}").into()),
        (None, None) => check_logdet(ours, logdet),
        (None, Some(error)) if (ours - logdet).abs() <= error => Ok(()),
        (None, Some(error)) => {
            Err(format!("the log-determinant {ours} is not within {error} of {logdet}").into())
        }
    }
}

fn in_f64(rt: &Runtime, n: usize, effort: Effort) -> Result<Measurement> {
    let solve = |a: &Dense<f64>, b: &Dense<f64>| Solver::new().solve(rt, a.view(), b.view());
    measure(rt, system(rt, n, 0.0)?, effort, solve)
}

fn measure(
    rt: &Runtime,
    (a, b): (Dense<f64>, Dense<f64>),
    effort: Effort,
    solve: impl Fn(&Dense<f64>, &Dense<f64>) -> warpline_linalg::Result<Solution<f64>>,
) -> Result<Measurement> {
    let mut resident = ResidentPotrf::new(&a)?;
    let (logdet, _) = resident.factor()?;

    let mut last = None;
    let ours = || {
        let (solution, seconds) = timed(|| Ok(solve(&a, &b)?))?;
        check_logdet_of(&solution, logdet)?;
        last = Some(solution.x);
        Ok(seconds)
    };
    let measurement = compare(rt, effort, ours, || Ok(resident.factor()?.1))?;
    check_residual(&a, last.ok_or("nothing ran")?.as_slice(), b.as_slice()).map(|()| measurement)
}

/// A matrix with `n` times `shift` added to its diagonal, and the sums of its rows.
fn system(rt: &Runtime, n: usize, shift: f64) -> Result<(Dense<f64>, Dense<f64>)> {
    // The copy is an ordinary `Vec`, without the huge pages that the library asks for in its own.
    let (made, mut values) = (random_spd::<f64>(rt, n, 1)?, vec![0.0; n * n]);
    let rows = values.par_chunks_mut(n).zip(made.as_slice().par_chunks(n));
    let sums = rows.enumerate().map(|(row, (to, from))| {
        to.copy_from_slice(from);
        to[row] += shift * n as f64;
        to.iter().sum()
    });
    let b = Dense::new(sums.collect(), n, 1, Layout::ColumnMajor)?;
    Ok((Dense::new(values, n, n, Layout::RowMajor)?, b))
}

/// Fails unless `‖A x − b‖ / (‖A‖ ‖x‖)` is under 1e-14, for a row-major `A`. It uses all cores, and not the library.
pub fn check_residual<T: Scalar>(a: &Dense<T>, x: &[T], b: &[T]) -> Result<()> {
    // In parts, since one long sum would round by as much as is being measured.
    let part = |(x, y): (&[T], &[T])| x.iter().zip(y).map(|(&x, &y)| (x * y).to_c64()).sum::<c64>();
    let dot = |x: &[T], y: &[T]| x.chunks(128).zip(y.chunks(128)).map(part).sum::<c64>();
    let squares = |x: &[T]| x.iter().map(|x| x.to_c64().norm_sqr()).sum::<f64>();
    let rows = a.as_slice().par_chunks(x.len()).zip(b);
    let (misses, of_a) = rows
        .map(|(row, b)| ((dot(row, x) - b.to_c64()).norm_sqr(), squares(row)))
        .reduce(|| (0.0, 0.0), |one, other| (one.0 + other.0, one.1 + other.1));
    match (misses / of_a / squares(x)).sqrt() {
        ..1e-14 => Ok(()),
        residual => Err(format!("the residual is {residual:e}").into()),
    }
}
