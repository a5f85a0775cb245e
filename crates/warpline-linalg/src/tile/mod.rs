//! One task for each operation on tiles, with a body for the CPU and one for a GPU.
//!
//! Regions are column-major, so a tile of a row-major matrix is an operand that is transposed.

mod batch;
mod cpu;
mod functions;
pub(crate) mod gemv;
mod gpu;
mod hopper;
mod kernels;
mod operation;
#[cfg(target_arch = "x86_64")]
mod packed;
mod real;
mod transpose;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use warpline::access::Access;
use warpline::{BodyError, Data, Place, Region, TaskBuilder};

pub use real::Real;

use crate::{Error, Result};
use kernels::Kernels;
use operation::{Add, Gemm, Syrk, Trsm};

#[derive(Clone, Copy)]
pub(crate) struct Operand<'m, 'a, T> {
    pub region: &'m Region<'a, T>,
    pub transposed: bool,
}

impl<'m, 'a, T> Operand<'m, 'a, T> {
    pub fn plain(region: &'m Region<'a, T>) -> Self {
        Self { region, transposed: false }
    }

    pub fn t(self) -> Self {
        Self { transposed: !self.transposed, ..self }
    }
}

/// Submits tile operations with a given place, priority and rank.
#[derive(Clone, Copy)]
pub(crate) struct TileTasks {
    pub place: Place,
    pub priority: i32,
    /// With `None`, the runtime chooses by the owners of the data.
    pub rank: Option<usize>,
}

impl TileTasks {
    pub fn at(place: Place) -> Self {
        Self { place, priority: 0, rank: None }
    }

