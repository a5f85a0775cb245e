//! Warpline programs across machines, on the system's MPI.
//!
//! With the feature `mpi`, `Mpi` makes a runtime for each rank. [`warpline::cluster`] says how a
//! program uses it. Without the feature the crate needs no MPI, and has only [`Launch`].

mod launch;
#[cfg(feature = "mpi")]
mod linked;

pub use launch::Launch;
#[cfg(feature = "mpi")]
pub use linked::{Error, Mpi};
#[cfg(feature = "mpi")]
pub use mpi;
