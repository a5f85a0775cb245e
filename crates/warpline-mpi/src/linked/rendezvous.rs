//! The collective call that precedes each new runtime, and finalisation.
//!
//! Both use the same all-reduce. So a rank that ends early, by an error or a panic, is matched with
//! those that want a runtime, and neither waits for ever.

use std::time::Duration;

use mpi::collective::SystemOperation;
use mpi::topology::SimpleCommunicator;
use mpi::traits::{Communicator, CommunicatorCollectives};

const NOBODY: i32 = i32::MAX;

/// Fails with the first rank that is leaving, if any is.
pub(super) fn enter(all: &SimpleCommunicator) -> Result<(), usize> {
    match all_reduce_min(all, [all.rank(), NOBODY]) {
        [_, NOBODY] => Ok(()),
        [_, leaving] => Err(leaving as usize),
    }
}

/// Waits until all ranks are leaving. Open MPI 4.1's launcher may crash or hang if it has to end a rank
/// that waits in `MPI_Finalize` instead.
pub(super) fn leave(all: &SimpleCommunicator) {
    while all_reduce_min(all, [NOBODY, all.rank()])[0] != NOBODY {}
}

/// The lowest rank that wants a runtime, and the lowest that is leaving. It polls and sleeps, since
/// a blocking call would spin on a core.
fn all_reduce_min(all: &SimpleCommunicator, own: [i32; 2]) -> [i32; 2] {
    let mut first = own;
    mpi::request::scope(|scope| {
        let least = SystemOperation::min();
        let mut request = all.immediate_all_reduce_into(scope, &own[..], &mut first[..], least);
        while let Err(pending) = request.test() {
            request = pending;
            std::thread::sleep(Duration::from_micros(200));
        }
    });
    first
}
