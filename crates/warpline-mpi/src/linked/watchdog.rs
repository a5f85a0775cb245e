//! Ending a process that does not end by itself after an abort.

use std::io::{Write, stderr};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use warpline::cluster::Abort;

#[derive(Default)]
pub(super) struct Watchdog {
    is_cancelled: Arc<AtomicBool>,
}

impl Watchdog {
    /// The launcher ends all ranks when one exits, so the others leave rank 0 time to say why.
    pub fn start(&self, abort: &Abort, rank: usize, grace: Duration) {
        let (is_cancelled, abort) = (self.is_cancelled.clone(), abort.clone());
        // If the thread cannot start, another rank's watchdog exits and the launcher ends this one.
        let _ = std::thread::Builder::new().spawn(move || {
            std::thread::sleep(grace.saturating_mul(if rank == 0 { 1 } else { 2 }));
            if !is_cancelled.load(Relaxed) {
                if rank == 0 {
                    let _ = writeln!(stderr(), "error: {abort}");
                }
                // SAFETY: it only ends the process. Exit handlers would pull MPI and CUDA from under
                // the threads that are in them.
                unsafe { libc::_exit(1) };
            }
        });
    }

    pub fn cancel(&self) {
        self.is_cancelled.store(true, Relaxed);
    }
}
