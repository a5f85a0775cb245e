//! The effect on a solution of the difference between a matrix's two triangles.
//!
//! The factor is that of the mean of the two, or of the lower one if it is made in place. A difference that
//! is as small as rounding can still change a solution, by up to its norm times that of the inverse. A solver that has the whole matrix
//! then refines the solution against it. A factor can only refuse, so the change is measured first.

use super::substitute;
use crate::condition::{Condition, StopWhen, random_vector};
use crate::norms::norm2;
use crate::scalar::Arithmetic;
use crate::{Cholesky, Dense, DenseRef, Error, Layout, Matrix, Result, Scalar, Solver};

/// Differences of this many ε in every element are no worse than the factorisation's own rounding.
const FACTORISATION_ROUNDING: f64 = 4.0;
/// Refinement ends at a correction of this many ε times the condition number.
const CORRECTION_TOLERANCE: f64 = 16.0;

/// A factor may ignore a change of this much, which a condition number of 1e10 leaves anyway.
const IGNORED_CHANGE: f64 = 1e-6;

/// The steps of the power iteration that measures a change.
const POWER_STEPS: usize = 3;

/// The difference between the triangles of the equilibrated matrix.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Asymmetry {
    /// Its Frobenius norm.
    pub norm: f64,
    /// The ε of the input's type. One that is larger than `f32`'s counts as `f32`'s.
    pub epsilon: f64,
}

/// How much of a solution an [`Asymmetry`] can change.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Perturbation {
    /// A bound or a measurement, relative to the solution's size.
    bound: f64,
    epsilon: f64,
}

impl Asymmetry {
    pub fn stop_when<T: Scalar>(self, n: usize) -> StopWhen {
        if self.is_within_rounding::<T>(n, 1.0) {
            StopWhen::SingularityKnown
        } else {
            StopWhen::Converged
        }
    }

    pub fn change<T: Scalar>(self, n: usize, condition: Condition) -> Perturbation {
        let norm = if self.is_within_rounding::<T>(n, condition.norm) { 0.0 } else { self.norm };
        let bound = if norm == 0.0 { 0.0 } else { norm * condition.inverse_norm };
        Perturbation { bound, epsilon: self.epsilon.min(f32::EPSILON.into()) }
    }

    /// Whether the difference is no larger than the factorisation's own rounding. With a unit
    /// diagonal, `√(n norm)` bounds the Frobenius norm.
    fn is_within_rounding<T: Scalar>(self, n: usize, norm: f64) -> bool {
        self.norm <= FACTORISATION_ROUNDING * T::EPSILON * (n as f64 * norm).sqrt()
    }
}

impl Perturbation {
    /// Whether it can reach the last digit that the input has.
    pub fn needs_refinement(self) -> bool {
        self.bound > 2.0 * self.epsilon
    }

    /// The most that a factor ignores. For a short type, that is half of the input's digits.
    fn limit(self) -> f64 {
        self.epsilon.sqrt().max(IGNORED_CHANGE)
    }

    pub fn check(self) -> Result<()> {
        if self.bound > self.limit() { Err(self.error()) } else { Ok(()) }
    }

    pub fn error(self) -> Error {
        Error::Asymmetry { change: self.bound }
    }

    /// A power of ten that covers the change of the log-determinant, if that can reach the
    /// limit in each of its `n` terms.
    pub fn logdet_error(self, n: usize) -> Option<f64> {
        let error = self.bound * (n as f64).sqrt();
        (error > n as f64 * self.limit()).then(|| 10f64.powi(error.log10().ceil() as i32))
    }
}

/// A matrix with both its triangles, and the factor of their mean.
pub(crate) struct FullSystem<'a, T: 'static> {
    solver: Solver,
    a: DenseRef<'a, T>,
    cholesky: &'a Cholesky<'static, T>,
    /// The square roots of the diagonal, which scale a solution's rows in norms.
    roots: Vec<f64>,
}

impl<'a, T: Scalar> FullSystem<'a, T> {
    pub fn new(solver: Solver, a: DenseRef<'a, T>, cholesky: &'a Cholesky<'static, T>) -> Self {
        let roots = (0..a.rows).map(|i| a[(i, i)].real().sqrt()).collect();
        Self { solver, a, cholesky, roots }
    }

