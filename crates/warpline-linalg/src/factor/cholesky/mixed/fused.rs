//! A refinement step for a few vectors, on one device that holds both triangles.
//!
//! A task for each tile would cost more than reading the tile does. So a whole substitution is one
//! task, and so is a whole product, and each takes two vectors in one pass over the tiles. The
//! factor's diagonal tiles are inverted, since substitution within a tile is serial.

use bytemuck::{Pod, Zeroable};
use warpline::device::{DeviceRef, DeviceRegionRef};
use warpline::{BodyError, CudaKernel, Data, Gpu, Launch, Region, RegionRef};

use crate::kernels::TileTasks;
use crate::{Dense, Matrix, Real, Result};

/// Beyond this many, cuBLAS's products of whole tiles are faster.
pub(super) const MAX_VECTORS: usize = 6;
/// Tiles a side, which bounds the accesses of a task.
pub(super) const MAX_TILES: usize = 96;

/// The rows and columns that a block of `symmetric_parts` takes.
const PATCH: [usize; 2] = [256, 512];
/// The rows that a block of `gemv` takes, and the columns that one of `gemv_transposed` does.
const BAND: usize = 64;
const STRIP: usize = 2;

const SOURCE: &str = include_str!("kernels.cu");
static GEMV: CudaKernel = CudaKernel::from_source("gemv", SOURCE);
static GEMV_TRANSPOSED: CudaKernel = CudaKernel::from_source("gemv_transposed", SOURCE);
static SYMMETRIC_PARTS: CudaKernel = CudaKernel::from_source("symmetric_parts", SOURCE);
static SYMMETRIC_SUM: CudaKernel = CudaKernel::from_source("symmetric_sum", SOURCE);

type Pair<T> = [T; 2];

/// The tiles of a lower triangle, down each column in turn.
#[derive(Clone, Copy)]
struct PackedTriangle {
    n: usize,
    size: usize,
}

impl PackedTriangle {
    fn count(self) -> usize {
        self.n.div_ceil(self.size)
    }

    fn tiles(self) -> impl DoubleEndedIterator<Item = (usize, usize)> {
        (0..self.count()).flat_map(move |j| (j..self.count()).map(move |i| (i, j)))
    }

    fn index(self, i: usize, j: usize) -> usize {
        j * (2 * self.count() - j - 1) / 2 + i
    }

    fn patches(self) -> [usize; 2] {
        PATCH.map(|len| self.size.div_ceil(len))
    }

    /// The tiles as the kernels take them.
    fn table<'g, T>(
        self,
        gpu: &mut Gpu<'g>,
        tiles: &[DeviceRegionRef<'_, T>],
    ) -> Result<DeviceRef<'g, [usize; 6]>, BodyError> {
        gpu.table(self.tiles().zip(tiles).map(|((i, j), tile)| {
            [
                tile.ptr().addr(),
                tile.pitch(),
                i * self.size,
                j * self.size,
                tile.rows(),
                tile.cols(),
            ]
        }))
    }
}

pub(super) struct Fused {
    triangle: PackedTriangle,
    tasks: TileTasks,
    /// The factor's tiles, with each diagonal tile replaced by its inverse.
    factor: Vec<Region<'static, f32>>,
    matrix: Vec<Region<'static, f64>>,
    /// The vectors that the host exchanges with the device, in pinned memory.
    vectors_f32: Data<'static, Pair<f32>>,
    vectors_f64: [Data<'static, Pair<f64>>; 2],
    /// The device's scratch.
    intermediate: Data<'static, Pair<f32>>,
    parts: Data<'static, Pair<f64>>,
}

impl Fused {
    /// Submits the inversions. The matrices are not empty.
    pub fn new(lower: &Matrix<'static, f32>, a: &Matrix<'static, f64>) -> Result<Self> {
        let (rt, n, place) = (a.runtime(), a.rows(), a.tiling().place);
        let (triangle, tasks) =
            (PackedTriangle { n, size: a.tiling().size.min(n) }, TileTasks::at(place));
        let factor = triangle.tiles().map(|(i, j)| match lower.at(i, j) {
            tile if i == j => tasks.invert_lower(tile),
            tile => Ok(tile.region.clone()),
        });
        let matrix: Vec<_> = triangle.tiles().map(|(i, j)| a.at(i, j).region.clone()).collect();
        let lines = matrix.len() * triangle.patches().iter().sum::<usize>();
        Ok(Self {
            triangle,
            tasks,
            factor: factor.collect::<Result<_>>()?,
            matrix,
            vectors_f32: rt.staging(n, place)?,
            vectors_f64: [rt.staging(n, place)?, rt.staging(n, place)?],
            intermediate: rt.zeros(n)?,
            parts: rt.zeros(lines * triangle.size)?,
        })
    }

