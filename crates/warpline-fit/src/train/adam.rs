//! AdamW as tasks. Its state is data, so it stays where the gradients are made.

use bytemuck::{Pod, Zeroable};
use warpline::access::{Read, Write};
use warpline::{CudaKernel, Data, Graph, Kernel, Launch, Place};

use super::{Setup, State, Training, WeightLimits};
use crate::objective::Shards;
use crate::samples::{Inputs, Part, Selection, Totals, key_of, sum_buffers};
use crate::{Error, Result};

// As in the kernel.
const BETAS: [f64; 2] = [0.9, 0.999];
const EPSILON: f64 = 1e-8;
const BLOCK: [u32; 3] = [16, 32, 1];

/// The weights are judged after at least this many steps. That is also the length of a stage in the
/// search for the pull, over which the rate falls from [`STAGE_RATE`] times itself to 0.
const STEPS_PER_VERDICT: u64 = 500;
const STAGE_RATE: f64 = 0.25;
/// A longer epoch is submitted step by step, since its graph would take long to build.
const MAX_RECORDED_STEPS: usize = 16_384;

/// One step's learning rate and bias corrections.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct StepRate {
    rate: f64,
    corrections: [f64; 2],
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Step {
    /// Within its epoch.
    index: usize,
    decay: f64,
}

/// What differs from weight to weight, and may change between epochs.
#[derive(Clone, Copy, PartialEq, Pod, Zeroable)]
#[repr(C)]
struct Scale {
    ridge: f64,
    /// A factor of the rate.
    rate: f64,
}

