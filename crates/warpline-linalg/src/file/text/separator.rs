//! Finds what separates the cells.

use super::cells::Cells;
use super::decimal::comma_fraction;
use super::value::{is_integer, is_number};

/// The separator that Excel's `sep=;` names.
pub(super) fn declared(record: &[u8]) -> Option<u8> {
    let record = record.strip_prefix(b"\"").unwrap_or(record);
    let (tag, &separator) = (record.get(..4)?, record.get(4)?);
    let is_usable = b" \t".contains(&separator)
        || separator.is_ascii_punctuation() && !b"\"+-.#%".contains(&separator);
    (tag.eq_ignore_ascii_case(b"sep=") && is_usable).then_some(separator)
}

/// That of the first row of several numbers or, where rows start with names, that of the last record.
/// `None` for a single column.
pub(super) fn of_records<'a>(records: impl Iterator<Item = &'a [u8]>) -> Option<u8> {
    let mut last = None;
    for record in records {
        last = of_record(record);
        if let Some(mut cells) = last.map(Cells::new)
            && cells.split(record).is_ok()
            && cells.iter().all(is_number)
        {
            break;
        }
    }
    last
}

/// A comma comes after the other separators, since it may be a decimal mark between them.
pub(super) fn of_record(record: &[u8]) -> Option<u8> {
    // Each quoted cell becomes one letter.
    let outside = Vec::from_iter(record.split(|&byte| byte == b'"').step_by(2)).join(&b'q');
    let text = outside.trim_ascii();
    let has = |byte| text.contains(&byte);
    let has_pair = |pair: &[u8]| text.windows(2).any(|it| it == pair);
    let words = || text.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty());
    let has_spaced_decimal_commas = || {
        let bare = || words().map(|word| word.strip_suffix(b",").unwrap_or(word));
        words().count() > 1
            && bare().any(|word| comma_fraction(word).is_some())
            && bare().all(|word| {
                word == b"q" || is_integer(word) || !word.contains(&b'.') && is_number(word)
            })
    };
    if has(b';') {
        Some(b';')
    } else if has(b'|') {
        Some(b'|')
    } else if has(b'\t') && !has_pair(b",\t") {
        Some(b'\t')
    } else if has(b',') && !has_spaced_decimal_commas() {
        Some(b',')
    } else if has(b'&') {
        Some(b'&')
    } else if text
        .iter()
        .position(|&byte| byte == b':')
        .is_some_and(|at| text[..at].contains(&b'.'))
    {
        // Without a decimal point before it, this would be a time of day.
        Some(b':')
    } else {
        words().nth(1).map(|_| b' ')
    }
}
