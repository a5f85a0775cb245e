//! A run: its epochs, the verdicts on them, and its result.

use super::adam::Adam;
use super::checkpoint::{Fingerprint, Run};
use super::newton::{self, Newton};
use super::{Best, Checkpoint, Optimizer, Schedule, Setup, State, Training, auto};
use crate::{Error, Objective, Parameters, Result};

/// The share of the loss that Adam must gain from one verdict to the next.
const ADAM_GAIN: f64 = 2e-5;
const ADAM_STALLS: u32 = 5;
const NEWTON_STALLS: u32 = 3;
/// Ends a run whose loss keeps falling toward 0.
const MAX_VERDICTS: u64 = 200;
/// The dead weights that an error names.
const MAX_NAMED_DEAD: usize = 3;

/// How an epoch went.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Progress {
    /// The epochs so far.
    pub epochs: u64,
    /// The training loss, without the penalty. Adam's is the mean of its batches before their steps.
    pub loss: f64,
    /// The held-out loss, if this epoch evaluated it.
    pub holdout_loss: Option<f64>,
}

/// A run that [`Training`] has begun.
pub struct Trainer<'a> {
    setup: Setup<'a>,
    state: State,
    method: Method,
    /// In a linear model, the effects are constant and no weight can die.
    is_linear: bool,
    identity: Option<Fingerprint>,
}

enum Method {
    Adam(Box<Adam>),
    Newton(Newton),
}

impl Training {
    /// Begins at the values of `parameters`, and keeps to their limits. Weights that are
    /// [dead](Objective::dead) there are first moved to where they are not.
    pub fn start<'a>(
        self,
        objective: &'a Objective,
        parameters: &Parameters,
    ) -> Result<Trainer<'a>> {
        let mut setup = Setup::new(objective, self.checked()?, parameters)?;
        if self.optimizer == Optimizer::Auto {
            setup.settings.optimizer = auto::choose(&setup)?;
        }
        let (weights, moments) = (setup.start(), vec![[0.0; 2]; parameters.len()]);
        let damping = newton::first_damping(objective);
        Trainer::new(setup, State { weights, moments, damping, ..State::default() }, parameters)
    }

    /// Goes on from a checkpoint. All must be as it was for [`start`](Self::start), but for the
    /// epochs, the place and the threads. If the last two are the same, so are the bits.
    pub fn resume<'a>(
        self,
        objective: &'a Objective,
        parameters: &Parameters,
        Checkpoint(run): Checkpoint,
    ) -> Result<Trainer<'a>> {
        let mut setup = Setup::new(objective, self.checked()?, parameters)?;
        if self.optimizer == Optimizer::Auto {
            setup.settings.optimizer = run.settings.optimizer;
        }
        let identity = Fingerprint::of(&setup)?;
        let mut state = run.into_state(setup.settings, &identity)?;
        if let Some(best) = &mut state.best {
            // Recomputed, so that later losses are compared with one from the same place and
            // threads.
            best.loss = setup.verdict_loss(&best.weights)?.0;
        }
        Ok(Trainer { identity: Some(identity), ..Trainer::new(setup, state, parameters)? })
    }
}

impl Setup<'_> {
    /// The held-out loss, or else the training loss with its penalty; and whether it is the first.
    fn verdict_loss(&self, weights: &[f64]) -> Result<(f64, bool)> {
        if let Some(loss) = self.objective.holdout_loss(weights)? {
            return Ok((loss, true));
        }
        let ridges = vec![self.settings.ridge; weights.len()];
        Ok((self.objective.loss(weights)? + self.penalty(&ridges, weights), false))
    }

    /// Fails if any of the dead weights has no gradient in all the training samples either.
    fn refuse_dead(&self, weights: &[f64], dead: &[usize], parameters: &Parameters) -> Result<()> {
        if dead.is_empty() || self.settings.allows_dead {
            return Ok(());
        }
        let usage = self.objective.usage(weights)?;
        let dead = Vec::from_iter(dead.iter().filter(|&&index| usage[index] == 0));
        let names =
            dead.iter().take(MAX_NAMED_DEAD).filter_map(|&&index| parameters.name_of(index));
        match dead.len() {
            0 => Ok(()),
            count => Err(Error::DeadWeights { count, first: Vec::from_iter(names).join(", ") }),
        }
    }
}

