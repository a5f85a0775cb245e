//! Recording tasks, and replaying them.

use std::sync::Arc;

use pyo3::prelude::*;
use warpline::{Error, Graph, Runtime, Unrecordable};

use super::runtime::{Shared, TaskRuntime, in_this_process};
use super::waiting::block_on;
use crate::error::{Exception, Result};
use crate::fork::ProcessLocal;

impl Shared {
    pub fn is_recording(&self) -> bool {
        self.get().is_ok_and(Runtime::is_recording)
    }

    /// The runtime's own check, for a wait that is made on another thread.
    pub fn allow_wait(&self) -> Result<()> {
        match self.get()?.current_task() {
            Some(_) => Err(Error::WaitInsideTask.into()),
            None if self.is_recording() => Err(Error::from(Unrecordable::Wait).into()),
            None => Ok(()),
        }
    }
}

/// The tasks that a function has submitted.
#[pyclass(frozen, module = "warpline._core")]
pub struct TaskGraph {
    graph: ProcessLocal<Graph>,
    shared: Arc<Shared>,
}

#[pymethods]
impl TaskGraph {
    #[new]
    fn new(py: Python<'_>, runtime: &TaskRuntime, submit: Py<PyAny>) -> Result<Self> {
        let (shared, rt) = (runtime.0.clone(), runtime.0.get()?);
        let record = || Python::attach(|py| submit.call0(py).map(drop)).map_err(Exception::from);
        let graph = ProcessLocal::new(py.detach(|| rt.record(|_| record()))?);
        Ok(Self { graph, shared })
    }

    fn replay(&self, py: Python<'_>, times: u64) -> Result<()> {
        let graph = in_this_process(&self.graph)?;
        /// Signals are handled after this many.
        const AT_ONCE: u64 = 1024;
        for done in (0..times).step_by(AT_ONCE as usize) {
            // A replay would wait for room too, but not for Ctrl-C.
            if !self.shared.is_recording() {
                block_on(py, self.shared.get()?.room_async())?;
            }
            py.detach(|| graph.replay_times(AT_ONCE.min(times - done)));
            py.check_signals()?;
        }
        Ok(())
    }
}
