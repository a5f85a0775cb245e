//! Accesses whose cells do not lie together on the device.
//!
//! Such an access is copied into a [`GatherBuffer`], and back after a write. Once that has cost a
//! share of a datum's size, the datum gets a *home*: one block with room for all of it. Later buffers
//! are the accesses' own places in the home, and cells that have been copied there stay.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use warpline_device::{DeviceError, Direction, Extent, Pitched, Stream};

use super::streams::StreamPoint;
use crate::Builder;
use crate::graph::{CellUse, Job, Mode, Rect, Scheduler, TaskData, Waiter};
use crate::memory::{
    AllocError, Block, BlockOptions, Cell, CellRef, CopyState, DeviceAllocation, Pool, Replica,
    is_pinned,
};

/// A datum gets a home once its size divided by this has been gathered.
const WORTH_A_HOME: usize = 8;

const LIKELY_REPLAYS: usize = 8;

/// Where a body gets an access whose cells lie apart.
pub(crate) struct GatherBuffer {
    pub access: usize,
    pub block: Arc<Block>,
    rect: Rect,
    at: Pitched,
    is_home: bool,
    /// The cells that have moved here, each with the block that earlier work may still use, and whether
    /// it was the only valid copy.
    moved: Vec<(CellRef, Arc<Block>, bool)>,
}

/// A home lasts as long as any cell lies in it.
pub(super) struct Homes {
    by_datum: HashMap<u64, Home>,
    /// In deterministic mode, where the layout of data must not depend on timing.
    only_for_recordings: bool,
}

#[derive(Default)]
struct Home {
    gathered_bytes: usize,
    block: Weak<Block>,
}

fn whole(cell: &Cell) -> Rect {
    Rect::of_size(cell.datum.rows, cell.datum.cols)
}

fn lies_in(replica: &Replica, block: &Arc<Block>) -> bool {
    replica.allocation.as_ref().is_some_and(|own| Arc::ptr_eq(&own.block, block))
}

/// The first cell of an access, and where it is on the device.
#[derive(Clone, Copy)]
pub(super) struct Corner {
    cell: CellRef,
    block: *const Block,
    at: Pitched,
}

impl Corner {
    #[inline]
    pub fn of(cell: CellRef, own: &DeviceAllocation) -> Self {
        Self { cell, block: Arc::as_ptr(&own.block), at: own.at }
    }

    /// Sharing a block is not enough: a bulk upload puts cells there in any order.
    pub fn goes_with(&self, other: &Cell, own: &DeviceAllocation) -> bool {
        Arc::as_ptr(&own.block) == self.block && own.at == other.within(&self.cell, self.at)
    }
}

fn lie_together(uses: &[CellUse], device: usize) -> bool {
    let mut corner = None;
    let is_in_place = |each: &CellUse| {
        let mut state = each.cell.lock();
        let own = state.on(device).allocation.as_ref();
        own.is_none_or(|own| {
            corner.get_or_insert(Corner::of(each.cell, own)).goes_with(&each.cell, own)
        })
    };
    uses.len() < 2 || uses[0].mode == Mode::Follow || uses.iter().all(is_in_place)
}

