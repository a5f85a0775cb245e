//! The solver's calls. All matrices of a call have two axes and one type, `float32` or `float64`.

use numpy::{Element, PyArray2};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use warpline::Place;
use warpline_linalg::{
    Cholesky, CholeskyOptions, DenseRef, Error, Matrix, Real, Solution, Solver, Tiling,
};

use crate::error::{Exception, Result, with_hint};
use crate::fork::ProcessLocal;
use crate::matrix::{Operand, into_array};
use crate::runtime::{Runtime, name_of, run};

type Object<'py> = Bound<'py, PyAny>;

/// The ε of the check for symmetry, or `None` for no check, and whether a singular matrix is allowed.
type Check = (Option<f64>, bool);

/// A factor's log-determinant, its `rcond`, and why it gives no solutions, if it does not.
type FactorInfo = (f64, f64, Option<String>);

/// Evaluates `body` with `T` as the type of the array's elements.
macro_rules! typed_as {
    ($array:expr, $T:ident => $body:expr) => {
        if $array.is_instance_of::<PyArray2<f32>>() {
            type $T = f32;
            $body
        } else {
            type $T = f64;
            $body
        }
    };
}

fn solver((epsilon, allows_singular): Check) -> Solver {
    let options = CholeskyOptions::new();
    let options = epsilon.map_or(options.assume_symmetric(), |each| options.epsilon(each));
    Solver::new().checks(if allows_singular { options.allow_singular() } else { options })
}

fn factor_info<T: Real>(factor: &Cholesky<'_, T>) -> FactorInfo {
    (factor.logdet(), factor.rcond(), factor.check().err().map(|error| with_hint(&error)))
}

/// About the operations of a product with an `a` of this shape, or of a factorisation.
fn work<T>(a: DenseRef<'_, T>, cols: usize) -> f64 {
    a.rows() as f64 * a.cols() as f64 * cols as f64
}

fn operand_error<T: Real>(error: Error, b: DenseRef<'_, T>) -> Exception {
    Exception::from_linalg(error, if b.check_finite().is_err() { "b" } else { "a" })
}

/// The solution of `a x = b`. Mixed precision takes `float64`.
#[pyfunction]
pub fn solve<'py>(
    rt: &Runtime,
    a: &Object<'py>,
    b: &Object<'py>,
    check: Check,
    is_mixed: bool,
) -> Result<Object<'py>> {
    let solver = solver(check);
    if is_mixed {
        return solve_by(rt, a, b, |rt, a, b| solver.solve_mixed(rt, a, b));
    }
    typed_as!(a, T => solve_by::<T>(rt, a, b, |rt, a, b| solver.solve(rt, a, b)))
}

fn solve_by<'py, T: Real + Element>(
    rt: &Runtime,
    a: &Object<'py>,
    b: &Object<'py>,
    method: impl Send
    + FnOnce(&warpline::Runtime, DenseRef<T>, DenseRef<T>) -> Result<Solution<T>, Error>,
) -> Result<Object<'py>> {
    let (py, a, b) = (a.py(), Operand::new(a)?, Operand::new(b)?);
    let (a, b) = (a.view(), b.view());
    let job = |rt: &_| method(rt, a, b).map_err(|error| operand_error(error, b));
    Ok(into_array(py, rt.run(py, work(a, a.cols() + b.cols()), job)?.x)?)
}

/// The logarithm of the determinant.
#[pyfunction]
pub fn logdet(rt: &Runtime, a: &Object<'_>, check: Check) -> Result<f64> {
    typed_as!(a, T => {
        let (py, a) = (a.py(), Operand::<T>::new(a)?);
        let a = a.view();
        rt.run(py, work(a, a.cols()), |rt| {
            let factor = solver(check).factor(rt, a)?;
            if factor.logdet().is_nan() {
                factor.check()?;
            }
            Ok(factor.logdet())
        })
    })
}

/// The product.
#[pyfunction]
pub fn matmul<'py>(rt: &Runtime, a: &Object<'py>, b: &Object<'py>) -> Result<Object<'py>> {
    typed_as!(a, T => {
        let (py, a, b) = (a.py(), Operand::<T>::new(a)?, Operand::<T>::new(b)?);
        let (a, b) = (a.view(), b.view());
        let job = |rt: &_| Ok(warpline_linalg::matmul(rt, a, b, None)?);
        // A product with a vector goes at the speed of memory, on all cores at once.
        let share = if a.rows().min(b.cols()) == 1 { 0.1 } else { 1.0 };
        Ok(into_array(py, rt.run(py, share * work(a, b.cols()), job)?)?)
    })
}

/// Fails unless `float64` holds the product of these integers exactly.
#[pyfunction]
pub fn check_exact_product(rt: &Runtime, a: &Object<'_>, b: &Object<'_>) -> Result<()> {
    let (py, a, b) = (a.py(), Operand::<f64>::new(a)?, Operand::<f64>::new(b)?);
    let (a, b, whole) = (a.view(), b.view(), Tiling::new(1 << 30, Place::Cpu));
    rt.run(py, work(a, 1) + work(b, 1), |rt| {
        Ok(rt.scope(|scope| {
            let (a, b) = (Matrix::borrow(scope, a, whole)?, Matrix::borrow(scope, b, whole)?);
            warpline_linalg::check_exact_product(&a, &b)
        })?)
    })
}

