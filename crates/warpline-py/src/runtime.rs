//! A runtime, and running a job on it without the GIL.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Mutex;
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::thread;
use std::time::Duration;

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use warpline::device::{Bytes, Device, DeviceId, Library};
use warpline::{Builder, Interrupt, Place};
use warpline_linalg::Tiling;

use crate::error::Result;
use crate::fork::ProcessLocal;

/// How often the main thread lets Python handle signals.
pub const SIGNAL_PERIOD: Duration = Duration::from_millis(20);

/// A job of fewer operations or bytes is over within that period, and is not worth a thread.
const MIN_INTERRUPTIBLE_SIZE: f64 = 1e7;

/// The most device memory that is kept for later calls. Giving a GiB back takes about a millisecond.
pub const MAX_SPARE_BYTES: usize = 256 << 20;

/// The settings that every runtime has.
pub fn builder(
    device: &str,
    device_memory: Option<&str>,
    threads: Option<usize>,
) -> Result<Builder> {
    let mut builder = warpline::Runtime::builder().devices(device.parse()?);
    if let Some(text) = device_memory {
        let refuse = |why| PyValueError::new_err(format!("device_memory is {text:?}: {why}"));
        builder = builder.device_memory(text.parse::<Bytes>().map_err(refuse)?.0);
    }
    if let Some(threads) = threads {
        builder = builder.threads(threads);
    }
    Ok(builder)
}

/// Threads and devices.
#[pyclass(frozen, module = "warpline._core")]
pub struct Runtime(ProcessLocal<warpline::Runtime>);

#[pymethods]
impl Runtime {
    #[new]
    fn new(
        py: Python<'_>,
        device: &str,
        device_memory: Option<&str>,
        threads: Option<usize>,
    ) -> Result<Self> {
        let builder = builder(device, device_memory, threads)?;
        Ok(Self(ProcessLocal::new(py.detach(|| builder.build())?)))
    }

    /// Gives idle memory back to the driver.
    fn trim(&self, py: Python<'_>) -> Result<()> {
        let rt = self.0.get()?;
        py.detach(|| rt.trim());
        Ok(())
    }

    /// Whether a job of this size would go to a device.
    fn uses_gpu(&self, py: Python<'_>, flops: f64, bytes: f64, is_single: bool) -> Result<bool> {
        let tiling = if is_single { Tiling::for_work::<f32> } else { Tiling::for_work::<f64> };
        let rt = self.0.get()?;
        Ok(py.detach(|| tiling(rt, flops, bytes)).place != Place::Cpu)
    }

    /// The bytes that have gone to the devices so far.
    fn bytes_to_device(&self) -> Result<u64> {
        Ok(self.0.get()?.stats().bytes_to_device)
    }
}

impl Runtime {
    pub fn get(&self) -> Result<&warpline::Runtime> {
        self.0.get()
    }

    /// [`run`] on this runtime.
    pub fn run<T: Send>(
        &self,
        py: Python<'_>,
        size: f64,
        job: impl FnOnce(&warpline::Runtime) -> Result<T> + Send,
    ) -> Result<T> {
        let rt = self.0.get()?;
        run(py, rt, size, || job(rt))
    }
}

/// Runs a job of about `size` operations without the GIL. If a signal's handler raises meanwhile, as
/// Ctrl-C's does, this stops the job and gives that exception.
pub fn run<T: Send>(
    py: Python<'_>,
    rt: &warpline::Runtime,
    size: f64,
    job: impl FnOnce() -> Result<T> + Send,
) -> Result<T> {
    let job = || {
        let result = job();
        rt.release_spare(MAX_SPARE_BYTES);
        result
    };
    // The check itself fails while Python shuts down.
    if size < MIN_INTERRUPTIBLE_SIZE || !handles_signals(py).unwrap_or(false) {
        return py.detach(job);
    }
    let (interrupt, (alive, ended)) = (&Interrupt::new(), channel::<()>());
    // A thread that cannot start drops what it was given, so the job is only lent to it.
    let job = &Mutex::new(Some(job));
    let take = move || job.lock().ok().and_then(|mut job| job.take()).expect("it runs once");
    let on_thread = move || {
        let _alive = alive;
        rt.interruptible(interrupt, take())
    };
    py.detach(move || {
        thread::scope(|scope| {
            let thread = thread::Builder::new().name("warpline-call".into());
            // If it cannot start, the job runs here, and signals are handled when it is over.
            let Ok(thread) = thread.spawn_scoped(scope, on_thread) else { return take()() };
            while ended.recv_timeout(SIGNAL_PERIOD) == Err(RecvTimeoutError::Timeout) {
                // The scope still waits for the job, which borrows the caller's arrays.
                Python::attach(|py| py.check_signals()).inspect_err(|_| interrupt.raise())?;
            }
            thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        })
    })
}

/// Whether this is the main thread, which alone handles signals.
fn handles_signals(py: Python<'_>) -> PyResult<bool> {
    let threading = py.import("threading")?;
    threading
        .call_method0("main_thread")?
        .getattr("ident")?
        .eq(threading.call_method0("get_ident")?)
}

/// What the `device` argument calls these devices, which are of one kind.
pub fn name_of<'a>(devices: impl IntoIterator<Item = &'a Device>) -> String {
    let ids: Vec<_> = devices.into_iter().map(Device::id).collect();
    let ordinal =
        |id: &DeviceId| if let DeviceId::Cuda(n) = id { Some(n.to_string()) } else { None };
    match ids.iter().map(ordinal).collect::<Option<Vec<_>>>() {
        _ if ids.is_empty() => "cpu".into(),
        Some(ordinals) => format!("cuda:{}", ordinals.join(",")),
        None => format!("sim:{}", ids.len()),
    }
}

/// The GPUs that there are.
#[pyfunction]
pub fn gpus(py: Python<'_>) -> Vec<String> {
    let all = py.detach(|| Device::all_cuda().unwrap_or_default());
    all.iter().map(|gpu| name_of([gpu])).collect()
}

/// Loads NVIDIA's libraries, and gives each one's path or else `None`.
#[pyfunction]
pub fn cuda_libraries(py: Python<'_>) -> BTreeMap<String, Option<String>> {
    let load = |library: &Library| (format!("{library:?}").to_lowercase(), library.load().ok());
    py.detach(|| Library::ALL.iter().map(load).collect())
}

/// Has NVIDIA's libraries come from the wheels under these folders, if there are any.
#[pyfunction]
pub fn prefer_wheels(folders: Vec<PathBuf>) {
    Library::prefer_wheels(folders);
}