impl Homes {
    pub fn new(settings: &Builder) -> Self {
        Self { by_datum: HashMap::new(), only_for_recordings: settings.deterministic }
    }
    /// Gives a buffer to each access of a staged task that needs one. Homes take only memory that is
    /// plentiful, since their cells are evicted together.
    pub fn allocate_buffers(
        &mut self,
        task: &mut TaskData,
        (pool, device): (&Arc<Pool>, usize),
        may_reserve_more: bool,
    ) -> Result<(), AllocError> {
        let is_recording = task.uses.iter().all(|each| each.mode == Mode::Reserve);
        // The host would have to wait for a lease to end before it could fetch what that has moved.
        let may_move = !task.has_locks
            && !matches!(task.job, Job::Acquire(_))
            && (is_recording || !self.only_for_recordings);
        let rects = task.kin.as_ref().map(|kin| kin.rects.clone()).unwrap_or_default();
        let (mut apart, mut homes) = (Vec::new(), HashMap::new());
        for (arg, uses) in task.accesses() {
            apart.push(!lie_together(uses, device));
            if apart.last() == Some(&true) && may_move {
                let bytes =
                    arg.bytes().saturating_mul(if is_recording { LIKELY_REPLAYS } else { 1 });
                let cell = uses[0].cell;
                homes.extend(self.find(&cell, bytes, pool).map(|home| (cell.datum.serial, home)));
            }
        }
        for &CellUse { cell, .. } in task.uses.iter() {
            let Some(home) = homes.get(&cell.datum.serial) else { continue };
            let mut state = cell.lock();
            if !lies_in(state.on(device), home) && is_pinned(&cell, state.on(device)) {
                homes.remove(&cell.datum.serial);
            }
        }

        let mut buffers = Vec::new();
        for (access, (arg, uses)) in task.accesses().enumerate() {
            let Some(CellUse { cell: first, mode, .. }) = uses.first() else { continue };
            // Other accesses to the datum move too, or they might point to where a cell has been.
            let home = homes.get(&first.datum.serial).filter(|_| *mode != Mode::Follow);
            if home.is_none() && !apart[access] {
                continue;
            }
            let Rect { rows, cols } = rects.get(access).unwrap_or(&first.rect);
            let (rows, cols) =
                (rows.start..rows.start + arg.rows, cols.start..cols.start + arg.cols);
            let (rect, element) = (Rect { rows, cols }, first.element());
            let (block, covered) = match home {
                Some(home) => (home.clone(), whole(first)),
                None => {
                    let (bytes, options) = (arg.extent(uses).bytes(), BlockOptions::ANY);
                    let block =
                        pool.alloc(bytes, options.aligned(element.align()), may_reserve_more);
                    (Arc::new(block?), rect.clone())
                }
            };
            let start = covered.extent(element.size()).packed_at(block.address);
            arg.at = rect.locate(&covered, start, element.size());
            let (at, is_home, moved) = (arg.at, home.is_some(), Vec::new());
            buffers.push(GatherBuffer { access, block, rect, at, is_home, moved });
        }
        task.gather_buffers = buffers;
        Ok(())
    }

    /// Notes that `bytes` of the cell's datum are to be gathered, and returns its home if it has one
    /// now.
    fn find(&mut self, cell: &Cell, bytes: usize, pool: &Arc<Pool>) -> Option<Arc<Block>> {
        if self.by_datum.len() == self.by_datum.capacity() && self.by_datum.len() >= 1024 {
            self.by_datum.retain(|_, home| home.block.strong_count() > 0);
            self.by_datum.reserve(self.by_datum.len());
        }
        let home = self.by_datum.entry(cell.datum.serial).or_default();
        home.block.upgrade().or_else(|| {
            let size = whole(cell).extent(cell.element().size()).bytes();
            home.gathered_bytes = home.gathered_bytes.saturating_add(bytes);
            let fits = pool.usage().in_use.saturating_add(size) < pool.limit() / 2;
            (fits && size > 0 && home.gathered_bytes >= size / WORTH_A_HOME).then_some(())?;
            let options = BlockOptions::ANY.aligned(cell.element().align());
            let block = Arc::new(pool.alloc(size, options, false).ok()?);
            home.block = Arc::downgrade(&block);
            Some(block)
        })
    }
}

/// Which way the cells of an access move between their own memory and its [`GatherBuffer`].
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Gather {
    In,
    Out,
}

impl GatherBuffer {
    pub fn is_home(&self) -> bool {
        self.is_home
    }

