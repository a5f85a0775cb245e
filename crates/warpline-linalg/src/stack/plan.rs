//! Where an operation on a stack runs, and in what chunks.

use std::ops::Range;
use std::sync::Arc;

use warpline::{Data, Place};

use super::batch::{Batched, Stacks, submit, workspace};
use crate::tiling::{Job, flops_per_term};
use crate::{Result, Scalar, Stack, Tiling, memory};

/// A matrix up to this side is always for one core, or one block of a GPU's threads.
const SMALL: f64 = 128.0;
/// So is one up to this side, if there are enough of them.
const MEDIUM: f64 = 1024.0;
/// The bytes of a chunk that crosses the bus: enough for its full speed, and few enough to overlap.
const TRANSFERRED_BYTES: Range<f64> = 8e6..64e6;
/// The most that a chunk takes on a device, with its workspace.
const MAX_CHUNK_BYTES: f64 = 1e9;
/// This many chunks fit the budget together.
const CHUNKS_IN_FLIGHT: f64 = 4.0;
/// cuSOLVER's batched routines refuse much more.
const MAX_LIBRARY_BATCH: usize = 1 << 15;
/// The least work that is worth a task on the CPU.
const MIN_TASK_FLOPS: f64 = 2e6;

/// The work on each matrix, and where it is done.
#[derive(Clone, Copy)]
pub(crate) struct Plan {
    pub tiling: Tiling,
    /// Whether a core or a block of threads for each matrix does better than all for one.
    pub is_batched: bool,
    /// What a matrix costs a core, in the operations that it would do on large tiles in that time.
    flops: f64,
    bytes: f64,
}

impl Plan {
    /// `terms` are the products for one matrix.
    pub fn new<T: Scalar>(stacks: &Stacks<'_, T>, terms: f64) -> Self {
        let (first, all) = (&stacks.inputs[0], stacks.inputs.iter().chain(&stacks.outputs));
        let (rt, count) = (first.runtime(), first.count.max(1) as f64);
        let bytes = all.map(Stack::bytes).sum::<usize>() as f64 / count;
        let elements = bytes / size_of::<T>() as f64;
        let flops = 4.0 * flops_per_term::<T>() * terms + 200.0 * elements + 2e4;
        let idle = (rt.threads() as f64 / count).max(1.0);
        let tiling = first.tiling(Job::of_size::<T>(idle * count * flops, count * bytes));
        let side = terms.cbrt().max(elements.sqrt() / 2.0);
        let is_small = side <= SMALL || side <= MEDIUM.min(16.0 * count);
        let is_batched = is_small && 2.0 * CHUNKS_IN_FLIGHT * bytes <= tiling.room(rt);
        Self { tiling, is_batched, flops, bytes }
    }

    pub fn on_cpu(self) -> Self {
        Self { tiling: Tiling::new(self.tiling.size, Place::Cpu), ..self }
    }

    /// For an operation that needs whole matrices, with a workspace of this many times the size of one.
    /// `auto` leaves it to the CPU if no device has room.
    pub fn within_memory<T: Scalar>(self, stacks: &Stacks<'_, T>, copies: f64) -> Result<Self> {
        let first = &stacks.inputs[0];
        let (rt, workspace) = (first.runtime(), copies * (first.bytes() / first.count) as f64);
        let may_move = rt.is_auto() && first.home == Place::Cpu;
        if self.tiling.place != Place::Cpu
            && (!may_move || self.bytes + workspace < self.tiling.room(rt))
        {
            return Ok(self);
        }
        let widening = (size_of::<f64>() / size_of::<T::Real>()) as f64;
        let at_once = first.count.min(rt.threads()) as f64;
        memory::check_fits((2.0 * widening * workspace * at_once) as u128)?;
        Ok(self.on_cpu())
    }

    /// Submits the chunks, and waits for their verdicts.
    #[inline(never)]
    pub fn run<T: Scalar>(
        self,
        operation: Arc<dyn Batched<T>>,
        stacks: &Stacks<'_, T>,
    ) -> Result<Vec<i32>> {
        let first = &stacks.inputs[0];
        memory::check_scratch()?;
        let (each, workspace) = self.chunk_size(&operation, stacks)?;
        let submit = |(index, start): (usize, usize)| {
            let chunk = stacks.slice(start..first.count.min(start + each))?;
            submit(&operation, self.tiling.place_in_turn(index), &chunk, workspace)
        };
        let chunks = (0..first.count).step_by(each).enumerate().map(submit);
        let verdicts = chunks.collect::<Result<Vec<_>>>()?;
        let reads = Vec::from_iter(verdicts.iter().map(Data::read));
        Ok(first.runtime().host(reads, |verdicts| verdicts.concat())?)
    }

    /// The matrices of a chunk, and the bytes of its workspace.
    fn chunk_size<T: Scalar>(
        self,
        operation: &Arc<dyn Batched<T>>,
        stacks: &Stacks<'_, T>,
    ) -> Result<(usize, usize)> {
        let first = &stacks.inputs[0];
        let (rt, count) = (first.runtime(), first.count.max(1));
        if self.tiling.place == Place::Cpu {
            let least = (MIN_TASK_FLOPS / self.flops).ceil() as usize;
            return Ok((count.div_ceil(4 * rt.threads()).max(least), 0));
        }
        let most = MAX_CHUNK_BYTES.min(self.tiling.room(rt) / CHUNKS_IN_FLIGHT);
        let Range { start, end } = TRANSFERRED_BYTES;
        let wanted = match first.home {
            Place::Cpu => (count as f64 * self.bytes / CHUNKS_IN_FLIGHT).clamp(start, end),
            _ => most,
        };
        let mut each = ((wanted / self.bytes) as usize).clamp(1, MAX_LIBRARY_BATCH);
        loop {
            each = count.div_ceil(count.div_ceil(each));
            let outline = stacks.outline(each);
            let workspace =
                workspace(rt, self.tiling.place, &|queue| operation.on_gpu(queue, &outline, 0))?;
            let share = most / (each as f64 * self.bytes + workspace as f64);
            if each == 1 || share >= 1.0 {
                return Ok((each, workspace));
            }
            each = ((each as f64 * share) as usize).max(1);
        }
    }
}
