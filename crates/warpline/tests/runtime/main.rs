//! The runtime, as its users see it.
//!
//! `--ignored cuda --skip forty_eight` runs the tests that need a GPU. The one that is left out
//! watches the whole card, so it must run alone.

#[macro_use]
mod target;

mod adoption;
mod any;
mod arithmetic;
mod batching;
mod blocking;
mod bulk;
#[path = "../../../warpline-device/tests/device/child.rs"]
mod child;
mod collections;
mod commuting;
mod cuda_bodies;
mod data;
mod deferred;
mod determinism;
mod dropping;
mod eviction;
mod failure;
#[cfg(target_os = "linux")]
#[path = "../../../warpline-device/tests/device/fake/mod.rs"]
#[allow(dead_code, reason = "the tests of other crates use the rest")]
mod fake;
mod fetches;
mod halos;
#[cfg(target_os = "linux")]
mod idleness;
mod interrupts;
mod kernels;
mod leases;
mod loops;
#[cfg(target_os = "linux")]
mod machines;
mod memory;
mod nested;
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
mod traces;
mod transfers;
mod trimming;
mod try_submit;
mod values;
mod window;
