//! Mappings that keep their contents when the file is overwritten.
//!
//! A mapped file that is changed in place changes the tensors, and one that is truncated kills the
//! process. So a file is mapped only under a read lease (see `fcntl(2)`), with which Linux holds up
//! whoever opens it for writing, and signals the [`Watcher`]. That thread *detaches* the mappings:
//! it puts copies in ordinary memory at their addresses. Then it lets the writer go on.
//!
//! A forked child shares its parent's leases but has no watcher, so it leaves them alone.

use std::collections::HashMap;
use std::fs::File;
use std::os::fd::AsRawFd;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use std::sync::atomic::{AtomicPtr, AtomicUsize};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak, mpsc};
use std::{mem, process, ptr, thread};

use libc::{c_int, c_void};

/// Each takes one of the process's descriptors, of which there may be only 1,024.
const MAX_LEASES: usize = 256;

/// Half of what Linux allows a process by default.
const MAX_MAPPINGS: usize = 32_000;

/// It goes to the watcher alone, and would be ignored anywhere else.
const SIGNAL: c_int = libc::SIGURG;

/// From `asm-generic/fcntl.h`, since `libc` lacks them.
const F_SETSIG: c_int = 10;
const F_SETOWN_EX: c_int = 15;
const F_OWNER_TID: c_int = 0;

static MAPPINGS: AtomicUsize = AtomicUsize::new(0);

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

pub struct Lease {
    file: File,
    process: u32,
    /// The length of each live mapping, by its address. `None` once the lease is given up.
    mappings: Mutex<Option<HashMap<usize, usize>>>,
}

impl Lease {
    /// Fails for another user's file, one that is open for writing, and a file system without
    /// leases. No other lease may be on this description of the file.
    pub fn take(file: File) -> Option<Arc<Self>> {
        let watcher = Watcher::of_this_process()?;
        // The watcher must find the lease from the moment that it can be broken.
        let mut leases = lock(&watcher.leases);
        leases.retain(|lease| lease.strong_count() > 0);
        let (descriptor, owner) = (file.as_raw_fd(), [F_OWNER_TID, watcher.thread]);
        // SAFETY: `owner` has the layout of `struct f_owner_ex`, and the others take numbers.
        let is_taken = leases.len() < MAX_LEASES
            && unsafe {
                libc::fcntl(descriptor, F_SETSIG, SIGNAL) == 0
                    && libc::fcntl(descriptor, F_SETOWN_EX, &owner) == 0
                    && libc::fcntl(descriptor, libc::F_SETLEASE, libc::F_RDLCK) == 0
            };
        let mappings = Mutex::new(Some(HashMap::new()));
        let lease =
            is_taken.then(|| Arc::new(Self { file, process: watcher.process, mappings }))?;
        leases.push(Arc::downgrade(&lease));
        Some(lease)
    }

    fn is_ours(&self) -> bool {
        self.process == process::id()
    }

    pub fn is_held(&self) -> bool {
        self.is_ours() && lock(&self.mappings).is_some()
    }

    /// Maps bytes of the file, to be copied on a write.
    pub fn map(self: &Arc<Self>, offset: u64, bytes: usize) -> Option<Mapping> {
        let mut mappings = lock(&self.mappings);
        let mappings = mappings.as_mut().filter(|_| MAPPINGS.load(Relaxed) < MAX_MAPPINGS)?;
        // SAFETY: this only asks.
        let before = offset as usize % unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as usize;
        let (len, offset) = (before + bytes, (offset - before as u64).try_into().ok()?);
        let start = map_private(len, 0, self.file.as_raw_fd(), offset)? as usize;
        mappings.insert(start, len);
        MAPPINGS.fetch_add(1, Relaxed);
        Some(Mapping { address: (start + before) as u64, start, len, lease: self.clone() })
    }

    fn yield_to_writer(&self) {
        let mut mappings = lock(&self.mappings);
        // SAFETY: this only asks. A lease that is being broken reads as what it is to become.
        if unsafe { libc::fcntl(self.file.as_raw_fd(), libc::F_GETLEASE) } != libc::F_RDLCK {
            for (start, len) in mappings.take().into_iter().flatten() {
                // SAFETY: the mapping is live, and the lock keeps it so.
                unsafe { detach(start as *mut c_void, len) };
            }
            self.give_up();
        }
    }

