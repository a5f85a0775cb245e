//! One task for each operation on tiles, with a body for the CPU and one for a GPU.
//!
//! Regions are column-major, so a tile of a row-major matrix is an operand that is transposed.

mod cpu;
mod gpu;
mod turn;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use warpline::{BodyError, Data, Place, Region};

pub use cpu::CpuKernels;
pub use gpu::GpuKernels;

use crate::{Error, Real, Result};

#[derive(Clone, Copy)]
pub(crate) struct Operand<'m, 'a, T> {
    pub region: &'m Region<'a, T>,
    pub transposed: bool,
}

impl<T> Operand<'_, '_, T> {
    pub fn t(self) -> Self {
        Self { transposed: !self.transposed, ..self }
    }
}

/// A body's view of an operand, and whether it stands for its transpose.
type Op<V> = (V, bool);

/// Where and how urgently tile tasks run.
#[derive(Clone, Copy)]
pub(crate) struct Tasks {
    pub place: Place,
    pub priority: i32,
}

impl Tasks {
    pub fn at(place: Place) -> Self {
        Self { place, priority: 0 }
    }

    /// `b = a`. A device does not keep `a`.
    pub fn copy<T: Real>(self, a: Operand<'_, '_, T>, b: &Region<'_, T>) -> Result<()> {
        let ta = a.transposed;
        let task = b.runtime().task((a.region.read_once(), b.write())).name("copy");
        let task = task
            .cpu(move |(a, b)| T::copy((a, ta), b))
            .gpu(move |gpu, (a, b)| gpu::copy(gpu, (a, ta), b));
        Ok(task.place(self.place).priority(self.priority).submit()?)
    }

    /// Copies `strip` into `tile` from column `first` on. The strip at column 0 comes first.
    pub fn place_columns<T: Real>(
        self,
        strip: &Region<'_, T>,
        tile: &Region<'_, T>,
        first: usize,
    ) -> Result<()> {
        let target = if first == 0 { tile.write() } else { tile.update() };
        let task = tile.runtime().task((strip.read_once(), target)).name("copy");
        let task = task
            .cpu(move |(strip, mut tile)| {
                tile.columns_mut()
                    .skip(first)
                    .zip(strip.columns())
                    .for_each(|(to, from)| to.copy_from_slice(from));
            })
            .gpu(move |gpu, (strip, tile)| gpu::place_columns(gpu, strip, tile, first));
        Ok(task.place(self.place).priority(self.priority).submit()?)
    }

    /// `c = alpha a b + beta c`. With a `beta` of zero, `c` is not read.
    pub fn gemm<T: Real>(
        self,
        alpha: f64,
        a: Operand<'_, '_, T>,
        b: Operand<'_, '_, T>,
        beta: f64,
        c: Operand<'_, '_, T>,
    ) -> Result<()> {
        if c.transposed {
            return self.gemm(alpha, b.t(), a.t(), beta, c.t());
        }
        let (ta, tb) = (a.transposed, b.transposed);
        let result = if beta == 0.0 { c.region.write() } else { c.region.update() };
        let task = c.region.runtime().task((a.region.read(), b.region.read(), result)).name("gemm");
        let task = task
            .cpu(move |(a, b, c)| T::gemm(alpha, (a, ta), (b, tb), beta, c))
            .gpu(move |gpu, (a, b, c)| gpu::gemm(gpu, alpha, (a, ta), (b, tb), beta, c));
        Ok(task.place(self.place).priority(self.priority).submit()?)
    }

    /// `c -= a aᵀ`, in the lower triangle.
    pub fn syrk<T: Real>(self, a: Operand<'_, '_, T>, c: Operand<'_, '_, T>) -> Result<()> {
        let (ta, tc) = (a.transposed, c.transposed);
        let task = c.region.runtime().task((a.region.read(), c.region.update())).name("syrk");
        let task = task
            .cpu(move |(a, c)| T::syrk((a, ta), (c, tc)))
            .gpu(move |gpu, (a, c)| gpu::syrk(gpu, (a, ta), (c, tc)));
        Ok(task.place(self.place).priority(self.priority).submit()?)
    }

    /// `b = alpha a⁻¹ b`, where only the lower or only the upper triangle of `a` counts.
    pub fn trsm<T: Real>(
        self,
        lower: bool,
        alpha: f64,
        a: Operand<'_, '_, T>,
        b: Operand<'_, '_, T>,
    ) -> Result<()> {
        let (ta, tb) = (a.transposed, b.transposed);
        let task = b.region.runtime().task((a.region.read(), b.region.update())).name("trsm");
        let task = task
            .cpu(move |(a, b)| T::trsm(lower, alpha, (a, ta), (b, tb)))
            .gpu(move |gpu, (a, b)| gpu::trsm(gpu, lower, alpha, (a, ta), (b, tb)));
        Ok(task.place(self.place).priority(self.priority).submit()?)
    }

    /// Factors the lower triangle of the tile that starts at column `first`, and copies the
    /// factor's diagonal out. Fails at once, and so stops all that follows, if `stop` is set.
    pub fn potrf<T: Real>(
        self,
        a: Operand<'_, '_, T>,
        diagonal: &Data<'_, T>,
        first: usize,
        stop: &Arc<AtomicBool>,
    ) -> Result<()> {
        let ta = a.transposed;
        let failed = move |col| BodyError::from(Error::NotPositiveDefinite { col: first + col });
        let go_on = |stop: Arc<AtomicBool>| {
            if stop.load(Relaxed) { Err("the matrix was refused") } else { Ok(()) }
        };
        let (stop_cpu, stop_gpu) = (stop.clone(), stop.clone());
        let task = a.region.runtime().task((a.region.update(), diagonal.write())).name("potrf");
        let task = task
            .cpu(move |(a, diagonal)| {
                go_on(stop_cpu)?;
                T::potrf((a, ta), diagonal).map_err(failed)
            })
            .gpu(move |gpu, (a, diagonal)| {
                go_on(stop_gpu)?;
                gpu::potrf(gpu, (a, ta), diagonal, failed)
            });
        Ok(task.place(self.place).priority(self.priority).submit()?)
    }
}
