//! Splits a line into words.

use crate::file::Cause;
use crate::file::lines::{CTRL_Z, LineRules};

pub(super) const LINES: LineRules = LineRules { max_bytes: 1 << 20, is_data: has_words };

/// Whether `line` is neither blank nor a comment.
fn has_words(line: &[u8]) -> bool {
    words(line).next().is_some()
}

/// The words of `line` up to any comment. A comment starts a word, so that `5%` and `1.#INF`
/// are not taken for 5 and 1.
pub(super) fn words(line: &[u8]) -> impl Iterator<Item = &[u8]> {
    line.split(|&byte| byte.is_ascii_whitespace() || byte == CTRL_Z)
        .filter(|word| !word.is_empty())
        .take_while(|word| !matches!(word[0], b'%' | b'#'))
}

/// The words of `line`, if there are exactly `N`. `expected` describes them for the error.
pub(super) fn exact_words<'a, const N: usize>(
    line: &'a [u8],
    expected: &'static str,
) -> Result<[&'a [u8]; N], Cause> {
    let mut words = words(line);
    let taken: [&[u8]; N] = std::array::from_fn(|_| words.next().unwrap_or_default());
    if taken[N - 1].is_empty() || words.next().is_some() {
        return Err(Cause::syntax(expected, line));
    }
    Ok(taken)
}

/// Parses a size or an index. `expected` describes it for the error.
pub(super) fn parse_usize(word: &[u8], expected: &'static str) -> Result<usize, Cause> {
    let parsed = str::from_utf8(word).ok().and_then(|text| text.parse().ok());
    parsed.ok_or_else(|| Cause::syntax(expected, word))
}
