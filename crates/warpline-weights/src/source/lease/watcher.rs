//! The thread that hears of writers. It sleeps otherwise, and lasts as long as the process.

use std::cell::Cell;
use std::fs::File;
use std::io::{self, PipeReader, PipeWriter, Read};
use std::os::fd::AsRawFd;
use std::sync::{MutexGuard, Once, mpsc};
use std::{mem, ptr, thread};

use libc::c_int;

use super::{Leases, leases};

/// It goes to the watcher alone, and would be ignored anywhere else.
const SIGNAL: c_int = libc::SIGURG;

/// From `asm-generic/fcntl.h`, since `libc` lacks them.
const F_SETSIG: c_int = 10;
const F_SETOWN_EX: c_int = 15;
const F_OWNER_TID: c_int = 0;

/// Returns the id of the thread, once that is ready for signals.
pub(super) fn start() -> Option<c_int> {
    let (sender, receiver) = mpsc::channel();
    let watch = move || {
        // SAFETY: the set is initialised before it is used, and only this thread's mask changes.
        let (signals, thread) = unsafe {
            let mut signals = mem::zeroed();
            libc::sigemptyset(&mut signals);
            libc::sigaddset(&mut signals, SIGNAL);
            libc::pthread_sigmask(libc::SIG_BLOCK, &signals, ptr::null_mut());
            (signals, libc::syscall(libc::SYS_gettid) as c_int)
        };
        let _ = sender.send(thread);
        loop {
            // SAFETY: both arguments are valid.
            unsafe { libc::sigwait(&signals, &mut 0) };
            // Signals merge, so any number of leases may be meant.
            leases().yield_to_writers();
        }
    };
    thread::Builder::new().name("warpline-lease".into()).spawn(watch).ok()?;
    receiver.recv().ok()
}

/// Has the breaking of a lease on this file signal the watcher.
pub(super) fn direct_signals(file: &File, watcher: c_int) -> bool {
    let (file, owner) = (file.as_raw_fd(), [F_OWNER_TID, watcher]);
    // SAFETY: `owner` has the layout of `struct f_owner_ex`.
    unsafe {
        libc::fcntl(file, F_SETSIG, SIGNAL) == 0 && libc::fcntl(file, F_SETOWN_EX, &owner) == 0
    }
}

/// Gives each forked child a watcher and leases of its own, for the mappings that it inherits.
pub(super) fn follow_forks() {
    /// The child closes the pipe when it has its leases. Until then the parent's hold writers up.
    type Fork = (MutexGuard<'static, Leases>, Option<(PipeReader, PipeWriter)>);
    thread_local! {
        static FORK: Cell<Option<Fork>> = const { Cell::new(None) };
    }
    extern "C" fn before() {
        let leases = leases();
        let pipe = (leases.mappings > 0).then(|| io::pipe().ok()).flatten();
        let _ = FORK.try_with(|fork| fork.set(Some((leases, pipe))));
    }
    extern "C" fn in_parent() {
        if let Ok(Some((_leases, Some((mut reader, writer))))) = FORK.try_with(Cell::take) {
            drop(writer);
            let _ = reader.read_exact(&mut [0]);
        }
    }
    extern "C" fn in_child() {
        if let Ok(Some((mut leases, _pipe))) = FORK.try_with(Cell::take) {
            leases.renew_in_child();
        }
    }
    static ONCE: Once = Once::new();
    // SAFETY: the C library has made its allocator and its threads usable before `in_child` runs.
    ONCE.call_once(|| unsafe {
        _ = libc::pthread_atfork(Some(before), Some(in_parent), Some(in_child))
    });
}
