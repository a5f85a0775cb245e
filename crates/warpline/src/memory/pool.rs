//! Device memory for data: a few large allocations, handed out in blocks.
//!
//! A block is dropped only when the work that uses it is known to have run, so it can be reused
//! at once, on any stream.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};

use parking_lot::{Condvar, Mutex, MutexGuard};
use range_alloc::RangeAllocator;
use slab::Slab;
use warpline_device::{Device, DeviceError, DeviceSlice};

use super::pin::PinCount;
use crate::Cause;

/// The alignment of the driver's own allocations.
pub(crate) const ALIGNMENT: usize = 256;

const SMALLEST_CHUNK: usize = 2 << 20;

const LARGEST_SPARE_CHUNK: usize = 1 << 30;

const HEADROOM: usize = 256 << 20;

pub(crate) struct Pool {
    device: Device,
    /// How many ranks use the device. Each has an equal share of it by default.
    sharers: usize,
    /// Taken before `state`, and kept while the device allocates, so that the budget holds.
    allocating: Mutex<()>,
    state: Mutex<State>,
    /// Notified when chunks have been freed.
    chunks_freed: Condvar,
    /// See [`Usage::changes`].
    changes: AtomicU64,
    /// Whether another thread has given cells memory since the launcher last asked.
    has_new_cells: AtomicBool,
}

/// How full a pool is.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Usage {
    /// 0 until the budget has been decided.
    pub budget: usize,
    pub in_use: usize,
    /// Counts the events that may make a block evictable: a pin is dropped, a download ends, or
    /// cells are added.
    pub changes: u64,
}

impl Usage {
    /// The error of a task that needs this many bytes and cannot get them.
    pub fn failure(self, needed: usize) -> Cause {
        Cause::DeviceMemory { needed, budget: self.budget, in_use: self.in_use }
    }
}

#[derive(Default)]
struct State {
    chunks: Slab<Chunk>,
    /// Decided at the first allocation, if the user gave none.
    budget: Option<usize>,
    /// The bytes that the device had room for when the first managed chunk was made.
    capacity: usize,
    /// The bytes reserved when the device last refused a chunk, unless it has given more since.
    ceiling: Option<usize>,
    /// The bytes of all chunks.
    reserved: usize,
    /// The bytes of all blocks.
    in_use: usize,
    /// The bytes of chunks that are being freed. They count as reserved until they are.
    freeing: usize,
}

struct Chunk {
    memory: DeviceSlice<u8>,
    ranges: RangeAllocator<usize>,
    is_managed: bool,
}

/// The requirements on a block, other than its size.
#[derive(Clone, Copy, Debug)]
pub(crate) struct BlockOptions {
    pub align: usize,
    pub is_managed: bool,
}

impl BlockOptions {
    pub const ANY: Self = Self { align: 1, is_managed: false };

    pub fn aligned(self, align: usize) -> Self {
        Self { align: self.align.max(align), ..self }
    }
}

pub(crate) struct Block {
    pub address: u64,
    /// The address after the block's last byte. A block may be larger than requested.
    pub end: u64,
    /// `None` if the memory is the user's.
    pool: Option<Arc<Pool>>,
    chunk: usize,
    range: Range<usize>,
    pub(super) pins: PinCount,
}

pub(crate) enum AllocError {
    /// There may be room later.
    Full,
    Failed(DeviceError),
}

impl Pool {
    pub fn new(device: Device, budget: Option<usize>, sharers: usize) -> Arc<Self> {
        let state = Mutex::new(State { budget, ..State::default() });
        Arc::new(Self {
            device,
            sharers,
            allocating: Mutex::default(),
            state,
            chunks_freed: Condvar::new(),
            changes: AtomicU64::new(0),
            has_new_cells: AtomicBool::new(false),
        })
    }

    pub fn rounded(bytes: usize) -> usize {
        bytes.next_multiple_of(ALIGNMENT)
    }

    /// What a block of this many bytes takes from the pool.
    pub fn block_size(bytes: usize, align: usize) -> usize {
        if bytes == 0 {
            0
        } else {
            Self::rounded(bytes).saturating_add(align.saturating_sub(ALIGNMENT))
        }
    }

