//! The simulator's memory.

use std::alloc::{Layout, alloc, dealloc};
use std::collections::BTreeMap;

/// The size of a simulated device.
pub(super) const CAPACITY: usize = 16 << 30;

/// Reads as NaN in both float types.
const GARBAGE: u8 = 0xff;

#[derive(Default)]
pub(super) struct Heap {
    live: BTreeMap<u64, Layout>,
    /// Kept until the device is idle, so that late work finds garbage and harms nothing.
    freed: Vec<(u64, Layout)>,
    used: usize,
}

impl Heap {
    pub fn used(&self) -> usize {
        self.used
    }

    pub fn alloc(&mut self, bytes: usize) -> Option<u64> {
        let layout = Layout::from_size_align(bytes, 256)
            .ok()
            .filter(|_| (1..=CAPACITY - self.used).contains(&bytes))?;
        // SAFETY: the size is not zero.
        let start = std::ptr::NonNull::new(unsafe { alloc(layout) })?;
        // SAFETY: these are the bytes just allocated.
        unsafe { start.write_bytes(GARBAGE, bytes) };
        self.used += bytes;
        self.live.insert(start.as_ptr() as u64, layout);
        Some(start.as_ptr() as u64)
    }

    pub fn free(&mut self, address: u64) {
        let layout = self.live.remove(&address).expect("only what was allocated is freed, once");
        // SAFETY: the allocation is still ours.
        unsafe { (address as *mut u8).write_bytes(GARBAGE, layout.size()) };
        self.used -= layout.size();
        self.freed.push((address, layout));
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
