//! The file of `--trace`.

use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::Relaxed;

use warpline::Runtime;

use crate::failure::{Failure, Result};
use crate::staged::{self, Staged};

/// A file that is known to be writable, and has not been touched.
pub struct TraceFile {
    rt: Runtime,
    path: PathBuf,
}

impl TraceFile {
    /// `others` are the command's inputs and outputs.
    pub fn create(rt: &Runtime, path: &Path, others: &[&Path]) -> Result<Self> {
        staged::check_apart(path, others)?;
        staged::check(path)?;
        Ok(Self { rt: rt.clone(), path: path.into() })
    }

    /// For an input that is known only once another has been read.
    pub fn check_is_not(&self, input: &Path) -> Result<()> {
        staged::check_apart(&self.path, [input])
    }

    pub fn stage(self) -> Result<Staged> {
        let (trace, about) = (self.rt.take_trace()?, staged::about(&self.path));
        Ok(Staged::filled(&self.path, |file| trace.write_perfetto(file).map_err(about))?.0)
    }

    /// For a command that has no other output.
    pub fn write_any(trace: &mut Option<Self>) -> Result<()> {
        trace.take().map_or(Ok(()), Self::write)
    }

    fn write(self) -> Result<()> {
        let interrupted = staged::defer_interrupts();
        let staged = self.stage()?;
        if interrupted.load(Relaxed) {
            Err(Failure::Interrupted)
        } else {
            staged.commit().map(drop)
        }
    }

    /// Writes what a failed job did, if it ran any task. The job's failure is the one to report.
    pub fn salvage(self) {
        if self.rt.stats().tasks > 0 {
            let _ = self.write();
        }
    }
}
