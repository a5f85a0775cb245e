//! Refining a solution in double precision, with a factor in single precision as the preconditioner.
//!
//! The vectors stay on the host, and belong to the scaled system `R A C x = R b`. Any failure is a
//! [`Fallback`], so the solver in double precision decides about every doubtful matrix.

mod fallback;
mod krylov;
mod probe;

pub use fallback::Fallback;
pub(crate) use fallback::{Attempt, Refined};
pub(crate) use krylov::{ConjugateGradients, ConjugateResiduals};

use crate::condition::{min_rcond, random_vector};
use crate::norms::norm2;
use crate::scalar::Arithmetic;
use crate::{Dense, DenseRef, Layout, Result, Scalar, memory};
use krylov::{Krylov, add_multiple};
use probe::Probe;

/// The relative residual that each column is refined to, both with and without the scaling.
const TOLERANCE: f64 = 1e-15;
/// The bound on the true residual, computed at the end. It is looser, since that product has
/// rounding of its own.
const TRUE_RESIDUAL_TOLERANCE: f64 = 5e-15;
/// Beyond this, a factorisation in `f64` would have been cheaper.
const MAX_STEPS: usize = 40;
/// The refinement has stalled if this many steps do not gain a digit.
const STALL_STEPS: usize = 8;

/// The scales `R` and `C` of a matrix `A`, and the norms that residuals are relative to.
pub(crate) struct Scaling {
    /// The diagonals of `R` and `C`, which are powers of two.
    pub rows: Vec<f64>,
    pub cols: Vec<f64>,
    /// The least of each.
    pub least: [f64; 2],
    /// `‖R A C‖`
    pub scaled_norm: f64,
    /// `‖A‖` times both least scales, which neither overflows nor vanishes.
    pub unscaled_norm: f64,
}

/// The two operators that refinement applies in turn. All matrices are column-major.
pub(crate) trait System<T: Scalar> {
    fn scaling(&self) -> &Scaling;
    /// About `(R A C)⁻¹` times each column.
    fn substitute(&self, vectors: Dense<T::Single>) -> Result<Dense<T::Single>>;
    /// `A` times each column.
    fn multiply(&self, vectors: Dense<T>) -> Result<Dense<T>>;
}

/// A refinement that has reached its residual.
pub(crate) struct Converged<T> {
    /// In the layout of the right-hand sides.
    pub x: Dense<T>,
    pub probe: Probe,
    /// The scaled system's solution for the probe.
    pub probed: Vec<T>,
    /// `A` times the extra vector, if there was one.
    pub product: Vec<T>,
}

/// The iteration for one right-hand side.
struct Column<T, K> {
    /// The right-hand side was divided by this.
    b_norm: f64,
    x: Vec<T>,
    residual: Vec<T>,
    residual_norm: f64,
    krylov: K,
    /// The residual divided by its tolerance.
    excess: f64,
    probe: Option<Probe>,
}

/// Fails unless the host holds the vectors for these right-hand sides.
pub(crate) fn check_fits<T, K: Krylov<T>>(b: DenseRef<'_, T>) -> Result<()> {
    // Two more in each column, and up to three on their way through a product.
    let each = (K::VECTORS + 5) * size_of::<T>();
    Ok(memory::check_fits(each as u128 * b.rows as u128 * (b.cols as u128 + 1))?)
}

/// Fails if only a factor in double precision can tell whether the matrix is singular.
pub(crate) fn check_condition(rcond: f64) -> Result<(), Fallback> {
    // The factor may be this far from the matrix.
    if rcond >= min_rcond::<f64>() * probe::MAX_DISTORTION.exp() {
        Ok(())
    } else {
        Err(Fallback::IllConditioned)
    }
}

/// The product with `extra` shares a pass over the matrix with that of the solution.
pub(crate) fn solve<T: Scalar, K: Krylov<T>>(
    system: &dyn System<T>,
    b: DenseRef<'_, T>,
    extra: Option<Vec<T>>,
) -> Result<Attempt<Converged<T>>> {
    let (n, scaling) = (b.rows, system.scaling());
    let scaled =
        |col| Column::new((0..n).map(|row| b[(row, col)].times(scaling.rows[row])).collect(), None);
    let mut columns: Vec<Column<T, K>> = (0..if n == 0 { 0 } else { b.cols }).map(scaled).collect();
    columns.push(Column::new(random_vector(n).map(T::from_f64).collect(), Some(Probe::default())));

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

    let (probe, probed) =
        columns.pop().and_then(|last| Some((last.probe?, last.x))).unwrap_or_default();
    if !probe.factor_is_close() {
        return stalled(history.len());
    }
    let solutions = columns
        .iter()
        .map(|column| times(&column.x, &scaling.cols).map(|x| x.times(column.b_norm)));
    let x = from_columns(n, solutions);
    drop(columns);
    let mut vectors = x.clone();
    vectors.cols += usize::from(extra.is_some());
    vectors.values.extend(extra.into_iter().flatten());
    let mut products = if vectors.cols == 0 { vectors } else { system.multiply(vectors)? };
    if !true_residual_is_small(scaling, (&x, &products), b) {
        return stalled(history.len());
    }
    let mut laid_out = Dense::zeros(n, b.cols, b.layout)?;
    for (col, values) in x.view().lines().enumerate() {
        values.iter().enumerate().for_each(|(row, &value)| laid_out[(row, col)] = value);
    }
    let product = products.values.split_off(n * x.cols);
    Ok(Attempt {
        steps: history.len(),
        result: Ok(Converged { x: laid_out, probe, probed, product }),
    })
}

