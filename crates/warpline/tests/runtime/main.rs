//! The runtime, as its users see it.
//!
//! `--ignored cuda --skip forty_eight` runs the tests that need a GPU. The one that is left out
//! watches the whole card, so it must run alone.

#[macro_use]
mod target;

mod adoption;
mod arithmetic;
mod batching;
mod bulk;
#[path = "../../../warpline-device/tests/device/child.rs"]
mod child;
mod collections;
mod cuda_bodies;
mod data;
mod determinism;
mod dropping;
mod eviction;
mod failure;
#[cfg(target_os = "linux")]
mod idleness;
mod interrupts;
mod kernels;
mod leases;
mod memory;
mod out_of_bounds;
mod patience;
mod random;
mod recording;
mod reductions;
mod replay;
mod rounds;
mod scheduling;
mod services;
mod several;
#[cfg(target_os = "linux")]
#[path = "../../../warpline-device/tests/device/stub.rs"]
mod stub;
mod traces;
mod transfers;
mod trimming;
mod try_submit;
