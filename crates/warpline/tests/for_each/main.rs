//! Kernels that are written once.
//!
//! `--ignored host` also compiles their CUDA C++ by NVRTC, and runs it on the [`host`]. `--ignored cuda` runs
//! it on a GPU.

#[macro_use]
#[path = "../runtime/target.rs"]
#[allow(dead_code, reason = "the tests of the runtime use the rest")]
mod target;

mod accumulators;
mod arrays;
mod cores;
mod faults;
mod host;
mod language;
mod merging;
#[path = "../runtime/patience.rs"]
mod patience;
mod random;
mod refusals;
#[path = "../compile/rustc.rs"]
mod rustc;

use target::Target;

/// So many indices that a GPU takes them in tiles.
const MANY: usize = (1 << 19) + 77;

fn on_host() -> Target {
    Target { devices: vec![host::device(0)], seed: 0 }
}
