//! Measuring how far the product `M` of the factors is from the scaled matrix `A`.
//!
//! A small residual for the user's right-hand sides says little of that: a singular matrix has one
//! if they lie in its range. So a random right-hand side `g` is refined beside them.
//!
//! - No step can shrink the part of `g` outside the range of `A`, and conjugate gradients cannot shrink
//!   that along a direction in which `A` is not positive. So if `g`'s residual vanishes, `A` has neither, but
//!   for a chance of about [`RESIDUAL`].
//! - `ln det A − ln det M` is the trace of `F = A M⁻¹ − I`, to first order. `gᵀF g` estimates that,
//!   with a standard deviation of at most `√2 ‖F‖`, and `‖F g‖` estimates `‖F‖`.
//! - A few large eigenvalues of `F` may hide from one `g`, but not from the whole iteration. Its
//!   coefficients make a small matrix `T`, whose eigenvalues approach the outermost of `I + F`. Its determinant
//!   is the reciprocal of the product of the steps' lengths, and shows a sign that the factors have got wrong.

use super::krylov::{Step, inner_product};
use crate::norms::norm2;
use crate::{Scalar, c64};

/// The norm to which the residual of `g` is reduced. The elements of `g` have a variance of 1.
pub(super) const RESIDUAL: f64 = 1e-5;
/// Beyond this `|ln det T|`, the matrix may be singular for all that the factor shows.
pub(super) const MAX_DISTORTION: f64 = 7.0;
/// How many times `‖F‖` the error is taken to be.
const MARGIN: f64 = 4.0;

#[derive(Default)]
pub(crate) struct Probe {
    /// `|gᵀF g|` and `‖F g‖`
    trace: f64,
    norm: f64,
    /// `‖T − I‖²`, where `T` is tridiagonal, and `ln det T`
    squares: f64,
    distortion: c64,
    last_step_length: Option<f64>,
}

impl Probe {
    /// Takes a step, and the residual before it. The first are `A M⁻¹ g` and `g`.
    pub(super) fn record<T: Scalar>(&mut self, residual: &[T], step: &Step<'_, T>) {
        if self.last_step_length.is_none() {
            let error =
                Vec::from_iter(step.image.iter().zip(residual).map(|(&image, &g)| image - g));
            (self.trace, self.norm) = (inner_product(residual, &error).norm(), norm2(&error));
        }
        if let Some(ratio) = step.ratio {
            let (carried, off_diagonal) = self
                .last_step_length
                .map_or((0.0, 0.0), |last| (ratio / last, ratio / (last * last)));
            self.squares += (1.0 / step.length.re + carried - 1.0).powi(2) + 2.0 * off_diagonal;
        }
        self.distortion -= step.length.ln();
        self.last_step_length = Some(step.length.re);
    }

    pub(super) fn factor_is_close(&self) -> bool {
        self.distortion.re.abs() <= MAX_DISTORTION && self.distortion.im.cos() > 0.0
    }

    /// Rounds `ln det M` of `n` rows to the digits that it shares with `ln det A`. Also returns a
    /// unit of the last digit kept, of which half covers the error and half the rounding.
    pub fn round(&self, logdet: f64, n: usize) -> (f64, f64) {
        let error = self.trace
            + MARGIN * self.norm.max(self.squares.sqrt())
            + self.distortion.re.abs()
            // The probe cannot see the rounding of its own substitutions.
            + n as f64 * f64::from(f32::EPSILON);
        if error == 0.0 {
            return (logdet, 0.0);
        }
        let exponent = (2.0 * error).log10().ceil() as i32;
        let power = 10f64.powi(exponent.abs());
        // Adding zero turns a negative zero into the ordinary one.
        match exponent {
            ..0 => ((logdet * power).round() / power + 0.0, 1.0 / power),
            _ => ((logdet / power).round() * power + 0.0, power),
        }
    }
}
