//! Where the matrices of a NumPy array or of a GPU's array lie.

use numpy::PyUntypedArray;
use numpy::prelude::*;
use pyo3::exceptions::{PyBufferError, PyTypeError};
use pyo3::prelude::*;
use warpline::device::{DeviceId, Stream};
use warpline::{Place, Region, Scope};
use warpline_linalg::{DenseMut, DenseRef, Error, Layout, Scalar, Stack};

use super::Object;
use crate::dlpack::Imported;
use crate::error::Result;
use crate::matrix::address_of;

/// Matrices that follow each other, whose lines are `pitch` elements apart.
#[derive(Clone, Copy)]
pub struct Operand {
    address: u64,
    /// NumPy's name for the type.
    pub dtype: &'static str,
    count: usize,
    lines: usize,
    len: usize,
    pitch: usize,
    layout: Layout,
    is_on_device: bool,
    is_output: bool,
}

impl Operand {
    /// Also returns what keeps the memory alive. A GPU's array is ordered before `stream`.
    pub fn new<'py>(
        array: &Object<'py>,
        is_output: bool,
        stream: &mut dyn FnMut() -> Result<(u64, DeviceId)>,
    ) -> Result<(Self, Object<'py>)> {
        let Ok(on_host) = array.cast::<PyUntypedArray>() else {
            return Self::on_device(array, is_output, stream()?);
        };
        let (dtype, size) = (on_host.dtype(), on_host.dtype().itemsize() as isize);
        let name = match (dtype.kind(), size, dtype.is_native_byteorder()) {
            (b'f', 4, Some(true)) => "float32",
            (b'f', 8, Some(true)) => "float64",
            (b'c', 8, Some(true)) => "complex64",
            (b'c', 16, Some(true)) => "complex128",
            _ => return Err(PyTypeError::new_err(format!("cannot compute in {dtype}")).into()),
        };
        let strides = on_host
            .strides()
            .iter()
            .map(|&bytes| if bytes % size == 0 { (bytes / size) as i64 } else { -1 });
        let axes = Vec::from_iter(on_host.shape().iter().copied().zip(strides));
        let found = Self::of_axes(address_of(on_host), name, &axes, (false, is_output));
        match found.filter(|_| on_host.is_aligned() && (!is_output || on_host.is_c_contiguous())) {
            Some(operand) => Ok((operand, array.clone())),
            None if is_output => Err(PyBufferError::new_err("an output must be contiguous").into()),
            None => Self::new(&array.call_method1("copy", ("C",))?, false, stream),
        }
    }

    fn on_device<'py>(
        array: &Object<'py>,
        is_output: bool,
        stream: (u64, DeviceId),
    ) -> Result<(Self, Object<'py>)> {
        let (Imported { address, dtype, bytes, axes }, capsule) =
            Imported::from_gpu(array, stream)?;
        let found = Self::of_axes(address, dtype, &axes, (true, is_output))
            .filter(|found| found.pitch == found.len && address.is_multiple_of(bytes));
        let refuse = || PyBufferError::new_err("the array is not contiguous by rows or by columns");
        Ok((found.ok_or_else(refuse)?, capsule))
    }

    /// From the length and the stride of each axis. A single axis is a column.
    fn of_axes(
        address: u64,
        dtype: &'static str,
        axes: &[(usize, i64)],
        (is_on_device, is_output): (bool, bool),
    ) -> Option<Self> {
        let (outer, down, across) = match *axes {
            [ref outer @ .., down, across] => (outer, down, across),
            [down] => (&[][..], down, (1, 1)),
            [] => return None,
        };
        let count = outer.iter().map(|axis| axis.0).product::<usize>();
        let arranged = |(layout, between, (len, within)): (Layout, (usize, i64), (usize, i64))| {
            // The stride along a single element means nothing.
            let mut slower =
                outer.iter().chain([&between]).rev().filter(|axis| axis.0 != 1).peekable();
            let is_empty = count * between.0 * len == 0;
            let pitch = slower
                .peek()
                .filter(|_| !is_empty)
                .map_or(Ok(len), |axis| axis.1.try_into())
                .ok()?;
            let follow = slower.try_fold(pitch as i64, |next, &(len, stride)| {
                (stride == next).then(|| next * len as i64)
            });
            let is_valid =
                is_empty || pitch >= len && (len == 1 || within == 1) && follow.is_some();
            is_valid.then_some(Self {
                address,
                dtype,
                count,
                lines: between.0,
                len,
                pitch,
                layout,
                is_on_device,
                is_output,
            })
        };
        // Long lines are better than many.
        let mut both = [(Layout::RowMajor, down, across), (Layout::ColumnMajor, across, down)];
        both.rotate_left(usize::from(across.0 == 1));
        both.into_iter().find_map(arranged)
    }

    pub fn elements(self) -> usize {
        self.count * self.lines * self.len
    }

    /// The shorter side of a matrix.
    pub fn side(self) -> usize {
        self.lines.min(self.len)
    }

    /// Also returns the region, if it is adopted.
    ///
    /// # Safety
    ///
    /// The elements are `T`. They stay alive until the scope has ended and an adopted region has been
    /// leased back, and no other operand overlaps an output. A GPU's operand has its `stream`.
    pub unsafe fn stack<'s, T: Scalar>(
        self,
        scope: &'s Scope<'s, '_>,
        stream: Option<&Stream>,
    ) -> Result<(Stack<'s, T>, Option<Region<'static, T>>), Error> {
        let Self { count, len, pitch, layout, .. } = self;
        let (first, lines) = (self.address as *mut T, count * self.lines);
        if let Some(stream) = stream.filter(|_| self.is_on_device) {
            // SAFETY: the caller's promise.
            let region = unsafe { scope.runtime().adopt_region(first, len, lines, stream) }?;
            return Ok((
                Stack::new(region.clone(), count, layout, Place::Device(0))?,
                Some(region),
            ));
        }
        let (first, span) = match lines * len {
            0 => (std::ptr::dangling_mut(), 0),
            _ => (first, (lines - 1) * pitch + len),
        };
        let (rows, cols) = if layout == Layout::RowMajor { (lines, len) } else { (len, lines) };
        let stack = if self.is_output {
            // SAFETY: the caller's promise, and the array reaches from its first element to its last.
            let values = unsafe { std::slice::from_raw_parts_mut(first, span) };
            let all = DenseMut::pitched(values, rows, cols, layout, pitch).expect("the span fits");
            Stack::borrow_mut(scope, all, count)
        } else {
            // SAFETY: the same. As with NumPy's own functions, other threads must not write to it.
            let values = unsafe { std::slice::from_raw_parts(first, span) };
            let all = DenseRef::pitched(values, rows, cols, layout, pitch).expect("the span fits");
            Stack::borrow(scope, all, count)
        };
        Ok((stack?, None))
    }
}
