//! The `warpline` command, run as a user runs it.
//!
//! `--ignored cuda` runs the tests that need a GPU, and `--ignored real_data --skip cuda` those
//! that need only `WARPLINE_DATA`. `WARPLINE_BIN` names a binary to test in place of cargo's.

#[macro_use]
mod folder;

mod devices;
mod extract;
mod fit;
mod formats;
mod inspect;
mod load;
mod matmul;
mod matrices;
mod mixed;
mod outputs;
mod real_data;
mod refusals;
mod solve;
#[cfg(unix)]
mod streams;
mod traces;
mod usage;
