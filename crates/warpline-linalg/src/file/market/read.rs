//! Reads the entries into a column-major matrix, filling in the triangle that a symmetry omits.

use warpline_io::Input;

use super::header::{Field, Header, Storage, Symmetry};
use super::lines::{Lines, exact_words};
use super::{REPORT_EVERY, number};
use crate::dealt::LocalTiles;
use crate::file::conversion::{ConversionError, Underflows};
use crate::file::error::{Cause, PathlessError};
use crate::norms::is_f32;
use crate::{Dense, Layout, Real, TooLarge, memory};

/// A Matrix Market file, read up to its first entry.
pub(in crate::file) struct Body {
    header: Header,
    lines: Lines,
    /// Whether the file's one row is read as a column.
    is_transposed: bool,
}

impl Body {
    /// `len` is the length of `input`, if known.
    pub fn open(input: Input<'static>, len: Option<u64>) -> Result<Self, PathlessError> {
        let mut lines = Lines::new(Box::new(input.decode()?));
        let header = Header::read(&mut lines, len)?;
        Ok(Self { header, lines, is_transposed: false })
    }

    pub fn shape(&self) -> (usize, usize) {
        let Header { rows, cols, .. } = self.header;
        if self.is_transposed { (cols, rows) } else { (rows, cols) }
    }

    pub fn holds_integers(&self) -> bool {
        self.header.banner.field != Field::Real
    }

    pub fn transpose_row(&mut self) {
        self.is_transposed = true;
    }

    pub fn read<T: Real>(
        self,
        report: &mut dyn FnMut(),
    ) -> Result<(Dense<T>, Underflows), PathlessError> {
        let (rows, cols) = self.shape();
        let mut matrix = Dense::zeros(rows, cols, Layout::ColumnMajor)?;
        self.read_into(&mut matrix, report).map(|underflows| (matrix, underflows))
    }

    /// `matrix` holds zeros.
    pub fn read_into<T: Real>(
        self,
        matrix: &mut impl Destination<Element = T>,
        report: &mut dyn FnMut(),
    ) -> Result<Underflows, PathlessError> {
        let Self { header, mut lines, is_transposed } = self;
        let mut assembler = Assembler::new(header, matrix, is_transposed)?;
        let expected = header.entries;
        for found in 0..expected {
            if found % REPORT_EVERY == 0 {
                report();
            }
            if !lines.advance_to_data()? {
                return Err(lines.error_at_line(Cause::MissingEntries { expected, found }));
            }
            match header.banner.storage {
                Storage::Coordinate => assembler.coordinate_entry(lines.text()),
                Storage::Array => assembler.array_entry(lines.text()),
            }
            .map_err(|cause| lines.error_at_line(cause))?;
        }
        if lines.advance_to_data()? {
            return Err(lines.error_at_line(Cause::ExtraEntries(expected)));
        }
        Ok(if is_transposed { assembler.underflows.transposed() } else { assembler.underflows })
    }
}

/// Where a file's entries go. A rank keeps only those of its own tiles.
pub(in crate::file) trait Destination {
    type Element;

    fn slot(&mut self, row: usize, col: usize) -> Option<&mut Self::Element>;
}

impl<T> Destination for Dense<T> {
    type Element = T;

    fn slot(&mut self, row: usize, col: usize) -> Option<&mut T> {
        Some(&mut self[(row, col)])
    }
}

impl<T> Destination for LocalTiles<'_, T> {
    type Element = T;

    fn slot(&mut self, row: usize, col: usize) -> Option<&mut T> {
        self.get_mut(row, col)
    }
}

/// A matrix being put together. Rows and columns are the file's, and count from 0.
struct Assembler<'m, M> {
    matrix: &'m mut M,
    is_transposed: bool,
    rows: usize,
    cols: usize,
    field: Field,
    symmetry: Symmetry,
    /// In an array, where the next value goes.
    next: (usize, usize),
    /// In a coordinate file with a symmetry, a bit for each position that has been given.
    given: Vec<u64>,
    underflows: Underflows,
}

impl<'m, T: Real, M: Destination<Element = T>> Assembler<'m, M> {
    fn new(header: Header, matrix: &'m mut M, is_transposed: bool) -> Result<Self, TooLarge> {
        let Header { rows, cols, banner, .. } = header;
        let tracked = banner.storage == Storage::Coordinate && banner.symmetry != Symmetry::General;
        let bits = if tracked { rows as u128 * cols as u128 } else { 0 };
        Ok(Self {
            matrix,
            is_transposed,
            rows,
            cols,
            field: banner.field,
            symmetry: banner.symmetry,
            next: (usize::from(banner.symmetry == Symmetry::Skew), 0),
            given: memory::zeroed(bits.div_ceil(64))?,
            underflows: Underflows::default(),
        })
    }

