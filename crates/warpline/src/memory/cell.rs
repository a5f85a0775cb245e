//! The unit of dependency and of validity: a rectangle of one datum.
//!
//! Dependencies keep a writer apart from every other user, so the lock here only settles races
//! between readers at different places. A cell that no device holds is *plain*, and CPU tasks use
//! it without the lock.

use std::alloc::Layout;
use std::mem::ManuallyDrop;
use std::ops::Deref;
use std::ptr::NonNull;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::{Arc, Weak};

use parking_lot::{Mutex, MutexGuard};
use warpline_device::{Extent, Pitched};

use super::host::PinnedPool;
use super::pin::{PinCount, is_pinned};
use super::pool::Block;
use super::storage::Storage;
use crate::copy::{CopyRequest, HostSide};
use crate::cpu::LastUse;
use crate::gpu::{StreamPoint, TaskSet, VectorClock};
use crate::graph::{Mode, Rect, Waiter};
use crate::reduction::{Target, WorkerBuffers};
use crate::{Cause, TaskError};

pub(crate) struct Cell {
    pub rect: Rect,
    pub(super) storage: Arc<Storage>,
    /// The host's copy is valid, no other is, and there is no poison. Written under the lock.
    pub(super) plain: AtomicBool,
    pub(super) pins: PinCount,
    state: Mutex<CellState>,
    pub datum: Datum,
    pub last_use: LastUse,
}

/// What a cell knows of the whole that it is in.
#[derive(Clone, Copy)]
pub(crate) struct Datum {
    /// The [serial number](crate::graph::Tree) of its root.
    pub serial: u64,
    pub rows: usize,
    pub cols: usize,
}

#[derive(Default)]
pub(crate) struct CellState {
    pub host: CopyState,
    /// The cell holds zeros that nobody has stored anywhere yet.
    pub blank: bool,
    pub poison: Option<TaskError>,
    /// The last writer to have started. Not updated while the cell is plain.
    pub writer: u64,
    /// By device. A device that has never used the cell may be missing.
    pub replicas: Vec<Replica>,
    /// The device that wrote it last. While the host's copy is not valid, only this device's copy
    /// may be a source, since those on other devices may still be in flight.
    pub origin: usize,
    /// The latest write-back. While it runs, nothing else may touch the cell's host memory.
    pub write_back: Option<Arc<WriteBack>>,
    /// Whether the write-back carries the current contents: no writer has started since it began.
    pub is_write_back_current: bool,
    /// Set while the only valid copy is moving within its device. The tasks wait to fetch it.
    pub moving: Option<Vec<Waiter>>,
}

/// The state of one copy.
#[derive(Default)]
pub(crate) enum CopyState {
    #[default]
    Stale,
    /// Being filled, while these tasks wait. Never the source of another copy.
    Arriving(Vec<Waiter>),
    /// On a device: valid for work that is ordered after `Replica::written`.
    Valid,
}

/// A cell's copy on one device. Only that device's launcher uses `written` and `read` to order
/// work.
#[derive(Default)]
pub(crate) struct Replica {
    pub allocation: Option<DeviceAllocation>,
    pub content: CopyState,
    pub written: StreamPoint,
    /// The reads since `written`.
    pub read: VectorClock,
    /// All of those that are in the launcher's list, if the last on its stream is. It may have more.
    pub listed_readers: TaskSet,
    /// When a task last used it, on the [evictor's clock](super::Evictor::now).
    pub wanted_at: u64,
}

/// A cell's place in device memory. Cells that were brought there together share a block.
#[derive(Clone)]
pub(crate) struct DeviceAllocation {
    pub block: Arc<Block>,
    pub at: Pitched,
    /// The unused bytes after the cell.
    pub slack: u32,
}

impl DeviceAllocation {
    pub fn request(&self, host: HostSide, extent: Extent) -> CopyRequest {
        let chunk_id = self.block.chunk_id();
        CopyRequest { host, device: self.at, extent, slack: self.slack, chunk_id }
    }
}

