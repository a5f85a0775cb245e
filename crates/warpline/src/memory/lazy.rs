//! A datum that no task has used yet.
//!
//! A cell takes three allocations and some 400 bytes, and touching that much fresh memory costs
//! more than sending it over the bus. So a datum starts as a lazy cell, which takes no allocation
//! and can be uploaded.

use std::sync::Arc;

use super::cell::{Cell, CopyState, Datum, DeviceAllocation};
use super::storage::Storage;
use crate::copy::HostSide;
use crate::graph::Rect;

pub(crate) struct LazyCell {
    storage: Storage,
    rows: usize,
    cols: usize,
    copy: Option<DeviceCopy>,
}

/// A valid copy on a device, which no work there touches.
pub(crate) struct DeviceCopy {
    pub allocation: DeviceAllocation,
    pub device: usize,
    /// Whether this is the only valid copy: the host's storage lacks the contents.
    pub is_only: bool,
}

/// The state of a cell, as a bulk upload to one device sees it.
pub(crate) enum Residency {
    Resident,
    /// The cell has no memory on the device, and this is where its contents are.
    Absent(HostSide),
    /// The cell is poisoned, has a stale copy on the device, or is on another device.
    NeedsTask,
}

impl LazyCell {
    #[inline]
    pub fn new(storage: Storage, rect: &Rect) -> Self {
        Self { storage, rows: rect.rows.len(), cols: rect.cols.len(), copy: None }
    }

    #[inline(always)]
    pub fn residency(&self, device: usize) -> Residency {
        match &self.copy {
            Some(copy) if copy.device == device => Residency::Resident,
            Some(_) => Residency::NeedsTask,
            None => {
                Residency::Absent(self.storage.start().map_or(HostSide::Zeros, HostSide::Memory))
            }
        }
    }

    #[inline(always)]
    pub fn add_copy(&mut self, copy: DeviceCopy) {
        drop(self.copy.replace(copy));
    }

    /// Gives up the copy on this device, unless it is the only one.
    pub fn drop_spare_copy(&mut self, device: usize) {
        self.copy.take_if(|copy| copy.device == device && !copy.is_only);
    }

    pub fn into_cell(self, serial: u64) -> Cell {
        let Self { rows, cols, .. } = self;
        let datum = Datum { serial, rows, cols };
        let cell = Cell::new(Arc::new(self.storage), datum, Rect::of_size(rows, cols));
        self.copy.into_iter().for_each(|copy| cell.add_copy(copy));
        cell
    }
}

/// The same operations as on a [`LazyCell`], for a cell that has no unfinished task.
impl Cell {
    pub fn residency(&self, device: usize) -> Residency {
        let state = self.lock();
        match state.replicas.get(device).filter(|replica| replica.allocation.is_some()) {
            _ if state.poison.is_some() => Residency::NeedsTask,
            Some(replica) if replica.content.is_valid() => Residency::Resident,
            Some(_) => Residency::NeedsTask,
            None if state.blank => Residency::Absent(HostSide::Zeros),
            None => {
                let on_host = self.on_host().filter(|_| state.host.is_valid());
                on_host.map_or(Residency::NeedsTask, |at| Residency::Absent(HostSide::Memory(at)))
            }
        }
    }

    pub fn add_copy(&self, DeviceCopy { allocation, device, is_only }: DeviceCopy) {
        let mut state = self.lock_for_device();
        if is_only {
            (state.blank, state.origin) = (false, device);
        }
        let replica = state.on(device);
        (replica.allocation, replica.content) = (Some(allocation), CopyState::Valid);
    }

    /// Undoes an [`add_copy`](Self::add_copy) that no task has seen.
    pub fn remove_copy(&self, device: usize) {
        let mut state = self.lock();
        let replica = state.on(device);
        (replica.allocation, replica.content) = (None, CopyState::Stale);
    }
}
