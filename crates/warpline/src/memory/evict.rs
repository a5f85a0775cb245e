//! Choosing the copies that make room on a device, and freeing them.
//!
//! Cells that share a block are evicted together. Blocks are ordered by when they are needed next,
//! last first (Belady's rule), and then by least recent use. Near the front of that order, clean
//! blocks go before dirty ones. A *dirty* copy is the last writer's, while the host's is not valid.
//! It is written back, and evicted later as a clean one.

use std::cmp::Reverse;
use std::sync::{Arc, Weak};

use warpline_device::DeviceError;

use super::cell::{Cell, CellRef, CopyState};
use super::pin::is_pinned;
use super::prefetch::Prefetcher;
use crate::copy;
use crate::copy::CopyResult;
use crate::gpu::VectorClock;
use crate::graph::Scheduler;

/// An eviction scans every cell, so it tries to free at least the memory divided by this.
const MIN_SHARE: usize = 32;

/// The memory divided by this is how far an eviction looks beyond the victims that it needs. Within
/// that range, clean copies are evicted before dirty ones, and the dirty ones are written back
/// together, ahead of need.
const FRONT_SHARE: usize = 8;

/// After this many failed write-backs in a row, only clean copies are evicted.
const MAX_FAILURES: usize = 3;

const WRITE_BACK_BYTES: usize = 2 << 20;

/// Belongs to the device's launcher, which never evicts between a task's last staging and its
/// launch. A task that loses memory earlier is staged again.
pub(crate) struct Evictor<'a> {
    scheduler: &'a Arc<Scheduler>,
    device: usize,
    /// Counts stagings. It is the clock for
    /// [`Replica::wanted_at`](super::cell::Replica::wanted_at).
    pub now: u64,
    /// The cells that may have memory on the device, possibly with duplicates. Listing them visits
    /// all data, so it is put off until the first eviction.
    cells: Option<Vec<Weak<Cell>>>,
    write_backs: usize,
    /// The errors of the write-backs since the last one that succeeded.
    failures: Vec<DeviceError>,
}

/// Which copies may be evicted.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Evictable {
    /// Those that no task needs up to the one with this id.
    NeededAfter(u64),
    /// All but those of the task that was staged last.
    OfOtherTasks,
    All,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Evicted {
    /// Some clean blocks have gone, perhaps too few. The caller tries to allocate again.
    Freed,
    /// None have, but write-backs are under way, after which some are clean.
    AfterWriteBack,
    Nothing,
}

/// A block with its cells.
struct Victim {
    cells: Vec<Arc<Cell>>,
    block: u64,
    bytes: usize,
    is_evictable: bool,
    is_dirty: bool,
    /// A download is already saving it. It keeps its place in the order, because otherwise the next
    /// victim would be written back too.
    is_downloading: bool,
    /// The id of the first task that is yet to use it.
    next_user: u64,
    /// Like `next_user`, but `u64::MAX` if the copy is not valid, since keeping it saves no upload.
    next_reader: u64,
    wanted_at: u64,
}

impl Victim {
    fn join(&mut self, other: &mut Self) {
        self.cells.append(&mut other.cells);
        self.is_evictable &= other.is_evictable;
        self.is_dirty |= other.is_dirty;
        self.is_downloading |= other.is_downloading;
        self.next_user = self.next_user.min(other.next_user);
        self.next_reader = self.next_reader.min(other.next_reader);
        self.wanted_at = self.wanted_at.max(other.wanted_at);
    }
}

impl<'a> Evictor<'a> {
    pub fn new(scheduler: &'a Arc<Scheduler>, device: usize) -> Self {
        Self { scheduler, device, now: 0, cells: None, write_backs: 0, failures: Vec::new() }
    }

    /// Call when memory is no longer tight.
    pub fn reset(&mut self) {
        (self.cells, self.failures) = Default::default();
    }

