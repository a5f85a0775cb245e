//! What a task asks for. A *claim* is one access: a [`Part`] of a datum, and a [`Mode`].

use std::alloc::Layout;
use std::ops::Range;

use smallvec::SmallVec;
use warpline_device::{Extent, Pitched};

use super::task::CellUse;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Mode {
    #[default]
    Read,
    /// A read after which the device's copy is not worth keeping.
    ReadOnce,
    Write,
    Update,
    /// An update of a reduction's buffer.
    Accumulate,
    /// An update of the running worker's own reduction buffer. It is ordered as a read.
    Contribute,
    /// Copies the host's contents to a device. It is ordered as a write.
    Upload,
    /// Needs an allocation on a device, and touches nothing. It is ordered as a read.
    Reserve,
    /// Needs nothing and touches nothing. It is ordered as a read.
    Follow,
}

impl Mode {
    /// Whether the old contents are fetched.
    pub fn reads(self) -> bool {
        self.takes_poison() || self == Self::Accumulate
    }

    pub fn takes_poison(self) -> bool {
        matches!(self, Self::Read | Self::ReadOnce | Self::Update)
    }

    pub fn writes(self) -> bool {
        matches!(self, Self::Write | Self::Update | Self::Accumulate | Self::Upload)
    }

    /// Whether it is part of a reduction. A failure then poisons the result, but does not stop the
    /// other contributing tasks.
    pub fn reduces(self) -> bool {
        matches!(self, Self::Accumulate | Self::Contribute)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Rect {
    pub rows: Range<usize>,
    pub cols: Range<usize>,
}

impl Rect {
    #[inline]
    pub fn of_size(rows: usize, cols: usize) -> Self {
        Self { rows: 0..rows, cols: 0..cols }
    }

    pub fn is_empty(&self) -> bool {
        self.rows.is_empty() || self.cols.is_empty()
    }

    /// Cuts the rectangle before these rows and columns, and returns the pieces column by column.
    /// The cuts must be sorted. Those that are not strictly inside the rectangle are ignored.
    pub fn cut(&self, rows: &[usize], cols: &[usize]) -> Vec<Self> {
        let rows = pieces(&self.rows, rows);
        let column = |cols: Range<usize>| {
            rows.iter().map(move |rows| Self { rows: rows.clone(), cols: cols.clone() })
        };
        pieces(&self.cols, cols).into_iter().flat_map(column).collect()
    }
}

fn pieces(range: &Range<usize>, cuts: &[usize]) -> Vec<Range<usize>> {
    let first = cuts.partition_point(|&cut| cut <= range.start);
    let inside = cuts[first..].iter().copied().take_while(|&cut| cut < range.end);
    let mut start = range.start;
    inside.chain([range.end]).map(|end| std::mem::replace(&mut start, end)..end).collect()
}

/// A datum or a piece of one, in the tree that the submission lock guards.
pub(crate) type NodeId = usize;

/// A rectangle of one datum, which does not keep the datum alive.
#[derive(Clone)]
pub(crate) struct Part {
    pub rect: Rect,
    /// The nodes whose cells make up the rectangle.
    pub nodes: SmallVec<[NodeId; 2]>,
    pub element: Layout,
}

impl Part {
    pub fn bytes(&self) -> usize {
        self.rect.rows.len() * self.rect.cols.len() * self.element.size()
    }
}

/// One access, as the body sees it.
#[derive(Clone, Copy)]
pub struct Arg {
    /// The data's address at the task's place, once it has been staged there.
    pub(crate) at: Pitched,
    pub(crate) rows: usize,
    pub(crate) cols: usize,
    /// How many of the task's uses make up this access. The first holds its first element.
    pub(crate) cells: u32,
    /// The size of one element in bytes, saturated at `u32::MAX`.
    pub(crate) element: u32,
}

impl Arg {
    /// An argument that is not staged yet. An empty one keeps this address, which is aligned and
    /// not null.
    #[inline]
    pub(crate) fn unresolved(rect: &Rect, element: Layout, cells: usize) -> Self {
        Self {
            at: Pitched { address: element.align() as u64, pitch: 0 },
            rows: rect.rows.end - rect.rows.start,
            cols: rect.cols.end - rect.cols.start,
            cells: cells as u32,
            element: element.size().try_into().unwrap_or(u32::MAX),
        }
    }

    pub(crate) fn extent(&self, uses: &[CellUse]) -> Extent {
        let element = uses.first().map_or(0, |first| first.cell.element().size());
        Extent { width: self.rows.saturating_mul(element), runs: self.cols }
    }

    /// An underestimate if an element has 4 GiB or more.
    pub(crate) fn bytes(&self) -> usize {
        (self.rows * self.cols).saturating_mul(self.element as usize)
    }
}
