//! Giving dead weights a gradient again, by the smallest of a few moves that does so.

use super::{Setup, WeightLimits, effects};
use crate::Result;
use crate::objective::Sensitivity;

/// How much of the way to a move's target is tried, in turn.
const FRACTIONS: [f64; 6] = [1.0 / 256.0, 1.0 / 64.0, 1.0 / 16.0, 0.25, 0.5, 1.0];
/// The target of a nudge, in units of the loss's scale.
const NUDGE: f64 = 4.0;
/// At the start, each weight should have a gradient in this share of its samples.
const MIN_OPEN_SHARE: f64 = 0.1;
/// The share by which the loss may rise for that. A weight that costs more was meant to shut a term off.
const MAX_LOSS_INCREASE: f64 = 1e-4;

#[derive(Clone, Copy)]
enum Candidates {
    Dead,
    /// A weight may be dead because another one, its factor, is 0.
    Zeros,
    All,
}

#[derive(Clone, Copy)]
enum Target<'a> {
    Values(&'a [f64]),
    Zero,
    /// For the even weights and the odd ones. A product of two may need either sign.
    Shift([f64; 2]),
}

/// Weights of which some were dead, as the moves so far have left them.
struct Revival<'a> {
    setup: &'a Setup<'a>,
    weights: &'a mut Vec<f64>,
    found: Sensitivity,
    /// The weights that are to have a gradient, and those of them that had none. Both are sorted.
    wanted: Vec<usize>,
    dead: Vec<usize>,
}

impl Setup<'_> {
    /// Moves the weights off a start at which some are dead. Returns the sensitivity there.
    pub(super) fn revive_start(&self, weights: &mut Vec<f64>) -> Result<Sensitivity> {
        let mut revival = Revival::new(self, weights, Vec::from_iter(0..self.limits.len()))?;
        revival.add_rare()?;
        let [up, down, apart] = revival.nudges();
        let targets = [Target::Values(&self.objective.defaults), up, down, apart, Target::Zero];
        revival.try_moves(Candidates::Dead, &targets, false)?;
        revival.try_moves(Candidates::Zeros, &targets, false)?;
        revival.try_moves(Candidates::Dead, &targets, true)?;
        Ok(revival.found)
    }

    /// Undoes as much of the step from `before` as it takes for none of the `guarded` weights to be
    /// dead. It moves only those if it can. Returns the sensitivity there.
    pub(super) fn guard(
        &self,
        weights: &mut Vec<f64>,
        before: &[f64],
        guarded: &[usize],
    ) -> Result<Sensitivity> {
        let mut revival = Revival::new(self, weights, guarded.to_vec())?;
        revival.try_moves(Candidates::Dead, &[Target::Values(before)], false)?;
        revival.try_moves(Candidates::All, &[Target::Values(before)], false)?;
        Ok(revival.found)
    }

    /// Revives the weights of a result that have faded away bit by bit. That costs next to nothing,
    /// since they change no prediction. One that the model's author made dead may stay so.
    pub(super) fn revive(&self, weights: &mut Vec<f64>) -> Result<()> {
        let (start, mut wanted) = (self.start(), Vec::from_iter(0..self.limits.len()));
        if *weights == start || self.sensitivity(weights)?.dead.is_empty() {
            return Ok(());
        }
        let were_dead = self.sensitivity(&start)?.dead;
        wanted.retain(|index| start[*index] == 0.0 || were_dead.binary_search(index).is_err());
        let mut revival = Revival::new(self, weights, wanted)?;
        let [up, down, _] = revival.nudges();
        revival.try_moves(Candidates::Dead, &[Target::Values(&start), up, down], false)?;
        revival.try_moves(Candidates::All, &[Target::Values(&start)], false)
    }

    /// A frozen weight needs no gradient.
    pub(super) fn sensitivity(&self, weights: &[f64]) -> Result<Sensitivity> {
        let mut found = self.objective.sensitivity(weights)?;
        found.dead.retain(|&index| self.limits[index].low < self.limits[index].high);
        Ok(found)
    }
}

