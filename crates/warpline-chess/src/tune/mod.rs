//! Tuning an evaluation on labelled positions.
//!
//! A [`Tuning`] [checks the labels](label_check) and finds [K](k) on a [sample], [labels](label)
//! the positions and makes a [`Fit`] of them, which [runs](run) and ends in a [result].

mod grouping;
mod k;
mod label;
mod label_check;
mod result;
mod run;
mod sample;
mod settings;

use warpline::{Place, Runtime};
use warpline_fit::{Branching, Model, Objective, Parameters, Problem, Training};

use self::grouping::Grouping;
pub use self::k::KSource;
pub(crate) use self::k::squared_error;
use self::label::Labeller;
pub use self::label_check::BadLabels;
pub use self::result::{Losses, RareWeight, Tuned};
pub use self::run::TuneOutcome;
use self::sample::Sample;
pub use self::settings::{Criterion, Origin, Tuning};
use crate::{Labelled, ranks};

/// Why a tune could not be set up, or could not go on.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message says what its fields are")]
pub enum TuneError {
    #[error("{name} is {value}, and must be {allowed}")]
    Setting { name: &'static str, value: f64, allowed: &'static str },

    #[error("no position has a score to blend with its result")]
    NoScores,

    #[error(transparent)]
    BadLabels(#[from] BadLabels),

    #[error(transparent)]
    Fit(#[from] warpline_fit::Error),
}

impl From<warpline::Error> for TuneError {
    fn from(error: warpline::Error) -> Self {
        Self::Fit(error.into())
    }
}

type Result<T, E = TuneError> = std::result::Result<T, E>;

/// A model with its positions and settings, ready to [run](Self::run).
#[derive(Debug)]
pub struct Fit {
    rt: Runtime,
    objective: Objective,
    start: Parameters,
    training: Training,
    k: (f64, KSource),
    ridge: f64,
    /// A run that ends by itself above this training loss has shown that the results say nothing.
    must_beat: Option<f64>,
}

/// What is found out before the positions are folded or taped.
struct Prepared {
    k: (f64, KSource),
    must_beat: Option<f64>,
}

impl Tuning {
    /// Folds the positions, and frees them along the way. `start` is the model's parameters, with
    /// the values to begin at and any limits. On several [ranks](warpline::cluster), each gives its
    /// share of the positions, and all get the same results.
    pub fn fold<T: Model<Sample: Labelled>>(
        &self,
        rt: &Runtime,
        model: T,
        start: Parameters,
        positions: Vec<T::Sample>,
    ) -> Result<Fit> {
        let (prepare, problem, labeller) = self.prepare(rt, &model, &start, &positions)?;
        let objective = problem.fold(rt, model, positions, |position| labeller.label(position))?;
        Ok(self.fit(rt, objective, start, prepare))
    }

    /// The same, but keeps the positions and runs the model on each in every epoch, on the CPU.
    pub fn tape<T: Branching<Sample: Labelled>>(
        &self,
        rt: &Runtime,
        model: T,
        start: Parameters,
        positions: Vec<T::Sample>,
    ) -> Result<Fit> {
        let (prepare, problem, labeller) = self.prepare(rt, &model, &start, &positions)?;
        let label = move |position: &T::Sample| labeller.label(position);
        Ok(self.fit(rt, problem.tape(rt, model, positions, label)?, start, prepare))
    }

    fn prepare<T: Branching<Sample: Labelled>>(
        &self,
        rt: &Runtime,
        model: &T,
        start: &Parameters,
        positions: &[T::Sample],
    ) -> Result<(Prepared, Problem, Labeller)> {
        self.check()?;
        let has_scores = || positions.iter().any(|position| position.labels().score().is_some());
        if self.blend > 0.0 && ranks::any(rt, [has_scores()])? == [false] {
            return Err(TuneError::NoScores);
        }
        let (before, all) = ranks::prefix_and_total(rt, positions.len())?;
        let sample = Sample::new(rt, positions, (before, all))?;
        let is_trusted =
            self.is_forced || self.epochs == Some(0) || label_check::check(self, model, &sample)?;
        let k = match self.k {
            Some(k) => (k, KSource::Given),
            None => k::find(self, model, start.values(), &sample)?,
        };
        let is_by_pawns = match self.is_by_pawns {
            Some(is_by_pawns) => is_by_pawns,
            None => self.holdout != Some(0.0) && grouping::is_shuffled(rt, positions, &sample)?,
        };
        let labeller = Labeller::new(self, k.0, Grouping::new(&sample, is_by_pawns));
        let needs_baseline = !is_trusted && self.epochs.is_none();
        let must_beat =
            needs_baseline.then(|| label_check::loss_to_beat(self, &sample.labels)).flatten();
        Ok((
            Prepared { k, must_beat },
            self.problem(k.0, all).scattered_groups(is_by_pawns),
            labeller,
        ))
    }

    fn fit(&self, rt: &Runtime, objective: Objective, start: Parameters, prepare: Prepared) -> Fit {
        let Prepared { k, must_beat } = prepare;
        let positions = objective.training_samples();
        let ridge = self.ridge_for(k.0, positions, start.values());
        let training = self.training(k.0, positions).ridge(ridge);
        Fit { rt: rt.clone(), training, objective, start, k, ridge, must_beat }
    }
}

impl Fit {
    /// The loss and its gradient, at any weights.
    pub fn objective(&self) -> &Objective {
        &self.objective
    }

    /// Where the work is done.
    pub fn place(&self) -> Place {
        self.objective.place()
    }

    /// The K of the loss, and where it came from.
    pub fn k(&self) -> (f64, KSource) {
        self.k
    }

    /// The ridge that was given or chosen.
    pub fn ridge(&self) -> f64 {
        self.ridge
    }
}
