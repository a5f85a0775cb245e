//! Bringing a cell back to the host.

use std::sync::Arc;

use warpline_device::Direction;

use super::{CellRef, Content, Transfer};
use crate::engine::Engine;
use crate::task::Task;

impl Engine {
    /// Starts or joins a download if the host's copy is not valid, and says whether `task` has to
    /// be parked for it. The cell has host memory. Poisoned contents are never fetched.
    ///
    /// The cell's writer has finished, so the download needs no ordering on the device.
    pub fn fetch_to_host(self: &Arc<Self>, cell: CellRef, task: &Task) -> bool {
        let mut residence = cell.lock();
        if residence.host.is_valid() || residence.blank || residence.poison.is_some() {
            return false;
        }
        if let Content::Arriving(waiters) = &mut residence.host {
            waiters.push(task.waiter());
            return true;
        }
        let source =
            residence.replicas.iter().enumerate().find(|(_, replica)| replica.content.is_valid());
        let (Some((device, Some(from))), Some(to)) = (
            source.map(|(index, replica)| (index, replica.home.as_ref().map(|home| home.at))),
            cell.on_host(),
        ) else {
            // Only a cell without bytes has no home.
            residence.host = Content::Valid;
            return false;
        };
        residence.host = Content::Arriving(vec![task.waiter()]);
        drop(residence);

        let engine = self.clone();
        let done = move |result: Result<_, _>| {
            let waiters = cell.lock().host.settle(result.is_ok());
            waiters
                .into_iter()
                .filter_map(|waiter| waiter.release_with(&result))
                .for_each(|task| engine.route(task));
        };
        let transfer = Transfer { direction: Direction::Download, from, to, extent: cell.extent() };
        // SAFETY: the parked task keeps the cell alive and its writers away until `done`.
        unsafe { self.ports()[device].ring.start(transfer, done) };
        true
    }
}