impl<'a> Trainer<'a> {
    fn new(setup: Setup<'a>, mut state: State, parameters: &Parameters) -> Result<Self> {
        if setup.settings.optimizer == Optimizer::Newton {
            newton::check_size(parameters.len())?;
        }
        let mut is_linear = false;
        let has_epochs = setup.settings.epochs.is_none_or(|epochs| epochs > state.epochs);
        if has_epochs && state.effects.is_empty() {
            let found = setup.revive_start(&mut state.weights)?;
            setup.refuse_dead(&state.weights, &found.dead, parameters)?;
            is_linear = setup.record_sensitivity(&mut state, &found);
            state.alive = state.weights.clone();
        }
        let method = match setup.settings.optimizer {
            Optimizer::Newton => Method::Newton(Newton::default()),
            _ => Method::Adam(Adam::new(&setup, &state)?.into()),
        };
        Ok(Self { setup, state, method, is_linear, identity: None })
    }

    /// The optimiser that runs, which is never `Auto`.
    pub fn optimizer(&self) -> Optimizer {
        self.setup.settings.optimizer
    }

    /// The epochs so far, with those before a checkpoint.
    pub fn epochs(&self) -> u64 {
        self.state.epochs
    }

    /// The pull that a [cautious](Training::cautious) run has chosen so far, in samples. It is
    /// infinite if the result is the starting weights.
    pub fn pull(&self) -> Option<f64> {
        let search = self.state.search.as_ref()?;
        Some(search.chosen.1.unwrap_or(f64::INFINITY))
    }

    /// Runs one epoch, or returns `None` if the run is over.
    pub fn epoch(&mut self) -> Result<Option<Progress>> {
        let Training { epochs, is_cautious, .. } = self.setup.settings;
        if epochs.is_none() && is_cautious && self.state.is_finished && self.state.search.is_none()
        {
            self.state.search =
                self.setup.begin_search(self.current_weights()?, &self.state.effects)?;
        }
        let (loss, holdout_loss) = match (epochs, &self.state.search) {
            (Some(epochs), _) if self.state.epochs >= epochs => return Ok(None),
            (_, Some(search)) if search.is_over => return Ok(None),
            (None, None) if self.state.is_finished => return Ok(None),
            (_, Some(_)) => self.epoch_of_search()?,
            (_, None) => self.epoch_of_descent()?,
        };
        Ok(Some(Progress { epochs: self.state.epochs, loss, holdout_loss }))
    }

    /// Returns the training loss, and whether a verdict is due: for Gauss-Newton, that it has converged.
    fn step(&mut self) -> Result<(f64, bool)> {
        let Self { setup, state, is_linear, .. } = self;
        let result = match &mut self.method {
            Method::Adam(adam) => adam.epoch(setup, state)?,
            Method::Newton(newton) => newton.step(setup, state, is_linear)?,
        };
        state.epochs += 1;
        Ok(result)
    }

    /// An epoch before the search for the pull. Returns the training loss, and the held-out loss if
    /// that was evaluated.
    fn epoch_of_descent(&mut self) -> Result<(f64, Option<f64>)> {
        let Setup { objective, settings, .. } = self.setup;
        let is_adam = matches!(self.method, Method::Adam(_));
        let lowers_rate = is_adam && settings.schedule == Schedule::Plateau;
        let is_evaluated =
            settings.epochs.is_none() || lowers_rate || objective.holdout_samples() > 0;
        if is_evaluated && self.state.best.is_none() {
            self.evaluate()?;
        }
        let (loss, is_due) = self.step()?;
        self.state.is_finished |= !is_adam && is_due;
        // Few samples may be overfitted long before Adam's first verdict.
        let is_early = self.state.verdicts == 0 && self.state.epochs.is_power_of_two();
        let is_verdict = !is_adam || is_due;
        if !is_verdict && !is_early {
            return Ok((loss, None));
        }
        self.guard_adam()?;
        if !is_evaluated {
            return Ok((loss, None));
        }
        let (holdout_loss, gain) = self.evaluate()?;
        if is_verdict {
            let (least, patience) =
                if is_adam { (ADAM_GAIN, ADAM_STALLS) } else { (0.0, NEWTON_STALLS) };
            let state = &mut self.state;
            if gain <= least {
                state.stalls = state.stalls.saturating_add(1);
            } else if !lowers_rate {
                state.stalls = 0;
            }
            state.verdicts += 1;
            state.is_finished |= state.stalls >= patience || state.verdicts >= MAX_VERDICTS;
        }
        Ok((loss, holdout_loss))
    }

