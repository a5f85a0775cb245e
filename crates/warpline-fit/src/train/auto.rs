//! Which optimiser to take. Gauss-Newton gets nearer to the optimum, so it runs unless it would take
//! far longer than Adam. The estimate uses no clock, so that a run repeats.

use warpline::Place;
use warpline::device::Library;

use super::Setup;
use super::newton::{check_size, sampled_share};
use crate::{Objective, Optimizer, Result};

const NEWTON_STEPS: f64 = 12.0;
const ADAM_STEPS: f64 = 6000.0;
const ADAM_EPOCHS: f64 = 10.0;
/// Gauss-Newton may take this many times as long as Adam, and this many seconds in any case.
const MAX_SLOWDOWN: f64 = 5.0;
const ALWAYS_ACCEPTED_SECONDS: f64 = 30.0;

// Seconds on one core.
const FOLDED_CELL: f64 = 1e-9;
const TAPED_CELL: f64 = 15e-9;
const CURVATURE_TILE: f64 = 1.5e-9;
const CPU_FLOP: f64 = 5e-11;
// Seconds on a GPU.
const GPU_CELL: f64 = 2e-11;
const GPU_STEP: f64 = 5e-6;
const GPU_FLOP: f64 = 4e-14;
const LOADING_LIBRARIES: f64 = 0.5;

pub fn choose(setup: &Setup<'_>) -> Result<Optimizer> {
    let (objective, start, batch) = (setup.objective, &setup.start(), setup.settings.batch);
    if check_size(start.len()).is_err() {
        return Ok(Optimizer::Adam);
    }
    let (ranks, n) = (objective.rt.ranks() as f64, start.len() as f64);
    let samples = objective.training_samples() as f64 / ranks;
    let (cells, threads) = (objective.density(start)?, objective.rt.threads() as f64);
    let seen = (ADAM_STEPS * samples.min(batch as f64 / ranks)).max(ADAM_EPOCHS * samples);
    let sampled = samples * sampled_share(setup);
    let (adam, newton) = if objective.device.is_some() {
        let newton = NEWTON_STEPS * 2.0 * sampled * n * n * gpu_flop(objective) + LOADING_LIBRARIES;
        (seen * cells * GPU_CELL + ADAM_STEPS * GPU_STEP, newton)
    } else {
        let pass = cells * if objective.samples.unit() == 1 { TAPED_CELL } else { FOLDED_CELL };
        let step = samples * 4.0 * pass + sampled * cells * cells / 2.0 * CURVATURE_TILE;
        let newton = NEWTON_STEPS * (step / threads + n.powi(3) / 3.0 * CPU_FLOP);
        (seen * pass / threads + ADAM_STEPS * n * FOLDED_CELL * 10.0, newton)
    };
    let can_run = || {
        let Place::Device(index) = objective.place() else { return true };
        let device = &objective.rt.devices()[index];
        [Library::Cublas, Library::Cusolver].iter().all(|library| library.load_for(device).is_ok())
    };
    let is_worth = newton <= ALWAYS_ACCEPTED_SECONDS.max(MAX_SLOWDOWN * adam);
    let votes = objective.rt.all_gather(u8::from(is_worth && can_run()))?;
    Ok(if votes.contains(&0) { Optimizer::Adam } else { Optimizer::Newton })
}

/// Most cards are far slower in `f64` than the one that [`GPU_FLOP`] is for.
fn gpu_flop(objective: &Objective) -> f64 {
    let Place::Device(index) = objective.place() else { return GPU_FLOP };
    let peak = objective.rt.devices()[index].cuda_info().map(|info| info.f64_flops);
    peak.map_or(GPU_FLOP, |peak| GPU_FLOP.max(peak.recip()))
}
