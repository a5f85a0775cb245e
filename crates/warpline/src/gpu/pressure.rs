//! The launcher's side of memory pressure.
//!
//! [`MemoryPressure`] decides which task is served and when. This file has the points at which the
//! launcher calls it, and the steps that it asks for in return, through [`DeviceMemory`]. Most
//! evictions start in [`Stager::prefetch`], before the task that needs the room is staged again.
//!
//! [`MemoryPressure`]: crate::memory::MemoryPressure

use std::sync::Arc;
use std::sync::atomic::Ordering::Acquire;

use super::allocate::Allocate;
use super::launcher::Launcher;
use super::ready::ReadyQueue;
use super::stage::{Staged, Stager};
use super::streams::Streams;
use crate::Cause;
use crate::cluster::ExchangeEvent;
use crate::graph::Task;
use crate::memory::{
    AllocError, BlockOptions, Change, DeviceAllocation, DeviceMemory, Evictable, Evicted,
    UpcomingUse, Usage,
};

impl Launcher<'_> {
    #[inline]
    pub fn note(&mut self, change: Change) {
        if self.stager.is_tight {
            self.pressure.note(change);
        }
    }

    pub fn has_memory_news(&mut self) -> bool {
        if self.stager.is_tight {
            self.pressure.note_usage(self.state.pool.usage());
        }
        self.pressure.has_news()
    }

    /// No task may be between its staging and its launch.
    #[inline(never)]
    pub fn serve_in_order(&mut self) {
        let upcoming = self.scheduler.dependencies.lock().upcoming.take(self.device);
        self.stager.prefetcher.extend(upcoming);
        let Self { stager, streams, ready, .. } = self;
        self.pressure.serve_in_order(&mut LauncherMemory { stager, streams, ready });
        self.stager.outbox.send();
        // Memory can be evicted only once an event has shown that its tasks have run.
        if !self.stager.prefetcher.is_at_end() || !self.pressure.is_empty() {
            self.streams.record_first_events();
        }
    }

    /// Serves blocked tasks out of order if the device is idle. Returns whether there is work now.
    pub fn serve_if_stalled(&mut self) -> bool {
        if self.pressure.is_empty()
            || !self.streams.are_idle()
            || self.stager.has_copies_under_way()
        {
            return false;
        }
        let is_at_rest =
            self.state.active_holders.load(Acquire) == 0 && self.scheduler.is_at_rest();
        let Self { stager, streams, ready, .. } = self;
        self.pressure.serve_out_of_order(&mut LauncherMemory { stager, streams, ready }, is_at_rest)
    }
}

impl Stager<'_> {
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

/// The parts of a launcher that [`MemoryPressure`](crate::memory::MemoryPressure) works with.
struct LauncherMemory<'l, 'a> {
    stager: &'l mut Stager<'a>,
    streams: &'l mut Streams,
    ready: &'l mut ReadyQueue,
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
