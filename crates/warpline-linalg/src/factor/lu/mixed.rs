//! Factoring in single precision, and refining the solution.
//!
//! Devices with room for it keep the scaled matrix in double precision, for the products. Otherwise each block
//! column passes through a spare one, and the products read the user's matrix on the host.

use warpline::{Place, Region, Runtime};

use super::condition::Probe;
use super::equilibrate::{Attempts, Feed, Pass, Scaled};
use super::kernels::narrow;
use super::panels::{MAX_WIDTH, Panels};
use crate::condition::{min_rcond, random_vector};
use crate::kernels::{Operand, TileTasks};
use crate::refine::{self, Attempt, ConjugateResiduals, Fallback, Refined, Scaling, System};
use crate::scalar::Arithmetic;
use crate::{Dense, DenseRef, Error, Layout, Matrix, Result, Scalar, Tiling, gemm};

/// Up to this many vectors are solved one by one, which cuBLAS does faster than all at once.
const FEW_VECTORS: usize = 4;

/// `T` has double precision, and the matrix is not empty.
pub(crate) fn attempt<T: Scalar>(
    rt: &Runtime,
    (a, b): (DenseRef<'_, T>, DenseRef<'_, T>),
    tiling: Tiling,
) -> Result<Attempt<Refined<T>>> {
    let (n, tiling) = (a.rows, tiling.or_size(Some(tiling.size.clamp(1, MAX_WIDTH))));
    refine::check_fits::<T, ConjugateResiduals<T>>(b)?;
    rt.scope(|scope| {
        let feed = Narrowing::new(Matrix::borrow(scope, a, tiling.or_size(Some(n)))?, tiling)?;
        let mut attempts = Attempts::new(&feed, rt, (n, tiling), false, feed.a.form());
        let mut attempt = attempts.next()?;
        if feed.is_resident {
            attempt.panels.invert_diagonal()?;
        }
        let (found, panels, scaled) = (attempt.determinant()?, &attempt.panels, &attempt.scaled);
        if found.min_scaled_pivot == 0.0 {
            return Ok(Fallback::IllConditioned.into());
        } else if !found.is_stable(n) {
            return Ok(Fallback::Stalled.into());
        }
        let scaling = scaling(scaled, attempts.log2_norm);
        let system =
            LuSystem { a, feed: &feed, panels, transposed: scaled.form.transposed, scaling };
        refine::solve::<T, ConjugateResiduals<T>>(&system, b, None)?.and_then(|converged| {
            let vector = random_vector(n).flat_map(|value| T::parts_of(value.into())).collect();
            let image = converged
                .probed
                .iter()
                .flat_map(|value| T::parts_of(value.to_c64().conj()))
                .collect();
            let probe = Probe { panels, transposed: system.transposed };
            let rcond = probe.rcond((vector, image), scaled.norm, &found, min_rcond::<T>())?;
            let (logdet, logdet_error) = converged.probe.round(found.log, n);
            let refined = Refined {
                x: converged.x,
                sign: T::from_c64(found.sign),
                logdet,
                logdet_error,
                rcond,
            };
            Ok(refine::check_condition(rcond).map(|()| refined))
        })
    })
}

fn scaling(scaled: &Scaled, log2_norm: f64) -> Scaling {
    let [mut rows, mut cols] = scaled.scales.clone();
    if scaled.form.transposed {
        std::mem::swap(&mut rows, &mut cols);
    }
    let least = [&rows, &cols].map(|scales| scales.iter().copied().fold(f64::INFINITY, f64::min));
    let unscaled_norm = (log2_norm + least[0].log2() + least[1].log2()).exp2();
    Scaling { rows, cols, least, scaled_norm: scaled.frobenius_norm, unscaled_norm }
}

/// The matrix, and the block columns of double precision that it passes through.
struct Narrowing<'a, T: 'static> {
    a: Matrix<'a, T>,
    blocks: Vec<Region<'static, T>>,
    is_resident: bool,
    is_on_cuda: bool,
}

impl<'a, T: Scalar> Narrowing<'a, T> {
    fn new(a: Matrix<'a, T>, tiling: Tiling) -> Result<Self> {
        let (rt, n, count, owners) =
            (a.runtime(), a.rows(), tiling.count(a.rows()), tiling.spread.max(1));
        // The factors and their halves take as much as the matrix. Two columns stand for the inverses, and some are
        // on their way.
        let is_resident = tiling.place != Place::Cpu
            && count.div_ceil(owners) + count + 6 < tiling.columns_that_fit::<T>(rt, n);
        let spares =
            if tiling.place == Place::Cpu { rt.threads().min(count / 2).max(1) } else { owners };
        let mut blocks: Vec<Region<'static, T>> = Vec::new();
        for (j, width) in
            (0..n).step_by(tiling.size).map(|first| tiling.size.min(n - first)).enumerate()
        {
            let spare = j.checked_sub(spares).filter(|_| !is_resident && width == tiling.size);
            blocks.push(spare.map_or_else(
                || rt.zeros_region(n, width),
                |earlier| Ok(blocks[earlier].clone()),
            )?);
        }
        let is_on_cuda = tiling.devices(rt).all(|device| device.is_cuda());
        Ok(Self { a, blocks, is_resident, is_on_cuda })
    }
}

