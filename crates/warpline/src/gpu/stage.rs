//! Staging a task on a device: getting memory for its data, and starting the uploads that it lacks.

use std::collections::{BinaryHeap, VecDeque};
use std::sync::Arc;

use warpline_device::Direction;

use super::allocate::Allocate;
use super::device::DeviceState;
use super::gather::{Corner, Homes};
use super::streams::{Streams, UPLOADS, VectorClock};
use crate::copy::{CopyResult, HostSide, Outbox};
use crate::graph::{Mode, Queued, Scheduler, Task, TaskData};
use crate::memory::{Block, CellRef, CopyState, Evictor, Pin, Prefetcher};
use crate::nested::Kin;
use crate::{Cause, copy};

/// The most bytes that may wait for the copy engine. The limit keeps uploads in order of priority,
/// and keeps tasks from taking memory long before they can run.
const MAX_UPLOADING: usize = 256 << 20;

/// The most uploads that collect in the outbox while ready tasks are staged.
const MAX_OUTBOX_LEN: usize = 1024;

/// Many small cells pass between devices faster by way of the host, where they are packed.
const FEW_CELLS: usize = 16;

const SMALL_BYTES: usize = 32 << 10;

pub(super) struct Stager<'a> {
    pub scheduler: &'a Arc<Scheduler>,
    pub state: &'a DeviceState,
    pub device: usize,
    /// Set once half of the budget is in use. Memory then goes to tasks in the order of submission.
    pub is_tight: bool,
    pub prefetcher: Prefetcher,
    pub evictor: Evictor<'a>,
    pub homes: Homes,
    /// Small uploads gather here. The launcher sends them before each body, and before it idles.
    pub outbox: Outbox<'a>,
    /// The bytes of the uploads that are not queued yet.
    uploading: usize,
    /// Tasks that wait until `uploading` falls below [`MAX_UPLOADING`].
    upload_backlog: BinaryHeap<Queued>,
    /// Pins on other devices' blocks, each with the sequence number of the upload that reads it.
    peer_blocks: VecDeque<(u64, Pin<Block>)>,
}

pub(super) enum Staged {
    /// The task can be launched after this work, or has failed.
    Ready(Task, VectorClock),
    /// The task must be staged again when the device has made progress.
    Deferred(Task),
    /// The task has to wait for memory.
    Blocked(Task),
    /// The task becomes ready again when its uploads are queued, or it has its locks.
    Parked,
}

/// The state of a task's cells on the device.
#[derive(Default)]
struct Survey {
    /// The work that the task must follow.
    needs: VectorClock,
    lacks_memory: bool,
    lacks_contents: bool,
    /// A cell needs an upload, but the last write to its copy has not run yet.
    is_still_written: bool,
    is_arriving: bool,
    has_blank_input: bool,
    /// The cells of some access do not lie together.
    lies_apart: bool,
}

impl<'a> Stager<'a> {
    pub fn new(scheduler: &'a Arc<Scheduler>, device: usize) -> Self {
        Self {
            scheduler,
            state: &scheduler.devices()[device],
            device,
            is_tight: false,
            prefetcher: Prefetcher::default(),
            evictor: Evictor::new(scheduler, device),
            homes: Homes::new(&scheduler.settings),
            outbox: Outbox::new(scheduler, Direction::Upload),
            uploading: 0,
            upload_backlog: BinaryHeap::new(),
            peer_blocks: VecDeque::new(),
        }
    }

