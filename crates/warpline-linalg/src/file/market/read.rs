//! Reads the entries into a column-major matrix, filling in the triangle that a symmetry omits.

use super::header::{Field, Header, Storage, Symmetry};
use super::words::{LINES, exact_words, parse_usize};
use crate::file::conversion::{ConversionError, Precision, Target, Underflows};
use crate::file::destination::Destination;
use crate::file::error::{Cause, PathlessError};
use crate::file::lines::Lines;
use crate::file::source::Stream;
use crate::file::{REPORT_EVERY, number};
use crate::{TooLarge, c64, memory};

/// A Matrix Market file, read up to its first entry.
pub(in crate::file) struct Body {
    header: Header,
    lines: Lines<'static>,
    /// Whether the file's one row is read as a column.
    is_transposed: bool,
}

impl Body {
    /// `len` is the length of the file, if known.
    pub fn open(text: Stream, len: Option<u64>) -> Result<Self, PathlessError> {
        let mut lines = Lines::new(text, LINES);
        let header = Header::read(&mut lines, len)?;
        Ok(Self { header, lines, is_transposed: false })
    }

    pub fn shape(&self) -> (usize, usize) {
        let Header { rows, cols, .. } = self.header;
        if self.is_transposed { (cols, rows) } else { (rows, cols) }
    }

    pub fn holds_integers(&self) -> bool {
        matches!(self.header.banner.field, Field::Integer | Field::Pattern)
    }

    pub fn is_complex(&self) -> bool {
        self.header.banner.field == Field::Complex
    }

    pub fn transpose_row(&mut self) {
        self.is_transposed = true;
    }

    /// `matrix` holds zeros.
    pub fn read_into(
        self,
        matrix: &mut dyn Destination,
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

/// A matrix being put together. Rows and columns are the file's, and count from 0.
struct Assembler<'m> {
    matrix: &'m mut dyn Destination,
    target: Target,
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

impl<'m> Assembler<'m> {
    fn new(
        header: Header,
        matrix: &'m mut dyn Destination,
        is_transposed: bool,
    ) -> Result<Self, TooLarge> {
        let Header { rows, cols, banner, .. } = header;
        let tracked = banner.storage == Storage::Coordinate && banner.symmetry != Symmetry::General;
        let bits = if tracked { rows as u128 * cols as u128 } else { 0 };
        Ok(Self {
            target: matrix.target(),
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
        let (row, col) = self.next;
        let value = if self.field == Field::Complex {
            let parts: [_; 2] = exact_words(line, "a real and an imaginary part on each line")?;
            self.value(&parts, row, col)?
        } else {
            self.value(&exact_words::<1>(line, "one value on each line")?, row, col)?
        };
        self.set(row, col, value);
        self.next = match self.symmetry {
            _ if row + 1 < self.rows => (row + 1, col),
            Symmetry::General => (0, col + 1),
            Symmetry::Symmetric | Symmetry::Hermitian => (col + 1, col + 1),
            Symmetry::Skew => (col + 2, col + 1),
        };
        Ok(())
    }

    fn coordinate_entry(&mut self, line: &[u8]) -> Result<(), Cause> {
        match self.field {
            Field::Pattern => {
                let [row, col] = exact_words(line, "a row and a column")?;
                self.entry_at(row, col, &[b"1"])
            }
            Field::Complex => {
                let [row, col, re, im] =
                    exact_words(line, "a row, a column, a real and an imaginary part")?;
                self.entry_at(row, col, &[re, im])
            }
            Field::Real | Field::Integer => {
                let [row, col, word] = exact_words(line, "a row, a column and a value")?;
                self.entry_at(row, col, &[word])
            }
        }
    }

    fn entry_at(&mut self, row: &[u8], col: &[u8], parts: &[&[u8]]) -> Result<(), Cause> {
        let row = parse_usize(row, "a row number")?;
        let col = parse_usize(col, "a column number")?;
        let Self { rows, cols, .. } = *self;
        if !(1..=rows).contains(&row) || !(1..=cols).contains(&col) {
            return Err(Cause::OutOfRange { row, col, rows, cols });
        }
        let (row, col) = (row - 1, col - 1);
        let value = self.value(parts, row, col)?;
        if self.symmetry != Symmetry::General && row != col {
            self.mark_given(row, col)?;
        }
        self.add(row, col, value)
    }

    /// Takes the real part and, in a complex file, the imaginary part.
    fn value(&mut self, parts: &[&[u8]], row: usize, col: usize) -> Result<c64, Cause> {
        let re = self.part(parts[0], row, col)?;
        let im = parts.get(1).map_or(Ok(0.0), |word| self.part(word, row, col))?;
        if self.symmetry == Symmetry::Skew && row == col && (re != 0.0 || im != 0.0) {
            return Err(Cause::SkewDiagonal(row + 1));
        }
        Ok(c64::new(re, im))
    }

    fn part(&mut self, word: &[u8], row: usize, col: usize) -> Result<f64, Cause> {
        let (value, loss) = number::real(word, self.target.precision)?;
        let is_inexact = self.field == Field::Integer
            && self.target.precision == Precision::Double
            && number::is_rounded(word, value);
        if let Some(loss) = loss.or(is_inexact.then_some(ConversionError::Inexact)) {
            self.underflows.record((row, col), loss, self.target)?;
            if self.symmetry != Symmetry::General {
                self.underflows.record((col, row), loss, self.target)?;
            }
        }
        if self.field == Field::Integer && value.fract().abs() > 0.0 {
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

    fn add(&mut self, row: usize, col: usize, value: c64) -> Result<(), Cause> {
        let own = self.get(row, col);
        let is_mirrored = own.is_none() && self.symmetry != Symmetry::General;
        let image = if is_mirrored { self.get(col, row) } else { None };
        let old = own.or_else(|| self.mirrored(image?)).unwrap_or_default();
        let sum = |old: f64, new: f64| {
            // Adding to the initial zero would lose the sign of -0.
            let sum = if old == 0.0 { new } else { self.target.precision.round(old + new) };
            if sum.is_infinite() && old.is_finite() && new.is_finite() {
                return Err(Cause::overflow(row, col, self.target));
            }
            Ok(sum)
        };
        let sum = c64::new(sum(old.re, value.re)?, sum(old.im, value.im)?);
        self.set(row, col, sum);
        Ok(())
    }

    fn get(&mut self, row: usize, col: usize) -> Option<c64> {
        let (row, col) = if self.is_transposed { (col, row) } else { (row, col) };
        self.matrix.get(row, col)
    }

    fn set(&mut self, row: usize, col: usize, value: c64) {
        let (row, col) = if self.is_transposed { (col, row) } else { (row, col) };
        if let Some(image) = self.mirrored(value).filter(|_| row != col) {
            self.matrix.set(col, row, image);
        }
        self.matrix.set(row, col, value);
    }

    /// The value that a symmetry puts across the diagonal from this one.
    fn mirrored(&self, value: c64) -> Option<c64> {
        // The imaginary part of a real value stays +0.
        let negated_im = 0.0 - value.im;
        match self.symmetry {
            Symmetry::General => None,
            Symmetry::Symmetric => Some(value),
            Symmetry::Skew => Some(c64::new(-value.re, negated_im)),
            Symmetry::Hermitian => Some(c64::new(value.re, negated_im)),
        }
    }
}