impl CopyState {
    pub fn is_valid(&self) -> bool {
        matches!(self, Self::Valid)
    }

    pub fn is_stale(&self) -> bool {
        matches!(self, Self::Stale)
    }

    /// Call when a transfer into this copy has ended. Returns any tasks that waited for it.
    pub fn set_valid(&mut self, valid: bool) -> Vec<Waiter> {
        match std::mem::replace(self, if valid { Self::Valid } else { Self::Stale }) {
            Self::Arriving(waiters) => waiters,
            _ => Vec::new(),
        }
    }
}

impl CellState {
    pub fn on(&mut self, device: usize) -> &mut Replica {
        if self.replicas.len() <= device {
            self.replicas.reserve_exact(device + 1 - self.replicas.len());
            self.replicas.resize_with(device + 1, Replica::default);
        }
        &mut self.replicas[device]
    }

    /// Whether a copy to the device has to be started before a task with this mode can run there.
    pub fn needs_copy(&mut self, device: usize, mode: Mode) -> bool {
        mode.reads() && !self.blank && self.on(device).content.is_stale()
    }

    /// The device copy from which other copies are filled while the host's is not valid.
    pub fn source(&self) -> Option<(usize, &DeviceAllocation)> {
        let replica = self
            .replicas
            .get(self.origin)
            .filter(|replica| replica.content.is_valid() && self.moving.is_none())?;
        Some((self.origin, replica.allocation.as_ref()?))
    }

    /// The blocks that its copies lie in.
    pub(super) fn blocks(&self) -> impl Iterator<Item = &Block> {
        self.replicas.iter().filter_map(|replica| Some(&*replica.allocation.as_ref()?.block))
    }

    /// Whether this device's copy can be freed without losing the contents.
    pub fn can_do_without(&self, device: usize) -> bool {
        let is_elsewhere = self.host.is_valid() || self.blank || self.origin != device;
        match self.replicas.get(device).map(|replica| &replica.content) {
            None | Some(CopyState::Stale) => true,
            Some(CopyState::Arriving(_)) => false,
            Some(CopyState::Valid) => is_elsewhere,
        }
    }

    /// Makes the copy at `device`, or on the host, the valid one.
    pub fn overwrite(&mut self, writer: u64, mode: Mode, device: Option<usize>) {
        let content = |valid| if valid { CopyState::Valid } else { CopyState::Stale };
        (self.host, self.blank) = (content(device.is_none() || mode == Mode::Upload), false);
        (self.origin, self.is_write_back_current) = (device.unwrap_or(0), false);
        if !mode.reduces() {
            (self.poison, self.writer) = (None, writer);
        }
        for (index, replica) in self.replicas.iter_mut().enumerate() {
            replica.content = content(device == Some(index));
        }
    }

    /// Returns whether the task has to be parked for a write-back.
    pub fn await_write_back(&mut self, waiter: impl FnOnce() -> Waiter) -> bool {
        let Some(write_back) = &self.write_back else { return false };
        write_back.0.lock().as_mut().map(|waiters| waiters.push(waiter())).is_some()
    }

    /// Whether a download of any kind is under way.
    pub fn is_downloading(&self) -> bool {
        matches!(self.host, CopyState::Arriving(_))
            || self.write_back.as_ref().is_some_and(|write_back| write_back.0.lock().is_some())
    }
}

impl Cell {
    pub fn new(storage: Arc<Storage>, datum: Datum, rect: Rect) -> Self {
        let blank = storage.is_blank();
        let host = if blank { CopyState::Stale } else { CopyState::Valid };
        let state = Mutex::new(CellState { host, blank, ..CellState::default() });
        let (plain, pins) = (AtomicBool::new(!blank), PinCount::default());
        Self { rect, storage, plain, pins, state, datum, last_use: LastUse::default() }
    }

    /// New blank storage for a datum that consists of this one cell.
    pub fn blank_storage(&self) -> Storage {
        let blank =
            Storage::blank(self.element(), self.rect.rows.len(), self.rect.cols.len(), None);
        blank.expect("a datum of this size exists")
    }

