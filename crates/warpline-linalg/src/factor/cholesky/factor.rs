//! The factorisation's tasks.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use warpline::{Data, Place};

use crate::kernels::TileTasks;
use crate::matrix::zeros_with_owner_of;
use crate::triangular::Visit;
use crate::{Matrix, Result, Scalar, memory};

/// Submits the addition of a tile's initial values, if that was put off until after its updates.
pub(super) type DeferredAdd<'f> = Option<Box<dyn FnOnce(TileTasks) -> Result<()> + 'f>>;

/// Submits the tasks that load the tile in a row and a column, if any.
type LoadTile<'a, 'f> = &'a mut dyn FnMut(usize, usize) -> Result<DeferredAdd<'f>>;

/// How a device computes the updates.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum UpdatePrecision {
    /// In the arithmetic of the element type.
    Exact,
    /// From `f32` factors that are rounded to TF32, except for the first column of tiles. In an
    /// ill-conditioned matrix that column tends to cancel nearly all of every element, and its
    /// rounding would swamp what is left.
    Tf32,
}

/// Submits the factorisation of the lower triangle of `a`, and returns the factor's diagonal.
///
/// It is left-looking, so that a column can be factored while those to its right are still on their
/// way to the device.
///
/// A triangle that fits its devices goes column by column. Another goes by square blocks of tiles,
/// each of which stays there until it is finished.
///
/// `finished` is called for each tile of the factor, in an order that suits a forward substitution.
#[inline(never)]
pub(super) fn submit<T: Scalar>(
    a: &Matrix<'_, T>,
    finished: Visit<'_>,
    precision: UpdatePrecision,
    stop: &Arc<AtomicBool>,
    load_tile: LoadTile<'_, '_>,
) -> Result<Vec<Data<'static, T>>> {
    let (count, tiling, rt) = (a.grid_shape().0, a.tiling(), a.runtime());
    let factor = Factorization::new(a, finished, precision, stop)?;
    if tiling.triangle_fits::<T>(rt, a.rows()) {
        (0..count).try_for_each(|j| factor.column(j, j..count, 0, load_tile))?;
        return Ok(factor.diagonal);
    }
    let side = count.div_ceil(count.div_ceil(tiling.block_side::<T>(rt)).max(1)).max(1);
    let blocks = |first: usize| (first..count).step_by(side).map(|at| at..count.min(at + side));
    for cols in blocks(0) {
        blocks(cols.start).try_for_each(|rows| factor.block(rows, cols.clone(), load_tile))?;
    }
    Ok(factor.diagonal)
}

/// The same for a matrix that is distributed over ranks.
///
/// It is right-looking, so that a rank needs the others' tiles of one column at a time, and then never
/// again. The priorities let the next column overtake the updates of the rest.
pub(super) fn submit_distributed<T: Scalar>(a: &Matrix<'_, T>) -> Result<Vec<Data<'static, T>>> {
    let (count, stop) = (a.grid_shape().0, Arc::default());
    let factor = Factorization::new(a, &|_, _| Ok(()), UpdatePrecision::Exact, &stop)?;
    for k in 0..count {
        factor.column(k, k..count, k, &mut |_, _| Ok(None))?;
        for j in k + 1..count {
            (j..count).try_for_each(|i| factor.update(i, j, k))?;
        }
        a.drop_copies((k..count).map(|i| (i, k)))?;
    }
    Ok(factor.diagonal)
}

struct Factorization<'f, 'a, T: 'static> {
    a: &'f Matrix<'a, T>,
    finished: Visit<'f>,
    precision: UpdatePrecision,
    stop: &'f Arc<AtomicBool>,
    diagonal: Vec<Data<'static, T>>,
}

impl<'m, 'a, T: Scalar> Factorization<'m, 'a, T> {
    fn new(
        a: &'m Matrix<'a, T>,
        finished: Visit<'m>,
        precision: UpdatePrecision,
        stop: &'m Arc<AtomicBool>,
    ) -> Result<Self> {
        memory::check_scratch()?;
        let tiles = (0..a.grid_shape().0).map(|j| a.at(j, j).region);
        let diagonal =
            tiles.map(|tile| zeros_with_owner_of(tile, tile.rows())).collect::<Result<_>>()?;
        Ok(Self { a, finished, precision, stop, diagonal })
    }

