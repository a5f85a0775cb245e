//! Checks every value, and finds the shape and the kind of the numbers.

use super::decimal::{self, DecimalMark};
use super::dialect::Dialect;
use super::table::Table;
use super::value::{self, count_from_zero, is_integer};
use crate::file::conversion::Precision;
use crate::file::error::{Cause, PathlessError};
use crate::file::rewind::Rewind;

const HEADER_OR_VALUES: &str = "the column numbers that pandas writes, or a row of values; start the \
                                line with # if it is a header, or write its 0 as 0e0 if it is not";

const INDEX_OR_VALUES: &str = "a row that starts with the index that pandas writes, or with a value; \
                               save it with index=False, or write this 0 as 0e0";

pub(super) struct Survey {
    /// With the first row, whatever that is.
    pub rows: usize,
    pub cols: usize,
    pub holds_integers: bool,
    pub is_complex: bool,
    pub first_row: FirstRow,
}

pub(super) enum FirstRow {
    Values,
    ColumnNumbers,
    /// With the error for reading it so.
    Undecided(PathlessError),
}

impl Survey {
    pub fn of(text: &mut Rewind, dialect: Dialect) -> Result<Self, PathlessError> {
        let mut table = Table::new(text.pass()?, dialect)?;
        let (mut holds_integers, mut is_complex) = (true, false);
        let (mut mark, mut numbered) = (DecimalMark::default(), None::<Numbered>);
        let may_split_numbers = b", ".contains(&dialect.separator);
        let mut index_error = None;
        while table.advance()? {
            let (line, mut before) = (table.line(), &[][..]);
            let at_line = |cause: Cause| cause.on_line(line);
            for (col, cell) in table.values().enumerate() {
                is_complex |= value::parse(cell, Precision::Double).map_err(at_line)?.is_complex;
                holds_integers = holds_integers && is_integer(cell);
                mark.note(cell, line).map_err(at_line)?;
                if may_split_numbers {
                    decimal::check_not_split(before, cell).map_err(at_line)?;
                }
                if let Some(numbered) = &mut numbered {
                    numbered.note(col, cell);
                }
                before = cell;
            }
            if table.shape().0 == 1 && dialect.preamble == 0 && count_from_zero(table.values()) {
                numbered = Some(Numbered::new(&table));
            }
            if table.shape().0 == 1 && dialect.preamble == 0 && dialect.separator != b' ' {
                index_error = Some(at_line(Cause::ambiguous(table.text(), INDEX_OR_VALUES)));
            }
            index_error.take_if(|_| !starts_with_index(&table));
        }
        mark.check(dialect.has_semicolons)?;
        let (rows, cols) = table.shape();
        if let Some(error) = index_error.filter(|_| rows > 2 && cols > 1) {
            return Err(error);
        }
        let first_row = numbered.filter(|_| rows > 1).map_or(FirstRow::Values, Numbered::verdict);
        Ok(Self { rows, cols, holds_integers, is_complex, first_row })
    }
}

/// Whether the current row has its own number, from 0, and no other integer.
fn starts_with_index(table: &Table<'_>) -> bool {
    let mut values = table.values();
    values.next() == Some((table.shape().0 - 1).to_string().as_bytes()) && !values.any(is_integer)
}

/// How the values are written below a first row of `0,1,2`.
struct Numbered {
    error: PathlessError,
    /// For each column, whether it has an integer and whether it has any other number.
    columns: Vec<[bool; 2]>,
    has_point_zero: bool,
}

impl Numbered {
    fn new(table: &Table<'_>) -> Self {
        let error = Cause::ambiguous(table.text(), HEADER_OR_VALUES).on_line(table.line());
        Self { error, columns: vec![[false; 2]; table.shape().1], has_point_zero: false }
    }

    fn note(&mut self, col: usize, cell: &[u8]) {
        self.columns[col][usize::from(!is_integer(cell))] = true;
        self.has_point_zero |= cell.ends_with(b".0") || cell.ends_with(b",0");
    }

    /// pandas does not mix `1` and `1.5` in a column. A program that writes `2.0`, and never `2`, would
    /// not write values as `0,1,2`; but a person might type `0` or `0,1` so.
    fn verdict(self) -> FirstRow {
        if self.columns.contains(&[true, true]) {
            FirstRow::Values
        } else if self.has_point_zero
            && self.columns.len() > 2
            && self.columns.iter().all(|&[has_integer, _]| !has_integer)
        {
            FirstRow::ColumnNumbers
        } else {
            FirstRow::Undecided(self.error)
        }
    }
}
