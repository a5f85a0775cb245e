//! The crate through its public API. Most bodies run on the CPU, a simulated device and CUDA.

/// Makes a module of a test for each place.
macro_rules! everywhere {
    ($(fn $name:ident($device:ident) $body:block)*) => {$(
        mod $name {
            use super::*;

            fn body($device: &str) $body

            #[test]
            fn cpu() {
                body("cpu");
            }

            #[test]
            fn sim() {
                body("sim:1");
            }

            #[test]
            #[ignore = "needs a GPU"]
            fn cuda() {
                body("cuda:0");
            }
        }
    )*};
}

mod checkpoints;
mod devices;
mod evidence;
mod folding;
mod formula;
#[path = "../../../warpline/tests/ranks/launch.rs"]
mod launch;
mod liveness;
mod operations;
mod parameters;
#[path = "../../../warpline/tests/runtime/patience.rs"]
mod patience;
mod random;
mod ranks;
mod refusals;
#[path = "../../../warpline/tests/runtime/rounds.rs"]
mod rounds;
mod sparse;
mod training;

use warpline::{Builder, Runtime};

fn builder(device: &str) -> Builder {
    Runtime::builder().devices(device.parse().unwrap()).threads(2)
}

fn runtime(device: &str) -> Runtime {
    builder(device).build().unwrap()
}

/// Each element may be off by `tolerance` of the largest.
#[track_caller]
fn assert_near(ours: &[f64], theirs: &[f64], tolerance: f64) {
    assert_eq!(ours.len(), theirs.len());
    let largest = theirs.iter().fold(0.0, |largest, value| value.abs().max(largest));
    for (index, (ours, theirs)) in ours.iter().zip(theirs).enumerate() {
        assert!((ours - theirs).abs() <= tolerance * largest, "{ours} is not {theirs} at {index}");
    }
}
