//! A few training samples that are kept as they are, to see on a tape how the weights act.

use std::sync::Arc;

use super::Objective;
use crate::model::check_count;
use crate::samples::Slope;
use crate::tape::{Paths, Reach, Sweep};
use crate::{Branching, Parameters, Result, Table};

/// The share of a table's uses from which it counts as saturated.
const NEARLY_ALL: f64 = 0.98;
/// Fewer samples do not show what a weight does in those that are not watched.
const ENOUGH: f64 = 32.0;
/// The samples are shared among this many tasks, whatever the threads.
const SHARES: usize = 8;

/// For one weight: the samples in which it is blocked and open, and the sums of the second and
/// fourth powers of its slopes.
type Tally = [f64; 4];

/// Each method adds what it finds in one of [`SHARES`] to a row for each weight.
pub trait Watch: Send + Sync {
    /// A further row gets the number of samples, and of those that are not linear.
    fn tally(&self, share: usize, weights: &[f64], tallies: &mut [Tally]);

    /// The uses that feed a steep sigmoid, and those that feed only saturated ones.
    fn sigmoids(&self, share: usize, weights: &[f64], uses: &mut [[f64; 2]]);
}

pub struct Watched<T: Branching> {
    pub model: Arc<T>,
    pub samples: Vec<T::Sample>,
}

impl<T: Branching> Watch for Watched<T> {
    fn tally(&self, share: usize, weights: &[f64], tallies: &mut [Tally]) {
        let (mut sweep, mut paths) = (Sweep::new(weights), Paths::default());
        let (mut reaches, mut reached) = (vec![Reach::None; weights.len()], Vec::new());
        let mut slopes = Vec::new();
        for sample in self.samples.iter().skip(share).step_by(SHARES) {
            sweep.seed(sweep.run(&*self.model, sample), 1.0);
            let is_linear = paths.follow(|index, reach| {
                reached.push(index);
                reaches[index] = reaches[index].max(reach);
            });
            for index in reached.drain(..) {
                match std::mem::take(&mut reaches[index]) {
                    Reach::None => {}
                    Reach::Blocked => tallies[index][0] += 1.0,
                    Reach::Open => tallies[index][1] += 1.0,
                }
            }
            slopes.clear();
            sweep.take_slopes(&mut slopes);
            for (index, slope) in Slope::each(&slopes).filter(|(_, slope)| slope.is_finite()) {
                let square = f64::from(slope).powi(2);
                tallies[index][2] += square;
                tallies[index][3] += square * square;
            }
            tallies[weights.len()][0] += 1.0;
            tallies[weights.len()][1] += f64::from(!is_linear);
        }
    }

    fn sigmoids(&self, share: usize, weights: &[f64], uses: &mut [[f64; 2]]) {
        let mut sweep = Sweep::new(weights);
        for sample in self.samples.iter().skip(share).step_by(SHARES) {
            sweep.run(&*self.model, sample);
            sweep.take_sigmoids(|index, is_flat| uses[index][usize::from(is_flat)] += 1.0);
        }
    }
}

/// How the predictions depend on the weights, at some values of them.
pub struct Sensitivity {
    /// For each weight, how far a change of 1 moves the predictions that it moves most, or 0.
    pub effects: Vec<f64>,
    /// For each weight, the samples in which it is blocked, and those in which it has a gradient.
    reaches: Vec<[f64; 2]>,
    /// The weights that other values might give a gradient, and these give none.
    pub dead: Vec<usize>,
    /// If so, all this is the same at any values.
    pub is_linear: bool,
}

impl Sensitivity {
    /// Whether any values would give this weight a gradient.
    pub fn is_reached(&self, index: usize) -> bool {
        self.reaches[index] != [0.0; 2]
    }

    /// Of the samples in which it might have one, the share in which it has.
    pub fn open_share(&self, index: usize) -> f64 {
        let [blocked, open] = self.reaches[index];
        open / (blocked + open).max(1.0)
    }

    /// The weights that have a gradient in so many samples that they would not lose it by chance.
    pub fn thriving(&self) -> Vec<usize> {
        Vec::from_iter((0..self.reaches.len()).filter(|&index| self.reaches[index][1] >= ENOUGH))
    }

    /// `some` is sorted.
    pub fn dead_among(&self, some: &[usize]) -> impl Iterator<Item = usize> {
        self.dead.iter().copied().filter(|index| some.binary_search(index).is_ok())
    }
}

impl Objective {
    pub(crate) fn sensitivity(&self, weights: &[f64]) -> Result<Sensitivity> {
        let tally = |share, rows: &mut _| self.watch.tally(share, weights, rows);
        let mut tallies = self.on_watched("sensitivity", self.weights + 1, tally)?;
        let [samples, not_linear, ..] = tallies.pop().unwrap_or_default();
        let enough = ENOUGH.min(samples).max(1.0);
        let is_dead = |&index: &usize| tallies[index][0] >= enough && tallies[index][1] == 0.0;
        // Each slope counts by its square, so the many small ones of a tapered weight do not hide
        // what it does where it matters.
        let effect = |&[.., squares, fourths]: &Tally| (fourths / squares).sqrt().max(0.0);
        Ok(Sensitivity {
            effects: tallies.iter().map(effect).collect(),
            reaches: tallies.iter().map(|&[blocked, open, ..]| [blocked, open]).collect(),
            dead: (0..self.weights).filter(is_dead).collect(),
            is_linear: not_linear == 0.0,
        })
    }

    /// The indices of the weights that have no gradient at these values, although others might give
    /// them one: a clamp cuts them off, a factor is 0 or a sigmoid is flat. This looks at up to
    /// 4,096 training samples.
    pub fn dead(&self, weights: &[f64]) -> Result<Vec<usize>> {
        check_count(weights, self.weights)?;
        Ok(self.sensitivity(weights)?.dead)
    }

    /// The tables that feed sigmoids which are nearly always flat, so that they learn nothing from
    /// them. This looks at up to 4,096 training samples.
    pub fn saturated<'a>(
        &self,
        parameters: &'a Parameters,
        weights: &[f64],
    ) -> Result<Vec<&'a Table>> {
        check_count(parameters.values(), self.weights)?;
        check_count(weights, self.weights)?;
        let count = |share, rows: &mut _| self.watch.sigmoids(share, weights, rows);
        let uses = self.on_watched("saturation", self.weights, count)?;
        let is_saturated = |table: &&Table| {
            let sum = |kind: usize| uses[table.range.clone()].iter().map(|uses| uses[kind]).sum();
            let (steep, flat): (f64, f64) = (sum(0), sum(1));
            flat > NEARLY_ALL * (steep + flat)
        };
        Ok(parameters.tables().iter().filter(is_saturated).collect())
    }

    /// The sums of the rows that `fill` writes for each share of each rank.
    fn on_watched<const N: usize>(
        &self,
        name: &'static str,
        rows: usize,
        fill: impl Fn(usize, &mut [[f64; N]]) + Sync,
    ) -> Result<Vec<[f64; N]>> {
        let fill = |share, numbers: &mut [f64]| fill(share, numbers.as_chunks_mut().0);
        Ok(self.tally(name, SHARES, N * rows, fill)?.as_chunks().0.to_vec())
    }
}
