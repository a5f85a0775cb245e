//! Matrices in the memory of one process.

use std::time::Instant;

use warpline::{Place, Runtime};
use warpline_linalg::dealt::Deal;
use warpline_linalg::file::DealtError;
use warpline_linalg::{
    Assume, Dense, Layout, Matrix, Method, Result, Solver, Tiling, Triangle, matmul, plan_matmul,
    random_spd,
};

use super::{Element, Origin, Output, Shape, Solved, Source, Storage, Strategy};
use crate::outputs::Outputs;
use crate::{failure, progress};

pub struct Host {
    rt: Runtime,
    tile: Option<usize>,
}

impl Host {
    /// About how many tasks the solve takes by the method that is tried first, or 0 if that is unknown.
    fn planned_tasks<T: Element>(&self, solver: Solver, a: &Dense<T>, cols: usize) -> u64 {
        let is_lu = solver.first_method(a.view()) == Method::Lu;
        let solver = if is_lu { solver.assume(Assume::General) } else { solver };
        solver.plan::<T>(&self.rt, (a.rows(), a.cols()), (a.rows(), cols)).unwrap_or(0)
    }
}

impl<T: Element> Storage<T> for Host {
    type Matrix = Dense<T>;

    fn for_system(
        rt: &Runtime,
        solver: Solver,
        [a, b]: [Shape; 2],
        tile: Option<usize>,
    ) -> Result<Self> {
        solver.plan::<T>(rt, a, b).map(|_| Self { rt: rt.clone(), tile })
    }

    fn for_product(rt: &Runtime, [a, b]: [Shape; 2], tile: Option<usize>) -> Result<Self> {
        plan_matmul::<T>(a, b).map(|()| Self { rt: rt.clone(), tile })
    }

    fn load(&self, source: Source, _: Deal) -> Result<Dense<T>, DealtError> {
        Ok(match source {
            Source::File(input) => input.read()?,
            Source::Random(n) => {
                progress::with_task_count(&self.rt, "making A", 0, || random_spd(&self.rt, n, 0))?
            }
        })
    }

    fn vector(&self, values: Vec<T>) -> Result<Dense<T>> {
        let rows = values.len();
        Ok(Dense::new(values, rows, 1, Layout::ColumnMajor).expect("each row has a value"))
    }

    fn check_finite(&self, a: &Dense<T>) -> Result<()> {
        a.view().check_finite()
    }

    fn row_sums(&self, a: &Dense<T>) -> Result<Dense<T>> {
        a.view().row_sums()
    }

    fn solve(
        &self,
        Strategy { solver, is_mixed }: Strategy,
        a: Dense<T>,
        _: Origin<'_>,
        b: Option<&Dense<T>>,
    ) -> Result<Solved<T, Dense<T>>, DealtError> {
        let (rt, began) = (&self.rt, Instant::now());
        let planned = self.planned_tasks(solver, &a, b.map_or(a.rows(), Dense::cols));
        let solve = T::SOLVE_MIXED.filter(|_| is_mixed).unwrap_or(Solver::solve);
        let label = if b.is_some() { "solving" } else { "inverting" };
        let solution = progress::with_task_count(rt, label, planned, || match b {
            Some(b) => solve(solver, rt, a.view(), b.view()),
            None => solver.inverse(rt, a.view()),
        })?;
        Ok(Solved { solution, a, time: began.elapsed() })
    }

    fn residual(&self, a: Dense<T>, x: &Dense<T>, b: Dense<T>) -> Result<f64> {
        let (rt, solver) = (&self.rt, Solver::new().tile(self.tile));
        let residual = || solver.residual(rt, a.view(), x.view(), b.view());
        progress::with_task_count(rt, "checking", 0, residual)
    }

    fn check_exact_product(&self, a: &Dense<T>, b: &Dense<T>) -> Result<()> {
        let whole = Tiling::new(a.rows().max(a.cols()).max(b.cols()).max(1), Place::Cpu);
        self.rt.scope(|scope| {
            let a = Matrix::borrow(scope, a.view(), whole)?;
            T::check_exact_product(&a, &Matrix::borrow(scope, b.view(), whole)?)
        })
    }

    fn product_tiling(&self, m: usize, n: usize, k: usize) -> Tiling {
        Tiling::for_product::<T>(&self.rt, m, n, k).or_size(self.tile)
    }

    fn multiply(&self, a: &Dense<T>, b: &Dense<T>, tiling: Tiling) -> Result<Dense<T>> {
        let planned = [a.rows(), b.cols(), a.cols().saturating_add(tiling.size)]
            .iter()
            .fold(1, |tasks: u64, &len| tasks.saturating_mul(tiling.count(len) as u64));
        let product = || matmul(&self.rt, a.view(), b.view(), Some(tiling));
        progress::with_task_count(&self.rt, "multiplying", planned, product)
    }

    /// A factor has zeros in its other triangle already.
    fn write(
        &self,
        outputs: &mut Outputs,
        output: Output,
        matrix: &Dense<T>,
        _: Option<Triangle>,
    ) -> failure::Result<()> {
        output.write(outputs, matrix.view());
        Ok(())
    }
}
