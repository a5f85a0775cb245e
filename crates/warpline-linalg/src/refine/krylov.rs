//! The two ways to choose a step from the factor's correction.
//!
//! A step of either costs what one of plain refinement does, but also removes the factor's few large errors.

use super::MAX_STEPS;
use crate::norms::{dot, norm2};
use crate::{Scalar, c64};

/// A direction in the scaled system, and the matrix times it.
pub(crate) struct Step<'s, T> {
    pub direction: &'s [T],
    pub image: &'s [T],
    pub length: c64,
    /// For conjugate gradients, the ratio of this step's `rᵀM⁻¹r` to that of the step before.
    pub ratio: Option<f64>,
}

pub(crate) trait Krylov<T>: Default {
    /// The most vectors that it keeps.
    const VECTORS: usize;

    /// The vector to multiply next, given the factor's solution for the residual.
    fn propose(&mut self, residual: &[T], correction: Vec<T>) -> &[T];
    /// Takes the product, and fails if there is no step to take.
    fn step(&mut self, residual: &[T], image: Vec<T>) -> Option<Step<'_, T>>;
}

/// For a positive definite matrix. It fails if the matrix or the factor proves not to be.
#[derive(Default)]
pub(crate) struct ConjugateGradients {
    direction: Vec<f64>,
    image: Vec<f64>,
    /// `rᵀM⁻¹r` of this step and the one before.
    rho: [f64; 2],
    length: f64,
}

impl Krylov<f64> for ConjugateGradients {
    const VECTORS: usize = 2;

    fn propose(&mut self, residual: &[f64], mut correction: Vec<f64>) -> &[f64] {
        let [last, _] = self.rho;
        self.rho = [dot(residual, &correction), last];
        if last != 0.0 {
            // The Polak–Ribière coefficient, which tolerates a preconditioner that is not quite linear.
            let beta = -self.length * dot(&self.image, &correction) / last;
            add_multiple(&mut correction, beta.into(), &self.direction);
        }
        self.direction = correction;
        &self.direction
    }

    fn step(&mut self, _: &[f64], image: Vec<f64>) -> Option<Step<'_, f64>> {
        let [rho, last] = self.rho;
        (self.length, self.image) = (rho / dot(&self.direction, &image), image);
        let (length, ratio) = (self.length.into(), Some(rho / last));
        (rho > 0.0 && self.length > 0.0).then_some(Step {
            direction: &self.direction,
            image: &self.image,
            length,
            ratio,
        })
    }
}

/// Generalised conjugate residuals, for any matrix. Like GMRES, it finds the least residual over all
/// directions so far.
pub(crate) struct ConjugateResiduals<T> {
    directions: Vec<Vec<T>>,
    /// They are orthogonal. Each has its norm beside it.
    images: Vec<(Vec<T>, f64)>,
}

impl<T> Default for ConjugateResiduals<T> {
    fn default() -> Self {
        Self { directions: Vec::new(), images: Vec::new() }
    }
}

impl<T: Scalar> Krylov<T> for ConjugateResiduals<T> {
    const VECTORS: usize = 2 * MAX_STEPS;

    fn propose(&mut self, _: &[T], correction: Vec<T>) -> &[T] {
        self.directions.push_mut(correction)
    }

    fn step(&mut self, residual: &[T], mut image: Vec<T>) -> Option<Step<'_, T>> {
        let (direction, earlier) = self.directions.split_last_mut()?;
        for (along, (other, norm)) in earlier.iter().zip(&self.images) {
            let overlap = -inner_product(other, &image) / norm / norm;
            add_multiple(&mut image, overlap, other);
            add_multiple(direction, overlap, along);
        }
        let norm = norm2(&image);
        let (length, (image, _)) =
            (inner_product(&image, residual) / norm / norm, &*self.images.push_mut((image, norm)));
        length.is_finite().then_some(Step { direction, image, length, ratio: None })
    }
}

/// `xᴴ y`
pub(super) fn inner_product<T: Scalar>(x: &[T], y: &[T]) -> c64 {
    if !T::IS_COMPLEX {
        return dot(bytemuck::cast_slice(x), crate::scalar::parts(y)).into();
    }
    x.iter().zip(y).map(|(x, y)| x.to_c64().conj() * y.to_c64()).sum()
}

/// `y += factor x`
pub(super) fn add_multiple<T: Scalar>(y: &mut [T], factor: c64, x: &[T]) {
    let factor = T::from_c64(factor);
    y.iter_mut().zip(x).for_each(|(y, &x)| *y = *y + factor * x);
}
