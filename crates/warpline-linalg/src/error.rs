//! Why a computation failed.

use crate::{Result, TooLarge, c64};

/// Why a computation failed. Fields count rows and columns from 0, and messages from 1.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message says what its fields are")]
pub enum Error {
    #[error("the matrix is {rows} x {cols}, not square")]
    NotSquare { rows: usize, cols: usize },

    #[error("shapes do not match: {what} is {} x {}, and must be {} x {}", given.0, given.1, expected.0, expected.1)]
    #[non_exhaustive]
    Mismatch { what: &'static str, given: (usize, usize), expected: (usize, usize) },

    #[error("the matrix holds {value} at row {}, column {}", row + 1, col + 1)]
    NotFinite { row: usize, col: usize, value: f64 },

    #[error("the matrix is not symmetric: it holds {below:?} at row {}, column {}, but {above:?} at row {1}, column {0}", row + 1, col + 1)]
    NotSymmetric { row: usize, col: usize, below: f64, above: f64 },

    #[error("the matrix is not Hermitian: {}", not_hermitian((*row, *col), below, above))]
    NotHermitian { row: usize, col: usize, below: c64, above: c64 },

    #[error("the matrix is not positive definite at column {}", col + 1)]
    NotPositiveDefinite { col: usize },

    #[error(
        "the matrix is not symmetric: its triangles differ little, but enough to change a solution by up to {change:.0e} times its size"
    )]
    #[non_exhaustive]
    Asymmetry { change: f64 },

    #[error(
        "the matrix is singular to working precision: its reciprocal condition number is {}", if *rcond == 0.0 { "0".into() } else { format!("{rcond:.1e}") }
    )]
    #[non_exhaustive]
    Singular { rcond: f64 },

    #[error(
        "the matrix cannot be factored stably: with partial pivoting, by rows or by columns, its elements grow by a factor of {growth:.0e}"
    )]
    #[non_exhaustive]
    Unstable { growth: f64 },

    #[error("the iteration did not converge")]
    NoConvergence,

    #[error("matrix {} of the stack: {cause}", index + 1)]
    InStack { index: usize, cause: Box<Error> },

    #[error("stacks of {} and of {} matrices cannot be used together", counts.0, counts.1)]
    #[non_exhaustive]
    Counts { counts: (usize, usize) },

    #[error("{lines} rows or columns do not make {count} matrices of one shape")]
    #[non_exhaustive]
    Uneven { lines: usize, count: usize },

    #[error("the result overflows its element type")]
    Overflow,

    #[error("{what} is too small for f32")]
    #[non_exhaustive]
    Underflow { what: &'static str },

    #[error("the product of these integers may reach 2^53, from where f64 rounds them")]
    Inexact,

    #[error("tiles of {} and of {} cannot be used together", sizes.0, sizes.1)]
    #[non_exhaustive]
    TileSizes { sizes: (usize, usize) },

    #[error("tiles of {size} are too small for a {rows} x {cols} matrix: the least is {least}")]
    #[non_exhaustive]
    TilesTooSmall { size: usize, rows: usize, cols: usize, least: usize },

    #[error("the matrix that is written is also an input")]
    Aliased,

    #[error(transparent)]
    TooLarge(#[from] TooLarge),

    #[error(transparent)]
    Runtime(warpline::Error),
}

impl From<warpline::Error> for Error {
    /// Unwraps this crate's own error from a failed task.
    fn from(error: warpline::Error) -> Self {
        let own = match &error {
            warpline::Error::Task(task) => task.downcast_ref().cloned(),

            _ => None,
        };
        own.unwrap_or(Self::Runtime(error))
    }
}

fn not_hermitian((row, col): (usize, usize), below: &c64, above: &c64) -> String {
    let ([below, above], row, col) =
        ([below, above].map(|it| format!("{:?}{:+?}j", it.re, it.im)), row + 1, col + 1);
    match row == col {
        true => format!("it holds {below} on its diagonal, in row {row}"),
        false => format!(
            "it holds {below} at row {row}, column {col}, but {above} at row {col}, column {row}"
        ),
    }
}

pub(crate) fn check_shape(
    what: &'static str,
    given: (usize, usize),
    expected: (usize, usize),
) -> Result<()> {
    if given == expected { Ok(()) } else { Err(Error::Mismatch { what, given, expected }) }
}

pub(crate) fn check_square((rows, cols): (usize, usize)) -> Result<()> {
    if rows == cols { Ok(()) } else { Err(Error::NotSquare { rows, cols }) }
}
