//! The untyped handle behind vectors and regions.

use std::num::NonZero;
use std::ops::{Bound, Range, RangeBounds};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use smallvec::SmallVec;

use super::any::Loan;
use super::runtime::Runtime;
use crate::cluster::Planner;
use crate::graph::{Grid, NodeId, Part, Rect, SubmitGuard};
use crate::memory::{Storage, prefetch_all};
use crate::{Error, Result, nested};

/// A rectangle of one datum.
#[derive(Clone)]
pub struct Handle {
    pub(crate) owner: Arc<Owner>,
    pub(crate) part: Part,
    /// The id of the runtime's scheduler. Every submission checks this and the next fields, so they
    /// are stored inline.
    pub(crate) scheduler: u64,
    pub(crate) read_only: bool,
    /// Whether its owner has a loan.
    pub(crate) is_lent: bool,
    /// Whether a body made the datum or this part. See [`publish`](Self::publish).
    pub(crate) is_from_body: bool,
    /// `None` for a whole datum.
    cuts: Option<Arc<Cuts>>,
}

/// The cuts that the parts from one call need. Cells may merge across them once it is dropped.
struct Cuts {
    owner: Arc<Owner>,
    grid: Grid,
    /// A body's parts need no cuts for its task's children, so they wait for another use. It
    /// changes under the submission lock.
    are_made: AtomicBool,
}

/// Shared by all handles of one datum. Once it is dropped, the datum is freed after its last task.
///
/// It is kept small, since fresh memory is most of the cost of a small tensor.
pub(crate) struct Owner {
    pub runtime: Runtime,
    pub is_borrowed: bool,
    /// Set for memory that is adopted, or borrowed with no scope.
    pub loan: Option<Box<Loan>>,
    /// One more than the rank that owns it. `None` for private data.
    rank: Option<NonZero<u32>>,
    root: u32,
    /// What it counts as in the window, rounded up.
    kibibytes: u32,
    /// The task whose body made the datum, as long as nothing outside that body can have ordered
    /// itself before a task on it. Otherwise 0.
    pub maker: AtomicU64,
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
        let (runtime, scheduler) = (runtime.clone(), runtime.scheduler().id);
        let (root, maker) = (part.root(), nested::current_task(scheduler));
        if maker != 0 {
            nested::hold_back(runtime.scheduler(), root);
        }
        let owner = Arc::new(Owner {
            runtime,
            is_borrowed,
            loan: None,
            rank: None,
            root: root as u32,
            kibibytes: kibibytes(part.bytes()),
            maker: maker.into(),
        });
        // Allocators tend to place the next `Owner`s right after this one.
        prefetch_all(Arc::as_ptr(&owner).wrapping_add(16));
        Self {
            owner,
            part,
            scheduler,
            read_only,
            is_lent: false,
            is_from_body: maker != 0,
            cuts: None,
        }
    }

    /// Makes a new datum a loan. That of a device gets the final contents back.
    pub(crate) fn lend(&mut self, device: Option<usize>) {
        let loan = Loan::new(self.part.clone(), device);
        Arc::get_mut(&mut self.owner).expect("the datum is new").loan = Some(Box::new(loan));
        self.is_lent = true;
    }

    #[inline(always)]
    pub(crate) fn is_given_back(&self) -> bool {
        self.is_lent && self.owner.loan.as_ref().is_some_and(|loan| loan.is_over.load(Relaxed))
    }

    /// A handle to all of a loan, which is accepted even when that is over.
    pub(crate) fn whole(&self, loan: &Loan) -> Self {
        let (owner, part) = (self.owner.clone(), loan.whole.clone());
        Self { owner, part, is_lent: false, cuts: None, ..*self }
    }

    /// Makes a new datum count as this many bytes in the window.
    pub(crate) fn count_as(&mut self, bytes: usize) {
        Arc::get_mut(&mut self.owner).expect("the datum is new").kibibytes = kibibytes(bytes);
    }

    /// Makes `rank` the owner of a new datum.
    pub(crate) fn give_to(&mut self, rank: usize) {
        Arc::get_mut(&mut self.owner).expect("the datum is new").rank =
            NonZero::new(rank as u32 + 1);
    }

    pub(crate) fn rank(&self) -> Option<usize> {
        self.owner.rank()
    }

    /// Call before a handle that [is from a body](Self::is_from_body) is used by anything but that
    /// body's tasks.
    pub(crate) fn publish(&self, guard: &mut SubmitGuard<'_>) {
        self.owner.maker.store(0, Relaxed);
        self.make_cuts(guard);
    }

    /// [`publish`](Self::publish), for any handle and without the submission lock.
    #[inline]
    pub(crate) fn publish_if_from_body(&self) {
        if self.is_from_body {
            self.owner.runtime.scheduler().with_submit_guard(|guard| self.publish(guard));
        }
    }

    pub(crate) fn make_cuts(&self, guard: &mut SubmitGuard<'_>) {
        if let Some(cuts) = self.cuts.as_ref().filter(|cuts| !cuts.are_made.swap(true, Relaxed)) {
            guard.cut(&self.part, &cuts.grid);
        }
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
        let rect = Rect { rows, cols };
        if rect.is_empty() {
            let (owner, part) = (self.owner.clone(), self.part.with_rect(rect));
            return Ok(Self { owner, part, cuts: None, ..*self });
        }
        let mut parts: SmallVec<[_; 1]> = self.cut(Grid::of(rect));
        Ok(parts.remove(0))
    }

    /// Tiles of this size, smaller at the far edges, column by column.
    pub(crate) fn tiles(&self, rows: usize, cols: usize) -> Result<Vec<Self>> {
        if rows == 0 || cols == 0 {
            return Err(Error::Setting { setting: "the size of a part", expected: "at least 1" });
        }
        if self.part.rect.is_empty() {
            return Ok(Vec::new());
        }
        Ok(self.cut(Grid { rect: self.part.rect.clone(), tile_rows: rows, tile_cols: cols }))
    }

    /// A handle for each tile.
    fn cut<C: FromIterator<Self> + AsMut<[Self]>>(&self, grid: Grid) -> C {
        let can_wait = self.rank().is_none() && nested::current_task(self.scheduler) != 0;
        let cuts = Arc::new(Cuts { owner: self.owner.clone(), grid, are_made: (!can_wait).into() });
        let handle = |rect| Self {
            owner: self.owner.clone(),
            part: self.part.with_rect(rect),
            is_from_body: self.is_from_body || can_wait,
            cuts: Some(cuts.clone()),
            ..*self
        };
        let mut tiles: C = cuts.grid.tiles().map(handle).collect();
        if !can_wait {
            self.owner.runtime.scheduler().with_submit_guard(|guard| {
                guard.cut(&self.part, &cuts.grid);
                let tree = &mut guard.state.tree;
                for leaf in tree.leaves_under(&self.part.with_rect(cuts.grid.rect.clone())) {
                    let cell = tree.part_of(leaf);
                    let tile = &mut tiles.as_mut()[cuts.grid.tile_of(&cell.rect)].part;
                    if tile.rect == cell.rect {
                        *tile = cell;
                    }
                }
            });
        }
        tiles
    }
}

