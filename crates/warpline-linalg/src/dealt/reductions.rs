//! Reductions over a distributed matrix, to which each rank contributes its own tiles.

use warpline::Reduction;

use super::constructors::zeros;
use crate::distribution::Deal;
use crate::norms::{first_non_finite, norm2, refuse_non_finite};
use crate::scalar::Arithmetic;
use crate::{Layout, Matrix, Result, Scalar, c64, gemm, memory};

/// Fails on all ranks with the first NaN or infinity in the order of the layout.
pub fn check_finite<T: Scalar>(a: &Matrix<'_, T>) -> Result<()> {
    const NONE: [u64; 3] = [u64::MAX; 3];
    let mut first = NONE;
    a.visit_local(|corner, tile| {
        let found = first_non_finite(tile.columns(), corner);
        first =
            first.min(found.map_or(NONE, |((line, within), value)| {
                [line as u64, within as u64, value.to_bits()]
            }));
    })?;
    let first = a.runtime().all_gather(first)?.into_iter().min().filter(|&first| first != NONE);
    let found =
        first.map(|[line, within, bits]| ((line as usize, within as usize), f64::from_bits(bits)));
    refuse_non_finite(a.layout(), found)
}

/// Folds each row, starting from 0, with `step(value so far, column, element)`. The ranks' partial
/// results are combined by `across_ranks`, and every rank gets the result.
pub(crate) fn fold_rows<T: Scalar>(
    a: &Matrix<'_, T>,
    across_ranks: Reduction<f64>,
    step: impl Fn(f64, usize, T) -> f64,
) -> Result<Vec<f64>> {
    let (rt, mut rows) = (a.runtime(), memory::zeroed::<f64>(a.rows() as u128)?);
    a.visit_local(|(line, within), tile| {
        for (line, values) in (line..).zip(tile.columns()) {
            let values = values.iter().map(|value| value.conjugate_if(a.is_conjugated()));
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
pub(crate) fn column_max_abs<T: Scalar>(a: &Matrix<'_, T>) -> Result<Vec<f64>> {
    fold_rows(&a.t(), Reduction::max(), |most, _, value| most.max(value.size()))
}

/// The matrix times a vector of ones, distributed cyclically.
pub fn row_sums<T: Scalar>(a: &Matrix<'_, T>) -> Result<Matrix<'static, T>> {
    let sums = |part: fn(c64) -> f64| {
        fold_rows(a, Reduction::sum(), |sum, _, value| sum + part(value.to_c64()))
    };
    let (rt, re) = (a.runtime(), sums(|value| value.re)?);
    let im = if T::IS_COMPLEX { sums(|value| value.im)? } else { vec![0.0; re.len()] };
    let b = zeros(rt, (a.rows(), 1), Layout::ColumnMajor, a.tiling(), Deal::Cyclic)?;
    b.update_local(|local| {
        for (first, values) in local.segments(0) {
            (first..)
                .zip(values)
                .for_each(|(row, to)| *to = T::from_c64(c64::new(re[row], im[row])));
        }
    })?;
    Ok(b)
}

/// [`Solver::residual`](crate::Solver::residual), on all ranks. It leaves `A X − B` in `b`.
pub fn residual<T: Scalar>(a: &Matrix<'_, T>, x: &Matrix<'_, T>, b: &Matrix<'_, T>) -> Result<f64> {
    gemm(T::from_f64(1.0), a, x, T::from_f64(-1.0), b)?;
    let difference = norm(b)?;
    Ok(if difference == 0.0 { 0.0 } else { difference / norm(a)? / norm(x)? })
}

fn norm<T: Scalar>(a: &Matrix<'_, T>) -> Result<f64> {
    let mut local = 0.0;
    a.visit_local(|_, tile| local = tile.columns().map(norm2).fold(local, f64::hypot))?;
    Ok(a.runtime().all_gather(local)?.into_iter().fold(0.0, f64::hypot))
}
