//! Between NumPy's arrays and Warpline's matrices.

use numpy::npyffi::_PyArray_GET_ITEM_DATA;
use numpy::npyffi::NPY_ORDER::{NPY_CORDER, NPY_FORTRANORDER};
use numpy::prelude::*;
use numpy::{Element, PyArray1, PyArray2, PyReadonlyArray2, PyUntypedArray};
use pyo3::prelude::*;
use warpline_linalg::{Dense, DenseRef, Layout, Scalar};

/// A matrix of NumPy's, to read.
pub struct Operand<'py, T: Element> {
    array: PyReadonlyArray2<'py, T>,
    /// Kept apart, since another thread may give the array another shape.
    shape: (usize, usize),
    layout: Layout,
    pitch: usize,
}

impl<'py, T: Element + Scalar> Operand<'py, T> {
    /// Copies the array only if neither its rows nor its columns are runs of memory in rising order.
    pub fn new(array: &Bound<'py, PyAny>) -> PyResult<Self> {
        let array = array.cast::<PyArray2<T>>()?;
        let (rows, cols) = (array.shape()[0], array.shape()[1]);
        let (down, across) = (array.strides()[0], array.strides()[1]);
        let found = pitch::<T>((cols, across), (rows, down))
            .map(|pitch| (Layout::ColumnMajor, pitch))
            .or_else(|| Some((Layout::RowMajor, pitch::<T>((rows, down), (cols, across))?)));
        match found.filter(|_| array.data().is_aligned()) {
            Some((layout, pitch)) => {
                Ok(Self { array: array.try_readonly()?, shape: (rows, cols), layout, pitch })
            }
            None => Self::new(&array.call_method1("copy", ("K",))?),
        }
    }

    pub fn view(&self) -> DenseRef<'_, T> {
        let Self { shape: (rows, cols), layout, pitch, .. } = *self;
        let (lines, len) = if layout == Layout::RowMajor { (rows, cols) } else { (cols, rows) };
        let span = if lines * len == 0 { 0 } else { (lines - 1) * pitch + len };
        // SAFETY: the array is aligned and alive, and its memory reaches from its first element to its
        // last. As with NumPy's own functions, other threads must not write to it meanwhile.
        let values = unsafe { std::slice::from_raw_parts(self.array.data(), span) };
        DenseRef::pitched(values, rows, cols, layout, pitch).expect("the span was made to fit")
    }
}

/// The elements from one line to the next, given the number and the stride in bytes of the lines and
/// of their elements. The stride along a single element means nothing.
fn pitch<T>((lines, between): (usize, isize), (len, within): (usize, isize)) -> Option<usize> {
    let size = size_of::<T>();
    if lines * len == 0 {
        return Some(len);
    }
    let between = if lines == 1 { len * size } else { usize::try_from(between).ok()? };
    let is_run = len == 1 || within == size as isize;
    (is_run && between % size == 0 && between >= len * size).then_some(between / size)
}

/// Hands the matrix's memory to NumPy.
pub fn into_array<T: Element>(py: Python<'_>, matrix: Dense<T>) -> PyResult<Bound<'_, PyAny>> {
    let shape = [matrix.rows(), matrix.cols()];
    let order = if matrix.layout() == Layout::RowMajor { NPY_CORDER } else { NPY_FORTRANORDER };
    Ok(PyArray1::from_vec(py, matrix.into_vec()).reshape_with_order(shape, order)?.into_any())
}

/// The address of the first element.
pub fn address_of(array: &Bound<'_, PyUntypedArray>) -> u64 {
    // SAFETY: the array is alive, and the GIL is held.
    unsafe { (*_PyArray_GET_ITEM_DATA(array.as_array_ptr())).data as u64 }
}