    /// Surveys the task's cells, mends the first thing that they lack, and surveys again. A task that
    /// has to wait is staged anew when it comes back, so most are staged more than once.
    #[inline]
    pub fn stage(&mut self, mut task: Task, streams: &mut Streams, when: Allocate) -> Staged {
        if task.has_locks {
            let Some(locked) = self.scheduler.exclusions.acquire(task) else {
                return Staged::Parked;
            };
            task = locked;
        }
        task.check_copies();
        task.gather_buffers.clear();
        self.evictor.now += 1;
        if let Some(death) = &streams.death {
            task.fail(Cause::Device(death.clone()));
        }
        loop {
            let mut survey = self.survey(&mut task, &streams.done);
            let is_healthy = task.failure.is_none();
            if is_healthy && survey.is_still_written {
                return Staged::Deferred(task);
            } else if is_healthy && survey.lacks_contents && !self.has_room_for_uploads() {
                self.upload_backlog.push(task.into());
                return Staged::Parked;
            } else if is_healthy && survey.lacks_memory {
                if self.allocate_cells(&mut task, when).is_err() {
                    return Staged::Blocked(task);
                }
            } else if survey.is_arriving || is_healthy && survey.lacks_contents {
                let Some(unparked) = self.start_copies(task, streams) else {
                    return Staged::Parked;
                };
                task = unparked;
                task.check_copies();
            } else if is_healthy
                && survey.lies_apart
                && self.allocate_gather_buffers(&mut task).is_err()
            {
                return Staged::Blocked(task);
            } else {
                // A cell that moves gives up memory that earlier readers may still use.
                if survey.lies_apart && task.gather_buffers.iter().any(|each| each.is_home()) {
                    for each in task.uses.iter() {
                        survey.needs.merge(&each.cell.lock().on(self.device).read);
                    }
                }
                return Staged::Ready(task, survey.needs);
            }
        }
    }

    /// Also points each argument at its first cell, and fails the task if an input is poisoned.
    fn survey(&self, task: &mut TaskData, done: &VectorClock) -> Survey {
        self.scheduler.fail_if_stopped(task);
        let (mut survey, mut poison) = (Survey::default(), task.failure.take());
        for (arg, uses) in task.accesses() {
            let mut corner = None;
            for each in uses {
                let mut cell_state = each.cell.lock();
                if let Some(found) = cell_state.poison.as_ref().filter(|_| each.mode.takes_poison())
                {
                    found.keep_if_earliest(&mut poison);
                }
                let needs_copy = cell_state.needs_copy(self.device, each.mode);
                let replica = cell_state.on(self.device);
                replica.wanted_at = self.evictor.now;
                survey.needs.include(replica.written);
                if each.mode.writes() {
                    survey.needs.merge(&replica.read);
                }
                match &replica.allocation {
                    Some(own) => match corner {
                        None => (arg.at, corner) = (own.at, Some(Corner::of(each.cell, own))),
                        Some(corner) => {
                            survey.lies_apart |=
                                each.mode != Mode::Follow && !corner.goes_with(&each.cell, own)
                        }
                    },
                    None if each.cell.extent().bytes() == 0 || each.mode == Mode::Follow => {
                        continue;
                    }
                    None => survey.lacks_memory = true,
                }
                survey.lacks_contents |= needs_copy;
                survey.is_still_written |= needs_copy && !done.has(replica.written);
                survey.has_blank_input |=
                    each.mode.reads() && replica.content.is_stale() && !needs_copy;
                survey.is_arriving |= matches!(replica.content, CopyState::Arriving(_));
            }
        }
        (task.failure, task.has_blank_inputs) = (poison, survey.has_blank_input);
        if task.has_kin {
            Kin::offset_args(task);
        }
        survey
    }

    /// Starts the copies that are missing, and parks the task until all of its copies are queued.
    /// A failed task starts none, but its cells must outlive those under way.
    #[inline(never)]
    fn start_copies(&mut self, mut task: Task, streams: &mut Streams) -> Option<Task> {
        let mut downloads = Outbox::new(self.scheduler, Direction::Download);
        for index in 0..task.uses.len() {
            let (cell, mode) = (task.uses[index].cell, task.uses[index].mode);
            let is_wanted = task.failure.is_none() && cell.lock().needs_copy(self.device, mode);
            if is_wanted && !self.start_copy(cell, Some(&task), streams) {
                // Another device has it, so it comes by way of the host.
                match cell.allocate_on_host(false) {
                    Ok(()) => _ = copy::fetch(cell, &task, &mut downloads),
                    Err(cause) => task.fail(cause),
                }
            } else if !is_wanted
                && let CopyState::Arriving(waiters) = &mut cell.lock().on(self.device).content
            {
                waiters.push(task.waiter());
            }
        }
        downloads.send();
        if self.outbox.len() >= MAX_OUTBOX_LEN || task.priority > 0 {
            self.outbox.send();
        }
        task.park()
    }

