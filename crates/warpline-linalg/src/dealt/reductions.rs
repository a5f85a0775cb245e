//! Reductions over a distributed matrix, to which each rank contributes its own tiles.

use warpline::Reduction;

use super::constructors::zeros;
use crate::distribution::Deal;
use crate::norms::norm2;
use crate::{Error, Layout, Matrix, Real, Result, gemm, memory};

/// Fails on all ranks with the first NaN or infinity in the order of the layout.
pub fn check_finite<T: Real>(a: &Matrix<'_, T>) -> Result<()> {
    const NONE: [u64; 3] = [u64::MAX; 3];
    let mut first = NONE;
    a.visit_local(|(line, within), tile| {
        let found = (line..).zip(tile.columns()).find_map(|(line, values)| {
            let at = values.iter().position(|value| !value.to_f64().is_finite())?;
            Some([line as u64, (within + at) as u64, values[at].to_f64().to_bits()])
        });
        first = first.min(found.unwrap_or(NONE));
    })?;
    match a.runtime().all_gather(first)?.into_iter().min().filter(|&first| first != NONE) {
        None => Ok(()),
        Some([line, within, bits]) => {
            let (row, col) = a.layout().major_minor(line as usize, within as usize);
            Err(Error::NotFinite { row, col, value: f64::from_bits(bits) })
        }
    }
}

/// Folds each row, starting from 0, with `step(value so far, column, element)`. The ranks' partial
/// results are combined by `across_ranks`, and every rank gets the result.
pub(crate) fn fold_rows<T: Real>(
    a: &Matrix<'_, T>,
    across_ranks: Reduction<f64>,
    step: impl Fn(f64, usize, f64) -> f64,
) -> Result<Vec<f64>> {
    let (rt, mut rows) = (a.runtime(), memory::zeroed::<f64>(a.rows() as u128)?);
    a.visit_local(|(line, within), tile| {
        for (line, values) in (line..).zip(tile.columns()) {
            let values = values.iter().map(|value| value.to_f64());
            match a.layout() {
                Layout::RowMajor => {
                    let values = (within..).zip(values);
                    rows[line] = values.fold(rows[line], |row, (col, value)| step(row, col, value));
                }
                Layout::ColumnMajor => {
                    let rows = rows[within..].iter_mut().zip(values);
                    rows.for_each(|(row, value)| *row = step(*row, line, value));
                }
            }
        }
    })?;
    let rows = rt.data(rows);
    rt.all_reduce(&rows, across_ranks)?;
    Ok(rows.to_vec()?)
}

/// The largest magnitude in each column, on all ranks.
pub(crate) fn column_max_abs<T: Real>(a: &Matrix<'_, T>) -> Result<Vec<f64>> {
    fold_rows(&a.t(), Reduction::max(), |most, _, value| most.max(value.abs()))
}

/// The matrix times a vector of ones, distributed cyclically.
pub fn row_sums<T: Real>(a: &Matrix<'_, T>) -> Result<Matrix<'static, T>> {
    let (rt, sums) = (a.runtime(), fold_rows(a, Reduction::sum(), |sum, _, value| sum + value)?);
    let b = zeros(rt, (a.rows(), 1), Layout::ColumnMajor, a.tiling(), Deal::Cyclic)?;
    b.update_local(|local| {
        for (first, values) in local.segments(0) {
            values.iter_mut().zip(&sums[first..]).for_each(|(to, &sum)| *to = T::from_f64(sum));
        }
    })?;
    Ok(b)
}

/// [`Solver::residual`](crate::Solver::residual), on all ranks. It leaves `A X − B` in `b`.
pub fn residual<T: Real>(a: &Matrix<'_, T>, x: &Matrix<'_, T>, b: &Matrix<'_, T>) -> Result<f64> {
    gemm(T::from_f64(1.0), a, x, T::from_f64(-1.0), b)?;
    let difference = norm(b)?;
    Ok(if difference == 0.0 { 0.0 } else { difference / norm(a)? / norm(x)? })
}

fn norm<T: Real>(a: &Matrix<'_, T>) -> Result<f64> {
    let mut local = 0.0;
    a.visit_local(|_, tile| local = tile.columns().map(norm2).fold(local, f64::hypot))?;
    Ok(a.runtime().all_gather(local)?.into_iter().fold(0.0, f64::hypot))
}
