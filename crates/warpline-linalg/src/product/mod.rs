//! Matrix products.

mod exact;
mod matvec;

use std::ops::Range;

use warpline::{Place, Region, Runtime};

pub use exact::check_exact_product;

use crate::error::check_shape;
use crate::kernels::{Operand, TileTasks};
use crate::matrix::zeros_like;
use crate::scalar::Arithmetic;
use crate::{Dense, DenseRef, Layout, Matrix, Result, Scalar, Tiling, c64, memory};

/// The most products of tiles that are added one after another.
const MAX_SEQUENTIAL_TERMS: usize = 64;

/// Submits `c = alpha a b + beta c`, at `c`'s place. For a transposed operand, pass its
/// [`t`](Matrix::t) or its [`adjoint`](Matrix::adjoint). With a `beta` of zero, `c` is not read.
///
/// ```
/// use warpline::{Place, Runtime};
/// use warpline_linalg::{Dense, Layout, Matrix, Tiling, gemm};
///
/// let (rt, tiling) = (Runtime::new()?, Tiling::new(2, Place::Cpu));
/// let a = Matrix::from_dense(&rt, Dense::new(vec![1.0, 2.0, 3.0], 3, 1, Layout::RowMajor)?, tiling)?;
/// let c = Matrix::zeros(&rt, 1, 1, tiling)?;
/// gemm(0.5, &a.t(), &a, 0.0, &c)?;
/// assert_eq!(c.to_dense()?.as_slice(), [7.0]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[inline(never)]
pub fn gemm<T: Scalar>(
    alpha: T,
    a: &Matrix<'_, T>,
    b: &Matrix<'_, T>,
    beta: T,
    c: &Matrix<'_, T>,
) -> Result<()> {
    check_shape("the second factor", b.shape(), (a.cols(), b.cols()))?;
    check_shape("the product", c.shape(), (a.rows(), b.cols()))?;
    c.check_input(a)?;
    c.check_input(b)?;
    memory::check_scratch()?;
    let (alpha, beta) = (alpha.to_c64(), beta.to_c64());
    if a.cols() == 0 || alpha == c64::ZERO {
        return scale(beta, c);
    }
    let (product, depth) = (Product { alpha, a, b, c }, a.grid_shape().1);
    let blocks =
        if product.is_distributed() { vec![c.positions().collect()] } else { blocks(c, depth) };
    for block in blocks {
        let sums: Vec<_> =
            block.into_iter().map(|(i, j)| ((i, j), c.at(i, j).region.clone())).collect();
        product.sum(0..depth, beta, &sums)?;
    }
    if product.is_distributed() { c.drop_copies(c.positions()) } else { Ok(()) }
}

struct Product<'m, 'a, 'b, 'c, T> {
    alpha: c64,
    a: &'m Matrix<'a, T>,
    b: &'m Matrix<'b, T>,
    c: &'m Matrix<'c, T>,
}

/// A position in the grid of `c`, and a region like its tile.
type Sum<'c, T> = ((usize, usize), Region<'c, T>);

impl<T: Scalar> Product<'_, '_, '_, '_, T> {
    fn is_distributed(&self) -> bool {
        self.a.is_distributed() || self.b.is_distributed() || self.c.is_distributed()
    }

