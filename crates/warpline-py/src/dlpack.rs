//! Exchanging tensors with other libraries, as DLPack capsules.
//!
//! A consumer renames the capsule, and calls the deleter when it is done: on any thread, with the
//! GIL or without, perhaps after Python has ended. So an export holds no Python object.

use std::ffi::{CStr, c_void};
use std::ptr::null_mut;
use std::sync::Arc;

use dlpk::sys::{
    DLDevice, DLDeviceType, DLManagedTensor, DLManagedTensorVersioned,
    DLPACK_FLAG_BITMASK_IS_COPIED, DLPACK_MAJOR_VERSION, DLPACK_MINOR_VERSION, DLPackVersion,
    DLTensor,
};
use pyo3::exceptions::{PyBufferError, PyTypeError};
use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::{IntoPyDict, PyCapsule};
use warpline::device::{Device, DeviceId};

use crate::dtype::Dtype;
use crate::error::Result;
use crate::memory::Memory;

pub const CPU: DLDevice = DLDevice { device_type: DLDeviceType::kDLCPU, device_id: 0 };

/// A contiguous, row-major tensor.
#[derive(Clone, Copy)]
pub struct TensorView<'a> {
    pub memory: &'a Arc<Memory>,
    pub dtype: &'a Dtype,
    pub shape: &'a [usize],
}

/// A simulated device's memory is the host's.
pub fn device_of(memory: &Memory) -> Result<DLDevice> {
    Ok(match memory.locate()?.1.map(Device::id) {
        Some(DeviceId::Cuda(ordinal)) => {
            DLDevice { device_type: DLDeviceType::kDLCUDA, device_id: ordinal as i32 }
        }
        _ => CPU,
    })
}

/// The capsule of DLPack before 1.0, which every consumer takes.
pub fn legacy<'py>(py: Python<'py>, tensor: TensorView<'_>) -> Result<Bound<'py, PyAny>> {
    export(py, tensor, |dl_tensor| DLManagedTensor {
        dl_tensor,
        manager_ctx: null_mut(),
        deleter: Some(delete),
    })
}

pub fn versioned<'py>(
    py: Python<'py>,
    tensor: TensorView<'_>,
    is_copy: bool,
) -> Result<Bound<'py, PyAny>> {
    export(py, tensor, |dl_tensor| DLManagedTensorVersioned {
        version: DLPackVersion { major: DLPACK_MAJOR_VERSION, minor: DLPACK_MINOR_VERSION },
        manager_ctx: null_mut(),
        deleter: Some(delete),
        flags: if is_copy { DLPACK_FLAG_BITMASK_IS_COPIED } else { 0 },
        dl_tensor,
    })
}

trait Managed {
    /// The name of a capsule that has not been consumed.
    const NAME: &CStr;
}

impl Managed for DLManagedTensor {
    const NAME: &CStr = c"dltensor";
}

impl Managed for DLManagedTensorVersioned {
    const NAME: &CStr = c"dltensor_versioned";
}

/// What a capsule owns. `managed` is first, so the consumer's pointer to it also points to the
/// whole.
#[repr(C)]
struct Export<M> {
    managed: M,
    shape_and_strides: Vec<i64>,
    memory: Arc<Memory>,
}

fn export<'py, M: Managed>(
    py: Python<'py>,
    tensor: TensorView<'_>,
    manage: impl FnOnce(DLTensor) -> M,
) -> Result<Bound<'py, PyAny>> {
    let too_large =
        || PyBufferError::new_err("the tensor's shape is more than DLPack can describe");
    let (memory, axes) = (tensor.memory.clone(), tensor.shape.len());
    let mut shape_and_strides = shape_and_strides(tensor.shape).ok_or_else(too_large)?;
    let shape = shape_and_strides.as_mut_ptr();
    let managed = manage(DLTensor {
        data: memory.locate()?.0 as *mut c_void,
        device: device_of(&memory)?,
        ndim: axes.try_into().map_err(|_| too_large())?,
        dtype: tensor.dtype.dlpack,
        shape,
        strides: shape.wrapping_add(axes),
        byte_offset: 0,
    });
    let owned = Box::into_raw(Box::new(Export { managed, shape_and_strides, memory })).cast::<M>();
    // SAFETY: the GIL is held, the name is static, and the export is ours unless a capsule has it.
    unsafe {
        let capsule = ffi::PyCapsule_New(owned.cast(), M::NAME.as_ptr(), Some(drop_capsule::<M>));
        Ok(Bound::from_owned_ptr_or_err(py, capsule).inspect_err(|_| delete(owned))?)
    }
}

