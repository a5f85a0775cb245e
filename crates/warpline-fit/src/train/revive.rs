//! Giving dead weights a gradient again, by the smallest of a few moves that does so.

use super::{Setup, Tether, effects};
use crate::Result;
use crate::objective::Sensitivity;

/// How much of the way to a move's goal is tried, in turn.
const FRACTIONS: [f64; 6] = [1.0 / 256.0, 1.0 / 64.0, 1.0 / 16.0, 0.25, 0.5, 1.0];
/// The goal of a nudge, in units of the loss's scale.
const NUDGE: f64 = 4.0;
/// A start should leave a weight room to learn: a gradient in this share of its samples.
const ROOM: f64 = 0.1;
/// The share by which the loss may rise for that. A weight that costs more was meant to shut a term off.
const PRICE_OF_ROOM: f64 = 1e-4;

#[derive(Clone, Copy)]
enum Movers {
    Dead,
    /// A weight may be dead because another one, its factor, is 0.
    Zeros,
    All,
}

#[derive(Clone, Copy)]
enum Goal<'a> {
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
    /// Moves the weights off a start at which some are dead. Returns how they act there.
    pub(super) fn escape(&self, weights: &mut Vec<f64>) -> Result<Sensitivity> {
        let mut revival = Revival::new(self, weights, Vec::from_iter(0..self.tethers.len()))?;
        revival.add_rare()?;
        let [up, down, apart] = revival.nudges();
        let goals = [Goal::Values(&self.objective.defaults), up, down, apart, Goal::Zero];
        revival.try_moves(Movers::Dead, &goals, false)?;
        revival.try_moves(Movers::Zeros, &goals, false)?;
        revival.try_moves(Movers::Dead, &goals, true)?;
        Ok(revival.found)
    }

    /// Takes back as much of a step from `before` as has killed any of the `guarded` weights. It
    /// moves those alone if it can. Returns how the weights then act.
    pub(super) fn guard(
        &self,
        weights: &mut Vec<f64>,
        before: &[f64],
        guarded: &[usize],
    ) -> Result<Sensitivity> {
        let mut revival = Revival::new(self, weights, guarded.to_vec())?;
        revival.try_moves(Movers::Dead, &[Goal::Values(before)], false)?;
        revival.try_moves(Movers::All, &[Goal::Values(before)], false)?;
        Ok(revival.found)
    }

    /// Revives the weights of a result that have faded away bit by bit. That costs next to nothing,
    /// since they change no prediction. One that the model's author made dead may stay so.
    pub(super) fn revive(&self, weights: &mut Vec<f64>) -> Result<()> {
        let (start, mut wanted) = (self.start(), Vec::from_iter(0..self.tethers.len()));
        if *weights == start || self.sensitivity(weights)?.dead.is_empty() {
            return Ok(());
        }
        let were_dead = self.sensitivity(&start)?.dead;
        wanted.retain(|index| start[*index] == 0.0 || were_dead.binary_search(index).is_err());
        let mut revival = Revival::new(self, weights, wanted)?;
        let [up, down, _] = revival.nudges();
        revival.try_moves(Movers::Dead, &[Goal::Values(&start), up, down], false)?;
        revival.try_moves(Movers::All, &[Goal::Values(&start)], false)
    }

    /// A frozen weight needs no gradient.
    pub(super) fn sensitivity(&self, weights: &[f64]) -> Result<Sensitivity> {
        let mut found = self.objective.sensitivity(weights)?;
        found.dead.retain(|&index| self.tethers[index].low < self.tethers[index].high);
        Ok(found)
    }
}

impl<'a> Revival<'a> {
    fn new(setup: &'a Setup<'a>, weights: &'a mut Vec<f64>, wanted: Vec<usize>) -> Result<Self> {
        let found = setup.sensitivity(weights)?;
        Ok(Self { setup, weights, dead: Vec::from_iter(found.dead_among(&wanted)), found, wanted })
    }

    /// Also takes on the weights that few watched samples reach, if all training samples bear out
    /// that they are dead.
    fn add_rare(&mut self) -> Result<()> {
        let is_suspect = |&index: &usize| {
            let Tether { low, high, .. } = self.setup.tethers[index];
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

    fn nudges(&self) -> [Goal<'static>; 3] {
        let effect = effects::median(&self.found.effects).unwrap_or(1.0);
        let nudge = NUDGE / (self.setup.objective.loss.scale().abs() * effect);
        [[nudge; 2], [-nudge; 2], [nudge, -nudge]].map(Goal::Shift)
    }

    /// How far the dead weights are from a gradient in `enough` of their samples, plus the others
    /// that have died.
    fn shortfall(&self, found: &Sensitivity, enough: f64) -> f64 {
        let short =
            self.dead.iter().map(|&index| (1.0 - found.open_share(index) / enough).max(0.0));
        let died = found.dead_among(&self.wanted).filter(|it| self.dead.binary_search(it).is_err());
        short.sum::<f64>() + died.count() as f64
    }

    /// Makes the moves that give more of the dead weights a gradient, or more [`ROOM`]. Among goals
    /// that do as well, the loss decides.
    fn try_moves(&mut self, movers: Movers, goals: &[Goal<'_>], is_for_room: bool) -> Result<()> {
        let enough = if is_for_room { ROOM } else { f64::MIN_POSITIVE };
        for fraction in FRACTIONS {
            let shortfall = self.shortfall(&self.found, enough);
            if shortfall == 0.0 {
                break;
            }
            let most = match is_for_room {
                true => (1.0 + PRICE_OF_ROOM) * self.setup.loss_or_infinity(self.weights)?,
                false => f64::MAX,
            };
            let mut best = None;
            for &goal in goals {
                let trial = self.moved(movers, goal, fraction, enough);
                if trial == *self.weights {
                    continue;
                }
                let there = self.setup.sensitivity(&trial)?;
                let left = self.shortfall(&there, enough);
                if left < shortfall {
                    let rank = (left, self.setup.loss_or_infinity(&trial)?);
                    if rank.1 <= most && best.as_ref().is_none_or(|(best, _)| rank < *best) {
                        best = Some((rank, (trial, there)));
                    }
                }
            }
            if let Some((_, outcome)) = best {
                (*self.weights, self.found) = outcome;
            }
        }
        Ok(())
    }

    fn moved(&self, movers: Movers, goal: Goal<'_>, fraction: f64, enough: f64) -> Vec<f64> {
        let moved = |(index, &weight): (usize, &f64)| {
            let is_mover = match movers {
                Movers::Dead => {
                    self.dead.binary_search(&index).is_ok() && self.found.open_share(index) < enough
                }
                Movers::Zeros => weight == 0.0 && self.found.is_reached(index),
                Movers::All => true,
            };
            let goal = match goal {
                _ if !is_mover => return weight,
                Goal::Values(values) => values[index],
                Goal::Zero => 0.0,
                Goal::Shift(shifts) => weight + shifts[index % 2],
            };
            let tether = self.setup.tethers[index];
            (fraction * goal + (1.0 - fraction) * weight).clamp(tether.low, tether.high)
        };
        self.weights.iter().enumerate().map(moved).collect()
    }
}
