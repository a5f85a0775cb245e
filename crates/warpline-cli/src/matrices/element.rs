//! What the library offers for only some element types.

use warpline::Runtime;
use warpline_linalg::{DenseRef, Matrix, Result, Scalar, Solution, Solver, c32, c64};

pub type Solve<T> = fn(Solver, &Runtime, DenseRef<'_, T>, DenseRef<'_, T>) -> Result<Solution<T>>;

pub trait Element: Scalar {
    /// `None` if there is no lower precision to factor in.
    const SOLVE_MIXED: Option<Solve<Self>> = None;

    /// Only `f64` promises an exact product of integers.
    fn check_exact_product(_: &Matrix<'_, Self>, _: &Matrix<'_, Self>) -> Result<()> {
        Ok(())
    }
}

impl Element for f32 {}

impl Element for c32 {}

impl Element for f64 {
    const SOLVE_MIXED: Option<Solve<Self>> = Some(Solver::solve_mixed);

    fn check_exact_product(a: &Matrix<'_, Self>, b: &Matrix<'_, Self>) -> Result<()> {
        warpline_linalg::check_exact_product(a, b)
    }
}

impl Element for c64 {
    const SOLVE_MIXED: Option<Solve<Self>> = Some(Solver::solve_mixed);
}
