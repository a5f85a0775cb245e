//! The device layer, as its users see it.
//!
//! `--ignored cuda` runs the tests that need a GPU, and `--ignored nvrtc` those that need NVRTC.

mod child;
mod cuda_kernels;
#[cfg(target_os = "linux")]
mod libraries;
mod nvrtc;
mod simulator;
mod sources;
mod streams;
#[cfg(target_os = "linux")]
mod stub;
mod symbols;
