//! Reads the manual for the tests that check it, and runs its Rust examples as doctests.
//!
//! `docs/testing.md` says what checks each kind of code block.

#![forbid(unsafe_code)]

mod pages;

pub use pages::{Block, Page, manual, repository};

#[cfg(doctest)]
include!(concat!(env!("OUT_DIR"), "/doctests.rs"));

/// The files of the guide to tuning a Rust engine, which `build.rs` takes from its page.
///
/// ```
/// mod my_engine {
///     include!(concat!(env!("OUT_DIR"), "/src/lib.rs"));
/// }
///
/// mod tuner {
///     use super::my_engine;
///     include!(concat!(env!("OUT_DIR"), "/src/bin/tuner.rs"));
/// }
///
/// fn main() {
///     use warpline_eval::Engine;
///     let one_pawn = my_engine::MyEngine::board("4k3/8/8/8/8/8/P7/4K3 w - - 0 1").unwrap();
///     assert_eq!(my_engine::evaluate(&my_engine::WEIGHTS, &one_pawn), 90);
/// }
/// ```
#[cfg(doctest)]
mod rust_engine {}
