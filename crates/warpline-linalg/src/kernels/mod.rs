//! One task for each operation on tiles, with a body for the CPU and one for a GPU.
//!
//! Regions are column-major, so a tile of a row-major matrix is an operand that is transposed.

mod batched;
pub(crate) mod cpu;
pub(crate) mod cuda;
pub(crate) mod operation;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use faer::reborrow::ReborrowMut;
use warpline::access::Access;
use warpline::{BodyError, Data, Place, Region, Runtime, TaskBuilder};

pub use cpu::CpuKernels;
pub use cuda::CudaKernels;

use crate::{Error, Result, Scalar, c64};
use batched::Batched;
use cpu::{input, output};
use operation::{Add, Form, Gemm, Herk, Triangular, Trsm};

#[derive(Clone, Copy)]
pub(crate) struct Operand<'m, 'a, T> {
    pub region: &'m Region<'a, T>,
    pub form: Form,
}

impl<'m, 'a, T: Scalar> Operand<'m, 'a, T> {
    pub fn plain(region: &'m Region<'a, T>) -> Self {
        Self { region, form: Form::PLAIN }
    }

    pub fn t(self) -> Self {
        Self { form: self.form.t(), ..self }
    }

    pub fn conjugate(self) -> Self {
        Self {
            form: self.form.after(Form { transposed: false, conjugated: T::IS_COMPLEX }),
            ..self
        }
    }