/// A `float32` matrix in `float64`.
#[pyfunction]
pub fn widen<'py>(rt: &Runtime, a: &Object<'py>) -> Result<Object<'py>> {
    let (py, a) = (a.py(), Operand::<f32>::new(a)?);
    let a = a.view();
    Ok(into_array(py, rt.run(py, work(a, 1), |rt| Ok(a.widen(rt)?))?)?)
}

/// A factor on the CPU is a plain array, which a forked child can use without the parent's threads.
#[pyfunction]
pub fn cholesky<'py>(
    rt: &Runtime,
    a: &Object<'py>,
    check: Check,
) -> Result<(Object<'py>, FactorInfo)> {
    typed_as!(a, T => {
        let (py, a) = (a.py(), Operand::<T>::new(a)?);
        let a = a.view();
        let factor = rt.run(py, work(a, a.cols()), |rt| Ok(solver(check).factor(rt, a)?))?;
        let (info, is_on_cpu) = (factor_info(&factor), factor.lower().tiling().place == Place::Cpu);
        let factor = Factor(ProcessLocal::new(Box::new(factor)));
        Ok((if is_on_cpu { factor.lower(py)? } else { factor.into_bound_py_any(py)? }, info))
    })
}

/// What [`cholesky`] would have found, from the factor alone.
#[pyfunction]
pub fn examine(rt: &Runtime, lower: &Object<'_>) -> Result<FactorInfo> {
    typed_as!(lower, T => {
        let (py, lower) = (lower.py(), Operand::<T>::new(lower)?);
        let lower = lower.view();
        rt.run(py, work(lower, 1), |rt| {
            let tiling = Tiling::for_cholesky::<T>(rt, lower.rows());
            rt.scope(|scope| Ok(factor_info(&Cholesky::from_lower(Matrix::borrow(scope, lower, tiling)?)?)))
        })
    })
}

/// The solution of `lower lowerᵀ x = b`, on the CPU, for a factor that has passed its check.
#[pyfunction]
pub fn solve_factored<'py>(
    rt: &Runtime,
    lower: &Object<'py>,
    rcond: f64,
    b: &Object<'py>,
) -> Result<Object<'py>> {
    typed_as!(lower, T => {
        let (py, lower, b) = (b.py(), Operand::<T>::new(lower)?, Operand::<T>::new(b)?);
        let (lower, b) = (lower.view(), b.view());
        let x = rt.run(py, work(lower, b.cols()), |rt| {
            let tiling = Tiling::for_cholesky::<T>(rt, lower.rows());
            let options = CholeskyOptions::new().allow_singular();
            rt.scope(|scope| options.restore(Matrix::borrow(scope, lower, tiling)?, Some(rcond))?.solve(b))
                .map_err(|error| operand_error(error, b))
        })?;
        Ok(into_array(py, x)?)
    })
}

/// A Cholesky factor on a device.
#[pyclass(frozen, module = "warpline._core")]
pub struct Factor(ProcessLocal<Box<dyn AnyCholesky>>);

#[pymethods]
impl Factor {
    fn solve<'py>(&self, b: &Object<'py>) -> Result<Object<'py>> {
        self.0.get()?.solve(b)
    }

    fn lower<'py>(&self, py: Python<'py>) -> Result<Object<'py>> {
        self.0.get()?.to_array(py)
    }

    fn device(&self) -> Result<String> {
        Ok(self.0.get()?.device())
    }
}

/// A factor of either type.
trait AnyCholesky: Send + Sync {
    fn solve<'py>(&self, b: &Object<'py>) -> Result<Object<'py>>;
    fn to_array<'py>(&self, py: Python<'py>) -> Result<Object<'py>>;
    fn device(&self) -> String;
}

impl<T: Real + Element> AnyCholesky for Cholesky<'static, T> {
    fn solve<'py>(&self, b: &Object<'py>) -> Result<Object<'py>> {
        let (py, b, lower) = (b.py(), Operand::<T>::new(b)?, self.lower());
        let b = b.view();
        let job = || self.solve(b).map_err(|error| operand_error(error, b));
        Ok(into_array(py, run(py, lower.runtime(), work(b, lower.rows()), job)?)?)
    }

    fn to_array<'py>(&self, py: Python<'py>) -> Result<Object<'py>> {
        Ok(into_array(py, py.detach(|| self.to_dense())?)?)
    }

    fn device(&self) -> String {
        let Tiling { place, spread, .. } = self.lower().tiling();
        let warpline::Place::Device(first) = place else { return name_of([]) };
        name_of(self.lower().runtime().devices().iter().skip(first).take(spread))
    }
}
