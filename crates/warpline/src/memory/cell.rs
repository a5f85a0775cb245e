//! The unit of dependency and of validity: a rectangle of one datum.
//!
//! Dependencies keep a writer apart from every other user, so the lock here only settles races
//! between readers at different places. A cell that no device holds is *plain*, and CPU tasks use
//! it without the lock.

use std::alloc::Layout;
use std::mem::ManuallyDrop;
use std::ops::Deref;
use std::ptr::NonNull;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::sync::{Arc, Weak};

use parking_lot::{Mutex, MutexGuard};
use warpline_device::{Extent, Pitched};

use super::{Block, HostSide, Parcel, PinnedPool, Storage, Waiter, WorkerBuffers, WriteBack};
use crate::claim::{Mode, Rect};
use crate::gpu::{Clock, Point};
use crate::{Cause, TaskError};

pub(crate) struct Cell {
    pub rect: Rect,
    storage: Arc<Storage>,
    /// The host's copy is valid, no other is, and there is no poison. Written under the lock.
    plain: AtomicBool,
    /// How many entries of collections' tables point to its copies on devices.
    pub pins: AtomicU32,
    residence: Mutex<Residence>,
}

#[derive(Default)]
pub(crate) struct Residence {
    pub host: Content,
    /// The cell holds zeros that nobody has stored anywhere yet.
    pub blank: bool,
    pub poison: Option<TaskError>,
    /// The last writer to have started. Not kept up while the cell is plain.
    pub writer: u64,
    /// By device. A device that has never used the cell may be missing.
    pub replicas: Vec<Replica>,
    /// The device that wrote it last. While the host's copy is not valid, only this one's is a source:
    /// the others may still be on their way.
    pub origin: usize,
    /// May be writing to the host's memory, which nobody else may touch meanwhile.
    pub write_back: Option<Arc<WriteBack>>,
    /// Whether that brings the contents as they are now.
    pub is_write_back_current: bool,
}

/// The state of one copy.
#[derive(Default)]
pub(crate) enum Content {
    #[default]
    Stale,
    /// Being filled, for these tasks. Never the source of another copy.
    Arriving(Vec<Waiter>),
    /// On a device: valid for work that is ordered after `Replica::written`.
    Valid,
}

/// A cell on one device. Only that device's launcher orders work by it.
#[derive(Default)]
pub(crate) struct Replica {
    pub home: Option<Home>,
    pub content: Content,
    pub written: Point,
    /// The reads since then.
    pub read: Clock,
    pub leases: u32,
    /// When a task last asked for it, on the launcher's count.
    pub wanted_at: u64,
}

/// A cell's place in device memory. Cells that were brought there together share a block.
#[derive(Clone)]
pub(crate) struct Home {
    pub block: Arc<Block>,
    pub at: Pitched,
    /// The bytes after the cell that belong to nobody.
    pub slack: u32,
}

impl Home {
    pub fn parcel(&self, host: HostSide, extent: Extent) -> Parcel {
        let (device, slack, allocation) = (self.at, self.slack, self.block.allocation());
        Parcel { host, device, extent, slack, allocation }
    }
}

impl Content {
    pub fn is_valid(&self) -> bool {
        matches!(self, Self::Valid)
    }

    pub fn is_stale(&self) -> bool {
        matches!(self, Self::Stale)
    }

    /// Ends an arrival, and returns the tasks that waited for it.
    pub fn settle(&mut self, valid: bool) -> Vec<Waiter> {
        match std::mem::replace(self, if valid { Self::Valid } else { Self::Stale }) {
            Self::Arriving(waiters) => waiters,
            _ => Vec::new(),
        }
    }
}

impl Residence {
    pub fn on(&mut self, device: usize) -> &mut Replica {
        if self.replicas.len() <= device {
            self.replicas.reserve_exact(device + 1 - self.replicas.len());
            self.replicas.resize_with(device + 1, Replica::default);
        }
        &mut self.replicas[device]
    }

