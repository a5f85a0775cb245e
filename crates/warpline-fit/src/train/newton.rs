//! A damped Gauss-Newton step.

use warpline::Place;
use warpline_linalg::{CholeskyOptions, Dense, Layout, Matrix, Tiling};

use super::{Setup, State, WeightLimits};
use crate::{Error, Objective, Result};

/// The matrix then takes 2 GiB.
const MAX_WEIGHTS: usize = 16_384;
const CPU_TILE: usize = 256;

/// Below this, the matrix's rounding would decide the steps of weights that only act together.
pub const MIN_DAMPING: f64 = 1e-7;
const MAX_DAMPING: f64 = 1e6;
/// The least damping in the search for the pull, and that at which each of its stages begins.
const LIGHT_DAMPING: f64 = 1e-3;
/// Each weight is damped by its own curvature, plus this share of what it would have if it were as
/// common as the mean. Without that, a weight that is rarely seen would leap to where its loss is flat.
const SHARED_DAMPING: f64 = 1e-2;
/// A step that gains less than this share of the loss ends the run.
const MIN_GAIN: f64 = 2e-7;
/// The same for a stage of the search for the pull, whose error is far larger.
const MIN_STAGE_GAIN: f64 = 2e-4;
const MAX_STAGE_STEPS: u64 = 4;
/// A matrix serves another step while the gain is within this share of what it predicted.
const TRUST_RATIO: f64 = 0.5;

/// The matrix may be approximate, since the gradient is exact. So it is made from this many samples
/// for each weight, and from at least [`MIN_SAMPLES`].
const SAMPLES_PER_WEIGHT: usize = 128;
const MIN_SAMPLES: usize = 1 << 17;

/// With a holdout, the first steps are short: weights on the way to the training optimum may have a
/// lower held-out loss than it has.
pub fn first_damping(objective: &Objective) -> f64 {
    if objective.holdout_samples() > 0 { 10.0 } else { LIGHT_DAMPING }
}

pub fn check_size(found: usize) -> Result<()> {
    let most = MAX_WEIGHTS;
    if found <= most { Ok(()) } else { Err(Error::TooLargeForNewton { found, most }) }
}

/// The share of the training samples that the matrix is made from. Without a ridge, a weight that
/// it misses would have nothing to hold it.
pub fn sampled_share(setup: &Setup<'_>) -> f64 {
    let enough = MIN_SAMPLES.max(SAMPLES_PER_WEIGHT * setup.limits.len());
    let share = enough as f64 / setup.objective.training_samples() as f64;
    if setup.settings.ridge > 0.0 { share.min(1.0) } else { 1.0 }
}

#[derive(Default)]
pub struct Newton {
    /// The Gauss-Newton matrix at [`State::anchor`].
    curvature: Option<Vec<f64>>,
}

impl Newton {
    /// Raises the damping until a step gains, and takes that. Returns the training loss after it, and
    /// whether there is no more to gain. Before the search, it guards the weights and measures their
    /// effects anew, unless the model `is_linear`.
    pub fn step(
        &mut self,
        setup: &Setup<'_>,
        state: &mut State,
        is_linear: &mut bool,
    ) -> Result<(f64, bool)> {
        let (loss, gradient) = setup.objective.gradient(&state.weights)?;
        let mut min_gain = MIN_GAIN;
        if let Some(search) = &mut state.search {
            let most = if search.steps == 0 { LIGHT_DAMPING } else { f64::INFINITY };
            state.damping = state.damping.clamp(LIGHT_DAMPING, most);
            search.steps += 1;
            min_gain = if search.steps < MAX_STAGE_STEPS { MIN_STAGE_GAIN } else { f64::INFINITY };
        }
        if state.damping > MAX_DAMPING {
            return Ok((loss, true));
        }
        let ridges = setup.ridges(state);
        let before = loss + setup.penalty(&ridges, &state.weights);
        let evaluate = |trial: &[f64]| {
            setup
                .loss_or_infinity(trial)
                .map(|loss| (loss, before - loss - setup.penalty(&ridges, trial)))
        };
        let anchor = state.anchor.take().unwrap_or_else(|| state.weights.clone());
        let curvature = match self.curvature.take() {
            Some(curvature) => curvature,
            None => setup.objective.curvature(&anchor, sampled_share(setup))?,
        };
        let system = System::new(setup, state, &ridges, &curvature, gradient)?;
        // Only the search uses a matrix again, and it may take gigabytes.
        let curvature = state.search.is_some().then_some(curvature);

        while state.damping <= MAX_DAMPING && !system.free.is_empty() {
            let Some(change) = system.solve_for_all(setup.objective, state.damping)? else {
                state.damping *= 10.0;
                continue;
            };
            let mut trial = state.weights.clone();
            for (&index, change) in system.free.iter().zip(&change) {
                let WeightLimits { low, high, .. } = setup.limits[index];
                trial[index] = (trial[index] - change).clamp(low, high);
            }
            let ((mut loss, mut gain), mut found) = (evaluate(&trial)?, None);
            if gain > 0.0 && !*is_linear && state.search.is_none() {
                let unguarded = trial.clone();
                found = Some(setup.guard(&mut trial, &state.weights, &state.guarded)?);
                if trial != unguarded {
                    (loss, gain) = evaluate(&trial)?;
                }
            }
            if gain <= 0.0 {
                state.damping *= 10.0;
                continue;
            }
            if let Some(found) = found {
                *is_linear = setup.record_sensitivity(state, &found);
            }
            let predicted =
                system.gradient.iter().zip(&change).map(|(a, b)| a * b / 2.0).sum::<f64>();
            let is_done = gain < min_gain * before;
            if curvature.is_some() && (is_done || (gain / predicted - 1.0).abs() < TRUST_RATIO) {
                (self.curvature, state.anchor) = (curvature, Some(anchor));
            }
            (state.weights, state.steps) = (trial, state.steps + 1);
            state.damping = (state.damping / 10.0).max(MIN_DAMPING);
            return Ok((loss, is_done));
        }
        Ok((loss, true))
    }
}

