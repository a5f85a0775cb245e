//! What a tune achieved, and which of its weights to distrust.

use warpline_fit::{Gain, Optimizer, Trainer};

use super::{Fit, Result};

/// The result of a tune.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Tuned {
    /// In the order of the model's parameters.
    pub weights: Vec<f64>,
    /// With those before a checkpoint.
    pub epochs: u64,
    /// The one that ran.
    pub optimizer: Optimizer,
    /// At the starting weights.
    pub before: Losses,
    /// At the tuned ones.
    pub after: Losses,
    /// At those, rounded to integers.
    pub rounded: Losses,
    /// What the tuned weights gain over the starting ones, if any whole game is held out.
    pub gain: Option<Gain>,
    /// The [pull](Trainer::pull) toward the starting weights, in positions, if one was chosen.
    pub pull: Option<f64>,
    /// For each weight, the training positions whose evaluation changes with it.
    pub usage: Vec<u64>,
    /// The weights that are [seen too rarely](RareWeight::ENOUGH), those that moved furthest first.
    /// Frozen ones are left out.
    pub rare: Vec<RareWeight>,
    /// How many weights are neither frozen nor in any position, held out or not.
    pub unseen: usize,
    /// How many others change the evaluation of no training position.
    pub idle: usize,
    /// The weights that have no gradient, although other values would give them one. Frozen ones are
    /// left out.
    pub dead: Vec<String>,
    /// Those of them that had one at the start. Only Adam with a given [rate](super::Tuning::rate)
    /// leaves any.
    pub killed: Vec<String>,
    /// The tables that feed a sigmoid which is nearly always flat, so that they learn nothing.
    pub saturated: Vec<String>,
}

/// Mean losses, without the ridge's penalty.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Losses {
    /// Of the training positions.
    pub training: f64,
    /// Of the held-out ones, if there are any.
    pub holdout: Option<f64>,
}

/// A weight that few training positions depend on.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct RareWeight {
    /// Such as `squares[1][56].eg`.
    pub name: String,
    /// The training positions whose evaluation changes with it.
    pub positions: u64,
    /// Where it started.
    pub start: f64,
    /// Where it ended.
    pub value: f64,
}

impl RareWeight {
    /// A weight that is seen in this many positions is not rare.
    pub const ENOUGH: u64 = 20;
}

impl Fit {
    pub(super) fn summarise(&self, trainer: &Trainer<'_>) -> Result<Tuned> {
        let (weights, start) = (trainer.weights()?, self.start.values());
        let usage = self.objective.usage(&weights)?;
        let is_free = |&index: &usize| self.start.limits(index)[0] < self.start.limits(index)[1];
        let free = (0..weights.len()).filter(is_free);
        let describe = |index: usize| RareWeight {
            name: self.start.name_of(index).unwrap_or_default(),
            positions: usage[index],
            start: start[index],
            value: weights[index],
        };
        let rare = free.clone().filter(|&index| (1..RareWeight::ENOUGH).contains(&usage[index]));
        let mut rare: Vec<_> = rare.map(describe).collect();
        rare.sort_by(|a, b| (b.value - b.start).abs().total_cmp(&(a.value - a.start).abs()));
        let saturated = self.objective.saturated(&self.start, &weights)?;
        let is_read = self.objective.is_read(&weights)?;
        let dead = Vec::from_iter(self.objective.dead(&weights)?.into_iter().filter(is_free));
        let were_dead = if dead.is_empty() { Vec::new() } else { self.objective.dead(start)? };
        let name = |&index: &usize| self.start.name_of(index);
        let (before, rounded) =
            (self.losses(start)?, Vec::from_iter(weights.iter().map(|weight| weight.round())));
        let losses =
            |weights: &[f64]| if weights == start { Ok(before) } else { self.losses(weights) };
        Ok(Tuned {
            epochs: trainer.epochs(),
            optimizer: trainer.optimizer(),
            before,
            after: losses(&weights)?,
            rounded: losses(&rounded)?,
            gain: self.objective.holdout_gain(start, &weights)?,
            pull: trainer.pull(),
            rare,
            unseen: free.clone().filter(|&index| !is_read[index]).count(),
            idle: free.filter(|&index| is_read[index] && usage[index] == 0).count(),
            dead: dead.iter().filter_map(name).collect(),
            killed: dead
                .iter()
                .filter(|it| were_dead.binary_search(it).is_err())
                .filter_map(name)
                .collect(),
            saturated: saturated.into_iter().map(|table| table.name.clone()).collect(),
            weights,
            usage,
        })
    }

    fn losses(&self, weights: &[f64]) -> Result<Losses> {
        let objective = &self.objective;
        Ok(Losses { training: objective.loss(weights)?, holdout: objective.holdout_loss(weights)? })
    }
}
