//! A whole solve from pageable host memory, against cuSOLVER's factorisation alone of a matrix that
//! is on the GPU already.

use rayon::prelude::*;
use warpline::{Devices, Runtime};
use warpline_linalg::{Dense, Layout, Solution, Solver, random_spd};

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
    let rt = Runtime::builder().devices(Devices::Cuda(vec![0])).device_memory(budget).build()?;
    let measurement = in_f64(&rt, n, settings.effort.at_most(3))?;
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
    measure(rt, system(rt, n, EXTRA_SHIFT)?, settings.effort, solve, |solution, logdet| {
        let Solution { logdet: ours, logdet_error, fallback, .. } = *solution;
        match (fallback, logdet_error) {
            (Some(why), _) => Err(format!("it fell back to f64: {why}").into()),
            (None, Some(error)) if (ours - logdet).abs() <= error => Ok(()),
            _ => Err(format!(
                "the log-determinant {ours} is not within {logdet_error:?} of {logdet}"
            )
            .into()),
        }
    })
}

fn in_f64(rt: &Runtime, n: usize, effort: Effort) -> Result<Measurement> {
    let solve = |a: &Dense<f64>, b: &Dense<f64>| Solver::new().solve(rt, a.view(), b.view());
    measure(rt, system(rt, n, 0.0)?, effort, solve, |solution, logdet| {
        check_logdet(solution.logdet, logdet)
    })
}

/// `check` gets each solution, and the baseline's log-determinant.
fn measure(
    rt: &Runtime,
    (a, b): (Dense<f64>, Dense<f64>),
    effort: Effort,
    solve: impl Fn(&Dense<f64>, &Dense<f64>) -> warpline_linalg::Result<Solution<f64>>,
    check: impl Fn(&Solution<f64>, f64) -> Result<()>,
) -> Result<Measurement> {
    let mut resident = ResidentPotrf::new(&a)?;
    let (logdet, _) = resident.factor()?;

    let mut last = None;
    let ours = || {
        let (solution, seconds) = timed(|| Ok(solve(&a, &b)?))?;
        check(&solution, logdet)?;
        last = Some(solution.x);
        Ok(seconds)
    };
    let measurement = compare(rt, effort, ours, || Ok(resident.factor()?.1))?;
    match residual(&a, last.ok_or("nothing ran")?.as_slice(), b.as_slice()) {
        ..1e-14 => Ok(measurement),
        residual => Err(format!("the residual is {residual:e}").into()),
    }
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

/// `‖A x − b‖ / (‖A‖ ‖x‖)`, on all cores and without the library.
fn residual(a: &Dense<f64>, x: &[f64], b: &[f64]) -> f64 {
    // In parts, since one long sum would round by as much as is being measured.
    let dot = |x: &[f64], y: &[f64]| -> f64 {
        let part = |(x, y): (&[f64], &[f64])| x.iter().zip(y).map(|(x, y)| x * y).sum::<f64>();
        x.chunks(128).zip(y.chunks(128)).map(part).sum()
    };
    let rows = a.as_slice().par_chunks(x.len()).zip(b);
    let (misses, squares) = rows
        .map(|(row, b)| ((dot(row, x) - b).powi(2), dot(row, row)))
        .reduce(|| (0.0, 0.0), |one, other| (one.0 + other.0, one.1 + other.1));
    (misses / squares / dot(x, x)).sqrt()
}
