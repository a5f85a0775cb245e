//! The result of an attempt in mixed precision.

use std::fmt;

use crate::{Dense, Result};

/// Why [`Solver::solve_mixed`](crate::Solver::solve_mixed) solved in `f64` after all.
///
/// ```
/// use warpline_linalg::{DenseRef, Fallback, Layout, Solver};
///
/// // In `f32`, the two rows are the same.
/// let a = DenseRef::new(&[1.0, 1.0, 1.0, 1.0 + 1e-12], 2, 2, Layout::RowMajor)?;
/// let b = DenseRef::new(&[1.0, 1.0], 2, 1, Layout::RowMajor)?;
/// let solution = Solver::new().solve_mixed(&warpline::Runtime::new()?, a, b)?;
/// assert_eq!(solution.fallback, Some(Fallback::Breakdown { col: 1 }));
/// assert_eq!(solution.x.as_slice(), [1.0, 0.0]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Fallback {
    /// A pivot of the `f32` factorisation was not positive.
    Breakdown {
        /// Its column, from 0.
        col: usize,
    },
    /// The `f32` factor was too far from the matrix for the refinement to reach its residual.
    Stalled,
    /// The matrix is too near to singular for an `f32` factor to tell.
    IllConditioned,
    /// The matrix's two triangles differ by enough to change the solution.
    Asymmetry,
    /// The factor was asked for, and refinement does not improve that.
    FactorWanted,
    /// The GPU's kernels need NVRTC, and none was found that supports it.
    NoCompiler,
    /// The matrix is [distributed](crate::dealt) over ranks, where there is no refinement.
    SeveralRanks,
    /// The matrix is complex, and Cholesky was asked for. Only LU refines complex solutions.
    ComplexCholesky,
}

impl fmt::Display for Fallback {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Breakdown { col } => {
                write!(f, "the f32 factorisation broke down at column {}", col + 1)
            }
            Self::Stalled => f.write_str("the refinement stalled"),
            Self::IllConditioned => f.write_str("the matrix is nearly singular"),
            Self::Asymmetry => f.write_str("the matrix's two triangles differ"),
            Self::FactorWanted => f.write_str("the factor was asked for, which cannot be refined"),
            Self::NoCompiler => f.write_str("mixed precision on a GPU needs NVRTC"),
            Self::SeveralRanks => f.write_str("mixed precision does not work across ranks"),
            Self::ComplexCholesky => {
                f.write_str("mixed precision solves complex systems only by LU")
            }
        }
    }
}

/// How mixed precision did on a system.
pub(crate) struct Attempt<R> {
    pub steps: usize,
    pub result: Result<R, Fallback>,
}

pub(crate) struct Refined<T> {
    pub x: Dense<T>,
    pub sign: T,
    pub logdet: f64,
    pub logdet_error: f64,
    pub rcond: f64,
}

impl<R> Attempt<R> {
    /// Goes on from a success.
    pub fn and_then<S>(
        self,
        next: impl FnOnce(R) -> Result<Result<S, Fallback>>,
    ) -> Result<Attempt<S>> {
        Ok(Attempt {
            steps: self.steps,
            result: self.result.map_or_else(|why| Ok(Err(why)), next)?,
        })
    }
}

impl<R> From<Fallback> for Attempt<R> {
    fn from(reason: Fallback) -> Self {
        Self { steps: 0, result: Err(reason) }
    }
}
