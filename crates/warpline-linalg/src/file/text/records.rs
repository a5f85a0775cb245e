//! The lines that have content, without their comments.

use std::io::Read;

use crate::file::error::{Cause, PathlessError};
use crate::file::lines::{CTRL_Z, LineRules, Lines};

/// Room for a row of 600,000 values with all their digits.
pub(in crate::file) const MAX_LINE_BYTES: usize = 16 << 20;

/// What a spreadsheet saves for a formula that failed. To take one for a comment would drop its row.
const FORMULA_ERRORS: [&str; 13] = [
    "#N/A", "#NV", "#DIV/0!", "#NAME?", "#NULL!", "#NUM!", "#REF!", "#VALUE!", "#SPILL!", "#CALC!",
    "#WERT!", "#ZAHL!", "#BEZUG!",
];

pub(super) struct Records<'a> {
    lines: Lines<'a>,
    /// The length of the current line without its comment.
    len: usize,
    separator: Option<u8>,
    empty_row: Option<u64>,
    has_variable: bool,
}

impl<'a> Records<'a> {
    pub fn new(stream: Box<dyn Read + Send + 'a>, separator: Option<u8>) -> Self {
        let lines =
            Lines::new(stream, LineRules { max_bytes: MAX_LINE_BYTES, is_data: has_content });
        Self { lines, len: 0, separator, empty_row: None, has_variable: false }
    }

    pub fn text(&self) -> &[u8] {
        &self.lines.text()[..self.len]
    }

    pub fn line(&self) -> u64 {
        self.lines.number()
    }

    /// The line of a row of empty cells between the last record and this one.
    pub fn empty_row(&self) -> Option<u64> {
        self.empty_row
    }

    /// Moves to the next record. False at the end of the file.
    pub fn advance(&mut self) -> Result<bool, PathlessError> {
        self.empty_row = None;
        while self.lines.advance()? {
            self.len = without_comment(self.lines.text()).len();
            if self.lines.has_data() {
                return Ok(true);
            }
            if self.len == self.lines.text().len()
                && self.separator.is_some_and(|it| it != b' ' && self.text().contains(&it))
            {
                self.empty_row.get_or_insert(self.lines.number());
            }
            self.check_comment().map_err(|cause| self.lines.error_at_line(cause))?;
        }
        Ok(false)
    }

    /// Refuses the comments of formats whose lines of numbers are not the rows of one matrix.
    fn check_comment(&mut self) -> Result<(), Cause> {
        let comment = self.lines.text().trim_ascii();
        if let Some(kind) = comment.strip_prefix(b"# type: ") {
            if std::mem::replace(&mut self.has_variable, true)
                || kind.ends_with(b" matrix") && !matches!(kind, b"float matrix" | b"bool matrix")
                || kind.ends_with(b"range")
            {
                return Err(Cause::syntax(
                    "one full matrix, as from Octave's save -ascii",
                    comment,
                ));
            }
        } else if comment.starts_with(b"# ndims: ") {
            return Err(Cause::syntax("one full matrix, as from Octave's save -ascii", comment));
        }
        let has = |word: &[u8]| comment.windows(word.len()).any(|it| it.eq_ignore_ascii_case(word));
        if has(b"matrix coordinate ") || has(b"matrix array ") && has(b"market") {
            return Err(Cause::syntax("a banner that starts with %%MatrixMarket", comment));
        }
        Ok(())
    }
}

/// A lone `""` counts, as that is how a single column shows an empty cell.
fn has_content(line: &[u8]) -> bool {
    let text = without_comment(line).trim_ascii();
    text == b"\"\"" || text.iter().any(|byte| !b" \t,;|\"".contains(byte))
}

/// A comment starts a line or follows a space. After a value, `%` must have a word after it, so that
/// `5 %` is not taken for 5.
fn without_comment(line: &[u8]) -> &[u8] {
    let line = line.strip_suffix(&[CTRL_Z]).unwrap_or(line);
    if !line.contains(&b'#') && !line.contains(&b'%') {
        return line;
    }
    let indent = line.len() - line.trim_ascii_start().len();
    let mut is_quoted = false;
    for (at, &byte) in line.iter().enumerate() {
        is_quoted ^= byte == b'"';
        if is_quoted || at > indent && !line[at - 1].is_ascii_whitespace() {
            continue;
        }
        let is_comment = match line[at..] {
            [b'#', ..] => !FORMULA_ERRORS.iter().any(|it| line[at..].starts_with(it.as_bytes())),
            [b'%', ..] if at == indent => true,
            [b'%', b' ', next, ..] | [b'%', next, ..] => next.is_ascii_alphabetic(),
            _ => false,
        };
        if is_comment {
            return &line[..at];
        }
    }
    line
}
