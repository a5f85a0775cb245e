//! Lines, which end in LF, CR LF or CR.

use std::borrow::Cow;

use memchr::{memchr2, memchr2_iter, memrchr2};

use crate::read::flaw::MAX_LINE_BYTES;
use crate::read::stats::Count;

pub const BOM: &[u8] = b"\xef\xbb\xbf";

/// The lines without their ends. The last one needs none.
pub fn lines(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    let (mut ends, mut start) = (memchr2_iter(b'\n', b'\r', text), 0);
    std::iter::from_fn(move || {
        // The LF of a CR LF lies before the next line's start.
        let end = ends.find(|&end| end >= start).or((start < text.len()).then_some(text.len()))?;
        let line = &text[start..end];
        start = past(text, end);
        Some(line)
    })
}

/// Where the next line starts, after the end of one at `end`.
#[inline]
fn past(text: &[u8], end: usize) -> usize {
    end + if text[end..].starts_with(b"\r\n") { 2 } else { 1 }
}

/// Where the first line starts that does so at `at` or later.
pub fn line_start(text: &[u8], at: usize) -> Option<usize> {
    let Some(before) = at.checked_sub(1) else { return Some(0) };
    Some(past(text, before + memchr2(b'\n', b'\r', text.get(before..)?)?))
}

/// The length of the lines that are sure to be whole, if more text follows.
pub fn whole_lines(text: &[u8]) -> usize {
    let text = text.strip_suffix(b"\r").unwrap_or(text);
    memrchr2(b'\n', b'\r', text).map_or(0, |end| end + 1)
}

pub fn count(text: &[u8]) -> Count {
    if let Some(capacity) = count_plain(text) {
        return Count { entries: capacity as u64, capacity };
    }
    lines(text).fold(Count::default(), |Count { entries, capacity }, line| Count {
        entries: entries + 1,
        capacity: capacity + usize::from(content(line).is_some()),
    })
}

/// The number of lines, if each plainly has content. This loop is vectorised.
fn count_plain(text: &[u8]) -> Option<usize> {
    // Few enough for a byte to hold their sum.
    const RUN: usize = 192;
    let (_, following) = text.split_first().filter(|(first, _)| starts_content(**first))?;
    let mut count = 1;
    for (bytes, following) in text.chunks(RUN).zip(following.chunks(RUN)) {
        let (mut starts, mut others) = (0u8, 0u8);
        for (&byte, &next) in bytes.iter().zip(following) {
            let is_start = (byte == b'\n') | ((byte == b'\r') & (next != b'\n'));
            starts = starts.wrapping_add(is_start.into());
            others |= u8::from(is_start & !starts_content(next));
        }
        if others != 0 {
            return None;
        }
        count += usize::from(starts);
    }
    Some(count)
}

/// The line without a byte-order mark, or `None` if it is blank, an empty row or a comment.
#[inline]
pub(super) fn content(line: &[u8]) -> Option<&[u8]> {
    // Only the start of an overlong line is available, so it is passed on to be refused.
    if line.first().copied().is_some_and(starts_content) || line.len() > MAX_LINE_BYTES {
        return Some(line);
    }
    let line = line.strip_prefix(BOM).unwrap_or(line);
    // DOS ends a file with Ctrl-Z.
    let is_blank = line.iter().all(|&byte| is_filler(byte) || byte == 0x1a);
    (!is_blank && !is_comment(line)).then_some(line)
}

pub(super) fn is_comment(line: &[u8]) -> bool {
    matches!(line.trim_ascii_start(), [b'#' | b'%', ..] | [b'/', b'/', ..])
}

/// Whether a line that starts with this byte is sure to be neither blank nor a comment.
#[inline]
fn starts_content(byte: u8) -> bool {
    matches!(byte, b'0'..=b'z') & (byte != b';')
}

/// Whether a byte is a space, a separator or a quote.
#[inline]
pub(super) fn is_filler(byte: u8) -> bool {
    matches!(byte, b' ' | b'\t' | b',' | b';' | b'|' | b'"' | b'\'')
}

#[inline]
pub(super) fn trim_start(text: &[u8], is_trimmed: impl Fn(u8) -> bool) -> &[u8] {
    &text[text.iter().position(|&byte| !is_trimmed(byte)).unwrap_or(text.len())..]
}

#[inline]
pub(super) fn trim_end(text: &[u8], is_trimmed: impl Fn(u8) -> bool) -> &[u8] {
    &text[..text.iter().rposition(|&byte| !is_trimmed(byte)).map_or(0, |last| last + 1)]
}

/// The line without a comment at its end, and made [`plain`].
pub(super) fn tidy(line: &[u8]) -> Cow<'_, [u8]> {
    let is_comment = |bytes: &[u8]| matches!(bytes, [b' ' | b'\t', b'#', b' '] | b" //");
    plain(&line[..line.windows(3).position(is_comment).unwrap_or(line.len())])
}

/// The text with ASCII for what word processors put in its place. Bytes that are not UTF-8 become
/// U+FFFD, which is part of no number or move.
pub fn plain(text: &[u8]) -> Cow<'_, [u8]> {
    if text.is_ascii() {
        return text.into();
    }
    let text = String::from_utf8_lossy(text);
    let plain = text.chars().filter_map(|letter| match letter {
        '\u{feff}' | '\u{200b}' => None,
        '\u{2010}'..='\u{2014}' | '\u{2212}' => Some('-'),
        '\u{2018}' | '\u{2019}' | '\u{201c}'..='\u{201e}' => Some('"'),
        _ if !letter.is_ascii() && letter.is_whitespace() => Some(' '),
        _ => Some(letter),
    });
    plain.collect::<String>().into_bytes().into()
}
