//! Copies in another type, layout or order of rows, made on all cores.

use std::sync::{Mutex, PoisonError};

use pyo3::prelude::*;
use warpline_linalg::{Dense, DenseRef, Error, Layout, Scalar, c64};

use super::{Object, typed_as, work};
use crate::error::Result;
use crate::matrix::{Operand, into_array};
use crate::runtime::Runtime;

/// The elements that one task copies.
const ELEMENTS_PER_TASK: usize = 1 << 18;

/// A `float32` matrix in `float64`.
#[pyfunction]
pub fn widen<'py>(rt: &Runtime, a: &Object<'py>) -> Result<Object<'py>> {
    let (py, a) = (a.py(), Operand::<f32>::new(a)?);
    let a = a.view();
    Ok(into_array(py, rt.run(py, work(a, 1), |rt| Ok(a.widen(rt)?))?)?)
}

/// [`copy`] to the type of the matrix `like`, in the layout of `a` unless it is to be `by_rows`.
#[pyfunction]
pub fn convert<'py>(
    rt: &Runtime,
    a: &Object<'py>,
    like: &Object<'py>,
    by_rows: bool,
) -> Result<(Object<'py>, Object<'py>)> {
    typed_as!(a, S => {
        let (py, a) = (a.py(), Operand::<S>::new(a)?);
        let a = a.view();
        let layout = if by_rows { Layout::RowMajor } else { a.layout() };
        typed_as!(like, T => {
            let (copy, sizes) = rt.run(py, work(a, 1), |rt| Ok(copy::<S, T>(rt, a, None, layout)?))?;
            Ok((into_array(py, copy)?, numpy::PyArray1::from_vec(py, sizes).into_any()))
        })
    })
}

/// A copy with the rows in this order, and the size of each column of `from`: its largest real or
/// imaginary part, where NaN counts as infinite.
pub fn copy<S: Scalar, T: Scalar>(
    rt: &warpline::Runtime,
    from: DenseRef<'_, S>,
    order: Option<&[usize]>,
    layout: Layout,
) -> Result<(Dense<T>, Vec<f64>), Error> {
    let mut to = Dense::zeros(from.rows(), from.cols(), layout)?;
    let (sizes, by_rows) = (Mutex::new(vec![0f64; from.cols()]), layout == Layout::RowMajor);
    let len = if by_rows { from.cols() } else { from.rows() }.max(1);
    let lines = ELEMENTS_PER_TASK.div_ceil(len);
    let fill = |first: usize, chunk: &mut [T]| {
        let mut own = vec![0f64; if by_rows { len } else { chunk.len() / len }];
        for (line, values) in chunk.chunks_mut(len).enumerate() {
            for (within, to) in values.iter_mut().enumerate() {
                let (row, col, size) = match by_rows {
                    true => (first + line, within, &mut own[within]),
                    false => (within, first + line, &mut own[line]),
                };
                let value = from[(order.map_or(row, |order| order[row]), col)].to_c64();
                (*to, *size) = (T::from_c64(value), size.max(largest_part(value)));
            }
        }
        let mut sizes = sizes.lock().unwrap_or_else(PoisonError::into_inner);
        let sizes = &mut sizes[if by_rows { 0 } else { first }..];
        sizes.iter_mut().zip(own).for_each(|(size, own)| *size = size.max(own));
    };
    let (fill, chunks) = (&fill, to.as_mut_slice().chunks_mut(lines * len).enumerate());
    let jobs = chunks.map(|(index, chunk)| Box::new(move || fill(index * lines, chunk)) as Job<'_>);
    run_all(rt, jobs.collect())?;
    Ok((to, sizes.into_inner().unwrap_or_else(PoisonError::into_inner)))
}

#[inline]
fn largest_part(value: c64) -> f64 {
    if value.is_nan() { f64::INFINITY } else { value.re.abs().max(value.im.abs()) }
}

type Job<'a> = Box<dyn FnOnce() + Send + 'a>;

/// Not generic, so that the sixteen pairs of types share the code of one task.
fn run_all(rt: &warpline::Runtime, jobs: Vec<Job<'_>>) -> Result<(), Error> {
    rt.scope(|scope| {
        for job in jobs {
            scope.task(()).name("copy").cpu(move |()| job()).submit()?;
        }
        Ok(())
    })
}