    /// Queues the copies in one direction, if the mode needs them.
    pub fn copy(
        &self,
        gather: Gather,
        (uses, mode): (&[CellUse], Mode),
        (device, stream): (usize, &Stream),
    ) -> Result<(), DeviceError> {
        let is_needed = if gather == Gather::In { mode.reads() } else { mode.writes() };
        self.copy_cells(gather, uses.iter().filter(|_| is_needed), (device, stream))
    }

    /// Neighbours that lie together take one copy.
    fn copy_cells<'u>(
        &self,
        gather: Gather,
        uses: impl Iterator<Item = &'u CellUse>,
        (device, stream): (usize, &Stream),
    ) -> Result<(), DeviceError> {
        let mut runs = Vec::<(u64, Pitched, Pitched, Extent)>::new();
        for CellUse { cell, .. } in uses {
            let own = cell.lock().on(device).allocation.clone().expect("a staged cell has memory");
            let (rect, element) = (cell.rect.intersection(&self.rect), cell.element().size());
            let (extent, at) = (rect.extent(element), rect.locate(&cell.rect, own.at, element));
            let in_buffer = rect.locate(&self.rect, self.at, element);
            match runs.last_mut() {
                _ if at.address == in_buffer.address => {}
                Some((block, start, buffer_start, run))
                    if (*block, run.runs) == (own.block.address, extent.runs)
                        && (start.offset(run.width, 0), buffer_start.offset(run.width, 0))
                            == (at, in_buffer)
                        && (run.runs == 1
                            || run.width + extent.width <= at.pitch.min(in_buffer.pitch)) =>
                {
                    run.width += extent.width
                }
                _ => runs.push((own.block.address, at, in_buffer, extent)),
            }
        }
        runs.into_iter().try_for_each(|(_, own, in_buffer, extent)| {
            let (from, to) = if gather == Gather::In { (own, in_buffer) } else { (in_buffer, own) };
            // SAFETY: the copy is part of a task or a graph, which keeps both blocks until it has
            // run.
            unsafe { stream.copy(Direction::Within, from, to, extent) }
        })
    }

    /// Queues the copies into a home, at this point of a stream that follows all earlier uses of the
    /// cells. A cell that something else is looking at stays where it is too.
    pub fn move_in(
        &mut self,
        uses: &[CellUse],
        (device, stream): (usize, &Stream),
        point: StreamPoint,
    ) -> Result<(), DeviceError> {
        let is_valid = |each: &&CellUse| each.cell.lock().on(device).content.is_valid();
        self.copy_cells(Gather::In, uses.iter().filter(is_valid), (device, stream))?;
        for &CellUse { cell, .. } in uses {
            let mut state = cell.lock_for_device();
            let is_busy = state.is_downloading() || state.moving.is_some();
            let (is_only, replica) = (!state.can_do_without(device), state.on(device));

            if is_busy
                || is_pinned(&cell, replica)
                || matches!(replica.content, CopyState::Arriving(_))
                || lies_in(replica, &self.block)
                || cell.rect.intersection(&self.rect) != cell.rect
            {
                continue;
            }
            let at = cell.rect.locate(&self.rect, self.at, cell.element().size());
            let new = DeviceAllocation { block: self.block.clone(), at, slack: 0 };
            self.moved
                .extend(replica.allocation.replace(new).map(|old| (cell, old.block, is_only)));
            replica.written = point;
            state.moving = is_only.then(Vec::new);
        }
        Ok(())
    }

    /// Call when the task has run. Frees where its cells have been, and lets the host fetch them.
    pub fn end_moves(&mut self, scheduler: &Arc<Scheduler>) {
        for (cell, ..) in self.moved.drain(..).filter(|&(.., is_only)| is_only) {
            let waiters = cell.lock().moving.take().unwrap_or_default();
            waiters.into_iter().filter_map(Waiter::release).for_each(|task| scheduler.route(task));
        }
    }

    /// The same buffer, for a graph that keeps it.
    pub fn keep(&self) -> Self {
        Self { block: self.block.clone(), rect: self.rect.clone(), moved: Vec::new(), ..*self }
    }
}
