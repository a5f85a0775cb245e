//! Refinement by conjugate gradients, preconditioned by the `f32` factor.
//!
//! A step costs what one of plain refinement does, but also removes the factor's few large errors.
//! The vectors stay on the host, and belong to the scaled system `D A D x = D b`.

use super::condition::Equilibrated;
use super::demote::Scaling;
use super::fallback::{Attempt, Fallback, Refined};
use super::probe::{self, Probe};
use super::system::System;
use crate::condition::random_vector;
use crate::norms::{dot, norm2};
use crate::{Dense, DenseRef, Layout, Real, Result, memory};

/// The relative residual that each column is refined to, both with and without the scaling.
const TOLERANCE: f64 = 1e-15;
/// The bound on the true residual, computed at the end. It is looser, since that product has
/// rounding of its own.
const TRUE_RESIDUAL_TOLERANCE: f64 = 5e-15;
/// Beyond this, a factorisation in `f64` would have been cheaper.
const MAX_STEPS: usize = 40;
/// The refinement has stalled if this many steps do not gain a digit.
const STALL_STEPS: usize = 8;

/// The iteration for one right-hand side.
#[derive(Default)]
struct Column {
    /// The right-hand side was divided by this.
    b_norm: f64,
    x: Vec<f64>,
    residual: Vec<f64>,
    residual_norm: f64,
    direction: Vec<f64>,
    /// The matrix times the direction.
    image: Vec<f64>,
    /// `rᵀM⁻¹r` of this step and the one before.
    rho: [f64; 2],
    /// How far the last step went along its direction.
    step_length: f64,
    /// The residual divided by its tolerance.
    excess: f64,
    probe: Option<Probe>,
}

/// Fails unless the host holds the vectors for these right-hand sides.
pub(super) fn check_fits(b: DenseRef<'_, f64>) -> Result<()> {
    // Four in each column, and up to three on their way through a product.
    Ok(memory::check_fits(7 * size_of::<f64>() as u128 * b.rows as u128 * (b.cols as u128 + 1))?)
}

pub(super) fn solve(system: &System<'_>, b: DenseRef<'_, f64>) -> Result<Attempt> {
    let (n, scales) = (b.rows, &system.scaling.scales);
    let scaled = |col| Column::new((0..n).map(|row| b[(row, col)] * scales[row]).collect(), None);
    let mut columns: Vec<_> = (0..if n == 0 { 0 } else { b.cols }).map(scaled).collect();
    columns.push(Column::new(random_vector(n).collect(), Some(Probe::default())));

    // After each step, the best value so far of the worst column's excess.
    let mut history: Vec<f64> = Vec::new();
    let stalled = |steps| Ok(Attempt { steps, result: Err(Fallback::Stalled) });
    while columns.iter().any(Column::is_active) {
        let mut active: Vec<_> = columns.iter_mut().filter(|column| column.is_active()).collect();
        let succeeded = step(system, &mut active)?;
        let worst = active.iter().map(|column| column.excess).fold(0.0, f64::max);
        history.push(history.last().map_or(worst, |&best| best.min(worst)));
        let is_slow = match history[..] {
            [.., now] if history.len() > STALL_STEPS => {
                10.0 * now > history[history.len() - 1 - STALL_STEPS]
            }
            _ => false,
        };
        if !succeeded || worst > 1.0 && (is_slow || history.len() == MAX_STEPS) {
            return stalled(history.len());
        }
    }

    let Column { probe, x: solved, .. } = columns.pop().unwrap_or_default();
    let probe = probe.unwrap_or_default();
    if !probe.factor_is_close() {
        return stalled(history.len());
    }
    let x = from_columns(
        n,
        columns.iter().map(|column| times(&column.x, scales).map(|x| x * column.b_norm)),
    );
    drop(columns);
    // The estimate's product shares a pass over the matrix with that of the solution.
    let (equilibrated, mut vectors) = (Equilibrated::new(system), x.clone());
    vectors.values.extend(equilibrated.start_vector());
    vectors.cols += 1;
    let products = system.multiply(vectors)?;
    if !true_residual_is_small(system, (&x, &products), b) {
        return stalled(history.len());
    }
    let rcond = match equilibrated.rcond(&solved, &products.values[n * x.cols..])? {
        Ok(rcond) => rcond,
        Err(why) => return Ok(Attempt { steps: history.len(), result: Err(why) }),
    };
    let (logdet, logdet_error) = probe.round(system.logdet, n);
    let mut laid_out = Dense::zeros(n, b.cols, b.layout)?;
    for (col, values) in x.view().lines().enumerate() {
        values.iter().enumerate().for_each(|(row, &value)| laid_out[(row, col)] = value);
    }
    Ok(Attempt {
        steps: history.len(),
        result: Ok(Refined { x: laid_out, logdet, logdet_error, rcond }),
    })
}

/// Takes one step of conjugate gradients, and says whether it succeeded for every column.
fn step(system: &System<'_>, columns: &mut [&mut Column]) -> Result<bool> {
    let (scaling, scales) = (&system.scaling, &system.scaling.scales);
    let n = scales.len();
    let residuals = columns.iter().map(|column| {
        let factor = column.residual_norm.recip();
        column.residual.iter().map(move |value| value * factor)
    });
    let corrections = system.substitute(from_columns(n, residuals))?;
    columns
        .iter_mut()
        .zip(corrections.view().lines())
        .for_each(|(column, z)| column.update_direction(z));
    let directions = columns.iter().map(|column| times(&column.direction, scales));
    let images = system.multiply(from_columns(n, directions))?;
    let mut images = columns.iter_mut().zip(images.view().lines());
    Ok(images.all(|(column, image)| column.advance(image, scaling)))
}

