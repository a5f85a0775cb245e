//! Evenly spread positions that all ranks know, on which K is found and the data is checked.

use warpline::Runtime;
use warpline_fit::{Branching, predict};

use super::Result;
use crate::parallel::parallel_map;
use crate::{Labelled, Labels, ranks};

/// A sample has this many positions, or up to twice as many.
const SIZE: usize = 65_536;
const TASK: usize = 4096;

/// It does not depend on the number of threads or of ranks.
pub struct Sample<'a, S> {
    rt: &'a Runtime,
    /// This rank's positions in it, and how many of other ranks come before them.
    own: Vec<&'a S>,
    first: usize,
    /// It has one of every so many positions.
    pub step: usize,
    pub labels: Vec<Labels>,
}

pub fn sample_step(positions: usize) -> usize {
    (positions / SIZE).max(1)
}

impl<'a, S: Labelled + Sync> Sample<'a, S> {
    /// Other ranks have `before` positions before these, and there are `all`.
    pub fn new(rt: &'a Runtime, positions: &'a [S], (before, all): (usize, usize)) -> Result<Self> {
        let step = sample_step(all);
        let first = before.div_ceil(step);
        let own = Vec::from_iter(positions.iter().skip(first * step - before).step_by(step));
        let mut words = vec![[0; 4]; all.div_ceil(step)];
        for (words, position) in words[first..].iter_mut().zip(&own) {
            *words = position.labels_with_board().to_words();
        }
        ranks::all_reduce_sum(rt, words.as_flattened_mut())?;
        let labels = words.into_iter().map(Labels::from_words).collect();
        Ok(Self { rt, own, first, step, labels })
    }

    /// The model's evaluations. Weights that do not fit it give none here, and are refused later.
    pub fn evaluate<T: Branching<Sample = S>>(
        &self,
        model: &T,
        weights: &[f64],
    ) -> Result<Vec<Option<f64>>> {
        let own = parallel_map(self.rt, "evaluate", self.own.chunks(TASK), |positions| {
            Vec::from_iter(positions.iter().map(|position| predict(model, weights, position).ok()))
        })?;
        // The first number says whether there is a second.
        let mut rows = vec![[0.0; 2]; self.labels.len()];
        for (row, evaluation) in rows[self.first..].iter_mut().zip(own.concat()) {
            *row = evaluation.map_or([0.0; 2], |evaluation| [1.0, evaluation]);
        }
        ranks::all_reduce_sum(self.rt, rows.as_flattened_mut())?;
        Ok(rows.iter().map(|&[is_known, value]| (is_known > 0.0).then_some(value)).collect())
    }
}
