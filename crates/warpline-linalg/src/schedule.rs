//! The orders in which a factorisation's tasks are submitted.
//!
//! Both factorisations have the same outline. A column is updated by each one to its left, and then
//! factored. For Cholesky a column is the tiles from the diagonal down. For LU it is one block, which
//! counts as its diagonal tile.

use std::ops::Range;

use crate::Result;
use crate::kernels::TileTasks;

/// Submits the addition of a tile's initial values, if that was put off until after its updates.
pub(crate) type DeferredAdd<'f> = Option<Box<dyn FnOnce(TileTasks) -> Result<()> + 'f>>;

/// Submits the tasks that load the tile in a row and a column, if any.
pub(crate) type LoadTile<'a, 'f> = &'a mut dyn FnMut(usize, usize) -> Result<DeferredAdd<'f>>;

/// The steps of a factorisation. Each submits its tasks.
pub(crate) trait Steps {
    /// The number of columns.
    fn count(&self) -> usize;
    /// The rows in which column `j` has tiles. The first is `j`.
    fn rows_of(&self, j: usize) -> Range<usize>;
    /// Where the tasks on a tile run, with the priority of its last ones if it is `due`.
    fn tasks_for(&self, i: usize, j: usize, is_due: bool) -> TileTasks;

    /// Subtracts the contribution of column `k` from a tile.
    fn update(&self, i: usize, j: usize, k: usize) -> Result<()>;
    /// Factors the diagonal tile, which has had all its updates.
    fn factor_diagonal(&self, j: usize) -> Result<()>;
    /// Finishes these rows of the column, after its diagonal tile.
    fn finish(&self, j: usize, rows: Range<usize>) -> Result<()>;
    /// Tells the ranks that column `k` has made all its updates.
    fn release(&self, k: usize) -> Result<()>;
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Order {
    /// Left-looking, so that a column can be factored while those to its right are still on their way to
    /// the device.
    Streamed,
    /// For a matrix that does not fit its devices: by square blocks of tiles, each of which stays there until it
    /// is finished. The first block has a side of its own.
    Blocked { first: usize, side: usize },
    /// Right-looking, so that a rank needs the others' tiles of one column at a time, and then never
    /// again. The priorities let the next column overtake the updates of the rest.
    Distributed,
}

impl Order {
    /// The ranges of columns that are on the devices together, of `count` in all.
    fn blocks(self, count: usize) -> Vec<Range<usize>> {
        let (first, side) =
            if let Self::Blocked { first, side } = self { (first, side) } else { (count, 1) };
        let rest = (first..count).step_by(side).map(|at| at..count.min(at + side));
        std::iter::once(0..first.min(count)).chain(rest).collect()
    }

    /// Whether columns `k` and `j` are there together, for `k <= j`.
    pub fn are_together(self, k: usize, j: usize) -> bool {
        let Self::Blocked { first, side } = self else { return true };
        (k + side - first) / side == (j + side - first) / side
    }

    pub fn submit(self, steps: &dyn Steps, load: LoadTile<'_, '_>) -> Result<()> {
        if self == Self::Distributed {
            return right_looking(steps, load);
        }
        let blocks = self.blocks(steps.count());
        for (at, cols) in blocks.iter().enumerate() {
            blocks[at..]
                .iter()
                .try_for_each(|rows| block(steps, rows.clone(), cols.clone(), load))?;
        }
        Ok(())
    }
}

/// Finishes these rows of column `j`, which have had the updates of the columns before `first`.
fn column(
    steps: &dyn Steps,
    j: usize,
    rows: Range<usize>,
    first: usize,
    load: LoadTile<'_, '_>,
) -> Result<()> {
    let deferred_adds = rows.clone().map(|i| load(i, j)).collect::<Result<Vec<_>>>()?;
    for (i, deferred_add) in rows.clone().zip(deferred_adds) {
        (first..j).try_for_each(|k| steps.update(i, j, k))?;
        deferred_add.map(|add| add(steps.tasks_for(i, j, true))).transpose()?;
        if i == j {
            steps.factor_diagonal(j)?;
        }
    }
    steps.finish(j, rows)
}

/// Finishes a block. Each tile to its left updates a whole row or column of the block while it is on the
/// device.
fn block(
    steps: &dyn Steps,
    rows: Range<usize>,
    cols: Range<usize>,
    load: LoadTile<'_, '_>,
) -> Result<()> {
    let within = |j: usize| rows.start.max(j)..rows.end.min(steps.rows_of(j).end);
    let tiles = || cols.clone().flat_map(|j| within(j).map(move |i| (i, j)));
    // With nothing to its left, a block can be factored as it arrives.
    if cols.start == 0 {
        return cols.clone().try_for_each(|j| column(steps, j, within(j), 0, load));
    }
    let deferred_adds =
        tiles().map(|(i, j)| Ok((i, j, load(i, j)?))).collect::<Result<Vec<_>>>()?;
    // The additions are interleaved with the updates, so that no device waits for their uploads.
    let (each, mut deferred_adds) =
        (deferred_adds.len().div_ceil(cols.start), deferred_adds.into_iter());
    for k in 0..cols.start {
        tiles().try_for_each(|(i, j)| steps.update(i, j, k))?;
        for (i, j, deferred_add) in deferred_adds.by_ref().take(each) {
            deferred_add.map(|add| add(steps.tasks_for(i, j, false))).transpose()?;
        }
    }
    cols.clone().try_for_each(|j| column(steps, j, within(j), cols.start, &mut |_, _| Ok(None)))
}

fn right_looking(steps: &dyn Steps, load: LoadTile<'_, '_>) -> Result<()> {
    let tiles_from =
        |first| (first..steps.count()).flat_map(|j| steps.rows_of(j).map(move |i| (i, j)));
    for (i, j) in tiles_from(0) {
        load(i, j)?.map(|add| add(steps.tasks_for(i, j, false))).transpose()?;
    }
    for k in 0..steps.count() {
        column(steps, k, steps.rows_of(k), k, &mut |_, _| Ok(None))?;
        tiles_from(k + 1).try_for_each(|(i, j)| steps.update(i, j, k))?;
        steps.release(k)?;
    }
    Ok(())
}
