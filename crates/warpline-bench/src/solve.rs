//! A whole solve from pageable host memory, against cuSOLVER's factorisation alone of a matrix that
//! is on the GPU already.

use warpline_linalg::{Dense, Layout, Solver, random_spd};

use crate::cusolver::Resident;
use crate::measure::{Measurement, check_logdet, compare, timed};
use crate::{Result, Settings};

pub fn run(n: usize, settings: Settings) -> Result<Measurement> {
    let rt = settings.gpu_runtime()?;
    // The copy is an ordinary `Vec`, without the huge pages that the library asks for in its own.
    let a = Dense::new(random_spd::<f64>(&rt, n, 1)?.as_slice().to_vec(), n, n, Layout::RowMajor)?;
    let b = a.view().row_sums()?;
    let mut resident = Resident::new(&a)?;
    let (logdet, _) = resident.factor()?;

    let mut last = None;
    let ours = || {
        let (solution, seconds) = timed(|| Ok(Solver::new().solve(&rt, a.view(), b.view())?))?;
        check_logdet(solution.logdet, logdet)?;
        last = Some(solution.x);
        Ok(seconds)
    };
    let measurement = compare(&rt, settings.effort, ours, || Ok(resident.factor()?.1))?;
    let residual =
        Solver::new().residual(&rt, a.view(), last.ok_or("nothing ran")?.view(), b.view())?;
    if residual < 1e-14 {
        Ok(measurement)
    } else {
        Err(format!("the residual is {residual:e}").into())
    }
}
