//! A rectangle that is cut into numbered leaves, which can be found, cut and merged in logarithmic
//! time.
//!
//! It is sliced along one axis, and each slice is a leaf or is sliced in turn. Cutting a leaf along
//! the axis of its siblings only adds siblings, so a vector is a single sorted map. A cut can be
//! *held*, which keeps the leaves on its two sides apart.

use std::collections::BTreeMap;
use std::ops::Range;

use smallvec::SmallVec;

use super::rect::{Axis, Grid, Rect};

pub(crate) type Leaves = SmallVec<[usize; 6]>;

/// Every method takes the rectangle that the partition covers, as `bounds`.
pub(crate) enum Partition {
    Leaf(usize),
    Sliced(Box<Slices>),
}

pub(crate) struct Slices {
    axis: Axis,
    /// At least two.
    by_end: BTreeMap<usize, Slice>,
}

struct Slice {
    start: usize,
    content: Partition,
    /// These two are of the cut at its end.
    holds: usize,
    released_at: u64,
}

impl Slice {
    fn new(range: Range<usize>, content: Partition) -> (usize, Self) {
        (range.end, Self { start: range.start, content, holds: 0, released_at: 0 })
    }
}

impl Partition {
    fn of(axis: Axis, mut slices: SmallVec<[(usize, Slice); 3]>) -> Self {
        if slices.len() == 1 {
            return slices.remove(0).1.content;
        }
        Self::Sliced(Box::new(Slices { axis, by_end: slices.into_iter().collect() }))
    }

    /// Calls `f` for each leaf that overlaps `rect`. The first has the first element of `rect`.
    pub fn visit(&self, bounds: &Rect, rect: &Rect, f: &mut impl FnMut(usize, &Rect)) {
        let Slices { axis, by_end } = match self {
            Self::Leaf(leaf) => return f(*leaf, bounds),
            Self::Sliced(slices) => &**slices,
        };
        let slices = by_end.range(rect[*axis].start + 1..);
        for (&end, slice) in slices.take_while(|(_, slice)| slice.start < rect[*axis].end) {
            slice.content.visit(&bounds.with(*axis, slice.start..end), rect, f);
        }
    }

    /// Cuts leaves until none crosses an edge of the grid's tiles. `split` gets a leaf with the
    /// rectangles of its pieces, and returns a leaf for each.
    pub fn cut(
        &mut self,
        bounds: &Rect,
        grid: &Grid,
        split: &mut impl FnMut(usize, &[Rect]) -> Leaves,
    ) {
        let Slices { axis, by_end } = match self {
            Self::Leaf(leaf) => {
                *self = Self::of(Axis::Cols, cut_leaf(*leaf, bounds, (grid, Axis::Cols), split));
                return;
            }
            Self::Sliced(slices) => &mut **slices,
        };
        let (wanted, mut siblings) = (&grid.rect[*axis], SmallVec::<[_; 3]>::new());
        let slices = by_end.range_mut(wanted.start + 1..);
        for (&end, slice) in slices.take_while(|(_, slice)| slice.start < wanted.end) {
            let bounds = bounds.with(*axis, slice.start..end);
            let Self::Leaf(leaf) = slice.content else {
                slice.content.cut(&bounds, grid, split);
                continue;
            };
            siblings.extend(cut_leaf(leaf, &bounds, (grid, *axis), split));
            let (_, last) = siblings.pop().expect("a leaf has at least one piece");
            (slice.start, slice.content) = (last.start, last.content);
        }
        by_end.extend(siblings);
    }

    /// Holds the cuts along the edges of the grid's tiles, all of which must have been made.
    pub fn hold(&mut self, grid: &Grid) {
        self.change_cuts(grid, &|slice| slice.holds += 1);
    }

