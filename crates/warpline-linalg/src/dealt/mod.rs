//! Matrices whose tiles are distributed over the [ranks](warpline::cluster) of a runtime.
//!
//! All ranks make the same calls, and each holds only its own tiles. [`gemm`](crate::gemm),
//! [`solve_triangular`](crate::solve_triangular), [`Cholesky`](crate::Cholesky) and [`Lu`](crate::Lu)
//! take such matrices like any others. [`Reader::read_dealt`](crate::file::Reader::read_dealt) and
//! [`stage_dealt`](crate::file::stage_dealt) move them from and to files.
//!
//! ```
//! use warpline_linalg::{Solver, dealt};
//!
//! let (rt, n) = (warpline::Runtime::new()?, 300);
//! let tiling = dealt::plan_solve::<f64>(&rt, (n, n), (n, 1), None)?;
//! let mut make_a = || dealt::random_spd::<f64>(&rt, n, 7, tiling);
//! let b = dealt::row_sums(&make_a()?)?;
//! let x = dealt::solve(Solver::new(), &mut make_a, &b)?.x;
//! assert!(x.to_dense()?.as_slice().iter().all(|x| (x - 1.0).abs() < 1e-8));
//! # Ok::<(), warpline_linalg::Error>(())
//! ```

mod constructors;
mod local;
mod plan;
mod reductions;
mod solve;

pub use constructors::{copy, random_spd, zeros};
pub(crate) use local::LocalTiles;
pub use plan::{plan_product, plan_solve};
pub use reductions::{check_finite, residual, row_sums};
pub(crate) use reductions::{column_max_abs, fold_rows};

pub use solve::{inverse, solve};

pub use crate::distribution::Deal;
