//! A runtime that runs Python's tasks.

use std::collections::BTreeMap;
use std::mem::ManuallyDrop;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use pyo3::prelude::*;
use warpline::Runtime;

use super::interpreter;
use super::waiting::{block_on, block_on_thread};
use crate::error::{DeviceError, Result};
use crate::fork::ProcessLocal;
use crate::runtime::{builder, name_of};

/// Whatever has a handle to the runtime also has this, and drops it later. So the runtime always ends here,
/// where the GIL is released while its threads are joined.
pub struct Shared {
    runtime: ManuallyDrop<ProcessLocal<Runtime>>,
    has_gpu: OnceLock<bool>,
    /// How often the tasks that had not started were cancelled.
    pub cancellations: Arc<AtomicU64>,
}

/// [`ProcessLocal::get`], with a message that is also true of the CPU.
pub fn in_this_process<T>(value: &ProcessLocal<T>) -> Result<&T> {
    let message = "a forked child cannot use its parent's runtime or data: make a new runtime";
    value.get().map_err(|_| DeviceError::new_err(message).into())
}

impl Shared {
    pub fn get(&self) -> Result<&Runtime> {
        in_this_process(&self.runtime)
    }

    /// Whether tasks with a GPU body go to a real GPU. The first call may open its context.
    pub fn has_gpu(&self, py: Python<'_>) -> Result<bool> {
        if let Some(&known) = self.has_gpu.get() {
            return Ok(known);
        }
        let rt = self.get()?;
        let is_usable = |(index, device): (usize, &warpline::device::Device)| {
            device.is_cuda() && rt.can_start(index)
        };
        let found = py.detach(|| rt.devices().iter().enumerate().any(is_usable));
        Ok(*self.has_gpu.get_or_init(|| found))
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        // While Python exits, the runtime is left to the end of the process.
        interpreter::attach(|py| {
            // A runtime may be dropped while an exception is on its way.
            let pending = PyErr::take(py);
            // SAFETY: this is its last use.
            py.detach(|| unsafe { ManuallyDrop::drop(&mut self.runtime) });
            pending.into_iter().for_each(|error| error.restore(py));
        });
    }
}

/// Threads and devices for `warpline.tasks`.
#[pyclass(frozen, module = "warpline._core")]
pub struct TaskRuntime(pub Arc<Shared>);

#[pymethods]
impl TaskRuntime {
    #[new]
    fn new(
        py: Python<'_>,
        device: &str,
        device_memory: Option<&str>,
        threads: Option<usize>,
        window: Option<usize>,
        deterministic: bool,
        trace: bool,
    ) -> Result<Self> {
        let mut builder = builder(device, device_memory, threads)?;
        if let Some(window) = window {
            builder = builder.window(window);
        }
        let runtime = py.detach(|| builder.deterministic(deterministic).trace(trace).build())?;
        Ok(Self(Arc::new(Shared {
            runtime: ManuallyDrop::new(ProcessLocal::new(runtime)),
            has_gpu: OnceLock::new(),
            cancellations: Arc::default(),
        })))
    }

    fn wait(&self, py: Python<'_>) -> Result<()> {
        Ok(block_on(py, self.0.get()?.wait_async())??)
    }

    /// Fails the Python bodies that have not started.
    fn cancel(&self) {
        self.0.cancellations.fetch_add(1, Relaxed);
    }

    fn has_gpu(&self, py: Python<'_>) -> Result<bool> {
        self.0.has_gpu(py)
    }

    fn is_recording(&self) -> bool {
        self.0.is_recording()
    }

    fn device(&self, py: Python<'_>) -> Result<String> {
        let rt = self.0.get()?;
        Ok(py.detach(|| name_of(&rt.devices())))
    }

    fn stats(&self) -> Result<BTreeMap<&'static str, u64>> {
        Ok(self.0.get()?.stats().named().collect())
    }

    /// The timeline for Perfetto, or the dependencies for Graphviz.
    fn take_trace(&self, py: Python<'_>, is_dot: bool) -> Result<Vec<u8>> {
        self.0.allow_wait()?;
        let shared = self.0.clone();
        block_on_thread(py, move || {
            let (trace, mut text) = (shared.get()?.take_trace()?, Vec::new());
            let written =
                if is_dot { trace.write_dot(&mut text) } else { trace.write_perfetto(&mut text) };
            Ok(written.map(|()| text).map_err(PyErr::from)?)
        })?
    }
}
