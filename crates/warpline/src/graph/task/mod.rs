//! Pooled task records, and who may touch them when.
//!
//! Records live as long as their runtime and are reused, so a stale pointer to one is harmless.
//!
//! - A [`Task`] is the one owner of a record's [`TaskData`]. It passes from the submitter to
//!   whoever gives up the last share, to a queue, to the thread that runs it, and back to the pool.
//! - The id, `place` and `edges` are written by the submitter, under the submission lock, before
//!   any edge is on a list. Other threads reach an edge only through a predecessor's list.
//! - A [`TaskRef`] and `follower` are used under the submission lock only. Records are reused
//!   under that lock too, so a matching `id` means that the record still belongs to that task.

mod cache;
mod data;
mod list;
mod pool;

use std::cell::UnsafeCell;
use std::ops::{Deref, DerefMut};
use std::ptr::NonNull;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicPtr, AtomicU64};

use parking_lot::Mutex;
use warpline_device::DeviceError;

pub(crate) use data::{CellUse, Job, QueueKey, Queued, Report, TaskData};
use list::List;
pub(crate) use pool::{FinishedTask, RecordPool, ReturnedRecords};

use super::submit::Request;
use crate::Cause;
use crate::copy::CopyResult;
use crate::sync::{Countdown, Lifecycle, Link, Linked, Stack};

/// The owner of a task.
pub(crate) struct Task(RecordRef);

#[repr(C, align(64))]
struct Record {
    /// One share for the owner, and one for each edge and each [`Waiter`].
    shares: Countdown,
    lifecycle: Lifecycle<Edge>,
    /// One more than the index of the device whose successors may follow its launch, or else 0.
    place: AtomicU64,
    /// The id of the last task that was found to follow this one.
    follower: AtomicU64,
    /// The record of a task that was submitted a little later, as a hint of what runs soon.
    later: AtomicPtr<Record>,
    /// This task's entries in its predecessors' lists.
    edges: UnsafeCell<List<Edge>>,
    data: UnsafeCell<TaskData>,
    failed_copy: Mutex<Option<Box<DeviceError>>>,
}

impl Record {
    fn new() -> Self {
        Self {
            shares: Countdown::new(),
            lifecycle: Lifecycle::new(),
            place: AtomicU64::new(0),
            follower: AtomicU64::new(0),
            later: AtomicPtr::default(),
            edges: UnsafeCell::default(),
            data: UnsafeCell::default(),
            failed_copy: Mutex::default(),
        }
    }
}

struct Edge {
    link: Link<Edge>,
    successor: RecordRef,
}

impl Linked for Edge {
    fn link(&self) -> &Link<Self> {
        &self.link
    }
}

#[derive(Clone, Copy)]
struct RecordRef(NonNull<Record>);

// SAFETY: a record's `UnsafeCell`s are guarded as the module describes, and its `TaskData` is
// `Send`.
unsafe impl Send for RecordRef {}

// SAFETY: as above.
unsafe impl Sync for RecordRef {}

impl RecordRef {
    /// Gives up the caller's share. Returns the task if that was the last.
    #[inline]
    fn release(self) -> Option<Task> {
        self.shares.give_up(1).then_some(Task(self))
    }
}

impl Deref for RecordRef {
    type Target = Record;

    fn deref(&self) -> &Record {
        // SAFETY: records outlive every task, and every thread that handles tasks.
        unsafe { self.0.as_ref() }
    }
}

/// A task that was submitted before, and may have finished long ago.
#[derive(Clone, Copy)]
pub(crate) struct TaskRef {
    record: RecordRef,
    pub id: u64,
}

impl Deref for Task {
    type Target = TaskData;

    fn deref(&self) -> &TaskData {
        // SAFETY: there is one `Task` for a record at a time.
        unsafe { &*self.0.data.get() }
    }
}

impl DerefMut for Task {
    fn deref_mut(&mut self) -> &mut TaskData {
        // SAFETY: as above.
        unsafe { &mut *self.0.data.get() }
    }
}

impl Task {
    pub fn to_ref(&self) -> TaskRef {
        TaskRef { record: self.0, id: self.id }
    }

    /// Fills the record from the request, which is large, and so is moved only once.
    #[inline(always)]
    pub(super) fn assign(&mut self, request: &mut Request<'_>) {
        let data = &mut **self;
        if let Some(scope) = request.scope {
            scope.progress.start();
            data.scope = Some(scope.clone());
        }
        data.priority = request.priority;
        data.report = request.report;
        data.is_distributed = request.is_distributed;
        data.is_interruptible = request.interrupt.is_some();
        if let Some(interrupt) = request.interrupt {
            data.interrupt = Some(interrupt.clone());
        }
        std::mem::swap(&mut data.name, &mut request.name);
        if !matches!(data.job, Job::Done) {
            std::hint::cold_path();
            data.job = Job::Done;
        }
        // Dropping `Done` would still cost a call.
        std::mem::forget(std::mem::replace(&mut data.job, std::mem::take(&mut request.job)));
        self.set_device(request.device);
        self.is_batched = self.device.is_some()
            && self.batchable().is_some_and(|task| task.gains_from_batching());
    }

    /// How many tasks this one was made to wait for.
    #[inline]
    pub fn predecessors(&self) -> usize {
        // SAFETY: only the owner changes the list.
        unsafe { &*self.0.edges.get() }.len()
    }

    pub fn set_device(&mut self, device: Option<usize>) {
        self.device = device;
        self.0.place.store(device.map_or(0, |index| index as u64 + 1), Relaxed);
    }

    /// In place of [`announce_launch`](Self::announce_launch): all successors wait until the task
    /// has finished.
    pub fn hold_successors(&self) {
        self.0.place.store(0, Relaxed);
    }

