//! Data in the memory of another library's array, and copies of a GPU's arrays.

use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard};

use numpy::PyUntypedArray;
use numpy::npyffi::NPY_ARRAY_WRITEABLE;
use numpy::prelude::*;
use pyo3::exceptions::{PyBufferError, PyValueError};
use pyo3::prelude::*;
use warpline::access::Mode;
use warpline::device::{Device, DeviceId, Direction, Extent, Stream};
use warpline::{AnyRegion, Error, Unrecordable};

use super::interpreter;
use super::region::{Packed, Region, dtype_named};
use super::runtime::TaskRuntime;
use super::waiting::block_on_thread;
use crate::dlpack::Imported;
use crate::error::Result;

pub struct Loan {
    addresses: Range<u64>,
    is_writable: bool,
    /// What keeps the memory alive.
    owner: Py<PyAny>,
    /// Whether the owner is a NumPy array that this loan, or another of it, has made read-only.
    is_frozen: bool,
}

/// The loans whose memory tasks may still use. It is locked only under the GIL.
fn open_loans(_py: Python<'_>) -> MutexGuard<'static, Vec<Arc<Loan>>> {
    static OPEN: Mutex<Vec<Arc<Loan>>> = Mutex::new(Vec::new());
    OPEN.lock().expect("nothing panics under the lock")
}

/// NumPy's own setter would not let an array on foreign memory become writeable again.
fn swap_writeable(array: &Bound<'_, PyUntypedArray>, is_writeable: bool) -> bool {
    // SAFETY: the GIL is held, and the flag is only cleared, or put back as it was.
    let flags = unsafe { &mut (*array.as_array_ptr()).fields.flags };
    let before = *flags & NPY_ARRAY_WRITEABLE != 0;
    *flags =
        if is_writeable { *flags | NPY_ARRAY_WRITEABLE } else { *flags & !NPY_ARRAY_WRITEABLE };
    before
}

impl Loan {
    fn open(owner: &Bound<'_, PyAny>, memory: Packed, is_writable: bool) -> Result<Arc<Self>> {
        let addresses = memory.address..memory.address + memory.bytes() as u64;
        let conflicts = |other: &Arc<Self>| {
            let (start, end) = (other.addresses.start, other.addresses.end);
            (is_writable || other.is_writable)
                && start.max(addresses.start) < end.min(addresses.end)
        };
        if open_loans(owner.py()).iter().any(conflicts) {
            let message = "this memory is borrowed already: use parts of that data instead";
            return Err(PyValueError::new_err(message).into());
        }
        let py = owner.py();
        let is_frozen = owner.cast().is_ok_and(|array| swap_writeable(array, false))
            || open_loans(py).iter().any(|other| other.is_frozen && other.owner.is(owner));
        let owner = owner.clone().unbind();
        let loan = Arc::new(Self { addresses, is_writable, owner, is_frozen });
        open_loans(py).push(loan.clone());
        Ok(loan)
    }

    fn close(self: &Arc<Self>, py: Python<'_>) {
        let Some(index) = open_loans(py).iter().position(|it| Arc::ptr_eq(self, it)) else {
            return;
        };
        open_loans(py).swap_remove(index);
        let is_last = !open_loans(py).iter().any(|other| other.owner.is(&self.owner));
        if let Some(array) = self.owner.bind(py).cast().ok().filter(|_| self.is_frozen && is_last) {
            swap_writeable(array, true);
        }
    }

    /// The region that `make` gives. If there is none, the loan is over.
    fn lend(
        self: Arc<Self>,
        py: Python<'_>,
        (runtime, memory): (&TaskRuntime, Packed),
        make: impl FnOnce() -> warpline::Result<AnyRegion<'static>> + Send,
    ) -> Result<Region> {
        let region = py.detach(make).inspect_err(|_| self.close(py))?;
        Ok(Region::new(runtime, region, memory.dtype, Some(self)))
    }
}

impl Region {
    /// Refuses what the runtime would allow on a GPU's array: a write that the loan forbids, and a recording,
    /// which would keep the loan from ending.
    pub fn check_loan(&self, task: &str, writes: bool) -> Result<()> {
        match &self.loan {
            Some(loan) if writes && !loan.is_writable => {
                Err(Error::ReadOnly { task: task.into() }.into())
            }
            Some(_) if self.shared.is_recording() => {
                Err(Error::from(Unrecordable::Borrowed { task: task.into() }).into())
            }
            _ => Ok(()),
        }
    }
}

/// Data in a NumPy array's memory.
#[pyfunction]
pub fn borrow_array(
    runtime: &TaskRuntime,
    array: &Bound<'_, PyUntypedArray>,
    dtype: &str,
    size: (usize, usize),
    is_writable: bool,
) -> Result<Region> {
    runtime.0.allow_wait()?;
    let (rt, memory) = (runtime.0.get()?, Packed::of_array(array, dtype_named(dtype)?, size)?);
    let loan = Loan::open(array, memory, is_writable)?;
    if is_writable && !loan.is_frozen {
        loan.close(array.py());
        let message = "the array is read-only: borrow it with writable=False";
        return Err(PyValueError::new_err(message).into());
    }
    // SAFETY: the open loan keeps the array alive and read-only.
    let borrow = || unsafe { AnyRegion::borrow(rt, memory.memory(), is_writable) };
    loan.lend(array.py(), (runtime, memory), borrow)
}

/// A GPU's array, with its capsule and a stream that follows the work on the array's current stream.
fn import<'py>(
    runtime: &TaskRuntime,
    (array, ordinal): (&Bound<'py, PyAny>, u32),
    (rows, cols): (usize, usize),
) -> Result<(Packed, Bound<'py, PyAny>, Stream)> {
    runtime.0.allow_wait()?;
    let (rt, id) = (runtime.0.get()?, DeviceId::Cuda(ordinal));
    let stream = array.py().detach(|| {
        let own = rt.devices().into_iter().find(|device| device.id() == id);
        own.map_or_else(|| Device::cuda(ordinal as usize), Ok)?.stream()
    })?;
    let (tensor, capsule) = Imported::from_gpu(array, (stream.raw() as u64, id))?;
    let dtype = dtype_named(tensor.dtype)?;
    if tensor.row_major_len() != Some(rows.saturating_mul(cols)) {
        return Err(PyBufferError::new_err("the array is not contiguous by rows").into());
    }
    Ok((Packed { address: tensor.address, dtype, rows, cols }, capsule, stream))
}

/// Data in the memory of a GPU's array.
#[pyfunction]
pub fn adopt_array(
    runtime: &TaskRuntime,
    array: &Bound<'_, PyAny>,
    ordinal: u32,
    size: (usize, usize),
    is_writable: bool,
) -> Result<Region> {
    let (rt, (memory, capsule, stream)) =
        (runtime.0.get()?, import(runtime, (array, ordinal), size)?);
    // SAFETY: the open loan keeps the memory alive.
    let adopt = move || unsafe { AnyRegion::adopt(rt, memory.memory(), &stream) };
    Loan::open(&capsule, memory, is_writable)?.lend(array.py(), (runtime, memory), adopt)
}

/// A copy of a GPU's array. It stays on that GPU if the runtime has room there.
#[pyfunction]
pub fn copy_from_gpu(
    runtime: &TaskRuntime,
    array: &Bound<'_, PyAny>,
    ordinal: u32,
    size: (usize, usize),
) -> Result<Region> {
    let (rt, (from, _capsule, stream)) =
        (runtime.0.get()?, import(runtime, (array, ordinal), size)?);
    let region = AnyRegion::zeros(rt, from.dtype.bytes(), from.rows, from.cols)?;
    let copy = |direction, to: warpline::Memory| {
        assert!(to.cols == 1 || to.pitch == to.rows, "a new datum has no gaps");
        let extent = Extent { width: from.bytes(), runs: 1 };
        let [from, to] = [from.address, to.first as u64].map(|at| extent.packed_at(at));
        // SAFETY: both have that size, and are kept until the stream has been waited for.
        unsafe { stream.copy(direction, from, to, extent) }?;
        stream.synchronize()
    };
    let copy_anywhere = || match rt.lease(region.access(Mode::Write), &stream) {
        Ok(mut lease) => Ok(copy(Direction::Within, lease.views().memory())),
        Err(_) => rt.host(region.access(Mode::Write), |to| copy(Direction::Download, to.memory())),
    };
    if from.bytes() > 0 {
        array.py().detach(copy_anywhere)??;
    }
    Ok(Region::new(runtime, region, from.dtype, None))
}

/// Waits for the tasks on borrowed data, and leaves their results in the array. A second call does nothing.
#[pyfunction]
pub fn give_back(py: Python<'_>, region: &Region) -> Result<()> {
    region.shared.allow_wait()?;
    let Some(loan) = region.loan.clone() else { return Ok(()) };
    let owned = (region.get()?.clone(), region.shared.clone());
    let end = move || {
        // Taken whole, so that the region is dropped first.
        let owned = owned;
        let result = owned.0.give_back();
        if owned.0.is_given_back() || loan.addresses.is_empty() {
            interpreter::attach(move |py| loan.close(py));
        }
        result
    };
    Ok(block_on_thread(py, end)??)
}
