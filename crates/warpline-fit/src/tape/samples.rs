//! Samples that are kept as they are, for the model to run on in every epoch.

use std::sync::Arc;

use super::{Sweep, without_recording};
use crate::samples::{Part, Samples, Selection, Split, Sums, Totals, VisitHoldout, VisitJacobian};
use crate::{Branching, Label, Loss};

pub struct TapedSamples<T: Branching, L> {
    pub model: Arc<T>,
    pub samples: Vec<T::Sample>,
    pub label: L,
    pub split: Arc<Split>,
    pub loss: Loss,
    /// The samples that are taped between two sweeps.
    pub chunk: usize,
}

impl<T: Branching, L: Fn(&T::Sample) -> Label> TapedSamples<T, L> {
    fn each(&self, selection: &Selection) -> impl Iterator<Item = (&T::Sample, Label)> {
        let indices = selection.units().map(|unit| self.split.sample(selection.part, unit));
        indices.map(|index| self.labelled(index)).filter(|(_, label)| label.weight > 0.0)
    }

    #[inline]
    fn labelled(&self, index: usize) -> (&T::Sample, Label) {
        let sample = &self.samples[index];
        (sample, self.split.label(index, (self.label)(sample)))
    }
}

impl<T: Branching, L: Fn(&T::Sample) -> Label + Send + Sync> Samples for TapedSamples<T, L> {
    fn unit(&self) -> usize {
        1
    }

    fn units(&self, part: Part) -> usize {
        self.split.len(part)
    }

    fn sum(&self, selection: &Selection, weights: &[f64], sums: Sums<'_>) {
        let mut sweep = Sweep::new(weights);
        for (count, (sample, label)) in self.each(selection).enumerate() {
            let run = || sweep.run(&*self.model, sample);
            let prediction = if sums.gradient.is_some() { run() } else { without_recording(run) };
            let (at, weight) =
                (self.loss.at(prediction.value(), label.target), label.weight.into());
            sums.totals.add(at.loss * weight, weight);
            if sums.gradient.is_some() {
                sweep.seed(prediction, at.slope * weight);
                if (count + 1) % self.chunk == 0 {
                    sweep.flush();
                }
            }
        }
        sums.gradient.into_iter().zip([sweep]).for_each(|(to, sweep)| sweep.add_gradient_to(to));
    }

    fn jacobian(&self, selection: &Selection, weights: &[f64], visit: VisitJacobian<'_>) {
        let (mut sweep, mut jacobian) = (Sweep::new(weights), Vec::new());
        for (sample, label) in self.each(selection) {
            let prediction = sweep.run(&*self.model, sample);
            let curvature = self.loss.at(prediction.value(), label.target).curvature;
            sweep.seed(prediction, 1.0);
            jacobian.clear();
            sweep.take_jacobian(&mut jacobian);
            visit(&jacobian, curvature as f32 * label.weight);
        }
    }

    fn holdout_losses(&self, selection: &Selection, weights: &[f64], visit: VisitHoldout<'_>) {
        let sweep = Sweep::new(weights);
        for index in selection.units().map(|unit| self.split.sample(selection.part, unit)) {
            let (sample, label) = self.labelled(index);
            if label.weight > 0.0 {
                let prediction = without_recording(|| sweep.run(&*self.model, sample)).value();
                let (loss, weight) = (self.loss.of(prediction, label.target), label.weight.into());
                visit(self.split.holdout_index(index), Totals { loss: loss * weight, weight });
            }
        }
    }

    fn mark_read(&self, selection: &Selection, weights: &[f64], is_read: &mut [bool]) {
        let mut sweep = Sweep::new(weights);
        for index in selection.units().map(|unit| self.split.sample(selection.part, unit)) {
            sweep.seed(sweep.run(&*self.model, &self.samples[index]), 0.0);
            sweep.take_keys(|key| is_read[key.indices()].fill(true));
        }
    }
}
