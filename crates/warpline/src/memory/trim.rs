//! Giving idle memory back.
//!
//! The caller picks the copies that look idle. The launcher frees them, since only it knows what
//! the device is still using. The caller then returns the empty chunks to the driver, because that
//! may wait for the device.

use std::sync::Arc;

use super::cell::Cell;
use crate::gpu::{DeviceState, Message};
use crate::graph::{RuntimeThread, Scheduler};

/// Returns the bytes that went back to the driver.
pub(crate) fn trim(scheduler: &Scheduler) -> usize {
    let devices = scheduler.known_devices();
    scheduler.free_dropped();
    // A body must not wait for the launcher, which may be the thread that runs it.
    if !RuntimeThread::is(scheduler.id) {
        // A launcher without any data may not have started, and a message would make it open the
        // context.
        for (index, device) in
            devices.iter().enumerate().filter(|(_, device)| device.pool.usage().in_use > 0)
        {
            drop_spare_copies(device, idle_cells(scheduler, index));
        }
    }
    devices.iter().map(|device| shrink(scheduler, device) + device.pinned.shrink()).sum()
}

/// Returns the bytes that went back from the pools that had more than `most` to spare.
pub(crate) fn release_spare(scheduler: &Scheduler, most: usize) -> usize {
    let large = scheduler.known_devices().iter().filter(|device| device.pool.reserved() > most);
    large
        .inspect(|_| scheduler.free_dropped())
        .filter(|device| device.pool.reserved() > most + device.pool.usage().in_use)
        .map(|device| shrink(scheduler, device))
        .sum()
}

/// Frees a device's empty chunks and the workspaces of its idle streams. Returns their bytes.
fn shrink(scheduler: &Scheduler, device: &DeviceState) -> usize {
    let mut workspaces = Vec::new();
    if device.pool.reserved() > 0 && !RuntimeThread::is(scheduler.id) {
        let (reply, answer) = crossbeam_channel::bounded(1);
        device.send(Message::TakeWorkspaces(reply));
        workspaces = answer.recv().expect("a launcher answers every trim");
    }
    workspaces.into_iter().map(|workspace| workspace.len()).sum::<usize>() + device.pool.shrink()
}

/// The cells whose copy on the device is stale or has no task. The copies of idle lazy cells are
/// freed here.
fn idle_cells(scheduler: &Scheduler, device: usize) -> Vec<Arc<Cell>> {
    let cells: Vec<_> = {
        let tree = &mut scheduler.dependencies.lock().tree;
        let nodes: Vec<_> = tree.nodes.iter().map(|(id, node)| (id, node.is_idle())).collect();
        nodes
            .into_iter()
            .filter_map(|(id, is_idle)| Some((tree.drop_lazy_copy(id, device)?, is_idle)))
            .collect()
    };
    let looks_idle = |(cell, is_idle): &(Arc<Cell>, bool)| {
        cell.lock().replicas.get(device).is_some_and(|replica| {
            replica.allocation.is_some() && (*is_idle || replica.content.is_stale())
        })
    };
    cells.into_iter().filter(looks_idle).map(|(cell, _)| cell).collect()
}

/// Has the launcher free the spare copies of these cells, and waits for that.
pub(crate) fn drop_spare_copies(device: &DeviceState, cells: Vec<Arc<Cell>>) {
    if !cells.is_empty() {
        let (done, answer) = crossbeam_channel::bounded(1);
        device.send(Message::Trim(cells, done));
        answer.recv().expect("a launcher answers every trim");
    }
}
