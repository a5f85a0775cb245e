//! The roll call that comes before each runtime, and before the end.
//!
//! Both begin with the same collective call. So a rank that ends early, by an error or a panic, meets
//! those that want a runtime, and neither waits for ever.

use std::time::Duration;

use mpi::collective::SystemOperation;
use mpi::topology::SimpleCommunicator;
use mpi::traits::{Communicator, CommunicatorCollectives};

const NOBODY: i32 = i32::MAX;

/// Fails with the first rank that is leaving, if any is.
pub(super) fn stay(all: &SimpleCommunicator) -> Result<(), usize> {
    match call(all, [all.rank(), NOBODY]) {
        [_, NOBODY] => Ok(()),
        [_, leaving] => Err(leaving as usize),
    }
}

/// Waits until all ranks are leaving. Open MPI 4.1's launcher may crash or hang if it has to end a rank
/// that waits in `MPI_Finalize` instead.
pub(super) fn leave(all: &SimpleCommunicator) {
    while call(all, [NOBODY, all.rank()])[0] != NOBODY {}
}

/// The first rank that stays, and the first that leaves. A blocking call would take a core.
fn call(all: &SimpleCommunicator, own: [i32; 2]) -> [i32; 2] {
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