impl<T: Scalar> Feed<T::Single> for Narrowing<'_, T> {
    fn load(
        &self,
        pass: &Pass,
        j: usize,
        tasks: TileTasks,
        panel: &Region<'static, T::Single>,
    ) -> Result<()> {
        pass.load(&self.a, j, tasks, &self.blocks[j])?;
        narrow(tasks, &self.blocks[j], panel)
    }

    fn not_finite(&self) -> Error {
        self.a.not_finite()
    }

    fn splits(&self) -> bool {
        !T::IS_COMPLEX && self.is_resident && self.is_on_cuda
    }
}

struct LuSystem<'s, 'a, T: Scalar> {
    a: DenseRef<'s, T>,
    feed: &'s Narrowing<'a, T>,
    panels: &'s Panels<T::Single>,
    transposed: bool,
    scaling: Scaling,
}

impl<T: Scalar> LuSystem<'_, '_, T> {
    fn fetch<U: Scalar>(&self, regions: &[Region<'_, U>]) -> Result<Dense<U>> {
        let values =
            self.panels.rt.host(Vec::from_iter(regions.iter().map(Region::read)), |views| {
                Vec::from_iter(views.into_iter().flat_map(|view| view.columns())).concat()
            })?;
        Ok(Dense {
            rows: self.panels.n,
            cols: values.len() / self.panels.n,
            values,
            layout: Layout::ColumnMajor,
        })
    }

    fn multiply_on_host(&self, x: DenseRef<'_, T>) -> Result<Dense<T>> {
        let (tiling, mut y) = (
            Tiling::new(self.panels.tiling.size, Place::Cpu),
            Dense::zeros(x.rows, x.cols, x.layout)?,
        );
        self.panels.rt.scope(|scope| {
            let (a, x) =
                (Matrix::borrow(scope, self.a, tiling)?, Matrix::borrow(scope, x, tiling)?);
            gemm(
                T::from_f64(1.0),
                &a,
                &x,
                T::zeroed(),
                &Matrix::borrow_mut(scope, y.view_mut(), tiling)?,
            )
        })?;
        Ok(y)
    }
}

impl<T: Scalar> System<T> for LuSystem<'_, '_, T> {
    fn scaling(&self) -> &Scaling {
        &self.scaling
    }

    fn substitute(&self, vectors: Dense<T::Single>) -> Result<Dense<T::Single>> {
        let (n, width) = (vectors.rows, if vectors.cols <= FEW_VECTORS { 1 } else { vectors.cols });
        let blocks = vectors
            .values
            .chunks(n * width)
            .map(|values| self.panels.rt.region(values.to_vec(), n, width));
        let blocks = blocks.collect::<Result<Vec<_>, _>>()?;
        self.panels.solve_few(self.transposed, &blocks)?;
        self.fetch(&blocks)
    }

    fn multiply(&self, mut vectors: Dense<T>) -> Result<Dense<T>> {
        if !self.feed.is_resident {
            return self.multiply_on_host(vectors.view());
        }
        let unscale = |vectors: &mut Dense<T>, scales: &[f64]| {
            let pairs = vectors.values.iter_mut().zip(scales.iter().cycle());
            pairs.for_each(|(value, scale)| *value = value.times(scale.recip()));
        };
        unscale(&mut vectors, &self.scaling.cols);
        let (panels, Dense { values, rows, cols, .. }) = (self.panels, vectors);
        let x = panels.rt.region(values, rows, cols)?;
        let y = panels.rt.zeros_region(x.rows(), x.cols())?;
        let parts = if self.transposed { &y } else { &x }.tiles(panels.tiling.size, x.cols())?;
        for (j, (block, part)) in self.feed.blocks.iter().zip(&parts).enumerate() {
            let [block, part, x, y] = [block, part, &x, &y].map(Operand::plain);
            match self.transposed {
                true => panels.tasks(j).gemm(1.0, block.t(), x, 0.0, part)?,
                false => panels.tasks(j).gemm(1.0, block, part, f64::from(j > 0), y)?,
            }
        }

        let mut products = self.fetch(&[y])?;
        unscale(&mut products, &self.scaling.rows);
        Ok(products)
    }
}
