//! The tensor that Python sees.

use std::sync::Arc;

use dlpk::sys::DLDevice;
use pyo3::exceptions::{PyBufferError, PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::PyTuple;

use crate::dlpack;
use crate::dtype::{BYTE, Dtype};
use crate::error::Result;
use crate::matrix::address_of;
use crate::memory::Memory;
use crate::runtime::{Runtime, name_of};

/// A contiguous, row-major tensor, from `load` or `upload`.
///
/// `torch.from_dlpack`, `cupy.from_dlpack` and `jax.numpy.from_dlpack` take it without a copy. Its
/// memory lasts as long as it does, or anything that was made of it so.
#[pyclass(frozen, module = "warpline")]
pub struct Tensor {
    pub memory: Arc<Memory>,
    pub dtype: &'static Dtype,
    pub shape: Box<[usize]>,
}

#[pymethods]
impl Tensor {
    /// The length of each axis.
    #[getter]
    fn shape<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        PyTuple::new(py, &self.shape)
    }

    /// The name of the elements' type, such as "float32" or "bfloat16".
    #[getter]
    fn dtype(&self) -> &str {
        self.dtype.name
    }

    /// Where the tensor lies, such as "cpu" or "cuda:0".
    #[getter]
    fn device(&self) -> Result<String> {
        Ok(name_of(self.memory.locate()?.1))
    }

    /// The size of the data.
    #[getter]
    fn nbytes(&self) -> usize {
        self.memory.bytes
    }

    /// The same memory as one axis of "uint8", for libraries that lack the tensor's type.
    fn view_bytes(&self) -> Self {
        Self { memory: self.memory.clone(), dtype: BYTE, shape: [self.memory.bytes].into() }
    }

    /// A NumPy array with a copy of the values. For "bfloat16" and 8-bit floats, import `ml_dtypes`.
    fn numpy<'py>(&self, py: Python<'py>) -> Result<Bound<'py, PyAny>> {
        let (numpy, name) = (py.import("numpy")?, self.dtype.name);
        let dtype = numpy.call_method1("dtype", (name,)).ok().filter(|_| !self.dtype.is_packed());
        let dtype = dtype.ok_or_else(|| {
            let hint = if self.dtype.is_packed() { "" } else { "import ml_dtypes, or " };
            PyTypeError::new_err(format!("NumPy has no type for {name}: {hint}use view_bytes()"))
        })?;
        let array = numpy.call_method1("empty", (self.shape(py)?, dtype))?;
        let to = address_of(array.cast().map_err(PyErr::from)?);
        // SAFETY: the array has as many bytes as the tensor, and nobody else has it.
        py.detach(|| unsafe { self.memory.copy_to(to, true) })?;
        Ok(array)
    }

    #[pyo3(signature = (dtype=None, copy=None))]
    fn __array__<'py>(
        &self,
        py: Python<'py>,
        dtype: Option<Bound<'py, PyAny>>,
        copy: Option<bool>,
    ) -> Result<Bound<'py, PyAny>> {
        if copy == Some(false) {
            return Err(PyValueError::new_err("this copies: use numpy.from_dlpack instead").into());
        }
        Ok(py.import("numpy")?.call_method1("asarray", (self.numpy(py)?, dtype))?)
    }

    /// DLPack's type and number of the device.
    fn __dlpack_device__(&self) -> Result<(u32, i32)> {
        dlpack::device_of(&self.memory).map(as_pair)
    }

    /// A DLPack capsule, as the array API standard describes it.
    #[pyo3(signature = (*, stream=None, max_version=None, dl_device=None, copy=None))]
    fn __dlpack__<'py>(
        &self,
        py: Python<'py>,
        stream: Option<i64>,
        max_version: Option<(u32, u32)>,
        dl_device: Option<(u32, i32)>,
        copy: Option<bool>,
    ) -> Result<Bound<'py, PyAny>> {
        let (here, cpu) = (self.__dlpack_device__()?, as_pair(dlpack::CPU));
        let there = dl_device.unwrap_or(here);
        // The tensor's copies had all run before it was returned, so every stream is ordered after them.
        if stream.is_some_and(|stream| stream != -1 && (stream < 1 || here == cpu)) {
            let allowed = if here == cpu { "on the CPU" } else { "or a CUDA stream other than 0" };
            return Err(
                PyValueError::new_err(format!("stream must be None or -1, {allowed}")).into()
            );
        }
        if there != here && (there != cpu || copy == Some(false)) {
            let message = format!("a tensor on device {here:?} can only be copied, and to the CPU");
            return Err(PyBufferError::new_err(message).into());
        }
        let is_copied = there != here || copy == Some(true);
        let copied = is_copied.then(|| py.detach(|| self.memory.copy(there == cpu))).transpose()?;
        let memory = copied.as_ref().unwrap_or(&self.memory);
        let view = dlpack::TensorView { memory, dtype: self.dtype, shape: &self.shape };
        match max_version {
            Some((1.., _)) => dlpack::versioned(py, view, is_copied),
            _ => dlpack::legacy(py, view),
        }
    }

    fn __repr__(&self, py: Python<'_>) -> PyResult<String> {
        let device = self.device().unwrap_or_else(|_| "the parent's".into());
        Ok(format!("<warpline.Tensor {} {} on {device}>", self.dtype.name, self.shape(py)?))
    }
}

/// A tensor on the runtime's first device, for a result to be written to.
#[pyfunction]
pub fn empty(rt: &Runtime, shape: Vec<usize>, dtype: &str) -> Result<Tensor> {
    let refuse =
        || PyValueError::new_err(format!("there can be no {dtype} tensor of {shape:?} here"));
    let dtype = Dtype::from_numpy(dtype).ok_or_else(refuse)?;
    let size = dtype.bytes();
    let bytes =
        shape.iter().try_fold(size, |bytes, &len| bytes.checked_mul(len)).ok_or_else(refuse)?;
    let memory = Memory::on_device(rt.get()?.devices().first().ok_or_else(refuse)?, bytes)?;
    Ok(Tensor { memory, dtype, shape: shape.into() })
}

fn as_pair(device: DLDevice) -> (u32, i32) {
    (device.device_type as u32, device.device_id)
}