    /// The copy that others come from, unless the host's does.
    pub fn source(&self) -> Option<(usize, &Home)> {
        let replica =
            self.replicas.get(self.origin).filter(|replica| replica.content.is_valid())?;
        Some((self.origin, replica.home.as_ref()?))
    }

    /// Whether nothing is lost with this device's copy.
    pub fn can_do_without(&self, device: usize) -> bool {
        let is_elsewhere = self.host.is_valid() || self.blank || self.origin != device;
        match self.replicas.get(device).map(|replica| &replica.content) {
            None | Some(Content::Stale) => true,
            Some(Content::Arriving(_)) => false,
            Some(Content::Valid) => is_elsewhere,
        }
    }

    /// Makes the copy at `device`, or on the host, the valid one.
    pub fn overwrite(&mut self, writer: u64, mode: Mode, device: Option<usize>) {
        let content = |valid| if valid { Content::Valid } else { Content::Stale };
        (self.host, self.blank) = (content(device.is_none() || mode == Mode::Upload), false);
        (self.origin, self.is_write_back_current) = (device.unwrap_or(0), false);
        if !mode.reduces() {
            (self.poison, self.writer) = (None, writer);
        }
        for (index, replica) in self.replicas.iter_mut().enumerate() {
            replica.content = content(device == Some(index));
        }
    }

    /// Says whether the task has to be parked for a write-back.
    pub fn await_write_back(&mut self, waiter: impl FnOnce() -> Waiter) -> bool {
        let Some(write_back) = &self.write_back else { return false };
        write_back.0.lock().as_mut().map(|waiters| waiters.push(waiter())).is_some()
    }

    /// Whether a download of any kind is under way.
    pub fn is_downloading(&self) -> bool {
        matches!(self.host, Content::Arriving(_))
            || self.write_back.as_ref().is_some_and(|write_back| write_back.0.lock().is_some())
    }
}

impl Cell {
    pub fn new(storage: Arc<Storage>, rect: Rect) -> Self {
        let blank = storage.is_blank();
        let host = if blank { Content::Stale } else { Content::Valid };
        let residence = Mutex::new(Residence { host, blank, ..Residence::default() });
        Self { rect, storage, plain: AtomicBool::new(!blank), pins: AtomicU32::new(0), residence }
    }

    /// A part of this cell. It is unusable until [`hand_over`](Self::hand_over).
    pub fn piece(&self, rect: Rect) -> Self {
        Self::new(self.storage.clone(), rect)
    }

    /// Storage without memory for a datum that this cell is the whole of.
    pub fn blank_storage(&self) -> Storage {
        let blank =
            Storage::blank(self.element(), self.rect.rows.len(), self.rect.cols.len(), None);
        blank.expect("the datum itself has this size")
    }

    /// Passes the state of this cell, whose tasks have all finished, to the pieces that replace it.
    pub fn hand_over(&self, pieces: &[Arc<Self>]) {
        let whole = std::mem::take(&mut *self.lock());
        let same =
            |content: &Content| if content.is_valid() { Content::Valid } else { Content::Stale };
        for piece in pieces {
            let replicas = whole.replicas.iter().map(|replica| Replica {
                home: replica.home.clone().map(|home| Home {
                    at: piece.within(self, home.at),
                    slack: 0,
                    ..home
                }),
                content: same(&replica.content),
                ..Replica::default()
            });
            *piece.lock() = Residence {
                host: same(&whole.host),
                poison: whole.poison.clone(),
                replicas: replicas.collect(),
                write_back: whole.write_back.clone(),
                is_write_back_current: false,
                ..whole
            };
            piece.plain.store(self.is_plain(), Release);
        }
    }

