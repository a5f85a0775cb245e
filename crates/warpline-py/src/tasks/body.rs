//! Running a Python function as a body, and carrying its exception to a wait.

use std::cell::Cell;
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use pyo3::prelude::*;
use warpline::BodyError;
use warpline::access::AnyView;
use warpline::device::{DeviceId, Stream};

use super::interpreter;
use super::runtime::Shared;

const FAILURES: &str = "warpline.tasks._failures";

thread_local! {
    static IN_BODY: Cell<bool> = const { Cell::new(false) };
}

/// Whether this thread is running a body of any runtime.
#[pyfunction]
pub fn in_body() -> bool {
    IN_BODY.get()
}

/// Takes the address and the pitch of each view, and on a GPU its ordinal and the stream.
pub struct Body {
    call: Py<PyAny>,
    /// The runtime's count, and its value at the submission. A recorded body outlasts any cancellation.
    cancellations: Option<(Arc<AtomicU64>, u64)>,
}

impl Body {
    pub fn new(call: Bound<'_, PyAny>, shared: &Shared) -> Arc<Self> {
        let count = (!shared.is_recording()).then(|| shared.cancellations.clone());
        let cancellations = count.map(|count| (count.clone(), count.load(Relaxed)));
        Arc::new(Self { call: call.unbind(), cancellations })
    }

    /// It takes `self`, so that the arguments are dropped while this has the GIL.
    pub fn run(
        self: Arc<Self>,
        views: &[AnyView<'_>],
        stream: Option<&Stream>,
    ) -> Result<(), BodyError> {
        let memory = views.iter().map(AnyView::memory);
        let places: Vec<_> = memory.map(|each| (each.first as u64, each.pitch)).collect();
        let gpu = stream.and_then(|stream| match stream.device().id() {
            DeviceId::Cuda(ordinal) => Some((ordinal, stream.raw() as u64)),
            _ => None,
        });
        let call = move |py: Python<'_>| {
            if self.cancellations.as_ref().is_some_and(|(now, then)| now.load(Relaxed) != *then) {
                return Err("it was cancelled by Ctrl-C".into());
            }
            let was_in_body = IN_BODY.replace(true);
            let result = self.call.call1(py, (places, gpu)).map(drop);
            let result = result.map_err(|error| Raised::new(py, error).into());
            drop(self);
            IN_BODY.set(was_in_body);
            result
        };
        interpreter::attach(call).unwrap_or_else(|| Err("Python is exiting".into()))
    }
}

/// A body's exception.
#[derive(Debug)]
pub struct Raised {
    exception: Py<PyAny>,
    /// Formatting the exception later would need the GIL.
    message: String,
}

impl Raised {
    fn new(py: Python<'_>, error: PyErr) -> Self {
        let (message, exception) = (error.to_string(), error.into_value(py).into_any());
        let released = py.import(FAILURES).and_then(|it| it.call_method1("release", (&exception,)));
        released.err().into_iter().for_each(|error| error.write_unraisable(py, None));
        Self { exception, message }
    }

    /// The exception for one wait.
    pub fn again(&self, task: &str) -> PyErr {
        Python::attach(|py| {
            let copy = py.import(FAILURES)?.call_method1("for_wait", (&self.exception, task))?;
            Ok(PyErr::from_value(copy))
        })
        .unwrap_or_else(|error| error)
    }
}

impl fmt::Display for Raised {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Raised {}
