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
    pub fn new(capacity: usize) -> Result<Self, ReadError> {
        let positions =
            bytemuck::try_zeroed_vec(capacity).map_err(|()| ReadError::OutOfMemory(capacity))?;
        warpline::advise_huge_pages(&positions);
        Ok(Self { positions, len: 0 })
    }

    pub fn len(&self) -> usize {
        self.len
    }

    /// Room for `count` more. It has to be made only if there is a pipe among the files.
    pub fn reserve(&mut self, count: usize) -> Result<&mut [Position], ReadError> {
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
