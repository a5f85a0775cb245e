//! The result of a solve.

use crate::refine::Refined;
use crate::{Cholesky, Dense, Fallback, Lu, Method, Scalar, Tiling};

/// What a [`Solver`](crate::Solver) found. Its matrices are in host memory, unless they are
/// [distributed](crate::dealt::solve).
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Solution<T, M = Dense<T>> {
    /// `X`, in the layout of `B`.
    pub x: M,
    /// The factorisation that gave it.
    pub method: Method,
    /// The determinant of `A` divided by its magnitude: 1 or -1 for a real matrix.
    pub sign: T,
    /// The natural logarithm of the magnitude of that determinant.
    pub logdet: f64,
    /// A power of ten that estimates the error of `logdet`, and of the angle of a complex `sign`, where
    /// that is more than rounding: if mixed precision was used, or if Cholesky was and the triangles of `A`
    /// differ by enough to change it.
    pub logdet_error: Option<f64>,
    /// The estimate of [`Cholesky::rcond`] or [`Lu::rcond`].
    pub rcond: f64,
    /// The steps of refinement that mixed precision took, also if it fell back after them.
    pub refinement_steps: usize,
    /// Why mixed precision was asked for and not used.
    pub fallback: Option<Fallback>,
    /// The lower Cholesky factor, if it was asked for.
    pub factor: Option<M>,
    /// The tiles and the place that were used.
    pub tiling: Tiling,
}

impl<T: Scalar, M> Solution<T, M> {
    fn new(x: M, method: Method, (sign, logdet): (T, f64), rcond: f64, tiling: Tiling) -> Self {
        let (logdet_error, refinement_steps, fallback, factor) = (None, 0, None, None);
        Self {
            x,
            method,
            sign,
            logdet,
            logdet_error,
            rcond,
            refinement_steps,
            fallback,
            factor,
            tiling,
        }
    }

    pub(crate) fn by_cholesky(x: M, cholesky: &Cholesky<'_, T>) -> Self {
        let (lower, determinant) = (cholesky.lower(), (T::from_f64(1.0), cholesky.logdet));
        let logdet_error = cholesky.change.logdet_error(lower.rows());
        Self {
            logdet_error,
            ..Self::new(x, Method::Cholesky, determinant, cholesky.rcond(), lower.tiling())
        }
    }

    pub(crate) fn by_lu(x: M, lu: &Lu<T>) -> Self {
        Self::new(x, Method::Lu, (lu.sign(), lu.logdet()), lu.rcond(), lu.tiling())
    }
}

impl<T: Scalar> Solution<T> {
    pub(super) fn refined(
        refined: Refined<T>,
        method: Method,
        refinement_steps: usize,
        tiling: Tiling,
    ) -> Self {
        let Refined { x, sign, logdet, logdet_error, rcond } = refined;
        Self {
            logdet_error: Some(logdet_error),
            refinement_steps,
            ..Self::new(x, method, (sign, logdet), rcond, tiling)
        }
    }
}
