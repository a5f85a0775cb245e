//! What the commands do with matrices, whether one process holds them or several ranks do.

use std::time::Duration;

use warpline::Runtime;
use warpline_linalg::dealt::Deal;
use warpline_linalg::file::DealtError;
use warpline_linalg::{Result, Solution, Solver, Tiling, Triangle};

use super::{Element, Input, Origin, Output, Source};
use crate::failure::{self, Failure};
use crate::outputs::Outputs;

pub type Shape = (usize, usize);

/// How a system is to be solved.
#[derive(Clone, Copy)]
pub struct Strategy {
    pub solver: Solver,
    pub is_mixed: bool,
}

pub struct Solved<T, M> {
    pub solution: Solution<T, M>,
    /// The system's matrix, as it was before.
    pub a: M,
    /// Without any time spent on files.
    pub time: Duration,
}

/// The place of one job's matrices. All ranks make the same calls.
pub trait Storage<T: Element>: Sized {
    type Matrix;

    /// Checks, before anything is read, that these shapes make a system and that it fits in memory.
    fn for_system(
        rt: &Runtime,
        solver: Solver,
        shapes: [Shape; 2],
        tile: Option<usize>,
    ) -> Result<Self>;

    /// The same for a product.
    fn for_product(rt: &Runtime, shapes: [Shape; 2], tile: Option<usize>) -> Result<Self>;

    /// `deal` says how ranks share the tiles.
    fn load(&self, source: Source, deal: Deal) -> Result<Self::Matrix, DealtError>;

    /// A matrix of one column.
    fn vector(&self, values: Vec<T>) -> Result<Self::Matrix>;

    fn check_finite(&self, a: &Self::Matrix) -> Result<()>;

    fn row_sums(&self, a: &Self::Matrix) -> Result<Self::Matrix>;

    /// Solves for `b`, or without it for the identity. `origin` is that of `a`.
    fn solve(
        &self,
        strategy: Strategy,
        a: Self::Matrix,
        origin: Origin<'_>,
        b: Option<&Self::Matrix>,
    ) -> Result<Solved<T, Self::Matrix>, DealtError>;

    /// `‖A X − B‖ / (‖A‖ ‖X‖)`.
    fn residual(&self, a: Self::Matrix, x: &Self::Matrix, b: Self::Matrix) -> Result<f64>;

    fn check_exact_product(&self, a: &Self::Matrix, b: &Self::Matrix) -> Result<()>;

    /// The tiles for the product of an `m` x `k` matrix and a `k` x `n` one.
    fn product_tiling(&self, m: usize, n: usize, k: usize) -> Tiling;

    /// Returns once the product is in host memory. The tiles must have the size of
    /// [`product_tiling`](Self::product_tiling).
    fn multiply(&self, a: &Self::Matrix, b: &Self::Matrix, tiling: Tiling) -> Result<Self::Matrix>;

    /// A failure of the file is kept in `outputs`. Of a factor, only its `triangle` counts.
    fn write(
        &self,
        outputs: &mut Outputs,
        output: Output,
        matrix: &Self::Matrix,
        triangle: Option<Triangle>,
    ) -> failure::Result<()>;

    /// Loads a file that must hold no NaN or infinity.
    fn read_finite(&self, input: Input) -> failure::Result<Self::Matrix> {
        let name = input.name.clone();
        let about = Failure::about(&name);
        let matrix = self.load(input.into(), Deal::Cyclic).map_err(Failure::of_file_or(&about))?;
        self.check_finite(&matrix).map(|()| matrix).map_err(about)
    }
}
