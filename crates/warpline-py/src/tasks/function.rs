//! Tasks whose bodies are Python functions.

use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedStr;
use warpline::{Place, Submitter};

use super::body::Body;
use super::region::Region;
use super::submit::{Operands, Options, Use, submit};
use crate::error::Result;

/// Submits a [`Body`]. `options` are the name, the place and the priority.
#[pyfunction]
pub fn submit_function<'py>(
    call: Bound<'py, PyAny>,
    data: Vec<(Bound<'py, Region>, PyBackedStr)>,
    options: (String, Option<i64>, i32),
    runs_on_gpu: bool,
) -> Result<()> {
    let (py, options) = (call.py(), Options::new(options.0.into(), options.1, options.2));
    let data = data.into_iter().map(|(region, mode)| Ok((region, Use::named(&mode)?)));
    let (operands, name) = (Operands(data.collect::<Result<_>>()?), &options.name);
    let (shared, accesses) = (operands.shared(name)?, operands.accesses(name)?);
    let (rt, body, is_recorded) = (shared.get()?, Body::new(call, shared), shared.is_recording());
    if is_recorded && runs_on_gpu && options.place != Some(Place::Cpu) {
        let hint = "make it a Kernel, or give it place='cpu'";
        let message =
            format!("task `{name}` needs Python on a GPU, and cannot be recorded: {hint}");
        return Err(PyRuntimeError::new_err(message).into());
    }
    let try_submit = || {
        let on_cpu = body.clone();
        if is_recorded {
            let task = options.apply(Submitter::task(rt, &accesses[..]));
            return task.cpu(move |views| on_cpu.clone().run(&views, None)).try_submit();
        }
        let task = options.apply(rt.task(&accesses[..])).cpu(move |views| on_cpu.run(&views, None));
        if !runs_on_gpu {
            return task.try_submit();
        }
        let on_gpu = body.clone();
        task.gpu_blocking(move |stream, views| on_gpu.run(&views, Some(stream))).try_submit()
    };
    submit(py, shared, try_submit)
}
