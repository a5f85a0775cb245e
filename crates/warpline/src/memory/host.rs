//! Host memory: zeroed allocations, page-locked buffers, reusable mappings, and prefetches into the
//! processor's cache.

use std::collections::VecDeque;
use std::sync::Arc;

use memmap2::MmapMut;
use parking_lot::Mutex;
use warpline_device::{Device, DeviceError, Pinned};

use crate::Cause;

pub(super) const HUGE_PAGE: usize = 2 << 20;

/// Zeros on the heap. Pages that are never touched cost nothing.
pub(crate) struct Zeroed {
    pub address: u64,
    _memory: Vec<u8>,
}

impl Zeroed {
    pub fn new(bytes: usize, align: usize) -> Result<Self, Cause> {
        let align = align.max(if bytes >= HUGE_PAGE { HUGE_PAGE } else { CACHE_LINE });
        let mut memory =
            bytemuck::try_zeroed_vec::<u8>(bytes + align).map_err(|()| Cause::HostMemory(bytes))?;
        let first = memory.as_ptr().addr().wrapping_neg() % align;
        advise_huge_pages(&memory[first..][..bytes]);
        Ok(Self { address: memory.as_mut_ptr() as u64 + first as u64, _memory: memory })
    }
}

/// Asks for huge pages under memory that has not been touched yet. The first touch of ordinary
/// pages costs more than the copy that usually makes it.
///
/// The advice covers every page that `values` reaches into. Advice on less would split a vector's
/// mapping, which the allocator could then grow only by copying it.
pub fn advise_huge_pages<T>(values: &[T]) {
    #[cfg(target_os = "linux")]
    if size_of_val(values) >= HUGE_PAGE {
        let first = values.as_ptr().cast::<u8>().cast_mut();
        // SAFETY: each page of the range holds a part of `values`, and this advice changes no
        // contents. A kernel without huge pages refuses it, which costs only speed.
        unsafe {
            let before = first.addr() % libc::sysconf(libc::_SC_PAGESIZE) as usize;
            let (start, len) = (first.wrapping_sub(before), before + size_of_val(values));
            libc::madvise(start.cast(), len, libc::MADV_HUGEPAGE);
        }
    }
    let _ = values;
}

/// The most bytes that are kept unused.
const MAX_SPARE_PINNED: usize = 256 << 20;

/// Page-locked host memory for data. Locking pages takes ten times as long as uploading them, so
/// buffers that are given back are kept for the next datum.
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
        // Freeing may wait for the device, so the lock is released first.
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
            kept > MAX_SPARE_PINNED
        });
        let freed: Vec<_> = spare.drain(..too_old.map_or(0, |index| index + 1)).collect();
        // Freeing may wait for the device.
        drop(spare);
        drop(freed);
    }
}

const MAX_SPARE_MAPPED: usize = 128 << 20;

/// Host memory for large owned data in a cluster, whose copies are allocated and freed all the
/// time.
///
/// The heap suits that badly: it keeps freed blocks and clears the padding of new ones, which makes
/// a rank use half as much memory again. Fresh pages are slow. So each datum has its own mapping,
/// and a few mappings are kept for reuse.
#[derive(Default)]
pub(crate) struct MappedPool {
    /// The oldest comes first.
    spare: Mutex<VecDeque<MmapMut>>,
}

/// It goes back to its pool when dropped.
pub(super) struct Mapping {
    /// The start of a huge page.
    pub address: u64,
    map: Option<MmapMut>,
    pool: Arc<MappedPool>,
}

impl MappedPool {
    /// The memory is zeroed, unless `is_overwritten` says that the caller will write all of it.
    pub(super) fn take(self: &Arc<Self>, bytes: usize, is_overwritten: bool) -> Option<Mapping> {
        let len = bytes.checked_add(HUGE_PAGE)?;
        let reused = {
            let mut spare = self.spare.lock();
            spare.iter().rposition(|map| map.len() == len).and_then(|at| spare.remove(at))
        };
        let (is_reused, mut map) =
            (reused.is_some(), reused.or_else(|| MmapMut::map_anon(len).ok())?);
        let first = map.as_ptr().addr().wrapping_neg() % HUGE_PAGE;
        if is_reused && !is_overwritten {
            map[first..][..bytes].fill(0);
        }
        if !is_reused {
            advise_huge_pages(&map[first..][..bytes]);
        }
        let address = map[first..].as_mut_ptr() as u64;
        Some(Mapping { address, map: Some(map), pool: self.clone() })
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        let size = |map: &MmapMut| map.len() - HUGE_PAGE;
        // Declared first, so that the mappings are unmapped after the lock is released.
        let mut oldest = Vec::new();
        let mut spare = self.pool.spare.lock();
        spare.extend(self.map.take());
        while spare.iter().map(size).sum::<usize>() > MAX_SPARE_MAPPED {
            oldest.extend(spare.pop_front());
        }
    }
}

pub(crate) const CACHE_LINE: usize = 64;

/// Prefetches every cache line of a `T`. The address need not be valid.
#[inline(always)]
pub(crate) fn prefetch_all<T>(value: *const T) {
    let load = |offset| prefetch_line(value.cast::<u8>().wrapping_add(offset));
    (0..size_of::<T>()).step_by(CACHE_LINE).for_each(load);
}

#[inline(always)]
pub(crate) fn prefetch_line(line: *const u8) {
    // SAFETY: a prefetch of any address is harmless. This one prefetches for writing, and has no
    // stable intrinsic.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        std::arch::asm!("prefetchw [{}]", in(reg) line, options(nostack, readonly, preserves_flags))
    };
    let _ = line;
}

/// Moves bytes from this core's caches to the shared one, on processors that take the hint.
pub(crate) fn demote(address: u64, bytes: usize) {
    #[cfg(target_arch = "x86_64")]
    for line in (address..address + bytes as u64).step_by(CACHE_LINE) {
        // SAFETY: it is harmless for any address, and other processors decode it as a no-op.
        unsafe {
            std::arch::asm!("cldemote [{}]", in(reg) line, options(nostack, readonly, preserves_flags))
        };
    }
    let _ = (address, bytes);
}

/// Pushes onto a long vector that is not in the cache, and prefetches ahead of its end. Atomic
/// operations and reads of values just stored wait for all earlier stores, so between them each
/// cache miss would stall the thread.
#[inline(always)]
pub(crate) fn push_ahead<T>(values: &mut Vec<T>, value: T) {
    prefetch_all(values.as_ptr_range().end.wrapping_byte_add(16 * CACHE_LINE));
    values.push(value);
}
