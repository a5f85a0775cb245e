//! Choosing the pull toward the starting weights on the held-out samples.
//!
//! Once a run has converged, it goes on in *stages*, each with a stronger pull than the last. Its
//! result is that of the strongest pull whose held-out loss is within the error of the least. If that
//! has no real gain, the result is the start.
//!
//! A pull is counted in samples: it holds each weight as hard as so many samples would, if they all
//! had the weight's full [effect](super::effects) and agreed with its start.

use serde::{Deserialize, Serialize};

use super::{Best, Setup, State, effects};
use crate::{Error, Gain, Result};

/// A start whose loss is within this share of the best is worth protecting.
const GOOD_START: f64 = 0.05;
/// The result may then be behind the best by log(weights moved) standard errors, to this base. Both
/// constants were chosen by matches: with one standard error, well-tuned chess engines lose
/// strength.
const WEIGHTS_PER_ERROR: f64 = 6.0;
/// The largest share of a real gain that the result may give up, however wide the error.
const MAX_GAIN_GIVEN_UP: f64 = 0.75;
/// From one stage's pull to the next.
const GROWTH: f64 = 3.0;
/// A pull of this many times the training samples leaves the weights next to their start.
const MAX_PULL: f64 = 3.0;
/// The search ends once so many stages in a row are beyond the error, and worse than the one before.
const MAX_MISSES: u32 = 2;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Search {
    /// The pull of the present stage.
    pub pull: f64,
    /// The steps that it has taken.
    pub steps: u64,
    pub is_over: bool,
    /// The result so far, and its pull. That is `None` for the starting weights.
    pub chosen: (Vec<f64>, Option<f64>),
    least: Best,
    last_loss: f64,
    misses: u32,
}

impl Search {
    pub fn lens(&self) -> [usize; 2] {
        [self.chosen.0.len(), self.least.weights.len()]
    }
}

impl Setup<'_> {
    /// For each weight, the factor of its squared distance from the start.
    pub(super) fn ridges(&self, state: &State) -> Vec<f64> {
        let Some(search) = &state.search else {
            return vec![self.settings.ridge; self.limits.len()];
        };
        let ridge = search.pull * self.ridge_per_sample();
        state.effects.iter().map(|effect| self.settings.ridge + ridge * effect * effect).collect()
    }

    /// What one sample is worth, for a weight with an effect of 1.
    pub(super) fn ridge_per_sample(&self) -> f64 {
        self.objective.loss.at(0.0, 0.0).curvature / 2.0 / self.objective.training_samples() as f64
    }

    /// `weights` are those at which the run has converged with its ridge alone.
    pub(super) fn begin_search(
        &self,
        weights: Vec<f64>,
        effects: &[f64],
    ) -> Result<Option<Search>> {
        let Some(loss) = self.objective.holdout_loss(&weights)? else { return Ok(None) };
        let effect = effects::median(effects).unwrap_or(1.0);
        let ridge = self.settings.ridge / (self.ridge_per_sample() * effect * effect);
        Ok(Some(Search {
            pull: GROWTH * ridge.max(1.0),
            steps: 0,
            is_over: false,
            chosen: (weights.clone(), Some(0.0)),
            least: Best { loss, weights },
            last_loss: loss,
            misses: 0,
        }))
    }

    /// Judges the weights that a stage ended at, and returns their held-out loss.
    pub(super) fn end_stage(&self, search: &mut Search, weights: Vec<f64>) -> Result<f64> {
        let loss = self.objective.holdout_loss(&weights)?.ok_or(Error::NoSamples)?;
        if loss < search.least.loss {
            search.least = Best { loss, weights: weights.clone() };
        }
        let behind = self.gain(&weights, &search.least.weights)?;
        let whole = self.gain(&self.start(), &search.least.weights)?;
        let errors = self.errors_allowed(&search.least, whole);
        if behind.mean <= (errors * behind.error).min(MAX_GAIN_GIVEN_UP * whole.mean) {
            (search.chosen, search.misses) = ((weights, Some(search.pull)), 0);
        } else {
            search.misses =
                if loss > search.last_loss { search.misses.saturating_add(1) } else { 0 };
        }
        let strongest = MAX_PULL * self.objective.training_samples() as f64;
        search.is_over = search.misses >= MAX_MISSES || search.pull >= strongest;
        if !search.is_over {
            (search.pull, search.steps, search.last_loss) = (GROWTH * search.pull, 0, loss);
        } else if !self.gain(&self.start(), &search.chosen.0)?.is_real() {
            search.chosen = (self.start(), None);
        }
        Ok(loss)
    }

    /// By how many standard errors a result may be behind the best, whose gain over the start is `whole`.
    ///
    /// That is one, unless the start is nearly as good. Then it holds knowledge of its own, and
    /// much of the gain is a fit to what is peculiar to these samples. The held-out ones share that
    /// and cannot show it, and the more weights move, the more of it they fit.
    fn errors_allowed(&self, best: &Best, whole: Gain) -> f64 {
        if self.settings.is_start_rough || whole.mean > GOOD_START * best.loss {
            return 1.0;
        }
        let moved =
            self.limits.iter().zip(&best.weights).filter(|(it, weight)| it.start != **weight);
        (moved.count() as f64).log(WEIGHTS_PER_ERROR).max(1.0)
    }

    fn gain(&self, from: &[f64], to: &[f64]) -> Result<Gain> {
        self.objective.holdout_gain(from, to)?.ok_or(Error::NoSamples)
    }
}
