//! Values in a file that the element type cannot hold.
//!
//! Beside larger values, those that are too small are as good as 0, as in the far corners of a kernel
//! matrix. But a row or column that has nothing larger would be lost.

use super::error::Cause;
use crate::Real;
use crate::norms::min_normal;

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
    pub fn record<T>(
        &mut self,
        (row, col): (usize, usize),
        loss: ConversionError,
    ) -> Result<(), Cause> {
        match loss {
            ConversionError::Overflow => return Err(Cause::overflow::<T>(row, col)),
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
    pub fn check<T: Real>(&self, rows: &[f64], cols: &[f64]) -> Result<(), Cause> {
        let first_lost = |noted: &[bool], sizes: &[f64]| {
            noted.iter().zip(sizes).position(|(&noted, &size)| noted && size < min_normal::<T>())
        };
        let col = first_lost(&self.cols, cols).filter(|_| rows.len() > 1 || cols.len() == 1);
        let row = first_lost(&self.rows, rows).filter(|_| cols.len() > 1);
        match col.map(|col| ("column", col)).or(row.map(|row| ("row", row))) {
            Some((line, index)) => {
                Err(Cause::Underflow { line, index: index + 1, target: std::any::type_name::<T>() })
            }
            None => Ok(()),
        }
    }
}
