//! The tiled computations, compared with plain loops.
//!
//! `--ignored cuda` runs the tests that need a GPU.

#[macro_use]
#[path = "../../../warpline/tests/runtime/target.rs"]
#[allow(dead_code, reason = "the runtime's own tests use the rest")]
mod target;
#[macro_use]
mod site;

mod asymmetry;
mod budgets;
#[cfg(target_os = "linux")]
#[path = "../../../warpline-device/tests/device/child.rs"]
mod child;
mod cholesky;
mod conditioning;
mod distributed;
#[cfg(target_os = "linux")]
#[path = "../../../warpline-device/tests/device/fake/mod.rs"]
#[allow(dead_code, reason = "the tests of other crates use the rest")]
mod fake;
mod faults;
mod general;
mod large_tiles;
#[path = "../../../warpline/tests/ranks/launch.rs"]
mod launch;
mod long_sums;
mod misuse;
mod mixed;
#[path = "../../../warpline/tests/runtime/patience.rs"]
mod patience;
#[cfg(target_os = "linux")]
mod placement;
mod plain;
mod product;
mod solver;
mod spread;
mod stored;
mod transfers;
mod triangular;
mod user_tasks;
