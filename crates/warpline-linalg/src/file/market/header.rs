//! Reads the banner and the size line.

use super::words::{LINES, exact_words, parse_usize, words};
use crate::TooLarge;
use crate::file::error::{Cause, PathlessError};
use crate::file::lines::{LineRules, Lines};
use crate::file::rewind::Rewind;

const TAG: &[u8] = b"matrixmarket";

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Storage {
    /// A row and a column with each value.
    Coordinate,
    /// Values alone, column after column.
    Array,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Field {
    Real,
    Integer,
    /// A real and an imaginary part for each value.
    Complex,
    /// No values: each entry is 1.
    Pattern,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Symmetry {
    General,
    Symmetric,
    Skew,
    Hermitian,
}

#[derive(Clone, Copy)]
pub(super) struct Banner {
    pub storage: Storage,
    pub field: Field,
    pub symmetry: Symmetry,
}

#[derive(Clone, Copy)]
pub(in crate::file) struct Header {
    pub rows: usize,
    pub cols: usize,
    /// The lines of data that follow.
    pub(super) entries: u64,
    pub(super) banner: Banner,
}

/// Whether the first line that is not blank is a banner, whatever it declares.
pub(in crate::file) fn starts_with_banner(text: &[u8]) -> bool {
    let text = text.trim_ascii_start();
    let marks = text.iter().take_while(|&&byte| byte == b'%').count();
    let word = text[marks..].trim_ascii_start().get(..TAG.len());
    marks > 0 && word.is_some_and(|word| word.eq_ignore_ascii_case(TAG))
}

/// Whether a banner comes before any data. A file of blank lines, or a bad banner, is an error.
///
/// `max_line_bytes` allows for the first line of a file in another format.
pub(in crate::file) fn has_banner(
    text: &mut Rewind,
    max_line_bytes: usize,
) -> Result<bool, PathlessError> {
    let rules = LineRules { max_bytes: max_line_bytes, ..LINES };
    Ok(Banner::find(&mut Lines::new(text.pass()?, rules))?.is_some())
}

impl Header {
    /// `len` is the length of the file, if known.
    pub(super) fn read(lines: &mut Lines<'_>, len: Option<u64>) -> Result<Self, PathlessError> {
        let banner = Banner::find(lines)?.ok_or(Cause::Changed)?;
        if !lines.advance_to_data()? {
            return Err(lines.error_at_line(Cause::MissingSize));
        }
        let header =
            Self::parse(banner, lines.text()).map_err(|cause| lines.error_at_line(cause))?;
        let expected = header.entries;
        match len {
            Some(bytes) if expected > bytes / banner.shortest_entry() => {
                Err(lines.error_at_line(Cause::TooShort { expected, bytes }))
            }
            _ => Ok(header),
        }
    }

    fn parse(banner: Banner, line: &[u8]) -> Result<Self, Cause> {
        let (rows, cols, listed) = match banner.storage {
            Storage::Coordinate => {
                let [rows, cols, entries] =
                    exact_words(line, "the numbers of rows, columns and entries")?;
                (rows, cols, Some(parse_usize(entries, "the number of entries")?))
            }
            Storage::Array => {
                let [rows, cols] = exact_words(line, "the numbers of rows and columns")?;
                (rows, cols, None)
            }
        };
        let rows = parse_usize(rows, "the number of rows")?;
        let cols = parse_usize(cols, "the number of columns")?;
        if banner.symmetry != Symmetry::General && rows != cols {
            return Err(Cause::NotSquare { rows, cols });
        }
        let Some(all) = rows.checked_mul(cols) else {
            let bytes = (rows as u128 * cols as u128).saturating_mul(size_of::<f64>() as u128);
            return Err(TooLarge::refused(bytes).into());
        };
        let entries = listed.unwrap_or_else(|| match banner.symmetry {
            Symmetry::General => all,
            Symmetry::Symmetric | Symmetry::Hermitian => (all - rows) / 2 + rows,
            Symmetry::Skew => (all - rows) / 2,
        });
        Ok(Self { rows, cols, entries: entries as u64, banner })
    }
}

impl Banner {
    /// Blank lines and comments may come first.
    fn find(lines: &mut Lines<'_>) -> Result<Option<Self>, PathlessError> {
        let mut is_blank = true;
        while lines.advance()? {
            if lines.has_data() {
                return Ok(None);
            }
            let line = lines.text().trim_ascii().to_ascii_lowercase();
            is_blank &= line.is_empty();
            let marks = line.iter().take_while(|&&byte| byte == b'%').count();
            if let Some(rest) = line[marks..].trim_ascii_start().strip_prefix(TAG) {
                // After a single `%`, the tag may only be the start of a comment.
                if marks > 1 || words(rest).next() == Some(b"matrix") {
                    return Self::parse(rest).map(Some).map_err(|cause| lines.error_at_line(cause));
                }
            }
        }
        if is_blank { Err(Cause::Empty.into()) } else { Ok(None) }
    }

    /// `line` is what follows the tag, in lower case.
    fn parse(line: &[u8]) -> Result<Self, Cause> {
        let [object, storage, field, symmetry] = exact_words(
            line,
            "four words after %%MatrixMarket, such as \"matrix coordinate real general\"",
        )?;
        if object != b"matrix" {
            return Err(Cause::syntax("\"matrix\"", object));
        }
        let storage = match storage {
            b"coordinate" => Storage::Coordinate,
            b"array" => Storage::Array,
            other => return Err(Cause::syntax("\"coordinate\" or \"array\"", other)),
        };
        let field = match field {
            b"real" | b"double" => Field::Real,
            b"integer" | b"unsigned-integer" => Field::Integer,
            b"complex" => Field::Complex,
            b"pattern" if storage == Storage::Coordinate => Field::Pattern,
            b"pattern" => return Err(Cause::syntax("a field with values for an array", field)),
            other => {
                return Err(Cause::syntax(
                    "\"real\", \"complex\", \"integer\" or \"pattern\"",
                    other,
                ));
            }
        };
        let symmetry = match symmetry {
            b"general" => Symmetry::General,
            b"symmetric" => Symmetry::Symmetric,
            b"hermitian" => Symmetry::Hermitian,
            b"skew-symmetric" => Symmetry::Skew,
            other => {
                return Err(Cause::syntax(
                    "\"general\", \"symmetric\", \"skew-symmetric\" or \"hermitian\"",
                    other,
                ));
            }
        };
        Ok(Self { storage, field, symmetry })
    }

    /// The fewest bytes in an entry: a digit and a separator for each word.
    fn shortest_entry(self) -> u64 {
        match (self.storage, self.field) {
            (Storage::Array, Field::Complex) => 4,
            (Storage::Array, _) => 2,
            (Storage::Coordinate, Field::Complex) => 8,
            (Storage::Coordinate, Field::Pattern) => 4,
            (Storage::Coordinate, _) => 6,
        }
    }
}
