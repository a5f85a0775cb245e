//! Tells decimal marks from commas between columns and from thousands separators.

use super::records::Records;
use super::value::{is_digits, is_integer, is_number, unsigned};
use crate::file::error::{Cause, PathlessError};

const ONE_OR_TWO: &str = "one number with a decimal comma, or two columns; add the first line \
                          \"sep=;\" for one column, or \"sep=,\" for two";
const GROUPED: &str = "a fraction or have a thousands separator; save the numbers without that \
                       separator or, if they are fractions, add a 0 to the end of this one";
const SPLIT: &str = "the rest of a number with a thousands separator; save the numbers without that \
                     separator and without leading zeros";

/// What follows the comma of a number such as `-1,5` or `1,5e-3`.
pub(super) fn comma_fraction(word: &[u8]) -> Option<&[u8]> {
    let at = word.iter().position(|&byte| byte == b',')?;
    (is_integer(&word[..at]) && is_number(word)).then_some(&word[at + 1..])
}

/// Whether the remaining records are one column with decimal commas, as opposed to cells that commas
/// separate. `named` is the number of columns that a header names.
pub(super) fn is_one_column(
    records: &mut Records<'_>,
    named: Option<usize>,
) -> Result<bool, PathlessError> {
    let (mut first_pair, mut pairs, mut singles, mut has_leading_zero) = (None, 0u64, 0u64, false);
    while records.advance()? {
        let text = records.text().trim_ascii();
        if let Some(fraction) = comma_fraction(text) {
            pairs += 1;
            has_leading_zero |= matches!(fraction, [b'0', b'0'..=b'9', ..]);
            first_pair
                .get_or_insert_with(|| Cause::ambiguous(text, ONE_OR_TWO).on_line(records.line()));
        } else if is_number(text) && !text.contains(&b'.') && !text.contains(&b',') {
            singles += 1;
        } else {
            return Ok(false);
        }
    }
    match (first_pair, named) {
        (None, _) | (_, Some(2..)) => Ok(false),
        (_, Some(1)) => Ok(true),
        _ if has_leading_zero => Ok(true),
        _ if pairs <= 2 && singles == 0 => Ok(false),
        (Some(error), _) => Err(error),
    }
}

/// Refuses the second of two cells such as `1,050.5` or `1 050`.
pub(super) fn check_not_split(before: &[u8], cell: &[u8]) -> Result<(), Cause> {
    match cell {
        [b'0', b'0'..=b'9', b'0'..=b'9'] | [b'0', b'0'..=b'9', b'0'..=b'9', b'.' | b',', ..]
            if is_leading_group(before) =>
        {
            Err(Cause::ambiguous(cell, SPLIT))
        }
        _ => Ok(()),
    }
}

fn is_leading_group(text: &[u8]) -> bool {
    let digits = unsigned(text);
    is_digits(digits) && digits.len() <= 3 && digits[0] != b'0'
}

/// The decimal mark of the numbers so far. A file has only one.
#[derive(Default)]
pub(super) struct DecimalMark {
    mark: Option<u8>,
    /// The first number with the mark and its line, while all of them look like `1,234`.
    doubt: Option<(Vec<u8>, u64)>,
    has_integer: bool,
}

impl DecimalMark {
    pub fn note(&mut self, number: &[u8], line: u64) -> Result<(), Cause> {
        let Some(at) = number.iter().position(|byte| b".,".contains(byte)) else {
            self.has_integer = true;
            return Ok(());
        };
        match self.mark.replace(number[at]) {
            None => self.doubt = Some((number.to_vec(), line)),
            Some(mark) if mark == number[at] => {}
            Some(b'.') => {
                let expected =
                    "a decimal point as in the numbers before, and no thousands separators";
                return Err(Cause::syntax(expected, number));
            }
            Some(_) => {
                let expected =
                    "a decimal comma as in the numbers before, and no thousands separators";
                return Err(Cause::syntax(expected, number));
            }
        }
        let (whole, fraction) = (&number[..at], &number[at + 1..]);
        if !(fraction.len() == 3 && is_digits(fraction) && is_leading_group(whole)) {
            self.doubt = None;
        }
        Ok(())
    }

    /// Refuses a mark that could be a thousands separator in every number. Semicolons go with decimal
    /// commas, so between them it is the point that is in doubt, and only beside whole numbers.
    pub fn check(self, has_semicolons: bool) -> Result<(), PathlessError> {
        let is_suspect = match self.mark {
            Some(b',') => !has_semicolons,
            _ => has_semicolons && self.has_integer,
        };
        match self.doubt.filter(|_| is_suspect) {
            Some((number, line)) => Err(Cause::ambiguous(&number, GROUPED).on_line(line)),
            None => Ok(()),
        }
    }
}
