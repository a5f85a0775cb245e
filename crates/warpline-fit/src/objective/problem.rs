//! Making an objective of a model and its samples.

use std::sync::Arc;

use rustc_hash::FxHashSet;
use warpline::device::Library;
use warpline::{Place, Runtime};

use super::Objective;
use super::ranks::{all_reduce_sum, local_range};
use super::sensitivity::{Probe, ProbeSamples};
use crate::device::DeviceSamples;
use crate::error::require;
use crate::fold::{FoldedSamples, fold, for_each};
use crate::samples::{Part, Samples, Split};
use crate::tape::TapedSamples;
use crate::{Branching, Error, Label, Loss, Model, Result};

const DEFAULT_CHUNK: usize = 4;
const LABELS_PER_TASK: usize = 1 << 16;
/// Fewer samples are fitted on the CPU in the time that CUDA takes to start.
const MIN_GPU_SAMPLES: usize = 1_000_000;
/// The training samples that are kept to be [probed](super::sensitivity).
const PROBE_SAMPLES: usize = 4096;

/// The loss, the holdout, and where the work is done.
///
/// On a runtime of several [ranks](warpline::cluster), each gives its share of the samples, which may
/// be empty. An error in making the objective ends them all.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Problem {
    loss: Loss,
    holdout: f64,
    seed: u64,
    has_scattered_groups: bool,
    chunk: usize,
    place: Option<Place>,
}

impl Problem {
    /// The weighted mean of this loss, with nothing held out.
    pub fn new(loss: Loss) -> Self {
        Self {
            loss,
            holdout: 0.0,
            seed: 0,
            has_scattered_groups: false,
            chunk: DEFAULT_CHUNK,
            place: None,
        }
    }

    /// Keeps about this fraction from training, in runs of up to 4,096 neighbours that are evenly
    /// spread. The seed shifts them.
    pub fn holdout(self, fraction: f64, seed: u64) -> Self {
        Self { holdout: fraction, seed, ..self }
    }

    /// Says that the samples of a [group](Label::grouped) are not neighbours. Groups are then held out
    /// whole, by their keys, and a sample without one is always trained on.
    pub fn scattered_groups(self, has_scattered_groups: bool) -> Self {
        Self { has_scattered_groups, ..self }
    }

    /// How many samples a thread's tape holds before it is flushed.
    pub fn chunk(self, samples: usize) -> Self {
        Self { chunk: samples, ..self }
    }

    /// Where folded samples are worked on. By default that is the first device. If the runtime's
    /// devices are automatic, it is the CPU for under a million samples, or if the device fails to
    /// run the model.
    pub fn place(self, place: Place) -> Self {
        Self { place: Some(place), ..self }
    }

    /// Runs the model once for each sample, and keeps its linear parts as sparse rows and the rest
    /// as a program. The samples are freed along the way.
    pub fn fold<T: Model>(
        self,
        rt: &Runtime,
        model: T,
        samples: Vec<T::Sample>,
        label: impl Fn(&T::Sample) -> Label + Sync,
    ) -> Result<Objective> {
        let make = || {
            let (model, is_small) = (Arc::new(model), samples.len() < MIN_GPU_SAMPLES);
            let prepare = self.prepare(rt, &model, &samples, &label)?;
            let split = &prepare.split;
            let rows = Arc::new(fold(rt, &*model, samples, &label, split, self.loss)?);
            let device = self.device_samples(rt, &rows, split, is_small)?;
            Ok(Objective { device, ..self.objective(rt, &*model, rows, prepare) })
        };
        make().inspect_err(|error| rt.abort(error))
    }

    /// Keeps the samples, to run the model on each in every epoch. That happens on the CPU.
    pub fn tape<T: Branching>(
        self,
        rt: &Runtime,
        model: T,
        samples: Vec<T::Sample>,
        label: impl Fn(&T::Sample) -> Label + Send + Sync + 'static,
    ) -> Result<Objective> {
        let (model, Self { loss, chunk, .. }) = (Arc::new(model), self);
        let prepare =
            self.prepare(rt, &model, &samples, &label).inspect_err(|error| rt.abort(error))?;
        let taped = TapedSamples {
            model: model.clone(),
            samples,
            label,
            split: prepare.split.clone(),
            loss,
            chunk,
        };
        Ok(self.objective(rt, &*model, Arc::new(taped), prepare))
    }

    /// The folded samples on the device that is to train on them, if any.
    fn device_samples(
        self,
        rt: &Runtime,
        rows: &Arc<FoldedSamples>,
        split: &Split,
        is_small: bool,
    ) -> Result<Option<DeviceSamples>> {
        let on = |device| DeviceSamples::new(rt, device, rows.clone());
        Ok(match self.place {
            _ if split.len(Part::Training) == 0 => None,
            Some(Place::Device(device)) => Some(on(device)?),
            Some(_) => None,
            None if (rt.is_auto() && is_small) || rt.devices().is_empty() => None,
            None if rt.is_auto() => (0..rt.devices().len())
                .find(|&at| Library::Nvrtc.load_for(&rt.devices()[at]).is_ok() && rt.can_start(at))
                .and_then(|device| on(device).and_then(DeviceSamples::smoke_test).ok()),
            None => Some(on(0)?),
        })
    }