    /// Several values on a line are refused: if they were a row, they would be read transposed.
    fn array_entry(&mut self, line: &[u8]) -> Result<(), Cause> {
        let [word] = exact_words(line, "one value on each line")?;
        let (row, col) = self.next;
        let value = self.value(word, row, col)?;
        self.set(row, col, value);
        self.next = match self.symmetry {
            _ if row + 1 < self.rows => (row + 1, col),
            Symmetry::General => (0, col + 1),
            Symmetry::Symmetric => (col + 1, col + 1),
            Symmetry::Skew => (col + 2, col + 1),
        };
        Ok(())
    }

    fn coordinate_entry(&mut self, line: &[u8]) -> Result<(), Cause> {
        let [row, col, word] = if self.field == Field::Pattern {
            let [row, col] = exact_words(line, "a row and a column")?;
            [row, col, b"1"]
        } else {
            exact_words(line, "a row, a column and a value")?
        };
        let row = number::parse_usize(row, "a row number")?;
        let col = number::parse_usize(col, "a column number")?;
        let Self { rows, cols, .. } = *self;
        if !(1..=rows).contains(&row) || !(1..=cols).contains(&col) {
            return Err(Cause::OutOfRange { row, col, rows, cols });
        }
        let (row, col) = (row - 1, col - 1);
        let value = self.value(word, row, col)?;
        if self.symmetry == Symmetry::Skew && row == col && value.to_f64() != 0.0 {
            return Err(Cause::SkewDiagonal(row + 1));
        }
        if self.symmetry != Symmetry::General && row != col {
            self.mark_given(row, col)?;
        }
        self.add(row, col, value)
    }

    fn value(&mut self, word: &[u8], row: usize, col: usize) -> Result<T, Cause> {
        let (value, loss) = number::real::<T>(word)?;
        let is_inexact = self.field == Field::Integer
            && !is_f32::<T>()
            && number::is_rounded(word, value.to_f64());
        if let Some(loss) = loss.or(is_inexact.then_some(ConversionError::Inexact)) {
            self.underflows.record::<T>((row, col), loss)?;
            if self.symmetry != Symmetry::General {
                self.underflows.record::<T>((col, row), loss)?;
            }
        }
        if self.field == Field::Integer && value.to_f64().fract().abs() > 0.0 {
            return Err(Cause::syntax("an integer, as the banner declares", word));
        }
        Ok(value)
    }

    /// Notes that a position is given, unless its mirror image was.
    fn mark_given(&mut self, row: usize, col: usize) -> Result<(), Cause> {
        let side = self.rows;
        let (own, mirror) = (col * side + row, row * side + col);
        if self.given[mirror / 64] & (1 << (mirror % 64)) != 0 {
            return Err(Cause::BothTriangles { row: row + 1, col: col + 1 });
        }
        self.given[own / 64] |= 1 << (own % 64);
        Ok(())
    }

    fn add(&mut self, row: usize, col: usize, value: T) -> Result<(), Cause> {
        let own = self.slot(row, col).map(|old| old.to_f64());
        let old = own.or_else(|| self.mirror(row, col).map(|(old, sign)| sign * old.to_f64()));
        let (old, new) = (old.unwrap_or(0.0), value.to_f64());
        // Adding to the initial zero would lose the sign of -0.
        let sum = if old == 0.0 { value } else { T::from_f64(old + new) };
        if sum.to_f64().is_infinite() && old.is_finite() && new.is_finite() {
            return Err(Cause::overflow::<T>(row, col));
        }
        self.set(row, col, sum);
        Ok(())
    }

    fn set(&mut self, row: usize, col: usize, value: T) {
        if let Some((slot, sign)) = self.mirror(row, col) {
            *slot = T::from_f64(sign * value.to_f64());
        }
        if let Some(slot) = self.slot(row, col) {
            *slot = value;
        }
    }

    fn slot(&mut self, row: usize, col: usize) -> Option<&mut T> {
        if self.is_transposed { self.matrix.slot(col, row) } else { self.matrix.slot(row, col) }
    }

    /// The element that a symmetry ties to this one, and the factor between them.
    fn mirror(&mut self, row: usize, col: usize) -> Option<(&mut T, f64)> {
        let sign = match self.symmetry {
            Symmetry::General => return None,
            Symmetry::Symmetric => 1.0,
            Symmetry::Skew => -1.0,
        };
        Some((self.slot(col, row)?, sign))
    }
}