    /// Call when the launcher has given a cell memory.
    pub fn add(&mut self, cell: CellRef) {
        let Some(cells) = &mut self.cells else { return };
        if cells.len() == cells.capacity() {
            prune(cells);
            cells.reserve(cells.len());
        }
        cells.push(cell.downgrade());
    }

    /// Tries to free `bytes`, not necessarily contiguous. `done` is the work that has run.
    pub fn evict(
        &mut self,
        bytes: usize,
        which: Evictable,
        done: &VectorClock,
        prefetcher: &mut Prefetcher,
    ) -> Evicted {
        let pool = &self.scheduler.devices()[self.device].pool;
        let (limit, in_use) = (pool.limit(), pool.usage().in_use);
        // If the workers are slow to free dropped data, it would be written back for nobody.
        self.scheduler.free_dropped();
        if pool.usage().in_use < in_use {
            return Evicted::Freed;
        }
        let to_free = bytes.max(limit / MIN_SHARE);
        // The front of the order: what is to be freed, and a margin in which clean blocks overtake.
        let (front_bytes, mut so_far) = (to_free.saturating_add(limit / FRONT_SHARE), 0);
        let front = self.victims(which, done, prefetcher).into_iter().take_while(|victim| {
            so_far += victim.bytes;
            so_far - victim.bytes < front_bytes
        });
        let (dirty, clean): (Vec<_>, Vec<_>) = front.partition(|victim| victim.is_dirty);
        let (mut freed, mut clean_left) = (0, 0);
        for victim in clean {
            if freed < to_free {
                victim.cells.iter().for_each(|cell| self.free_copy(cell));
                freed += victim.bytes;
            } else {
                clean_left += victim.bytes;
            }
        }
        // Writing back ahead of need keeps clean blocks ready for the next eviction.
        let will_run_short = clean_left < to_free && prefetcher.has_several_tasks();
        let is_writing_back = (freed < bytes || will_run_short) && self.write_back(dirty);
        match (freed, is_writing_back) {
            (1.., _) => Evicted::Freed,
            (0, true) => Evicted::AfterWriteBack,
            (0, false) => Evicted::Nothing,
        }
    }

    pub fn can_evict(&mut self, done: &VectorClock, prefetcher: &mut Prefetcher) -> bool {
        !self.victims(Evictable::All, done, prefetcher).is_empty()
    }

    pub fn is_writing_back(&self) -> bool {
        self.write_backs > 0
    }

    /// Call when a write-back has ended.
    pub fn written_back(&mut self, result: CopyResult) {
        self.write_backs -= 1;
        match result {
            Ok(()) => self.failures.clear(),
            Err(error) => self.failures.push(error),
        }
    }

    /// Takes the error that keeps dirty copies from being evicted, if any. Write-backs are then
    /// tried again.
    pub fn take_write_back_error(&mut self) -> Option<DeviceError> {
        std::mem::take(&mut self.failures).into_iter().nth(MAX_FAILURES - 1)
    }

    /// The blocks that may be evicted, in order of eviction.
    fn victims(
        &mut self,
        which: Evictable,
        done: &VectorClock,
        prefetcher: &mut Prefetcher,
    ) -> Vec<Victim> {
        let has_new_cells = self.scheduler.devices()[self.device].pool.take_new_cells();
        let known = self.cells.take().filter(|_| !has_new_cells);
        let mut cells = known.unwrap_or_else(|| self.scheduler.all_cells(self.device));
        prune(&mut cells);
        let mut victims: Vec<_> = cells
            .iter()
            .filter_map(|cell| self.examine(cell.upgrade()?, done, prefetcher))
            .collect();
        self.cells = Some(victims.iter().map(|victim| Arc::downgrade(&victim.cells[0])).collect());
        victims.sort_unstable_by_key(|victim| victim.block);
        victims.dedup_by(|next, first| {
            (first.block == next.block).then(|| first.join(next)).is_some()
        });
        victims.retain(|victim| {
            let is_allowed = match which {
                Evictable::NeededAfter(task) => victim.next_user > task,
                Evictable::OfOtherTasks => victim.wanted_at < self.now,
                Evictable::All => true,
            };
            let can_be_saved = || {
                self.failures.len() < MAX_FAILURES
                    && victim.cells.iter().all(|cell| cell.allocate_on_host(false).is_ok())
            };
            is_allowed
                && (victim.is_downloading
                    || victim.is_evictable && (!victim.is_dirty || can_be_saved()))
        });
        victims.sort_by_key(|victim| match which {
            Evictable::NeededAfter(_) => {
                (Reverse(victim.next_reader), victim.is_dirty, victim.wanted_at)
            }
            _ => (Reverse(0), false, victim.wanted_at),
        });
        victims
    }

