//! Matrices whose tiles are dealt out to the [ranks](warpline::cluster) of a runtime.
//!
//! All ranks make the same calls, and each holds only its own tiles. [`gemm`](crate::gemm),
//! [`solve_triangular`](crate::solve_triangular) and [`Cholesky`](crate::Cholesky) take such matrices
//! like any others. [`Reader::read_dealt`](crate::file::Reader::read_dealt) and
//! [`stage_dealt`](crate::file::stage_dealt) move them from and to files.
//!
//! ```
//! use warpline_linalg::{CholeskyOptions, dealt};
//!
//! let (rt, n) = (warpline::Runtime::new()?, 300);
//! let tiling = dealt::plan_solve::<f64>(&rt, (n, n), (n, 1), None)?;
//! let a = dealt::random_spd::<f64>(&rt, n, 7, tiling)?;
//! let x = dealt::row_sums(&a)?;
//! CholeskyOptions::new().solve_in_place(a, &x)?;
//! assert!(x.to_dense()?.as_slice().iter().all(|x| (x - 1.0).abs() < 1e-8));
//! # Ok::<(), warpline_linalg::Error>(())
//! ```

mod measures;
mod own;
mod plan;

pub use measures::{check_finite, residual, row_sums};
pub(crate) use own::OwnTiles;
pub use plan::{plan_product, plan_solve};
use warpline::Runtime;

use crate::random::Cloud;
use crate::{Layout, Matrix, Real, Result, Tiling};

/// Which rank owns which tile.
///
/// A single column of tiles is dealt like the diagonal, which is where a substitution needs it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Deal {
    /// 2-D block-cyclic, on a grid of ranks that is as square as it can be.
    Cyclic,
    /// The same below the diagonal. A tile above it goes with its mirror image, so that checking the
    /// symmetry moves no tile.
    Symmetric,
}

impl Deal {
    /// The owner of the tile in this row and column.
    ///
    /// ```
    /// use warpline_linalg::dealt::Deal;
    ///
    /// assert_eq!([0, 1, 2, 3].map(|col| Deal::Cyclic.rank_of(6, 1, col)), [3, 4, 5, 3]);
    /// ```
    pub fn rank_of(self, ranks: usize, row: usize, col: usize) -> usize {
        let (down, across) = rank_grid(ranks);
        let (row, col) = if self == Self::Symmetric && row < col { (col, row) } else { (row, col) };
        row % down * across + col % across
    }
}

/// The columns get the larger side. The work of a triangle's rows grows to the end, so dealing those
/// in turn favours one rank, while that of its columns rises and falls.
pub(crate) fn rank_grid(ranks: usize) -> (usize, usize) {
    let down = (1..=ranks.isqrt()).rfind(|&down| ranks.is_multiple_of(down)).unwrap_or(1);
    (down, ranks.max(1) / down)
}

/// Zeros that take memory only where they are used. The tiles' size must be the same on all ranks.
pub fn zeros<T: Real>(
    rt: &Runtime,
    (rows, cols): (usize, usize),
    layout: Layout,
    tiling: Tiling,
    deal: Deal,
) -> Result<Matrix<'static, T>> {
    // A vector is better taken as one column than as many of one element.
    let transposed = layout == Layout::RowMajor && cols != 1;
    Matrix::blank(rt, (rows, cols), transposed, tiling, Some(deal))
}

/// A copy that is dealt like `a`.
pub fn copy<T: Real>(a: &Matrix<'_, T>) -> Result<Matrix<'static, T>> {
    let copy = a.zeros_like()?;
    for (i, j) in a.positions() {
        let from = if a.layout() == Layout::RowMajor { a.at(i, j).t() } else { a.at(i, j) };
        copy.tasks_for(i, j).copy(from, copy.at(i, j).region)?;
    }
    Ok(copy)
}

/// The matrix of [`random_spd`](crate::random_spd), of which each rank makes its own tiles.
pub fn random_spd<T: Real>(
    rt: &Runtime,
    n: usize,
    seed: u64,
    tiling: Tiling,
) -> Result<Matrix<'static, T>> {
    let a = zeros(rt, (n, n), Layout::ColumnMajor, tiling, Deal::Symmetric)?;
    let cloud = std::sync::Arc::new(Cloud::new(n, seed));
    for tile in a.tiles() {
        let (cloud, top, left) = (cloud.clone(), tile.row, tile.col);
        let task = rt.task(tile.region.write()).name("random tile").place(warpline::Place::Cpu);
        let task = task.cpu(move |mut tile| {
            (left..).zip(tile.columns_mut()).for_each(|(col, line)| cloud.fill(col, top, line));
        });
        task.submit()?;
    }
    rt.wait()?;
    Ok(a)
}