    pub fn adjoint(self) -> Self {
        self.t().conjugate()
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
    pub fn copy<T: Scalar>(self, a: Operand<'_, '_, T>, b: &Region<'_, T>) -> Result<()> {
        let task = self.begin(b, (a.region.read_once(), b.write())).name("copy");
        Ok(task.kernel(T::ADD, Add { a: a.form, accumulate: false }).submit()?)
    }

    /// `b += a`
    pub fn add<T: Scalar>(self, a: &Region<'_, T>, b: &Region<'_, T>) -> Result<()> {
        let task = self.begin(b, (a.read(), b.update()));
        Ok(task.kernel(T::ADD, Add { a: Form::PLAIN, accumulate: true }).submit()?)
    }

    /// Copies `strip` into `tile` from column `first` on. The strip at column 0 comes first.
    pub fn copy_columns<T: Scalar>(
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
            .gpu(move |gpu, (strip, tile)| cuda::copy_columns(gpu, strip, tile, first));
        Ok(task.submit()?)
    }

    /// Adds `strip` to `tile` from column `first` on.
    pub fn add_columns<T: Scalar>(
        self,
        strip: &Region<'_, T>,
        tile: &Region<'_, T>,
        first: usize,
    ) -> Result<()> {
        let task = self.begin(tile, (strip.read_once(), tile.update())).name("add");
        let task = task
            .cpu(move |(strip, mut tile)| {
                let pairs = tile.columns_mut().skip(first).flatten().zip(strip.columns().flatten());
                pairs.for_each(|(to, from)| *to = *to + *from);
            })
            .gpu(move |gpu, (strip, mut tile)| {
                let columns = tile.block_mut(.., first..first + strip.cols())?;
                cuda::add(&Add { a: Form::PLAIN, accumulate: true }, gpu, &(strip, columns))
            });
        Ok(task.submit()?)
    }

    /// `c = alpha a b + beta c`. With a `beta` of zero, `c` is not read.
    pub fn gemm<T: Scalar>(
        self,
        alpha: impl Into<c64>,
        a: Operand<'_, '_, T>,
        b: Operand<'_, '_, T>,
        beta: impl Into<c64>,
        c: Operand<'_, '_, T>,
    ) -> Result<()> {
        self.product([alpha.into(), beta.into()], [a, b], c, false)
    }

    /// `c -= a bᵀ`. A GPU may round `f32` factors to TF32, and multiply them on its tensor cores.
    pub fn gemm_tf32<T: Scalar>(
        self,
        a: Operand<'_, '_, T>,
        b: Operand<'_, '_, T>,
        c: Operand<'_, '_, T>,
    ) -> Result<()> {
        self.product([-c64::ONE, c64::ONE], [a, b.t()], c, true)
    }

    #[inline(never)]
    fn product<T: Scalar>(
        self,
        mut scalars: [c64; 2],
        mut factors: [Operand<'_, '_, T>; 2],
        c: Operand<'_, '_, T>,
        tf32: bool,
    ) -> Result<()> {
        if c.form.transposed {
            factors = [factors[1].t(), factors[0].t()];
        }
        if c.form.conjugated {
            (scalars, factors) = (scalars.map(Scalar::conjugate), factors.map(Operand::conjugate));
        }
        let ([alpha, beta], [a, b]) = (scalars, factors);
        let result = if beta == c64::ZERO { c.region.write() } else { c.region.update() };
        let task = self.begin(c.region, (a.region.read(), b.region.read(), result));
        Ok(task.kernel(T::GEMM, Gemm { alpha, a: a.form, b: b.form, beta, tf32 }).submit()?)
    }

    /// `c += a b`, for a symmetric `a` of which only the lower triangle is read.
    pub fn symm(
        self,
        a: Operand<'_, '_, f64>,
        b: &Region<'_, f64>,
        c: &Region<'_, f64>,
    ) -> Result<()> {
        let form = a.form;
        let task = self.begin(c, (a.region.read(), b.read(), c.update())).name("symm");
        let task = task
            .cpu(move |(a, b, c)| {
                cpu::symm(input(a, form).values, input(b, Form::PLAIN).values, output(c, false))
            })
            .gpu(move |gpu, views| cuda::symm(gpu, !form.transposed, views));
        Ok(task.submit()?)
    }

    /// `c -= a aᴴ`, in the lower triangle, for two tiles of one matrix.
    pub fn herk<T: Scalar>(self, a: Operand<'_, '_, T>, c: Operand<'_, '_, T>) -> Result<()> {
        let task = self.begin(c.region, (a.region.read(), c.region.update()));
        Ok(task.kernel(T::HERK, Herk { transposed: c.form.transposed }).submit()?)
    }

    /// `b = alpha a⁻¹ b`, where only the lower or only the upper triangle of `a` counts.
    pub fn trsm<T: Scalar>(
        self,
        lower: bool,
        alpha: impl Into<c64>,
        a: Operand<'_, '_, T>,
        b: Operand<'_, '_, T>,
    ) -> Result<()> {
        let task = self.begin(b.region, (a.region.read(), b.region.update()));
        Ok(task.kernel(T::TRSM, triangular(lower, alpha.into(), a.form, b.form)).submit()?)
    }

    /// `b = a b`, where only the lower or only the upper triangle of `a` counts.
    pub fn trmm<T: Scalar>(
        self,
        lower: bool,
        a: Operand<'_, '_, T>,
        b: Operand<'_, '_, T>,
    ) -> Result<()> {
        let params @ Trsm { a: form, tb, .. } = triangular(lower, c64::ONE, a.form, b.form);
        let task = self.begin(b.region, (a.region.read(), b.region.update())).name("trmm");
        let task = task
            .cpu(move |(a, b)| T::trmm(lower, input(a, form), output(b, tb)))
            .gpu(move |gpu, views| cuda::trmm(&params, gpu, &views));
        Ok(task.submit()?)
    }

    /// `b = a b`, for the result of [`invert_lower`](Self::invert_lower).
    pub fn multiply_by_inverse<T: Scalar>(
        self,
        a: &Region<'_, T>,
        b: Operand<'_, '_, T>,
    ) -> Result<()> {
        let params @ Trsm { a: form, tb, .. } = triangular(true, c64::ONE, Form::PLAIN, b.form);
        let task = self.begin(b.region, (a.read(), b.region.update())).name("trmm");
        let task = task
            .cpu(move |(a, b)| T::trmm(true, input(a, form), output(b, tb)))
            .gpu(move |gpu, views| cuda::trmm_by_gemm(&params, gpu, views));
        Ok(task.submit()?)
    }

    /// The inverse of a tile's lower triangle, with zeros above it.
    pub fn invert_lower<T: Scalar>(self, a: Operand<'_, '_, T>) -> Result<Region<'static, T>> {
        let inverse = self.identity(a.region.runtime(), a.region.rows())?;
        self.trsm(true, 1.0, a, Operand::plain(&inverse)).map(|()| inverse)
    }

