//! The untyped handle behind vectors and regions.

use std::ops::{Bound, Range, RangeBounds};
use std::sync::Arc;

use smallvec::SmallVec;

use super::runtime::Runtime;
use crate::cluster::Planner;
use crate::graph::{NodeId, Part, Rect};
use crate::memory::{Storage, prefetch_all};
use crate::{Error, Result};

/// A rectangle of one datum.
#[derive(Clone)]
pub struct Handle {
    pub(crate) owner: Arc<Owner>,
    pub(crate) part: Part,
    /// The id of the runtime's scheduler. Every submission checks this and `read_only`, so both are
    /// stored inline.
    pub(crate) scheduler: u64,
    pub(crate) read_only: bool,
}

/// Shared by all handles of one datum. Once it is dropped, the datum is freed after its last task.
pub(crate) struct Owner {
    pub runtime: Runtime,
    pub is_borrowed: bool,
    /// The device on which it was adopted.
    adopted_on: Option<u32>,
    /// The rank that owns it. `None` for private data.
    rank: Option<u32>,
    root: NodeId,
}

impl Handle {
    /// Always inlined, since copying a value that was just stored field by field stalls the CPU.
    #[inline(always)]
    pub(crate) fn new(runtime: &Runtime, storage: Storage, rect: Rect) -> Self {
        let (read_only, is_borrowed) = (storage.is_read_only(), storage.is_borrowed());
        Self::of_root(runtime, runtime.scheduler().register(storage, rect), read_only, is_borrowed)
    }

    /// The first handle to a datum that has just been registered.
    #[inline(always)]
    pub(crate) fn of_root(
        runtime: &Runtime,
        part: Part,
        read_only: bool,
        is_borrowed: bool,
    ) -> Self {
        let root = part.nodes[0];
        let (runtime, scheduler) = (runtime.clone(), runtime.scheduler().id);
        let owner = Arc::new(Owner { runtime, is_borrowed, adopted_on: None, rank: None, root });
        // Allocators tend to place the next `Owner`s right after this one.
        prefetch_all(Arc::as_ptr(&owner).wrapping_add(16));
        Self { owner, part, scheduler, read_only }
    }

    /// Makes a new datum write its final contents back to `device`.
    pub(crate) fn return_to(&mut self, device: usize) {
        Arc::get_mut(&mut self.owner).expect("the datum is new").adopted_on = Some(device as u32);
    }

    /// Makes `rank` the owner of a new datum.
    pub(crate) fn give_to(&mut self, rank: usize) {
        Arc::get_mut(&mut self.owner).expect("the datum is new").rank = Some(rank as u32);
    }

    pub(crate) fn rank(&self) -> Option<usize> {
        self.owner.rank.map(|rank| rank as usize)
    }

    /// A handle to the same datum that has no nodes yet.
    fn without_nodes(&self, rect: Rect) -> Self {
        let part = Part { rect, nodes: SmallVec::new(), element: self.part.element };
        Self { owner: self.owner.clone(), part, ..*self }
    }

    pub(crate) fn rows(&self) -> usize {
        self.part.rect.rows.len()
    }

    pub(crate) fn cols(&self) -> usize {
        self.part.rect.cols.len()
    }

    pub(crate) fn bytes(&self) -> usize {
        self.rows() * self.cols() * self.part.element.size()
    }

    pub(crate) fn part(
        &self,
        rows: impl RangeBounds<usize>,
        cols: impl RangeBounds<usize>,
    ) -> Result<Self> {
        let (rows, cols) =
            (within(&self.part.rect.rows, rows)?, within(&self.part.rect.cols, cols)?);
        let (row_cuts, col_cuts) = ([rows.start, rows.end], [cols.start, cols.end]);
        let rect = Rect { rows, cols };
        let parts = if rect.is_empty() { Vec::new() } else { self.split(&row_cuts, &col_cuts) };
        let part = parts.into_iter().find(|each| each.part.rect == rect);
        Ok(part.unwrap_or_else(|| self.without_nodes(rect)))
    }

    /// Tiles of this size, smaller at the far edges, column by column.
    pub(crate) fn tiles(&self, rows: usize, cols: usize) -> Result<Vec<Self>> {
        if rows == 0 || cols == 0 {
            return Err(Error::Setting { setting: "the size of a part", expected: "at least 1" });
        }
        if self.part.rect.is_empty() {
            return Ok(Vec::new());
        }
        let cuts = |range: &Range<usize>, step| range.clone().step_by(step).collect::<Vec<_>>();
        Ok(self.split(&cuts(&self.part.rect.rows, rows), &cuts(&self.part.rect.cols, cols)))
    }

    fn split(&self, rows: &[usize], cols: &[usize]) -> Vec<Self> {
        let part = |rect| self.without_nodes(rect);
        let mut parts: Vec<_> = self.part.rect.cut(rows, cols).into_iter().map(part).collect();
        let corner = |rect: &Rect| (rect.cols.start, rect.rows.start);
        for (node, rect) in self.owner.runtime.scheduler().split(&self.part.nodes, rows, cols) {
            // Parts are sorted by their corners: find the cell's column of parts, then its row.
            let after = parts.partition_point(|each| each.part.rect.cols.start <= rect.cols.start);
            let key = (parts[after - 1].part.rect.cols.start, rect.rows.start);
            let index = parts.partition_point(|each| corner(&each.part.rect) <= key) - 1;
            parts[index].part.nodes.push(node);
        }
        parts
    }
}

/// `bounds`, which are relative to the start of `outer`, as an absolute range.
fn within(outer: &Range<usize>, bounds: impl RangeBounds<usize>) -> Result<Range<usize>> {
    let start = match bounds.start_bound() {
        Bound::Included(&start) => start,
        Bound::Excluded(&before) => before.saturating_add(1),
        Bound::Unbounded => 0,
    };
    let end = match bounds.end_bound() {
        Bound::Included(&last) => last.saturating_add(1),
        Bound::Excluded(&end) => end,
        Bound::Unbounded => outer.len(),
    };
    if start > end || end > outer.len() {
        return Err(Error::OutOfBounds { range: start..end, len: outer.len() });
    }
    Ok(outer.start + start..outer.start + end)
}

impl Drop for Owner {
    fn drop(&mut self) {
        let scheduler = self.runtime.scheduler();
        if let Some(device) = self.adopted_on {
            scheduler.write_back_to_device(self.root, device as usize);
        }
        if self.rank.is_some() {
            scheduler.with_submit_guard(|guard| Planner(guard).unregister(self.root));
        }
        scheduler.release(self.root);
    }
}
