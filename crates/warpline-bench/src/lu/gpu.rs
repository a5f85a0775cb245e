//! A whole solve from pageable host memory, against cuSOLVER on a matrix that is on the GPU already.

use rayon::prelude::*;
use warpline::Runtime;
use warpline_linalg::{Dense, Layout, Scalar, Solution, Solver};

use super::cusolver::ResidentGetrf;
use super::random;
use crate::measure::{Effort, Measurement, compare, timed};
use crate::solve::{check_logdet_of, check_residual, within_budget};
use crate::{Result, Settings};

type Solve<'s, T> = &'s dyn Fn(&Dense<T>, &Dense<T>) -> warpline_linalg::Result<Solution<T>>;

pub fn solve<T: Scalar>(n: usize, settings: Settings) -> Result<Measurement> {
    in_double::<T>(&settings.gpu_runtime()?, n, settings.effort)
}

pub fn out_of_core(n: usize, budget: usize, settings: Settings) -> Result<Measurement> {
    within_budget(budget, |rt| in_double::<f64>(rt, n, settings.effort.at_most(3)))
}

pub fn mixed(n: usize, settings: Settings) -> Result<Measurement> {
    let rt = &settings.gpu_runtime()?;
    measure::<f64>(rt, n, settings.effort, &|a, b| {
        Solver::new().solve_mixed(rt, a.view(), b.view())
    })
}

fn in_double<T: Scalar>(rt: &Runtime, n: usize, effort: Effort) -> Result<Measurement> {
    measure::<T>(rt, n, effort, &|a, b| Solver::new().solve(rt, a.view(), b.view()))
}

fn measure<T: Scalar>(
    rt: &Runtime,
    n: usize,
    effort: Effort,
    solve: Solve<'_, T>,
) -> Result<Measurement> {
    let a = random::<T>(n, Layout::RowMajor)?;
    let sums =
        a.as_slice().par_chunks(n).map(|row| T::from_c64(row.iter().map(|x| x.to_c64()).sum()));
    let (b, mut resident) =
        (Dense::new(sums.collect(), n, 1, Layout::ColumnMajor)?, ResidentGetrf::new(&a, false)?);
    let ((logdet, _), mut last) = (resident.run()?, None);
    let ours = || {
        let (solution, seconds) = timed(|| Ok(solve(&a, &b)?))?;
        check_logdet_of(last.insert(solution), logdet).map(|()| seconds)
    };
    let mut measurement = compare(rt, effort, ours, || Ok(resident.run()?.1))?;
    let last = last.ok_or("nothing ran")?;
    measurement.extra =
        vec![("condition", last.rcond.recip()), ("steps", last.refinement_steps as f64)];
    check_residual(&a, last.x.as_slice(), b.as_slice()).map(|()| measurement)
}

pub fn inverse(n: usize, settings: Settings) -> Result<Measurement> {
    let (rt, a) = (&settings.gpu_runtime()?, random::<f64>(n, Layout::RowMajor)?);
    let mut resident = ResidentGetrf::new(&a, true)?;
    let (logdet, _) = resident.run()?;
    let ours = || {
        let (solution, seconds) = timed(|| Ok(Solver::new().inverse(rt, a.view())?))?;
        let weights = Vec::from_iter((0..n).map(|col| 1.0 + (col % 7) as f64));
        let terms = solution.x.as_slice().par_chunks(n).zip(&weights);
        let add = |mut sum: Vec<f64>, (column, weight): (&[f64], f64)| {
            sum.iter_mut().zip(column).for_each(|(sum, value)| *sum += weight * value);
            sum
        };
        let parts =
            terms.fold(|| vec![0.0; n], |sum, (column, &weight)| add(sum, (column, weight)));
        let x = parts.reduce(|| vec![0.0; n], |sum, part| add(sum, (&part, 1.0)));
        check_residual(&a, &x, &weights)?;
        check_logdet_of(&solution, logdet).map(|()| seconds)
    };
    compare(rt, settings.effort, ours, || Ok(resident.run()?.1))
}
