//! How the predictions depend on the weights, measured on a tape with the *probe*: a few training
//! samples that are kept unfolded.

use std::sync::Arc;

use super::Objective;
use crate::model::check_count;
use crate::samples::JacobianEntry;
use crate::tape::{GradientFlow, Paths, Sweep};
use crate::{Branching, Parameters, Result, Table};

/// The share of a table's uses from which it counts as saturated.
const SATURATED_SHARE: f64 = 0.98;
/// Fewer samples of the probe than this say nothing about a weight's behaviour in the others.
const MIN_EVIDENCE: f64 = 32.0;
/// The samples are shared among this many tasks, whatever the threads.
const PROBE_TASKS: usize = 8;

/// For one weight: the samples in which it is blocked and open, and the sums of the second and
/// fourth powers of its derivatives.
type WeightStats = [f64; 4];

/// Each method adds what it finds in one of [`PROBE_TASKS`] to a row for each weight.
pub trait Probe: Send + Sync {
    /// A further row gets the number of samples, and of those that are not linear.
    fn tally(&self, share: usize, weights: &[f64], tallies: &mut [WeightStats]);

    /// The uses that feed a steep sigmoid, and those that feed only saturated ones.
    fn sigmoids(&self, share: usize, weights: &[f64], uses: &mut [[f64; 2]]);
}

pub struct ProbeSamples<T: Branching> {
    pub model: Arc<T>,
    pub samples: Vec<T::Sample>,
}

impl<T: Branching> Probe for ProbeSamples<T> {
    fn tally(&self, share: usize, weights: &[f64], tallies: &mut [WeightStats]) {
        let (mut sweep, mut paths) = (Sweep::new(weights), Paths::default());
        let (mut flows, mut reached) = (vec![GradientFlow::None; weights.len()], Vec::new());
        let mut jacobian = Vec::new();
        for sample in self.samples.iter().skip(share).step_by(PROBE_TASKS) {
            sweep.seed(sweep.run(&*self.model, sample), 1.0);
            let is_linear = paths.analyse(|index, flow| {
                reached.push(index);
                flows[index] = flows[index].max(flow);
            });
            for index in reached.drain(..) {
                match std::mem::take(&mut flows[index]) {
                    GradientFlow::None => {}
                    GradientFlow::Blocked => tallies[index][0] += 1.0,
                    GradientFlow::Open => tallies[index][1] += 1.0,
                }
            }
            jacobian.clear();
            sweep.take_jacobian(&mut jacobian);
            for (index, slope) in
                JacobianEntry::each(&jacobian).filter(|(_, slope)| slope.is_finite())
            {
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
        for sample in self.samples.iter().skip(share).step_by(PROBE_TASKS) {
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
    flows: Vec<[f64; 2]>,
    /// The weights that other values might give a gradient, and these give none.
    pub dead: Vec<usize>,
    /// For a linear model, the other fields are the same at any weights.
    pub is_linear: bool,
}

impl Sensitivity {
    /// Whether any values would give this weight a gradient.
    pub fn is_reached(&self, index: usize) -> bool {
        self.flows[index] != [0.0; 2]
    }

    /// Of the samples in which it might have one, the share in which it has.
    pub fn open_share(&self, index: usize) -> f64 {
        let [blocked, open] = self.flows[index];
        open / (blocked + open).max(1.0)
    }

    /// The weights that have a gradient in so many samples that they would not lose it by chance.
    pub fn reliably_alive(&self) -> Vec<usize> {
        Vec::from_iter((0..self.flows.len()).filter(|&index| self.flows[index][1] >= MIN_EVIDENCE))
    }

    /// `some` is sorted.
    pub fn dead_among(&self, some: &[usize]) -> impl Iterator<Item = usize> {
        self.dead.iter().copied().filter(|index| some.binary_search(index).is_ok())
    }
}

impl Objective {
    pub(crate) fn sensitivity(&self, weights: &[f64]) -> Result<Sensitivity> {
        let tally = |share, rows: &mut _| self.probe.tally(share, weights, rows);
        let mut tallies = self.sum_over_probe("sensitivity", self.weights + 1, tally)?;
        let [samples, not_linear, ..] = tallies.pop().unwrap_or_default();
        let enough = MIN_EVIDENCE.min(samples).max(1.0);
        let is_dead = |&index: &usize| tallies[index][0] >= enough && tallies[index][1] == 0.0;
        // Each slope counts by its square, so the many small ones of a tapered weight do not hide
        // what it does where it matters.
        let effect = |&[.., squares, fourths]: &WeightStats| (fourths / squares).sqrt().max(0.0);
        Ok(Sensitivity {
            effects: tallies.iter().map(effect).collect(),
            flows: tallies.iter().map(|&[blocked, open, ..]| [blocked, open]).collect(),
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
        let count = |share, rows: &mut _| self.probe.sigmoids(share, weights, rows);
        let uses = self.sum_over_probe("saturation", self.weights, count)?;
        let is_saturated = |table: &&Table| {
            let sum = |kind: usize| uses[table.range.clone()].iter().map(|uses| uses[kind]).sum();
            let (steep, flat): (f64, f64) = (sum(0), sum(1));
            flat > SATURATED_SHARE * (steep + flat)
        };
        Ok(parameters.tables().iter().filter(is_saturated).collect())
    }

    /// The sums of the rows that `fill` writes for each share of each rank.
    fn sum_over_probe<const N: usize>(
        &self,
        name: &'static str,
        rows: usize,
        fill: impl Fn(usize, &mut [[f64; N]]) + Sync,
    ) -> Result<Vec<[f64; N]>> {
        let fill = |share, numbers: &mut [f64]| fill(share, numbers.as_chunks_mut().0);
        Ok(self.sum_over_tasks(name, PROBE_TASKS, N * rows, fill)?.as_chunks().0.to_vec())
    }
}
