//! Device memory for data: a few large allocations, handed out in blocks.
//!
//! A block is dropped only when the work that uses it is known to have run, so it can be reused
//! at once, on any stream.

use std::ops::Range;
use std::sync::Arc;

use parking_lot::{Condvar, Mutex, MutexGuard};
use range_alloc::RangeAllocator;
use slab::Slab;
use warpline_device::{Device, DeviceError, DeviceSlice};

/// What the driver guarantees for its own allocations.
const ALIGNMENT: usize = 256;
const SMALLEST_CHUNK: usize = 2 << 20;
const LARGEST_SPARE_CHUNK: usize = 1 << 30;

pub(crate) struct Pool {
    device: Device,
    state: Mutex<State>,
    /// Rung when chunks have left.
    left: Condvar,
}

#[derive(Default)]
struct State {
    chunks: Slab<Chunk>,
    /// Settled at the first allocation, if the user gave none.
    budget: Option<usize>,
    /// The bytes of all chunks, and of all blocks.
    reserved: usize,
    in_use: usize,
    /// The bytes of chunks that are being freed. They count as reserved until they are.
    leaving: usize,
}

struct Chunk {
    memory: DeviceSlice<u8>,
    ranges: RangeAllocator<usize>,
}

pub(crate) struct Block {
    pub address: u64,
    pool: Arc<Pool>,
    chunk: usize,
    range: Range<usize>,
}

pub(crate) enum Shortage {
    /// There may be room later.
    Full,
    Failed(DeviceError),
}

impl Pool {
    pub fn new(device: Device, budget: Option<usize>) -> Arc<Self> {
        let state = Mutex::new(State { budget, ..State::default() });
        Arc::new(Self { device, state, left: Condvar::new() })
    }

    pub fn rounded(bytes: usize) -> usize {
        bytes.next_multiple_of(ALIGNMENT)
    }

    /// The budget, and the bytes in use.
    pub fn usage(&self) -> (usize, usize) {
        let state = self.state.lock();
        (state.budget.unwrap_or(0), state.in_use)
    }

    /// Gives empty chunks back to the device, and says whether there were any.
    pub fn trim(&self) -> bool {
        self.shrink() > 0
    }

    /// Gives empty chunks back to the device, and returns their bytes. Any thread may.
    pub fn shrink(&self) -> usize {
        self.drop_empty_chunks(&mut self.state.lock())
    }

    fn drop_empty_chunks(&self, state: &mut MutexGuard<'_, State>) -> usize {
        let empty = state.chunks.iter().filter(|(_, chunk)| chunk.ranges.is_empty());
        let empty: Vec<_> = empty.map(|(index, _)| index).collect();
        let empty: Vec<_> = empty.into_iter().map(|index| state.chunks.remove(index)).collect();
        let bytes = empty.iter().map(|chunk| chunk.memory.len()).sum();
        if bytes > 0 {
            state.leaving += bytes;
            // Freeing may wait for the device.
            MutexGuard::unlocked(state, || drop(empty));
            state.leaving -= bytes;
            state.reserved -= bytes;
            self.left.notify_all();
        }
        bytes
    }

    /// Whether there may be room now, after none was found with this much reserved.
    fn make_room(&self, state: &mut MutexGuard<'_, State>, reserved: usize) -> bool {
        self.drop_empty_chunks(state);
        // A task must not starve for memory that another thread is just giving back.
        self.left.wait_while(state, |state| state.leaving > 0);
        state.reserved < reserved
    }

    /// `bytes` is not zero. Unless `roomy`, a new chunk is no larger than the block. Only the
    /// device's launcher allocates.
    pub fn alloc(
        self: &Arc<Self>,
        bytes: usize,
        align: usize,
        roomy: bool,
    ) -> Result<Block, Shortage> {
        let bytes = Self::rounded(bytes) + align.saturating_sub(ALIGNMENT);
        let mut state = self.state.lock();
        loop {
            let found = state.chunks.iter_mut().find_map(|(index, chunk)| {
                let range = chunk.ranges.allocate_range(bytes).ok()?;
                let address = chunk.memory.address() + range.start as u64;
                Some((index, address.next_multiple_of(align as u64), range))
            });
            if let Some((chunk, address, range)) = found {
                state.in_use += bytes;
                return Ok(Block { address, pool: self.clone(), chunk, range });
            }
            let reserved = state.reserved;
            match self.grow(&mut state, bytes, roomy) {
                Err(Shortage::Full) if self.make_room(&mut state, reserved) => {}
                grown => grown?,
            }
        }
    }

    /// Adds a chunk of at least `bytes`. The pool grows by a quarter: few chunks, and little unused.
    fn grow(
        &self,
        state: &mut MutexGuard<'_, State>,
        bytes: usize,
        roomy: bool,
    ) -> Result<(), Shortage> {
        let budget = match state.budget {
            Some(budget) => budget,
            None => {
                *state.budget.insert(self.device.memory().map_err(Shortage::Failed)?.free / 10 * 9)
            }
        };
        let room = budget - state.reserved;
        if bytes > room {
            return Err(Shortage::Full);
        }
        // A whole number of such blocks, since more of the same size are likely to follow.
        let wanted = (state.reserved / 4).clamp(SMALLEST_CHUNK, LARGEST_SPARE_CHUNK).min(room);
        let size = if roomy { (wanted / bytes).max(1) * bytes } else { bytes };
        // Blocks may be dropped while the device takes its time.
        let memory = MutexGuard::unlocked(state, || match self.device.alloc(size) {
            Err(DeviceError::OutOfMemory { .. }) if size > bytes => self.device.alloc(bytes),
            result => result,
        });
        let memory = memory.map_err(|error| match error {
            DeviceError::OutOfMemory { .. } => Shortage::Full,
            _ => Shortage::Failed(error),
        })?;
        state.reserved += memory.len();
        state.chunks.insert(Chunk { ranges: RangeAllocator::new(0..memory.len()), memory });
        Ok(())
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        let mut state = self.pool.state.lock();
        state.in_use -= self.range.len();
        state.chunks[self.chunk].ranges.free_range(self.range.clone());
    }
}
