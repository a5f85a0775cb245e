//! The settings of a tune, and the defaults that depend on its positions.

use warpline_fit::{Checkpoint, Loss, Optimizer, Problem, Schedule, Training};

use super::{Result, TuneError};

pub const DEFAULT_K: f64 = 2.5;
const HOLDOUT: f64 = 0.1;
/// More held-out positions would hardly sharpen the loss, and would be missed in training.
const MAX_HOLDOUT_POSITIONS: f64 = 400_000.0;
/// Times the squared distance in centipawns, against the summed squared error. Three wins move a
/// weight by about 25.
const RIDGE: f64 = 1e-4;
/// Zeros are no guess at the weights, so they pull less. Three wins move one by about 80.
const RIDGE_TO_ZEROS: f64 = 2e-5;
/// Cross-entropy is steeper than squared error.
const CROSS_ENTROPY_RIDGE: f64 = 2.0;
/// About the most centipawns by which one weight's step changes an evaluation.
const RATE: f64 = 2.0;
const BATCH: usize = 16_384;

/// How `s = 1 / (1 + exp(−K × evaluation / 400))` is compared with a position's target.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Criterion {
    /// `(target − s)²`.
    #[default]
    Squared,
    /// `−target ln s − (1 − target) ln (1 − s)`.
    CrossEntropy,
}

impl Criterion {
    pub(super) fn loss(self, k: f64) -> Loss {
        match self {
            Self::Squared => Loss::SquaredSigmoid { scale: k / 400.0 },
            Self::CrossEntropy => Loss::CrossEntropy { scale: k / 400.0 },
        }
    }
}

/// Where the starting weights come from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Origin {
    /// An engine may play with them, so they are protected if they are good.
    #[default]
    Engine,
    /// They are a rough guess, such as the defaults of a built-in model.
    Guess,
    /// They were drawn at random. Their size is then no guide to K, which sets that of the result.
    Random,
}

/// The settings of a tune. By default it finds K, holds out runs of neighbouring positions, stops
/// by itself, and moves the weights only as far as the held-out games bear out. A setter that takes
/// `None` restores its default.
///
/// ```
/// use std::ops::ControlFlow;
/// use warpline_chess::{TuneOutcome, Psqt, Tuning};
/// use warpline_fit::Model;
///
/// let drawn = "4k3/8/8/8/8/8/8/N3K3 w - - 0 1 [0.5]".parse()?;
/// let (rt, model) = (warpline::Runtime::new()?, Psqt::new());
/// let start = model.parameters().clone();
/// let tuning = Tuning::new().k(2.5);
/// let fit = tuning.fold(&rt, model, start, vec![drawn; 100])?;
/// let outcome = fit.run(None, None, |_| ControlFlow::Continue(()))?;
/// let TuneOutcome::Tuned(tuned) = outcome else { unreachable!("nothing stops it") };
/// assert!(tuned.after.training < tuned.before.training / 10.0);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq)]
#[must_use]
pub struct Tuning {
    pub(super) criterion: Criterion,
    pub(super) k: Option<f64>,
    pub(super) blend: f64,
    pub(super) file_weights: Vec<f32>,
    pub(super) holdout: Option<f64>,
    pub(super) ridge: Option<f64>,
    pub(super) seed: u64,
    pub(super) epochs: Option<u64>,
    pub(super) optimizer: Optimizer,
    pub(super) rate: Option<f64>,
    pub(super) schedule: Option<Schedule>,
    pub(super) batch: Option<usize>,
    pub(super) weight_decay: Option<f64>,
    pub(super) chunk: Option<usize>,
    pub(super) is_forced: bool,
    pub(super) origin: Origin,
    pub(super) is_by_pawns: Option<bool>,
}

impl Tuning {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// The loss.
    pub fn criterion(self, criterion: Criterion) -> Self {
        Self { criterion, ..self }
    }

    /// The loss's K. By default it is [found](super::KSource).
    pub fn k(self, k: impl Into<Option<f64>>) -> Self {
        Self { k: k.into(), ..self }
    }

    /// The share of a target that is the sigmoid of the search's score. The rest, and all of it
    /// for a position without a score, is the result.
    pub fn blend(self, blend: f64) -> Self {
        Self { blend, ..self }
    }

    /// How much each [file](crate::Position::file)'s positions count. Files beyond these count 1.
    pub fn file_weights(self, file_weights: impl Into<Vec<f32>>) -> Self {
        Self { file_weights: file_weights.into(), ..self }
    }

    /// The fraction that is kept from training: by default a tenth, and at most 400,000 positions.
    /// Those are runs of neighbours, or whole pawn structures if the games are shuffled.
    pub fn holdout(self, holdout: impl Into<Option<f64>>) -> Self {
        Self { holdout: holdout.into(), ..self }
    }

    /// Adds this times the squared distance from the starting weights to the mean loss. By default
    /// a weak one is added, and a further [pull](Training::cautious) is chosen on the held-out games.
    pub fn ridge(self, ridge: impl Into<Option<f64>>) -> Self {
        Self { ridge: ridge.into(), ..self }
    }

    /// Shifts the held-out runs and shuffles the batches.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// Runs exactly this many epochs, and keeps the last weights.
    pub fn epochs(self, epochs: impl Into<Option<u64>>) -> Self {
        Self { epochs: epochs.into(), ..self }
    }

