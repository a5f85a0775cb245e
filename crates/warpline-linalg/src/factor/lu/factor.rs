//! The factorisation's tasks.

use std::cell::{OnceCell, RefCell};
use std::ops::Range;

use warpline::{Data, Place, Region};

use super::kernels::{
    Block, Panel, Pivot, factor_panel, permute, solve_diagonal, split_panel, subtract_split,
};
use super::panels::Panels;
use crate::kernels::TileTasks;
use crate::kernels::operation::Triangular;
use crate::matrix::zeros_with_owner_of;
use crate::schedule::{Order, Steps};
use crate::{Result, Scalar, memory};

/// Submits the tasks that fill panel `j`.
pub(super) type LoadPanel<'l> = &'l mut dyn FnMut(usize, TileTasks) -> Result<()>;

/// A factorisation that has been submitted.
pub(super) struct Submitted {
    pub pivots: Vec<Data<'static, Pivot>>,
    /// Kept until the end, since a submitter waits for large data that it has dropped.
    _halves: Vec<Region<'static, u16>>,
}

/// With `splits`, the panels are `f32` on a GPU, whose tensor cores then do the updates.
#[inline(never)]
pub(super) fn submit<T: Scalar>(
    panels: &Panels<T>,
    splits: bool,
    load: LoadPanel<'_>,
) -> Result<Submitted> {
    memory::check_scratch()?;
    let pivots = panels.regions.iter().map(|panel| zeros_with_owner_of(panel, panel.cols()));
    let steps = Factorization {
        panels,
        pivots: pivots.collect::<Result<_>>()?,
        splits,
        halves: RefCell::default(),
        lower: vec![OnceCell::new(); panels.count()],
    };
    let mut load = |j: usize| {
        let (tasks, first) =
            (panels.tasks(j), if j < 2 { i32::MAX } else { steps.chain_behind(0, j) + 1 });
        load(j, TileTasks { priority: if tasks.place == Place::Cpu { first } else { 0 }, ..tasks })
    };
    // A matrix that needs other scales is found out once all of it is loaded, so that goes first if it can.
    let is_streamed = panels.order == Order::Streamed;
    (0..panels.count()).filter(|_| is_streamed).try_for_each(&mut load)?;
    panels
        .order
        .submit(&steps, &mut |_, j| if is_streamed { Ok(None) } else { load(j).map(|()| None) })?;
    Ok(Submitted { pivots: steps.pivots, _halves: steps.halves.into_inner() })
}

struct Factorization<'p, T: 'static> {
    panels: &'p Panels<T>,
    pivots: Vec<Data<'static, Pivot>>,
    splits: bool,
    halves: RefCell<Vec<Region<'static, u16>>>,
    /// Each panel from its diagonal down, which is all that an update needs of one that has to move.
    lower: Vec<OnceCell<Region<'static, T>>>,
}

impl<T: Scalar> Factorization<'_, T> {
    /// About how long the rest takes, on any number of cores, from the update of panel `j` by panel `k`: its
    /// further updates, and then one panel after another.
    fn chain_behind(&self, k: usize, j: usize) -> i32 {
        let triangle = |first: usize| (self.count() - first + 1).pow(2);
        (2 * triangle(k) + triangle(j)).min(i32::MAX as usize / 2) as i32
    }

    /// On the CPU, the longest chain goes first. A device keeps the order of submission, and runs the
    /// path from one panel to the next on its high-priority stream.
    fn tasks(&self, k: usize, j: usize) -> TileTasks {
        let tasks = self.panels.tasks(j);
        let priority =
            if tasks.place == Place::Cpu { self.chain_behind(k, j) } else { i32::from(k + 1 >= j) };
        TileTasks { priority, ..tasks }
    }

    /// What panel `j` gets of panel `k`. All ranks must decide alike, whatever their devices.
    fn panel_for(&self, k: usize, j: usize) -> Result<Panel<'_, T>> {
        let (panel, Panels { order, tiling, .. }) = (self.panels.panel(k), self.panels);
        if *order != Order::Distributed && order.are_together(k, j) && tiling.spread <= 1 {
            return Ok(panel);
        }
        let lower =
            self.lower[k].get().cloned().map_or_else(|| panel.region.part(panel.top.., ..), Ok)?;
        Ok(Panel { region: self.lower[k].get_or_init(|| lower), skipped: panel.top, ..panel })
    }

    fn below(&self, k: usize) -> Range<usize> {
        self.panels.cols(k).end..self.panels.n
    }
}

impl<T: Scalar> Steps for Factorization<'_, T> {
    fn count(&self) -> usize {
        self.panels.count()
    }

    fn rows_of(&self, j: usize) -> Range<usize> {
        j..j + 1
    }

    fn tasks_for(&self, _: usize, j: usize, is_due: bool) -> TileTasks {
        self.tasks(if is_due { j } else { 0 }, j)
    }

    fn update(&self, _: usize, j: usize, k: usize) -> Result<()> {
        let (panels, tasks) = (self.panels, self.tasks(k, j));
        // The next panel waits for this update, so all cores take part.
        let shares = if k + 1 == j { panels.shares(tasks.place, 2) } else { 1 };
        let block = Block { region: &panels.regions[j], tasks, shares };
        let (halves, panel) = (self.halves.borrow(), self.panel_for(k, j)?);
        let Some(halves) = halves.get(k) else { return panels.step(panel, (true, false), block) };
        permute(block, panel, false)?;
        solve_diagonal(block, panel, Triangular::UNIT_LOWER, false)?;
        subtract_split(block, halves, self.below(k))
    }

    fn factor_diagonal(&self, j: usize) -> Result<()> {
        let panels = self.panels;
        let rows = (&panels.regions[j], panels.cols(j).start, panels.n);
        factor_panel(self.tasks(j, j), rows, (&panels.moves[j], &self.pivots[j]), &panels.stop)
    }

    fn finish(&self, j: usize, _: Range<usize>) -> Result<()> {
        if self.splits && self.panels.order == Order::Streamed && j + 1 < self.count() {
            let halves = split_panel(self.tasks(j, j), &self.panels.regions[j], self.below(j))?;
            self.halves.borrow_mut().push(halves);
        }
        Ok(())
    }

    fn release(&self, k: usize) -> Result<()> {
        Ok(self.panels.regions[k].drop_copies()?)
    }
}