/// The shape of a row-major tensor, followed by its strides.
fn shape_and_strides(shape: &[usize]) -> Option<Vec<i64>> {
    let (mut both, mut stride) = (vec![0; 2 * shape.len()], 1i64);
    for (axis, &len) in shape.iter().enumerate().rev() {
        (both[axis], both[shape.len() + axis]) = (len.try_into().ok()?, stride);
        stride = stride.checked_mul(both[axis].max(1))?;
    }
    Some(both)
}

/// # Safety
///
/// `managed` is from [`export`], and this is its last use.
unsafe extern "C" fn delete<M>(managed: *mut M) {
    // SAFETY: the caller's promise.
    drop(unsafe { Box::from_raw(managed.cast::<Export<M>>()) });
}

/// # Safety
///
/// `capsule` is from [`export`], and Python is destroying it.
unsafe extern "C" fn drop_capsule<M: Managed>(capsule: *mut ffi::PyObject) {
    // SAFETY: a capsule that still has its name has not been consumed, and so owns the export.
    unsafe {
        if ffi::PyCapsule_IsValid(capsule, M::NAME.as_ptr()) != 0 {
            delete(ffi::PyCapsule_GetPointer(capsule, M::NAME.as_ptr()).cast::<M>());
        }
    }
}

/// Another library's array on a GPU.
pub struct Imported {
    pub address: u64,
    /// NumPy's name for the type.
    pub dtype: &'static str,
    /// The size of an element.
    pub bytes: u64,
    /// The length and the stride of each axis.
    pub axes: Vec<(usize, i64)>,
}

impl Imported {
    /// Orders the array before a stream of its device. The capsule keeps the memory alive.
    pub fn from_gpu<'py>(
        array: &Bound<'py, PyAny>,
        (stream, device): (u64, DeviceId),
    ) -> Result<(Self, Bound<'py, PyAny>)> {
        let options = [("stream", stream)].into_py_dict(array.py())?;
        let capsule = array.call_method("__dlpack__", (), Some(&options))?;
        let managed =
            capsule.cast::<PyCapsule>().map_err(PyErr::from)?.pointer_checked(Some(c"dltensor"))?;
        // SAFETY: a capsule of that name holds this, and it is valid until the capsule is dropped.
        let tensor = unsafe { &managed.cast::<DLManagedTensor>().as_ref().dl_tensor };
        let (mut axes, mut packed) = (vec![(0, 0); tensor.ndim as usize], 1);
        for (axis, to) in axes.iter_mut().enumerate().rev() {
            // SAFETY: there is a length for each axis, and a stride unless the tensor is row-major.
            let (len, stride) = unsafe {
                (
                    *tensor.shape.add(axis),
                    if tensor.strides.is_null() { packed } else { *tensor.strides.add(axis) },
                )
            };
            (*to, packed) = ((len as usize, stride), packed * len);
        }
        let is_cuda = matches!(
            tensor.device.device_type,
            DLDeviceType::kDLCUDA | DLDeviceType::kDLCUDAManaged
        );
        if !is_cuda || device != DeviceId::Cuda(tensor.device.device_id as u32) {
            return Err(PyTypeError::new_err(format!("an array is not on {device}")).into());
        }
        let dtype = Dtype::from_dlpack(tensor.dtype).map_or("an unknown type", |dtype| dtype.name);
        let address = tensor.data as u64 + tensor.byte_offset;
        Ok((Self { address, dtype, bytes: u64::from(tensor.dtype.bits / 8), axes }, capsule))
    }

    /// The number of elements, if they follow each other by rows.
    pub fn row_major_len(&self) -> Option<usize> {
        if self.axes.iter().any(|axis| axis.0 == 0) {
            return Some(0);
        }
        self.axes.iter().rev().try_fold(1, |before: usize, &(len, stride)| {
            before.checked_mul(len).filter(|_| len == 1 || stride == before as i64)
        })
    }
}
