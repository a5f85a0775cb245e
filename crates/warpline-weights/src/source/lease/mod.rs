//! Mappings that keep their contents when the file is overwritten.
//!
//! A mapped file that is changed in place changes the tensors, and one that is truncated kills the
//! process. So a file is mapped only under a read lease (see `fcntl(2)`), with which Linux holds up
//! whoever opens it for writing, and signals the [`watcher`]. That thread [detaches](detach) the
//! mappings: it puts copies in ordinary memory at their addresses. Then it lets the writer go on.
//!
//! One lock guards all leases and mappings. The watcher holds it while it detaches, and so does a
//! thread that forks, whose child then takes leases of its own.

mod detach;
mod watcher;

use std::collections::BTreeMap;
use std::fs::File;
use std::os::fd::AsRawFd;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use libc::c_int;

use self::detach::{WriteBarrier, map_private};
use super::{Stamp, stamp};

/// Each takes one of the process's descriptors, of which there may be only 1,024.
const MAX_LEASES: usize = 256;

/// Half of what Linux allows a process by default.
const MAX_MAPPINGS: usize = 32_000;

struct Leases {
    /// The watcher's thread, once it runs.
    watcher: Option<c_int>,
    held: BTreeMap<u64, Held>,
    next_id: u64,
    mappings: usize,
}

struct Held {
    /// A description of the file that nothing else uses, so that the lease ends with the process.
    file: File,
    stamp: Stamp,
    /// The length of each live mapping, by its address.
    mappings: BTreeMap<usize, usize>,
}

fn leases() -> MutexGuard<'static, Leases> {
    static LEASES: Mutex<Leases> =
        Mutex::new(Leases { watcher: None, held: BTreeMap::new(), next_id: 0, mappings: 0 });
    LEASES.lock().unwrap_or_else(PoisonError::into_inner)
}

fn own_path(file: &File, folder: &str) -> String {
    format!("/proc/self/{folder}/{}", file.as_raw_fd())
}

impl Leases {
    /// Opens the file anew, and takes a lease on that.
    fn lease(&mut self, file: &File) -> Option<File> {
        let own = File::open(own_path(file, "fd")).ok()?;
        self.watcher = self.watcher.or_else(watcher::start);
        (watcher::direct_signals(&own, self.watcher?) && set_lease(&own, libc::F_RDLCK))
            .then_some(own)
    }

    /// Gives up the leases that writers are waiting for.
    fn yield_to_writers(&mut self) {
        // SAFETY: this only asks. A lease that is being broken reads as what it is to become.
        let kind = |held: &Held| unsafe { libc::fcntl(held.file.as_raw_fd(), libc::F_GETLEASE) };
        let mut barrier = None;
        for (_, held) in self.held.extract_if(.., |_, held| kind(held) != libc::F_RDLCK) {
            held.detach(&mut barrier);
            set_lease(&held.file, libc::F_UNLCK);
        }
    }

    /// Replaces the parent's leases, which a forked child must leave to it.
    fn renew_in_child(&mut self) {
        let mut barrier = None;
        self.watcher = None;
        for (id, held) in std::mem::take(&mut self.held) {
            match (!held.mappings.is_empty()).then(|| self.lease(&held.file)).flatten() {
                Some(file) => _ = self.held.insert(id, Held { file, ..held }),
                None => held.detach(&mut barrier),
            }
        }
    }
}

fn set_lease(file: &File, kind: c_int) -> bool {
    // SAFETY: it takes a number.
    unsafe { libc::fcntl(file.as_raw_fd(), libc::F_SETLEASE, kind) == 0 }
}

impl Held {
    fn detach(&self, barrier: &mut Option<WriteBarrier>) {
        for (&start, &len) in &self.mappings {
            let barrier = barrier.get_or_insert_with(WriteBarrier::new);
            // SAFETY: the mapping is live, and the lock keeps it so.
            if !unsafe { barrier.detach(start, len, || self.is_intact()) } {
                let path = std::fs::read_link(own_path(&self.file, "fd")).unwrap_or_default();
                let path = warpline_io::escaped(&path);
                eprintln!(
                    "warpline: {path} was overwritten before its tensors could be copied, so using them ends this process"
                );
            }
        }
    }

    /// A writer waits for 45 s by default, which a process that is stopped or slow may miss.
    fn is_intact(&self) -> bool {
        let state = || std::fs::read_to_string(own_path(&self.file, "fdinfo"));
        self.file.metadata().is_ok_and(|now| stamp(&now) == self.stamp)
            || state().is_ok_and(|state| state.contains("LEASE"))
    }
}

pub struct Lease(u64);

impl Lease {
    /// Fails for another user's file, one that is open for writing, and a file system without
    /// leases.
    pub fn take(file: &File) -> Option<Arc<Self>> {
        watcher::follow_forks();
        let mut leases = leases();
        let file = (leases.held.len() < MAX_LEASES).then(|| leases.lease(file))??;
        let (id, stamp) = (leases.next_id, stamp(&file.metadata().ok()?));
        leases.next_id += 1;
        leases.held.insert(id, Held { file, stamp, mappings: BTreeMap::new() });
        Some(Arc::new(Self(id)))
    }

    /// Maps bytes of the lease's file, to be copied on a write. Fails once the lease is given up.
    pub fn map(self: &Arc<Self>, file: &File, offset: u64, bytes: usize) -> Option<Mapping> {
        let leases = &mut *leases();
        let held = leases.held.get_mut(&self.0).filter(|_| leases.mappings < MAX_MAPPINGS)?;
        let before = offset as usize % rustix::param::page_size();
        let (len, offset) = (before + bytes, (offset - before as u64).try_into().ok()?);
        let start = map_private(len, 0, file.as_raw_fd(), offset)? as usize;
        held.mappings.insert(start, len);
        leases.mappings += 1;
        Some(Mapping { address: (start + before) as u64, start, len, lease: self.clone() })
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        leases().held.remove(&self.0);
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
        let mut leases = leases();
        leases.held.get_mut(&self.lease.0).map(|held| held.mappings.remove(&self.start));
        leases.mappings -= 1;
        drop(leases);
        // SAFETY: the range is this mapping's, and the watcher is done with it.
        unsafe { libc::munmap(self.start as *mut _, self.len) };
    }
}
