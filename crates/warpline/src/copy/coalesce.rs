//! Putting together the small copies that tasks need.
//!
//! There is no timer. A few requests go at once, one by one. While more than a few are on their way,
//! later ones wait for them, and then go as one batch.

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
    on_the_way: usize,
}

#[derive(Default)]
struct CellCopies {
    pub cells: CellRefs,
    pub requests: Vec<CopyRequest>,
    /// In a slot.
    pub bytes: usize,
}

impl CellCopies {
    pub fn add(&mut self, cell: CellRef, request: CopyRequest) {
        self.bytes += request.extent.bytes() + request.slack as usize;
        self.cells.push(cell);
        self.requests.push(request);
    }

    pub fn of(cell: CellRef, request: CopyRequest) -> Self {
        let mut copies = Self::default();
        copies.add(cell, request);
        copies
    }

    pub fn into_items(self) -> impl Iterator<Item = (CellRef, CopyRequest)> {
        self.cells.into_iter().zip(self.requests)
    }
}

impl Coalescer {
    /// Takes in new requests and the news that some are `done`. Returns those that need not wait, and
    /// whether they are so few as to go one by one.
    fn take_in(&self, new: CellCopies, done: usize) -> Option<(CellCopies, bool)> {
        let mut backlog = self.0.lock();
        backlog.on_the_way -= done;
        new.into_items().for_each(|(cell, request)| backlog.waiting.add(cell, request));
        let count = backlog.waiting.requests.len();
        let are_few = backlog.on_the_way + count <= FEW_REQUESTS;
        if !are_few && backlog.on_the_way > 0 && backlog.waiting.bytes < SLOT_BYTES / 2 {
            return None;
        }
        backlog.on_the_way += count;
        Some((std::mem::take(&mut backlog.waiting), are_few))
    }
}

/// A copy of this size takes as long as the calls for it.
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

    /// The one way in for the copies that tasks need.
    ///
    /// # Safety
    ///
    /// The request is for the cell's copy that is arriving. A task waits for that, and is ordered after
    /// an upload: it keeps the cell and its memory alive, and writers away.
    pub unsafe fn add(&mut self, device: usize, cell: CellRef, request: CopyRequest) {
        let (state, bytes) = (&self.scheduler.devices()[device], request.extent.bytes());
        if let (Direction::Upload, HostSide::Memory(from)) = (self.direction, request.host)
            && cell.is_from(&state.pinned)
        {
            // SAFETY: the caller's promise.
            let result =
                unsafe { state.copy_engine.upload_pinned(from, request.device, request.extent) };
            return state.send(Message::Uploaded(smallvec![cell], result));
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
            coalesce(
                self.scheduler,
                self.device,
                self.direction,
                std::mem::take(&mut self.copies),
                0,
            );
        }
    }
}

/// Tells the coalescer of `new` requests and of how many are `done`, and starts those that it lets go.
fn coalesce(
    scheduler: &Arc<Scheduler>,
    device: usize,
    direction: Direction,
    new: CellCopies,
    done: usize,
) {
    let coalescers = &scheduler.devices()[device].copy_engine.coalescers;
    let Some((copies, are_few)) =
        coalescers[usize::from(direction == Direction::Download)].take_in(new, done)
    else {
        return;
    };
    if are_few {
        for (cell, request) in copies.into_items() {
            start(scheduler, device, direction, CellCopies::of(cell, request), 1);
        }
    } else {
        let count = copies.requests.len();
        start(scheduler, device, direction, copies, count);
    }
}

/// Starts one batch, of which the coalescer has `counted` this many requests.
fn start(
    scheduler: &Arc<Scheduler>,
    device: usize,
    direction: Direction,
    copies: CellCopies,
    counted: usize,
) {
    let (CellCopies { cells, requests, .. }, own) = (copies, scheduler.clone());
    let kind =
        if direction == Direction::Upload { CopyKind::QueuedUpload } else { CopyKind::Download };
    let done = move |result| {
        // First, while the tasks that wait for these cells keep the runtime from ending.
        if counted > 0 {
            coalesce(&own, device, direction, CellCopies::default(), counted);
        }
        match kind {
            CopyKind::Download => fetched(&own, device, &cells, &result),
            _ => own.devices()[device].send(Message::Uploaded(cells, result)),
        }
    };
    // SAFETY: what `Outbox::add` was promised.
    unsafe {
        scheduler.devices()[device]
            .copy_engine
            .start(CopyBatch { kind, requests, source: None }, done)
    };
}
