//! The factorisation's tasks.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use warpline::{Data, Place};

use crate::tile::Tasks;
use crate::{Matrix, Real, Result};

/// Submits the factorisation of the lower triangle of `a`, and returns the factor's diagonal.
///
/// It is left-looking: a column is first touched when its turn comes, so that it can be factored
/// while those to its right are still on their way to the device. `fill_column` submits the
/// tasks that bring a column of tiles, if any.
pub(super) fn submit<T: Real>(
    a: &Matrix<'_, T>,
    stop: &Arc<AtomicBool>,
    mut fill_column: impl FnMut(usize) -> Result<()>,
) -> Result<Vec<Data<'static, T>>> {
    let (count, size) = (a.grid_shape().0, a.tiling().size);
    let tasks = |depth, critical| ranked(Tasks::at(a.tiling().place), depth, critical);
    let mut diagonal = Vec::with_capacity(count);
    for j in 0..count {
        fill_column(j)?;
        for k in 0..j {
            tasks(2 * j + k, k + 1 == j).syrk(a.at(j, k), a.at(j, j))?;
        }
        diagonal.push(a.runtime().zeros(a.at(j, j).region.rows())?);
        tasks(3 * j, true).potrf(a.at(j, j), &diagonal[j], j * size, stop)?;
        for i in j + 1..count {
            for k in 0..j {
                tasks(j + 2 * k + 1, false).gemm(
                    -1.0,
                    a.at(i, k),
                    a.at(j, k).t(),
                    1.0,
                    a.at(i, j),
                )?;
            }
        }
        for i in j + 1..count {
            tasks(3 * j, i == j + 1).trsm(true, 1.0, a.at(j, j), a.at(i, j).t())?;
        }
    }
    Ok(diagonal)
}

/// Cores take the task with the longest chain of work behind it: the one of least `depth`, which
/// counts in thirds of a column. A device keeps the order of submission, with the tasks from one
/// diagonal tile to the next on its urgent stream.
pub(super) fn ranked(tasks: Tasks, depth: usize, critical: bool) -> Tasks {
    let priority = if tasks.place == Place::Cpu { -1 - depth as i32 } else { critical.into() };
    Tasks { priority, ..tasks }
}
