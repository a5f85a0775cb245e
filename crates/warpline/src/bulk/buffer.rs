//! Loading tensors for other code to keep.
//!
//! A lease would pin a tensor in the pool, which reuses a block as soon as it is dropped. But a
//! framework drops a tensor while kernels on any of its streams may still use it. So these tensors
//! have allocations of their own, which are freed only after the device's work.

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::Arc;

use warpline_device::{Device, DeviceError, DeviceSlice};

use super::load::{Load, NAME};
use super::session::UploadSession;
use crate::Result;
use crate::memory::{ALIGNMENT, Block, BlockOptions, Cell};

/// The largest shared block. One live buffer keeps its whole block allocated, and at this size
/// allocating a block takes a hundredth of the time to fill it.
const MAX_SHARED: usize = 256 << 20;

/// A tensor's bytes, at an address that never changes. The runtime does not track them, and may be
/// dropped first. [`Runtime::load_buffers`](crate::Runtime::load_buffers) makes them, and clones
/// are the same memory.
///
/// Dropping the last buffer of a block on a GPU waits for all work in its context, as for any
/// [lent](DeviceSlice::lent) slice. So keep it while other code captures a graph there.
#[derive(Clone)]
pub struct Buffer {
    address: u64,
    bytes: usize,
    backing: Backing,
}

#[derive(Clone)]
enum Backing {
    None,
    Host { _cell: Arc<Cell> },
    Device { _block: Arc<DeviceSlice<u8>> },
}

impl Buffer {
    const EMPTY: Self = Self { address: 0, bytes: 0, backing: Backing::None };

    /// The address of the first byte, on the device or the host where the tensor was loaded, or 0
    /// if it is empty. On the host it is a multiple of 64.
    pub fn address(&self) -> u64 {
        self.address
    }

    /// The size of the tensor.
    pub fn bytes(&self) -> usize {
        self.bytes
    }
}

impl std::fmt::Debug for Buffer {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { address, bytes, backing } = self;
        let is_on_device = matches!(backing, Backing::Device { .. });
        let mut fields = f.debug_struct("Buffer");
        fields.field("address", address).field("bytes", bytes);
        fields.field("is_on_device", &is_on_device).finish()
    }
}

impl Load<'_> {
    /// Loads the tensors for other code to keep.
    pub fn buffers(&self) -> Result<Vec<Buffer>> {
        self.device.map_or_else(|| self.buffers_on_host(), |device| self.buffers_on(device))
    }

    fn buffers_on(&self, index: usize) -> Result<Vec<Buffer>> {
        let device = &self.runtime.scheduler().devices()[index].device;
        // Dropped after the session, which waits for the copies into them.
        let blocks = RefCell::new(HashMap::new());
        let session = UploadSession::new(self.runtime.scheduler(), index, NAME);
        let alloc = |bytes, options, is_shared| {
            if is_shared && bytes > MAX_SHARED {
                return Ok(None);
            }
            let memory = self.alloc_outside_pool(device, bytes, options)?.lent();
            let block =
                Block::foreign(memory.address().next_multiple_of(options.align as u64), bytes);
            blocks.borrow_mut().insert(block.address, Arc::new(memory));
            Ok(Some(Arc::new(block)))
        };
        let mut buffers = Vec::with_capacity(self.tensors.len());
        self.send(&session, alloc, |batch, allocations| {
            let (blocks, mut allocations) = (blocks.borrow(), allocations.into_iter());
            buffers.extend(batch.iter().map(|tensor| {
                let allocation = (tensor.bytes() > 0).then(|| allocations.next()).flatten();
                allocation.map_or(Buffer::EMPTY, |allocation| Buffer {
                    address: allocation.at.address,
                    bytes: tensor.bytes(),
                    backing: Backing::Device { _block: blocks[&allocation.block.address].clone() },
                })
            }));
        })?;
        Ok(buffers)
    }

    fn alloc_outside_pool(
        &self,
        device: &Device,
        bytes: usize,
        BlockOptions { align, is_managed }: BlockOptions,
    ) -> Result<DeviceSlice<u8>, DeviceError> {
        // Not counted as data, since the solvers treat a device's data bytes as memory that they
        // can reuse.
        let alloc = if is_managed { Device::alloc_managed } else { Device::alloc_workspace };
        let bytes = bytes.saturating_add(align.saturating_sub(ALIGNMENT));
        match alloc(device, bytes) {
            Err(DeviceError::OutOfMemory { .. }) if self.runtime.trim() > 0 => alloc(device, bytes),
            tried => tried,
        }
    }

    fn buffers_on_host(&self) -> Result<Vec<Buffer>> {
        let tensors = self.on_host()?;
        let tree = &mut self.runtime.scheduler().dependencies.lock().tree;
        let buffers = tensors.iter().map(|tensor| {
            let cell = tree.cell(tensor.handle.part.root());
            cell.on_host().map_or(Buffer::EMPTY, |at| Buffer {
                address: at.address,
                bytes: tensor.bytes(),
                backing: Backing::Host { _cell: cell.clone() },
            })
        });
        Ok(buffers.collect())
    }
}