    pub fn usage(&self) -> Usage {
        let (changes, state) = (self.changes.load(Acquire), self.state.lock());
        Usage { budget: state.budget.unwrap_or(0), in_use: state.in_use, changes }
    }

    /// The bytes of all chunks.
    pub fn reserved(&self) -> usize {
        self.state.lock().reserved
    }

    /// See [`Usage::changes`].
    pub fn note_change(&self) {
        self.changes.fetch_add(1, Release);
    }

    /// Call after a split or a bulk upload has put cells into blocks.
    pub fn note_new_cells(&self) {
        self.has_new_cells.store(true, Release);
        self.note_change();
    }

    pub(super) fn take_new_cells(&self) -> bool {
        self.has_new_cells.swap(false, Acquire)
    }

    /// The budget, or the pool's size when the device last ran out of memory, if that is less.
    pub fn limit(&self) -> usize {
        let state = self.state.lock();
        state
            .budget
            .unwrap_or(usize::MAX)
            .min(state.ceiling.unwrap_or(usize::MAX).max(state.reserved))
    }

    /// Gives empty chunks back to the device, and returns their bytes. Any thread may call this.
    pub fn shrink(&self) -> usize {
        self.drop_empty_chunks(&mut self.state.lock())
    }

    fn drop_empty_chunks(&self, state: &mut MutexGuard<'_, State>) -> usize {
        let empty = state.chunks.iter().filter(|(_, chunk)| chunk.ranges.is_empty());
        let empty: Vec<_> = empty.map(|(index, _)| index).collect();
        let empty: Vec<_> = empty.into_iter().map(|index| state.chunks.remove(index)).collect();
        let bytes = empty.iter().map(|chunk| chunk.memory.len()).sum();
        if bytes > 0 {
            state.freeing += bytes;
            // Freeing may wait for the device.
            MutexGuard::unlocked(state, || drop(empty));
            state.freeing -= bytes;
            state.reserved -= bytes;
            self.chunks_freed.notify_all();
        }
        bytes
    }

    /// Frees empty chunks after an allocation failed with `reserved` bytes reserved. Returns
    /// whether a retry may succeed.
    fn make_room(&self, state: &mut MutexGuard<'_, State>, reserved: usize) -> bool {
        self.drop_empty_chunks(state);
        // A task must not be blocked for memory that another thread is just giving back.
        self.chunks_freed.wait_while(state, |state| state.freeing > 0);
        state.reserved < reserved
    }

    /// `bytes` is not zero. Unless `may_reserve_more`, a new chunk is no larger than the block.
    pub fn alloc(
        self: &Arc<Self>,
        bytes: usize,
        BlockOptions { align, is_managed }: BlockOptions,
        may_reserve_more: bool,
    ) -> Result<Block, AllocError> {
        let bytes = Self::block_size(bytes, align);
        let (_allocating, mut state) = (self.allocating.lock(), self.state.lock());
        loop {
            let chunks = state.chunks.iter_mut();
            let mut chunks = chunks.filter(|(_, chunk)| chunk.is_managed == is_managed);
            let found = chunks.find_map(|(index, chunk)| {
                Some((index, chunk.memory.address(), chunk.ranges.allocate_range(bytes).ok()?))
            });
            if let Some((chunk, base, range)) = found {
                state.in_use += bytes;
                let address = (base + range.start as u64).next_multiple_of(align as u64);
                let end = base + range.end as u64;
                return Ok(Block {
                    address,
                    end,
                    pool: Some(self.clone()),
                    chunk,
                    range,
                    pins: PinCount::default(),
                });
            }
            let reserved = state.reserved;
            match self.grow(&mut state, bytes, is_managed, may_reserve_more) {
                Err(AllocError::Full) if self.make_room(&mut state, reserved) => {}
                grown => grown?,
            }
        }
    }

    /// Opens the device's context, unless the user gave a budget.
    pub fn budget(&self) -> Result<usize, DeviceError> {
        self.settle_budget(&mut self.state.lock())
    }

    fn settle_budget(&self, state: &mut State) -> Result<usize, DeviceError> {
        match state.budget {
            Some(budget) => Ok(budget),
            None => {
                let memory = self.device.memory()?;
                Ok(*state.budget.insert(memory.free.min(memory.total / self.sharers) / 10 * 9))
            }
        }
    }

