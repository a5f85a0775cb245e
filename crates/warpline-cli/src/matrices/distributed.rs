//! Matrices whose tiles are distributed over the ranks.

use std::time::{Duration, Instant};

use warpline::{Place, Runtime};
use warpline_linalg::dealt::{self, Deal};
use warpline_linalg::file::{DealtError, stage_dealt};
use warpline_linalg::{Error, Fallback, Layout, Matrix, Result, Solver, Tiling, Triangle, gemm};

use super::{Element, Origin, Output, Shape, Solved, Source, Storage, Strategy};
use crate::failure::{self, Failure, name};
use crate::outputs::Outputs;

pub struct Distributed {
    rt: Runtime,
    tiling: Tiling,
}

impl<T: Element> Storage<T> for Distributed {
    type Matrix = Matrix<'static, T>;

    fn for_system(
        rt: &Runtime,
        _: Solver,
        [a, b]: [Shape; 2],
        tile: Option<usize>,
    ) -> Result<Self> {
        Ok(Self { rt: rt.clone(), tiling: dealt::plan_solve::<T>(rt, a, b, tile)? })
    }

    fn for_product(rt: &Runtime, [a, b]: [Shape; 2], tile: Option<usize>) -> Result<Self> {
        Ok(Self { rt: rt.clone(), tiling: dealt::plan_product::<T>(rt, a, b, tile)? })
    }

    fn load(&self, source: Source, deal: Deal) -> Result<Self::Matrix, DealtError> {
        match source {
            Source::File(input) => input.reader.read_dealt(&self.rt, self.tiling, deal),
            Source::Random(n) => Ok(dealt::random_spd(&self.rt, n, 0, self.tiling)?),
        }
    }

    fn vector(&self, values: Vec<T>) -> Result<Self::Matrix> {
        let (rt, shape) = (&self.rt, (values.len(), 1));
        let vector = dealt::zeros(rt, shape, Layout::ColumnMajor, self.tiling, Deal::Cyclic)?;
        for (tile, values) in vector.tiles().zip(values.chunks(self.tiling.size).map(Vec::from)) {
            let task = rt.task(tile.region.write()).name("vector").place(Place::Cpu);
            task.cpu(move |mut tile| tile.col_mut(0).copy_from_slice(&values)).submit()?;
        }
        Ok(vector)
    }

    fn check_finite(&self, a: &Self::Matrix) -> Result<()> {
        dealt::check_finite(a)
    }

    fn row_sums(&self, a: &Self::Matrix) -> Result<Self::Matrix> {
        dealt::row_sums(a)
    }

    /// The solver takes `a`, so that a rank holds little more than its share of the factors. It is loaded
    /// again afterwards, and also for LU if Cholesky has overwritten it.
    fn solve(
        &self,
        Strategy { solver, is_mixed }: Strategy,
        a: Self::Matrix,
        origin: Origin<'_>,
        b: Option<&Self::Matrix>,
    ) -> Result<Solved<T, Self::Matrix>, DealtError> {
        let reload = |storage: &Self| Storage::<T>::load(storage, origin.open()?, Deal::Symmetric);
        self.rt.barrier().map_err(Error::from)?;
        let (began, mut loading, mut a) = (Instant::now(), Duration::ZERO, Some(a));
        let mut load = || {
            let began = Instant::now();
            a.take().map_or_else(|| reload(self), Ok).inspect(|_| loading += began.elapsed())
        };
        let mut solution = match b {
            Some(b) => dealt::solve(solver, &mut load, b)?,
            None => dealt::inverse(solver, &mut load)?,
        };
        let time = began.elapsed().saturating_sub(loading);
        solution.fallback = is_mixed.then_some(Fallback::SeveralRanks);

        // Uploading all of A for the few columns of a residual would take longer than the product.
        let tiling = Tiling::new(self.tiling.size, Place::Cpu);
        Ok(Solved { solution, a: reload(&Self { rt: self.rt.clone(), tiling })?, time })
    }

    fn residual(&self, a: Self::Matrix, x: &Self::Matrix, b: Self::Matrix) -> Result<f64> {
        dealt::residual(&a, x, &b)
    }

    fn check_exact_product(&self, a: &Self::Matrix, b: &Self::Matrix) -> Result<()> {
        T::check_exact_product(a, b)
    }

    fn product_tiling(&self, _: usize, _: usize, _: usize) -> Tiling {
        self.tiling
    }

    fn multiply(&self, a: &Self::Matrix, b: &Self::Matrix, tiling: Tiling) -> Result<Self::Matrix> {
        let (rt, shape) = (&self.rt, (a.rows(), b.cols()));
        let c = dealt::zeros(rt, shape, Layout::RowMajor, tiling, Deal::Cyclic)?;
        gemm(T::from_f64(1.0), a, b, T::from_f64(0.0), &c)?;
        for tile in c.tiles() {
            rt.task(tile.region.read()).name("fetch").cpu(|_| ()).submit()?;
        }
        rt.barrier()?;
        Ok(c)
    }

    fn write(
        &self,
        outputs: &mut Outputs,
        Output { path, writer }: Output,
        matrix: &Self::Matrix,
        triangle: Option<Triangle>,
    ) -> failure::Result<()> {
        let mut job = Ok(());
        let staged = outputs.attempt(|| match stage_dealt(writer, matrix, triangle) {
            Ok(staged) => Ok(staged),
            Err(DealtError::File(error)) => Err(error.into()),
            Err(DealtError::Tiles(error)) => {
                job = Err(Failure::about(&name(&path))(error));
                Ok(None)
            }
        });
        if let Some(staged) = staged.flatten() {
            outputs.write(|| Ok(staged.commit().map(|()| path)?));
        }
        job
    }
}
