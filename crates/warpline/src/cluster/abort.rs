//! Ending the program on all ranks.

use std::fmt::Display;

use super::Link;
use super::exchange::Event;
use crate::engine::Engine;
use crate::task::Work;
use crate::{Cause, Result, Runtime, TaskError, failures};

/// Why the program was ended on all ranks.
///
/// From then on, tasks on owned data are skipped or refused, and waits fail. Private data can still
/// be used. On the rank where a task failed, the error is that task's own.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("rank {rank}: {cause}")]
#[non_exhaustive]
pub struct Abort {
    /// The rank that failed, or that found the programs to differ.
    pub rank: usize,
    /// The message of its error.
    pub cause: String,
}

impl From<Abort> for TaskError {
    fn from(abort: Abort) -> Self {
        Self::new(u64::MAX, "transfer".into(), Cause::Aborted(abort))
    }
}

impl Runtime {
    /// Ends the program on all ranks, for an error that only this one may know of. The first cause
    /// stands. With one rank this does nothing.
    ///
    /// ```
    /// let rt = warpline::Runtime::new()?;
    /// let share = std::fs::read(format!("share-{}.bin", rt.rank())).inspect_err(|e| rt.abort(e));
    /// # assert!(share.is_err());
    /// # Ok::<(), warpline::Error>(())
    /// ```
    pub fn abort(&self, cause: impl Display) {
        self.engine().abort(cause);
    }
}

impl Engine {
    pub fn abort(&self, cause: impl Display) {
        self.link.iter().for_each(|link| link.abort(&cause));
    }

    /// Keeps a task on owned data from running once the program has been aborted.
    #[inline(always)]
    pub fn halt_if_aborted(&self, task: &mut Work) {
        #[cold]
        fn halt(engine: &Engine, task: &mut Work) {
            let failure = engine.link.as_ref().and_then(|link| link.failure.get());
            failure.into_iter().for_each(|failure| failure.keep_if_earliest(&mut task.failure));
        }
        if task.is_shared {
            halt(self, task);
        }
    }

    pub fn check_not_aborted(&self) -> Result<()> {
        let failure = self.link.as_ref().and_then(|link| link.failure.get());
        failure.map_or(Ok(()), |failure| Err(failures::report(failure.clone())))
    }
}

impl Link {
    pub(super) fn abort(&self, cause: impl Display) {
        self.fail(Abort { rank: self.seat.rank, cause: cause.to_string() }.into());
    }

    pub fn fail(&self, failure: TaskError) {
        if self.failure.set(failure).is_ok() {
            self.post(Event::Failed);
        }
    }

    /// The failure, as the other ranks are to hear of it.
    pub(super) fn verdict(&self) -> Option<Abort> {
        self.failure.get().map(|failure| match failure.cause() {
            Cause::Aborted(abort) => abort.clone(),
            _ => Abort { rank: self.seat.rank, cause: failure.to_string() },
        })
    }
}