    /// Libraries and kernels need memory too, and cannot evict. This check matters only if another
    /// process has taken memory, since a budget leaves more than the headroom.
    fn leaves_headroom(&self, bytes: usize) -> bool {
        !self.device.is_cuda()
            || self
                .device
                .memory()
                .map_or(true, |memory| memory.free >= bytes.saturating_add(HEADROOM))
    }

    /// The limit for managed memory. Managed pages do not count as used until the device touches
    /// them, so the device's free memory alone would allow any number of chunks.
    fn capacity(&self, state: &mut State) -> Result<usize, AllocError> {
        if !state.chunks.iter().any(|(_, chunk)| chunk.is_managed) {
            state.capacity =
                state.reserved + self.device.memory().map_err(AllocError::Failed)?.free;
        }
        Ok(state.capacity)
    }

    /// Adds a chunk of at least `bytes`. The pool grows by a quarter, which keeps both the number
    /// of chunks and the unused memory small.
    fn grow(
        &self,
        state: &mut MutexGuard<'_, State>,
        bytes: usize,
        is_managed: bool,
        may_reserve_more: bool,
    ) -> Result<(), AllocError> {
        let budget = self.settle_budget(state).map_err(AllocError::Failed)?;
        let max = if is_managed { budget.min(self.capacity(state)?) } else { budget };
        let room = max.saturating_sub(state.reserved);
        if bytes > room {
            return Err(AllocError::Full);
        }
        // A whole number of such blocks, since more of the same size are likely to follow.
        let wanted = (state.reserved / 4).clamp(SMALLEST_CHUNK, LARGEST_SPARE_CHUNK).min(room);
        let size = if may_reserve_more { (wanted / bytes).max(1) * bytes } else { bytes };
        // The device may be slow, so other threads may drop blocks meanwhile.
        let alloc = if is_managed { Device::alloc_managed } else { Device::alloc };
        let is_first = state.reserved == 0;
        let memory = MutexGuard::unlocked(state, || {
            let sizes = [size, bytes].into_iter().skip(usize::from(size == bytes));
            let sizes = sizes.filter(|&size| is_first || self.leaves_headroom(size));
            let mut tries =
                sizes.map(|size| alloc(&self.device, size).map(DeviceSlice::freed_at_once));
            tries.find(|tried| !matches!(tried, Err(DeviceError::OutOfMemory { .. })))
        });
        let Some(memory) = memory else {
            state.ceiling = Some(state.reserved);
            return Err(AllocError::Full);
        };
        let (memory, reserved) = (memory.map_err(AllocError::Failed)?, state.reserved);
        state.ceiling.take_if(|ceiling| *ceiling < reserved + memory.len());
        state.reserved += memory.len();
        let ranges = RangeAllocator::new(0..memory.len());
        state.chunks.insert(Chunk { memory, ranges, is_managed });
        Ok(())
    }
}

impl Block {
    /// Memory that other code owns. It stays pinned.
    pub fn foreign(address: u64, bytes: usize) -> Self {
        static MADE: AtomicUsize = AtomicUsize::new(0);
        // Each counts as a separate allocation, with an id above those of the pool's chunks.
        let chunk = MADE.fetch_add(1, Relaxed) | 1 << 31;
        Self {
            address,
            end: address + bytes as u64,
            pool: None,
            chunk,
            range: 0..bytes,
            pins: PinCount::for_good(),
        }
    }

    /// Whether it counts against the budget.
    pub fn is_pooled(&self) -> bool {
        self.pool.is_some()
    }

    pub(super) fn note_change(&self) {
        self.pool.iter().for_each(|pool| pool.note_change());
    }

    pub(super) fn note_new_cells(&self) {
        self.pool.iter().for_each(|pool| pool.note_new_cells());
    }

    pub fn bytes(&self) -> usize {
        self.range.len()
    }

    /// Equal for two blocks exactly if they are in the same allocation of the driver.
    pub fn chunk_id(&self) -> u32 {
        self.chunk as u32
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        let Some(pool) = &self.pool else { return };
        let mut state = pool.state.lock();
        state.in_use -= self.range.len();
        state.chunks[self.chunk].ranges.free_range(self.range.clone());
    }
}