    fn give_up(&self) {
        // SAFETY: it takes a number.
        unsafe { libc::fcntl(self.file.as_raw_fd(), libc::F_SETLEASE, libc::F_UNLCK) };
    }
}

impl Drop for Lease {
    /// Closing is not enough, since a forked child may have the descriptor too.
    fn drop(&mut self) {
        if self.is_ours() {
            self.give_up();
        }
    }
}

pub struct Mapping {
    /// Of the first byte that was asked for.
    pub address: u64,
    start: usize,
    len: usize,
    lease: Arc<Lease>,
}

impl Drop for Mapping {
    fn drop(&mut self) {
        if self.lease.is_ours() {
            lock(&self.lease.mappings).as_mut().map(|mappings| mappings.remove(&self.start));
        }
        // SAFETY: the range is this mapping's, and the watcher is done with it.
        unsafe { libc::munmap(self.start as *mut c_void, self.len) };
        MAPPINGS.fetch_sub(1, Relaxed);
    }
}

fn map_private(len: usize, flags: c_int, file: c_int, offset: libc::off_t) -> Option<*mut c_void> {
    let flags = flags | libc::MAP_PRIVATE | libc::MAP_NORESERVE;
    let access = libc::PROT_READ | libc::PROT_WRITE;
    // SAFETY: the kernel picks addresses that are free.
    let start = unsafe { libc::mmap(ptr::null_mut(), len, access, flags, file, offset) };
    (start != libc::MAP_FAILED).then_some(start)
}

/// Replaces a mapping by a copy, piece by piece, each in one step for the threads that read it.
///
/// # Safety
///
/// The range is mapped, and starts a page.
unsafe fn detach(start: *mut c_void, len: usize) {
    const PIECE: usize = 32 << 20;
    for done in (0..len).step_by(PIECE) {
        let len = PIECE.min(len - done);
        let Some(copy) = map_private(len, libc::MAP_ANONYMOUS, -1, 0) else { return };
        // SAFETY: both ranges are mapped, and the piece keeps its contents.
        unsafe {
            let piece = start.byte_add(done);
            libc::madvise(copy, len, libc::MADV_HUGEPAGE);
            libc::memcpy(copy, piece, len);
            let flags = libc::MREMAP_MAYMOVE | libc::MREMAP_FIXED;
            if libc::mremap(copy, len, len, flags, piece) == libc::MAP_FAILED {
                libc::munmap(copy, len);
            }
        }
    }
}

/// The thread that hears of writers. It sleeps otherwise, and lasts as long as the process.
struct Watcher {
    process: u32,
    thread: c_int,
    leases: Arc<Mutex<Vec<Weak<Lease>>>>,
}

impl Watcher {
    fn of_this_process() -> Option<&'static Self> {
        // A lock here might be held at a fork.
        static CURRENT: AtomicPtr<Watcher> = AtomicPtr::new(ptr::null_mut());
        let current = CURRENT.load(Acquire);
        // SAFETY: watchers are never freed.
        if let Some(watcher) = unsafe { current.as_ref() }
            && watcher.process == process::id()
        {
            return Some(watcher);
        }
        let started: &'static Self = Box::leak(Box::new(Self::start()?));
        // The loser of a race still serves the one lease that it was started for.
        let _ =
            CURRENT.compare_exchange(current, ptr::from_ref(started).cast_mut(), AcqRel, Acquire);
        Some(started)
    }

    fn start() -> Option<Self> {
        let (leases, (sender, receiver)) =
            (Arc::<Mutex<Vec<Weak<Lease>>>>::default(), mpsc::channel());
        let watched = leases.clone();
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
                let all = Vec::from_iter(lock(&watched).iter().filter_map(Weak::upgrade));
                all.iter().for_each(|lease| lease.yield_to_writer());
            }
        };
        thread::Builder::new().name("warpline-lease".into()).spawn(watch).ok()?;
        Some(Self { process: process::id(), thread: receiver.recv().ok()?, leases })
    }
}
