//! The calls of linear algebra.
//!
//! The matrices of a call have two axes and one type: `float32`, `float64`, `complex64` or `complex128`.

pub mod convert;
pub mod factor;
pub mod host_factor;
pub mod product;
pub mod solve;
pub mod stack;

use pyo3::prelude::*;
use warpline_linalg::{Assume, CholeskyOptions, DenseRef, Error, Scalar, Solver};

use crate::error::Exception;

type Object<'py> = Bound<'py, PyAny>;

/// Evaluates `body` with `T` as the type of the array's elements.
macro_rules! typed_as {
    ($array:expr, $T:ident => $body:expr) => {
        if $array.is_instance_of::<numpy::PyArray2<f32>>() {
            type $T = f32;
            $body
        } else if $array.is_instance_of::<numpy::PyArray2<f64>>() {
            type $T = f64;
            $body
        } else if $array.is_instance_of::<numpy::PyArray2<warpline_linalg::c32>>() {
            type $T = warpline_linalg::c32;
            $body
        } else {
            type $T = warpline_linalg::c64;
            $body
        }
    };
}
use typed_as;

/// What is assumed of a matrix, and how it is checked.
#[derive(Clone, Copy, FromPyObject)]
pub struct Checks {
    /// Whether Cholesky or LU must be used. `None` leaves the choice to the solver.
    is_definite: Option<bool>,
    /// The ε of the check for symmetry, or `None` for no check.
    epsilon: Option<f64>,
    allows_singular: bool,
}

impl Checks {
    fn solver(self) -> Solver {
        let options = CholeskyOptions::new();
        let options = self.epsilon.map_or(options.assume_symmetric(), |each| options.epsilon(each));
        let options = if self.allows_singular { options.allow_singular() } else { options };
        Solver::new().checks(options).assume(match self.is_definite {
            None => Assume::Auto,
            Some(true) => Assume::PositiveDefinite,
            Some(false) => Assume::General,
        })
    }
}

/// About the operations of a product with an `a` of this shape, or of a factorisation.
fn work<T: Scalar>(a: DenseRef<'_, T>, cols: usize) -> f64 {
    a.rows() as f64 * a.cols() as f64 * cols as f64 * if T::IS_COMPLEX { 4.0 } else { 1.0 }
}

/// Blames `b` for a value that is not finite, if it has one.
fn operand_error<T: Scalar>(error: Error, b: Option<DenseRef<'_, T>>) -> Exception {
    let is_in_b =
        matches!(error, Error::NotFinite { .. }) && b.is_some_and(|b| b.check_finite().is_err());
    Exception::from_linalg(error, if is_in_b { "b" } else { "a" })
}
