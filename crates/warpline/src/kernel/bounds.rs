//! Boxes of indices, and the rows in which a CPU walks through them.

use std::array;
use std::ops::Range;

/// A range for each of `D` axes: `a..b` for one, and `[a..b, c..d]` for more.
pub trait Ranges<const D: usize> {
    #[doc(hidden)]
    fn ranges(self) -> [Range<usize>; D];
}

impl Ranges<1> for Range<usize> {
    fn ranges(self) -> [Range<usize>; 1] {
        [self]
    }
}

impl<const D: usize> Ranges<D> for [Range<usize>; D] {
    fn ranges(self) -> Self {
        self
    }
}

/// A box of indices. One with under three axes has the last of them, and the others are `0..1`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Bounds {
    pub start: [usize; 3],
    pub len: [usize; 3],
}

/// `values` as the last of three.
#[inline(always)]
fn padded(values: &[usize], filler: usize) -> [usize; 3] {
    array::from_fn(|axis| (axis + values.len()).checked_sub(3).map_or(filler, |own| values[own]))
}

impl Bounds {
    #[inline(always)]
    pub fn new(start: &[usize], len: &[usize]) -> Self {
        Self { start: padded(start, 0), len: padded(len, 1) }
    }

    #[inline(always)]
    pub fn of_shape(shape: &[usize]) -> Self {
        Self::new(&[], shape)
    }

    /// As in a `for` loop, a range that ends before its start is empty.
    pub fn of_ranges<const D: usize>(ranges: &[Range<usize>; D]) -> Self {
        Self::new(&ranges.each_ref().map(|it| it.start), &ranges.each_ref().map(Range::len))
    }

    pub fn range(&self, axis: usize) -> Range<usize> {
        self.start[axis]..self.start[axis] + self.len[axis]
    }

    pub fn ranges<const D: usize>(&self) -> [Range<usize>; D] {
        array::from_fn(|axis| self.range(axis + 3 - D))
    }

    /// The number of indices, unless it or one of them is more than an `isize` holds.
    #[inline]
    pub fn checked_points(&self) -> Option<usize> {
        let fits = |count: &usize| isize::try_from(*count).is_ok();
        let points = self.len.iter().try_fold(1usize, |all, &len| all.checked_mul(len));
        points.filter(|all| fits(all) && (0..3).all(|axis| fits(&self.range(axis).end)))
    }

    #[inline]
    pub fn points(&self) -> usize {
        self.len.iter().product()
    }

    #[inline]
    pub fn contains(&self, other: &Self) -> bool {
        let has = |axis| {
            let (own, other) = (self.range(axis), other.range(axis));
            own.start <= other.start && other.end <= own.end
        };
        other.len.contains(&0) || (0..3).all(has)
    }
}

/// The indices of a task at which none of the kernel's affine accesses is out of range.
pub struct SafeBounds {
    pub(super) bounds: Bounds,
    pub(super) axes: usize,
}

/// For each axis of an access: the axis of the index that it follows, if any, and what is added.
pub trait Coordinates<const N: usize> {
    fn each(self) -> [(Option<usize>, usize); N];
}

impl<const N: usize> Coordinates<N> for [(Option<usize>, usize); N] {
    fn each(self) -> Self {
        self
    }
}

/// The access is by a constant or a parameter that is an array.
impl<const N: usize> Coordinates<N> for [(Option<usize>, [usize; N]); 1] {
    fn each(self) -> [(Option<usize>, usize); N] {
        self[0].1.map(|coordinate| (None, coordinate))
    }
}

impl SafeBounds {
    /// Leaves the indices at which this access stays within `extents`.
    #[inline]
    pub fn admit<const N: usize>(&mut self, extents: [Range<usize>; N], at: impl Coordinates<N>) {
        for (extent, (axis, offset)) in extents.into_iter().zip(at.each()) {
            let Some(axis) = axis.map(|axis| axis + 3 - self.axes) else {
                self.bounds.len[2] *= usize::from(extent.contains(&offset));
                continue;
            };
            let shifted = |at: usize| at.saturating_sub_signed(offset.cast_signed());
            let own = self.bounds.range(axis);
            let start = shifted(extent.start).clamp(own.start, own.end);
            self.bounds.start[axis] = start;
            self.bounds.len[axis] = shifted(extent.end).clamp(start, own.end) - start;
        }
    }
}

/// Consecutive indices along the last axis.
#[derive(Clone, Copy)]
pub struct Row {
    first: [usize; 3],
    pub len: usize,
    /// Whether all are within the [`SafeBounds`].
    pub is_safe: bool,
}

impl Row {
    #[inline(always)]
    pub fn index_1(self, step: usize) -> usize {
        self.first[2].wrapping_add(step)
    }

    #[inline(always)]
    pub fn index_2(self, step: usize) -> [usize; 2] {
        [self.first[1], self.index_1(step)]
    }

    #[inline(always)]
    pub fn index_3(self, step: usize) -> [usize; 3] {
        [self.first[0], self.first[1], self.index_1(step)]
    }
}

/// Some consecutive indices of a task, in row-major order.
pub struct Rows {
    domain: Bounds,
    safe: Bounds,
    next: [usize; 3],
    left: usize,
    longest: usize,
}

impl Rows {
    /// `piece` counts from the first index of `domain`, and is not empty.
    pub(super) fn new([domain, safe]: [Bounds; 2], piece: Range<usize>, longest: usize) -> Self {
        let (mut next, mut passed) = (domain.start, piece.start);
        for axis in (0..3).rev() {
            next[axis] += passed % domain.len[axis];
            passed /= domain.len[axis];
        }
        Self { domain, safe, next, left: piece.len(), longest }
    }
}

impl Iterator for Rows {
    type Item = Row;

    #[inline]
    fn next(&mut self) -> Option<Row> {
        if self.left == 0 {
            return None;
        }
        let (first @ [z, y, x], safe) = (self.next, self.safe.range(2));
        let crosses = self.safe.range(0).contains(&z) && self.safe.range(1).contains(&y);
        let (is_safe, end) = match crosses && x < safe.end {
            true if x >= safe.start => (true, safe.end),
            true => (false, safe.start),
            false => (false, self.domain.range(2).end),
        };
        let len = (end - x).min(self.left).min(self.longest);
        self.left -= len;
        self.next[2] += len;
        for axis in [2, 1] {
            if self.next[axis] == self.domain.range(axis).end {
                self.next[axis] = self.domain.start[axis];
                self.next[axis - 1] += 1;
            }
        }
        Some(Row { first, len, is_safe })
    }
}
