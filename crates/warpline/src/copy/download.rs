//! Bringing cells to the host: for a task, or to make room on their device.
//!
//! A *write-back* cannot be a task, since it must come before writers that are already submitted.
//! It is a state of the cell instead. A writer on a device does not wait for it, and only makes its
//! result stale. A task that needs the host's memory waits for it, and then checks the cell again.
//! A failed write-back fails no task.

use std::sync::Arc;

use parking_lot::Mutex;

use super::coalesce::Outbox;
use super::engine::{CopyBatch, CopyKind, CopyResult};
use super::request::HostSide;
use crate::gpu::Message;
use crate::graph::{Scheduler, Task, Waiter};
use crate::memory::{Cell, CellRef, CopyState, Pin, WriteBack};

/// Starts or joins a download if the host's copy is not valid, and returns whether `task` has to
/// be parked for it. The cell has host memory. Poisoned contents are never fetched.
///
/// The cell's writer has finished, so the download needs no ordering on the device.
pub(crate) fn fetch(cell: CellRef, task: &Task, outbox: &mut Outbox<'_>) -> bool {
    let mut state = cell.lock();
    if state.await_write_back(|| task.waiter()) {
        return true;
    }
    if let Some(waiters) = &mut state.moving {
        waiters.push(task.waiter());
        return true;
    }
    if state.host.is_valid() || state.blank || state.poison.is_some() {
        return false;
    }
    if let CopyState::Arriving(waiters) = &mut state.host {
        waiters.push(task.waiter());
        return true;
    }
    let request = state.source().and_then(|(device, allocation)| {
        Some((device, allocation.request(HostSide::Memory(cell.on_host()?), cell.extent())))
    });
    let Some((device, request)) = request else {
        // Only a cell without bytes has no allocation.
        state.host = CopyState::Valid;
        return false;
    };
    state.host = CopyState::Arriving(vec![task.waiter()]);
    drop(state);
    // SAFETY: the task is about to be parked on this arrival.
    unsafe { outbox.add(device, cell, request) };
    true
}

/// Call when a download that [`fetch`] started has ended.
pub(super) fn fetched(
    scheduler: &Arc<Scheduler>,
    device: usize,
    cells: &[CellRef],
    result: &CopyResult,
) {
    for cell in cells {
        let waiters = cell.lock().host.set_valid(result.is_ok());
        waiters
            .into_iter()
            .filter_map(|waiter| waiter.release_with(result))
            .for_each(|task| scheduler.route(task));
    }
    scheduler.devices()[device].pool.note_change();
}

/// Starts to write back those of these cells that only `device` has, and returns whether there are
/// any. If so, the launcher gets a message when the write-back ends.
///
/// The cells have host memory, and their writers on the device have retired.
pub(crate) fn write_back(
    scheduler: &Arc<Scheduler>,
    device: usize,
    mut cells: Vec<Arc<Cell>>,
) -> bool {
    let write_back = Arc::new(WriteBack(Mutex::new(Some(Vec::new()))));
    let (mut requests, mut pins) = (Vec::new(), Vec::new());
    cells.retain(|cell| {
        let mut state = cell.lock();
        let is_due =
            !state.can_do_without(device) && !state.is_downloading() && state.poison.is_none();
        let Some(((_, allocation), to)) = state.source().zip(cell.on_host()).filter(|_| is_due)
        else {
            return false;
        };
        requests.push(allocation.request(HostSide::Memory(to), cell.extent()));
        pins.push(Pin::new(&allocation.block));
        (state.write_back, state.is_write_back_current) = (Some(write_back.clone()), true);
        true
    });
    if cells.is_empty() {
        return false;
    }
    let (engine, scheduler) = (&scheduler.devices()[device].copy_engine, scheduler.clone());
    let done = move |result: Result<(), _>| {
        drop(pins);
        for cell in cells {
            let mut state = cell.lock();
            if state.write_back.take().is_some() && state.is_write_back_current {
                state.host.set_valid(result.is_ok());
            }
        }
        let waiters = write_back.0.lock().take().into_iter().flatten();
        waiters.filter_map(Waiter::release).for_each(|task| scheduler.route(task));
        scheduler.devices()[device].send(Message::WrittenBack(result));
    };
    // SAFETY: `done` keeps the blocks and the cells. Borrowed memory is not given back before it.
    unsafe { engine.start(CopyBatch { kind: CopyKind::Download, requests, io: None }, done) };
    true
}