    /// After a failed factorisation, waits for the skipped inversions and consumes their errors,
    /// which would otherwise reach the user's next wait.
    pub fn abandon(self) {
        let inverses = (0..self.triangle.count()).map(|j| &self.factor[self.triangle.index(j, j)]);
        let _ = self.parts.runtime().host(inverses.map(Region::read).collect::<Vec<_>>(), |_| ());
    }

    pub fn substitute(&self, vectors: Dense<f32>) -> Result<Dense<f32>> {
        let triangle = self.triangle;
        in_pairs(vectors, [&self.vectors_f32; 2], || {
            let tiles: Vec<_> = self.factor.iter().map(Region::read).collect();
            let accesses = (tiles, self.vectors_f32.update(), self.intermediate.write());
            let task = self.tasks.begin(&self.factor[0], accesses).name("substitute");
            let task = task.cpu(move |(tiles, x, y)| substitute_on_cpu(triangle, &tiles, x, y));
            let task = task.gpu(move |gpu, (tiles, x, y)| {
                substitute_on_gpu(triangle, gpu, &tiles, [x.ptr().addr(), y.ptr().addr()])
            });
            Ok(task.submit()?)
        })
    }

    pub fn multiply(&self, vectors: Dense<f64>) -> Result<Dense<f64>> {
        let (triangle @ PackedTriangle { n, size }, [x, y]) = (self.triangle, &self.vectors_f64);
        in_pairs(vectors, [x, y], || {
            let tiles: Vec<_> = self.matrix.iter().map(Region::read).collect();
            let accesses = (tiles, x.read(), self.parts.write(), y.write());
            let task = self.tasks.begin(&self.matrix[0], accesses).name("symmetric product");
            let task = task.cpu(move |(tiles, x, _, y)| multiply_on_cpu(triangle, &tiles, x, y));
            let task = task.gpu(move |gpu, (tiles, x, parts, y)| {
                let ([down, across], parts) = (triangle.patches(), parts.ptr().addr());
                let (table, launch) = (
                    triangle.table(gpu, &tiles)?,
                    Launch::new([down, across, tiles.len()], [256, 1, 1]),
                );
                // SAFETY: the vectors have `n` pairs, and `parts` the lines of every tile.
                unsafe {
                    gpu.launch(&SYMMETRIC_PARTS, launch, (table, size, x, parts))?;
                    gpu.launch(&SYMMETRIC_SUM, n, (parts, size, n, y))
                }
            });
            Ok(task.submit()?)
        })
    }
}

/// Applies an operator to the columns of `vectors`, two at a time. `submit` submits the task that
/// reads `input` and writes `output`.
fn in_pairs<T: Real>(
    mut vectors: Dense<T>,
    [input, output]: [&Data<'static, Pair<T>>; 2],
    submit: impl Fn() -> Result<()>,
) -> Result<Dense<T>>
where
    Pair<T>: Pod,
{
    let (rt, n) = (input.runtime(), vectors.rows);
    for both in vectors.values.chunks_mut(2 * n) {
        rt.host(input.write(), |pairs| {
            let second = |row| both.get(n + row).copied().unwrap_or(Zeroable::zeroed());
            pairs.iter_mut().enumerate().for_each(|(row, pair)| *pair = [both[row], second(row)]);
        })?;
        submit()?;
        rt.host(output.read(), |pairs| {
            for (k, vector) in both.chunks_mut(n).enumerate() {
                vector.iter_mut().zip(pairs).for_each(|(value, pair)| *value = pair[k]);
            }
        })?;
    }
    Ok(vectors)
}

/// Forwards from `x` to `y`, and backwards from `y` to `x`.
fn substitute_on_gpu(
    triangle: PackedTriangle,
    gpu: &mut Gpu<'_>,
    tiles: &[DeviceRegionRef<'_, f32>],
    [x, y]: [usize; 2],
) -> Result<(), BodyError> {
    let (table, count) = (triangle.table(gpu, tiles)?.ptr(), triangle.count());
    let from = |i, j| table.wrapping_add(triangle.index(i, j)).addr();
    let by_rows = |tiles| Launch::new([triangle.size.div_ceil(BAND), tiles, 1], [32, 32, 1]);
    let by_columns = Launch::new([triangle.size.div_ceil(STRIP), 1, 1], [256, 1, 1]);
    // SAFETY: each launch gets tiles of the table, and vectors that span the triangle.
    unsafe {
        for j in 0..count {
            gpu.launch(&GEMV, by_rows(1), (from(j, j), x, y, 0))?;
            gpu.launch(&GEMV, by_rows(count - j - 1), (from(j + 1, j), y, x, 1))?;
        }
        for j in (0..count).rev() {
            if j + 1 < count {
                gpu.launch(&GEMV_TRANSPOSED, by_columns, (from(j + 1, j), count - j - 1, x, y, 1))?;
            }
            gpu.launch(&GEMV_TRANSPOSED, by_columns, (from(j, j), 1usize, y, x, 0))?;
        }
    }
    Ok(())
}

fn substitute_on_cpu(
    triangle: PackedTriangle,
    tiles: &[RegionRef<'_, f32>],
    x: &mut [Pair<f32>],
    y: &mut [Pair<f32>],
) {
    let elements = |(i, j)| elements(triangle, tiles, (i, j));
    y.fill([0.0; 2]);
    for (i, j) in triangle.tiles() {
        elements((i, j)).for_each(|(row, col, value)| match i == j {
            true => add(&mut y[row], value, x[col]),
            false => add(&mut x[row], -value, y[col]),
        });
    }
    x.fill([0.0; 2]);
    for (i, j) in triangle.tiles().rev() {
        elements((i, j)).for_each(|(row, col, value)| match i == j {
            true => add(&mut x[col], value, y[row]),
            false => add(&mut y[col], -value, x[row]),
        });
    }
}

fn multiply_on_cpu(
    triangle: PackedTriangle,
    tiles: &[RegionRef<'_, f64>],
    x: &[Pair<f64>],
    y: &mut [Pair<f64>],
) {
    y.fill([0.0; 2]);
    triangle.tiles().flat_map(|at| elements(triangle, tiles, at)).for_each(|(row, col, value)| {
        add(&mut y[row], value, x[col]);
        if row != col {
            add(&mut y[col], value, x[row]);
        }
    });
}

/// A tile's elements on and below the diagonal, as (row, column, value).
fn elements<'t, T: Copy>(
    triangle: PackedTriangle,
    tiles: &[RegionRef<'t, T>],
    (i, j): (usize, usize),
) -> impl Iterator<Item = (usize, usize, T)> + use<'t, T> {
    let (top, left) = (i * triangle.size, j * triangle.size);
    (left..).zip(tiles[triangle.index(i, j)].columns()).flat_map(move |(col, column)| {
        (top..)
            .zip(column)
            .skip(col.saturating_sub(top))
            .map(move |(row, &value)| (row, col, value))
    })
}

fn add<T: Copy + std::ops::AddAssign + std::ops::Mul<Output = T>>(
    sum: &mut Pair<T>,
    factor: T,
    pair: Pair<T>,
) {
    sum.iter_mut().zip(pair).for_each(|(sum, value)| *sum += factor * value);
}

#[cfg(test)]
mod nvrtc {
    #[test]
    #[ignore = "needs NVRTC"]
    fn the_kernels_compile_with_nvrtc() {
        for capability in [(7, 5), (9, 0)] {
            assert!(super::GEMV.compile(capability).unwrap().starts_with(b"\x7fELF"));
        }
    }
}
