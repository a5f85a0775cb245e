//! Ready tasks from threads that are not workers, oldest first.
//!
//! Workers that take tasks as fast as they are submitted pull cache lines away from the submitter
//! while it still needs them. So once a worker has emptied the injector, all workers leave it alone
//! for a short pause, in which the next batch accumulates. The pause grows with the submission
//! rate.

use std::collections::VecDeque;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::Instant;

use crossbeam_utils::CachePadded;
use parking_lot::Mutex;

use crate::sync::Progress;

/// The most tasks that a worker takes at once. With more, its deque would grow and shrink each
/// time.
const BATCH: usize = 64;

/// The length of a pause, for each task submitted since the previous pause began.
const PAUSE_NANOS: u64 = 1_000;

const LONGEST_PAUSE_NANOS: u64 = 100_000;

pub(super) struct Injector<T> {
    origin: Instant,
    /// In nanoseconds since `origin`.
    paused_until: CachePadded<AtomicU64>,
    /// Lets an empty injector be skipped without its lock.
    has_tasks: CachePadded<AtomicBool>,
    state: CachePadded<Mutex<State<T>>>,
}

struct State<T> {
    tasks: VecDeque<T>,
    /// How many tasks had started when the last pause began.
    started: u64,
}

impl<T> Injector<T> {
    pub fn new() -> Self {
        let (paused_until, has_tasks) = Default::default();
        let state = Mutex::new(State { tasks: VecDeque::new(), started: 0 }).into();
        Self { origin: Instant::now(), paused_until, has_tasks, state }
    }

    /// Returns whether the injector was empty.
    #[inline]
    pub fn push(&self, task: T) -> bool {
        let mut state = self.state.lock();
        state.tasks.push_back(task);
        let is_first = state.tasks.len() == 1;
        if is_first {
            self.has_tasks.store(true, Relaxed);
        }
        is_first
    }

    pub fn is_empty(&self) -> bool {
        !self.has_tasks.load(Relaxed)
    }

    /// Moves the oldest tasks to `batch`.
    ///
    /// Workers never block on the lock, since the submitter would end up sleeping behind them.
    pub fn take(&self, batch: &mut Vec<T>, now: Instant, progress: &Progress) {
        let now = (now - self.origin).as_nanos() as u64;
        let is_open = || now >= self.paused_until.load(Relaxed) && !self.is_empty();
        let mut state = is_open().then(|| self.state.try_lock()).flatten().filter(|_| is_open());
        let Some(State { tasks, started }) = state.as_deref_mut() else { return };
        batch.extend(tasks.drain(..tasks.len().min(BATCH)));
        if tasks.is_empty() {
            self.has_tasks.store(false, Relaxed);
            let before = std::mem::replace(started, progress.started());
            let pause = started.saturating_sub(before).saturating_mul(PAUSE_NANOS);
            self.paused_until.store(now + pause.min(LONGEST_PAUSE_NANOS), Relaxed);
        }
    }

    /// For a thread that is about to wait, and so submits nothing more.
    pub fn end_pause(&self, progress: &Progress) {
        self.state.lock().started = progress.started();
        self.paused_until.store(0, Relaxed);
    }
}
