//! Whether `f64` holds a product of integers exactly.

use warpline::Reduction;

use crate::dealt::{column_max_abs, fold_rows};
use crate::norms::EXACT_INTEGER_LIMIT;
use crate::{Error, Matrix, Real, Result};

/// Fails unless no sum in the product of these matrices of integers can be rounded in `f64`, in
/// whatever order it is formed. They may be [distributed](crate::dealt).
///
/// ```
/// use warpline::{Place, Runtime};
/// use warpline_linalg::{Dense, Layout, Matrix, Tiling, check_exact_product};
///
/// let large = Dense::new(vec![1e9], 1, 1, Layout::RowMajor)?;
/// let large = Matrix::from_dense(&Runtime::new()?, large, Tiling::new(64, Place::Cpu))?;
/// assert!(check_exact_product(&large, &large).is_err());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn check_exact_product<T: Real>(a: &Matrix<'_, T>, b: &Matrix<'_, T>) -> Result<()> {
    crate::error::check_shape("the second factor", b.shape(), (a.cols(), b.cols()))?;
    let largest = column_max_abs(&b.t())?;
    let sums =
        fold_rows(a, Reduction::sum(), |sum, col, value| sum + value.magnitude() * largest[col])?;
    if sums.iter().all(|&sum| sum < EXACT_INTEGER_LIMIT) { Ok(()) } else { Err(Error::Inexact) }
}
