//! Giving idle memory back.
//!
//! The caller picks the copies that look idle, and the launcher, which alone knows what the device
//! is still using, takes them away. The caller then frees what has become empty, since freeing may wait
//! for the device.

use std::sync::Arc;

use super::cell::Cell;
use crate::gpu::{DeviceState, Message};
use crate::graph::{RuntimeThread, Scheduler};

/// Returns the bytes that went back to the driver.
pub(crate) fn trim(scheduler: &Scheduler) -> usize {
    let devices = scheduler.known_devices();
    scheduler.free_dropped();
    // A body may be what the launcher is running.
    if !RuntimeThread::is(scheduler.id) {
        // A launcher without any data may not have started, or would open the context.
        for (index, device) in
            devices.iter().enumerate().filter(|(_, device)| device.pool.usage().in_use > 0)
        {
            drop_spare_copies(device, idle_cells(scheduler, index));
        }
    }
    devices.iter().map(|device| device.pool.shrink() + device.pinned.shrink()).sum()
}

/// The cells whose copy on the device is stale or has no task. Idle lazy cells lose theirs at once.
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

/// Waits until the launcher has freed the copies of those cells that can do without.
pub(crate) fn drop_spare_copies(device: &DeviceState, cells: Vec<Arc<Cell>>) {
    if !cells.is_empty() {
        let (done, answer) = crossbeam_channel::bounded(1);
        device.send(Message::Trim(cells, done));
        answer.recv().expect("a launcher answers every trim");
    }
}
