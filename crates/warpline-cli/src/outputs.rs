//! The outputs that a command wrote, and those that failed. One failure stops neither the others
//! nor the report.

use std::path::PathBuf;

use crate::failure::{Failure, Result, names};
use crate::{interrupt, report};

#[derive(Default)]
pub struct Outputs {
    written: Vec<PathBuf>,
    failures: Vec<Failure>,
}

impl Outputs {
    /// Runs `write`, which returns the name of its file. A failure is kept for the command's end.
    pub fn write(&mut self, write: impl FnOnce() -> Result<PathBuf>) -> Option<PathBuf> {
        self.attempt(write).inspect(|path| self.written.push(path.clone()))
    }

    /// The same for a step on the way to writing.
    pub fn attempt<T>(&mut self, step: impl FnOnce() -> Result<T>) -> Option<T> {
        interrupt::prepare_to_write();
        // Rank 0 alone has outputs, and fails the other ranks when it ends.
        let counts = |failure: &Failure| report::is_rank_zero() && !failure.is_closed_stdout();
        step().map_err(|failure| self.failures.extend(Some(failure).filter(counts))).ok()
    }

    pub fn failures(&self) -> usize {
        self.failures.len()
    }

    /// The outcome of a command whose own work ended as `job` did.
    pub fn finish(mut self, job: Result<()>) -> Result<()> {
        if self.failures.is_empty() {
            return job;
        }
        let is_rest_told = job.is_ok() && !self.written.is_empty();
        let rest = is_rest_told.then(|| format!("these were written: {}", names(&self.written)));
        self.failures.extend(job.err());
        let causes = self.failures.iter().map(Failure::to_string).chain(rest);
        Err(Failure::Unwritten(Vec::from_iter(causes)))
    }
}
