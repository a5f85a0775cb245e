//! Page-locked host memory for data. Locking pages takes ten times as long as uploading them, so
//! buffers that are given back are kept for the next datum.

use std::sync::Arc;

use parking_lot::Mutex;
use warpline_device::{Device, DeviceError, Pinned};

/// The most bytes that are kept unused.
const MOST_SPARE: usize = 256 << 20;

pub(crate) struct PinnedPool {
    device: Device,
    /// Oldest first, each with its size.
    spare: Mutex<Vec<(usize, Pinned)>>,
}

/// Goes back to its pool when dropped. Its contents start arbitrary.
pub(crate) struct PinnedBuffer {
    pub address: u64,
    memory: Option<(usize, Pinned)>,
    pool: Arc<PinnedPool>,
}

impl PinnedPool {
    pub fn new(device: Device) -> Arc<Self> {
        Arc::new(Self { device, spare: Mutex::default() })
    }

    pub fn take(self: &Arc<Self>, bytes: usize, align: usize) -> Result<PinnedBuffer, DeviceError> {
        let needed = bytes + align;
        let mut spare = self.spare.lock();
        let found =
            spare.iter().rposition(|(size, _)| (needed..=needed.saturating_mul(2)).contains(size));
        let found = found.map(|index| spare.remove(index));
        drop(spare);
        let memory = match found {
            Some(memory) => memory,
            None => (needed, self.device.alloc_pinned(needed)?),
        };
        Ok(PinnedBuffer {
            address: memory.1.address().next_multiple_of(align as u64),
            memory: Some(memory),
            pool: self.clone(),
        })
    }

    /// Frees the spare buffers, and returns their bytes.
    pub fn shrink(&self) -> usize {
        // Freeing may wait for the device, so the lock goes first.
        let spare = std::mem::take(&mut *self.spare.lock());
        spare.into_iter().map(|(size, _)| size).sum()
    }
}

impl Drop for PinnedBuffer {
    fn drop(&mut self) {
        let mut spare = self.pool.spare.lock();
        spare.extend(self.memory.take());
        let mut kept = 0;
        let too_old = spare.iter().rposition(|(size, _)| {
            kept += size;
            kept > MOST_SPARE
        });
        let freed: Vec<_> = spare.drain(..too_old.map_or(0, |index| index + 1)).collect();
        // Freeing may wait for the device.
        drop(spare);
        drop(freed);
    }
}
