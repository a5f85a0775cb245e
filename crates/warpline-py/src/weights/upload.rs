//! Making tensors of arrays.

use numpy::prelude::*;
use numpy::{PyArrayDescr, PyUntypedArray};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use warpline::Stored;

use super::{default_device, packing};
use crate::dtype::Dtype;
use crate::error::{Exception, Result};
use crate::matrix::address_of;
use crate::memory::Memory;
use crate::runtime::Runtime;
use crate::tensor::Tensor;

/// Copies of the arrays, in order.
#[pyfunction]
pub fn upload(py: Python<'_>, rt: &Runtime, arrays: Vec<Bound<'_, PyAny>>) -> Result<Vec<Tensor>> {
    let (mut known, mut end) = (KnownTypes::default(), 0);
    let (mut sources, mut descriptions) = (Vec::new(), Vec::new());
    for (index, array) in arrays.into_iter().enumerate() {
        let array = plain_array(array)?;
        let (dtype, bytes) =
            (known.find(array.dtype(), index)?, array.len() * array.dtype().itemsize());
        sources.push(Source { offset: end, address: address_of(&array), bytes });
        descriptions.push((dtype, Box::from(array.shape()), array));
        // With a gap after each, no read spans two arrays.
        end += bytes as u64 + 1;
    }
    let read = |offset, buffer: &mut [u8]| {
        let source = &sources[sources.partition_point(|each| each.offset <= offset) - 1];
        // SAFETY: the arrays are contiguous, and outlive the load.
        let bytes =
            unsafe { std::slice::from_raw_parts(source.address as *const u8, source.bytes) };
        buffer.copy_from_slice(&bytes[(offset - source.offset) as usize..][..buffer.len()]);
        Ok::<_, Exception>(())
    };
    let (buffers, device) = rt.run(py, end as f64, |rt| {
        let stored = sources.iter().map(|each| Stored::new::<u8>(each.offset, each.bytes));
        Ok((rt.load_buffers(stored, packing(), read)?, default_device(rt)))
    })?;
    let tensors = buffers.into_iter().zip(descriptions).map(|(buffer, (dtype, shape, _))| Tensor {
        memory: Memory::from_buffer(buffer, device.as_ref()),
        dtype,
        shape,
    });
    Ok(tensors.collect())
}

/// An array's bytes, and their offset in the virtual file that the loader reads.
struct Source {
    offset: u64,
    address: u64,
    bytes: usize,
}

/// A row-major array in the machine's byte order. One that is so already is not copied.
fn plain_array(object: Bound<'_, PyAny>) -> PyResult<Bound<'_, PyUntypedArray>> {
    let is_plain = |array: &Bound<'_, PyUntypedArray>| {
        array.is_c_contiguous() && array.dtype().is_native_byteorder() != Some(false)
    };
    if let Ok(array) = object.cast_exact::<PyUntypedArray>()
        && is_plain(array)
    {
        return Ok(array.clone());
    }
    let arrays = object.py().import("warpline._arrays")?;
    Ok(arrays.call_method1("row_major", (object,))?.cast_into()?)
}

/// NumPy takes microseconds to name a type, so each is asked once.
#[derive(Default)]
struct KnownTypes<'py>(Vec<(Bound<'py, PyArrayDescr>, &'static Dtype)>);

impl<'py> KnownTypes<'py> {
    fn find(&mut self, descr: Bound<'py, PyArrayDescr>, index: usize) -> PyResult<&'static Dtype> {
        if let Some(known) = self.0.iter().find(|known| known.0.num() == descr.num()) {
            return Ok(known.1);
        }
        let dtype = Dtype::from_numpy(descr.getattr("name")?.extract()?).ok_or_else(|| {
            PyTypeError::new_err(format!("array {index} holds {descr}, which no tensor can"))
        })?;
        self.0.push((descr, dtype));
        Ok(dtype)
    }
}