    fn objective(
        self,
        rt: &Runtime,
        model: &impl Branching,
        samples: Arc<dyn Samples>,
        Prepared { split, holdout_groups, probe }: Prepared,
    ) -> Objective {
        Objective {
            rt: rt.clone(),
            loss: self.loss,
            weights: model.declared().len(),
            counts: split.totals,
            samples,
            device: None,
            defaults: model.declared().values().to_vec(),
            holdout_groups,
            has_scattered_groups: self.has_scattered_groups,
            probe,
        }
    }

    /// The samples' groups in ranges, if they are scattered, and the first whose label is bad.
    fn read_labels(
        self,
        rt: &Runtime,
        len: usize,
        label: LabelAt<'_>,
    ) -> Result<(Vec<Groups>, Option<usize>)> {
        let chunks = (0..len).step_by(LABELS_PER_TASK).map(|at| at..len.min(at + LABELS_PER_TASK));
        let mut found = vec![(Groups::new(), None); len.div_ceil(LABELS_PER_TASK)];
        for_each(rt, "labels", chunks.zip(&mut found), |(indices, (groups, bad))| {
            for index in indices {
                let label = label(index);
                *bad = bad.or((!self.loss.takes(label)).then_some(index));
                groups.extend(self.has_scattered_groups.then_some(label.group));
            }
        })?;
        let bad = found.iter().find_map(|(_, bad)| *bad);
        Ok((found.into_iter().map(|(groups, _)| groups).collect(), bad))
    }

    /// Divides the samples, and sets a few aside.
    fn prepare<T: Branching>(
        self,
        rt: &Runtime,
        model: &Arc<T>,
        samples: &[T::Sample],
        label: &(impl Fn(&T::Sample) -> Label + Sync),
    ) -> Result<Prepared> {
        let (weights, label) = (model.declared().len(), |index| label(&samples[index]));
        let (split, holdout_groups) = self.split(rt, weights, samples.len(), &label)?;

        // The same samples are probed on any number of ranks.
        let (own, all) = local_range(rt, split.len(Part::Training))?;
        let step = all.div_ceil(PROBE_SAMPLES).max(1);
        let probed = (own.start.next_multiple_of(step)..own.end).step_by(step);
        let probed = probed.map(|at| samples[split.sample(Part::Training, at - own.start)].clone());
        let probe = Box::new(ProbeSamples { model: model.clone(), samples: probed.collect() });
        Ok(Prepared { split: split.into(), holdout_groups, probe })
    }

    /// Checks the settings and the labels, divides the samples, and counts the held-out groups.
    fn split(
        self,
        rt: &Runtime,
        weights: usize,
        len: usize,
        label: LabelAt<'_>,
    ) -> Result<(Split, usize)> {
        let Self { loss, holdout, seed, chunk, .. } = self;
        require((0.0..1.0).contains(&holdout), "the holdout", holdout, "from 0 to under 1")?;
        require(chunk > 0, "the chunk", 0.0, "at least 1")?;
        require((loss.scale() as f32).is_normal(), "the scale", loss.scale(), "finite and not 0")?;
        require(weights > 0, "the number of weights", 0.0, "at least 1")?;
        let (own, total) = local_range(rt, len)?;
        let (groups, bad) = self.read_labels(rt, len, label)?;
        if let Some(index) = bad {
            let Label { target, weight, .. } = label(index);
            return Err(Error::BadLabel { index: own.start + index, target, weight });
        }
        let (group, all_reduce) = (|index| label(index).group, |own| all_reduce_sum(rt, own));
        let split = if self.has_scattered_groups {
            Split::scattered(groups.into_iter().flatten(), holdout, seed, all_reduce)?
        } else {
            let mut split = Split::new(own, total, holdout, seed);
            split.find_margins(group, all_reduce).map(|()| split)?
        };
        let indices = |part| {
            let split = &split;
            (0..split.len(part)).map(move |index| split.sample(part, index))
        };
        let has_weight = indices(Part::Training).any(|index| label(index).weight > 0.0);
        if !rt.all_gather(u8::from(has_weight))?.contains(&1) {
            return Err(Error::NoSamples);
        }
        let counted = indices(Part::Holdout).filter(|&at| split.label(at, label(at)).weight > 0.0);
        let holdout_groups = if self.has_scattered_groups {
            // Ranks share groups, so this is a lower bound.
            let own = FxHashSet::from_iter(counted.map(group)).len();
            rt.all_gather(own)?.into_iter().fold(0, usize::max)
        } else {
            let mut last = None;
            let begins = |&at: &usize| {
                let before = last.replace(at).filter(|before| before + 1 == at);
                group(at).is_none() || group(at) != before.and_then(group)
            };
            rt.all_gather(counted.filter(begins).count())?.iter().sum()
        };
        Ok((split, holdout_groups))
    }
}

/// Gives the label of the sample at an index.
type LabelAt<'a> = &'a (dyn Fn(usize) -> Label + Sync);

type Groups = Vec<Option<u32>>;

/// What is found out about the samples before they are folded or taped.
struct Prepared {
    split: Arc<Split>,
    holdout_groups: usize,
    probe: Box<dyn Probe>,
}
