//! Factors that stay where they were computed.

use numpy::Element;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use warpline::Place;
use warpline_linalg::{Cholesky, Dense, DenseRef, Error, Lu, Op, Scalar, Tiling, Triangle, c64};

use super::{Checks, Object, operand_error, typed_as, work};
use crate::capture;
use crate::error::{Result, with_hint};
use crate::fork::ProcessLocal;
use crate::matrix::{Operand, into_array};
use crate::runtime::{MAX_SPARE_BYTES, Runtime, name_of, run};

/// The two parts of the determinant's sign, the logarithm of its magnitude, `rcond`, and why the
/// factor gives no solutions, if it does not.
pub type Summary = ((f64, f64), f64, f64, Option<String>);

fn summary(sign: c64, logdet: f64, rcond: f64, check: Result<(), Error>) -> Summary {
    ((sign.re, sign.im), logdet, rcond, check.err().map(|error| with_hint(&error)))
}

pub fn summarise_cholesky<T: Scalar>(factor: &Cholesky<'_, T>) -> Summary {
    summary(factor.sign().to_c64(), factor.logdet(), factor.rcond(), factor.check())
}

pub fn summarise_lu<T: Scalar>(factor: &Lu<T>) -> Summary {
    summary(factor.sign().to_c64(), factor.logdet(), factor.rcond(), factor.check())
}

/// What a factor does to a matrix.
#[derive(Clone, Copy)]
pub enum Action {
    /// A solve with one triangle, or with both.
    Solve(Option<Triangle>, Op),
    MultiplyLower,
}

impl Action {
    /// From the name of the Python method, and BLAS's letter.
    pub fn new(method: &str, trans: char) -> Result<Self> {
        Ok(match method {
            "solve" => Self::Solve(None, op(trans)),
            "solve_lower" => Self::Solve(Some(Triangle::Lower), op(trans)),
            "solve_upper" => Self::Solve(Some(Triangle::Upper), op(trans)),
            "multiply_lower" => Self::MultiplyLower,
            _ => return Err(PyValueError::new_err(format!("a factor has no {method}")).into()),
        })
    }

    /// Without a `b`, it gives the inverse.
    pub fn by_cholesky<T: Scalar>(
        self,
        factor: &Cholesky<'_, T>,
        b: Option<DenseRef<'_, T>>,
    ) -> Result<Dense<T>> {
        let result = match (self, b) {
            (_, None) => factor.inverse(),
            (Self::Solve(None, op), Some(b)) => factor.solve_with(op, b),
            (Self::Solve(Some(triangle), op), Some(b)) => factor.solve_triangular(triangle, op, b),
            (Self::MultiplyLower, Some(b)) => factor.multiply_lower(b),
        };
        result.map_err(|error| operand_error(error, b))
    }

    fn by_lu<T: Scalar>(self, factor: &Lu<T>, b: Option<DenseRef<'_, T>>) -> Result<Dense<T>> {
        let result = match (self, b) {
            (_, None) => factor.inverse(),
            (Self::Solve(None, op), Some(b)) => factor.solve_with(op, b),
            (Self::Solve(Some(triangle), op), Some(b)) => factor.solve_triangular(triangle, op, b),
            (Self::MultiplyLower, _) => {
                return Err(PyValueError::new_err("LU has no multiply_lower").into());
            }
        };
        result.map_err(|error| operand_error(error, b))
    }
}

/// The operation of BLAS's letter.
pub fn op(trans: char) -> Op {
    match trans {
        'T' => Op::T,
        'C' => Op::C,
        _ => Op::N,
    }
}

