//! What must hold over any transport.

mod divergence;
mod failure;
mod kernels;
mod random;
mod reductions;
mod transfers;

#[allow(dead_code, reason = "the single-process test uses the rest")]
#[path = "../../runtime/random"]
mod serial {
    pub mod folds;
    pub mod model;
    pub mod operands;
    pub mod step;
}

use warpline::{Devices, Runtime};

use crate::launch::on_ranks;

/// Longer than an offer can carry.
const LONG: usize = 10_000;

/// Runs `program` on ranks that have one simulated device each.
fn with_runtimes(ranks: usize, program: impl Fn(&Runtime) + Send + Sync + 'static) {
    on_ranks(ranks, move |rank| {
        let rt = rank.build(Runtime::builder().devices(Devices::Sim(1)).threads(2), false).unwrap();
        assert_eq!((rt.rank(), rt.ranks()), (rank.number, rank.count));
        program(&rt);
    });
}
