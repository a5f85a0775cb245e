//! Tiled dense linear algebra on the Warpline runtime.
//!
//! [`Solver`], [`matmul`], [`lstsq`], [`qr`], [`eigh`] and [`svd`] take matrices in host memory and do a
//! whole job:
//!
//! ```
//! use warpline::Runtime;
//! use warpline_linalg::{DenseRef, Layout, Solver};
//!
//! let rt = Runtime::new()?;
//! let a = DenseRef::new(&[4.0, 2.0, 2.0, 5.0], 2, 2, Layout::RowMajor)?;
//! let b = DenseRef::new(&[8.0, 12.0], 2, 1, Layout::RowMajor)?;
//! let solution = Solver::new().solve(&rt, a, b)?;
//! assert_eq!(solution.x.as_slice(), [1.0, 2.0]);
//! assert_eq!(solution.logdet, 16f64.ln());
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! A [`Stack`] does the same for many matrices at once, and for those in a device's memory.
//!
//! Below them, a [`Matrix`] is a grid of the runtime's regions. [`gemm`], [`solve_triangular`],
//! [`Cholesky`] and [`Lu`] submit tasks on its tiles, which mix freely with the user's own, and leave their
//! results where they were computed. Tiles go to faer on the CPU, and to cuBLAS and cuSOLVER on a
//! GPU. Elements are [real or complex](Scalar). For matrices that are
//! distributed over several machines, see [`dealt`].

// The large generic functions are `#[inline(never)]`: other crates then link to this crate's
// instances of them, and do not compile their own.

mod condition;
pub mod dealt;
mod dense;
mod distribution;
mod error;
mod factor;
pub mod file;
mod kernels;
mod matrix;
mod memory;
mod norms;
mod product;
mod random;
mod refine;
mod scalar;
mod schedule;
mod simd;
mod solver;
mod spectral;
mod stack;
mod tiling;
mod triangular;
mod widen;

pub use dense::{Dense, DenseMut, DenseRef, Layout, ShapeError};
pub use error::Error;
pub use factor::cholesky::{Cholesky, CholeskyOptions};
pub use factor::lu::Lu;
pub use factor::lu::small::solve_small;
pub use factor::qr::{LeastSquares, Qr, lstsq, plan_lstsq, qr};
pub use factor::{Method, Op};
pub use matrix::{Matrix, Tile};
pub use memory::TooLarge;
pub use product::{check_exact_product, gemm, matmul, plan_matmul};
pub use random::random_spd;
pub use refine::Fallback;
pub use scalar::{Real, Scalar, c32, c64};
pub use solver::{Assume, Double, Solution, Solver};
pub use spectral::{Eigh, Svd, eigh, eigvalsh, plan_spectrum, rank, svd, svdvals};
pub use stack::Stack;
pub use tiling::Tiling;
pub use triangular::{Triangle, solve_triangular};

/// The result of this crate's computations.
pub type Result<T, E = Error> = std::result::Result<T, E>;