#[inline]
fn kibibytes(bytes: usize) -> u32 {
    bytes.div_ceil(1024).try_into().unwrap_or(u32::MAX)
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

impl Drop for Cuts {
    fn drop(&mut self) {
        if *self.are_made.get_mut() {
            let Owner { runtime, root, .. } = &*self.owner;
            runtime
                .scheduler()
                .with_submit_guard(|guard| guard.release_cuts(*root as NodeId, &self.grid));
        }
    }
}

impl Owner {
    fn rank(&self) -> Option<usize> {
        self.rank.map(|rank| rank.get() as usize - 1)
    }
}

impl Drop for Owner {
    fn drop(&mut self) {
        let (scheduler, root) = (self.runtime.scheduler(), self.root as NodeId);
        if let Some(device) = self.loan.take().and_then(|loan| loan.device_to_return_to()) {
            scheduler.write_back_to_device(root, device);
        }
        if self.rank.is_some() {
            scheduler.with_submit_guard(|guard| Planner(guard).unregister(root));
        }
        let is_here = self.rank().is_none_or(|rank| rank == self.runtime.rank());
        let (bytes, maker) = (
            if is_here && !self.is_borrowed { self.kibibytes as usize * 1024 } else { 0 },
            *self.maker.get_mut(),
        );
        let is_in_body = bytes > 0 && nested::current_task(scheduler.id) != 0;
        let family = is_in_body.then(|| nested::current_family(scheduler.id)).flatten();
        let family = family.filter(|family| family.may_wait_for(scheduler, maker));
        scheduler.release(root, bytes, family.as_deref());
    }
}