    /// A task on the runtime of `result`.
    pub fn begin<'r, T, A: Access>(
        self,
        result: &'r Region<'_, T>,
        accesses: A,
    ) -> TaskBuilder<'r, 'static, A> {
        let task = result.runtime().task(accesses).place(self.place).priority(self.priority);
        if let Some(rank) = self.rank { task.on_rank(rank) } else { task }
    }

    /// `b = a`. A device does not keep `a`.
    pub fn copy<T: Real>(self, a: Operand<'_, '_, T>, b: &Region<'_, T>) -> Result<()> {
        let task = self.begin(b, (a.region.read_once(), b.write())).name("copy");
        Ok(task.kernel(T::ADD, Add { ta: a.transposed, accumulate: false }).submit()?)
    }

    /// `b += a`
    pub fn add<T: Real>(self, a: &Region<'_, T>, b: &Region<'_, T>) -> Result<()> {
        let task = self.begin(b, (a.read(), b.update()));
        Ok(task.kernel(T::ADD, Add { ta: false, accumulate: true }).submit()?)
    }

    /// Copies `strip` into `tile` from column `first` on. The strip at column 0 comes first.
    pub fn copy_columns<T: Real>(
        self,
        strip: &Region<'_, T>,
        tile: &Region<'_, T>,
        first: usize,
    ) -> Result<()> {
        let target = if first == 0 { tile.write() } else { tile.update() };
        let task = self.begin(tile, (strip.read_once(), target)).name("copy");
        let task = task
            .cpu(move |(strip, mut tile)| {
                tile.columns_mut()
                    .skip(first)
                    .zip(strip.columns())
                    .for_each(|(to, from)| to.copy_from_slice(from));
            })
            .gpu(move |gpu, (strip, tile)| gpu::copy_columns(gpu, strip, tile, first));
        Ok(task.submit()?)
    }

    /// Adds `strip` to `tile` from column `first` on.
    pub fn add_columns<T: Real>(
        self,
        strip: &Region<'_, T>,
        tile: &Region<'_, T>,
        first: usize,
    ) -> Result<()> {
        let task = self.begin(tile, (strip.read_once(), tile.update())).name("add");
        let task = task
            .cpu(move |(strip, mut tile)| {
                let pairs = tile.columns_mut().skip(first).flatten().zip(strip.columns().flatten());
                pairs.for_each(|(to, from)| *to = T::from_f64(to.to_f64() + from.to_f64()));
            })
            .gpu(move |gpu, (strip, mut tile)| {
                let columns = tile.block_mut(.., first..first + strip.cols())?;
                gpu::add(&Add { ta: false, accumulate: true }, gpu, &(strip, columns))
            });
        Ok(task.submit()?)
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
        let result = if beta == 0.0 { c.region.write() } else { c.region.update() };
        let task = self.begin(c.region, (a.region.read(), b.region.read(), result));
        let params = Gemm { alpha, ta: a.transposed, tb: b.transposed, beta, tf32: false };
        Ok(task.kernel(T::GEMM, params).submit()?)
    }

    /// `c -= a bᵀ`. A GPU may round `f32` factors to TF32, and multiply them on its tensor cores.
    pub fn gemm_tf32<T: Real>(
        self,
        a: &Region<'_, T>,
        b: &Region<'_, T>,
        c: &Region<'_, T>,
    ) -> Result<()> {
        let params = Gemm { alpha: -1.0, ta: false, tb: true, beta: 1.0, tf32: true };
        Ok(self.begin(c, (a.read(), b.read(), c.update())).kernel(T::GEMM, params).submit()?)
    }

    /// `c += a b`, for a symmetric `a` of which only the lower triangle is read.
    pub fn symm<T: Real>(
        self,
        a: Operand<'_, '_, T>,
        b: &Region<'_, T>,
        c: &Region<'_, T>,
    ) -> Result<()> {
        let ta = a.transposed;
        let task = self.begin(c, (a.region.read(), b.read(), c.update())).name("symm");
        let task = task
            .cpu(move |(a, b, c)| T::symm((a, ta), b, c))
            .gpu(move |gpu, (a, b, c)| gpu::symm(gpu, (a, ta), b, c));
        Ok(task.submit()?)
    }

    /// `c -= a aᵀ`, in the lower triangle.
    pub fn syrk<T: Real>(self, a: Operand<'_, '_, T>, c: Operand<'_, '_, T>) -> Result<()> {
        let task = self.begin(c.region, (a.region.read(), c.region.update()));
        Ok(task.kernel(T::SYRK, Syrk { ta: a.transposed, tc: c.transposed }).submit()?)
    }

    /// `b = alpha a⁻¹ b`, where only the lower or only the upper triangle of `a` counts.
    pub fn trsm<T: Real>(
        self,
        lower: bool,
        alpha: f64,
        a: Operand<'_, '_, T>,
        b: Operand<'_, '_, T>,
    ) -> Result<()> {
        let task = self.begin(b.region, (a.region.read(), b.region.update()));
        let params = Trsm { lower, alpha, ta: a.transposed, tb: b.transposed };
        Ok(task.kernel(T::TRSM, params).submit()?)
    }

    /// `x = a x` for one column `x`, where only the lower or only the upper triangle of `a` counts.
    pub fn trmv<T: Real>(
        self,
        lower: bool,
        a: Operand<'_, '_, T>,
        x: &Region<'_, T>,
    ) -> Result<()> {
        let ta = a.transposed;
        let task = self.begin(x, (a.region.read(), x.update())).name("trmv");
        let task = task
            .cpu(move |(a, mut x)| T::trmv(lower, (a, ta), x.col_mut(0)))
            .gpu(move |gpu, (a, x)| gpu::trmv(gpu, lower, (a, ta), x));
        Ok(task.submit()?)
    }

    /// Copies a square tile's diagonal out.
    pub fn diagonal<T: Real>(self, a: &Region<'_, T>, diagonal: &Data<'_, T>) -> Result<()> {
        let task = self.begin(a, (a.read(), diagonal.write())).name("diagonal");
        let task = task
            .cpu(|(a, diagonal)| diagonal.iter_mut().enumerate().for_each(|(i, x)| *x = a[(i, i)]))
            .gpu(|gpu, (a, diagonal)| gpu::diagonal(gpu, a, diagonal));
        Ok(task.submit()?)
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
        let check_stop = |stop: Arc<AtomicBool>| {
            if stop.load(Relaxed) { Err("the matrix was refused") } else { Ok(()) }
        };
        let (stop_cpu, stop_gpu) = (stop.clone(), stop.clone());
        let task = self.begin(a.region, (a.region.update(), diagonal.write())).name("potrf");
        let task = task
            .cpu(move |(a, diagonal)| {
                check_stop(stop_cpu)?;
                T::potrf((a, ta), diagonal).map_err(failed)
            })
            .gpu(move |gpu, (a, diagonal)| {
                check_stop(stop_gpu)?;
                gpu::potrf(gpu, (a, ta), diagonal, failed)
            });
        Ok(task.submit()?)
    }
}
