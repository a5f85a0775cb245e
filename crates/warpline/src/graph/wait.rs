//! Waiting for all tasks, and waiting for room in the window.

use std::future::poll_fn;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::task::Poll;

use crossbeam_utils::CachePadded;

use super::scheduler::Scheduler;
use super::user_code::{RuntimeThread, is_in_body};
use crate::sync::AsyncWait;
use crate::{Error, Result, Unrecordable};

/// The limit on unfinished tasks. Its size is a setting.
#[derive(Default)]
pub(super) struct Window {
    /// The window cannot be full before this many tasks have started.
    check_at: CachePadded<AtomicU64>,
    /// How many [`WindowExemption`]s there are.
    exemptions: AtomicUsize,
}

/// Switches the window off until it is dropped. A lease needs that: tasks that depend on it cannot
/// finish, and the submitter may be the thread that has to drop it.
pub(crate) struct WindowExemption(Arc<Scheduler>);

impl Drop for WindowExemption {
    fn drop(&mut self) {
        self.0.window.exemptions.fetch_sub(1, Relaxed);
    }
}

/// While one exists, deterministic mode defers no task for a batch.
#[must_use]
pub(crate) struct FlushGuard(Option<Arc<Scheduler>>);

impl Drop for FlushGuard {
    fn drop(&mut self) {
        if let Some(scheduler) = &self.0 {
            scheduler.dependencies.lock().batcher.flushes -= 1;
        }
    }
}

impl Scheduler {
    /// Refuses a wait by a body, or by a thread that is recording.
    pub fn allow_wait(&self) -> Result<()> {
        if RuntimeThread::is(self.id) {
            Err(Error::WaitInsideTask)
        } else if self.recordings.has_this_thread() {
            Err(Unrecordable::Wait.into())
        } else {
            Ok(())
        }
    }

    /// Call before a wait. It releases the tasks deferred for a batch, and ends any pause of the
    /// workers.
    pub fn flush(self: &Arc<Self>) -> FlushGuard {
        self.workers.end_pause(&self.progress);
        FlushGuard(self.settings.deterministic.then(|| {
            self.with_submit_guard(|guard| {
                guard.state.batcher.flushes += 1;
                guard.state.batcher.end(&self.settings, &mut guard.ready);
            });
            self.clone()
        }))
    }

    pub fn wait_for_all(self: &Arc<Self>) -> Result<()> {
        self.allow_wait()?;
        let _flush = self.flush();
        self.progress.wait_for_all();
        Ok(())
    }

    /// What a wait for all tasks returns, if it began at `began` on the failure log's clock.
    pub fn result_of_wait(&self, began: u64) -> Result<()> {
        self.failures.result_since(began)?;
        self.cluster.as_ref().map_or(Ok(()), |cluster| cluster.check_not_aborted())
    }

    /// Called by a submitter whose task was the `started`th. If the window is full, it sleeps until
    /// half of it has finished.
    #[inline]
    pub fn keep_within_window(&self, started: u64) {
        if started < self.window.check_at.load(Relaxed) {
            return;
        }
        let size = self.settings.window;
        let is_full = started >= self.progress.finished().saturating_add(size);
        if is_full && self.window_applies() && !RuntimeThread::is(self.id) {
            self.workers.end_pause(&self.progress);
            self.progress.wait_until_finished(started - size / 2);
        }
        self.window.check_at.store(self.progress.finished().saturating_add(size), Relaxed);
    }

    /// The same wait as a future.
    pub async fn window_has_room(&self) {
        let (started, size) = (self.progress.started(), self.settings.window);
        if started < self.progress.finished().saturating_add(size) {
            return;
        }
        let mut wait = AsyncWait::new(&self.progress);
        poll_fn(|context| match self.window_applies() {
            true => wait.poll_finished(started - size / 2, context.waker()),
            false => Poll::Ready(()),
        })
        .await;
    }

    pub(super) fn is_window_full(&self) -> bool {
        self.progress.unfinished() >= self.settings.window && self.window_applies()
    }

    pub fn exempt_from_window(self: &Arc<Self>) -> WindowExemption {
        self.window.exemptions.fetch_add(1, Relaxed);
        WindowExemption(self.clone())
    }

    /// The window does not apply if the tasks that fill the window may be waiting for the caller.
    fn window_applies(&self) -> bool {
        !is_in_body(self.id) && self.window.exemptions.load(Relaxed) == 0
    }
}
