//! Rectangles of a datum's elements, and grids of them.

use std::ops::{Index, IndexMut, Range};

use smallvec::SmallVec;
use warpline_device::{Extent, Pitched};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Rect {
    pub rows: Range<usize>,
    pub cols: Range<usize>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Axis {
    Rows,
    Cols,
}

impl Axis {
    pub fn other(self) -> Self {
        if self == Self::Rows { Self::Cols } else { Self::Rows }
    }
}

impl Rect {
    #[inline]
    pub fn of_size(rows: usize, cols: usize) -> Self {
        Self { rows: 0..rows, cols: 0..cols }
    }

    pub fn is_empty(&self) -> bool {
        self.rows.is_empty() || self.cols.is_empty()
    }

    /// The elements that are in both, which may be none.
    pub fn intersection(&self, other: &Self) -> Self {
        let both = |a: &Range<usize>, b: &Range<usize>| a.start.max(b.start)..a.end.min(b.end);
        Self { rows: both(&self.rows, &other.rows), cols: both(&self.cols, &other.cols) }
    }

    pub fn extent(&self, element: usize) -> Extent {
        Extent { width: self.rows.len().saturating_mul(element), runs: self.cols.len() }
    }

    /// Where this rectangle starts, given that `other` starts `at` in the same memory.
    pub fn locate(&self, other: &Self, at: Pitched, element: usize) -> Pitched {
        let down = self.rows.start.wrapping_sub(other.rows.start).wrapping_mul(element);
        let across = self.cols.start.wrapping_sub(other.cols.start).wrapping_mul(at.pitch);
        Pitched { address: at.address.wrapping_add(down.wrapping_add(across) as u64), ..at }
    }

    pub(super) fn with(&self, axis: Axis, range: Range<usize>) -> Self {
        let mut changed = self.clone();
        changed[axis] = range;
        changed
    }
}

impl Index<Axis> for Rect {
    type Output = Range<usize>;

    fn index(&self, axis: Axis) -> &Range<usize> {
        if axis == Axis::Rows { &self.rows } else { &self.cols }
    }
}

impl IndexMut<Axis> for Rect {
    fn index_mut(&mut self, axis: Axis) -> &mut Range<usize> {
        if axis == Axis::Rows { &mut self.rows } else { &mut self.cols }
    }
}

/// A rectangle that is not empty, as tiles of one size. They are smaller at the far edges.
#[derive(Clone)]
pub(crate) struct Grid {
    pub rect: Rect,
    pub tile_rows: usize,
    pub tile_cols: usize,
}

impl Grid {
    /// A single tile.
    pub fn of(rect: Rect) -> Self {
        Self { tile_rows: rect.rows.len(), tile_cols: rect.cols.len(), rect }
    }

    fn step(&self, axis: Axis) -> usize {
        if axis == Axis::Rows { self.tile_rows } else { self.tile_cols }
    }

    /// Column by column.
    pub fn tiles(&self) -> impl Iterator<Item = Rect> {
        let along = |axis| {
            let (all, step) = (self.rect[axis].clone(), self.step(axis));
            let end = all.end;
            all.step_by(step).map(move |start| start..end.min(start.saturating_add(step)))
        };
        along(Axis::Cols).flat_map(move |cols| {
            along(Axis::Rows).map(move |rows| Rect { rows, cols: cols.clone() })
        })
    }

    /// The position among the [`tiles`](Self::tiles) of the one in which `inner` starts.
    pub fn tile_of(&self, inner: &Rect) -> usize {
        let index = |axis| (inner[axis].start - self.rect[axis].start) / self.step(axis);
        index(Axis::Cols) * self.rect.rows.len().div_ceil(self.tile_rows) + index(Axis::Rows)
    }

    /// Whether an edge of a tile passes through `other`, which overlaps the grid.
    pub(super) fn cuts_through(&self, other: &Rect) -> bool {
        [Axis::Rows, Axis::Cols].into_iter().any(|axis| self.cut(axis, &other[axis]).len() > 1)
    }

    /// Whether a tile starts or ends at this position.
    pub(super) fn has_edge(&self, axis: Axis, at: usize) -> bool {
        let all = &self.rect[axis];
        at == all.end || all.contains(&at) && (at - all.start).is_multiple_of(self.step(axis))
    }

    /// Cuts a range at the edges of the tiles.
    pub(super) fn cut(&self, axis: Axis, range: &Range<usize>) -> SmallVec<[Range<usize>; 3]> {
        let (all, step) = (&self.rect[axis], self.step(axis));
        let next_edge = |after: usize| match after.checked_sub(all.start) {
            None => all.start,
            Some(_) if after >= all.end => usize::MAX,
            Some(inside) => all.end.min((after - inside % step).saturating_add(step)),
        };
        let (mut pieces, mut start) = (SmallVec::new(), range.start);
        while start < range.end {
            let end = next_edge(start).min(range.end);
            pieces.push(std::mem::replace(&mut start, end)..end);
        }
        pieces
    }
}
