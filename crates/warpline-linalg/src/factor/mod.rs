//! The factorisations.

pub(crate) mod cholesky;
