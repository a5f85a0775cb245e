//! New matrices that are distributed over ranks.

use warpline::Runtime;

use crate::distribution::Deal;
use crate::kernels::Operand;
use crate::random::PointCloud;
use crate::{Layout, Matrix, Result, Scalar, Tiling};

/// Zeros that take memory only where they are used. The tiles' size must be the same on all ranks.
pub fn zeros<T: Scalar>(
    rt: &Runtime,
    (rows, cols): (usize, usize),
    layout: Layout,
    tiling: Tiling,
    deal: Deal,
) -> Result<Matrix<'static, T>> {
    // A vector is better taken as one column than as many of one element.
    let transposed = layout == Layout::RowMajor && cols != 1;
    Matrix::zeros_with_layout(rt, (rows, cols), transposed, tiling, Some(deal))
}

/// A copy that is distributed like `a`.
pub fn copy<T: Scalar>(a: &Matrix<'_, T>) -> Result<Matrix<'static, T>> {
    let copy = a.zeros_like()?;
    for (i, j) in a.positions() {
        let from = Operand::plain(a.at(i, j).region);
        copy.tasks_for(i, j).copy(from, copy.at(i, j).region)?;
    }
    Ok(copy)
}

/// The matrix of [`random_spd`](crate::random_spd), of which each rank makes its own tiles.
pub fn random_spd<T: Scalar>(
    rt: &Runtime,
    n: usize,
    seed: u64,
    tiling: Tiling,
) -> Result<Matrix<'static, T>> {
    let a = zeros(rt, (n, n), Layout::ColumnMajor, tiling, Deal::Symmetric)?;
    let cloud = std::sync::Arc::new(PointCloud::new(n, seed));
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
