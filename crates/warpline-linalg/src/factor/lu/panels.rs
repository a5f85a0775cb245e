//! The factors in memory, and the substitutions with them.
//!
//! A *panel* is a block column of full height. It holds `U` down to the diagonal, and `L` below. A panel's
//! rows are swapped in the panels to its right only, so a finished one never changes. A substitution with `L`
//! therefore swaps as it goes, which is also all that an update of the factorisation does.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use warpline::{Data, Place, Region, Runtime};

use super::kernels::{Block, Move, Panel, invert_diagonal, permute, solve_diagonal, subtract};
use crate::kernels::TileTasks;
use crate::kernels::operation::Triangular;
use crate::matrix::zeros_with_owner_of;
use crate::schedule::Order;
use crate::{Result, Scalar, Tiling};

/// The widest panel. A GPU moves a column's rows through shared memory.
pub(super) const MAX_WIDTH: usize = 2048;
/// Beside the panels that stay on a device, there must be room for this many that pass through.
const PASSING: usize = 3;
/// Up to this many right-hand sides go to the panels, and not the panels to them.
const FEW_COLUMNS: usize = 32;

#[derive(Clone)]
pub(super) struct Panels<T: 'static> {
    pub rt: Runtime,
    pub n: usize,
    pub tiling: Tiling,
    pub order: Order,
    pub regions: Vec<Region<'static, T>>,
    pub moves: Vec<Data<'static, Move>>,
    /// Empty, or for each panel the inverses of its two triangles.
    inverses: Vec<[Region<'static, T>; 2]>,
    /// Once this is set, tasks skip their arithmetic.
    pub stop: Arc<AtomicBool>,
}

impl<T: Scalar> Panels<T> {
    /// Panels as wide as the tiles, which the devices or the ranks get in turn.
    pub fn new(rt: &Runtime, n: usize, tiling: Tiling, is_distributed: bool) -> Result<Self> {
        let tiling = tiling.or_size(Some(tiling.size.clamp(1, MAX_WIDTH)));
        let order = match tiling.columns_that_fit::<T>(rt, pitch_for(n)) {
            _ if is_distributed => Order::Distributed,
            room if tiling.count(n) + PASSING <= room => Order::Streamed,
            // Earlier panels are uploaded again for each block, so the small block comes first.
            room => {
                let side = room.saturating_sub(PASSING).max(1);
                Order::Blocked { first: tiling.count(n).saturating_sub(1) % side + 1, side }
            }
        };
        let (regions, moves, inverses, stop) = Default::default();
        let mut panels = Self { rt: rt.clone(), n, tiling, order, regions, moves, inverses, stop };
        for k in 0..tiling.count(n) {
            let region = panels.new_block(k, panels.cols(k).len())?;
            panels.moves.push(zeros_with_owner_of(&region, 2 * region.cols())?);
            panels.regions.push(region);
        }
        Ok(panels)
    }

    pub fn count(&self) -> usize {
        self.regions.len()
    }

    /// The columns of panel `k`, which are also its own rows.
    pub fn cols(&self, k: usize) -> Range<usize> {
        k * self.tiling.size..self.n.min((k + 1) * self.tiling.size)
    }

    /// Where the tasks on panel `k` run, and those on block `k` of many right-hand sides.
    pub fn tasks(&self, k: usize) -> TileTasks {
        let ranks = if self.order == Order::Distributed { self.rt.ranks() } else { 1 };
        let place = self.tiling.place_in_turn(k / ranks);
        TileTasks {
            rank: (self.order == Order::Distributed).then_some(k % ranks),
            ..TileTasks::at(place)
        }
    }

