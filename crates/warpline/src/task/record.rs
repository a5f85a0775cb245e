//! Pooled task records, and who may touch them when.
//!
//! Records live as long as their runtime and are reused, so a stale pointer to one is harmless.
//!
//! - A [`Task`] is the one owner of a record's [`Work`]. It passes from the submitter to whoever
//!   releases the last [`Waiter`], to a queue, to the thread that runs it, and back to the pool.
//! - `id`, `place` and `edges` are written by the submitter, under the submission lock, before any
//!   [`Waiter`] exists. Other threads reach an edge only through a predecessor's list.
//! - An [`Earlier`] and `follower` are used under the submission lock only. Records are reused under that lock
//!   too, so a matching `id` means that the record still belongs to that task.

use std::cell::UnsafeCell;
use std::collections::VecDeque;
use std::mem::offset_of;
use std::ops::{Deref, DerefMut};
use std::ptr::NonNull;
use std::sync::atomic::{AtomicPtr, AtomicU64, Ordering::Relaxed};

use parking_lot::Mutex;
use warpline_device::DeviceError;

use super::{Arg, List, Work};
use crate::Cause;
use crate::sync::{Countdown, Link, Node, Stack};

#[repr(C, align(64))]
struct Record {
    /// One share for the owner, and one for each `Waiter`.
    shares: Countdown,
    id: AtomicU64,
    /// One more than the device's index, or 0 for the host.
    place: AtomicU64,
    /// The id of the last task that was found to follow this one.
    follower: AtomicU64,
    /// Successors on the same device, which may be launched as soon as this task is.
    on_launch: Stack<Edge>,
    /// All other successors.
    on_finish: Stack<Edge>,
    /// The record of a task that was submitted a little later, as a hint of what runs soon.
    later: AtomicPtr<Record>,
    /// This task's entries in its predecessors' lists.
    edges: UnsafeCell<List<Edge>>,
    work: UnsafeCell<Work>,
    failed_copy: Mutex<Option<Box<DeviceError>>>,
}

impl Record {
    fn new() -> Self {
        Self {
            shares: Countdown::new(),
            id: AtomicU64::new(0),
            place: AtomicU64::new(0),
            follower: AtomicU64::new(0),
            on_launch: Stack::default(),
            on_finish: Stack::default(),
            later: AtomicPtr::default(),
            edges: UnsafeCell::default(),
            work: UnsafeCell::default(),
            failed_copy: Mutex::default(),
        }
    }
}

struct Edge {
    link: Link<Edge>,
    successor: RecordRef,
}

impl Node for Edge {
    fn link(&self) -> &Link<Self> {
        &self.link
    }
}

#[derive(Clone, Copy)]
struct RecordRef(NonNull<Record>);

// SAFETY: a record's cells are guarded as the module describes, and its work is `Send`.
unsafe impl Send for RecordRef {}
// SAFETY: as above.
unsafe impl Sync for RecordRef {}

impl Deref for RecordRef {
    type Target = Record;

    fn deref(&self) -> &Record {
        // SAFETY: records outlive every task, and every thread that handles tasks.
        unsafe { self.0.as_ref() }
    }
}

/// The owner of a task.
pub(crate) struct Task(RecordRef);

/// One thing that a task still waits for.
#[must_use]
pub(crate) struct Waiter(RecordRef);

/// A task that was submitted before, and may be long gone.
#[derive(Clone, Copy)]
pub(crate) struct Earlier {
    record: RecordRef,
    pub id: u64,
}

impl Deref for Task {
    type Target = Work;

    fn deref(&self) -> &Work {
        // SAFETY: there is one `Task` for a record at a time.
        unsafe { &*self.0.work.get() }
    }
}

impl DerefMut for Task {
    fn deref_mut(&mut self) -> &mut Work {
        // SAFETY: as above.
        unsafe { &mut *self.0.work.get() }
    }
}

impl Task {
    pub fn as_earlier(&self) -> Earlier {
        Earlier { record: self.0, id: self.id }
    }

    pub fn set_device(&mut self, device: Option<usize>) {
        self.device = device;
        self.0.place.store(device.map_or(0, |index| index as u64 + 1), Relaxed);
    }