impl<'a> Revival<'a> {
    fn new(setup: &'a Setup<'a>, weights: &'a mut Vec<f64>, wanted: Vec<usize>) -> Result<Self> {
        let found = setup.sensitivity(weights)?;
        Ok(Self { setup, weights, dead: Vec::from_iter(found.dead_among(&wanted)), found, wanted })
    }

    /// Also takes on the weights that few probed samples reach, if all training samples bear out
    /// that they are dead.
    fn add_rare(&mut self) -> Result<()> {
        let is_suspect = |&index: &usize| {
            let WeightLimits { low, high, .. } = self.setup.limits[index];
            let is_blocked = self.found.is_reached(index) && self.found.open_share(index) == 0.0;
            is_blocked && low < high && self.dead.binary_search(&index).is_err()
        };
        let suspects = Vec::from_iter(self.wanted.iter().copied().filter(is_suspect));
        if !suspects.is_empty() {
            let usage = self.setup.objective.usage(self.weights)?;
            self.dead.extend(suspects.into_iter().filter(|&index| usage[index] == 0));
            self.dead.sort_unstable();
        }
        Ok(())
    }

    fn nudges(&self) -> [Target<'static>; 3] {
        let effect = effects::median(&self.found.effects).unwrap_or(1.0);
        let nudge = NUDGE / (self.setup.objective.loss.scale().abs() * effect);
        [[nudge; 2], [-nudge; 2], [nudge, -nudge]].map(Target::Shift)
    }

    /// How far the dead weights are from a gradient in `enough` of their samples, plus the others
    /// that have died.
    fn shortfall(&self, found: &Sensitivity, enough: f64) -> f64 {
        let short =
            self.dead.iter().map(|&index| (1.0 - found.open_share(index) / enough).max(0.0));
        let died = found.dead_among(&self.wanted).filter(|it| self.dead.binary_search(it).is_err());
        short.sum::<f64>() + died.count() as f64
    }

    /// Makes the moves that give more of the dead weights a gradient, or bring them nearer to
    /// [`MIN_OPEN_SHARE`]. Among targets that do as well, the loss decides.
    fn try_moves(
        &mut self,
        candidates: Candidates,
        targets: &[Target<'_>],
        is_for_open_share: bool,
    ) -> Result<()> {
        let enough = if is_for_open_share { MIN_OPEN_SHARE } else { f64::MIN_POSITIVE };
        for fraction in FRACTIONS {
            let shortfall = self.shortfall(&self.found, enough);
            if shortfall == 0.0 {
                break;
            }
            let max_loss = match is_for_open_share {
                true => (1.0 + MAX_LOSS_INCREASE) * self.setup.loss_or_infinity(self.weights)?,
                false => f64::MAX,
            };
            let mut best = None;
            for &target in targets {
                let trial = self.moved(candidates, target, fraction, enough);
                if trial == *self.weights {
                    continue;
                }
                let there = self.setup.sensitivity(&trial)?;
                let left = self.shortfall(&there, enough);
                if left < shortfall {
                    let rank = (left, self.setup.loss_or_infinity(&trial)?);
                    if rank.1 <= max_loss && best.as_ref().is_none_or(|(best, _)| rank < *best) {
                        best = Some((rank, (trial, there)));
                    }
                }
            }
            if let Some((_, result)) = best {
                (*self.weights, self.found) = result;
            }
        }
        Ok(())
    }

    fn moved(
        &self,
        candidates: Candidates,
        target: Target<'_>,
        fraction: f64,
        enough: f64,
    ) -> Vec<f64> {
        let moved = |(index, &weight): (usize, &f64)| {
            let is_candidate = match candidates {
                Candidates::Dead => {
                    self.dead.binary_search(&index).is_ok() && self.found.open_share(index) < enough
                }
                Candidates::Zeros => weight == 0.0 && self.found.is_reached(index),
                Candidates::All => true,
            };
            let target = match target {
                _ if !is_candidate => return weight,
                Target::Values(values) => values[index],
                Target::Zero => 0.0,
                Target::Shift(shifts) => weight + shifts[index % 2],
            };
            let limit = self.setup.limits[index];
            (fraction * target + (1.0 - fraction) * weight).clamp(limit.low, limit.high)
        };
        self.weights.iter().enumerate().map(moved).collect()
    }
}
