//! Products.

use pyo3::prelude::*;
use warpline::Place;
use warpline_linalg::{Matrix, Tiling};

use super::{Object, typed_as, work};
use crate::error::Result;
use crate::matrix::{Operand, into_array};
use crate::runtime::Runtime;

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