    /// Undoes [`hold`](Self::hold). `now` is on any clock of the caller's.
    pub fn release(&mut self, grid: &Grid, now: u64) {
        self.change_cuts(grid, &|slice| (slice.holds, slice.released_at) = (slice.holds - 1, now));
    }

    fn change_cuts(&mut self, grid: &Grid, change: &impl Fn(&mut Slice)) {
        let Self::Sliced(slices) = self else { return };
        let Slices { axis, by_end } = &mut **slices;
        let (wanted, last) = (&grid.rect[*axis], by_end.last_key_value().map(|(&end, _)| end));
        let slices = by_end.range_mut(wanted.start..);
        for (&end, slice) in slices.take_while(|(_, slice)| slice.start < wanted.end) {
            if Some(end) != last && grid.has_edge(*axis, end) {
                change(slice);
            }
            if end > wanted.start {
                slice.content.change_cuts(grid, change);
            }
        }
    }

    /// Offers `join` the neighbouring leaves in and around `rect` whose cut has not been held since
    /// `since`. It gets the two with their rectangle, and may return the leaf that replaces them.
    pub fn merge(
        &mut self,
        bounds: &Rect,
        (rect, since): (&Rect, u64),
        join: &mut impl FnMut([usize; 2], Rect) -> Option<usize>,
    ) {
        let Self::Sliced(slices) = self else { return };
        let Slices { axis, by_end } = &mut **slices;
        let wanted = &rect[*axis];
        let first = by_end.range(..=wanted.start).next_back().map_or(0, |(&end, _)| end);
        let (mut previous, mut gone) = (None::<&Slice>, Leaves::new());
        for (&end, slice) in by_end.range_mut(first..) {
            let is_beyond = slice.start >= wanted.end;
            if end > wanted.start && !is_beyond {
                slice.content.merge(&bounds.with(*axis, slice.start..end), (rect, since), join);
            }
            if let Some(before) = previous.filter(|each| each.holds == 0)
                && before.released_at <= since
                && let (&Self::Leaf(a), &Self::Leaf(b)) = (&before.content, &slice.content)
                && let Some(joined) = join([a, b], bounds.with(*axis, before.start..end))
            {
                gone.push(slice.start);
                (slice.start, slice.content) = (before.start, Self::Leaf(joined));
            }
            if is_beyond {
                break;
            }
            previous = Some(slice);
        }
        gone.iter().for_each(|end| _ = by_end.remove(end));
        if by_end.len() == 1
            && let Some((_, only)) = by_end.pop_first()
        {
            *self = only.content;
        }
    }
}

/// Slices a leaf along `axis`, and then the slices that overlap the grid along the other axis.
fn cut_leaf(
    leaf: usize,
    bounds: &Rect,
    (grid, axis): (&Grid, Axis),
    split: &mut impl FnMut(usize, &[Rect]) -> Leaves,
) -> SmallVec<[(usize, Slice); 3]> {
    let (other, mut pieces) = (axis.other(), SmallVec::<[Rect; 5]>::new());
    let across = grid.cut(other, &bounds[other]);
    for range in grid.cut(axis, &bounds[axis]) {
        let (is_inside, slice) = (grid.rect[axis].contains(&range.start), bounds.with(axis, range));
        match is_inside {
            true => pieces.extend(across.iter().map(|range| slice.with(other, range.clone()))),
            false => pieces.push(slice),
        }
    }
    let leaves = if pieces.len() == 1 { Leaves::from_elem(leaf, 1) } else { split(leaf, &pieces) };
    let mut leaves = leaves.into_iter().map(Partition::Leaf);
    let slice_of = |pieces: &[Rect]| {
        let inner = pieces.iter().zip(&mut leaves);
        let inner = inner.map(|(piece, leaf)| Slice::new(piece[other].clone(), leaf)).collect();
        Slice::new(pieces[0][axis].clone(), Partition::of(other, inner))
    };
    pieces.chunk_by(|a, b| a[axis] == b[axis]).map(slice_of).collect()
}
