//! Allocating device memory for a task's data, during staging or as a prefetch.

use std::sync::Arc;

use warpline_device::Extent;

use super::ready::ReadyQueue;
use super::stage::{Staged, Stager};
use super::streams::Streams;
use crate::Cause;
use crate::cluster::ExchangeEvent;
use crate::graph::{Arg, CellUse, Job, Mode, Task, TaskData};
use crate::memory::{
    AllocError, BlockOptions, CellRef, DeviceAllocation, DeviceMemory, Evictable, Evicted,
    GatherBuffer, Pool, UpcomingUse, Usage,
};

/// Whether a task lets earlier tasks allocate first while memory is tight.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Allocate {
    InOrder,
    Now,
}

impl Stager<'_> {
    /// Gives memory to all of the task's cells. Returns `false` if the task has to wait for that.
    #[inline(never)]
    pub fn allocate_cells(&mut self, task: &mut TaskData, when: Allocate) -> bool {
        let (pool, in_use) = (&self.state.pool, self.state.pool.usage().in_use);
        self.is_tight |= in_use > 0 && in_use >= pool.limit() / 2;
        if self.is_tight && when == Allocate::InOrder && !self.prefetcher.has_passed(task.id) {
            return self.fail_if_too_large(task);
        }
        if !self.allocate_with(task, Self::try_cells) {
            return false;
        }
        task.uses.iter().for_each(|each| self.evictor.add(each.cell));
        true
    }

    /// Like `allocate_cells`, for the gather buffer of each access whose cells are not contiguous.
    #[inline(never)]
    pub fn allocate_gather_buffers(&mut self, task: &mut TaskData) -> bool {
        self.allocate_with(task, Self::try_gather_buffers)
    }

    /// The last argument of `attempt` says whether the pool may reserve more than is requested.
    fn allocate_with(
        &mut self,
        task: &mut TaskData,
        attempt: fn(&Self, &mut TaskData, bool) -> Result<(), AllocError>,
    ) -> bool {
        let mut result = attempt(self, task, true);
        // The spare room reserved with the task's first block may be what its second block lacks.
        if matches!(result, Err(AllocError::Full)) && self.state.pool.shrink() > 0 {
            result = attempt(self, task, false);
        }
        match result {
            Ok(()) => {}
            Err(AllocError::Failed(error)) => task.fail(Cause::Device(error)),
            Err(AllocError::Full) => return self.fail_if_too_large(task),
        }
        true
    }

    /// Call when a task gets no memory now. Fails it and returns `true` if it exceeds the whole
    /// budget.
    fn fail_if_too_large(&mut self, task: &mut TaskData) -> bool {
        let (needed, usage) = (self.needed_bytes(task).least, self.state.pool.usage());
        if needed > usage.budget {
            task.fail(usage.failure(needed));
        } else {
            self.is_tight = true;
        }
        needed > usage.budget
    }

    /// Gives memory to every cell that lacks it or to none, so that two tasks cannot each hold half
    /// of what they need. The cells of one access share a block where they can.
    fn try_cells(&self, task: &mut TaskData, may_reserve_more: bool) -> Result<(), AllocError> {
        let mut allocated: Vec<CellRef> = Vec::new();
        let options = if let Job::Upload(options) = task.job { options } else { BlockOptions::ANY };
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
                if uses.iter().all(lacks_memory) {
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

    fn try_gather_buffers(
        &self,
        task: &mut TaskData,
        may_reserve_more: bool,
    ) -> Result<(), AllocError> {
        let place_of = |each: &CellUse| {
            each.cell.lock().on(self.device).allocation.as_ref().map(|a| (a.block.address, a.at))
        };
        let mut gather_buffers = Vec::new();
        for (access, (arg, uses)) in task.accesses().enumerate() {
            let Some((first, others)) = uses.split_first() else { continue };
            // Sharing a block is not enough: a bulk upload puts cells there in any order.
            let corner = place_of(first);
            let is_in_place = |each: &CellUse| {
                place_of(each)
                    == corner.map(|(block, at)| (block, each.cell.within(&first.cell, at)))
            };
            if !others.iter().all(is_in_place) && first.mode != Mode::Follow {
                let block = self.state.pool.alloc(
                    arg.extent(uses).bytes(),
                    BlockOptions::ANY.aligned(first.cell.element().align()),
                    may_reserve_more,
                )?;
                arg.at = arg.extent(uses).packed_at(block.address);
                gather_buffers.push(GatherBuffer { access, block: Arc::new(block) });
            }
        }
        task.gather_buffers = gather_buffers;
        Ok(())
    }

    fn needed_bytes(&self, task: &TaskData) -> NeededBytes {
        let mut cells: Vec<_> = task.uses.iter().map(|each| each.cell).collect();
        cells.sort_unstable_by_key(|cell| cell.key());
        cells.dedup_by_key(|cell| cell.key());
        let add = |sum: usize, bytes| sum.saturating_add(bytes).min(isize::MAX as usize);
        let gather_buffers =
            task.args.iter().filter(|arg| arg.cells > 1).map(Arg::bytes).fold(0, add);
        let mut needed = NeededBytes { least: 0, most: gather_buffers, lacking: 0 };
        for cell in cells {
            let is_pooled =
                cell.lock().on(self.device).allocation.as_ref().map(|each| each.block.is_pooled());
            let bytes = if is_pooled == Some(false) { 0 } else { add(0, cell.extent().bytes()) };
            (needed.least, needed.most) =
                (add(needed.least, bytes), add(needed.most, Pool::rounded(bytes)));
            needed.lacking = add(needed.lacking, if is_pooled.is_none() { bytes } else { 0 });
        }
        NeededBytes { least: Pool::rounded(needed.least), ..needed }
    }

    /// Gives an upcoming use's cell its memory, and uploads it if its writer has finished. Returns
    /// `false` if that has to wait.
    fn prefetch(
        &mut self,
        UpcomingUse { task, cell, mode, writer, .. }: UpcomingUse,
        streams: &mut Streams,
    ) -> bool {
        let (bytes, limit) = (cell.extent().bytes(), self.state.pool.limit());
        let mut cell_state = cell.lock();
        let needs_copy = writer.is_none_or(|writer| writer.has_finished())
            && cell_state.poison.is_none()
            && cell_state.needs_copy(self.device, mode)
            && streams.done.has(cell_state.on(self.device).written);
        let lacks_memory = cell_state.on(self.device).allocation.is_none();
        drop(cell_state);
        if bytes == 0 || bytes > limit || !lacks_memory && !needs_copy {
            return true;
        }
        if self.prefetcher.is_too_far_ahead(task, bytes, limit)
            || needs_copy && !self.has_room_for_uploads()
        {
            return false;
        }
        if lacks_memory {
            let options = BlockOptions::ANY.aligned(cell.element().align());
            let block = loop {
                match self.state.pool.alloc(bytes, options, true) {
                    Ok(block) => break block,
                    // The task will try for itself.
                    Err(AllocError::Failed(_)) => return true,
                    Err(AllocError::Full) => {}
                }
                if self.evict(bytes, Evictable::NeededAfter(task.id), streams) != Evicted::Freed {
                    return false;
                }
            };
            let at = cell.extent().packed_at(block.address);
            let slack = (block.end - block.address - bytes as u64) as u32;
            let block = Arc::new(block);
            let mut cell_state = cell.lock();
            let replica = cell_state.on(self.device);
            // A bulk upload or a split may have given it memory meanwhile.
            replica.allocation.get_or_insert(DeviceAllocation { block, at, slack });
            replica.wanted_at = self.evictor.now;
            drop(cell_state);
            self.evictor.add(cell);
        }
        if needs_copy {
            self.start_copy(cell, None, streams);
        }
        self.prefetcher.note_fetched(task, bytes);
        true
    }

    fn evict(&mut self, bytes: usize, which: Evictable, streams: &Streams) -> Evicted {
        self.evictor.evict(bytes, which, &streams.done, &mut self.prefetcher)
    }

    /// Call when the launcher has nothing to do. Returns whether memory has just stopped being
    /// tight, which lowers the cost of each task.
    pub fn relax(&mut self) -> bool {
        let is_over = self.is_tight && self.prefetcher.is_over() && !self.evictor.is_writing_back();
        if is_over {
            (self.is_tight, self.prefetcher) = Default::default();
            self.evictor.reset();
        }
        is_over
    }
}

/// The bytes that a task's data takes from the pool.
struct NeededBytes {
    least: usize,
    /// The size if no two cells share a block.
    most: usize,
    /// The size of the cells that have no memory yet.
    lacking: usize,
}

/// The parts of a launcher that [`MemoryPressure`](crate::memory::MemoryPressure) works with.
pub(super) struct LauncherMemory<'l, 'a> {
    pub stager: &'l mut Stager<'a>,
    pub streams: &'l mut Streams,
    pub ready: &'l mut ReadyQueue,
}

impl DeviceMemory for LauncherMemory<'_, '_> {
    type Task = Task;

    fn usage(&self) -> Usage {
        self.stager.state.pool.usage()
    }

    fn is_due(&self, task: u64) -> bool {
        self.stager.prefetcher.has_passed(task)
    }

    fn prefetch_next(&mut self) -> bool {
        let Some(next) = self.stager.prefetcher.peek() else { return false };
        let is_done = !next.can_prefetch
            || next.task.has_been_launched()
            || self.stager.prefetch(next, self.streams);
        if is_done {
            self.stager.prefetcher.advance();
        }
        is_done
    }

    fn retry(&mut self, task: Task) -> Option<(Task, usize)> {
        match self.stager.stage(task, self.streams, Allocate::Now) {
            Staged::Ready(task, _) => self.ready.push(task),
            Staged::Deferred(task) => self.ready.defer(task),
            Staged::Blocked(task) => {
                let free = self.stager.state.pool.limit().saturating_sub(self.usage().in_use);
                let lacking = self.stager.needed_bytes(&task).lacking.saturating_sub(free);
                return Some((task, lacking.max(1)));
            }
            Staged::Parked => {}
        }
        None
    }

    fn evict(&mut self, bytes: usize, which: Evictable) -> Evicted {
        self.stager.evict(bytes, which, self.streams)
    }

    fn can_evict(&mut self) -> bool {
        self.stager.evictor.can_evict(&self.streams.done, &mut self.stager.prefetcher)
    }

    fn is_writing_back(&self) -> bool {
        self.stager.evictor.is_writing_back()
    }

    fn begin_round(&mut self) {
        self.stager.state.set_busy(true);
        self.stager.scheduler.free_dropped();
    }

    fn recall_transfers(&mut self) {
        if let Some(cluster) = &self.stager.scheduler.cluster {
            cluster.post(ExchangeEvent::DeviceIsFull(self.stager.device));
        }
    }

    fn fail(&mut self, tasks: Vec<Task>) {
        let write_back_error = self.stager.evictor.take_write_back_error();
        for mut task in tasks {
            let needed = self.stager.needed_bytes(&task).most;
            task.fail(write_back_error.clone().map_or(self.usage().failure(needed), Cause::Device));
            self.ready.push(task);
        }
    }
}
