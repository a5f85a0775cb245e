//! What a task asks for. A *claim* is one access: a [`Part`] of a datum, and a [`Mode`].

use std::alloc::Layout;

use warpline_device::{Extent, Pitched};

use super::rect::Rect;
use super::task::CellUse;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Mode {
    #[default]
    Read,
    /// A read after which the device's copy is not worth keeping.
    ReadOnce,
    Write,
    Update,
    /// An update that is ordered as a read, and excludes the others like it while it runs.
    Commute,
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
        matches!(self, Self::Read | Self::ReadOnce | Self::Update | Self::Commute)
    }

    pub fn writes(self) -> bool {
        self.is_ordered_as_write() || self == Self::Commute
    }

    pub fn is_ordered_as_write(self) -> bool {
        matches!(self, Self::Write | Self::Update | Self::Accumulate | Self::Upload)
    }

    /// Whether it is part of a reduction. A failure then poisons the result, but does not stop the
    /// other contributing tasks.
    pub fn reduces(self) -> bool {
        matches!(self, Self::Accumulate | Self::Contribute)
    }
}

/// A datum or one of its cells, in the tree that the submission lock guards.
pub(crate) type NodeId = usize;

/// A rectangle of one datum, which does not keep the datum alive.
#[derive(Clone)]
pub(crate) struct Part {
    pub rect: Rect,
    pub element: Layout,
    /// Ids are narrowed here, since every handle has a part.
    root: u32,
    /// A node that was exactly this rectangle. That saves a search for as long as the node lasts.
    leaf: u32,
    /// The serial number that `leaf` had then, or 0 if there was none.
    pub serial: u64,
}

impl Part {
    #[inline(always)]
    pub(super) fn new(rect: Rect, element: Layout, [root, leaf]: [NodeId; 2], serial: u64) -> Self {
        Self { rect, element, root: root as u32, leaf: leaf as u32, serial }
    }

    #[inline(always)]
    pub fn root(&self) -> NodeId {
        self.root as NodeId
    }

    #[inline(always)]
    pub fn leaf(&self) -> NodeId {
        self.leaf as NodeId
    }

    /// Another rectangle of the same datum.
    pub fn with_rect(&self, rect: Rect) -> Self {
        Self { rect, leaf: self.root, serial: 0, ..*self }
    }

    /// The same node, which a body sees with the rectangle and the elements of `other`.
    pub fn shaped_like(&self, other: &Self) -> Self {
        Self { rect: other.rect.clone(), element: other.element, ..*self }
    }

    /// Whether it has no cell. A whole datum has one even if it has no elements.
    pub fn is_nothing(&self) -> bool {
        self.rect.is_empty() && self.serial == 0
    }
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