    /// Makes a new task wait for these, which were [news](Earlier::is_news_to) to it just now.
    /// Returns it if it is ready already.
    #[inline(always)]
    pub fn after(self, predecessors: &[Earlier]) -> Option<Self> {
        if predecessors.is_empty() {
            return Some(self);
        }
        let unused = self.enlist(predecessors);
        self.0.shares.give_up(unused + 1).then_some(self)
    }

    /// Makes a new task wait for these, and for [`let_go`](Self::let_go).
    pub fn hold_after(&self, predecessors: &[Earlier]) {
        let unused = self.enlist(predecessors);
        self.0.shares.give_up(unused);
    }

    /// Returns the task if it is ready.
    pub fn let_go(self) -> Option<Self> {
        Waiter(self.0).release()
    }

    /// Makes a share for each predecessor, and returns how many of them were not taken.
    #[inline(always)]
    fn enlist(&self, predecessors: &[Earlier]) -> usize {
        let (record, place) = (self.0, self.0.place.load(Relaxed));
        // SAFETY: the task is new, so none of its edges is on a list.
        let edges = unsafe {
            let edges = &mut *record.edges.get();
            edges.refill(predecessors.len(), |_| Edge { link: Link::default(), successor: record });
            &*edges
        };
        record.shares.divide(predecessors.len() + 1);
        let mut unused = 0;
        for (edge, Earlier { record, .. }) in edges.iter().zip(predecessors) {
            let same_device = place != 0 && record.place.load(Relaxed) == place;
            let list = if same_device { &record.on_launch } else { &record.on_finish };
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
        self.let_go()
    }

    /// Fails the task if a copy that it was parked for failed.
    #[inline]
    pub fn check_copies(&mut self) {
        if std::mem::take(&mut self.awaited_copies) {
            let failed = self.0.failed_copy.lock().take();
            failed.into_iter().for_each(|error| self.fail(Cause::Device(*error)));
        }
    }

    /// Releases the successors that only needed this task to be launched, and returns how many
    /// tasks are known to wait for it in all, or a lower bound of at least two.
    pub fn announce_launch(&self, ready: impl FnMut(Task)) -> usize {
        let elsewhere = if self.0.on_finish.peek().is_some() { 2 } else { 0 };
        release_all(&self.0.on_launch, ready) + elsewhere
    }

    /// Releases all remaining successors.
    pub fn announce_finish(&self, mut ready: impl FnMut(Task)) {
        if self.device.is_some() && !self.0.on_launch.is_closed() {
            release_all(&self.0.on_launch, &mut ready);
        }
        release_all(&self.0.on_finish, ready);
    }

    /// Starts loading the task's record.
    pub fn prefetch(&self) {
        prefetch(self.0.0.as_ptr().cast(), usize::MAX);
    }

    /// Starts loading the record of a task that is likely to run soon after this one.
    pub fn prefetch_later(&self) {
        prefetch(self.0.later.load(Relaxed).cast(), self.args.len());
    }

    /// Starts loading the newest successor, which another core wrote, while a launch is made.
    pub fn prefetch_successor(&self) {
        if let Some(edge) = self.0.on_launch.peek() {
            // An edge usually lies within its own record, near the start.
            prefetch(
                edge.as_ptr().cast::<u8>().wrapping_sub(offset_of!(Record, edges)),
                usize::MAX,
            );
        }
    }
}

fn release_all(successors: &Stack<Edge>, mut ready: impl FnMut(Task)) -> usize {
    let released = successors.close().map(|edge| {
        // SAFETY: the edge lives until its share is given up.
        Waiter(unsafe { edge.as_ref() }.successor).release().map(&mut ready);
    });
    released.count()
}

/// Loads the lines that a task with this many accesses is going to touch.
#[inline(always)]
fn prefetch(record: *const u8, accesses: usize) {
    let line_of = |field: usize| (offset_of!(Record, work) + field) / 64;
    let load = |line: usize| prefetch_line(record.wrapping_add(64 * line));
    let (uses, args) = (line_of(offset_of!(Work, uses)), line_of(offset_of!(Work, args)));
    (0..=uses).for_each(load);
    match accesses {
        0 => {}
        1 => (args..=line_of(offset_of!(Work, args) + size_of::<Arg>())).for_each(load),
        _ => (uses + 1..=line_of(offset_of!(Work, cohort))).for_each(load),
    }
}

#[inline(always)]
fn prefetch_line(line: *const u8) {
    // SAFETY: a prefetch of any address is harmless. This one asks for the line to write, and has
    // no stable intrinsic.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        std::arch::asm!("prefetchw [{}]", in(reg) line, options(nostack, readonly, preserves_flags))
    };
    let _ = line;
}

