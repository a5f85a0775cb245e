//! Counting tasks in and out, and sleeping until enough are out.
//!
//! Finishing costs one addition and one load unless somebody is to be woken. A sleeper publishes
//! its target and then reads the count; a finisher raises the count and then reads the target. The
//! fences make at least one of them see the other.

use crossbeam_utils::CachePadded;

use super::Ordering::{AcqRel, Acquire, Relaxed, SeqCst};
use super::{AtomicU64, Condvar, Mutex, fence};

pub(crate) struct Progress {
    started: CachePadded<AtomicU64>,
    finished: CachePadded<AtomicU64>,
    /// The lowest count that a sleeper waits for. Written under `lock`.
    wake_at: AtomicU64,
    lock: Mutex<()>,
    bell: Condvar,
}

impl Default for Progress {
    fn default() -> Self {
        Self {
            started: AtomicU64::new(0).into(),
            finished: AtomicU64::new(0).into(),
            wake_at: AtomicU64::new(u64::MAX),
            lock: Mutex::new(()),
            bell: Condvar::new(),
        }
    }
}

impl Progress {
    /// Counts a task in, before any other thread can have it. Returns how many have started.
    pub fn start(&self) -> u64 {
        self.started.fetch_add(1, Relaxed) + 1
    }

    pub fn finish(&self, tasks: u64) {
        let finished = self.finished.fetch_add(tasks, AcqRel) + tasks;
        fence(SeqCst);
        if finished >= self.wake_at.load(Relaxed) {
            let _lock = self.lock.lock().unwrap();
            self.wake_at.store(u64::MAX, Relaxed);
            self.bell.notify_all();
        }
    }

    pub fn finished(&self) -> u64 {
        self.finished.load(Acquire)
    }

    pub fn unfinished(&self) -> u64 {
        // In this order, every task that counts as finished also counts as started.
        let finished = self.finished();
        self.started.load(Relaxed) - finished
    }

    pub fn wait_until_finished(&self, target: u64) {
        let mut lock = self.lock.lock().unwrap();
        while self.finished() < target {
            self.wake_at.store(self.wake_at.load(Relaxed).min(target), Relaxed);
            fence(SeqCst);
            if self.finished() < target {
                lock = self.bell.wait(lock).unwrap();
            }
        }
    }

    /// Also waits for tasks that start in the meantime.
    pub fn wait_for_all(&self) {
        while self.unfinished() > 0 {
            self.wait_until_finished(self.started.load(Relaxed));
        }
    }
}
