//! The [condition estimate](crate::condition) in mixed precision.
//!
//! Its first solution is that of the refinement's own probe. Any later ones are the `f32` factor's.

use super::system::CholeskySystem;
use crate::condition::{Condition, Factors, Iterates, min_rcond, random_vector};
use crate::refine::{self, Fallback, System, from_columns, times};
use crate::{Real, Result};

/// A system's matrix scaled to an exact unit diagonal. The system's own scaling `D` is only by
/// powers of two.
pub(super) struct Equilibrated<'s, 'a> {
    system: &'s CholeskySystem<'a>,
    /// The square roots of the diagonal of `A`.
    roots: &'s [f64],
    /// The square roots of the diagonal of `D A D`.
    scaled_roots: Vec<f64>,
}

impl<'s, 'a> Equilibrated<'s, 'a> {
    pub fn new(system: &'s CholeskySystem<'a>) -> Self {
        let roots = &system.roots;
        Self { system, scaled_roots: times(roots, &system.scaling.rows).collect(), roots }
    }

    /// The vector whose product with `A` the estimate starts from.
    pub fn start_vector(&self) -> Vec<f64> {
        divide_by(&Iterates::probe(self.roots.len()).multiplied, self.roots)
    }

    /// Takes that product, and the solution of `D A D x = g` for the probe's random `g`. Fails if
    /// only an `f64` factor can tell whether the matrix is singular, or can deal with its
    /// asymmetry.
    pub fn rcond(&self, solved: &[f64], product: &[f64]) -> Result<Result<f64, Fallback>> {
        let (n, asymmetry) = (self.roots.len(), self.system.asymmetry);
        let random_vector: Vec<_> = random_vector(n).collect();
        let vectors = Iterates {
            solved: divide_by(&random_vector, &self.scaled_roots),
            ..Iterates::probe(n)
        };
        let solved = times(solved, &self.scaled_roots).collect();
        let images = Iterates { solved, multiplied: divide_by(product, self.roots) };
        let condition = Condition::IDENTITY.estimate(
            self,
            (vectors, images),
            min_rcond::<f64>(),
            asymmetry.stop_when::<f64>(n),
        )?;
        Ok(refine::check_condition(condition.rcond()).and_then(|()| {
            let needs_refinement = asymmetry.change::<f64>(n, condition).needs_refinement();
            if needs_refinement { Err(Fallback::Asymmetry) } else { Ok(condition.rcond()) }
        }))
    }
}

impl Factors for Equilibrated<'_, '_> {
    const IS_DEFINITE: bool = true;

    fn apply(&self, vectors: Iterates, _transposed: bool) -> Result<Iterates> {
        let (n, scaled) = (
            self.roots.len(),
            times(&vectors.solved, &self.scaled_roots).map(|value| value as f32),
        );
        let solved = self.system.substitute(from_columns(n, [scaled].into_iter()))?;
        let solved: Vec<_> = solved.values.into_iter().map(Real::to_f64).collect();
        let scaled = divide_by(&vectors.multiplied, self.roots).into_iter();
        let product = self.system.multiply(from_columns(n, [scaled].into_iter()))?;
        let solved = times(&solved, &self.scaled_roots).collect();
        Ok(Iterates { solved, multiplied: divide_by(&product.values, self.roots) })
    }
}

fn divide_by(values: &[f64], divisors: &[f64]) -> Vec<f64> {
    values.iter().zip(divisors).map(|(value, divisor)| value / divisor).collect()
}