/// Takes one step, and says whether it succeeded for every column.
fn step<T: Scalar, K: Krylov<T>>(
    system: &dyn System<T>,
    columns: &mut [&mut Column<T, K>],
) -> Result<bool> {
    let scaling = system.scaling();
    let residuals = columns.iter().map(|column| {
        let factor = column.residual_norm.recip();
        column.residual.iter().map(move |value| Scalar::from_c64(value.to_c64() * factor))
    });
    let corrections = system.substitute(from_columns(scaling.rows.len(), residuals))?;
    let directions = columns.iter_mut().zip(corrections.view().lines()).map(|(column, z)| {
        let correction = z.iter().map(|z| T::from_c64(z.to_c64() * column.residual_norm)).collect();
        times(column.krylov.propose(&column.residual, correction), &scaling.cols)
    });
    let images = system.multiply(from_columns(scaling.rows.len(), directions))?;
    let mut images = columns.iter_mut().zip(images.view().lines());
    Ok(images.all(|(column, image)| column.advance(times(image, &scaling.rows).collect(), scaling)))
}

impl<T: Scalar, K: Krylov<T>> Column<T, K> {
    fn new(mut b: Vec<T>, probe: Option<Probe>) -> Self {
        let b_norm = if probe.is_some() { 1.0 } else { norm2(&b) };
        b.iter_mut()
            .filter(|_| b_norm > 0.0)
            .for_each(|value| *value = T::from_c64(value.to_c64() / b_norm));
        let (x, residual_norm) = (vec![T::zeroed(); b.len()], norm2(&b));
        let excess = if residual_norm == 0.0 { 0.0 } else { f64::INFINITY };
        Self { b_norm, x, residual: b, residual_norm, krylov: K::default(), excess, probe }
    }

    fn is_active(&self) -> bool {
        self.excess > 1.0
    }

    /// Steps along the direction, given the scaled matrix times that. Fails if there is no step, or if a
    /// value is no longer finite.
    fn advance(&mut self, image: Vec<T>, scaling: &Scaling) -> bool {
        let Some(step) = self.krylov.step(&self.residual, image) else { return false };
        self.probe.iter_mut().for_each(|probe| probe.record(&self.residual, &step));
        add_multiple(&mut self.x, step.length, step.direction);
        add_multiple(&mut self.residual, -step.length, step.image);
        self.residual_norm = norm2(&self.residual);
        self.excess = match self.probe {
            Some(_) => self.residual_norm / probe::RESIDUAL,
            None => self.relative_residual(scaling) / TOLERANCE,
        };
        self.excess.is_finite()
    }

    /// The relative residual of the scaled system, where small rows count as much as large ones.
    /// Once that is within the tolerance, the larger of it and the unscaled system's.
    fn relative_residual(&self, scaling: &Scaling) -> f64 {
        let scaled = self.residual_norm / norm2(&self.x) / scaling.scaled_norm;
        if scaled > TOLERANCE {
            return scaled;
        }
        let Scaling { rows, cols, least: [least_row, least_col], .. } = scaling;
        let residual = Vec::from_iter(
            self.residual.iter().zip(rows).map(|(r, scale)| r.times(least_row / scale)),
        );
        let x =
            Vec::from_iter(self.x.iter().zip(cols).map(|(x, scale)| x.times(scale / least_col)));
        scaled.max(norm2(&residual) / norm2(&x) / scaling.unscaled_norm)
    }
}

/// Checks the true residual `b − A x`, from which the iteration's recursively updated one can
/// drift.
fn true_residual_is_small<T: Scalar>(
    scaling: &Scaling,
    (x, products): (&Dense<T>, &Dense<T>),
    b: DenseRef<'_, T>,
) -> bool {
    let Scaling { least: [least_row, least_col], unscaled_norm, .. } = *scaling;
    let mut columns = x.view().lines().zip(products.view().lines()).enumerate();
    columns.all(|(col, (x, product))| {
        let residual = norm2(&Vec::from_iter((0..x.len()).map(|row| b[(row, col)] - product[row])));
        residual == 0.0
            || residual * least_row / norm2(x) * least_col / unscaled_norm < TRUE_RESIDUAL_TOLERANCE
    })
}

/// A column-major matrix of these columns, of `n` values each.
pub(crate) fn from_columns<T>(
    n: usize,
    columns: impl Iterator<Item = impl Iterator<Item = T>>,
) -> Dense<T> {
    let mut values = Vec::with_capacity(n * columns.size_hint().0);
    let cols = columns.map(|column| values.extend(column)).count();
    Dense { values, rows: n, cols, layout: Layout::ColumnMajor }
}

pub(crate) fn times<'v, T: Scalar>(
    values: &'v [T],
    scales: &'v [f64],
) -> impl Iterator<Item = T> + 'v {
    values.iter().zip(scales).map(|(value, &scale)| value.times(scale))
}
