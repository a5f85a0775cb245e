//! Finding an objective's minimum, an epoch at a time.
//!
//! [`adam`] or [`newton`] takes steps that are sized by each weight's [effect](effects), and that
//! leave no weight [dead](revive). A cautious run then chooses its [`pull`].

mod adam;
mod auto;
mod checkpoint;
mod effects;
mod newton;
mod pull;
mod revive;
mod settings;
mod state;
mod trainer;

use std::ops::Range;

use bytemuck::{Pod, Zeroable};
pub use checkpoint::Checkpoint;
pub use settings::{Optimizer, Schedule, Training};
use state::{Best, State};
pub use trainer::{Progress, Trainer};

use crate::model::check_count;
use crate::objective::Sensitivity;
use crate::{Error, Objective, Parameters, Result};

/// Where a weight started, and how far it may go.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct WeightLimits {
    start: f64,
    low: f64,
    high: f64,
}

/// What stays the same throughout a run.
struct Setup<'a> {
    objective: &'a Objective,
    settings: Training,
    limits: Vec<WeightLimits>,
    tables: Vec<Range<usize>>,
}

impl<'a> Setup<'a> {
    fn new(objective: &'a Objective, settings: Training, parameters: &Parameters) -> Result<Self> {
        check_count(parameters.values(), objective.weights)?;
        let limit = |(index, &start): (usize, &f64)| {
            let [low, high] = parameters.limits(index);
            WeightLimits { start, low, high }
        };
        let limits = parameters.values().iter().enumerate().map(limit).collect();
        let tables = parameters.tables().iter().map(|table| table.range.clone()).collect();
        Ok(Self { objective, settings, limits, tables })
    }

    fn start(&self) -> Vec<f64> {
        self.limits.iter().map(|limit| limit.start).collect()
    }

    /// Updates the effects and the guarded weights. Returns whether the model is linear.
    fn record_sensitivity(&self, state: &mut State, found: &Sensitivity) -> bool {
        effects::raise(&mut state.effects, &found.effects, &self.tables);
        state.guarded = found.reliably_alive();
        found.is_linear
    }

    /// The loss of a trial step, which is infinite in place of an error if it is not finite.
    fn loss_or_infinity(&self, weights: &[f64]) -> Result<f64> {
        match self.objective.loss(weights) {
            Err(Error::NotFinite) => Ok(f64::INFINITY),
            loss => loss,
        }
    }

    fn penalty(&self, ridges: &[f64], weights: &[f64]) -> f64 {
        let distances = self.limits.iter().zip(weights).map(|(limit, w)| w - limit.start);
        distances.zip(ridges).map(|(distance, ridge)| ridge * distance * distance).sum()
    }
}
