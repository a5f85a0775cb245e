//! The device layer, as its users see it.
//!
//! `--ignored cuda` runs the tests that need a GPU, and `--ignored nvrtc` those that need NVRTC.

#[cfg(target_os = "linux")]
#[macro_use]
mod findings;

mod both;
mod child;
#[cfg(target_os = "linux")]
mod choice;
mod copies;
mod cuda_graphs;
mod cuda_kernels;
mod current;
#[cfg(target_os = "linux")]
mod driver;
#[cfg(target_os = "linux")]
#[allow(dead_code, reason = "the tests of other crates use the rest")]
mod fake;
mod foreign;
mod graphs;
mod launches;
#[cfg(target_os = "linux")]
mod libraries;
mod nvrtc;
mod peers;
mod ranges;
mod simulator;
mod sources;
mod streams;
#[cfg(target_os = "linux")]
mod symbols;
