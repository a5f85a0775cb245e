//! The runtime's programs for several ranks, on processes under Open MPI's `mpirun`.

mod launch;
mod mpirun;
mod own;
#[path = "../../../warpline/tests/ranks/programs/mod.rs"]
mod programs;