    /// Sets each sum to `beta` times itself, plus the products of these columns of `a`'s tiles.
    ///
    /// A long sum is a tree of short ones. Its rounding then grows with the logarithm of its length,
    /// and its parts run at once.
    fn sum(&self, steps: Range<usize>, beta: c64, sums: &[Sum<'_, T>]) -> Result<()> {
        let Range { start, end } = steps;
        if end - start <= MAX_SEQUENTIAL_TERMS {
            return (start..end)
                .try_for_each(|k| self.step(k, if k == start { beta } else { c64::ONE }, sums));
        }
        let each = MAX_SEQUENTIAL_TERMS.pow((end - start - 1).ilog(MAX_SEQUENTIAL_TERMS));
        self.sum(start..start + each, beta, sums)?;
        for first in (start + each..end).step_by(each) {
            let parts = sums.iter().map(|(at, sum)| Ok((*at, zeros_like(sum)?)));
            let parts = parts.collect::<Result<Vec<_>>>()?;
            self.sum(first..end.min(first + each), c64::ZERO, &parts)?;
            for (((i, j), sum), (_, part)) in sums.iter().zip(&parts) {
                self.c.tasks_for(*i, *j).add(part, sum)?;
            }
        }
        Ok(())
    }

    /// Ranks take one column of `a` and one row of `b` at a time, so that each holds few tiles of the
    /// others. If `c` is narrow, its tiles go to those of `a` instead.
    fn step(&self, k: usize, beta: c64, sums: &[Sum<'_, T>]) -> Result<()> {
        let (&Self { alpha, a, b, c }, is_distributed) = (self, self.is_distributed());
        let runs_at_a = is_distributed && c.runs_on_owner_of(a);
        for &((i, j), ref region) in sums {
            let tasks = if runs_at_a { a.tasks_for(i, k) } else { c.tasks_for(i, j) };
            // Earlier steps go first. A core that finished one tile at a time would keep the remote
            // tiles of every step alive.
            let priority =
                if is_distributed && tasks.place == Place::Cpu { -1 - k as i32 } else { 0 };
            let sum = Operand { region, ..c.at(i, j) };
            TileTasks { priority, ..tasks }.gemm(alpha, a.at(i, k), b.at(k, j), beta, sum)?;
        }
        if is_distributed {
            a.drop_copies((0..c.grid_shape().0).map(|i| (i, k)))?;
            b.drop_copies((0..c.grid_shape().1).map(|j| (k, j)))?;
        }
        Ok(())
    }
}

/// The tiles of `c`, in the groups that are computed together.
///
/// A tile's updates follow each other, so only those of different tiles can share a launch. A core
/// does best to finish one tile while it is in the cache, and large tiles fill a device alone. If the
/// operands do not fit, the groups are squares, which need the fewest of them.
fn blocks<T: Scalar>(c: &Matrix<'_, T>, depth: usize) -> Vec<Vec<(usize, usize)>> {
    let ((down, across), tiling, rt) = (c.grid_shape(), c.tiling(), c.runtime());
    let mut tiles: Vec<_> = (0..down * across).map(|tile| (tile % down, tile / down)).collect();
    if (down + across) * depth + tiles.len() <= tiling.tiles_that_fit::<T>(rt) {
        let at_once = if tiling.place == Place::Cpu || tiling.size > 512 { 1 } else { 256 };
        return tiles.chunks(at_once).map(Vec::from).collect();
    }
    let side = tiling.block_side::<T>(rt);
    let block = |&(i, j): &(usize, usize)| (j / side, i / side);
    tiles.sort_by_key(block);
    tiles.chunk_by(|one, other| block(one) == block(other)).map(Vec::from).collect()
}

/// `c = beta c`, as a product of depth zero.
pub(crate) fn scale<T: Scalar>(beta: c64, c: &Matrix<'_, T>) -> Result<()> {
    c.tiles().try_for_each(|tile| {
        let (rows, cols) = (tile.region.rows(), tile.region.cols());
        let (a, b) = (c.runtime().zeros_region(rows, 0)?, c.runtime().zeros_region(0, cols)?);
        let size = c.tiling().size;
        c.tasks_for(tile.row / size, tile.col / size).gemm(
            0.0,
            Operand::plain(&a),
            Operand::plain(&b),
            beta.conjugate_if(c.is_conjugated()),
            Operand::plain(tile.region),
        )
    })
}

/// The product of two matrices in host memory, row-major. Without a tiling, it is
/// [`Tiling::for_product`]. On the CPU, a real product with a vector needs no tiles.
///
/// ```
/// use warpline_linalg::{DenseRef, Layout, matmul};
///
/// let a = DenseRef::new(&[1.0, 2.0, 3.0, 4.0], 2, 2, Layout::RowMajor)?;
/// assert_eq!(matmul(&warpline::Runtime::new()?, a, a, None)?.as_slice(), [7.0, 10.0, 15.0, 22.0]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn matmul<T: Scalar>(
    rt: &Runtime,
    a: DenseRef<'_, T>,
    b: DenseRef<'_, T>,
    tiling: Option<Tiling>,
) -> Result<Dense<T>> {
    check_shape("the second factor", (b.rows, b.cols), (a.cols, b.cols))?;
    memory::check_matrices::<T>(&[(a.rows, b.cols)])?;
    let tiling = tiling.unwrap_or_else(|| Tiling::for_product::<T>(rt, a.rows, b.cols, a.cols));
    if !T::IS_COMPLEX && tiling.place == Place::Cpu && a.rows.min(b.cols) == 1 && a.cols > 0 {
        let values = bytemuck::cast_vec(matvec::multiply(rt, a.as_real(), b.as_real())?);
        return Ok(Dense { values, rows: a.rows, cols: b.cols, layout: Layout::RowMajor });
    }
    let mut product = Dense::zeros(a.rows, b.cols, Layout::RowMajor)?;
    rt.scope(|scope| {
        let (a, b) = (Matrix::borrow(scope, a, tiling)?, Matrix::borrow(scope, b, tiling)?);
        let c = Matrix::borrow_mut(scope, product.view_mut(), tiling)?;
        gemm(T::from_f64(1.0), &a, &b, T::from_f64(0.0), &c)?;
        // Fetches each tile as soon as it is done, and not all of them when the scope ends.
        c.tiles().try_for_each(|tile| {
            scope.task(tile.region.read()).name("fetch").cpu(|_| ()).submit()
        })?;
        Ok::<_, crate::Error>(())
    })?;
    Ok(product)
}

/// Checks, before they are read, that matrices of these shapes have a product and that the
/// machine's memory holds all three.
///
/// ```
/// assert!(warpline_linalg::plan_matmul::<f64>((2, 3), (3, 4)).is_ok());
/// assert!(warpline_linalg::plan_matmul::<f64>((1 << 30, 1), (1, 1 << 30)).is_err());
/// ```
pub fn plan_matmul<T: Scalar>(a: (usize, usize), b: (usize, usize)) -> Result<()> {
    check_shape("the second factor", b, (a.1, b.1))?;
    Ok(memory::check_matrices::<T>(&[a, b, (a.0, b.1)])?)
}
