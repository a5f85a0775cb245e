//! Triangular solves.

use std::ops::Range;

use warpline::Place;

use crate::error::{check_shape, check_square};
use crate::kernels::TileTasks;
use crate::product::scale;
use crate::{Matrix, Result, Scalar, c64, memory};

/// Which half of a square matrix counts, with the diagonal. The other half is never read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Triangle {
    /// On and below the diagonal.
    Lower,
    /// On and above the diagonal.
    Upper,
}

/// Submits the solution of `a x = alpha b`, which replaces `b`, at `b`'s place.
///
/// `triangle` is a half of `a` as it is passed, so the transpose of a lower factor is
/// [`Triangle::Upper`]. To solve `x a = alpha b`, pass the [transposes](Matrix::t) of both. As in
/// BLAS, a zero on the diagonal gives infinities.
///
/// ```
/// use warpline::{Place, Runtime};
/// use warpline_linalg::{Dense, Layout, Matrix, Tiling, Triangle, solve_triangular};
///
/// let (rt, tiling) = (Runtime::new()?, Tiling::new(64, Place::Cpu));
/// let l = Matrix::from_dense(&rt, Dense::new(vec![2.0, 0.0, 1.0, 4.0], 2, 2, Layout::RowMajor)?, tiling)?;
/// let b = Matrix::from_dense(&rt, Dense::new(vec![4.0, 8.0], 2, 1, Layout::RowMajor)?, tiling)?;
/// solve_triangular(Triangle::Upper, 1.0, &l.t(), &b)?;
/// assert_eq!(b.to_dense()?.as_slice(), [1.0, 2.0]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn solve_triangular<T: Scalar>(
    triangle: Triangle,
    alpha: T,
    a: &Matrix<'_, T>,
    b: &Matrix<'_, T>,
) -> Result<()> {
    solve_triangular_with(triangle, alpha.to_c64(), a, b, &|_, _| Ok(()))
}

/// Submits `b = a b`, for the lower triangle of `a`. It goes from the last row up, since each needs those above.
pub(crate) fn multiply_lower<T: Scalar>(a: &Matrix<'_, T>, b: &Matrix<'_, T>) -> Result<()> {
    memory::check_scratch()?;
    let ((count, across), width) = (b.grid_shape(), block_shape(b).1);
    for first in (0..across).step_by(width) {
        for (i, k) in (0..count).rev().flat_map(|i| (0..=i).rev().map(move |k| (i, k))) {
            for j in first..across.min(first + width) {
                let tasks =
                    if b.runs_on_owner_of(a) { a.tasks_for(i, k) } else { b.tasks_for(i, j) };
                match i == k {
                    true => tasks.trmm(true, a.at(i, i), b.at(i, j))?,
                    false => tasks.gemm(1.0, a.at(i, k), b.at(k, j), 1.0, b.at(i, j))?,
                }
            }
        }
    }
    Ok(())
}

/// Submits further tasks on the tile in a row and a column, while that is in use.
pub(crate) type Visit<'v> = &'v dyn Fn(usize, usize) -> Result<()>;

/// A triangle's tiles as a substitution takes them: the one on the diagonal, then the rest of its column.
pub(crate) fn tiles_in_order(
    triangle: Triangle,
    count: usize,
) -> impl Iterator<Item = (usize, usize)> {
    let row_at = move |step| if triangle == Triangle::Lower { step } else { count - 1 - step };
    (0..count).flat_map(move |k| (k..count).map(move |i| (row_at(i), row_at(k))))
}

/// If anything is to be solved, this visits each tile of the triangle once: one on the diagonal after
/// the rest of its row, and before the rest of its column.
pub(crate) fn solve_triangular_with<T: Scalar>(
    triangle: Triangle,
    alpha: c64,
    a: &Matrix<'_, T>,
    b: &Matrix<'_, T>,
    visit: Visit<'_>,
) -> Result<()> {
    check_square(a.shape())?;
    check_shape("the right-hand side", b.shape(), (a.rows(), b.cols()))?;
    b.check_input(a)?;
    memory::check_scratch()?;
    if alpha == c64::ZERO {
        return scale(alpha, b);
    }
    let (count, across) = b.grid_shape();
    let runs_at_a = b.runs_on_owner_of(a);
    let substitution =
        Substitution { lower: triangle == Triangle::Lower, alpha, runs_at_a, a, b, visit };
    if a.is_distributed() || b.is_distributed() {
        // The ranks' devices may differ, and the order of their tasks must not.
        return substitution.block(0..count, 0..across);
    }
    let (height, width) = block_shape(b);
    let blocks = |len: usize, side| (0..len).step_by(side).map(move |at| at..len.min(at + side));
    for cols in blocks(across, width) {
        blocks(count, height).try_for_each(|steps| substitution.block(steps, cols.clone()))?;
    }
    Ok(())
}

/// How many rows and columns of `b`'s tiles can stay on the devices until they are solved.
fn block_shape<T: Scalar>(b: &Matrix<'_, T>) -> (usize, usize) {
    let ((count, across), tiling, rt) = (b.grid_shape(), b.tiling(), b.runtime());
    let tiles = (count * b.cols()).div_ceil(tiling.size);
    if tiles + 2 * across + 2 <= tiling.tiles_that_fit::<T>(rt) {
        return (count.max(1), across.max(1));
    }
    let side = tiling.block_side::<T>(rt);
    (side, side)
}

/// A substitution, whose *steps* are the rows of tiles in the order in which they are solved.
struct Substitution<'s, 'a, 'b, T> {
    lower: bool,
    alpha: c64,
    runs_at_a: bool,
    a: &'s Matrix<'a, T>,
    b: &'s Matrix<'b, T>,
    visit: Visit<'s>,
}

impl<T: Scalar> Substitution<'_, '_, '_, T> {
    /// Solves these steps in these columns of `b`, whose earlier steps are solved.
    fn block(&self, steps: Range<usize>, cols: Range<usize>) -> Result<()> {
        let Self { lower, a, b, .. } = *self;
        let row_at = |step| if lower { step } else { b.grid_shape().0 - 1 - step };
        let tasks = |i: usize, j, k| {
            let tasks = if self.runs_at_a { a.tasks_for(i, k) } else { b.tasks_for(i, j) };
            // Other ranks wait for the next row, so that goes before the updates of the rest.
            let is_urgent = b.is_distributed() && tasks.place == Place::Cpu && i.abs_diff(k) <= 1;
            TileTasks { priority: is_urgent.into(), ..tasks }
        };
        let visit = |i, k| if cols.start == 0 { (self.visit)(i, k) } else { Ok(()) };
        for step in 0..steps.end {
            // The first step touches every tile of `b`, and scales it.
            let (k, factor) = (row_at(step), if step == 0 { self.alpha } else { c64::ONE });
            if steps.contains(&step) {
                for j in cols.clone() {
                    tasks(k, j, k).trsm(lower, factor, a.at(k, k), b.at(k, j))?;
                }
                visit(k, k)?;
            }
            // All products with one tile of `a` are submitted together, so it is uploaded once.
            for i in (steps.start.max(step + 1)..steps.end).map(row_at) {
                for j in cols.clone() {
                    tasks(i, j, k).gemm(-1.0, a.at(i, k), b.at(k, j), factor, b.at(i, j))?;
                }
                visit(i, k)?;
            }
            if a.is_distributed() || b.is_distributed() {
                a.drop_copies((step..steps.end).map(|step| (row_at(step), k)))?;
                b.drop_copies(cols.clone().map(|j| (k, j)))?;
            }
        }
        Ok(())
    }
}