    /// Finishes these rows of column `j`, which have had the updates of the columns before `first`.
    fn column(
        &self,
        j: usize,
        rows: Range<usize>,
        first: usize,
        load_tile: LoadTile<'_, '_>,
    ) -> Result<()> {
        let (a, deferred_adds) =
            (self.a, rows.clone().map(|i| load_tile(i, j)).collect::<Result<Vec<_>>>()?);
        let last = |i, critical| with_priority(a.tasks_for(i, j), 3 * j, critical);
        for (i, deferred_add) in rows.clone().zip(deferred_adds) {
            (first..j).try_for_each(|k| self.update(i, j, k))?;
            deferred_add.map(|add| add(last(i, i == j))).transpose()?;
            if i == j {
                last(j, true).potrf(
                    a.at(j, j),
                    (&self.diagonal[j], None),
                    j * a.tiling().size,
                    self.stop,
                )?;
                self.fetch_diagonal(j)?;
            }
        }
        for i in rows.clone().filter(|&i| i > j) {
            last(i, i == j + 1 || a.is_distributed()).trsm(
                true,
                1.0,
                a.at(j, j),
                a.at(i, j).adjoint(),
            )?;
        }
        rows.into_iter().try_for_each(|i| (self.finished)(i, j))
    }

    /// Finishes a block. Each tile to its left updates a whole row or column of the block while it
    /// is on the device.
    fn block(
        &self,
        rows: Range<usize>,
        cols: Range<usize>,
        load_tile: LoadTile<'_, '_>,
    ) -> Result<()> {
        let below = |j: usize| rows.start.max(j)..rows.end;
        let tiles = || cols.clone().flat_map(|j| below(j).map(move |i| (i, j)));
        // With nothing to its left, a block can be factored as it arrives.
        if cols.start == 0 {
            return cols.clone().try_for_each(|j| self.column(j, below(j), 0, load_tile));
        }
        let deferred_adds =
            tiles().map(|(i, j)| Ok((i, j, load_tile(i, j)?))).collect::<Result<Vec<_>>>()?;
        // The additions are interleaved with the updates, so that no device waits for their
        // uploads.
        let (each, mut deferred_adds) =
            (deferred_adds.len().div_ceil(cols.start), deferred_adds.into_iter());
        for k in 0..cols.start {
            tiles().try_for_each(|(i, j)| self.update(i, j, k))?;
            for (i, j, deferred_add) in deferred_adds.by_ref().take(each) {
                deferred_add.map(|add| add(self.a.tasks_for(i, j))).transpose()?;
            }
        }
        cols.clone().try_for_each(|j| self.column(j, below(j), cols.start, &mut |_, _| Ok(None)))
    }

    /// Downloads a part of the diagonal now, so that the downloads do not queue up at the end. It
    /// is declared as an update so that it precedes the read that reports a failure. A distributed
    /// matrix always gets this task: ranks may use different places, but must submit the same
    /// tasks.
    fn fetch_diagonal(&self, j: usize) -> Result<()> {
        if self.a.tiling().place != Place::Cpu || self.a.is_distributed() {
            self.a.runtime().task(self.diagonal[j].update()).name("fetch").cpu(|_| ()).submit()?;
        }
        Ok(())
    }

    /// Subtracts the contribution of column `k` from tile `(i, j)`.
    fn update(&self, i: usize, j: usize, k: usize) -> Result<()> {
        let (a, tasks) = (self.a, self.a.tasks_for(i, j));
        let depth = if i == j { 2 * j + k } else { j + 2 * k + 1 };
        let tasks = with_priority(tasks, depth, (i == j || a.is_distributed()) && k + 1 == j);
        if self.precision == UpdatePrecision::Tf32 && k > 0 && tasks.place != Place::Cpu {
            tasks.gemm_tf32(a.at(i, k), a.at(j, k), a.at(i, j))
        } else if i == j {
            tasks.herk(a.at(j, k), a.at(j, j))
        } else {
            tasks.gemm(-1.0, a.at(i, k), a.at(j, k).adjoint(), 1.0, a.at(i, j))
        }
    }
}

/// Sets the priority of a task. On the CPU, the one with the longest chain of dependent work goes
/// first: that of least `depth`, which counts in thirds of a column. A device keeps the order of
/// submission, and runs the `critical` path between diagonal tiles on its high-priority stream.
pub(super) fn with_priority(tasks: TileTasks, depth: usize, critical: bool) -> TileTasks {
    let priority = if tasks.place == Place::Cpu { -1 - depth as i32 } else { critical.into() };
    TileTasks { priority, ..tasks }
}
