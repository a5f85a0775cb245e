//! Tiled dense linear algebra on the Warpline runtime.

mod dense;
mod real;

pub use dense::{Dense, Layout};
pub use real::Real;