    /// A block column that belongs where panel `k` does.
    pub fn new_block(&self, k: usize, cols: usize) -> Result<Region<'static, T>> {
        Ok(match self.tasks(k).rank {
            Some(rank) => self.rt.zeros_region_on(rank, pitch_for(self.n), cols)?,
            None => self.rt.zeros_region(pitch_for(self.n), cols)?,
        })
    }

    /// How many tasks may share a product at this place, if `busy` blocks are worked on at once. All ranks
    /// must submit the same tasks, whatever their places and threads.
    pub fn shares(&self, place: Place, busy: usize) -> usize {
        if place == Place::Cpu && self.order != Order::Distributed {
            self.rt.threads() / busy.max(1)
        } else {
            1
        }
    }

    pub fn are_few(&self, cols: usize) -> bool {
        cols <= FEW_COLUMNS.min(self.tiling.size)
    }

    /// A block of few right-hand sides, at panel `k`. Reading a panel that was evicted takes the host less time
    /// than uploading it.
    pub fn at_panel<'r>(&self, region: &'r Region<'static, T>, k: usize) -> Block<'r, T> {
        let is_evicted = !self.order.are_together(k, self.count() - 1);
        let tasks = if is_evicted { TileTasks::at(Place::Cpu) } else { self.tasks(k) };
        Block { region, tasks, shares: self.shares(tasks.place, 1) }
    }

    pub fn panel(&self, k: usize) -> Panel<'_, T> {
        Panel {
            region: &self.regions[k],
            moves: &self.moves[k],
            top: self.cols(k).start,
            skipped: 0,
            inverses: self.inverses.get(k),
        }
    }

    /// Lets later substitutions multiply by the inverses of the diagonal blocks. For a vector on a GPU that is
    /// several times as fast. It is not backward stable, so it suits only a preconditioner.
    pub fn invert_diagonal(&mut self) -> Result<()> {
        let invert = |k, shape| invert_diagonal(self.tasks(k), self.panel(k), shape);
        let inverses = (0..self.count())
            .map(|k| Ok([invert(k, Triangular::UNIT_LOWER)?, invert(k, Triangular::UPPER)?]));
        self.inverses = inverses.collect::<Result<_>>()?;
        Ok(())
    }

    /// A panel's step in a substitution with `L` or `U`, or with the transpose of either.
    pub fn step(
        &self,
        panel: Panel<'_, T>,
        (lower, transposed): (bool, bool),
        b: Block<'_, T>,
    ) -> Result<()> {
        let (shape, other) = match lower {
            true => (Triangular::UNIT_LOWER, panel.own().end..self.n),
            false => (Triangular::UPPER, 0..panel.top),
        };
        if transposed {
            subtract(b, panel, (other, true), &self.stop)?;
            solve_diagonal(b, panel, shape, true)?;
            return if lower { permute(b, panel, true) } else { Ok(()) };
        }
        lower.then(|| permute(b, panel, false)).transpose()?;
        solve_diagonal(b, panel, shape, false)?;
        subtract(b, panel, (other, false), &self.stop)
    }

    /// Submits the forward substitution, the backward one, or both. `block(index, k)` is one of `blocks`
    /// blocks at panel `k`. They all take a panel's step together, so that the panel moves once.
    pub fn substitute<'r>(
        &self,
        (transposed, [forward, backward]): (bool, [bool; 2]),
        blocks: usize,
        block: &dyn Fn(usize, usize) -> Block<'r, T>,
    ) -> Result<()> {
        let forward = (0..self.count()).filter(|_| forward).map(|k| (k, !transposed));
        let backward = (0..self.count()).rev().filter(|_| backward).map(|k| (k, transposed));
        for (k, lower) in forward.chain(backward) {
            (0..blocks).try_for_each(|index| {
                self.step(self.panel(k), (lower, transposed), block(index, k))
            })?;
            if self.order == Order::Distributed {
                self.regions[k].drop_copies()?;
            }
        }
        Ok(())
    }

    /// Solves blocks of few right-hand sides.
    pub fn solve_few(&self, transposed: bool, blocks: &[Region<'static, T>]) -> Result<()> {
        self.substitute((transposed, [true; 2]), blocks.len(), &|index, k| {
            self.at_panel(&blocks[index], k)
        })
    }
}

/// The rows of a block column in memory. Its columns are aligned, and do not all share their cache sets.
fn pitch_for(n: usize) -> usize {
    const ALIGNMENT: usize = 16;
    match n.next_multiple_of(ALIGNMENT) {
        _ if n < 8 * ALIGNMENT => n,
        aligned if aligned.is_multiple_of(16 * ALIGNMENT) => aligned + ALIGNMENT,
        aligned => aligned,
    }
}
