//! Device memory for data: a few large allocations, handed out in blocks.
//!
//! A block is dropped only when the work that uses it is known to have run, so it can be reused
//! at once, on any stream.

use std::ops::Range;
use std::sync::Arc;

use parking_lot::Mutex;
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
}

#[derive(Default)]
struct State {
    chunks: Slab<Chunk>,
    /// Settled at the first allocation, if the user gave none.
    budget: Option<usize>,
    /// The bytes of all chunks, and of all blocks.
    reserved: usize,
    in_use: usize,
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
        Arc::new(Self { device, state: Mutex::new(State { budget, ..State::default() }) })
    }

    pub fn rounded(bytes: usize) -> usize {
        bytes.next_multiple_of(ALIGNMENT)
    }

    /// The budget, and the bytes in use.
    pub fn usage(&self) -> (usize, usize) {
        let state = self.state.lock();
        (state.budget.unwrap_or(0), state.in_use)
    }

    /// `bytes` is not zero.
    pub fn alloc(self: &Arc<Self>, bytes: usize) -> Result<Block, Shortage> {
        let bytes = Self::rounded(bytes);
        let mut state = self.state.lock();
        loop {
            let found = state.chunks.iter_mut().find_map(|(index, chunk)| {
                let range = chunk.ranges.allocate_range(bytes).ok()?;
                Some((index, chunk.memory.address() + range.start as u64, range))
            });
            if let Some((chunk, address, range)) = found {
                state.in_use += bytes;
                return Ok(Block { address, pool: self.clone(), chunk, range });
            }
            match self.grow(&mut state, bytes) {
                Err(Shortage::Full) if state.drop_empty_chunks() => {}
                grown => grown?,
            }
        }
    }

    /// Adds a chunk of at least `bytes`. Chunks double, so that there are few.
    fn grow(&self, state: &mut State, bytes: usize) -> Result<(), Shortage> {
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
        let wanted = state.reserved.clamp(SMALLEST_CHUNK, LARGEST_SPARE_CHUNK).min(room);
        let roomy = (wanted / bytes).max(1) * bytes;
        let memory = self.device.alloc(roomy).or_else(|error| match error {
            DeviceError::OutOfMemory { .. } if roomy > bytes => self.device.alloc(bytes),
            _ => Err(error),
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

impl State {
    fn drop_empty_chunks(&mut self) -> bool {
        let before = self.reserved;
        self.chunks.retain(|_, chunk| !chunk.ranges.is_empty());
        self.reserved = self.chunks.iter().map(|(_, chunk)| chunk.memory.len()).sum();
        self.reserved < before
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        let mut state = self.pool.state.lock();
        state.in_use -= self.range.len();
        state.chunks[self.chunk].ranges.free_range(self.range.clone());
    }
}
