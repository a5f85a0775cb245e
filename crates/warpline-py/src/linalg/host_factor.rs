//! Factors that are plain arrays, which survive pickling and a fork.

use numpy::Element;
use pyo3::prelude::*;
use warpline::Place;
use warpline_linalg::{
    Cholesky, CholeskyOptions, Dense, DenseRef, Error, Matrix, Op, Scalar, Tiling, Triangle,
    solve_triangular,
};

use super::convert::copy;
use super::factor::{Action, Summary, op, summarise_cholesky};
use super::{Object, operand_error, typed_as, work};
use crate::error::{LinAlgError, Result};
use crate::matrix::{Operand, into_array};
use crate::runtime::Runtime;

/// The order in which the rows of `b` are taken, and then those of the solution.
type Orders = (Option<Vec<usize>>, Option<Vec<usize>>);

/// What the Cholesky factorisation would have found, from its factor alone.
#[pyfunction]
pub fn examine(rt: &Runtime, lower: &Object<'_>) -> Result<Summary> {
    typed_as!(lower, T => {
        let (py, lower) = (lower.py(), Operand::<T>::new(lower)?);
        let lower = lower.view();
        rt.run(py, work(lower, 1), |rt| {
            let tiling = Tiling::for_cholesky::<T>(rt, lower.rows());
            rt.scope(|scope| {
                let factor = Cholesky::from_lower(Matrix::borrow(scope, lower, tiling)?)?;
                Ok(summarise_cholesky(&factor))
            })
        })
    })
}

/// `Factor.apply` for a Cholesky factor, whose check is the caller's.
#[pyfunction]
pub fn apply_cholesky<'py>(
    rt: &Runtime,
    lower: &Object<'py>,
    method: &str,
    trans: char,
    b: Option<&Object<'py>>,
) -> Result<Object<'py>> {
    let (py, action) = (lower.py(), Action::new(method, trans)?);
    typed_as!(lower, T => {
        let (lower, b) = (Operand::<T>::new(lower)?, b.map(Operand::<T>::new).transpose()?);
        let (lower, b) = (lower.view(), b.as_ref().map(Operand::view));
        let x = rt.run(py, work(lower, b.unwrap_or(lower).cols()), |rt| {
            let tiling = Tiling::for_cholesky::<T>(rt, lower.rows());
            rt.scope(|scope| {
                // Any `rcond` saves its estimate.
                let lower = Matrix::borrow(scope, lower, tiling)?;
                action.by_cholesky(&CholeskyOptions::new().restore(lower, Some(1.0))?, b)
            })
        })?;
        Ok(into_array(py, x)?)
    })
}

/// Solves with each triangle in turn. Each comes with whether it is lower, and has the rows of `b`.
#[pyfunction]
pub fn substitute<'py>(
    rt: &Runtime,
    triangles: Vec<(Object<'py>, bool)>,
    trans: char,
    b: &Object<'py>,
    orders: Orders,
) -> Result<Object<'py>> {
    typed_as!(b, T => substitute_as::<T>(rt, &triangles, op(trans), b, &orders))
}

fn substitute_as<'py, T: Scalar + Element>(
    rt: &Runtime,
    triangles: &[(Object<'py>, bool)],
    op: Op,
    b: &Object<'py>,
    (before, after): &Orders,
) -> Result<Object<'py>> {
    let (py, b) = (b.py(), Operand::<T>::new(b)?);
    let operands = triangles.iter().map(|(each, is_lower)| Ok((Operand::new(each)?, *is_lower)));
    let operands: Vec<_> = operands.collect::<PyResult<_>>()?;
    let triangles =
        Vec::from_iter(operands.iter().map(|(each, is_lower)| (each.view(), *is_lower)));
    let b = b.view();
    let x = rt.run(py, work(b, b.rows()), |rt| {
        let (mut x, of_b) = copy::<T, T>(rt, b, before.as_deref(), b.layout())?;
        if of_b.contains(&f64::INFINITY) {
            b.check_finite().map_err(|error| operand_error(error, Some(b)))?;
        }
        solve_in_place(rt, &triangles, op, &mut x)?;
        let (x, of_x) = copy::<T, T>(rt, x.view(), after.as_deref(), b.layout())?;
        let least = |a: DenseRef<'_, T>| {
            (0..a.rows()).map(|i| a[(i, i)].magnitude()).fold(f64::INFINITY, f64::min)
        };
        let min_pivot = triangles.iter().map(|&(each, _)| least(each)).product();
        check_range(&of_x, &of_b, min_pivot, T::EPSILON > f64::EPSILON).map(|()| x)
    })?;
    Ok(into_array(py, x)?)
}

fn solve_in_place<T: Scalar>(
    rt: &warpline::Runtime,
    triangles: &[(DenseRef<'_, T>, bool)],
    op: Op,
    x: &mut Dense<T>,
) -> Result<(), Error> {
    let tiling = match Tiling::for_product::<T>(rt, x.rows(), x.cols(), x.rows() / 2) {
        Tiling { place: Place::Cpu, .. } => {
            Tiling::new(Tiling::for_product::<T>(rt, x.rows(), x.rows(), 0).size, Place::Cpu)
        }
        on_devices => on_devices,
    };
    rt.scope(|scope| {
        let x = Matrix::borrow_mut(scope, x.view_mut(), tiling)?;
        triangles.iter().try_for_each(|&(a, is_lower)| {
            let a = Matrix::borrow(scope, a, tiling)?;
            let a = match op {
                Op::N => a,
                Op::T => a.t(),
                Op::C => a.adjoint(),
            };
            let half = if is_lower == (op == Op::N) { Triangle::Lower } else { Triangle::Upper };
            solve_triangular(half, T::from_f64(1.0), &a, &x)
        })
    })
}

/// Refuses what a solve with a runtime's factor does, given the sizes of the columns.
fn check_range(x: &[f64], b: &[f64], min_pivot: f64, is_single: bool) -> Result<()> {
    if x.contains(&f64::INFINITY) {
        return Err(Error::Overflow.into());
    }
    let mut sizes = x.iter().zip(b).filter(|&(_, &b)| is_single && b > 0.0).flat_map(|(&x, &b)| {
        // An element that has vanished from `b` matters if a small pivot divides it.
        [("the solution", x), ("the right-hand side", b.min(x * min_pivot))]
    });
    match sizes.find(|&(_, size)| size < f32::MIN_POSITIVE.into()) {
        Some((what, _)) => Err(LinAlgError::new_err(format!("{what} is too small for f32")).into()),
        None => Ok(()),
    }
}
