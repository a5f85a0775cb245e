//! The user's function that reads or writes stored bytes, as many threads call it.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::thread;

use parking_lot::Mutex;

use crate::copy::StoredIo;
use crate::graph::{RuntimeThread, STACK_BYTES, Scheduler};
use crate::{Error, Result};

/// On the host no call covers more, and a thread is started for each of this many bytes.
const PIECE_BYTES: usize = 2 << 20;

/// Runs `job` with `transfer`, whose first error or panic takes precedence over the job's result.
/// After that, or an interrupt, `transfer` is not called again.
pub(super) fn with_io<T, E: From<Error> + Send>(
    scheduler: &Scheduler,
    transfer: impl Fn(u64, *mut [u8]) -> Result<(), E> + Sync,
    job: impl FnOnce(&StoredIo<'_>) -> Result<T>,
) -> thread::Result<Result<T, E>> {
    let interrupt = match scheduler.interrupts.current() {
        Ok(interrupt) => interrupt,
        Err(error) => return Ok(Err(error.into())),
    };
    let transfer = |offset, buffer| match &interrupt {
        Some(interrupt) if interrupt.is_raised() => Err(Error::Interrupted.into()),
        _ => transfer(offset, buffer),
    };
    let (has_failed, failure) = (&AtomicBool::new(false), Mutex::new(None));
    let transfer = &|offset, buffer| {
        if !has_failed.load(Relaxed) {
            let result = catch_unwind(AssertUnwindSafe(|| transfer(offset, buffer)));
            if !matches!(result, Ok(Ok(()))) && !has_failed.swap(true, Relaxed) {
                *failure.lock() = Some(result);
            }
        }
    };
    let done = job(&StoredIo { transfer, has_failed });
    // After a failure, this drops what the job made.
    let transferred = failure.into_inner().unwrap_or(Ok(Ok(())));
    transferred.map(move |transferred| transferred.and(done.map_err(E::from)))
}

/// Bytes on the host, and their offset in the storage.
#[derive(Clone, Copy)]
pub(super) struct HostRange {
    pub offset: u64,
    pub address: u64,
    pub bytes: usize,
}

/// Calls `io` for all of the ranges, on this thread and as many more as pay.
///
/// These are no tasks, since the caller may be in a host access, and a cluster would place them.
///
/// # Safety
///
/// `io` may access the ranges until this returns.
pub(super) unsafe fn transfer_on_host(
    scheduler: &Scheduler,
    ranges: impl Iterator<Item = HostRange>,
    io: &StoredIo<'_>,
) {
    let pieces = Vec::from_iter(ranges.flat_map(|range| {
        (0..range.bytes).step_by(PIECE_BYTES).map(move |start| HostRange {
            offset: range.offset + start as u64,
            address: range.address + start as u64,
            bytes: PIECE_BYTES.min(range.bytes - start),
        })
    }));
    let bytes: usize = pieces.iter().map(|piece| piece.bytes).sum();
    let turns = bytes.div_ceil(PIECE_BYTES).max(1);
    let (next, each) = (AtomicUsize::new(0), (pieces.len() / turns).max(1));
    let work = || {
        let _runtime_thread = RuntimeThread::enter(scheduler.id);
        while let Some(turn) = pieces.chunks(each).nth(next.fetch_add(1, Relaxed)) {
            for &HostRange { offset, address, bytes } in turn {
                (io.transfer)(offset, std::ptr::slice_from_raw_parts_mut(address as _, bytes));
            }
        }
    };
    thread::scope(|scope| {
        for _ in 1..turns.min(scheduler.settings.threads) {
            let thread = thread::Builder::new().name("warpline-copy".into());
            // With fewer threads it is only slower.
            let _ = thread.stack_size(STACK_BYTES).spawn_scoped(scope, work);
        }
        work();
    });
}
