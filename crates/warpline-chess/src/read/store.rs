//! The one allocation that all positions go into.

use std::ops::Range;

use bytemuck::Zeroable;

use super::ReadError;
use crate::Position;

/// The positions so far, and after them room whose pages the tasks are the first to touch.
pub(super) struct Store {
    positions: Vec<Position>,
    len: usize,
}

impl Store {
    pub fn new(room: usize) -> Result<Self, ReadError> {
        let positions =
            bytemuck::try_zeroed_vec(room).map_err(|()| ReadError::OutOfMemory(room))?;
        advise_huge_pages(&positions);
        Ok(Self { positions, len: 0 })
    }

    pub fn len(&self) -> usize {
        self.len
    }

    /// Room for `count` more. It has to be made only if there is a pipe among the files.
    pub fn room(&mut self, count: usize) -> Result<&mut [Position], ReadError> {
        let end = self.len + count;
        if end > self.positions.capacity() {
            let more = end + end / 8 - self.positions.len();
            self.positions.try_reserve_exact(more).map_err(|_| ReadError::OutOfMemory(end))?;
        }
        if end > self.positions.len() {
            self.positions.resize(end, Position::zeroed());
        }
        Ok(&mut self.positions[self.len..end])
    }

    /// Appends the `count` positions that lie at `offset`, closing the gap that bad entries left.
    pub fn keep(&mut self, offset: usize, count: usize) {
        if offset > self.len {
            self.positions.copy_within(offset..offset + count, self.len);
        }
        self.len += count;
    }

    pub fn get_mut(&mut self, range: Range<usize>) -> &mut [Position] {
        &mut self.positions[range]
    }

    pub fn finish(mut self) -> Vec<Position> {
        self.positions.truncate(self.len);
        self.positions.shrink_to_fit();
        self.positions
    }
}

/// Saves a page fault for every 128 positions.
///
/// The advice covers every page that the vector touches. Advice on a part would split the mapping,
/// which the allocator could then grow only by copying it.
#[cfg(target_os = "linux")]
fn advise_huge_pages(positions: &[Position]) {
    const HUGE_PAGE: usize = 2 << 20;
    if size_of_val(positions) < 2 * HUGE_PAGE {
        return;
    }
    // SAFETY: this only reads a setting.
    let page = unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as usize;
    let start = positions.as_ptr().cast::<u8>();
    let before = start.addr() % page;
    let (start, len) = (start.wrapping_sub(before).cast_mut(), before + size_of_val(positions));
    // SAFETY: each page of the range holds part of `positions`, so it is mapped, and this advice
    // leaves contents alone. A kernel without huge pages returns an error, which costs only speed.
    unsafe { libc::madvise(start.cast(), len, libc::MADV_HUGEPAGE) };
}

#[cfg(not(target_os = "linux"))]
fn advise_huge_pages(_: &[Position]) {}
