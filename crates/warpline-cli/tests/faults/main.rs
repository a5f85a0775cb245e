//! Whole jobs on simulated devices, with each of their device calls failed in turn.
//!
//! They are here since this crate sees the solver, the loader and the tuner.

#![cfg(target_os = "linux")]

#[path = "../../../warpline-device/tests/device/child.rs"]
mod child;
mod load;
#[path = "../../../warpline/tests/runtime/patience.rs"]
mod patience;
mod replay;
mod solve;
mod sweep;
#[path = "../../../warpline/tests/runtime/target.rs"]
#[allow(dead_code, unused_macros, reason = "the runtime's own tests use the rest")]
mod target;
mod tune;
mod upload;
