//! Programs on several ranks, each of which is a thread here. `warpline-mpi` runs the same programs
//! on processes.

#[cfg(target_os = "linux")]
#[path = "../../../warpline-device/tests/device/child.rs"]
mod child;
#[cfg(target_os = "linux")]
#[path = "../../../warpline-device/tests/device/fake/mod.rs"]
#[allow(dead_code, reason = "the tests of other crates use the rest")]
mod fake;
mod launch;
mod memory;
#[path = "../runtime/patience.rs"]
mod patience;
mod programs;
#[cfg(target_os = "linux")]
mod threads;
mod window;
