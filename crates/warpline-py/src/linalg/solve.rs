//! Solutions, inverses and determinants, each in one call.

use numpy::prelude::*;
use numpy::{Element, PyArray1, PyArray2, PyArrayDyn};
use pyo3::prelude::*;
use warpline_linalg::{Dense, DenseRef, Error, Layout, Method, Scalar, Solution, Solver, c64};

use super::factor::{Summary, summarise_cholesky, summarise_lu};
use super::{Checks, Object, operand_error, typed_as, work};
use crate::error::Result;
use crate::matrix::{Operand, into_array};
use crate::runtime::Runtime;

type Solve<T> =
    fn(Solver, &warpline::Runtime, DenseRef<T>, DenseRef<T>) -> Result<Solution<T>, Error>;

/// The solution of `a x = b`. Mixed precision takes `float64` or `complex128`.
#[pyfunction]
pub fn solve<'py>(
    rt: &Runtime,
    a: &Object<'py>,
    b: &Object<'py>,
    checks: Checks,
    is_mixed: bool,
) -> Result<Object<'py>> {
    if !is_mixed {
        typed_as!(a, T => solve_by::<T>(rt, a, b, checks, Solver::solve))
    } else if a.is_instance_of::<PyArray2<f64>>() {
        solve_by::<f64>(rt, a, b, checks, Solver::solve_mixed)
    } else {
        solve_by::<c64>(rt, a, b, checks, Solver::solve_mixed)
    }
}

fn solve_by<'py, T: Scalar + Element>(
    rt: &Runtime,
    a: &Object<'py>,
    b: &Object<'py>,
    checks: Checks,
    solve: Solve<T>,
) -> Result<Object<'py>> {
    let (py, a, b) = (a.py(), Operand::new(a)?, Operand::new(b)?);
    let (a, b) = (a.view(), b.view());
    let job =
        |rt: &_| solve(checks.solver(), rt, a, b).map_err(|error| operand_error(error, Some(b)));
    Ok(into_array(py, rt.run(py, work(a, a.cols() + b.cols()), job)?.x)?)
}

/// The solution, or without a `b` the inverse, if the arguments make a small and clear case of one.
#[pyfunction]
pub fn solve_small<'py>(a: &Object<'py>, b: Option<&Object<'py>>) -> Option<Object<'py>> {
    small_as::<f64>(a, b).or_else(|| small_as::<c64>(a, b))
}

fn small_as<'py, T: Scalar + Element>(
    a: &Object<'py>,
    b: Option<&Object<'py>>,
) -> Option<Object<'py>> {
    const MAX_SIDE: usize = 256;
    let small = |array: &Object<'py>| {
        let array = array.cast_exact::<PyArrayDyn<T>>().ok()?;
        let (rows, cols) = match *array.shape() {
            [rows] => (rows, 1),
            [rows, cols] => (rows, cols),
            _ => return None,
        };
        let layout = if array.is_c_contiguous() { Layout::RowMajor } else { Layout::ColumnMajor };
        (rows.max(cols) <= MAX_SIDE && array.is_aligned()).then_some(())?;
        // SAFETY: the GIL is held throughout.
        let values = unsafe { array.as_slice() }.ok()?;
        Dense::new(values.to_vec(), rows, cols, layout).ok().zip(Some(array.ndim()))
    };
    let (matrix, _) = small(a).filter(|(_, axes)| *axes == 2)?;
    let b = b.map_or(Some(None), |b| small(b).map(Some))?;
    let x = warpline_linalg::solve_small(matrix.view(), b.as_ref().map(|(b, _)| b.view()))?;
    match b {
        Some((_, 1)) => Some(PyArray1::from_slice(a.py(), x.as_slice()).into_any()),
        _ => into_array(a.py(), x).ok(),
    }
}

/// The inverse.
#[pyfunction]
pub fn inverse<'py>(rt: &Runtime, a: &Object<'py>, checks: Checks) -> Result<Object<'py>> {
    typed_as!(a, T => {
        let (py, a) = (a.py(), Operand::<T>::new(a)?);
        let a = a.view();
        let job = |rt: &_| Ok(checks.solver().inverse(rt, a)?.x);
        Ok(into_array(py, rt.run(py, work(a, 2 * a.cols()), job)?)?)
    })
}

/// The determinant, from a factor that is not kept.
#[pyfunction]
pub fn determinant(rt: &Runtime, a: &Object<'_>, checks: Checks) -> Result<Summary> {
    typed_as!(a, T => {
        let (py, a) = (a.py(), Operand::<T>::new(a)?);
        let a = a.view();
        rt.run(py, work(a, a.cols()), |rt| Ok(summarise(rt, a, checks)?))
    })
}

fn summarise<T: Scalar>(
    rt: &warpline::Runtime,
    a: DenseRef<'_, T>,
    checks: Checks,
) -> Result<Summary, Error> {
    use Error::{Asymmetry, NotHermitian, NotPositiveDefinite, NotSymmetric};
    let (solver, may_use_lu) = (checks.solver(), checks.is_definite.is_none());
    if solver.first_method(a) == Method::Cholesky {
        match solver.factor(rt, a) {
            Err(NotSymmetric { .. } | NotHermitian { .. } | NotPositiveDefinite { .. })
                if may_use_lu => {}
            Err(error) => return Err(error),
            Ok(factor) => match factor.check() {
                Err(Asymmetry { .. }) if may_use_lu => {}
                // LU reads both triangles. A change below 1 leaves the determinant positive.
                Err(Asymmetry { change, .. }) if factor.logdet().is_nan() && change < 0.5 => {}
                _ => return Ok(summarise_cholesky(&factor)),
            },
        }
    }
    Ok(summarise_lu(&solver.lu(rt, a)?))
}
