//! Programs on several ranks, each of which is a thread here. `warpline-mpi` runs the same programs
//! on processes.

mod launch;
#[path = "../runtime/patience.rs"]
mod patience;
mod programs;
