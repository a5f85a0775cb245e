//! Finding the weights that the samples say little about.

use super::Objective;
use crate::Result;
use crate::model::check_count;
use crate::samples::{JacobianEntry, Part, Selection, key_of};

const DENSITY_SAMPLES: usize = 1024;

impl Objective {
    /// For each weight, the number of training samples whose prediction changes with it.
    pub fn usage(&self, weights: &[f64]) -> Result<Vec<u64>> {
        check_count(weights, self.weights)?;
        let count = |shard: &_, counts: &mut _| self.count_uses(shard, weights, counts);
        self.sum_over_part("usage", Part::Training, self.weights, count)
    }

    /// For each weight, whether the model reads it for any sample, held out or not. It may still
    /// change no prediction.
    pub fn is_read(&self, weights: &[f64]) -> Result<Vec<bool>> {
        check_count(weights, self.weights)?;
        let mark = |shard: &_, counts: &mut [u32]| {
            let mut is_read = vec![false; self.weights];
            self.samples.mark_read(shard, weights, &mut is_read);
            counts.iter_mut().zip(is_read).for_each(|(count, is_read)| *count = is_read.into());
        };
        let of = |part| self.sum_over_part("read", part, self.weights, mark);
        let counts = of(Part::Training)?.into_iter().zip(of(Part::Holdout)?);
        Ok(counts.map(|(training, held)| training + held > 0).collect())
    }

    fn count_uses(&self, selection: &Selection, weights: &[f64], counts: &mut [u64]) {
        // For each weight, its count and the last sample that was counted.
        let (mut tallies, mut sample) = (vec![[[0u64; 2]; 2]; weights.len().div_ceil(2)], 0);
        self.samples.jacobian(selection, weights, &mut |jacobian, _| {
            sample += 1;
            for slope in jacobian {
                for ([count, last], by) in tallies[slope.cell as usize].iter_mut().zip(slope.by) {
                    let is_new = (by != 0.0) & (*last != sample);
                    (*count, *last) =
                        (*count + u64::from(is_new), if is_new { sample } else { *last });
                }
            }
        });
        counts.iter_mut().zip(tallies.as_flattened()).for_each(|(to, &[count, _])| *to = count);
    }

    /// About how many cells a sample of this rank has derivatives in.
    pub(crate) fn density(&self, weights: &[f64]) -> Result<f64> {
        let all = self.all(Part::Training);
        let range = 0..all.count.min(DENSITY_SAMPLES / self.samples.unit());
        let some = Selection { range, key: key_of(0, 0), ..all };
        let (mut cells, mut samples) = (0, 0);
        self.rt.scope(|scope| {
            let mut count = |jacobian: &[JacobianEntry], _| {
                (cells, samples) = (cells + jacobian.len(), samples + 1)
            };
            let task = scope.task(()).name("density");
            task.cpu(move |()| self.samples.jacobian(&some, weights, &mut count)).submit()
        })?;
        Ok(cells as f64 / f64::from(samples.max(1)))
    }
}
