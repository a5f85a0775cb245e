//! What the pivots and the [condition estimate](crate::condition) say of a factorisation.

use warpline::{Data, Region};

use super::equilibrate::{Attempt, Scaled};
use super::kernels::Pivot;
use super::panels::Panels;
use crate::condition::{Condition, Factors, Iterates, StopWhen};
use crate::norms::min_normal;
use crate::scalar::Arithmetic;
use crate::{Result, Scalar, c64};

/// Growth beyond this many times the norm lowers `rcond`, since it costs a solution as many digits.
const ORDINARY_GROWTH: f64 = 32.0;

/// What the pivots say.
#[derive(Clone, Copy, Debug)]
pub(super) struct Determinant {
    pub sign: c64,
    /// Of the magnitude.
    pub log: f64,
    /// The largest element of `U`, where those of the scaled matrix are between 1 and 2.
    pub growth: f64,
    /// The least magnitude of a pivot, in the scaled matrix and in the user's.
    pub min_scaled_pivot: f64,
    pub min_pivot: f64,
}

impl<T: Scalar> Attempt<T> {
    /// Waits for the factorisation.
    pub fn determinant(&self) -> Result<Determinant> {
        let parts = Vec::from_iter(self.submitted.pivots.iter().map(Data::read));
        let pivots = self.panels.rt.host(parts, |parts| parts.concat())?;
        Ok(Determinant::of(&pivots, &self.scaled, min_normal::<T>()))
    }
}

impl Determinant {
    /// A pivot below `least` counts as zero. What comes after that means nothing.
    fn of(pivots: &[Pivot], scaled: &Scaled, least: f64) -> Self {
        let log = -std::f64::consts::LN_2 * scaled.log2_scale();
        let mut found = Self {
            sign: c64::ONE,
            log,
            growth: 0.0,
            min_scaled_pivot: f64::INFINITY,
            min_pivot: f64::INFINITY,
        };
        let largest_row_scale = scaled.scales[0].iter().copied().fold(0.0, f64::max);
        for (pivot, scale) in pivots.iter().zip(&scaled.scales[1]) {
            let magnitude = pivot.value.norm();
            found.growth = found.growth.max(pivot.largest);
            if magnitude < least {
                return Self {
                    sign: c64::ZERO,
                    log: f64::NEG_INFINITY,
                    min_scaled_pivot: 0.0,
                    min_pivot: 0.0,
                    ..found
                };
            }
            found.sign *= pivot.value / magnitude;
            found.log += magnitude.ln();
            found.min_scaled_pivot = found.min_scaled_pivot.min(magnitude);
            found.min_pivot = found.min_pivot.min(magnitude / scale / largest_row_scale);
        }
        Self {
            sign: (found.sign / found.sign.norm()).conjugate_if(scaled.form.conjugated),
            ..found
        }
    }

    /// Whether rounding in the factors is within what the scaled matrix's own entries allow.
    pub fn is_stable(&self, n: usize) -> bool {
        self.growth <= max_growth(n)
    }
}

/// The largest element that `U` may have. Random, orthogonal and Hadamard matrices grow by up to `n`.
pub(super) fn max_growth(n: usize) -> f64 {
    8.0 * n.max(8) as f64
}

/// The power iteration with the inverse. The norm of the matrix itself is known from its survey.
pub(super) struct Probe<'p, T: 'static> {
    pub panels: &'p Panels<T>,
    /// Whether the first step solves with the transpose.
    pub transposed: bool,
}

impl<T: Scalar> Probe<'_, T> {
    /// A block with this vector, whose parts alternate.
    pub fn block(&self, vector: &[f64]) -> Result<Region<'static, T>> {
        let Panels { rt, n, .. } = self.panels;
        let values = || (0..*n).map(|row| T::from_c64(T::from_parts(vector, row))).collect();
        Ok(match self.panels.tasks(0).rank {
            Some(rank) => rt.region_on(rank, *n, 1, values)?,
            None => rt.region(values(), *n, 1)?,
        })
    }

    /// Waits for a block. It is conjugated, so that the next step's transpose acts as the adjoint.
    pub fn read(&self, block: &Region<'_, T>) -> Result<Vec<f64>> {
        Ok(block
            .to_vec()?
            .into_iter()
            .flat_map(|value| T::parts_of(value.to_c64().conj()))
            .collect())
    }

    /// Takes the vector of the first step and its result.
    pub fn rcond(
        &self,
        (vector, image): (Vec<f64>, Vec<f64>),
        norm: f64,
        found: &Determinant,
        threshold: f64,
    ) -> Result<f64> {
        if found.min_scaled_pivot == 0.0 {
            return Ok(0.0);
        }
        let [vectors, images] =
            [vector, image].map(|solved| Iterates { solved, multiplied: vec![1.0] });
        // The factors' rounding goes by the largest element of `U`, and can hide a singular value that small.
        let start = Condition { norm: norm.max(found.growth / 2.0), inverse_norm: 1.0 / norm };
        let estimate =
            start.estimate(self, (vectors, images), threshold, StopWhen::SingularityKnown)?;
        let norm = norm.max(found.growth / ORDINARY_GROWTH);
        Ok(if estimate.rcond() < threshold { estimate } else { Condition { norm, ..estimate } }
            .rcond())
    }
}

impl<T: Scalar> Factors for Probe<'_, T> {
    const IS_DEFINITE: bool = false;
    /// One step alone can be √n too low, and the second is mostly within a factor of 2.
    const MIN_STEPS: usize = 2;

    fn apply(&self, vectors: Iterates, transposed: bool) -> Result<Iterates> {
        let block = [self.block(&vectors.solved)?];
        self.panels.solve_few(transposed != self.transposed, &block)?;
        Ok(Iterates { solved: self.read(&block[0])?, ..vectors })
    }
}
