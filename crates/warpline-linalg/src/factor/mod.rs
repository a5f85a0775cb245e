//! The factorisations, and the solves that they have in common.

pub(crate) mod cholesky;
pub(crate) mod lu;
pub(crate) mod qr;
pub(crate) mod stream;

use std::fmt;

use crate::kernels::operation::Form;
use crate::{Scalar, Triangle};

/// A factorisation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Method {
    /// [`Cholesky`](crate::Cholesky), for a Hermitian positive definite matrix.
    Cholesky,
    /// [`Lu`](crate::Lu), for any square matrix.
    Lu,
}

impl fmt::Display for Method {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if *self == Self::Lu { "lu" } else { "cholesky" })
    }
}

/// What a solve does to its matrix first, with the letters of BLAS.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Op {
    /// Nothing.
    N,
    /// Transposes it.
    T,
    /// Transposes and conjugates it.
    C,
}

/// The triangular solves that make up a solve with `A = L U`, or with its transpose.
#[derive(Clone, Copy)]
pub(crate) struct Sweeps {
    /// The form of `A`.
    pub form: Form,
    /// The solve with the left factor of that form, which comes first.
    pub forward: bool,
    pub backward: bool,
}

impl Sweeps {
    pub const SOLVE: Self = Self { form: Form::PLAIN, forward: true, backward: true };

    /// The solve with one factor, or with the whole matrix.
    pub fn of<T: Scalar>(factor: Option<Triangle>, op: Op) -> Self {
        let form = Form { transposed: op != Op::N, conjugated: op == Op::C && T::IS_COMPLEX };
        let is_left = factor.map(|factor| (factor == Triangle::Lower) != form.transposed);
        Self { form, forward: is_left != Some(false), backward: is_left != Some(true) }
    }
}
