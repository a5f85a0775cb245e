//! Tiled dense linear algebra on the Warpline runtime.

mod dense;
pub mod file;
mod memory;
mod real;

pub use dense::{Dense, DenseMut, DenseRef, Layout, ShapeError};
pub use memory::TooLarge;
pub use real::Real;