    fn epoch_of_search(&mut self) -> Result<(f64, Option<f64>)> {
        let (loss, is_due) = self.step()?;
        if !is_due {
            return Ok((loss, None));
        }
        let weights = self.current_weights()?;
        match &mut self.state.search {
            Some(search) => Ok((loss, Some(self.setup.end_stage(search, weights)?))),
            None => Ok((loss, None)),
        }
    }

    /// Whether this is Adam with one rate for all weights, whose steps may leave weights dead.
    fn is_plain_adam(&self) -> bool {
        matches!(self.method, Method::Adam(_)) && !self.setup.settings.is_scaled
    }

    /// Undoes Adam's steps as far as they left weights dead, and measures the effects anew.
    /// Gauss-Newton does so in each step.
    fn guard_adam(&mut self) -> Result<()> {
        if let Self { setup, state, method: Method::Adam(adam), is_linear: false, .. } = self
            && setup.settings.is_scaled
        {
            let mut weights = adam.weights()?;
            let found = setup.guard(&mut weights, &state.alive, &state.guarded)?;
            self.is_linear = setup.record_sensitivity(state, &found);
            adam.move_to(&weights)?;
            state.alive = weights;
        }
        Ok(())
    }

    /// Evaluates the weights, and keeps them if they are the best and none has died. Returns the
    /// held-out loss, and the relative gain over the previous best.
    fn evaluate(&mut self) -> Result<(Option<f64>, f64)> {
        let weights = self.current_weights()?;
        let (loss, is_held) = self.setup.verdict_loss(&weights)?;
        let (held, guarded) = (is_held.then_some(loss), &self.state.guarded);
        let best = self.state.best.as_ref().map_or(f64::INFINITY, |best| best.loss);
        let may_be_dead = self.is_plain_adam() && !self.is_linear;
        if loss >= best
            || may_be_dead && self.setup.sensitivity(&weights)?.dead_among(guarded).next().is_some()
        {
            return Ok((held, 0.0));
        }
        self.state.best = Some(Best { loss, weights });
        Ok((held, 1.0 - loss / best))
    }

    fn current_weights(&self) -> Result<Vec<f64>> {
        match &self.method {
            Method::Adam(adam) => adam.weights(),
            Method::Newton(_) => Ok(self.state.weights.clone()),
        }
    }

    /// The run's result so far: the weights of the [pull](Self::pull), if it has come to that.
    /// Otherwise they are the last if its epochs are fixed, and else the best.
    pub fn weights(&self) -> Result<Vec<f64>> {
        let Self { setup, state, .. } = self;
        let mut weights = match (setup.settings.epochs, &state.search, &state.best) {
            (_, Some(search), _) => search.chosen.0.clone(),
            (None, None, Some(best)) => best.weights.clone(),
            _ => self.current_weights()?,
        };
        if !self.is_plain_adam() && !self.is_linear {
            setup.revive(&mut weights)?;
        }
        Ok(weights)
    }

    /// Runs the epochs that are left, and returns the weights.
    pub fn finish(mut self) -> Result<Vec<f64>> {
        while self.epoch()?.is_some() {}
        self.weights()
    }

    /// The run as it stands, for [`Training::resume`].
    pub fn checkpoint(&mut self) -> Result<Checkpoint> {
        let identity = match &mut self.identity {
            Some(identity) => identity,
            none => none.insert(Fingerprint::of(&self.setup)?),
        };
        let mut state = self.state.clone();
        if let Method::Adam(adam) = &self.method {
            (state.weights, state.moments) = (adam.weights()?, adam.moments()?);
        }
        if !state.is_valid() {
            return Err(Error::NotFinite);
        }
        Ok(Checkpoint(Run { settings: self.setup.settings, identity: identity.clone(), state }))
    }
}

impl std::fmt::Debug for Trainer<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Trainer")
            .field("settings", &self.setup.settings)
            .field("epochs", &self.state.epochs)
            .finish_non_exhaustive()
    }
}
