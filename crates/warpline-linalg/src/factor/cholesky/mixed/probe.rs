//! Measuring how far `M = L Lᵀ` is from the scaled matrix `A`.
//!
//! A small residual for the user's right-hand sides says little of that: a singular matrix has one
//! if they lie in its range. So a random right-hand side `g` is refined beside them.
//!
//! - Conjugate gradients cannot shrink the part of `g` along a direction in which `A` is not
//!   positive. So if `g`'s residual vanishes, `A` is positive definite, but for a chance of about
//!   [`RESIDUAL`].
//! - `ln det A − ln det M` is the trace of `F = A M⁻¹ − I`, to first order. `gᵀF g` estimates that,
//!   with a standard deviation of at most `√2 ‖F‖`, and `‖F g‖` estimates `‖F‖`.
//! - A few large eigenvalues of `F` may hide from one `g`, but not from the whole iteration. Its
//!   coefficients make the tridiagonal matrix `T` of Lanczos, whose eigenvalues approach the
//!   outermost of `I + F`.

/// The norm to which the residual of `g` is reduced. The elements of `g` have a variance of 1.
pub(super) const RESIDUAL: f64 = 1e-5;
/// Beyond this `|ln det T|`, the matrix may be singular for all that the factor shows.
pub(super) const MAX_DISTORTION: f64 = 7.0;
/// How many times `‖F‖` the error is taken to be.
const MARGIN: f64 = 4.0;

#[derive(Default)]
pub(super) struct Probe {
    /// `gᵀF g` and `‖F g‖`
    trace: f64,
    norm: f64,
    /// `‖T − I‖²` and `ln det T`
    squares: f64,
    distortion: f64,
    last_step_length: Option<f64>,
}

impl Probe {
    /// Takes `g` and `A M⁻¹ g`.
    pub fn begin(&mut self, g: &[f64], image: &[f64]) {
        let errors = || g.iter().zip(image).map(|(g, image)| (g, image - g));
        self.trace = errors().map(|(g, error)| g * error).sum();
        self.norm = errors().map(|(_, error)| error * error).sum::<f64>().sqrt();
    }

    /// Takes a step's length, and the ratio of its `rᵀM⁻¹r` to that of the step before.
    pub fn record_step(&mut self, step_length: f64, ratio: f64) {
        let (carried, off_diagonal) =
            self.last_step_length.map_or((0.0, 0.0), |last| (ratio / last, ratio / (last * last)));
        self.squares += (1.0 / step_length + carried - 1.0).powi(2) + 2.0 * off_diagonal;
        self.distortion -= step_length.ln();
        self.last_step_length = Some(step_length);
    }

    pub fn factor_is_close(&self) -> bool {
        self.distortion.abs() <= MAX_DISTORTION
    }

    /// Rounds `ln det M` of `n` rows to the digits that it shares with `ln det A`. Also returns a
    /// unit of the last digit kept, of which half covers the error and half the rounding.
    pub fn round(&self, logdet: f64, n: usize) -> (f64, f64) {
        let error = self.trace.abs()
            + MARGIN * self.norm.max(self.squares.sqrt())
            + self.distortion.abs()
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
