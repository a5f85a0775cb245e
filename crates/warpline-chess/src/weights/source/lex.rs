//! Bytes as tokens of Rust or C++. Any bytes will do: what is malformed is the compiler's concern.

use memchr::memmem;

use super::Language;
use super::error::SourceFault;
use super::token::{Kind, Token, pair_brackets};
use crate::read::BOM;

/// With all that is made of it, a token can take over a hundred bytes.
const MAX_TOKENS: usize = 1_000_000;
/// Enough to tell `#if 0` from `#if 0 || A`.
const DIRECTIVE_WORDS: usize = 3;

/// A file without its comments, and without what `#if 0` hides.
#[derive(Default)]
pub struct Lexed<'a> {
    /// Each directive is one token here.
    pub code: Vec<Token<'a>>,
    /// What follows each `#define`.
    pub macros: Vec<Vec<Token<'a>>>,
}

/// A fault comes with its byte.
pub fn tokens(text: &[u8], language: Language) -> Result<Lexed<'_>, (usize, SourceFault)> {
    let (mut lexed, mut at) = (Lexed::default(), if text.starts_with(BOM) { BOM.len() } else { 0 });
    let (mut directive, mut hidden, mut in_macros) = (None::<Vec<&[u8]>>, 0, 0);
    while at < text.len() {
        let (kind, len) = next(&text[at..], language);
        let bytes = &text[at..at + len];
        let token = |kind| Token { kind, text: bytes, at, tree_len: 1 };
        match (kind, &mut directive) {
            (None, Some(words)) if matches!(bytes, b"\n" | b"\r") => {
                hidden = hidden_after(words, hidden);
                directive = None;
            }
            (None, _) => {}
            (Some(kind), Some(words)) if hidden == 0 && matches!(words[..], [b"define"]) => {
                lexed.macros.last_mut().expect("`define` began one").push(token(kind));
                in_macros += 1;
            }
            (Some(_), Some(words)) => {
                lexed.macros.extend((words.is_empty() && bytes == b"define").then(Vec::new));
                words.extend((words.len() < DIRECTIVE_WORDS).then_some(bytes));
            }
            (Some(kind), None) => {
                directive = (kind == Kind::Directive).then(Vec::new);
                lexed.code.extend((hidden == 0).then(|| token(kind)));
            }
        }
        if lexed.code.len() + in_macros > MAX_TOKENS {
            return Err((at, SourceFault::TooManyTokens));
        }
        at += len;
    }
    lexed.macros.iter_mut().chain([&mut lexed.code]).for_each(|tokens| pair_brackets(tokens));
    Ok(lexed)
}

/// How many conditionals are open since an `#if 0`, itself included.
fn hidden_after(directive: &[&[u8]], hidden: usize) -> usize {
    match (directive, hidden) {
        ([b"if", b"0"], 0) => 1,
        ([word, ..], 1..) if word.starts_with(b"if") => hidden + 1,
        ([word, ..], 1) if word.starts_with(b"el") => 0,
        ([b"endif", ..], 1..) => hidden - 1,
        _ => hidden,
    }
}

/// What `text` starts with, and its length. Spaces and comments have no kind.
fn next(text: &[u8], language: Language) -> (Option<Kind>, usize) {
    let is_rust = language == Language::Rust;
    let (kind, len) = match text {
        [b'/', b'/', ..] => (None, line_comment(text, is_rust)),
        [b'/', b'*', ..] => (None, block_comment(text, is_rust)),
        [b'\\', b'\r', b'\n', ..] => (None, 3),
        [b'\\', b'\r' | b'\n', ..] => (None, 2),
        [byte, ..] if byte.is_ascii_whitespace() => (None, 1),
        [b'#', ..] if !is_rust => (Some(Kind::Directive), 1),
        [b'\'', ..] if is_rust && is_lifetime(text) => (Some(Kind::Quoted), 1 + word(&text[1..])),
        [b'"' | b'\'', ..] => (Some(Kind::Quoted), quoted(text, is_rust)),
        [b'0'..=b'9', ..] | [b'.', b'0'..=b'9', ..] => (Some(Kind::Number), number(text)),
        [b':', b':', ..] | [b'-', b'>', ..] => (Some(Kind::Punct), 2),
        _ => match (word(text), raw_string(text, is_rust)) {
            (0, _) => (Some(Kind::Punct), 1),
            (_, Some(len)) => (Some(Kind::Quoted), len),
            (len, None) => (Some(Kind::Word), len),
        },
    };
    (kind, len.min(text.len()))
}

fn word(text: &[u8]) -> usize {
    let is_part = |byte: &&u8| byte.is_ascii_alphanumeric() || **byte == b'_' || !byte.is_ascii();
    text.iter().take_while(is_part).count()
}

fn number(text: &[u8]) -> usize {
    let goes_on = |at: &usize| match text[at - 1..] {
        [b'e' | b'E', b'+' | b'-', ..] => true,
        [_, b'\'', next, ..] => next.is_ascii_hexdigit(),
        [_, byte, ..] => byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'.'),
        _ => false,
    };
    1 + (1..text.len()).take_while(goes_on).count()
}

/// In C++, a backslash carries it over to the next line.
fn line_comment(text: &[u8], is_rust: bool) -> usize {
    let ends = |&at: &usize| match text[..=at] {
        [.., b'\n'] if is_rust => true,
        [.., b'\\', _] | [.., b'\\', b'\r', b'\n'] => false,
        [.., byte] => !is_rust && matches!(byte, b'\r' | b'\n'),
        [] => false,
    };
    (2..text.len()).find(ends).unwrap_or(text.len())
}

fn block_comment(text: &[u8], nests: bool) -> usize {
    let (mut at, mut depth) = (2, 1);
    while depth > 0 && at < text.len() {
        (at, depth) = match text[at..] {
            [b'*', b'/', ..] => (at + 2, depth - 1),
            [b'/', b'*', ..] if nests => (at + 2, depth + 1),
            _ => (at + 1, depth),
        };
    }
    at
}

fn is_lifetime(text: &[u8]) -> bool {
    let name = word(&text[1..]);
    name > 0 && text.get(1 + name) != Some(&b'\'')
}

fn quoted(text: &[u8], spans_lines: bool) -> usize {
    let mut at = 1;
    loop {
        at += match text.get(at..).unwrap_or_default() {
            [b'\\', b'\r', b'\n', ..] => 3,
            [b'\\', ..] => 2,
            [b'\r' | b'\n', ..] if !spans_lines => return at,
            [byte, ..] if *byte != text[0] => 1,
            _ => return at + 1,
        };
    }
}

/// The length of `r#"..."#` or `R"tag(...)tag"`.
fn raw_string(text: &[u8], is_rust: bool) -> Option<usize> {
    const LONGEST_TAG: usize = 16;
    let (prefix, rest) = text.split_at(word(text));
    let (opening, ending) = match (prefix, rest) {
        (b"r" | b"br" | b"cr", _) if is_rust => {
            let hashes =
                rest.iter().position(|&byte| byte != b'#').filter(|&at| rest[at] == b'"')?;
            (hashes + 1, [b"\"", &rest[..hashes]].concat())
        }
        (b"R" | b"LR" | b"uR" | b"UR" | b"u8R", [b'"', tag @ ..]) if !is_rust => {
            let len = tag.iter().take(LONGEST_TAG + 1).position(|&byte| byte == b'(')?;
            (len + 2, [b")", &tag[..len], b"\""].concat())
        }
        _ => return None,
    };
    let end = |body| prefix.len() + opening + body + ending.len();
    Some(memmem::find(&rest[opening..], &ending).map_or(text.len(), end))
}