/// The equations of the weights that can move, with the ridge and without damping.
struct System {
    free: Vec<usize>,
    matrix: Vec<f64>,
    gradient: Vec<f64>,
    /// What a damping of 1 adds to the diagonal.
    damping_diagonal: Vec<f64>,
}

impl System {
    fn new(
        setup: &Setup<'_>,
        State { weights, effects, .. }: &State,
        ridges: &[f64],
        curvature: &[f64],
        mut gradient: Vec<f64>,
    ) -> Result<Self> {
        if !curvature.iter().all(|value| value.is_finite()) {
            return Err(Error::NotFinite);
        }
        let (n, limits) = (weights.len(), &setup.limits);
        for index in 0..n {
            gradient[index] += 2.0 * ridges[index] * (weights[index] - limits[index].start);
        }
        // If the matrix is made from a subset, add one sample's curvature to each weight for what
        // the subset may have missed.
        let missed = (sampled_share(setup).recip() - 1.0) * setup.ridge_per_sample();
        let own = |i: usize| curvature[i * n + i] + 2.0 * (ridges[i] + missed * effects[i].powi(2));
        let is_free = |&index: &usize| {
            let WeightLimits { low, high, .. } = limits[index];
            let is_stopped = weights[index] == if gradient[index] > 0.0 { low } else { high };
            own(index) > 0.0 && !is_stopped
        };
        let free: Vec<_> = (0..n).filter(is_free).collect();
        let row = |&i: &usize| {
            free.iter().map(move |&j| if i == j { own(i) } else { curvature[i * n + j] })
        };
        let mean =
            free.iter().map(|&i| own(i) / effects[i].powi(2)).sum::<f64>() / free.len() as f64;
        Ok(Self {
            matrix: free.iter().flat_map(row).collect(),
            gradient: free.iter().map(|&i| gradient[i]).collect(),
            damping_diagonal: free
                .iter()
                .map(|&i| own(i) + SHARED_DAMPING * mean * effects[i].powi(2))
                .collect(),
            free,
        })
    }

    /// Rank 0 alone solves, since ranks whose processors differ would get other bits.
    fn solve_for_all(&self, objective: &Objective, damping: f64) -> Result<Option<Vec<f64>>> {
        let rt = &objective.rt;
        let own = match rt.rank() {
            0 => self.solve(objective, damping).inspect_err(|error| rt.abort(error))?,
            _ => Some(vec![0.0; self.free.len()]),
        };
        let is_solved = rt.all_gather(u8::from(own.is_some()))?[0] == 1;
        own.filter(|_| is_solved).map(|change| objective.all_reduce_sum(change)).transpose()
    }

    /// `None` if rounding leaves the matrix indefinite at this damping.
    fn solve(&self, objective: &Objective, damping: f64) -> Result<Option<Vec<f64>>> {
        let (mut matrix, n) = (self.matrix.clone(), self.free.len());
        let diagonal = matrix.iter_mut().step_by(n + 1);
        diagonal.zip(&self.damping_diagonal).for_each(|(own, scale)| *own += damping * scale);
        // A device would batch several tiles as they get ready, and round differently each time.
        let (rt, place) = (&objective.rt, objective.place());
        let tiling = Tiling::new(if place == Place::Cpu { CPU_TILE } else { n }, place);
        let tiled = |values, cols| {
            let dense = Dense::new(values, n, cols, Layout::ColumnMajor).expect("it has n rows");
            Matrix::from_dense(rt, dense, tiling)
        };
        let (matrix, change) = (tiled(matrix, n)?, tiled(self.gradient.clone(), 1)?);
        // A poor step is found by its loss, and then damped more.
        match CholeskyOptions::new().assume_symmetric().allow_singular().factor_in_place(&matrix) {
            Err(warpline_linalg::Error::NotPositiveDefinite { .. }) => return Ok(None),
            cholesky => cholesky?.solve_in_place(&change)?,
        }
        Ok(Some(change.to_dense()?.into_vec()))
    }
}