    /// `Auto` means Adam if the rate, the schedule, the batch or the weight decay is set.
    /// Gauss-Newton has no use for those.
    pub fn optimizer(self, optimizer: Optimizer) -> Self {
        Self { optimizer, ..self }
    }

    /// One rate for all weights, as in the textbook's Adam. It stays constant, unless there is a
    /// schedule. By default each weight's is 5 / K over its effect, and falls on a plateau.
    pub fn rate(self, rate: impl Into<Option<f64>>) -> Self {
        Self { rate: rate.into(), ..self }
    }

    /// How the rate changes. Its lengths count epochs here, and not steps.
    pub fn schedule(self, schedule: impl Into<Option<Schedule>>) -> Self {
        Self { schedule: schedule.into(), ..self }
    }

    /// The most positions in one of Adam's steps: 16,384 by default, and `usize::MAX` for all.
    pub fn batch(self, batch: impl Into<Option<usize>>) -> Self {
        Self { batch: batch.into(), ..self }
    }

    /// AdamW's decay.
    pub fn weight_decay(self, weight_decay: impl Into<Option<f64>>) -> Self {
        Self { weight_decay: weight_decay.into(), ..self }
    }

    /// How many positions a thread's tape holds before it is flushed.
    pub fn chunk(self, chunk: impl Into<Option<usize>>) -> Self {
        Self { chunk: chunk.into(), ..self }
    }

    /// Goes on with labels that seem to be [wrong](super::BadLabels), and with weights that have no
    /// gradient.
    pub fn force(self, is_forced: bool) -> Self {
        Self { is_forced, ..self }
    }

    /// Where the starting weights come from.
    pub fn origin(self, origin: Origin) -> Self {
        Self { origin, ..self }
    }

    /// Holds out positions in the way that the run of this checkpoint did, whatever their order says.
    pub fn holdout_like(self, checkpoint: &Checkpoint) -> Self {
        Self { is_by_pawns: Some(checkpoint.has_scattered_groups()), ..self }
    }

    /// Whether anything is set that only Adam uses.
    pub fn is_for_adam(&self) -> bool {
        self.rate.or(self.weight_decay).is_some() || self.schedule.is_some() || self.batch.is_some()
    }

    /// Checks what `warpline_fit` does not.
    pub(super) fn check(&self) -> Result<()> {
        let require = |is_allowed: bool, name, value, allowed| {
            is_allowed.then_some(()).ok_or(TuneError::Setting { name, value, allowed })
        };
        let k = self.k.unwrap_or(DEFAULT_K);
        require(k.is_finite() && k > 0.0, "K", k, "finite and above 0")?;
        require((0.0..=1.0).contains(&self.blend), "the blend", self.blend, "from 0 to 1")?;
        self.file_weights.iter().try_for_each(|&weight| {
            let is_valid = (0.0..f32::INFINITY).contains(&weight);
            require(is_valid, "a file's weight", weight.into(), "finite and not negative")
        })
    }

    pub(super) fn problem(&self, k: f64, positions: usize) -> Problem {
        let holdout = self.holdout.unwrap_or(HOLDOUT.min(MAX_HOLDOUT_POSITIONS / positions as f64));
        let problem = Problem::new(self.criterion.loss(k)).holdout(holdout, self.seed);
        self.chunk.map_or(problem, |chunk| problem.chunk(chunk))
    }

    /// K sets the weights' unit, so this default and the rate's follow it.
    pub(super) fn ridge_for(&self, k: f64, positions: usize, start: &[f64]) -> f64 {
        let guesses = start.iter().filter(|&&value| value != 0.0).count();
        let ridge = if 10 * guesses < start.len() { RIDGE_TO_ZEROS } else { RIDGE };
        let steepness = match self.criterion {
            Criterion::Squared => 1.0,
            Criterion::CrossEntropy => CROSS_ENTROPY_RIDGE,
        };
        self.ridge.unwrap_or(ridge * steepness * (k / DEFAULT_K).powi(2) / positions as f64)
    }

    pub(super) fn training(&self, k: f64, positions: usize) -> Training {
        let optimizer = match self.optimizer {
            Optimizer::Auto if self.is_for_adam() => Optimizer::Adam,
            optimizer => optimizer,
        };
        let batch = self.batch.unwrap_or(BATCH);
        let in_steps = |epochs: u64| epochs.saturating_mul(positions.div_ceil(batch.max(1)) as u64);
        let schedule = match self.schedule {
            Some(Schedule::Cosine { warmup, steps, last }) => {
                Schedule::Cosine { warmup: in_steps(warmup), steps: in_steps(steps), last }
            }
            Some(Schedule::Stepped { every, factor }) => {
                Schedule::Stepped { every: in_steps(every), factor }
            }
            Some(schedule) => schedule,
            None if self.rate.is_some() => Schedule::Constant,
            None => Schedule::Plateau,
        };
        let training = Training::new()
            .optimizer(optimizer)
            .cautious(
                self.ridge.is_none() && (self.rate.is_none() || optimizer == Optimizer::Newton),
            )
            .allow_dead(self.is_forced)
            .rough_start(self.origin != Origin::Engine)
            .schedule(schedule)
            .batch(batch)
            .weight_decay(self.weight_decay.unwrap_or(0.0))
            .seed(self.seed);
        let training = self
            .rate
            .map_or(training.scaled_rate(RATE * DEFAULT_K / k), |rate| training.rate(rate));
        self.epochs.map_or(training, |epochs| training.epochs(epochs))
    }
}