    /// Starts to fill a stale copy from the host, or straight from another device. Returns `false`
    /// if neither is possible.
    ///
    /// The cell's writers have finished, and a task that reads it here has not been launched.
    pub fn start_copy(
        &mut self,
        cell: CellRef,
        waiting: Option<&Task>,
        streams: &mut Streams,
    ) -> bool {
        let (mut cell_state, extent) = (cell.lock_for_device(), cell.extent());
        let Some(target) = cell_state.on(self.device).allocation.clone() else { return false };
        let arriving = || CopyState::Arriving(waiting.map(Task::waiter).into_iter().collect());
        if let Some(from) = cell.on_host().filter(|_| cell_state.host.is_valid()) {
            cell_state.on(self.device).content = arriving();
            drop(cell_state);
            self.uploading += extent.bytes();
            // SAFETY: a task is or will be parked on the upload, and is then ordered after it. That
            // keeps the cell and its memory alive, and writers away. Earlier users of the target
            // precede the write that made it stale.
            unsafe {
                self.outbox.add(self.device, cell, target.request(HostSide::Memory(from), extent))
            };
            return true;
        }

        let Some((origin, source)) = cell_state.source() else { return false };
        let (peer, from, pin) =
            (&self.scheduler.devices()[origin].device, source.at, Pin::new(&source.block));
        drop(cell_state);
        let is_one_of_many = waiting.is_none_or(|task| task.uses.len() > FEW_CELLS);
        if is_one_of_many && extent.bytes() < SMALL_BYTES || !self.state.device.reaches(peer) {
            return false;
        }
        cell.lock().on(self.device).content = arriving();
        // SAFETY: the task is ordered after the copy, and keeps the target and writers away. The
        // source stays pinned.
        let result =
            unsafe { self.state.copy_engine.copy_from_peer(peer, from, target.at, extent) };
        self.uploading += extent.bytes();
        self.upload_queued(&[cell], &result, streams, |_| {
            unreachable!("the task is not parked yet")
        });
        // Without a stream, or on a dead device, nothing was queued, so the pin would never be
        // released.
        if streams.backlog(UPLOADS) > 0 {
            self.peer_blocks.push_back((streams.tail(UPLOADS), pin));
        }
        true
    }

    /// Notes that the uploads of these cells are queued, and passes on the tasks that waited only
    /// for that.
    pub fn upload_queued(
        &mut self,
        cells: &[CellRef],
        result: &CopyResult,
        streams: &mut Streams,
        mut ready: impl FnMut(Task),
    ) {
        let point = streams.advance_uploads(|| self.state.copy_engine.upload_stream());
        for cell in cells {
            self.uploading -= cell.extent().bytes();
            let mut cell_state = cell.lock_for_device();
            let replica = cell_state.on(self.device);
            replica.written = point.unwrap_or(replica.written);
            let waiters = replica.content.set_valid(result.is_ok());
            drop(cell_state);
            waiters.into_iter().filter_map(|each| each.release_with(result)).for_each(&mut ready);
        }
    }

    pub fn has_room_for_uploads(&self) -> bool {
        self.uploading < MAX_UPLOADING
    }

    pub fn has_copies_under_way(&self) -> bool {
        self.uploading > 0 || self.evictor.is_writing_back()
    }

    /// A task that waits for room among the uploads, if there is room now.
    pub fn next_from_backlog(&mut self) -> Option<Task> {
        if self.has_room_for_uploads() {
            self.upload_backlog.pop().map(|next| next.task)
        } else {
            None
        }
    }

    /// Unpins the other devices' blocks whose copies have run.
    pub fn unpin_peers(&mut self, done: &VectorClock) {
        let copied = self.peer_blocks.partition_point(|(seq, _)| *seq <= done.0[UPLOADS]);
        self.peer_blocks.drain(..copied);
    }
}