impl Column {
    fn new(mut b: Vec<f64>, probe: Option<Probe>) -> Self {
        let b_norm = if probe.is_some() { 1.0 } else { norm2(&b) };
        b.iter_mut().filter(|_| b_norm > 0.0).for_each(|value| *value /= b_norm);
        let ([x, direction, image], residual_norm) =
            ([(); 3].map(|()| vec![0.0; b.len()]), norm2(&b));
        let excess = if residual_norm == 0.0 { 0.0 } else { f64::INFINITY };
        Self {
            b_norm,
            x,
            residual: b,
            residual_norm,
            direction,
            image,
            excess,
            probe,
            ..Self::default()
        }
    }

    fn is_active(&self) -> bool {
        self.excess > 1.0
    }

    /// Chooses the next direction from the factor's solution for the normalised residual.
    fn update_direction(&mut self, correction: &[f32]) {
        let [last, _] = self.rho;
        self.rho = [self.residual_norm * dot(&self.residual, correction), last];
        // The Polak–Ribière coefficient, which tolerates a preconditioner that is not quite linear.
        let overlap = self.residual_norm * dot(&self.image, correction);
        let beta = if last == 0.0 { 0.0 } else { -self.step_length * overlap / last };
        for (direction, &z) in self.direction.iter_mut().zip(correction) {
            *direction = self.residual_norm * f64::from(z) + beta * *direction;
        }
    }

    /// Steps along the direction, given `A D` times that. Fails if the curvature is not positive,
    /// or if a value is no longer finite.
    fn advance(&mut self, product: &[f64], scaling: &Scaling) -> bool {
        let scaled = times(product, &scaling.scales);
        self.image.iter_mut().zip(scaled).for_each(|(image, value)| *image = value);
        let [rho, last] = self.rho;
        self.step_length = rho / dot(&self.direction, &self.image);
        if let Some(probe) = &mut self.probe {
            if last == 0.0 {
                probe.begin(&self.residual, &self.image);
            }
            probe.record_step(self.step_length, rho / last);
        }
        self.x
            .iter_mut()
            .zip(&self.direction)
            .for_each(|(x, along)| *x += self.step_length * along);
        self.residual
            .iter_mut()
            .zip(&self.image)
            .for_each(|(r, image)| *r -= self.step_length * image);
        self.residual_norm = dot(&self.residual, &self.residual).sqrt();
        self.excess = match self.probe {
            Some(_) => self.residual_norm / probe::RESIDUAL,
            None => self.relative_residual(scaling) / TOLERANCE,
        };
        rho > 0.0 && self.step_length > 0.0 && self.excess.is_finite()
    }

    /// The relative residual of the scaled system, where small rows count as much as large ones.
    /// Once that is within the tolerance, the larger of it and the unscaled system's.
    fn relative_residual(&self, scaling: &Scaling) -> f64 {
        let scaled = self.residual_norm / dot(&self.x, &self.x).sqrt() / scaling.scaled_norm;
        if scaled > TOLERANCE {
            return scaled;
        }
        let ratios = || scaling.scales.iter().map(|scale| scaling.min_scale / scale);
        let residual: Vec<_> = ratios().zip(&self.residual).map(|(ratio, r)| r * ratio).collect();
        let x: Vec<_> = ratios().zip(&self.x).map(|(ratio, x)| x / ratio).collect();
        scaled.max(norm2(&residual) / norm2(&x) / scaling.unscaled_norm)
    }
}

/// Checks the true residual `b − A x`, from which the iteration's recursively updated one can
/// drift.
fn true_residual_is_small(
    system: &System<'_>,
    (x, products): (&Dense<f64>, &Dense<f64>),
    b: DenseRef<'_, f64>,
) -> bool {
    let Scaling { min_scale, unscaled_norm, .. } = system.scaling;
    let mut columns = x.view().lines().zip(products.view().lines()).enumerate();
    columns.all(|(col, (x, product))| {
        let residual: Vec<_> = (0..x.len()).map(|row| b[(row, col)] - product[row]).collect();
        let residual = norm2(&residual);
        residual == 0.0
            || residual * min_scale / norm2(x) * min_scale / unscaled_norm < TRUE_RESIDUAL_TOLERANCE
    })
}

/// A column-major matrix of these columns, of `n` values each.
pub(super) fn from_columns<T: Real>(
    n: usize,
    columns: impl ExactSizeIterator<Item = impl Iterator<Item = f64>>,
) -> Dense<T> {
    let cols = columns.len();
    let mut values = Vec::with_capacity(n * cols);
    columns.for_each(|column| values.extend(column.map(T::from_f64)));
    Dense { values, rows: n, cols, layout: Layout::ColumnMajor }
}

pub(super) fn times<'v>(values: &'v [f64], scales: &'v [f64]) -> impl Iterator<Item = f64> + 'v {
    values.iter().zip(scales).map(|(value, scale)| value * scale)
}
