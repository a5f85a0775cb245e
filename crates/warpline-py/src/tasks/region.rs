//! The data of tasks. A row-major array is the region of its transpose, and Python keeps its shape.

use std::sync::Arc;

use numpy::PyUntypedArray;
use numpy::prelude::*;
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use warpline::access::{AnyView, Mode};
use warpline::{AnyRegion, Memory, Submitter};

use super::loan::Loan;
use super::runtime::{Shared, TaskRuntime, in_this_process};
use super::submit::submit;
use super::waiting::block_on;
use crate::dtype::Dtype;
use crate::error::Result;
use crate::fork::ProcessLocal;
use crate::matrix::address_of;

/// A datum, or a part of one.
#[pyclass(frozen, module = "warpline._core")]
pub struct Region {
    region: ProcessLocal<AnyRegion<'static>>,
    pub dtype: &'static Dtype,
    /// The rows of the whole datum.
    pitch: usize,
    pub loan: Option<Arc<Loan>>,
    pub shared: Arc<Shared>,
}

pub fn dtype_named(name: &str) -> Result<&'static Dtype> {
    let refuse = || PyTypeError::new_err(format!("tasks cannot use elements of type {name}"));
    Ok(Dtype::from_numpy(name).ok_or_else(refuse)?)
}

/// Elements with no gaps, in a form that other threads can take.
#[derive(Clone, Copy)]
pub struct Packed {
    pub address: u64,
    pub dtype: &'static Dtype,
    pub rows: usize,
    pub cols: usize,
}

impl Packed {
    pub fn of_array(
        array: &Bound<'_, PyUntypedArray>,
        dtype: &'static Dtype,
        (rows, cols): (usize, usize),
    ) -> Result<Self> {
        let fits = array.dtype().itemsize() == dtype.bytes()
            && rows.checked_mul(cols) == Some(array.len());
        if !(fits && array.is_c_contiguous()) {
            return Err(PyValueError::new_err("the array is not the contiguous data").into());
        }
        Ok(Self { address: address_of(array), dtype, rows, cols })
    }

    pub fn bytes(self) -> usize {
        self.rows * self.cols * self.dtype.bytes()
    }

    pub fn memory(self) -> Memory {
        let Self { address, dtype, rows, cols } = self;
        Memory { first: address as *mut u8, element_size: dtype.bytes(), rows, cols, pitch: rows }
    }
}

impl Region {
    pub fn new(
        runtime: &TaskRuntime,
        region: AnyRegion<'static>,
        dtype: &'static Dtype,
        loan: Option<Arc<Loan>>,
    ) -> Self {
        let (pitch, shared) = (region.rows(), runtime.0.clone());
        Self { region: ProcessLocal::new(region), dtype, pitch, loan, shared }
    }

    pub fn get(&self) -> Result<&AnyRegion<'static>> {
        in_this_process(&self.region)
    }

    /// Whether the elements follow each other in the whole datum.
    pub fn is_contiguous(&self) -> Result<bool> {
        self.get().map(|own| own.cols() <= 1 || own.rows() == self.pitch || own.rows() == 0)
    }

    fn with(&self, part: AnyRegion<'static>) -> Self {
        let (loan, shared) = (self.loan.clone(), self.shared.clone());
        Self { region: ProcessLocal::new(part), loan, shared, ..*self }
    }

    fn counterpart(&self, array: &Bound<'_, PyUntypedArray>) -> Result<Packed> {
        Packed::of_array(array, self.dtype, self.size()?)
    }
}

#[pymethods]
impl Region {
    #[staticmethod]
    fn zeros(runtime: &TaskRuntime, dtype: &str, size: (usize, usize)) -> Result<Self> {
        let dtype = dtype_named(dtype)?;
        let region = AnyRegion::zeros(runtime.0.get()?, dtype.bytes(), size.0, size.1)?;
        Ok(Self::new(runtime, region, dtype, None))
    }

    #[staticmethod]
    fn copy_of(
        runtime: &TaskRuntime,
        array: &Bound<'_, PyUntypedArray>,
        dtype: &str,
        size: (usize, usize),
    ) -> Result<Self> {
        /// Getting the GIL back from a body can take longer than copying this much.
        const SMALL: usize = 1 << 20;
        let (from, rt) = (Packed::of_array(array, dtype_named(dtype)?, size)?, runtime.0.get()?);
        // SAFETY: the array has these elements, and outlives the call.
        let copy = || unsafe { AnyRegion::copy_of(rt, from.memory()) };
        let region = if from.bytes() < SMALL { copy() } else { array.py().detach(copy) }?;
        Ok(Self::new(runtime, region, from.dtype, None))
    }

    fn dtype(&self) -> &'static str {
        self.dtype.name
    }

    fn element_size(&self) -> usize {
        self.dtype.bytes()
    }

    /// The rows and the columns.
    fn size(&self) -> Result<(usize, usize)> {
        self.get().map(|region| (region.rows(), region.cols()))
    }

    fn part(&self, rows: (usize, usize), cols: (usize, usize)) -> Result<Self> {
        Ok(self.with(self.get()?.part(rows.0..rows.1, cols.0..cols.1)?))
    }

    /// Waits for the elements, and copies them to an array that nothing else uses.
    fn read(&self, array: Bound<'_, PyUntypedArray>) -> Result<()> {
        let (py, to, array) = (array.py(), self.counterpart(&array)?, array.unbind());
        let copy = move |view: AnyView<'_>| {
            // SAFETY: this closure keeps the array alive, even if its caller is interrupted.
            (unsafe { to.memory().copy_from(view.memory()) }, array)
        };
        let copied = self.shared.get()?.host_async(self.get()?.access(Mode::Read), copy);
        Ok(block_on(py, copied)??.0?)
    }

    /// Submits a task that copies from an array that nothing else uses.
    fn write(&self, array: Bound<'_, PyUntypedArray>) -> Result<()> {
        const NAME: &str = "assign";
        let (py, rt) = (array.py(), self.shared.get()?);
        let from = self.counterpart(&array)?;
        let (array, access) = (Arc::new(array.unbind()), self.get()?.access(Mode::Write));
        self.check_loan(NAME, true)?;
        submit(py, &self.shared, || {
            let array = array.clone();
            let copy = move |view: AnyView<'_>| {
                let _alive = &array;
                // SAFETY: this closure keeps the array alive, and the task may write the view.
                unsafe { view.memory().copy_from(from.memory()) }
            };
            Submitter::task(rt, access).name(NAME).cpu(copy).try_submit()
        })
    }
}
