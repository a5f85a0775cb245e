//! The rows of values, after the header and without their names.

use std::io::Read;

use super::cells::Cells;
use super::dialect::{Dialect, RowNames};
use super::records::Records;
use super::value::is_name;
use crate::file::error::{Cause, PathlessError};

pub(super) struct Table<'a> {
    records: Records<'a>,
    cells: Cells,
    row_names: RowNames,
    /// The line that set the number of cells in a row, and that number.
    width: Option<(u64, usize)>,
    rows: usize,
}

impl<'a> Table<'a> {
    pub fn new(stream: Box<dyn Read + Send + 'a>, dialect: Dialect) -> Result<Self, PathlessError> {
        let Dialect { separator, header, row_names, .. } = dialect;
        let mut records = Records::new(stream, Some(separator));
        for _ in 0..dialect.preamble {
            records.advance()?;
        }
        Ok(Self { records, cells: Cells::new(separator), row_names, width: header, rows: 0 })
    }

    /// Moves to the next row, which is as long as the others and has no empty cell. False at the end.
    pub fn advance(&mut self) -> Result<bool, PathlessError> {
        if !self.records.advance()? {
            return Ok(false);
        }
        if let Some(line) = self.records.empty_row().filter(|_| self.rows > 0) {
            return Err(Cause::EmptyCell(1).on_line(line));
        }
        self.split().map_err(|cause| cause.on_line(self.line()))?;
        self.rows += 1;
        Ok(true)
    }

    fn split(&mut self) -> Result<(), Cause> {
        self.cells.split(self.records.text())?;
        let (found, names) = (self.cells.len(), self.name_cells());
        let empty = self.values().position(<[u8]>::is_empty).or((found <= names).then_some(0));
        if let Some(col) = empty {
            return Err(Cause::EmptyCell(names + col + 1));
        }
        let (first, expected) = *self.width.get_or_insert((self.records.line(), found));
        if found != expected {
            return Err(Cause::Ragged { expected, first, found });
        }
        if let (RowNames::CountingFrom(start), name) = (self.row_names, self.cells.first())
            && name != (start + self.rows).to_string().as_bytes()
            && !is_name(name)
        {
            return Err(Cause::syntax("the row's number, counting up, or its name", name));
        }
        Ok(())
    }

    fn name_cells(&self) -> usize {
        usize::from(self.row_names != RowNames::Absent)
    }

    /// The cells of the current row that hold values.
    pub fn values(&self) -> impl Iterator<Item = &[u8]> {
        self.cells.iter().skip(self.name_cells())
    }

    pub fn text(&self) -> &[u8] {
        self.records.text()
    }

    pub fn line(&self) -> u64 {
        self.records.line()
    }

    /// The rows so far, the current one included, and the values in each.
    pub fn shape(&self) -> (usize, usize) {
        (self.rows, self.cells.len().saturating_sub(self.name_cells()))
    }
}
