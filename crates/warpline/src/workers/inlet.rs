//! Ready tasks from threads that are not workers, oldest first.
//!
//! Workers that take tasks as fast as they are submitted pull every cache line away from the
//! submitter while it still needs it. So once one has emptied the inlet, all stay away for a moment,
//! and the next batch gathers. The moment grows while tasks are submitted fast, and shrinks when not.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::Instant;

use crossbeam_deque::Worker as Deque;
use crossbeam_utils::CachePadded;
use parking_lot::Mutex;

use super::queues::Item;
use crate::sync::Progress;

/// The most tasks that a worker takes at once.
const BATCH: usize = 256;
/// For each task that was submitted since the pause before began.
const PAUSE_NANOS: u64 = 1_000;
const LONGEST_PAUSE_NANOS: u64 = 100_000;

pub(super) struct Inlet {
    origin: Instant,
    /// In nanoseconds since `origin`.
    paused_until: CachePadded<AtomicU64>,
    /// Lets an empty inlet be passed over without its lock.
    has_tasks: CachePadded<AtomicBool>,
    state: CachePadded<Mutex<State>>,
}

#[derive(Default)]
struct State {
    tasks: VecDeque<Item>,
    /// How many tasks had started when the last pause began.
    started: u64,
}

impl Inlet {
    pub fn new() -> Self {
        let (paused_until, has_tasks, state) = Default::default();
        Self { origin: Instant::now(), paused_until, has_tasks, state }
    }

    /// Says whether the inlet was empty.
    #[inline]
    pub fn push(&self, task: Item) -> bool {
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

    /// Takes one task, and may move a batch of others to `own`.
    pub fn take(&self, own: &Deque<Item>, now: Instant, progress: &Progress) -> Option<Item> {
        let now = (now - self.origin).as_nanos() as u64;
        if now < self.paused_until.load(Relaxed) || self.is_empty() {
            return None;
        }
        let State { tasks, started } = &mut *self.state.lock();
        let mut batch = tasks.drain(..tasks.len().min(BATCH));
        let first = batch.next()?;
        // The deque's owner starts from its newest.
        batch.rev().for_each(|task| own.push(task));
        if tasks.is_empty() {
            self.has_tasks.store(false, Relaxed);
            let before = std::mem::replace(started, progress.started());
            let pause = started.saturating_sub(before).saturating_mul(PAUSE_NANOS);
            self.paused_until.store(now + pause.min(LONGEST_PAUSE_NANOS), Relaxed);
        }
        Some(first)
    }

    /// For a thread that is about to wait, and so submits nothing more.
    pub fn end_pause(&self, progress: &Progress) {
        self.state.lock().started = progress.started();
        self.paused_until.store(0, Relaxed);
    }
}