    /// Makes a new task wait for these, which have just
    /// [recorded it as a follower](TaskRef::add_follower). Returns it if it is ready already.
    #[inline(always)]
    pub fn after(self, predecessors: &[TaskRef]) -> Option<Self> {
        if predecessors.is_empty() {
            self.set_edges(0);
            return Some(self);
        }
        let unused = self.link_to(predecessors);
        self.0.shares.give_up(unused + 1).then_some(self)
    }

    /// Makes a new task wait for these, and for [`release`](Self::release).
    pub fn defer_after(&self, predecessors: &[TaskRef]) {
        let unused = self.link_to(predecessors);
        self.0.shares.give_up(unused);
    }

    /// Gives up the owner's share. Returns the task if it is ready.
    pub fn release(self) -> Option<Self> {
        self.0.release()
    }

    /// For a new task only.
    #[inline(always)]
    fn set_edges(&self, count: usize) -> &[Edge] {
        // SAFETY: the task is new, so none of its edges is on a list.
        let edges = unsafe { &mut *self.0.edges.get() };
        edges.refill(count, |_| Edge { link: Link::default(), successor: self.0 });
        edges
    }

    /// Makes a share for each predecessor, and returns how many of them were not taken.
    #[inline(always)]
    fn link_to(&self, predecessors: &[TaskRef]) -> usize {
        let (edges, place) = (self.set_edges(predecessors.len()), self.0.place.load(Relaxed));
        self.0.shares.divide(predecessors.len() + 1);
        let mut unused = 0;
        for (edge, TaskRef { record, .. }) in edges.iter().zip(predecessors) {
            let same_device = place != 0 && record.place.load(Relaxed) == place;
            let list =
                if same_device { &record.lifecycle.on_launch } else { &record.lifecycle.on_finish };
            // SAFETY: the edge stays put until the record's next task, which starts only after
            // every edge has been taken off its list and released.
            unused += usize::from(!unsafe { list.push(edge.into()) });
        }
        unused
    }

    /// Makes the task wait for one more copy when it is next parked.
    pub fn waiter(&self) -> Waiter {
        self.0.shares.add(1);
        Waiter(self.0)
    }

    /// Hands the task to the last of its waiters. Returns it if they have all been released.
    pub fn park(mut self) -> Option<Self> {
        self.awaited_copies = true;
        self.release()
    }

    /// Fails the task if a copy that it was parked for failed.
    #[inline]
    pub fn check_copies(&mut self) {
        if std::mem::take(&mut self.awaited_copies) {
            let failed = self.0.failed_copy.lock().take();
            failed.into_iter().for_each(|error| self.fail(Cause::Device(*error)));
        }
    }

    /// Releases the successors that only needed this task to be launched. Returns their number,
    /// plus 2 if any other successor waits for it to finish.
    pub fn announce_launch(&self, ready: impl FnMut(Task)) -> usize {
        let elsewhere = if self.0.lifecycle.on_finish.peek().is_some() { 2 } else { 0 };
        release_all(&self.0.lifecycle.on_launch, ready) + elsewhere
    }

    /// Releases all remaining successors.
    pub fn announce_finish(&self, mut ready: impl FnMut(Task)) {
        if self.device.is_some() && !self.0.lifecycle.on_launch.is_closed() {
            release_all(&self.0.lifecycle.on_launch, &mut ready);
        }
        release_all(&self.0.lifecycle.on_finish, ready);
    }
}

fn release_all(successors: &Stack<Edge>, mut ready: impl FnMut(Task)) -> usize {
    let (mut edges, mut count) = (successors.close(), 0);
    while let Some(edge) = edges.next() {
        edges.peek().into_iter().for_each(cache::prefetch_edge);
        // SAFETY: the edge lives until its share is given up.
        unsafe { edge.as_ref() }.successor.release().map(&mut ready);
        count += 1;
    }
    count
}

/// One copy that a parked task waits for. It holds a share of the task's record.
#[must_use]
pub(crate) struct Waiter(RecordRef);

impl Waiter {
    /// Returns the task if this was the last thing that it waited for.
    #[must_use]
    pub fn release(self) -> Option<Task> {
        self.0.release()
    }

    /// Releases the task with the result of the copy that it waited for.
    #[must_use]
    pub fn release_with(self, copy: &CopyResult) -> Option<Task> {
        if let Err(error) = copy {
            *self.0.failed_copy.lock() = Some(Box::new(error.clone()));
        }
        self.release()
    }
}

impl TaskRef {
    /// The caller must have the submission lock.
    #[inline]
    pub fn is_finished(&self) -> bool {
        self.record.lifecycle.is_finished(self.id)
    }

    /// Like [`is_finished`](Self::is_finished), without the submission lock.
    pub fn has_finished(&self) -> bool {
        self.record.lifecycle.has_finished(self.id)
    }

    /// For an unfinished task: the device whose tasks may follow its launch.
    pub fn device(&self) -> Option<usize> {
        (self.record.place.load(Relaxed) as usize).checked_sub(1)
    }

    /// For a task on a device. It needs no lock.
    pub fn has_been_launched(&self) -> bool {
        // See `Task::hold_successors`.
        self.record.lifecycle.has_been_launched(self.id) || self.record.place.load(Relaxed) == 0
    }

    /// Notes that `task` follows this one, which has just been seen to be unfinished. Returns
    /// `false` if that was noted already, so that two tasks get one edge at most.
    #[inline]
    pub fn add_follower(&self, task: u64) -> bool {
        let is_new = self.record.follower.load(Relaxed) != task;
        self.record.follower.store(task, Relaxed);
        is_new
    }
}
