//! The live allocations of all simulated devices.
//!
//! Their addresses are host addresses, so only this list tells them from ordinary memory. It is
//! kept for the process, as the driver's is. GPUs are left out: the driver knows their memory.

use std::collections::BTreeMap;

use parking_lot::RwLock;

use crate::{DeviceId, Location, MemoryKind};

static LIVE: RwLock<BTreeMap<u64, Allocation>> = RwLock::new(BTreeMap::new());

struct Allocation {
    device: DeviceId,
    kind: MemoryKind,
    end: u64,
}

pub(super) fn add(device: DeviceId, kind: MemoryKind, address: u64, bytes: usize) {
    LIVE.write().insert(address, Allocation { device, kind, end: address + bytes as u64 });
}

/// Call this before the memory is freed, after which another allocation may have its address.
pub(super) fn remove(address: u64) {
    LIVE.write().remove(&address);
}

/// The allocation around `address`.
pub(crate) fn locate(address: u64) -> Option<Location> {
    let live = LIVE.read();
    let (&start, &Allocation { device, kind, end }) = live.range(..=address).next_back()?;
    (address < end).then_some(Location { kind, device: Some(device), allocation: Some(start..end) })
}
