//! Counting started and finished tasks, and sleeping until enough have finished.
//!
//! Finishing costs one addition and one load unless somebody is to be woken. A sleeper publishes
//! its target and then reads the count; a finisher raises the count and then reads the target. The
//! fences make at least one of them see the other.
//!
//! A future sleeps in the same way, with an [`AsyncWait`]. Wakers are the user's code, so they are
//! cloned, called and dropped outside the lock.

use std::collections::BTreeMap;
use std::task::{Poll, Waker, ready};
use std::time::{Duration, Instant};

use crossbeam_utils::CachePadded;

use super::Ordering::{AcqRel, Acquire, Relaxed, SeqCst};
use super::{AtomicU64, Condvar, Mutex, fence, wake};

pub(crate) struct Progress {
    started: CachePadded<AtomicU64>,
    finished: CachePadded<AtomicU64>,
    /// The lowest count that a sleeper waits for. Written under `lock`.
    wake_at: AtomicU64,
    lock: Mutex<Wakers>,
    condvar: Condvar,
}

/// A target count, and a serial number that distinguishes wakers with the same target.
type Key = (u64, u64);

#[derive(Default)]
struct Wakers {
    by_target: BTreeMap<Key, Waker>,
    last_serial: u64,
}

impl Default for Progress {
    fn default() -> Self {
        Self {
            started: AtomicU64::new(0).into(),
            finished: AtomicU64::new(0).into(),
            wake_at: AtomicU64::new(u64::MAX),
            lock: Mutex::new(Wakers::default()),
            condvar: Condvar::new(),
        }
    }
}

impl Progress {
    /// Counts a task as started, before any other thread can have it. Returns how many have
    /// started.
    pub fn start(&self) -> u64 {
        self.started.fetch_add(1, Relaxed) + 1
    }

    pub fn start_many(&self, count: u64) {
        self.started.fetch_add(count, Relaxed);
    }

    pub fn finish(&self, tasks: u64) {
        let finished = self.finished.fetch_add(tasks, AcqRel) + tasks;
        fence(SeqCst);
        if finished >= self.wake_at.load(Relaxed) {
            self.wake_sleepers(finished);
        }
    }

    #[cold]
    fn wake_sleepers(&self, finished: u64) {
        let mut wakers = self.lock.lock().unwrap();
        let later = wakers.by_target.split_off(&(finished + 1, 0));
        // Threads publish their targets again when they wake, but futures that are not due keep
        // sleeping.
        self.wake_at.store(later.keys().next().map_or(u64::MAX, |key| key.0), Relaxed);
        let due = std::mem::replace(&mut wakers.by_target, later);
        self.condvar.notify_all();
        drop(wakers);
        due.into_values().for_each(|waker| wake(|| waker.wake()));
    }

    pub fn started(&self) -> u64 {
        self.started.load(Relaxed)
    }

    pub fn finished(&self) -> u64 {
        self.finished.load(Acquire)
    }

    pub fn unfinished(&self) -> u64 {
        // In this order, every task that counts as finished also counts as started.
        let finished = self.finished();
        self.started() - finished
    }

    pub fn wait_until_finished(&self, target: u64) {
        let mut lock = self.lock.lock().unwrap();
        while self.must_sleep(target) {
            lock = self.condvar.wait(lock).unwrap();
        }
    }

    /// Returns `false` if the time ran out first.
    pub fn wait_at_most(&self, target: u64, time: Duration) -> bool {
        let (mut lock, deadline) = (self.lock.lock().unwrap(), Instant::now() + time);
        while self.must_sleep(target) {
            let Some(left) = deadline.checked_duration_since(Instant::now()) else { return false };
            lock = self.condvar.wait_timeout(lock, left).unwrap().0;
        }
        true
    }

    /// Publishes the target, unless it has been reached. The caller has the lock.
    fn must_sleep(&self, target: u64) -> bool {
        if self.finished() >= target {
            return false;
        }
        self.wake_at.store(self.wake_at.load(Relaxed).min(target), Relaxed);
        fence(SeqCst);
        self.finished() < target
    }

    /// Also waits for tasks that start in the meantime.
    pub fn wait_for_all(&self) {
        while self.unfinished() > 0 {
            self.wait_until_finished(self.started());
        }
    }
}

/// One future's registration as a sleeper. It keeps the waker of the latest poll, until the target
/// is reached or this is dropped.
pub(crate) struct AsyncWait<'a> {
    progress: &'a Progress,
    key: Option<Key>,
}

impl<'a> AsyncWait<'a> {
    pub fn new(progress: &'a Progress) -> Self {
        Self { progress, key: None }
    }

    pub fn poll_finished(&mut self, target: u64, waker: &Waker) -> Poll<()> {
        self.clear();
        let (progress, waker) = (self.progress, waker.clone());
        let mut wakers = progress.lock.lock().unwrap();
        progress.wake_at.store(progress.wake_at.load(Relaxed).min(target), Relaxed);
        fence(SeqCst);
        if progress.finished() >= target {
            drop(wakers);
            return Poll::Ready(());
        }
        wakers.last_serial += 1;
        let key = *self.key.insert((target, wakers.last_serial));
        wakers.by_target.insert(key, waker);
        Poll::Pending
    }

    /// Also waits for tasks that start in the meantime.
    pub fn poll_all(&mut self, waker: &Waker) -> Poll<()> {
        while self.progress.unfinished() > 0 {
            ready!(self.poll_finished(self.progress.started(), waker));
        }
        Poll::Ready(())
    }

    /// The target stays published, which costs one finisher a needless lock.
    fn clear(&mut self) {
        if let Some(key) = self.key.take() {
            let waker = self.progress.lock.lock().unwrap().by_target.remove(&key);
            drop(waker);
        }
    }
}

impl Drop for AsyncWait<'_> {
    fn drop(&mut self) {
        self.clear();
    }
}
