//! Allocating device memory for a task that is being staged.

use std::sync::Arc;

use warpline_device::Extent;

use super::stage::Stager;
use crate::Cause;
use crate::graph::{CellUse, Job, Mode, TaskData};
use crate::memory::{AllocError, BlockOptions, CellRef, DeviceAllocation, Pool};

/// Whether a task lets earlier tasks allocate first while memory is tight.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Allocate {
    InOrder,
    Now,
}

/// A task gets no memory now, but may later.
pub(super) struct MustWait;

fn block_options(task: &TaskData) -> BlockOptions {
    if let Job::Upload(options) = task.job { options } else { BlockOptions::ANY }
}

impl Stager<'_> {
    /// Gives memory to all of the task's cells, or fails the task if it can never have that.
    #[inline(never)]
    pub fn allocate_cells(&mut self, task: &mut TaskData, when: Allocate) -> Result<(), MustWait> {
        let (pool, in_use) = (&self.state.pool, self.state.pool.usage().in_use);
        self.is_tight |= in_use > 0 && in_use >= pool.limit() / 2;
        if self.is_tight && when == Allocate::InOrder && !self.prefetcher.has_passed(task.id) {
            return self.wait_or_fail(task);
        }
        self.allocate_with(task, Self::try_cells)?;
        task.uses.iter().for_each(|each| self.evictor.add(each.cell));
        Ok(())
    }

    /// Like `allocate_cells`, for the gather buffer of each access whose cells are not contiguous.
    #[inline(never)]
    pub fn allocate_gather_buffers(&mut self, task: &mut TaskData) -> Result<(), MustWait> {
        self.allocate_with(task, |stager, task, may_reserve_more| {
            stager.homes.allocate_buffers(
                task,
                (&stager.state.pool, stager.device),
                may_reserve_more,
            )
        })
    }

    /// The last argument of `attempt` says whether the pool may reserve more than is requested.
    fn allocate_with(
        &mut self,
        task: &mut TaskData,
        attempt: fn(&mut Self, &mut TaskData, bool) -> Result<(), AllocError>,
    ) -> Result<(), MustWait> {
        let mut result = attempt(self, task, true);
        // The spare room reserved with the task's first block may be what its second block lacks.
        if matches!(result, Err(AllocError::Full)) && self.state.pool.shrink() > 0 {
            result = attempt(self, task, false);
        }
        match result {
            Ok(()) => {}
            Err(AllocError::Failed(error)) => task.fail(Cause::Device(error)),
            Err(AllocError::Full) => return self.wait_or_fail(task),
        }
        Ok(())
    }

    /// For a task that gets no memory now. It waits, unless it exceeds the whole budget.
    fn wait_or_fail(&mut self, task: &mut TaskData) -> Result<(), MustWait> {
        let (needed, usage) = (self.needed_bytes(task).least, self.state.pool.usage());
        if needed <= usage.budget {
            self.is_tight = true;
            return Err(MustWait);
        }
        task.fail(usage.failure(needed));
        Ok(())
    }

    /// Gives memory to every cell that lacks it or to none, so that two tasks cannot each hold half
    /// of what they need. The cells of one access share a block where they can.
    fn try_cells(&mut self, task: &mut TaskData, may_reserve_more: bool) -> Result<(), AllocError> {
        let mut allocated: Vec<CellRef> = Vec::new();
        let options = block_options(task);
        let lacks_memory = |each: &CellUse| each.cell.lock().on(self.device).allocation.is_none();
        let mut allocate = |uses: &[CellUse], extent: Extent| {
            let options = options.aligned(uses[0].cell.element().align());
            let block =
                Arc::new(self.state.pool.alloc(extent.bytes(), options, may_reserve_more)?);
            let spare = (block.end - block.address) as usize - extent.bytes();
            let slack = if uses.len() == 1 { spare as u32 } else { 0 };
            for each in uses {
                let at = each.cell.within(&uses[0].cell, extent.packed_at(block.address));
                let allocation = DeviceAllocation { block: block.clone(), at, slack };
                each.cell.lock().on(self.device).allocation = Some(allocation);
                allocated.push(each.cell);
            }
            Ok(())
        };
        let result = task
            .accesses()
            .filter(|(arg, uses)| arg.extent(uses).bytes() > 0 && uses[0].mode != Mode::Follow)
            .try_for_each(|(arg, uses)| {
                // A child may have only a part of its cells.
                let bytes = || uses.iter().map(|each| each.cell.extent().bytes()).sum::<usize>();
                if uses.iter().all(lacks_memory) && bytes() == arg.extent(uses).bytes() {
                    return allocate(uses, arg.extent(uses));
                }
                uses.chunks(1)
                    .filter(|one| lacks_memory(&one[0]))
                    .try_for_each(|one| allocate(one, one[0].cell.extent()))
            });
        if result.is_err() {
            allocated.iter().for_each(|cell| cell.lock().on(self.device).allocation = None);
        }
        result
    }

    pub fn needed_bytes(&self, task: &TaskData) -> NeededBytes {
        let mut cells: Vec<_> = task.uses.iter().map(|each| each.cell).collect();
        cells.sort_unstable_by_key(|cell| cell.key());
        cells.dedup_by_key(|cell| cell.key());
        let add = |sum: usize, bytes| sum.saturating_add(bytes).min(isize::MAX as usize);
        let gather_buffers = task
            .args
            .iter()
            .filter(|arg| arg.cells > 1)
            .map(|arg| Pool::rounded(add(0, arg.bytes())))
            .fold(0, add);
        let mut needed = NeededBytes { least: 0, most: gather_buffers, lacking: 0 };
        let options = block_options(task);
        for cell in cells {
            let is_pooled =
                cell.lock().on(self.device).allocation.as_ref().map(|each| each.block.is_pooled());
            let bytes = if is_pooled == Some(false) { 0 } else { add(0, cell.extent().bytes()) };
            let align = options.aligned(cell.element().align()).align;
            (needed.least, needed.most) =
                (add(needed.least, bytes), add(needed.most, Pool::block_size(bytes, align)));
            needed.lacking = add(needed.lacking, if is_pooled.is_none() { bytes } else { 0 });
        }
        NeededBytes { least: Pool::rounded(needed.least), ..needed }
    }
}

/// The bytes that a task's data takes from the pool.
pub(super) struct NeededBytes {
    least: usize,
    /// The size if no two cells share a block.
    pub most: usize,
    /// The size of the cells that have no memory yet.
    pub lacking: usize,
}
