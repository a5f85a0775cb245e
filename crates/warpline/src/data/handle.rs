//! What vectors and regions have in common.

use std::ops::{Bound, Range, RangeBounds};
use std::sync::Arc;

use smallvec::{SmallVec, smallvec};

use super::Rect;
use crate::dependencies::NodeId;
use crate::memory::Storage;
use crate::{Error, Result, Runtime};

/// A rectangle of one datum.
#[derive(Clone)]
pub struct Handle {
    pub(crate) owner: Arc<Owner>,
    pub(crate) rect: Rect,
    /// The nodes whose cells make up the rectangle.
    pub(crate) nodes: SmallVec<[NodeId; 2]>,
}

/// Shared by all handles of one datum. When it goes, the datum is freed after its last task.
pub(crate) struct Owner {
    pub runtime: Runtime,
    pub read_only: bool,
    pub align: usize,
    root: NodeId,
}

impl Drop for Owner {
    fn drop(&mut self) {
        self.runtime.engine().release(self.root);
    }
}

impl Handle {
    pub(crate) fn new(runtime: &Runtime, storage: Storage, rect: Rect) -> Self {
        let (read_only, align) = (storage.is_read_only(), storage.element.align());
        let root = runtime.engine().register(storage, rect.clone());
        let owner = Arc::new(Owner { runtime: runtime.clone(), read_only, align, root });
        Self { owner, rect, nodes: smallvec![root] }
    }

    pub(crate) fn rows(&self) -> usize {
        self.rect.rows.len()
    }

    pub(crate) fn cols(&self) -> usize {
        self.rect.cols.len()
    }

    pub(crate) fn part(
        &self,
        rows: impl RangeBounds<usize>,
        cols: impl RangeBounds<usize>,
    ) -> Result<Self> {
        let (rows, cols) = (within(&self.rect.rows, rows)?, within(&self.rect.cols, cols)?);
        let (row_cuts, col_cuts) = ([rows.start, rows.end], [cols.start, cols.end]);
        let rect = Rect { rows, cols };
        let parts = if rect.is_empty() { Vec::new() } else { self.split(&row_cuts, &col_cuts) };
        let part = parts.into_iter().find(|part| part.rect == rect);
        Ok(part.unwrap_or_else(|| Self { owner: self.owner.clone(), rect, nodes: SmallVec::new() }))
    }

    /// Tiles of this size, smaller at the far edges, column by column.
    pub(crate) fn tiles(&self, rows: usize, cols: usize) -> Result<Vec<Self>> {
        if rows == 0 || cols == 0 {
            return Err(Error::Setting { setting: "the size of a part", expected: "at least 1" });
        }
        if self.rect.is_empty() {
            return Ok(Vec::new());
        }
        let cuts = |range: &Range<usize>, step| range.clone().step_by(step).collect::<Vec<_>>();
        Ok(self.split(&cuts(&self.rect.rows, rows), &cuts(&self.rect.cols, cols)))
    }

    fn split(&self, rows: &[usize], cols: &[usize]) -> Vec<Self> {
        let part = |rect| Self { owner: self.owner.clone(), rect, nodes: SmallVec::new() };
        let mut parts: Vec<_> = self.rect.cut(rows, cols).into_iter().map(part).collect();
        let corner = |rect: &Rect| (rect.cols.start, rect.rows.start);
        for (node, rect) in self.owner.runtime.engine().split(&self.nodes, rows, cols) {
            // Parts are sorted by their corners: find the cell's column of parts, then its row.
            let after = parts.partition_point(|part| part.rect.cols.start <= rect.cols.start);
            let key = (parts[after - 1].rect.cols.start, rect.rows.start);
            let index = parts.partition_point(|part| corner(&part.rect) <= key) - 1;
            parts[index].nodes.push(node);
        }
        parts
    }
}

/// `bounds`, which count from the start of `outer`, as a range that counts from 0.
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
