//! What a cell holds: a real or complex number, or a name.

use std::borrow::Cow;

use crate::c64;
use crate::file::conversion::{ConversionError, Precision};
use crate::file::{Cause, number};

/// What programs write in place of a number.
const PLACEHOLDERS: [&str; 9] =
    ["na", "n/a", "<na>", "null", "none", "missing", "true", "false", "nat"];

pub(super) struct Value {
    pub number: c64,
    pub is_complex: bool,
    /// Of the real and the imaginary part.
    pub losses: [Option<ConversionError>; 2],
}

/// Parses a number with either decimal mark. A complex one is `1+2i`, `2i` or `(1+2j)`.
pub(super) fn parse(cell: &[u8], precision: Precision) -> Result<Value, Cause> {
    let parsed = with_points(cell).and_then(|text| {
        let part = |word: &[u8]| number::real(word, precision).ok();
        let ((re, re_loss), im) = match complex_parts(&text) {
            Some((re, b"+")) => (part(re)?, Some((1.0, None))),
            Some((re, b"-")) => (part(re)?, Some((-1.0, None))),
            Some((re, im)) => (part(re)?, Some(part(im)?)),
            None => (part(&text)?, None),
        };
        let (is_complex, (im, im_loss)) = (im.is_some(), im.unwrap_or_default());
        Some(Value { number: c64::new(re, im), is_complex, losses: [re_loss, im_loss] })
    });
    parsed.ok_or_else(|| {
        let is_grouped = cell.iter().all(|byte| byte.is_ascii_digit() || b"+-.,' _".contains(byte))
            && cell.iter().filter(|byte| b".,' _".contains(byte)).count() > 1;
        let expected =
            if is_grouped { "one number, without thousands separators" } else { "a number" };
        Cause::syntax(expected, cell)
    })
}

/// A decimal comma has a digit after it.
fn with_points(cell: &[u8]) -> Option<Cow<'_, [u8]>> {
    if !cell.contains(&b',') {
        return Some(cell.into());
    }
    let point = |(at, &byte): (usize, &u8)| match byte {
        b',' => cell.get(at + 1)?.is_ascii_digit().then_some(b'.'),
        b'.' => None,
        _ => Some(byte),
    };
    cell.iter().enumerate().map(point).collect::<Option<Vec<_>>>().map(Cow::from)
}

fn complex_parts(text: &[u8]) -> Option<(&[u8], &[u8])> {
    let ([b'(', text @ .., b'i' | b'j', b')'] | [text @ .., b'i' | b'j']) = text else {
        return None;
    };
    let is_sign = |at: &usize| b"+-".contains(&text[*at]) && !b"eEdD".contains(&text[at - 1]);
    Some(match (1..text.len()).rfind(is_sign).map(|at| text.split_at(at)) {
        // NumPy's formats can give `1+-2j`.
        Some(([re @ .., b'+'], im @ [b'-', ..])) => (re, im),
        Some(parts) => parts,
        None => (b"0", text),
    })
}

pub(super) fn is_number(cell: &[u8]) -> bool {
    parse(cell, Precision::Double).is_ok()
}

/// Whether a cell is digits, with or without a sign.
pub(super) fn is_integer(cell: &[u8]) -> bool {
    is_digits(unsigned(cell))
}

pub(super) fn is_digits(text: &[u8]) -> bool {
    !text.is_empty() && text.iter().all(u8::is_ascii_digit)
}

pub(super) fn unsigned(cell: &[u8]) -> &[u8] {
    if let [b'+' | b'-', rest @ ..] = cell { rest } else { cell }
}

/// Whether a cell can be the name of a column, and cannot be a number that is mistyped or missing.
pub(super) fn is_name(cell: &[u8]) -> bool {
    let text = String::from_utf8_lossy(cell);
    let is_letter = |letter: char| letter.is_alphabetic() || letter == char::REPLACEMENT_CHARACTER;
    let start = text.chars().find(|&letter| letter.is_ascii_digit() || is_letter(letter));
    // As in `O.5`, `l0` and `x1.5`.
    let is_mistyped = cell.iter().any(u8::is_ascii_digit)
        && (is_number(text.replace(['O', 'o', 'l'], "0").as_bytes())
            || is_number(&cell[1..]) && !is_integer(&cell[1..]) && cell[1] != b'.');
    let is_fraction = |word: &[u8]| is_number(word) && word.iter().any(|byte| b".,".contains(byte));
    start.is_some_and(is_letter)
        && !cell.split(|&byte| byte == b' ').any(is_fraction)
        && !is_mistyped
        && !is_number(cell)
        && !cell.starts_with(b"#")
        && !PLACEHOLDERS.iter().any(|it| cell.eq_ignore_ascii_case(it.as_bytes()))
}

/// Whether the cells are 0, 1, 2 and so on, as pandas names columns.
pub(super) fn count_from_zero<'a>(cells: impl Iterator<Item = &'a [u8]>) -> bool {
    cells.enumerate().all(|(index, cell)| cell == index.to_string().as_bytes())
}
