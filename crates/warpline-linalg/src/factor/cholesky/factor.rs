//! The factorisation's tasks.

use std::cell::RefCell;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use warpline::{Data, Place, Region};

use crate::kernels::TileTasks;
use crate::matrix::zeros_with_owner_of;
use crate::schedule::{LoadTile, Order, Steps};
use crate::triangular::Visit;
use crate::{Error, Matrix, Result, Scalar, memory};

/// With fewer tiles in a column, inverting the diagonal one saves nothing.
const MIN_ROWS_TO_INVERT: usize = 4;

/// How a device computes the updates.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum UpdatePrecision {
    /// In the arithmetic of the element type.
    Exact,
    /// From `f32` factors that are rounded to TF32, except for the first column of tiles. In an
    /// ill-conditioned matrix that column tends to cancel nearly all of every element, and its
    /// rounding would swamp what is left. Later columns are also solved by a product with the inverse of
    /// their diagonal tile, whose error is smaller than that of TF32.
    Tf32,
}

/// Submits the factorisation of the lower triangle of `a`, and returns the factor's diagonal.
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
    memory::check_scratch()?;
    let (tiling, rt) = (a.tiling(), a.runtime());
    let order = match a.is_distributed() {
        true => Order::Distributed,
        false if tiling.triangle_fits::<T>(rt, a.rows()) => Order::Streamed,
        false => {
            let count = a.grid_shape().0;
            let side = count.div_ceil(count.div_ceil(tiling.block_side::<T>(rt)).max(1)).max(1);
            Order::Blocked { first: side, side }
        }
    };
    let tiles = (0..a.grid_shape().0).map(|j| a.at(j, j).region);
    let diagonal =
        tiles.clone().map(|tile| zeros_with_owner_of(tile, tile.rows())).collect::<Result<_>>()?;
    let failures = tiles
        .filter(|_| a.is_distributed())
        .map(|tile| zeros_with_owner_of(tile, 1))
        .collect::<Result<_>>()?;
    let factor = Factorization {
        a,
        finished,
        precision,
        stop,
        diagonal,
        failures,
        inverses: RefCell::default(),
    };
    order.submit(&factor, load_tile)?;
    factor.check_pivots(factor.failures.len()).map(|()| factor.diagonal)
}

struct Factorization<'f, 'a, T: 'static> {
    a: &'f Matrix<'a, T>,
    finished: Visit<'f>,
    precision: UpdatePrecision,
    stop: &'f Arc<AtomicBool>,
    diagonal: Vec<Data<'static, T>>,
    /// On ranks, each diagonal tile's first column whose pivot is not positive, from 1. A task that failed
    /// instead would end the runtime, and LU could not take over.
    failures: Vec<Data<'static, i32>>,
    /// Kept until the end, since a submitter waits for large data that it has dropped.
    inverses: RefCell<Vec<Region<'static, T>>>,
}

impl<T: Scalar> Factorization<'_, '_, T> {
    /// Waits for this many of the `failures`, on all ranks.
    fn check_pivots(&self, count: usize) -> Result<()> {
        if count == 0 {
            return Ok(());
        }
        let accesses = Vec::from_iter(self.failures[..count].iter().map(Data::read));
        let found = self.a.runtime().host(accesses, |parts| parts.concat())?;
        let first = found.into_iter().enumerate().find(|&(_, col)| col > 0);
        first.map_or(Ok(()), |(j, col)| {
            Err(Error::NotPositiveDefinite { col: j * self.a.tiling().size + col as usize - 1 })
        })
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
}

impl<T: Scalar> Steps for Factorization<'_, '_, T> {
    fn count(&self) -> usize {
        self.diagonal.len()
    }

    fn rows_of(&self, j: usize) -> Range<usize> {
        j..self.count()
    }

    fn tasks_for(&self, i: usize, j: usize, is_due: bool) -> TileTasks {
        let tasks = self.a.tasks_for(i, j);
        if is_due { with_priority(tasks, 3 * j, i == j) } else { tasks }
    }

    fn factor_diagonal(&self, j: usize) -> Result<()> {
        let (results, first) =
            ((&self.diagonal[j], self.failures.get(j)), j * self.a.tiling().size);
        self.tasks_for(j, j, true).potrf(self.a.at(j, j), results, first, self.stop)?;
        self.fetch_diagonal(j)
    }

    fn finish(&self, j: usize, rows: Range<usize>) -> Result<()> {
        let a = self.a;
        let is_rough =
            self.precision == UpdatePrecision::Tf32 && j > 0 && a.tiling().place != Place::Cpu;
        let inverts = is_rough
            && rows == self.rows_of(j)
            && rows.len() >= MIN_ROWS_TO_INVERT
            && a.tiling().triangle_fits::<T>(a.runtime(), a.rows());
        let inverse = inverts.then(|| a.tasks_for(j, j).invert_lower(a.at(j, j))).transpose()?;
        for i in rows.clone().filter(|&i| i > j) {
            let tasks = with_priority(a.tasks_for(i, j), 3 * j, i == j + 1 || a.is_distributed());
            match inverse.as_ref().filter(|_| i > j + 1) {
                Some(inverse) => tasks.multiply_by_inverse(inverse, a.at(i, j).adjoint())?,
                None => tasks.trsm(true, 1.0, a.at(j, j), a.at(i, j).adjoint())?,
            }
        }
        self.inverses.borrow_mut().extend(inverse);
        rows.into_iter().try_for_each(|i| (self.finished)(i, j))
    }

    fn release(&self, k: usize) -> Result<()> {
        self.a.drop_copies(self.rows_of(k).map(|i| (i, k)))?;
        // Waiting for the first half of what has been submitted leaves the ranks busy with the rest.
        self.check_pivots(if k.is_power_of_two() { k / 2 } else { 0 })
    }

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
