//! Reads the values of a file that has been surveyed.

use super::dialect::Dialect;
use super::survey::{FirstRow, Survey};
use super::table::Table;
use super::value;
use crate::file::conversion::{ConversionError, Precision, Underflows};
use crate::file::destination::Destination;
use crate::file::error::{Cause, PathlessError};
use crate::file::rewind::Rewind;
use crate::file::{REPORT_EVERY, number};

/// Delimited text whose shape is known.
pub(in crate::file) struct Body {
    text: Rewind,
    dialect: Dialect,
    survey: Survey,
    /// Whether the file's one row is read as a column.
    is_transposed: bool,
}

impl Body {
    pub fn open(mut text: Rewind) -> Result<Self, PathlessError> {
        let dialect = Dialect::detect(&mut text)?;
        let survey = Survey::of(&mut text, dialect)?;
        Ok(Self { text, dialect, survey, is_transposed: false })
    }

    pub fn shape(&self) -> (usize, usize) {
        let (rows, cols) = (self.survey.rows - self.header_rows(), self.survey.cols);
        if self.is_transposed { (cols, rows) } else { (rows, cols) }
    }

    fn header_rows(&self) -> usize {
        usize::from(matches!(self.survey.first_row, FirstRow::ColumnNumbers))
    }

    pub fn holds_integers(&self) -> bool {
        self.survey.holds_integers
    }

    pub fn is_complex(&self) -> bool {
        self.survey.is_complex
    }

    pub fn transpose_row(&mut self) {
        self.is_transposed = true;
    }

    pub fn expect_rows(&mut self, rows: usize) {
        if let FirstRow::Undecided(_) = self.survey.first_row {
            match self.survey.rows.checked_sub(rows) {
                Some(0) => self.survey.first_row = FirstRow::Values,
                Some(1) => self.survey.first_row = FirstRow::ColumnNumbers,
                _ => {}
            }
        }
    }

    pub fn read_into(
        mut self,
        matrix: &mut dyn Destination,
        report: &mut dyn FnMut(),
    ) -> Result<Underflows, PathlessError> {
        let (target, header_rows) = (matrix.target(), self.header_rows());
        let Survey { rows, cols, holds_integers, is_complex, first_row } = self.survey;
        if let FirstRow::Undecided(error) = first_row {
            return Err(error);
        }
        self.dialect.preamble += header_rows;
        let mut table = Table::new(self.text.last_pass()?, self.dialect)?;
        let must_be_exact = holds_integers && target.precision == Precision::Double;
        let (mut underflows, mut done) = (Underflows::default(), 0u64);
        for row in 0..rows - header_rows {
            if !table.advance()? || table.shape().1 != cols {
                return Err(Cause::Changed.into());
            }
            let at_line = |cause: Cause| cause.on_line(table.line());
            for (col, cell) in table.values().enumerate() {
                if done.is_multiple_of(REPORT_EVERY) {
                    report();
                }
                done += 1;
                let value = value::parse(cell, target.precision).map_err(at_line)?;
                if value.is_complex && !is_complex {
                    return Err(Cause::Changed.into());
                }
                let is_inexact = must_be_exact && number::is_rounded(cell, value.number.re);
                let inexact = is_inexact.then_some(ConversionError::Inexact);
                for loss in value.losses.into_iter().chain([inexact]).flatten() {
                    underflows.record((row, col), loss, target).map_err(at_line)?;
                }
                let (row, col) = if self.is_transposed { (col, row) } else { (row, col) };
                matrix.set(row, col, value.number);
            }
        }
        if table.advance()? {
            return Err(Cause::Changed.into());
        }
        Ok(if self.is_transposed { underflows.transposed() } else { underflows })
    }
}
