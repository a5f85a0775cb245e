//! How to train.

use std::f64::consts::PI;

use serde::{Deserialize, Serialize};

use crate::Result;
use crate::error::require;

/// What takes the steps.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Optimizer {
    /// Gauss-Newton, which gets nearer to the optimum, unless it would take far longer. This goes by
    /// the sizes of the job, and not by a clock.
    #[default]
    Auto,
    /// AdamW with betas of 0.9 and 0.999, an epsilon of 1e-8 and bias correction.
    Adam,
    /// Damped Gauss-Newton. An epoch is one step.
    Newton,
}

/// How Adam's rate changes. Steps are counted from 0, across epochs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant says what its fields are")]
pub enum Schedule {
    /// It falls to 0.3 of itself whenever 500 steps, rounded up to epochs, gain next to nothing.
    #[default]
    Plateau,
    /// It stays.
    Constant,
    /// It rises over `warmup` steps, and then falls along a cosine over `steps` more to `last`
    /// times itself.
    Cosine { warmup: u64, steps: u64, last: f64 },
    /// It is multiplied by `factor` after `every` so many steps.
    Stepped { every: u64, factor: f64 },
}

impl Schedule {
    pub(super) fn factor(self, step: u64, stalls: u32) -> f64 {
        match self {
            Self::Plateau => 0.3f64.powf(stalls.into()),
            Self::Constant => 1.0,
            Self::Cosine { warmup, .. } if step < warmup => (step + 1) as f64 / warmup as f64,
            Self::Cosine { warmup, steps, last } => {
                let done = ((step - warmup) as f64 / steps as f64).min(1.0);
                last + (1.0 - last) * (1.0 + (PI * done).cos()) / 2.0
            }
            Self::Stepped { every, factor } => factor.powf((step / every) as f64),
        }
    }
}

/// The settings of a run.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[must_use]
pub struct Training {
    pub(super) optimizer: Optimizer,
    pub(super) rate: f64,
    pub(super) schedule: Schedule,
    pub(super) batch: usize,
    pub(super) decay: f64,
    pub(super) ridge: f64,
    pub(super) seed: u64,
    #[serde(skip)]
    pub(super) epochs: Option<u64>,
    #[serde(skip)]
    pub(super) is_scaled: bool,
    #[serde(skip)]
    pub(super) is_cautious: bool,
    #[serde(skip)]
    pub(super) allows_dead: bool,
    #[serde(skip)]
    pub(super) is_start_rough: bool,
}

impl Default for Training {
    fn default() -> Self {
        Self {
            optimizer: Optimizer::Auto,
            rate: 0.01,
            schedule: Schedule::Plateau,
            batch: 16_384,
            decay: 0.0,
            ridge: 0.0,
            seed: 0,
            epochs: None,
            is_scaled: false,
            is_cautious: false,
            allows_dead: false,
            is_start_rough: false,
        }
    }
}

impl Training {
    /// A run that chooses its optimiser, stops by itself and keeps the best weights: those with the
    /// least held-out loss, or the least training loss and penalty if nothing is held out.
    pub fn new() -> Self {
        Self::default()
    }

    /// Which optimiser.
    pub fn optimizer(self, optimizer: Optimizer) -> Self {
        Self { optimizer, ..self }
    }

    /// Adam's rate, which is about the most that a step changes a weight. The default is 0.01.
    pub fn rate(self, rate: f64) -> Self {
        Self { rate, is_scaled: false, ..self }
    }

    /// In place of [`rate`](Self::rate): about the most that the step of one weight changes a
    /// prediction. Each weight gets the rate that suits its effect, and none is left dead.
    pub fn scaled_rate(self, rate: f64) -> Self {
        Self { rate, is_scaled: true, ..self }
    }

    /// How that rate changes.
    pub fn schedule(self, schedule: Schedule) -> Self {
        Self { schedule, ..self }
    }

    /// The most samples in one of Adam's steps: 16,384 by default, and `usize::MAX` for all. An
    /// epoch's batches are of even size. Folded samples are drawn in blocks of 16.
    pub fn batch(self, samples: usize) -> Self {
        Self { batch: samples, ..self }
    }

    /// AdamW's decay: each step takes the rate times this of every weight. The default is 0.
    pub fn weight_decay(self, decay: f64) -> Self {
        Self { decay, ..self }
    }

    /// Adds this times the squared distance from the starting weights to the mean loss.
    pub fn ridge(self, ridge: f64) -> Self {
        Self { ridge, ..self }
    }

    /// Moves the weights only as far as the held-out samples bear out. Once the run has converged, it
    /// pulls them toward their start ever harder, and keeps the result of the strongest pull that is
    /// within the error of the best. Fixed [`epochs`](Self::epochs) do not come to that.
    pub fn cautious(self, is_cautious: bool) -> Self {
        Self { is_cautious, ..self }
    }

    /// Says that the start is only a guess. A [cautious](Self::cautious) run otherwise allows a wider
    /// error to protect one whose loss is near the best.
    pub fn rough_start(self, is_start_rough: bool) -> Self {
        Self { is_start_rough, ..self }
    }

    /// Goes on if some weights are [dead](crate::Objective::dead) at the start and cannot be revived,
    /// which is otherwise an error.
    pub fn allow_dead(self, allows_dead: bool) -> Self {
        Self { allows_dead, ..self }
    }

    /// What the batches are shuffled by.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// Runs exactly this many epochs, counting those before a checkpoint, and keeps the last weights.
    pub fn epochs(self, epochs: u64) -> Self {
        Self { epochs: Some(epochs), ..self }
    }

    pub(super) fn checked(self) -> Result<Self> {
        let at_least = |least: f64, name, value: f64, allowed| {
            require(value.is_finite() && value >= least, name, value, allowed)
        };
        at_least(f64::MIN_POSITIVE, "the rate", self.rate, "finite and above 0")?;
        at_least(0.0, "the weight decay", self.decay, "finite and not negative")?;
        at_least(0.0, "the ridge", self.ridge, "finite and not negative")?;
        at_least(1.0, "the batch", self.batch as f64, "at least 1")?;
        if let Schedule::Cosine { steps, last: factor, .. }
        | Schedule::Stepped { every: steps, factor } = self.schedule
        {
            at_least(1.0, "the schedule's length", steps as f64, "at least 1")?;
            require((0.0..=1.0).contains(&factor), "the schedule's factor", factor, "from 0 to 1")?;
        }
        Ok(self)
    }
}