/// The factors by Cholesky or by LU, as the checks say.
#[pyfunction]
pub fn factor(rt: &Runtime, a: &Object<'_>, checks: Checks) -> Result<(Factor, Summary)> {
    let (py, solver) = (a.py(), checks.solver());
    let (kept, summary): (Box<dyn AnyFactor>, _) = typed_as!(a, T => {
        let a = Operand::<T>::new(a)?;
        let (a, n) = (a.view(), a.view().rows());
        let (kept, summary) = rt.run(py, work(a, n), |rt| {
            Ok(if checks.is_definite == Some(true) {
                let factor = solver.factor(rt, a)?;
                let summary = summarise_cholesky(&factor);
                (Kept::Cholesky(factor), summary)
            } else {
                let factor = solver.lu(rt, a)?;
                let summary = summarise_lu(&factor);
                (Kept::Lu(Box::new(factor), n), summary)
            })
        })?;
        (Box::new(kept) as Box<dyn AnyFactor>, summary)
    });
    Ok((Factor(ProcessLocal::new(kept), ProcessLocal::new(Release(rt.get()?.clone()))), summary))
}

/// Factors in the tiles of a runtime.
#[pyclass(frozen, module = "warpline._core")]
pub struct Factor(ProcessLocal<Box<dyn AnyFactor>>, #[expect(dead_code)] ProcessLocal<Release>);

/// Gives the device memory back, once the tiles before it have been dropped.
struct Release(warpline::Runtime);

impl Drop for Release {
    fn drop(&mut self) {
        if !capture::is_open() {
            self.0.release_spare(MAX_SPARE_BYTES);
        }
    }
}

#[pymethods]
impl Factor {
    /// Without a `b`, it gives the inverse.
    fn apply<'py>(
        &self,
        py: Python<'py>,
        method: &str,
        trans: char,
        b: Option<&Object<'py>>,
    ) -> Result<Object<'py>> {
        self.0.get()?.apply(py, Action::new(method, trans)?, b)
    }

    /// Copies of `L` and, for LU, of `U`.
    fn triangles<'py>(&self, py: Python<'py>) -> Result<Vec<Object<'py>>> {
        self.0.get()?.triangles(py)
    }

    fn device(&self) -> Result<String> {
        let (rt, _, Tiling { place, spread, .. }) = self.0.get()?.placement();
        let Place::Device(first) = place else { return Ok(name_of([])) };
        Ok(name_of(rt.devices().iter().skip(first).take(spread)))
    }
}

enum Kept<T: 'static> {
    Cholesky(Cholesky<'static, T>),
    /// With the order of the matrix.
    Lu(Box<Lu<T>>, usize),
}

/// [`Kept`] for any type.
trait AnyFactor: Send + Sync {
    fn apply<'py>(
        &self,
        py: Python<'py>,
        action: Action,
        b: Option<&Object<'py>>,
    ) -> Result<Object<'py>>;
    fn triangles<'py>(&self, py: Python<'py>) -> Result<Vec<Object<'py>>>;
    /// The runtime, the order of the matrix and its tiling.
    fn placement(&self) -> (&warpline::Runtime, usize, Tiling);
}

impl<T: Scalar + Element> AnyFactor for Kept<T> {
    fn apply<'py>(
        &self,
        py: Python<'py>,
        action: Action,
        b: Option<&Object<'py>>,
    ) -> Result<Object<'py>> {
        let (b, (rt, n, _)) = (b.map(Operand::<T>::new).transpose()?, self.placement());
        let b = b.as_ref().map(Operand::view);
        let x = run(py, rt, b.map_or((n as f64).powi(3), |b| work(b, n)), || match self {
            Self::Cholesky(factor) => action.by_cholesky(factor, b),
            Self::Lu(factor, _) => action.by_lu(factor, b),
        })?;
        Ok(into_array(py, x)?)
    }

    fn triangles<'py>(&self, py: Python<'py>) -> Result<Vec<Object<'py>>> {
        let triangles = py.detach(|| match self {
            Self::Cholesky(factor) => factor.to_dense().map(|lower| vec![lower]),
            Self::Lu(factor, _) => factor.to_dense().map(|(lower, upper)| vec![lower, upper]),
        })?;
        Ok(triangles.into_iter().map(|each| into_array(py, each)).collect::<PyResult<_>>()?)
    }

    fn placement(&self) -> (&warpline::Runtime, usize, Tiling) {
        match self {
            Self::Cholesky(factor) => {
                let lower = factor.lower();
                (lower.runtime(), lower.rows(), lower.tiling())
            }
            Self::Lu(factor, n) => (factor.runtime(), *n, factor.tiling()),
        }
    }
}
