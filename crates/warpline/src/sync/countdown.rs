//! Deciding who owns a task.

use super::AtomicUsize;
use super::Ordering::{AcqRel, Relaxed};

/// A number of shares, which starts at one. Whoever gives up the last share is the sole owner
/// again, with one share, and sees all that the other holders wrote.
pub(crate) struct Countdown(AtomicUsize);

impl Countdown {
    pub fn new() -> Self {
        Self(AtomicUsize::new(1))
    }

    /// Makes this many shares of the sole owner's one.
    pub fn divide(&self, shares: usize) {
        self.0.store(shares, Relaxed);
    }

    /// Makes more shares. The caller holds one.
    pub fn add(&self, shares: usize) {
        self.0.fetch_add(shares, Relaxed);
    }

    /// Gives up shares, and says whether they were the last.
    pub fn give_up(&self, shares: usize) -> bool {
        let last = self.0.fetch_sub(shares, AcqRel) == shares;
        if last {
            self.0.store(1, Relaxed);
        }
        last
    }
}
