//! The window: how far submitters may run ahead of the tasks.
//!
//! It limits the number of unfinished tasks, and the bytes of dropped data that they keep alive. Data
//! counts by its size, whether or not it has memory yet, which keeps producers near their consumers.

use std::future::poll_fn;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::task::{Poll, ready};
use std::thread;
use std::time::Duration;

use crossbeam_utils::CachePadded;

use super::scheduler::Scheduler;
use super::user_code::{RuntimeThread, is_in_body};
use crate::sync::{AsyncWait, Progress};

/// A body may be waiting for the submitter, as for a helper thread, and nothing tells that from a slow
/// body. So each time that the window gets no emptier for this long while a body runs, the submitter goes
/// one window further. The main thread is seldom a helper, and waits longer.
fn patience() -> Duration {
    Duration::from_secs(if thread::current().name() == Some("main") { 10 } else { 1 })
}

#[derive(Default)]
pub(super) struct Window {
    /// The window cannot be full before this many tasks have started.
    check_at: CachePadded<AtomicU64>,
    /// How many [`WindowExemption`]s there are.
    exemptions: AtomicUsize,
    /// Counts the weights of [`KeptAlive`].
    bytes: Progress,
    /// For each [`Limit`], how many stalls in a row there have been.
    stalls: [AtomicU64; 2],
}

/// One of the two things that the window limits.
struct Limit<'a> {
    progress: &'a Progress,
    size: u64,
    /// A submitter that has found it full goes on when this much is left.
    low: u64,
    stalls: &'a AtomicU64,
}

impl Limit<'_> {
    fn is_full(&self) -> bool {
        self.progress.unfinished() >= self.size
    }

    fn is_full_after(&self, stalls: u64) -> bool {
        self.progress.unfinished() >= self.size.saturating_mul(stalls + 1)
    }

    /// What has to finish before a waiting submitter goes on.
    fn target(&self) -> u64 {
        self.progress.started().saturating_sub(self.low)
    }
}

/// Switches the window off until it is dropped. A lease needs that: tasks that depend on it cannot
/// finish, and the submitter may be the thread that has to drop it.
pub(crate) struct WindowExemption(Arc<Scheduler>);

impl Drop for WindowExemption {
    fn drop(&mut self) {
        self.0.window.exemptions.fetch_sub(1, Relaxed);
    }
}

/// A datum that only unfinished tasks keep alive. It counts against the window until this is dropped.
pub(super) struct KeptAlive {
    scheduler: Arc<Scheduler>,
    pub weight: u64,
}

impl Drop for KeptAlive {
    fn drop(&mut self) {
        self.scheduler.window.bytes.finish(self.weight);
    }
}

impl Scheduler {
    fn limits(&self) -> [Limit<'_>; 2] {
        let (tasks, bytes) = (self.settings.window, self.settings.byte_limit());
        let [of_tasks, of_bytes] = &self.window.stalls;
        [
            Limit { progress: &self.progress, size: tasks, low: tasks / 2, stalls: of_tasks },
            Limit {
                progress: &self.window.bytes,
                size: bytes,
                low: bytes / 4 * 3,
                stalls: of_bytes,
            },
        ]
    }

    pub(super) fn keep_alive(self: &Arc<Self>, bytes: usize) -> KeptAlive {
        let weight = self.settings.weight_of(bytes);
        self.window.bytes.start_many(weight);
        if self.window.bytes.unfinished() >= self.settings.byte_limit() {
            self.window.check_at.store(0, Relaxed);
        }
        KeptAlive { scheduler: self.clone(), weight }
    }

    /// Called by a submitter whose task was the `started`th. If the window is full, it sleeps until
    /// there is room again.
    #[inline]
    pub fn keep_within_window(&self, started: u64) {
        if started >= self.window.check_at.load(Relaxed) {
            self.wait_for_room();
        }
    }

    #[cold]
    fn wait_for_room(&self) {
        for limit in self.limits() {
            if !limit.is_full() {
                limit.stalls.store(0, Relaxed);
            } else if self.window_applies() && !RuntimeThread::is(self.id) {
                self.wait_within(&limit);
            }
        }
        let full_at = self.progress.finished().saturating_add(self.settings.window);
        self.window.check_at.store(full_at, Relaxed);
    }

    fn wait_within(&self, limit: &Limit<'_>) {
        let (target, mut stalls) = (limit.target(), limit.stalls.load(Relaxed));
        self.workers.end_pause(&self.progress);
        while stalls == 0 || limit.is_full_after(stalls) {
            let before = limit.progress.unfinished();
            if limit.progress.wait_at_most(target, patience()) {
                return limit.stalls.store(0, Relaxed);
            }
            let is_stalled = limit.progress.unfinished() >= before && self.may_run_bodies();
            stalls = if is_stalled { stalls + 1 } else { 0 };
            limit.stalls.store(stalls, Relaxed);
        }
    }

    /// The wait for room as a future.
    pub async fn window_has_room(&self) {
        for limit in self.limits().into_iter().filter(Limit::is_full) {
            let (mut wait, target) = (AsyncWait::new(limit.progress), limit.target());
            poll_fn(|context| {
                if self.window_applies() {
                    ready!(wait.poll_finished(target, context.waker()));
                }
                Poll::Ready(())
            })
            .await;
        }
    }

    pub(super) fn is_window_full(&self) -> bool {
        self.limits().iter().any(Limit::is_full) && self.window_applies()
    }

    pub fn exempt_from_window(self: &Arc<Self>) -> WindowExemption {
        self.window.exemptions.fetch_add(1, Relaxed);
        WindowExemption(self.clone())
    }

    /// The window does not apply if the tasks that fill it may be waiting for the caller.
    fn window_applies(&self) -> bool {
        !is_in_body(self.id) && !self.has_window_exemptions()
    }

    pub fn has_window_exemptions(&self) -> bool {
        self.window.exemptions.load(Relaxed) > 0
    }
}