impl Waiter {
    /// Returns the task if this was the last thing that it waited for.
    #[must_use]
    pub fn release(self) -> Option<Task> {
        self.0.shares.give_up(1).then_some(Task(self.0))
    }

    /// Releases the task with the outcome of the copy that it waited for.
    #[must_use]
    pub fn release_with(self, copy: &Result<(), DeviceError>) -> Option<Task> {
        if let Err(error) = copy {
            *self.0.failed_copy.lock() = Some(Box::new(error.clone()));
        }
        self.release()
    }
}

impl Earlier {
    #[inline]
    pub fn is_finished(&self) -> bool {
        self.record.id.load(Relaxed) != self.id || self.record.on_finish.is_closed()
    }

    /// Whether `task` has not asked before. This task has just been seen to be unfinished.
    #[inline]
    pub fn is_news_to(&self, task: u64) -> bool {
        let is_news = self.record.follower.load(Relaxed) != task;
        self.record.follower.store(task, Relaxed);
        is_news
    }

    /// Starts loading what a successor needs.
    #[inline]
    pub fn prefetch(&self) {
        prefetch_line(self.record.0.as_ptr().cast());
    }
}

/// A record whose task is over, on its way back to the pool.
#[must_use]
pub(crate) struct Spent(RecordRef);

impl From<Task> for Spent {
    fn from(task: Task) -> Self {
        Self(task.0)
    }
}

/// Finishers bring records here in batches, and a submitter takes them all at once.
#[derive(Default)]
pub(crate) struct Returns(Mutex<VecDeque<RecordRef>>);

impl Returns {
    pub fn extend(&self, records: impl IntoIterator<Item = Spent>) {
        self.0.lock().extend(records.into_iter().map(|spent| spent.0));
    }
}

/// Another core wrote a record last, so it is loaded this many tasks before it is needed.
const LOOK_AHEAD: usize = 8;

/// The pool grows by this many records, which lie side by side.
const SLAB: usize = 32;

/// The submitters' side of the pool.
#[derive(Default)]
pub(crate) struct Records {
    slabs: Vec<RecordRef>,
    free: VecDeque<RecordRef>,
}

impl Records {
    /// A task with no job, whose other fields are still to be set.
    #[inline(always)]
    pub fn take(&mut self, returns: &Returns, id: u64, accesses: usize) -> Task {
        if self.free.len() <= LOOK_AHEAD {
            self.refill(returns);
        }
        let (later, record) = (self.free[LOOK_AHEAD].0.as_ptr(), self.free.pop_front());
        prefetch(later.cast(), accesses);
        let record = record.expect("it has been refilled");
        record.later.store(later, Relaxed);
        record.id.store(id, Relaxed);
        record.on_launch.reopen();
        record.on_finish.reopen();
        let mut task = Task(record);
        task.id = id;
        task
    }

    /// Takes back a task that was never submitted.
    pub fn put_back(&mut self, task: Task) {
        self.free.push_front(task.0);
    }

    #[cold]
    fn refill(&mut self, returns: &Returns) {
        self.free.append(&mut returns.0.lock());
        if self.free.len() > LOOK_AHEAD {
            return;
        }
        let slab: Box<[_]> = (0..SLAB).map(|_| Record::new()).collect();
        let first = NonNull::from(Box::leak(slab)).cast::<Record>();
        self.slabs.push(RecordRef(first));
        // SAFETY: each lies within the slab.
        self.free.extend((0..SLAB).map(|index| RecordRef(unsafe { first.add(index) })));
    }
}

impl Drop for Records {
    fn drop(&mut self) {
        for first in &self.slabs {
            // SAFETY: leaked by `refill`. The runtime has no task and no thread left.
            drop(unsafe { Box::from_raw(first.0.cast::<[Record; SLAB]>().as_ptr()) });
        }
    }
}