    pub fn lock(&self) -> MutexGuard<'_, Residence> {
        self.residence.lock()
    }

    /// For changes after which the cell is not plain.
    pub fn lock_for_device(&self) -> MutexGuard<'_, Residence> {
        let residence = self.lock();
        self.plain.store(false, Release);
        residence
    }

    pub fn is_plain(&self) -> bool {
        self.plain.load(Acquire)
    }

    pub fn element(&self) -> Layout {
        self.storage.element
    }

    pub fn extent(&self) -> Extent {
        Extent {
            width: self.rect.rows.len().saturating_mul(self.element().size()),
            runs: self.rect.cols.len(),
        }
    }

    /// Where this cell lies, if `corner`, which starts no later, lies at `at` in the same memory.
    pub fn within(&self, corner: &Self, at: Pitched) -> Pitched {
        let rows = self.rect.rows.start - corner.rect.rows.start;
        at.offset(rows * self.element().size(), self.rect.cols.start - corner.rect.cols.start)
    }

    pub fn on_host(&self) -> Option<Pitched> {
        Some(
            self.storage
                .start()?
                .offset(self.rect.rows.start * self.element().size(), self.rect.cols.start),
        )
    }

    /// With `will_overwrite`, the cell is then either written whole or poisoned.
    pub fn allocate_on_host(&self, will_overwrite: bool) -> Result<(), Cause> {
        self.storage.allocate(if will_overwrite { self.extent().bytes() } else { 0 })
    }

    pub fn is_from(&self, pinned: &Arc<PinnedPool>) -> bool {
        self.storage.is_from(pinned)
    }

    /// Notes that a task is about to run on the host, which holds all that it reads. Says whether it
    /// has to be parked first, for a write-back.
    pub fn use_on_host(&self, id: u64, mode: Mode, waiter: impl FnOnce() -> Waiter) -> bool {
        let mut residence = self.lock();
        let waits = residence.await_write_back(waiter);
        if mode.writes() {
            residence.overwrite(id, mode, None);
        } else if std::mem::take(&mut residence.blank) {
            residence.host = Content::Valid;
        }
        let alone = residence.replicas.iter().all(|replica| replica.content.is_stale());
        self.plain.store(alone && residence.poison.is_none(), Release);
        waits
    }

    pub fn worker_buffers(&self) -> Option<&WorkerBuffers> {
        self.storage.worker_buffers()
    }

    /// Poisons a reduction's buffer, which no later contribution can make sound again.
    pub fn spoil(&self, failure: &TaskError) {
        failure.keep_if_earliest(&mut self.lock_for_device().poison);
    }

    /// On a device, a later writer may have been launched already; its output then stands.
    pub fn poison(&self, writer: u64, failure: &TaskError) {
        let mut residence = self.lock_for_device();
        if residence.writer <= writer {
            (residence.writer, residence.poison) = (writer, Some(failure.clone()));
        }
    }
}

/// A task's pointer to one of its cells.
#[derive(Clone, Copy)]
pub(crate) struct CellRef(NonNull<Cell>);

// SAFETY: it stands for a `&Cell`, and a cell is `Sync`.
unsafe impl Send for CellRef {}
// SAFETY: as above.
unsafe impl Sync for CellRef {}

impl CellRef {
    /// # Safety
    ///
    /// It is used only while a task in the cell's history is unfinished.
    pub unsafe fn new(cell: &Arc<Cell>) -> Self {
        // SAFETY: an `Arc` is not null.
        Self(unsafe { NonNull::new_unchecked(Arc::as_ptr(cell).cast_mut()) })
    }

    /// It only tells cells apart, so it may be asked at any time.
    pub fn key(self) -> usize {
        self.0.addr().get()
    }

    pub fn downgrade(self) -> Weak<Cell> {
        // SAFETY: the pointer is that of a live `Arc`, whose count this leaves as it is.
        Arc::downgrade(&ManuallyDrop::new(unsafe { Arc::from_raw(self.0.as_ptr()) }))
    }
}

impl Deref for CellRef {
    type Target = Cell;

    fn deref(&self) -> &Cell {
        // SAFETY: a cell is freed after the tasks in its history.
        unsafe { self.0.as_ref() }
    }
}

/// A temporary block for an access whose cells lie apart on the device.
pub(crate) struct Detour {
    pub access: usize,
    pub block: Arc<Block>,
}
