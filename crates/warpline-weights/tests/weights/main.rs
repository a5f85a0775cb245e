//! Models as people have them, compared with the `safetensors` crate.
//!
//! `--ignored cuda` runs the tests that need a GPU.

#[macro_use]
#[path = "../../../warpline/tests/runtime/target.rs"]
#[allow(dead_code, reason = "the runtime's own tests use the rest")]
mod target;

mod damage;
mod folders;
mod handles;
mod limits;
mod loading;
#[cfg(target_os = "linux")]
mod mapping;
mod mutation;
#[cfg(target_os = "linux")]
mod page_cache;
#[path = "../../../warpline/tests/runtime/patience.rs"]
mod patience;
#[path = "../../../warpline/tests/runtime/rounds.rs"]
mod rounds;
mod samples;
mod saving;
mod shards;
mod slices;
