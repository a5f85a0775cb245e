//! Waiting for all tasks.

use std::sync::Arc;

use super::scheduler::Scheduler;
use super::user_code::RuntimeThread;
use crate::{Error, Result, Unrecordable};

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
        self.merge_cells();
        Ok(())
    }

    /// Call after a wait for all tasks.
    pub fn merge_cells(self: &Arc<Self>) {
        self.with_submit_guard(|guard| guard.merge_all_loose());
    }

    /// What a wait for all tasks returns, if it began at `began` on the failure log's clock.
    pub fn result_of_wait(&self, began: u64) -> Result<()> {
        self.failures.result_since(began)?;
        self.cluster.as_ref().map_or(Ok(()), |cluster| cluster.check_not_aborted())
    }
}
