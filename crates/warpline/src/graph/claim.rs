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
    /// An update of whichever of a reduction's buffers belongs to the worker. It is ordered as a read.
    Contribute,
    /// A write on a device of what the host holds.
    Upload,
    /// Needs an allocation on a device, and touches nothing. It is ordered as a read.
    Reserve,
    /// Needs nothing and touches nothing. It is ordered as a read.
    Follow,
}

impl Mode {
    /// Whether the old contents are brought.
    pub fn reads(self) -> bool {
        self.takes_poison() || self == Self::Accumulate
    }

    pub fn takes_poison(self) -> bool {
        matches!(self, Self::Read | Self::ReadOnce | Self::Update)
    }

    pub fn writes(self) -> bool {
        matches!(self, Self::Write | Self::Update | Self::Accumulate | Self::Upload)
    }

    /// A failure then passes to the reduction's result, and not to the others that contribute.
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

    /// The pieces that cuts before these rows and columns make, column by column. The cuts are
    /// sorted, and those that miss the inside of the rectangle do nothing.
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

/// A rectangle of one datum, which this does not keep alive.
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
    /// Where the data lies at the task's place, once it has been staged there.
    pub(crate) at: Pitched,
    pub(crate) rows: usize,
    pub(crate) cols: usize,
    /// How many of the task's uses make up this access. The first holds its first element.
    pub(crate) cells: u32,
    /// The bytes of one element, or as many as fit.
    pub(crate) element: u32,
}

impl Arg {
    /// One that lies nowhere yet. One without elements keeps this address, which is aligned and not
    /// null.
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

    /// Too few if an element has 4 GiB or more.
    pub(crate) fn bytes(&self) -> usize {
        (self.rows * self.cols).saturating_mul(self.element as usize)
    }
}
