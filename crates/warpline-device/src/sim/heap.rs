//! The simulator's memory.

use std::alloc::{Layout, alloc, dealloc};
use std::collections::BTreeMap;

use crate::MemoryInfo;

/// The size of a simulated device, and the most host memory that it pins.
const CAPACITY: usize = 16 << 30;

/// Reads as NaN in both float types.
const GARBAGE: u8 = 0xff;

#[derive(Default)]
pub(super) struct Heap {
    live: BTreeMap<u64, (Layout, Side)>,
    /// Kept until the device is idle, so that late work finds garbage and harms nothing.
    freed: Vec<(u64, Layout)>,
    /// By side.
    used: [usize; 2],
    /// What other processes hold of the device.
    used_by_others: usize,
}

#[derive(Clone, Copy)]
enum Side {
    Device,
    Host,
}

impl Heap {
    pub fn memory(&self) -> MemoryInfo {
        let free =
            (CAPACITY - self.used_by_others).saturating_sub(self.used[Side::Device as usize]);
        MemoryInfo { free, total: CAPACITY }
    }

    /// The bytes on the device, and the pinned ones.
    pub fn used(&self) -> [usize; 2] {
        self.used
    }

    pub fn limit(&mut self, bytes: usize) {
        self.used_by_others = CAPACITY.saturating_sub(bytes);
    }

    pub fn alloc(&mut self, bytes: usize) -> Option<u64> {
        self.alloc_on(Side::Device, bytes, self.memory().free)
    }

    pub fn alloc_pinned(&mut self, bytes: usize) -> Option<u64> {
        self.alloc_on(Side::Host, bytes, CAPACITY - self.used[Side::Host as usize])
    }

    fn alloc_on(&mut self, side: Side, bytes: usize, room: usize) -> Option<u64> {
        let layout =
            Layout::from_size_align(bytes, 256).ok().filter(|_| (1..=room).contains(&bytes))?;
        // SAFETY: the size is not zero.
        let start = std::ptr::NonNull::new(unsafe { alloc(layout) })?;
        // SAFETY: these are the bytes just allocated.
        unsafe { start.write_bytes(GARBAGE, bytes) };
        self.used[side as usize] += bytes;
        self.live.insert(start.as_ptr() as u64, (layout, side));
        Some(start.as_ptr() as u64)
    }

    pub fn free(&mut self, address: u64) {
        let bytes = self.free_when_idle(address);
        // SAFETY: the allocation is still ours.
        unsafe { (address as *mut u8).write_bytes(GARBAGE, bytes) };
    }

    /// Frees without overwriting the contents, which queued work may still use. Returns their size.
    pub fn free_when_idle(&mut self, address: u64) -> usize {
        let (layout, side) =
            self.live.remove(&address).expect("only what was allocated is freed, once");
        self.used[side as usize] -= layout.size();
        self.freed.push((address, layout));
        layout.size()
    }

    pub fn release_freed(&mut self) {
        for (address, layout) in self.freed.drain(..) {
            // SAFETY: allocated by `alloc` with this layout.
            unsafe { dealloc(address as *mut u8, layout) };
        }
    }
}

impl Drop for Heap {
    fn drop(&mut self) {
        self.release_freed();
    }
}