type StepInputs = (
    Read<'static, f64>,
    Read<'static, StepRate>,
    Read<'static, WeightLimits>,
    Read<'static, Scale>,
);
type StepOutputs = (Write<'static, f64>, Write<'static, [f64; 2]>, Write<'static, Totals>);

static STEP_ON_GPU: CudaKernel = CudaKernel::from_source("adam", include_str!("adam.cu"));

static STEP: Kernel<Step, (StepInputs, StepOutputs)> =
    Kernel::<Step, (StepInputs, StepOutputs)>::new("adam")
        .cpu(|step, ((shards, step_rates, limits, scales), (weights, moments, epoch))| {
            let (batch, sums) = sum_buffers(shards, weights.len());
            let StepRate { rate, corrections } = step_rates[step.index];
            let share = if batch.weight > 0.0 { batch.weight.recip() } else { 0.0 };
            for (((weight, [m, v]), (limit, scale)), sum) in
                weights.iter_mut().zip(moments).zip(limits.iter().zip(scales)).zip(sums)
            {
                let gradient = sum * share + 2.0 * scale.ridge * (*weight - limit.start);
                *m = BETAS[0] * *m + (1.0 - BETAS[0]) * gradient;
                *v = BETAS[1] * *v + (1.0 - BETAS[1]) * gradient * gradient;
                let direction = *m * corrections[0] / ((*v * corrections[1]).sqrt() + EPSILON);
                let moved = *weight - rate * (scale.rate * direction + step.decay * *weight);
                *weight = moved.clamp(limit.low, limit.high);
            }
            epoch[0].add(batch.loss, batch.weight);
            Ok(())
        })
        .gpu(|&step, gpu, ((shards, step_rates, limits, scales), (weights, moments, epoch))| {
            let (n, count) = (weights.len(), shards.len() / (Totals::LEN + weights.len()));
            let shape = Launch::new([n.div_ceil(BLOCK[0] as usize), 1, 1], BLOCK);
            let arguments =
                (step, shards, count, step_rates, limits, scales, weights, moments, epoch, n);
            // SAFETY: the kernel takes these types. There is a rate for the step, and limits, a scale
            // and moments for each weight.
            unsafe { gpu.launch(&STEP_ON_GPU, shape, arguments) }
        });

pub struct Adam {
    steps: usize,
    inputs: Inputs,
    shards: Shards,
    step_rates: Data<'static, StepRate>,
    limits: Data<'static, WeightLimits>,
    scales: Data<'static, Scale>,
    /// The contents of `scales`, so that they are uploaded only when they change.
    last_scales: Vec<Scale>,
    moments: Data<'static, [f64; 2]>,
    totals: Data<'static, Totals>,
    /// An epoch, if its samples stay on a device.
    graph: Option<Graph>,
}

impl Adam {
    pub fn new(setup: &Setup<'_>, state: &State) -> Result<Self> {
        let Setup { objective, settings, ref limits, .. } = *setup;
        let (rt, units) = (&objective.rt, objective.all(Part::Training).count);
        let all_units: usize = rt.all_gather(units)?.iter().sum();
        // Units may be padded, which must not split a batch that holds every sample.
        let steps = match settings.batch >= objective.training_samples() {
            true => 1,
            false => all_units.div_ceil((settings.batch / objective.samples.unit()).max(1)),
        };
        let mut adam = Self {
            steps,
            inputs: Inputs::new(rt, &state.weights, 0),
            shards: Shards::new(objective, units.div_ceil(steps))?,
            step_rates: rt.data(vec![StepRate::zeroed(); steps]),
            limits: rt.data(limits.to_vec()),
            scales: rt.data(vec![Scale::zeroed(); limits.len()]),
            last_scales: Vec::new(),
            moments: rt.data(state.moments.clone()),
            totals: rt.data(vec![Totals::default()]),
            graph: None,
        };
        let is_resident = objective.device.as_ref().is_some_and(|device| device.is_resident());
        if is_resident && rt.ranks() == 1 && steps <= MAX_RECORDED_STEPS {
            // Tasks on resident samples take the key from the data.
            adam.graph = Some(rt.record(|_| adam.submit_epoch(setup, 0))?);
        }
        Ok(adam)
    }

    /// Returns the mean loss of the batches, and whether a verdict is due.
    pub fn epoch(&mut self, setup: &Setup<'_>, state: &mut State) -> Result<(f64, bool)> {
        let (objective, Training { rate, schedule, seed, is_scaled, .. }) =
            (setup.objective, setup.settings);
        let scale = |(ridge, effect): (f64, &f64)| Scale {
            ridge,
            rate: if is_scaled { effect.recip() } else { 1.0 },
        };
        let scales = Vec::from_iter(setup.ridges(state).into_iter().zip(&state.effects).map(scale));
        if scales != self.last_scales {
            objective.rt.host(self.scales.update(), |own| own.copy_from_slice(&scales))?;
            self.last_scales = scales;
        }
        let period = STEPS_PER_VERDICT.next_multiple_of(self.steps as u64);
        let factor = |step: u64| match &state.search {
            Some(search) => {
                let done = (search.steps + step - state.steps) % period;
                STAGE_RATE * (1.0 - done as f64 / period as f64).powi(2)
            }
            None => schedule.factor(step, state.stalls),
        };
        let key = if self.steps > 1 { key_of(seed, state.epochs) } else { 0 };
        let changing = (self.step_rates.write(), self.inputs.key.write(), self.totals.write());
        objective.rt.host(changing, |(step_rates, keys, totals)| {
            for (step_rate, step) in step_rates.iter_mut().zip(state.steps..) {
                let corrections = BETAS.map(|beta| 1.0 / (1.0 - beta.powf((step + 1) as f64)));
                *step_rate = StepRate { rate: rate * factor(step), corrections };
            }
            (keys[0], totals[0]) = (key, Totals::default());
        })?;
        match &self.graph {
            Some(graph) => graph.replay(),
            None => self.submit_epoch(setup, key)?,
        }
        let results = (self.totals.read(), self.inputs.weights.read());
        let loss = objective.rt.host(results, |(totals, weights)| {
            let loss = totals[0].loss / totals[0].weight;
            weights.iter().chain([&loss]).all(|value| value.is_finite()).then_some(loss)
        })?;
        state.steps += self.steps as u64;
        let counted = match &mut state.search {
            Some(search) => {
                search.steps += self.steps as u64;
                search.steps
            }
            None => state.steps,
        };
        Ok((loss.ok_or(Error::NotFinite)?, counted % period < self.steps as u64))
    }

    fn submit_epoch(&self, setup: &Setup<'_>, key: u64) -> Result<()> {
        let (objective, decay) = (setup.objective, setup.settings.decay);
        let all = Selection { key, ..objective.all(Part::Training) };
        // Each rank takes the step for itself, and a GPU would round it differently from a CPU.
        let place = if objective.rt.ranks() == 1 { objective.place() } else { Place::Cpu };
        for index in 0..self.steps {
            let batch = all.share(index, self.steps);
            let sums = objective.submit_pass(&batch, &self.inputs, &self.shards, true)?;
            let given =
                (sums.read(), self.step_rates.read(), self.limits.read(), self.scales.read());
            let changed =
                (self.inputs.weights.update(), self.moments.update(), self.totals.update());
            let task = objective.rt.task((given, changed)).place(place);
            task.kernel(&STEP, Step { index, decay }).submit()?;
        }
        Ok(())
    }

    pub fn weights(&self) -> Result<Vec<f64>> {
        let weights = self.inputs.weights.to_vec()?;
        if weights.iter().all(|weight| weight.is_finite()) {
            Ok(weights)
        } else {
            Err(Error::NotFinite)
        }
    }

    pub fn move_to(&self, weights: &[f64]) -> Result<()> {
        let own = &self.inputs.weights;
        Ok(own.runtime().host(own.update(), |own| own.copy_from_slice(weights))?)
    }

    pub fn moments(&self) -> Result<Vec<[f64; 2]>> {
        Ok(self.moments.to_vec()?)
    }
}

#[cfg(test)]
mod nvrtc {
    #[test]
    #[ignore = "needs NVRTC"]
    fn the_step_compiles() {
        let cubin = super::STEP_ON_GPU.compile((9, 0)).unwrap_or_else(|error| panic!("{error}"));
        assert!(cubin.starts_with(b"\x7fELF"));
    }
}