    pub fn lock(&self) -> MutexGuard<'_, CellState> {
        self.state.lock()
    }

    /// For changes after which the cell is not plain.
    pub fn lock_for_device(&self) -> MutexGuard<'_, CellState> {
        let state = self.lock();
        self.plain.store(false, Release);
        state
    }

    pub fn is_plain(&self) -> bool {
        self.plain.load(Acquire)
    }

    pub fn element(&self) -> Layout {
        self.storage.element
    }

    pub fn extent(&self) -> Extent {
        self.rect.extent(self.element().size())
    }

    /// The position of this cell, given that `other` is at `at` in the same memory.
    pub fn within(&self, other: &Self, at: Pitched) -> Pitched {
        self.rect.locate(&other.rect, at, self.element().size())
    }

    pub fn on_host(&self) -> Option<Pitched> {
        let start = self.storage.start()?;
        Some(start.offset(self.rect.rows.start * self.element().size(), self.rect.cols.start))
    }

    /// `will_overwrite` promises that the cell will be either written whole or poisoned.
    pub fn allocate_on_host(&self, will_overwrite: bool) -> Result<(), Cause> {
        self.storage.allocate(if will_overwrite { self.extent().bytes() } else { 0 })
    }

    pub fn is_from(&self, pinned: &Arc<PinnedPool>) -> bool {
        self.storage.is_from(pinned)
    }

    /// Notes that a task is about to run on the host, where all its inputs are valid. Returns
    /// whether it has to be parked first, for a write-back.
    pub fn use_on_host(&self, id: u64, mode: Mode, waiter: impl FnOnce() -> Waiter) -> bool {
        let mut state = self.lock();
        let waits = state.await_write_back(waiter);
        if mode.writes() {
            state.overwrite(id, mode, None);
        } else if std::mem::take(&mut state.blank) {
            state.host = CopyState::Valid;
        }
        let alone = state.replicas.iter().all(|replica| replica.content.is_stale());
        self.plain.store(alone && state.poison.is_none(), Release);
        waits
    }

    pub fn reduction_target(&self) -> Option<&Target> {
        self.storage.reduction_target()
    }

    pub fn worker_buffers(&self) -> Option<&WorkerBuffers> {
        self.storage.worker_buffers()
    }

    /// Whether this copy may be freed: no work on the device still uses it, and it is not pinned.
    pub(super) fn is_evictable(&self, replica: &Replica, done: &VectorClock) -> bool {
        done.has(replica.written) && done.covers(&replica.read) && !is_pinned(self, replica)
    }

    /// For the device's launcher. Frees the copy there, unless it is the only valid one or is in
    /// use. A task that is not launched yet loses nothing: it is staged again before its launch.
    pub fn drop_spare_copy(&self, device: usize, done: &VectorClock) {
        let mut state = self.lock();
        if self.is_evictable(state.on(device), done) && state.can_do_without(device) {
            let replica = state.on(device);
            (replica.allocation, replica.content) = (None, CopyState::Stale);
        }
    }

    /// Poisons a reduction's buffer, which no later contribution can make valid again.
    pub fn poison_buffer(&self, failure: &TaskError) {
        failure.keep_if_earliest(&mut self.lock_for_device().poison);
    }

    pub fn poison(&self, writer: u64, failure: &TaskError) {
        let mut state = self.lock_for_device();
        (state.writer, state.poison) = (writer, Some(failure.clone()));
    }

    /// For a writer on a device that a later one may have followed already. That one's output
    /// stands.
    pub fn poison_unless_overwritten(&self, writer: u64, failure: &TaskError) {
        let mut state = self.lock_for_device();
        if state.writer <= writer {
            (state.writer, state.poison) = (writer, Some(failure.clone()));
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

    /// An identity for the cell. It does not dereference the pointer, so it is safe at any time.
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

/// The tasks that wait for a write-back to end. `None` once it has.
pub(crate) struct WriteBack(pub Mutex<Option<Vec<Waiter>>>);
