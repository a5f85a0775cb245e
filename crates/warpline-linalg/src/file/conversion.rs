//! Values in a file that the element type cannot hold.
//!
//! Beside larger values, those that are too small are as good as 0, as in the far corners of a kernel
//! matrix or beside the other part of a complex value. But a row or column that has nothing larger
//! would be lost.

use super::error::Cause;
use crate::Scalar;

/// The precision of a real value, or of each part of a complex one.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Precision {
    Single,
    Double,
}

impl Precision {
    pub fn of<T: Scalar>() -> Self {
        if size_of::<T::Real>() == size_of::<f32>() { Self::Single } else { Self::Double }
    }

    pub fn round(self, value: f64) -> f64 {
        if self == Self::Single { f64::from(value as f32) } else { value }
    }

    /// Whether an `f64` is so near 0 that it loses some or all of its digits.
    pub fn underflows(self, value: f64) -> bool {
        self == Self::Single && value.abs() < self.min_normal()
    }

    fn min_normal(self) -> f64 {
        if self == Self::Single { f32::MIN_POSITIVE.into() } else { f64::MIN_POSITIVE }
    }
}

/// The element type asked for, as code that is not generic sees it.
#[derive(Clone, Copy)]
pub(super) struct Target {
    pub name: &'static str,
    pub precision: Precision,
}

impl Target {
    pub fn of<T: Scalar>() -> Self {
        Self { name: T::NAME, precision: Precision::of::<T>() }
    }
}

/// What is wrong with a value.
#[derive(Clone, Copy)]
pub(super) enum ConversionError {
    Overflow,
    Underflow,
    /// It is an integer that `f64` rounds.
    Inexact,
}

/// The rows and columns in which a value has lost digits, or become 0.
#[derive(Default)]
pub(super) struct Underflows {
    rows: Vec<bool>,
    cols: Vec<bool>,
}

impl Underflows {
    /// Records an underflow, and fails on any other error.
    pub fn record(
        &mut self,
        (row, col): (usize, usize),
        loss: ConversionError,
        target: Target,
    ) -> Result<(), Cause> {
        match loss {
            ConversionError::Overflow => return Err(Cause::overflow(row, col, target)),
            ConversionError::Inexact => return Err(Cause::Inexact { row: row + 1, col: col + 1 }),
            ConversionError::Underflow => {}
        }
        for (lines, index) in [(&mut self.rows, row), (&mut self.cols, col)] {
            lines.resize(lines.len().max(index + 1), false);
            lines[index] = true;
        }
        Ok(())
    }

    pub fn transposed(self) -> Self {
        Self { rows: self.cols, cols: self.rows }
    }

    pub fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }

    /// Takes the largest magnitude in each row and in each column. A vector counts as a whole.
    pub fn check(&self, rows: &[f64], cols: &[f64], target: Target) -> Result<(), Cause> {
        let least = target.precision.min_normal();
        let first_lost = |noted: &[bool], sizes: &[f64]| {
            noted.iter().zip(sizes).position(|(&noted, &size)| noted && size < least)
        };
        let col = first_lost(&self.cols, cols).filter(|_| rows.len() > 1 || cols.len() == 1);
        let row = first_lost(&self.rows, rows).filter(|_| cols.len() > 1);
        match col.map(|col| ("column", col)).or(row.map(|row| ("row", row))) {
            Some((line, index)) => {
                Err(Cause::Underflow { line, index: index + 1, target: target.name })
            }
            None => Ok(()),
        }
    }
}
