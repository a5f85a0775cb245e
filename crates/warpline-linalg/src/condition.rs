//! Estimating the condition number of a matrix from its factors.
//!
//! The matrix `Â` is the equilibrated one, so the units of rows and columns do not count. Power
//! iterations with `Â` and `Â⁻¹` bound their 2-norms from below. The first step is the *probe*, which
//! a solver takes beside its right-hand sides. Further steps follow only while a singular matrix
//! could have given the same results.

use crate::norms::{dot, norm2};
use crate::{Error, Result, Scalar};

/// A matrix is singular to working precision if its `rcond` is below this many ε. Rounding leaves
/// matrices that are exactly singular with up to about 1.3.
const SINGULAR: f64 = 4.0;
/// The accepted probability of stopping early on a singular matrix, which happens if the probe is
/// nearly orthogonal to its null vector.
const MISS_PROBABILITY: f64 = 1e-5;
/// The probe multiplies only this many columns, so that it reads little of the factors for that.
const PROBE_COLUMNS: usize = 1024;
/// An estimate has converged if it moves by less than this factor, after at least this many steps.
const CONVERGED: (f64, usize) = (1.25, 3);
const MAX_STEPS: usize = 8;

/// A vector for each of the two iterations.
#[derive(Clone)]
pub(crate) struct Iterates {
    pub solved: Vec<f64>,
    pub multiplied: Vec<f64>,
}

/// The factors of an equilibrated matrix.
pub(crate) trait Factors {
    /// Whether the matrix is symmetric positive definite, which makes each step's bound sharper.
    const IS_DEFINITE: bool;
    /// The steps that are taken even if the matrix is known not to be singular.
    const MIN_STEPS: usize = 1;

    /// `Â⁻¹` times one vector and `Â` times the other, or their transposes.
    fn apply(&self, vectors: Iterates, transposed: bool) -> Result<Iterates>;
}

/// Lower bounds on the norms of a matrix and of its inverse.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Condition {
    /// At most `‖Â‖`.
    pub norm: f64,
    /// At most `‖Â⁻¹‖`.
    pub inverse_norm: f64,
}

/// When the iteration stops.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum StopWhen {
    /// Once the matrix is known to be singular or not.
    SingularityKnown,
    /// Once the estimate has converged.
    Converged,
}

impl Iterates {
    /// The starting vectors, which are the same in every run: ones plus random values. The dominant
    /// eigenvectors of kernel matrices, and of the inverses of stiffness matrices, are near the
    /// vector of ones. The random part has a component along any other.
    pub fn probe(n: usize) -> Self {
        let solved: Vec<_> = random_vector(n).map(|value| 1.0 + value).collect();
        let mut multiplied = solved.clone();
        multiplied[PROBE_COLUMNS.min(n)..].fill(0.0);
        Self { solved, multiplied }
    }
}

/// Values of mean 0 and variance 1, the same in every run. They are continuous, since signs alone
/// would often cancel between two equal rows.
pub(crate) fn random_vector(n: usize) -> impl Iterator<Item = f64> {
    let mut rng = fastrand::Rng::with_seed(0x9e37_79b9_7f4a_7c15);
    (0..n).map(move |_| 12f64.sqrt() * (rng.f64() - 0.5))
}

/// The least `rcond` of a matrix that is not singular in `T`.
pub(crate) fn min_rcond<T: Scalar>() -> f64 {
    SINGULAR * T::EPSILON
}

pub(crate) fn check_nonsingular<T: Scalar>(rcond: f64) -> Result<()> {
    if rcond >= min_rcond::<T>() { Ok(()) } else { Err(Error::Singular { rcond }) }
}

impl Condition {
    /// What holds for any equilibrated matrix.
    pub const IDENTITY: Self = Self { norm: 1.0, inverse_norm: 1.0 };

    pub fn rcond(self) -> f64 {
        1.0 / self.norm / self.inverse_norm
    }

