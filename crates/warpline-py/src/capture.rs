//! Putting off the freeing of device memory while a framework captures a graph.
//!
//! Freeing waits for the whole context, which would break the capture, and the collector may drop a
//! tensor at any time. CUDA has no call that tells of a capture without its stream, so the frameworks
//! are asked.

use std::sync::{Mutex, MutexGuard};

use pyo3::prelude::*;

type Deferred = Box<dyn Send>;

static DEFERRED: Mutex<Vec<Deferred>> = Mutex::new(Vec::new());

/// Drops `memory` and all that was deferred before. If this thread is capturing, defers it instead.
pub fn drop_after_capture(memory: Deferred) {
    if is_open() {
        return deferred().push(memory);
    }
    drop(memory);
    drop_kept();
}

/// Frees the memory of tensors that were dropped during a capture.
#[pyfunction]
pub fn drop_kept() {
    // Freeing waits for the device, so the lock is released before.
    let all = std::mem::take(&mut *deferred());
    drop(all);
}

fn deferred() -> MutexGuard<'static, Vec<Deferred>> {
    DEFERRED.lock().expect("nothing panics under the lock")
}

/// Whether this thread is capturing.
pub fn is_open() -> bool {
    Python::try_attach(is_capturing).unwrap_or(false)
}

fn is_capturing(py: Python<'_>) -> bool {
    // A tensor may be dropped while an exception is on its way.
    let pending = PyErr::take(py);
    let ask = || py.import("warpline._capture")?.call_method0("is_open")?.is_truthy();
    let answer = ask().unwrap_or(false);
    pending.into_iter().for_each(|error| error.restore(py));
    answer
}
