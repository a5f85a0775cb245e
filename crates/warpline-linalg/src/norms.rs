//! Norms and other reductions over a matrix in host memory, and the limits of the element types.

use crate::scalar::{Arithmetic, parts};
use crate::{Dense, DenseRef, Error, Layout, Real, Result, Scalar, c64, memory};

/// Every integer below this is an `f64`.
pub(crate) const EXACT_INTEGER_LIMIT: f64 = (1u64 << f64::MANTISSA_DIGITS) as f64;

impl<T: Scalar> DenseRef<'_, T> {
    /// Fails with the first NaN or infinity in memory.
    pub fn check_finite(self) -> Result<()> {
        refuse_non_finite(self.layout, first_non_finite(self.lines(), (0, 0)))
    }

    /// The largest magnitude of a real or imaginary part in each column.
    pub(crate) fn column_max_abs(self) -> Vec<f64> {
        let mut sizes = vec![0.0; if self.rows == 0 { 0 } else { self.cols }];
        for (index, line) in self.lines().enumerate() {
            let line = line.iter().map(|value| value.size());
            match self.layout {
                Layout::ColumnMajor => sizes[index] = line.fold(0.0, f64::max),
                Layout::RowMajor => {
                    sizes.iter_mut().zip(line).for_each(|(size, value)| *size = value.max(*size))
                }
            }
        }
        sizes
    }

    /// The matrix times a vector of ones.
    pub fn row_sums(self) -> Result<Dense<T>> {
        let mut sums = memory::zeroed::<c64>(self.rows as u128)?;
        for (index, line) in self.lines().enumerate() {
            match self.layout {
                Layout::RowMajor => sums[index] = line.iter().map(|value| value.to_c64()).sum(),
                Layout::ColumnMajor => {
                    sums.iter_mut().zip(line).for_each(|(sum, value)| *sum += value.to_c64())
                }
            }
        }
        let values = sums.into_iter().map(T::from_c64).collect();
        Ok(Dense { values, rows: self.rows, cols: 1, layout: Layout::ColumnMajor })
    }
}

/// The first value that is not finite, as its line and its offset in that, and the part of it that is not. The
/// lines start at `corner`.
pub(crate) fn first_non_finite<'v, T: Scalar>(
    lines: impl Iterator<Item = &'v [T]>,
    (line, within): (usize, usize),
) -> Option<((usize, usize), f64)> {
    (line..).zip(lines).find_map(|(line, values)| {
        (within..).zip(values).find_map(|(at, value)| Some(((line, at), value.non_finite()?)))
    })
}

/// The error for a result of [`first_non_finite`] in a matrix of this layout.
pub(crate) fn refuse_non_finite(
    layout: Layout,
    found: Option<((usize, usize), f64)>,
) -> Result<()> {
    let Some(((line, within), value)) = found else { return Ok(()) };
    let (row, col) = layout.major_minor(line, within);
    Err(Error::NotFinite { row, col, value })
}

/// The Frobenius norm, also where the squares of the values would overflow or vanish.
pub(crate) fn norm<T: Scalar>(matrix: DenseRef<'_, T>) -> f64 {
    matrix.lines().map(norm2).fold(0.0, f64::hypot)
}

pub(crate) fn norm2<T: Scalar>(line: &[T]) -> f64 {
    let scaled_by = |scale: f64| {
        let mut sums = [0.0; 8];
        for values in parts(line).chunks(8) {
            sums.iter_mut()
                .zip(values)
                .for_each(|(sum, value)| *sum += (value.to_f64() * scale).powi(2));
        }
        sums.iter().sum::<f64>().sqrt() / scale
    };
    match scaled_by(1.0) {
        f64::INFINITY => scaled_by(1e-200),
        ..1e-120 => scaled_by(1e200),
        plain => plain,
    }
}

pub(crate) fn dot<T: Real>(x: &[f64], y: &[T]) -> f64 {
    let ((x, x_rest), (y, y_rest), mut sums) = (x.as_chunks::<8>(), y.as_chunks::<8>(), [0.0; 8]);
    for (x, y) in x.iter().zip(y) {
        (0..8).for_each(|k| sums[k] += x[k] * y[k].to_f64());
    }
    x_rest.iter().zip(y_rest).map(|(x, y)| x * y.to_f64()).chain(sums).sum()
}

/// Whether the parts of `T` are `f32`, whose range can be too small for what `f64` would solve.
pub(crate) fn is_f32<T: Scalar>() -> bool {
    size_of::<T::Real>() == size_of::<f32>()
}

/// The smallest positive normal value of `T`.
pub(crate) fn min_normal<T: Scalar>() -> f64 {
    if is_f32::<T>() { f32::MIN_POSITIVE.into() } else { f64::MIN_POSITIVE }
}

/// Whether a value is so near 0 that `f32` loses some or all of its digits. Always false for `f64`.
pub(crate) fn underflows_in<T: Scalar>(value: f64) -> bool {
    is_f32::<T>() && value.abs() < min_normal::<T>()
}

/// The power of two that takes a size to between 1 and 2, as far as `f64` has one.
pub(crate) fn scale_for(size: f64) -> f64 {
    match size {
        0.0 => 1.0,
        f64::INFINITY => 0.0,
        _ => f64::from_bits((2046 - (size.to_bits() >> 52).clamp(1, 2045)) << 52),
    }
}

/// [`probe`] with elements that all differ, so that no simple combination of them is zero.
pub(crate) fn uneven_probe<T: Scalar>(len: usize) -> Vec<T> {
    (0..len).map(|row| T::from_f64(probe(row) + 1.0 / (row + 3) as f64)).collect()
}

/// A vector of ones, plus twice a sign that looks random.
pub(crate) fn probe(row: usize) -> f64 {
    let row = row as u32;
    if row.wrapping_mul(row).wrapping_mul(0x9e37_79b9) >> 31 == 1 { 3.0 } else { -1.0 }
}