    /// Measures the perturbation by power iteration on `x ↦ (L Lᵀ)⁻¹ A x − x`. The bound is far too
    /// high for differences that are spread randomly.
    pub fn measure(&self) -> Result<Perturbation> {
        let zeros = Dense::zeros(self.a.rows, 1, Layout::ColumnMajor)?;
        let (mut x, mut bound) = (self.random_vector(f64::recip), 0f64);
        for _ in 0..POWER_STEPS {
            let mut error = self.correction(x.view(), zeros.view())?;
            subtract(&mut error, &x);
            let size = self.scaled_norm(&error, 0);
            bound = bound.max(size / self.scaled_norm(&x, 0));
            if bound <= self.tolerance() || size == 0.0 {
                break;
            }
            error.values.iter_mut().for_each(|value| *value = T::from_c64(value.to_c64() / size));
            x = error;
        }
        let bound =
            if bound <= self.tolerance() { 0.0 } else { bound.min(self.cholesky.change.bound) };
        Ok(Perturbation { bound, ..self.cholesky.change })
    }

    /// Iterative refinement, from the factor's solution to that for the whole matrix.
    pub fn refine(&self, x: &mut Dense<T>, b: DenseRef<'_, T>) -> Result<()> {
        // The whole matrix may then be singular, which a `b` in its range would not show.
        if self.cholesky.change.bound > 0.5 {
            let mut probed = Dense::zeros(self.a.rows, 1, Layout::ColumnMajor)?;
            self.converge(&mut probed, self.random_vector(|root| root).view())?;
        }
        self.converge(x, b)
    }

    /// While each correction is under half of the one before, it bounds the error that is left.
    fn converge(&self, x: &mut Dense<T>, b: DenseRef<'_, T>) -> Result<()> {
        let mut last = f64::INFINITY;
        loop {
            let correction = self.correction(x.view(), b)?;
            subtract(x, &correction);
            // A column of zeros gives NaN, which `max` passes over.
            let sizes = (0..x.cols)
                .map(|col| self.scaled_norm(&correction, col) / self.scaled_norm(x, col));
            match sizes.fold(0.0, f64::max) {
                size if size <= self.tolerance() => return Ok(()),
                size if size < last / 2.0 => last = size,
                _ => return Err(self.cholesky.change.error()),
            }
        }
    }

    /// The factor's solution for `A X − B`.
    fn correction(&self, x: DenseRef<'_, T>, b: DenseRef<'_, T>) -> Result<Dense<T>> {
        let (lower, rt) = (self.cholesky.lower(), self.cholesky.lower().runtime());
        let (mut correction, ()) = self.solver.difference(rt, self.a, x, b, || ())?;
        rt.scope(|scope| {
            substitute(lower, &Matrix::borrow_mut(scope, correction.view_mut(), lower.tiling())?)
        })?;
        correction.view().check_finite().map_err(|_| Error::Overflow)?;
        Ok(correction)
    }

    /// The relative error that the solve's own rounding may leave.
    fn tolerance(&self) -> f64 {
        CORRECTION_TOLERANCE * T::EPSILON / self.cholesky.rcond()
    }

    fn scaled_norm(&self, matrix: &Dense<T>, col: usize) -> f64 {
        let scaled =
            self.roots.iter().enumerate().map(|(i, root)| matrix[(i, col)].to_c64() * root);
        norm2(&Vec::from_iter(scaled))
    }

    /// A random column, with each row multiplied by `scale` of its diagonal's square root.
    fn random_vector(&self, scale: fn(f64) -> f64) -> Dense<T> {
        let values =
            random_vector(self.a.rows).zip(&self.roots).map(|(value, &root)| value * scale(root));
        let values = values.map(T::from_f64).collect();
        Dense { values, rows: self.a.rows, cols: 1, layout: Layout::ColumnMajor }
    }
}

/// `from -= other`, for matrices of the same shape and layout.
fn subtract<T: Scalar>(from: &mut Dense<T>, other: &Dense<T>) {
    for (value, by) in from.values.iter_mut().zip(&other.values) {
        *value = *value - *by;
    }
}