    /// Improves these bounds, given the probe and the result of [`Factors::apply`] for it. A matrix
    /// with an `rcond` below `threshold` is singular.
    pub fn estimate<F: Factors>(
        mut self,
        factors: &F,
        (mut vectors, mut images): (Iterates, Iterates),
        threshold: f64,
        stop_when: StopWhen,
    ) -> Result<Self> {
        let (n, mut growth) = (vectors.solved.len(), norm2(&vectors.solved));
        for step in 1..=if n == 0 { 0 } else { MAX_STEPS } {
            let before = self.rcond();
            self.norm = self.norm.max(norm_bound::<F>(&vectors.multiplied, &images.multiplied));
            self.inverse_norm =
                self.inverse_norm.max(norm_bound::<F>(&vectors.solved, &images.solved));
            growth *= norm2(&images.solved) / norm2(&vectors.solved);
            // Until all columns have been multiplied, the norm can be anything up to `n`.
            let is_partial = step == 1 && vectors.multiplied.len() > PROBE_COLUMNS;
            let norm = if is_partial { n as f64 } else { self.norm };
            // A bound on the probe's component along a null vector, which each step would have
            // magnified.
            let null_component = growth * (norm * threshold).powi(step as i32);
            let is_nonsingular = step >= F::MIN_STEPS
                && stop_when == StopWhen::SingularityKnown
                && null_component < MISS_PROBABILITY;
            let has_converged = step >= CONVERGED.1 && before < CONVERGED.0 * self.rcond();
            if self.rcond() < threshold || is_nonsingular || has_converged || step == MAX_STEPS {
                break;
            }
            vectors = Iterates {
                solved: normalized(images.solved),
                multiplied: normalized(images.multiplied),
            };
            if is_partial {
                let whole =
                    vectors.multiplied.iter_mut().zip(normalized(Iterates::probe(n).solved));
                whole.for_each(|(value, probe)| *value += probe / 2.0);
            }
            images = factors.apply(vectors.clone(), step % 2 == 1)?;
        }
        Ok(self)
    }
}

/// A lower bound on the norm of the matrix that took `vector` to `image`.
fn norm_bound<F: Factors>(vector: &[f64], image: &[f64]) -> f64 {
    let (length, overlap) = (norm2(image), dot(vector, image));
    if !length.is_finite() {
        f64::INFINITY
    } else if F::IS_DEFINITE && overlap > 0.0 {
        // The Rayleigh quotient at `Â^½ vector`, which is a sharper bound.
        length / overlap * length
    } else {
        length / norm2(vector)
    }
}

fn normalized(mut vector: Vec<f64>) -> Vec<f64> {
    let length = norm2(&vector);
    vector.iter_mut().for_each(|value| *value /= length);
    vector
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;

    /// The identity, with `shear` in the first row's last column.
    struct Sheared {
        shear: f64,
        steps: Cell<usize>,
    }

    impl Factors for Sheared {
        const IS_DEFINITE: bool = false;

        fn apply(&self, mut vectors: Iterates, transposed: bool) -> Result<Iterates> {
            let last = vectors.solved.len() - 1;
            let (row, col) = if transposed { (last, 0) } else { (0, last) };
            vectors.solved[row] -= self.shear * vectors.solved[col];
            vectors.multiplied[row] += self.shear * vectors.multiplied[col];
            self.steps.set(self.steps.get() + 1);
            Ok(vectors)
        }
    }

    fn estimate(shear: f64, stop_when: StopWhen) -> (f64, usize) {
        let (factors, probe) = (Sheared { shear, steps: Cell::new(0) }, Iterates::probe(1000));
        let images = factors.apply(probe.clone(), false).unwrap();
        let threshold = min_rcond::<f64>();
        let found = Condition::IDENTITY.estimate(&factors, (probe, images), threshold, stop_when);
        (found.unwrap().rcond(), factors.steps.get())
    }

    #[test]
    fn a_matrix_that_is_not_symmetric_gets_the_ratio_of_its_singular_values() {
        let (rcond, _) = estimate(1e3, StopWhen::Converged);
        assert!((rcond * 1e6 - 1.0).abs() < 0.01, "{rcond:e}");
    }

    #[test]
    fn the_probe_alone_clears_a_well_conditioned_matrix() {
        assert_eq!(estimate(3.0, StopWhen::SingularityKnown).1, 1);
    }

    #[test]
    fn further_steps_find_what_the_probe_only_suggests() {
        let (rcond, steps) = estimate(1e8, StopWhen::SingularityKnown);
        assert!(
            steps > 1 && check_nonsingular::<f64>(rcond).is_err(),
            "{rcond:e} in {steps} steps"
        );
    }
}
