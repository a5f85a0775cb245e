//! The rows of a CSV file, which span lines where a quoted field holds a line break.

use memchr::{memchr, memchr2, memchr3};

use super::lines::{self, content, line_start, trim_end, trim_start};
use crate::read::flaw::MAX_LINE_BYTES;
use crate::read::stats::Count;

/// In bytes. A quote that is not closed by then is taken for a stray one.
const MAX_ROW_BYTES: usize = 64 << 10;

pub(super) struct Row<'a> {
    /// Without its last line end.
    pub text: &'a [u8],
    pub lines: u64,
    /// Where it starts, and where the next does.
    start: usize,
    end: usize,
    /// Whether its first line ends within quotes.
    is_open: bool,
}

/// `text` starts with a row.
pub(super) fn rows(text: &[u8], separator: u8) -> impl Iterator<Item = Row<'_>> {
    let mut end = 0;
    std::iter::from_fn(move || {
        let (start, rest) = (end, &text[end..]);
        let line = lines::lines(rest).next()?;
        let is_open = is_open(line, separator);
        let window = &rest[..rest.len().min(MAX_ROW_BYTES)];
        let len = is_open.then(|| row_len(window, separator)).flatten();
        let (len, lines) = match len.filter(|&len| len < MAX_ROW_BYTES) {
            Some(len) => (len, lines::lines(&rest[..len]).count() as u64),
            None => (line.len(), 1),
        };
        end += line_start(rest, len + 1).unwrap_or(rest.len());
        Some(Row { text: &rest[..len], lines, start, end, is_open })
    })
}

/// Whether any of these whole lines ends within quotes, if read alone.
pub fn may_span(text: &[u8], separator: u8) -> bool {
    memchr(b'"', text).is_some() && lines::lines(text).any(|line| is_open(line, separator))
}

/// The length of the rows that are sure to be whole, and their count. Unless `has_ended`, more text
/// follows.
pub fn whole_rows(text: &[u8], separator: u8, has_ended: bool) -> (usize, Count) {
    let whole = if has_ended { text.len() } else { lines::whole_lines(text) };
    if !may_span(&text[..whole], separator) {
        return (whole, lines::count(&text[..whole]));
    }
    let is_settled = |row: &Row| {
        has_ended || row.end <= whole && (!row.is_open || row.start + MAX_ROW_BYTES < text.len())
    };
    let settled = rows(text, separator).take_while(is_settled);
    settled.fold((0, Count::default()), |(_, Count { entries, capacity }), row| {
        let has_content = row.lines > 1 || content(row.text).is_some();
        (
            row.end,
            Count { entries: entries + row.lines, capacity: capacity + usize::from(has_content) },
        )
    })
}

fn is_open(line: &[u8], separator: u8) -> bool {
    line.len() <= MAX_LINE_BYTES && row_len(line, separator).is_none() && !lines::is_comment(line)
}

/// The length of the first row. `None` if a quote is not closed, or is closed on a later line in the
/// middle of a field: a stray one would then swallow rows.
fn row_len(text: &[u8], separator: u8) -> Option<usize> {
    let is_space = |byte| byte == b' ' || byte == b'\t' && separator != b'\t';
    let mut at = 0;
    loop {
        let Some(len) = memchr3(b'"', b'\n', b'\r', &text[at..]) else { return Some(text.len()) };
        let found = at + len;
        if text[found] != b'"' {
            return Some(found);
        }
        at = found + 1;
        let before = trim_end(&text[..found], is_space);
        if before.last().is_some_and(|&last| last != separator) && before != lines::BOM {
            continue;
        }
        at += quoted_len(&text[at..])?;
        let next = trim_start(&text[at..], is_space).first();
        let ends_field = next.is_none_or(|&next| next == separator || b"\r\n".contains(&next));
        if !ends_field && memchr2(b'\n', b'\r', &text[found..at]).is_some() {
            return None;
        }
    }
}

/// The length up to and with the closing quote. Two in a row stand for one, and close nothing.
fn quoted_len(text: &[u8]) -> Option<usize> {
    let mut len = 0;
    loop {
        len += memchr(b'"', &text[len..])? + 1;
        if text.get(len) != Some(&b'"') {
            return Some(len);
        }
        len += 1;
    }
}