    pub fn identity<T: Scalar>(self, rt: &Runtime, side: usize) -> Result<Region<'static, T>> {
        let identity = rt.zeros_region(side, side)?;
        let task = self.begin(&identity, identity.update()).name("identity");
        let task = task
            .cpu(move |mut a| (0..side).for_each(|i| a[(i, i)] = T::from_f64(1.0)))
            .gpu(|gpu, a| cuda::set_ones(gpu, a));
        task.submit()?;
        Ok(identity)
    }

    /// Copies a square tile's diagonal out.
    pub fn diagonal<T: Scalar>(self, a: &Region<'_, T>, diagonal: &Data<'_, T>) -> Result<()> {
        let task = self.begin(a, (a.read(), diagonal.write())).name("diagonal");
        let task = task
            .cpu(|(a, diagonal)| diagonal.iter_mut().enumerate().for_each(|(i, x)| *x = a[(i, i)]))
            .gpu(|gpu, (a, diagonal)| cuda::diagonal(gpu, a, diagonal));
        Ok(task.submit()?)
    }

    /// Factors the lower triangle of the tile that starts at column `first`, and copies the
    /// factor's diagonal out. Fails at once, and so stops all that follows, if `stop` is set.
    ///
    /// A pivot that is not positive fails the task too, unless there is an `info`. That then gets its
    /// column in the tile, from 1.
    pub fn potrf<T: Scalar>(
        self,
        a: Operand<'_, '_, T>,
        (diagonal, info): (&Data<'_, T>, Option<&Data<'_, i32>>),
        first: usize,
        stop: &Arc<AtomicBool>,
    ) -> Result<()> {
        let transposed = a.form.transposed;
        let failed = move |info: i32| match info {
            1.. => BodyError::from(Error::NotPositiveDefinite { col: first + info as usize - 1 }),
            _ => format!("cuSOLVER refused argument {} of potrf", info.unsigned_abs()).into(),
        };
        let check_stop = |stop: Arc<AtomicBool>| {
            if stop.load(Relaxed) { Err("the matrix was refused") } else { Ok(()) }
        };
        let (stop_cpu, stop_gpu) = (stop.clone(), stop.clone());
        let accesses = (a.region.update(), diagonal.write(), info.map(Data::write));
        let task = self.begin(a.region, accesses).name("potrf");
        let task = task
            .cpu(move |(a, diagonal, info)| {
                check_stop(stop_cpu)?;
                let mut a = output(a, transposed);
                let found = T::potrf(a.rb_mut()).map_or_else(|col| col as i32 + 1, |()| 0);
                diagonal.iter_mut().enumerate().for_each(|(i, x)| *x = a[(i, i)]);
                match info {
                    Some(info) => info[0] = found,
                    None if found != 0 => return Err(failed(found)),
                    None => {}
                }
                Ok(())
            })
            .gpu(move |gpu, (a, diagonal, info)| {
                check_stop(stop_gpu)?;
                let info = info.map_or_else(|| gpu.status(failed), Ok)?;
                cuda::potrf(gpu, !transposed, &a, info)?;
                cuda::diagonal(gpu, a.view(), diagonal)
            });
        Ok(task.submit()?)
    }
}

/// The parameters of an operation on the stored `b`.
fn triangular(lower: bool, alpha: c64, a: Form, b: Form) -> Trsm {
    Trsm {
        shape: Triangular { lower, unit: false },
        alpha: if b.conjugated { alpha.conj() } else { alpha },
        a: a.after(Form { transposed: false, ..b }),
        tb: b.transposed,
    }
}
