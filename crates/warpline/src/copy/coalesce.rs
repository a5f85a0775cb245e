//! Merging the small copies that tasks need into batches.
//!
//! There is no timer. While only a few requests are in flight, new ones start at once, one by one
//! except for neighbouring cells. Beyond that, new ones wait for those in flight, and then start as one batch.

use std::sync::Arc;

use parking_lot::Mutex;
use smallvec::{SmallVec, smallvec};
use warpline_device::Direction;

use super::download::fetched;
use super::engine::{CopyBatch, CopyKind, SLOT_BYTES};
use super::request::{CopyRequest, HostSide};
use crate::gpu::Message;
use crate::graph::Scheduler;
use crate::memory::CellRef;

const FEW_REQUESTS: usize = 16;

pub(crate) type CellRefs = SmallVec<[CellRef; 1]>;

/// The small requests of one device and one direction.
#[derive(Default)]
pub(super) struct Coalescer(Mutex<Backlog>);

#[derive(Default)]
struct Backlog {
    waiting: CellCopies,
    in_flight: usize,
}

#[derive(Default)]
struct CellCopies {
    cells: CellRefs,
    requests: Vec<CopyRequest>,
    /// The room that the requests take in a slot.
    bytes: usize,
}

impl CellCopies {
    fn add(&mut self, cell: CellRef, request: CopyRequest) {
        self.bytes += request.extent.bytes() + request.slack as usize;
        self.cells.push(cell);
        self.requests.push(request);
    }

    fn of(cell: CellRef, request: CopyRequest) -> Self {
        let mut copies = Self::default();
        copies.add(cell, request);
        copies
    }

    /// Whether the next cell is of the same datum, and follows the last one on the device.
    fn is_continued_by(&self, (cell, request): &(CellRef, CopyRequest)) -> bool {
        self.cells.last().is_some_and(|last| last.datum.serial == cell.datum.serial)
            && self.requests.last().is_some_and(|last| last.joins(request, Direction::Upload))
    }

    fn into_items(self) -> impl Iterator<Item = (CellRef, CopyRequest)> {
        self.cells.into_iter().zip(self.requests)
    }
}

impl Coalescer {
    /// Adds `new` requests, and notes that `done` requests have finished. Returns those that can
    /// start now, and whether they are few enough to start one by one.
    fn update(&self, new: CellCopies, done: usize) -> Option<(CellCopies, bool)> {
        let mut backlog = self.0.lock();
        backlog.in_flight -= done;
        new.into_items().for_each(|(cell, request)| backlog.waiting.add(cell, request));
        let count = backlog.waiting.requests.len();
        let are_few = backlog.in_flight + count <= FEW_REQUESTS;
        if !are_few && backlog.in_flight > 0 && backlog.waiting.bytes < SLOT_BYTES / 2 {
            return None;
        }
        backlog.in_flight += count;
        Some((std::mem::take(&mut backlog.waiting), are_few))
    }
}

/// From this size on, a copy takes as long as the driver calls for it, so it is not coalesced.
const LARGE_BYTES: usize = 256 << 10;

/// Requests that one thread collects. It must [send](Self::send) them before it waits for anything.
pub(crate) struct Outbox<'a> {
    scheduler: &'a Arc<Scheduler>,
    direction: Direction,
    device: usize,
    copies: CellCopies,
}

impl<'a> Outbox<'a> {
    pub fn new(scheduler: &'a Arc<Scheduler>, direction: Direction) -> Self {
        Self { scheduler, direction, device: 0, copies: CellCopies::default() }
    }

    pub fn len(&self) -> usize {
        self.copies.requests.len()
    }

    /// Every copy that a task needs starts here.
    ///
    /// # Safety
    ///
    /// The request fills a copy of the cell that is marked `Arriving`. A task waits for that copy,
    /// and is ordered after it if it is an upload. That task keeps the cell and its memory alive,
    /// and writers away.
    pub unsafe fn add(&mut self, device: usize, cell: CellRef, request: CopyRequest) {
        let (state, bytes) = (&self.scheduler.devices()[device], request.extent.bytes());
        if let (Direction::Upload, HostSide::Memory(from)) = (self.direction, request.host)
            && cell.is_from(&state.pinned)
        {
            // SAFETY: the caller's promise.
            let result =
                unsafe { state.copy_engine.upload_pinned(from, request.device, request.extent) };
            return state.send(Message::UploadQueued(smallvec![cell], result));
        }
        if bytes >= LARGE_BYTES {
            return start(self.scheduler, device, self.direction, CellCopies::of(cell, request), 0);
        }
        if device != self.device || self.copies.bytes + bytes > SLOT_BYTES {
            self.send();
        }
        self.device = device;
        self.copies.add(cell, request);
    }

    #[inline]
    pub fn send(&mut self) {
        if self.len() > 0 {
            let copies = std::mem::take(&mut self.copies);
            coalesce(self.scheduler, self.device, self.direction, copies, 0);
        }
    }
}

/// Passes `new` and `done` to the coalescer, and starts the requests that it returns.
fn coalesce(
    scheduler: &Arc<Scheduler>,
    device: usize,
    direction: Direction,
    new: CellCopies,
    done: usize,
) {
    let coalescers = &scheduler.devices()[device].copy_engine.coalescers;
    let Some((copies, are_few)) =
        coalescers[usize::from(direction == Direction::Download)].update(new, done)
    else {
        return;
    };
    if are_few {
        let mut items = copies.into_items().peekable();
        while let Some((cell, request)) = items.next() {
            let mut run = CellCopies::of(cell, request);
            while let Some((cell, request)) = items.next_if(|next| run.is_continued_by(next)) {
                run.add(cell, request);
            }
            let count = run.requests.len();
            start(scheduler, device, direction, run, count);
        }
    } else {
        let count = copies.requests.len();
        start(scheduler, device, direction, copies, count);
    }
}

/// Starts one batch. `counted` of its requests are in the coalescer's `in_flight` count.
fn start(
    scheduler: &Arc<Scheduler>,
    device: usize,
    direction: Direction,
    copies: CellCopies,
    counted: usize,
) {
    let CellCopies { cells, requests, .. } = copies;
    let (engine, scheduler) = (&scheduler.devices()[device].copy_engine, scheduler.clone());
    let kind =
        if direction == Direction::Upload { CopyKind::QueuedUpload } else { CopyKind::Download };
    let done = move |result| {
        // This comes first, while the tasks that wait for these cells still keep the runtime alive.
        if counted > 0 {
            coalesce(&scheduler, device, direction, CellCopies::default(), counted);
        }
        match kind {
            CopyKind::Download => fetched(&scheduler, device, &cells, &result),
            _ => scheduler.devices()[device].send(Message::UploadQueued(cells, result)),
        }
    };
    // SAFETY: the contract of `Outbox::add`.
    unsafe { engine.start(CopyBatch { kind, requests, io: None }, done) };
}
