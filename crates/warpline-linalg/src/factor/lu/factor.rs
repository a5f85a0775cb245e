//! The factorisation's tasks.

use std::cell::RefCell;
use std::ops::Range;

use warpline::{Data, Place, Region};

use super::kernels::{Block, Pivot, factor_panel, split_panel, subtract_split};
use super::panels::Panels;
use crate::kernels::TileTasks;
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
    };
    panels.order.submit(&steps, &mut |_, j| {
        // A matrix that needs other scales is found out once all of it is loaded.
        let (tasks, first) =
            (panels.tasks(j), if j < 2 { i32::MAX } else { steps.chain_behind(0, j) + 1 });
        load(j, TileTasks { priority: if tasks.place == Place::Cpu { first } else { 0 }, ..tasks })
            .map(|()| None)
    })?;
    Ok(Submitted { pivots: steps.pivots, _halves: steps.halves.into_inner() })
}

struct Factorization<'p, T: 'static> {
    panels: &'p Panels<T>,
    pivots: Vec<Data<'static, Pivot>>,
    splits: bool,
    halves: RefCell<Vec<Region<'static, u16>>>,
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
        let halves = self.halves.borrow();
        let Some(halves) = halves.get(k) else { return panels.step(k, (true, false), block) };
        panels.swap_and_solve(k, block)?;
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
