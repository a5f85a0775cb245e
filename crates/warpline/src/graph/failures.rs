//! Which failure a wait returns.
//!
//! A wait returns the earliest failure that the user had not been given when the wait began. So an
//! error that was handled at a read does not come back later, yet every thread that is waiting when
//! a task fails receives it.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;

use crate::sync::Progress;
use crate::{Cause, Error, Result, TaskError};

/// The most failures that are remembered between two waits.
const KEPT: usize = 1024;

/// Failures by task id, each with the last time that it failed or skipped a task.
#[derive(Default)]
pub(crate) struct FailureLog(Mutex<BTreeMap<u64, (TaskError, u64)>>);

fn was_reported((error, logged_at): &(TaskError, u64), before: u64) -> bool {
    (*logged_at..before).contains(&error.0.reported_at.load(Relaxed))
}

impl FailureLog {
    /// A logical clock.
    pub fn now() -> u64 {
        static CLOCK: AtomicU64 = AtomicU64::new(1);
        CLOCK.fetch_add(1, Relaxed)
    }

    /// Notes that the user is being given this error.
    pub fn report(error: TaskError) -> Error {
        error.0.reported_at.store(Self::now(), Relaxed);
        if let Cause::Aborted(abort) = error.cause() { abort.clone().into() } else { error.into() }
    }

    pub fn log(&self, error: &TaskError) {
        let mut log = self.0.lock();
        log.insert(error.id(), (error.clone(), Self::now()));
        if log.len() >= 2 * KEPT {
            let mut kept = 0;
            log.retain(|_, entry| {
                !was_reported(entry, u64::MAX) && {
                    kept += 1;
                    kept <= KEPT
                }
            });
        }
    }

    /// The result of a wait that began at `began`. It returns the earliest failure, and marks the
    /// others as reported too.
    pub fn result_since(&self, began: u64) -> Result<()> {
        let log = self.0.lock();
        let unreported = log.values().filter(|entry| !was_reported(entry, began));
        let reported: Vec<_> = unreported.map(|(error, _)| Self::report(error.clone())).collect();
        reported.into_iter().next().map_or(Ok(()), Err)
    }
}

/// The tasks of one scope or one bulk transfer, which are waited for together.
#[derive(Default)]
pub(crate) struct TaskGroup {
    pub progress: Progress,
    pub failures: FailureLog,
}
