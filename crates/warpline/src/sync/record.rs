//! The parts of a task record that several threads share: who owns the task, and how far it has
//! got.
//!
//! Records are reused, so other threads know a task by its record and its id. A record with another
//! id means that the task has finished.

use super::Ordering::{AcqRel, Acquire, Relaxed, Release};
use super::stack::{Linked, Stack};
use super::{AtomicU64, AtomicUsize, fence};

/// A number of shares, which starts at one. Whoever gives up the last share is the sole owner
/// again, with one share, and sees all that the other holders wrote.
pub(crate) struct Countdown(AtomicUsize);

impl Countdown {
    pub fn new() -> Self {
        Self(AtomicUsize::new(1))
    }

    /// Splits the sole owner's share into this many.
    pub fn divide(&self, shares: usize) {
        self.0.store(shares, Relaxed);
    }

    /// Makes more shares. The caller holds one.
    pub fn add(&self, shares: usize) {
        self.0.fetch_add(shares, Relaxed);
    }

    /// Gives up shares, and returns whether they were the last.
    pub fn give_up(&self, shares: usize) -> bool {
        let last = self.0.fetch_sub(shares, AcqRel) == shares;
        if last {
            self.0.store(1, Relaxed);
        }
        last
    }
}

/// The task that a record holds now, and the two lists of its successors. Closing a list signals
/// that the task has been launched, or has finished.
pub(crate) struct Lifecycle<E> {
    id: AtomicU64,
    /// Successors on the same device, which may be launched as soon as this task is.
    pub on_launch: Stack<E>,
    /// All other successors.
    pub on_finish: Stack<E>,
}

impl<E: Linked> Lifecycle<E> {
    pub fn new() -> Self {
        Self { id: AtomicU64::new(0), on_launch: Stack::default(), on_finish: Stack::default() }
    }

    /// Gives the record to the task with this id, under the submission lock. Its previous task has
    /// finished.
    #[inline(always)]
    pub fn reuse(&self, id: u64) {
        self.id.store(id, Release);
        // Whoever sees a list open again sees the new id too.
        fence(Release);
        self.on_launch.reopen();
        self.on_finish.reopen();
    }

    /// The caller must have the submission lock, under which the record cannot be reused.
    #[inline]
    pub fn is_finished(&self, id: u64) -> bool {
        self.id.load(Relaxed) != id || self.on_finish.is_closed()
    }

    /// Needs no lock. After `true`, the caller sees all that the task wrote.
    pub fn has_finished(&self, id: u64) -> bool {
        self.has_closed(&self.on_finish, id)
    }

    /// For a task on a device. It needs no lock.
    pub fn has_been_launched(&self, id: u64) -> bool {
        self.has_closed(&self.on_launch, id)
    }

    /// The record may be reused meanwhile, so its id is read last.
    fn has_closed(&self, list: &Stack<E>, id: u64) -> bool {
        let is_closed = list.is_closed();
        fence(Acquire);
        is_closed || self.id.load(Acquire) != id
    }
}
