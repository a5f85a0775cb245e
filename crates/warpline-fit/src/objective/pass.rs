//! The tasks that sum the loss and the gradient of a batch. Each shard has a buffer of its own.

use std::iter::Sum;

use warpline::{Data, Number, Place};

use super::Objective;
use crate::Result;
use crate::samples::{Inputs, Part, Selection, Sums, Totals};

/// Fewer samples do not pay for a task and its buffer.
const MIN_SHARD: usize = 512;
/// From this many samples a thread on, there are more shards than threads, to even out their speeds.
const LONG_SHARD: usize = 1 << 16;
const LONG_SHARDS_PER_THREAD: usize = 4;

/// The buffers of [`Sums`], side by side. A pass sets them all.
pub struct Shards {
    pub all: Data<'static, f64>,
    /// Empty on a device, where one task fills them all.
    each: Vec<Data<'static, f64>>,
    /// One buffer for the sums of all ranks, if there are several.
    shared: Option<Data<'static, f64>>,
}

impl Shards {
    /// For batches of about this many units.
    pub fn new(objective: &Objective, units: usize) -> Result<Self> {
        let (rt, len) = (&objective.rt, Totals::LEN + objective.weights);
        let shared = (rt.ranks() > 1).then(|| rt.zeros(len)).transpose()?;
        if let Some(device) = &objective.device {
            return Ok(Self { all: rt.zeros(device.shards(units) * len)?, each: vec![], shared });
        }
        let all = rt.data(vec![0.0; objective.cpu_shards(units) * len]);
        Ok(Self { each: all.chunks(len)?, all, shared })
    }
}

impl Objective {
    pub(super) fn cpu_shards(&self, units: usize) -> usize {
        let (samples, threads) = (units * self.samples.unit(), self.rt.threads());
        match samples >= threads * LONG_SHARD {
            true => threads * LONG_SHARDS_PER_THREAD,
            false => (samples / MIN_SHARD).clamp(1, threads),
        }
    }

    /// Runs `fill` as a CPU task for each of `shares` parts of some work. Each writes `len`
    /// numbers, and the result is their sum over all parts and ranks.
    pub(super) fn sum_over_tasks<T: Number + Default + Sum>(
        &self,
        name: &'static str,
        shares: usize,
        len: usize,
        fill: impl Fn(usize, &mut [T]) + Sync,
    ) -> Result<Vec<T>> {
        let (mut tallies, fill) = (vec![T::default(); shares * len], &fill);
        self.rt.scope(|scope| {
            tallies.chunks_mut(len).enumerate().try_for_each(|(share, tally)| {
                let task = scope.task(()).name(name).place(Place::Cpu);
                task.cpu(move |()| fill(share, tally)).submit()
            })
        })?;
        let sum = |at: usize| tallies[at..].iter().step_by(len).copied().sum();
        self.all_reduce_sum((0..len).map(sum).collect())
    }

    /// The same for the shards of a part.
    pub(super) fn sum_over_part<T: Number + Default + Sum>(
        &self,
        name: &'static str,
        part: Part,
        len: usize,
        fill: impl Fn(&Selection, &mut [T]) + Sync,
    ) -> Result<Vec<T>> {
        let all = self.all(part);
        let shards = self.cpu_shards(all.count);
        self.sum_over_tasks(name, shards, len, |shard, tally| {
            fill(&all.share(shard, shards), tally)
        })
    }

    /// Returns the buffers whose sum is that of the batch, on all ranks together.
    pub(crate) fn submit_pass<'s>(
        &self,
        batch: &Selection,
        inputs: &Inputs,
        shards: &'s Shards,
        with_gradient: bool,
    ) -> Result<&'s Data<'static, f64>> {
        match &shards.shared {
            Some(sum) => self.submit_shared_sum(batch, inputs, (shards, sum), with_gradient)?,
            None => self.submit_sum(batch, inputs, shards, with_gradient)?,
        }
        Ok(shards.shared.as_ref().unwrap_or(&shards.all))
    }

    pub(super) fn submit_sum(
        &self,
        batch: &Selection,
        inputs: &Inputs,
        shards: &Shards,
        with_gradient: bool,
    ) -> Result<()> {
        if let Some(device) = &self.device {
            return device.submit_sum(batch, inputs, &shards.all, with_gradient);
        }
        for (index, buffer) in shards.each.iter().enumerate() {
            let (samples, shard) = (self.samples.clone(), batch.share(index, shards.each.len()));
            self.rt
                .task((inputs.weights.read(), buffer.write()))
                .name(if with_gradient { "gradient" } else { "loss" })
                .place(Place::Cpu)
                .cpu(move |(weights, buffer)| {
                    buffer.fill(0.0);
                    samples.sum(&shard, weights, Sums::in_buffer(buffer, with_gradient));
                })
                .submit()?;
        }
        Ok(())
    }
}
