//! The mean loss of a model on its samples, and the passes that find it and its derivatives.

mod curvature;
mod diagnosis;
mod gain;
mod pass;
mod problem;
mod ranks;
mod sensitivity;

use std::sync::Arc;

pub use gain::Gain;
pub(crate) use pass::Shards;
pub use problem::Problem;
use sensitivity::Probe;
pub(crate) use sensitivity::Sensitivity;
use warpline::{Place, Runtime};

use crate::device::DeviceSamples;
use crate::model::check_count;
use crate::samples::{Inputs, Part, Samples, Selection, Totals, sum_buffers};
use crate::{Error, Loss, Result};

/// A model with its samples and its loss, as a [`Problem`] made it.
///
/// The same weights give the same bits on the same place with as many threads.
///
/// On several [ranks](warpline::cluster), it is about the samples of them all. All ranks make the same
/// calls on it and on its [`Trainer`](crate::Trainer), and get the same results.
pub struct Objective {
    pub(crate) rt: Runtime,
    pub(crate) loss: Loss,
    pub(crate) weights: usize,
    /// The samples in each part, on all ranks.
    counts: [usize; 2],
    pub(crate) samples: Arc<dyn Samples>,
    pub(crate) device: Option<DeviceSamples>,
    /// The model's own values.
    pub(crate) defaults: Vec<f64>,
    /// The groups of the held-out samples that count, on all ranks.
    holdout_groups: usize,
    has_scattered_groups: bool,
    probe: Box<dyn Probe>,
}

impl Objective {
    /// The number of samples that are trained on.
    pub fn training_samples(&self) -> usize {
        self.counts[Part::Training as usize]
    }

    /// The number that are held out.
    pub fn holdout_samples(&self) -> usize {
        self.counts[Part::Holdout as usize]
    }

    /// Whether those are [scattered groups](Problem::scattered_groups), in place of runs of neighbours.
    pub fn has_scattered_groups(&self) -> bool {
        self.has_scattered_groups
    }

    /// Where the work is done.
    pub fn place(&self) -> Place {
        self.device.as_ref().map_or(Place::Cpu, DeviceSamples::place)
    }

    /// The mean loss of the training samples.
    pub fn loss(&self, weights: &[f64]) -> Result<f64> {
        Ok(self.gradient_if(false, weights)?.0)
    }

    /// The mean loss of the held-out samples, if any [count](crate::Label::grouped).
    pub fn holdout_loss(&self, weights: &[f64]) -> Result<Option<f64>> {
        Ok(self.mean(Part::Holdout, false, weights)?.map(|(loss, _)| loss))
    }

    /// The mean loss of the training samples, and its derivative by each weight.
    pub fn gradient(&self, weights: &[f64]) -> Result<(f64, Vec<f64>)> {
        self.gradient_if(true, weights)
    }

    fn gradient_if(&self, with_gradient: bool, weights: &[f64]) -> Result<(f64, Vec<f64>)> {
        self.mean(Part::Training, with_gradient, weights)?.ok_or(Error::NoSamples)
    }

    fn mean(
        &self,
        part: Part,
        with_gradient: bool,
        weights: &[f64],
    ) -> Result<Option<(f64, Vec<f64>)>> {
        let (Totals { loss, weight }, mut gradient) =
            self.total(&self.all(part), with_gradient, weights)?;
        if !gradient.iter().chain([&loss]).all(|value| value.is_finite()) {
            return Err(Error::NotFinite);
        }
        gradient.iter_mut().for_each(|sum| *sum /= weight);
        Ok((weight > 0.0).then_some((loss / weight, gradient)))
    }

    fn total(
        &self,
        batch: &Selection,
        with_gradient: bool,
        weights: &[f64],
    ) -> Result<(Totals, Vec<f64>)> {
        check_count(weights, self.weights)?;
        if self.counts[batch.part as usize] == 0 {
            return Ok(Default::default());
        }
        let shards = Shards::new(self, batch.range.len())?;
        let inputs = Inputs::new(&self.rt, weights, batch.key);
        let buffers = self.submit_pass(batch, &inputs, &shards, with_gradient)?;
        Ok(self.rt.host(buffers.read(), |buffers| sum_buffers(buffers, self.weights))?)
    }

    /// All of this rank's units of a part.
    pub(crate) fn all(&self, part: Part) -> Selection {
        let count = self.samples.units(part);
        Selection { part, count, range: 0..count, key: 0 }
    }
}

impl std::fmt::Debug for Objective {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Objective")
            .field("weights", &self.weights)
            .field("samples", &self.counts)
            .field("place", &self.place())
            .finish_non_exhaustive()
    }
}
