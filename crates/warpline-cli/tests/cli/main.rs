//! The `warpline` command, run as a user runs it.
//!
//! `--ignored cuda` runs the tests that need a GPU, and `--ignored real_data --skip cuda` those
//! that need only `WARPLINE_DATA`. `WARPLINE_BIN` names a binary to test in place of cargo's.
//! With the feature `mpi`, those in `ranks` run it under Open MPI's `mpirun`.

#[macro_use]
mod folder;

mod complex;
mod decompose;
mod devices;
#[cfg(unix)]
mod endless;
mod extract;
#[cfg(target_os = "linux")]
#[path = "../../../warpline-device/tests/device/fake/mod.rs"]
#[allow(dead_code, reason = "the tests of other crates use the rest")]
mod fake;
mod fit;
mod formats;
mod general;
mod inspect;
mod inv;
#[cfg(unix)]
mod kills;
mod load;
#[cfg(target_os = "linux")]
mod machines;
#[cfg(unix)]
mod manual;
mod matmul;
mod matrices;
mod mixed;
mod numbers;
mod outputs;
#[path = "../../../warpline/tests/runtime/patience.rs"]
mod patience;
#[cfg(feature = "mpi")]
mod ranks;
mod real_data;
mod refusals;
mod reported;
#[path = "../../../warpline/tests/runtime/rounds.rs"]
mod rounds;
mod solve;
mod stored;
#[cfg(unix)]
mod streams;
mod text;
mod traces;
#[cfg(not(feature = "mpi"))]
mod unlinked;
mod usage;