    /// The victim for this one cell, if it has memory from the pool.
    fn examine(
        &self,
        cell: Arc<Cell>,
        done: &VectorClock,
        prefetcher: &mut Prefetcher,
    ) -> Option<Victim> {
        let state = cell.lock();
        let replica = state.replicas.get(self.device)?;
        let block =
            &replica.allocation.as_ref().filter(|allocation| allocation.block.is_pooled())?.block;
        let next_user = prefetcher.next_user(Arc::as_ptr(&cell).addr()).unwrap_or(u64::MAX);
        let is_arriving = matches!(replica.content, CopyState::Arriving(_));
        let is_only = !state.can_do_without(self.device);
        let is_downloading = is_only && state.is_downloading();
        let victim = Victim {
            cells: Vec::new(),
            block: block.address,
            bytes: block.bytes(),
            is_evictable: !is_arriving && cell.is_evictable(replica, done),
            is_dirty: is_downloading || is_only && state.poison.is_none(),
            is_downloading,
            next_user,
            next_reader: if replica.content.is_valid() { next_user } else { u64::MAX },
            wanted_at: replica.wanted_at,
        };
        drop(state);
        Some(Victim { cells: vec![cell], ..victim })
    }

    /// Only this launcher could have made the copy busy since it was examined, but another thread
    /// may have pinned it, and a split may have handed the cell other memory.
    fn free_copy(&self, cell: &Cell) {
        let mut state = cell.lock();
        if is_pinned(cell, state.on(self.device)) {
            return;
        }
        if !state.can_do_without(self.device) {
            if state.poison.is_none() || state.is_downloading() {
                return;
            }
            // Poisoned contents are arbitrary, and the host must not see them.
            state.blank = true;
        }
        let replica = state.on(self.device);
        if replica.content.is_valid() {
            self.scheduler.devices()[self.device].device.count_eviction();
        }
        (replica.allocation, replica.content) = (None, CopyState::Stale);
    }

    /// Starts to write the victims back. Returns whether any write-back is under way.
    fn write_back(&mut self, victims: Vec<Victim>) -> bool {
        // Each write-back is waited for as a whole, so large blocks go one by one.
        let (mut cells, mut bytes) = (Vec::new(), 0);
        // A block that is leaving may have other cells that a kernel still writes.
        let mut victims = victims.into_iter().filter(|victim| victim.is_evictable).peekable();
        while let Some(mut victim) = victims.next() {
            cells.append(&mut victim.cells);
            bytes += victim.bytes;
            if bytes >= WRITE_BACK_BYTES || victims.peek().is_none() {
                let has_begun =
                    copy::write_back(self.scheduler, self.device, std::mem::take(&mut cells));
                (self.write_backs, bytes) = (self.write_backs + usize::from(has_begun), 0);
            }
        }
        self.is_writing_back()
    }
}

/// Removes dead cells and duplicates.
fn prune(cells: &mut Vec<Weak<Cell>>) {
    cells.retain(|cell| cell.strong_count() > 0);
    cells.sort_unstable_by_key(Weak::as_ptr);
    cells.dedup_by_key(|cell| cell.as_ptr());
}
