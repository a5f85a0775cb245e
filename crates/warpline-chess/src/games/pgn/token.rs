//! The tokens of PGN.

use memchr::{memchr, memchr2, memmem, memrchr};

use crate::labels::WIN;

#[derive(Clone, Copy)]
pub enum Token<'a> {
    /// A name, and a value that still has its escapes.
    Tag(&'a [u8], &'a [u8]),
    /// What stands between braces, or after a semicolon.
    Comment(&'a [u8]),
    /// A brace that the text does not close. What follows it is read as if it were not there.
    Unclosed,
    /// The same, where no further text could close it: a game starts in it, and has a comment.
    Interrupted,
    /// A variation starts.
    Open,
    /// A variation ends.
    Close,
    /// The game ends, with White's result out of [`WIN`] if it has one.
    End(Option<u16>),
    /// A move, or anything else that ought to be one.
    Word(&'a [u8]),
}

/// Yields each token with its offset. Move numbers, glyphs and `%` lines are passed over.
#[derive(Clone)]
pub struct Tokens<'a> {
    text: &'a [u8],
    at: usize,
    /// Known beforehand, so that many unclosed comments do not each search to the end.
    last_brace: usize,
}

/// Words are short and follow no pattern, so a table is faster than comparisons.
static ENDS_WORD: [bool; 256] = {
    let (mut table, mut byte) = ([false; 256], 0u8);
    while byte < 128 {
        table[byte as usize] =
            matches!(byte, 0..=b' ' | b'{' | b'(' | b')' | b'[' | b';' | b'$' | b'*' | b',');
        byte += 1;
    }
    table
};

impl<'a> Tokens<'a> {
    pub fn new(text: &'a [u8]) -> Self {
        Self { text, at: 0, last_brace: memrchr(b'}', text).unwrap_or(0) }
    }

    /// The next token, if it is a comment, closed or not, and starts on the same line.
    pub fn comment_in_line(&mut self) -> Option<Token<'a>> {
        self.take_while_byte(|byte| byte == b' ');
        self.text.get(self.at).filter(|first| matches!(first, b'{' | b';'))?;
        Some(self.next()?.1)
    }

    #[inline]
    fn take_while_byte(&mut self, is_taken: impl Fn(u8) -> bool) -> &'a [u8] {
        let rest = &self.text[self.at..];
        let len = rest.iter().position(|&byte| !is_taken(byte)).unwrap_or(rest.len());
        self.at += len;
        &rest[..len]
    }

    fn rest_of_line(&mut self) -> &'a [u8] {
        let rest = &self.text[self.at..];
        let len = memchr2(b'\n', b'\r', rest).unwrap_or(rest.len());
        self.at += len;
        &rest[..len]
    }

    fn comment(&mut self) -> Token<'a> {
        let rest = self.text.get(self.at..=self.last_brace).unwrap_or_default();
        let Some(brace) = memchr2(b'{', b'}', rest) else { return Token::Unclosed };
        if rest[brace] == b'{' && memmem::find(&rest[..brace], b"[Event \"").is_some() {
            return Token::Interrupted;
        }
        let Some(len) = memchr(b'}', &rest[brace..]).map(|len| brace + len) else {
            return Token::Unclosed;
        };
        self.at += len + 1;
        Token::Comment(&rest[..len])
    }

    /// Writers forget to escape, so a value ends at a quote that a bracket follows. If its line has
    /// none, it ends at the line's last bracket.
    fn tag(&mut self) -> Option<Token<'a>> {
        self.take_while_byte(|byte| byte <= b' ');
        let name = self.take_while_byte(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
        name.first().filter(|first| first.is_ascii_alphabetic())?;
        self.take_while_byte(|byte| byte <= b' ');
        self.at += usize::from(self.text.get(self.at) == Some(&b'"'));
        let (rest, mut is_escaped) = (&self.text[self.at..], false);
        for (len, &byte) in rest.iter().enumerate() {
            match byte {
                b'\n' | b'\r' => break,
                b'"' if !is_escaped => {
                    if let [b']', after @ ..] = rest[len + 1..].trim_ascii_start() {
                        self.at = self.text.len() - after.len();
                        return Some(Token::Tag(name, &rest[..len]));
                    }
                }
                _ => {}
            }
            is_escaped = byte == b'\\' && !is_escaped;
        }
        let line = self.rest_of_line();
        Some(Token::Tag(name, &line[..memrchr(b']', line)?]))
    }

    /// `None` for a word that says nothing about the moves.
    #[inline]
    fn word(&mut self, start: usize) -> Option<Token<'a>> {
        self.take_while_byte(|byte| !ENDS_WORD[usize::from(byte)]);
        let word = without_number(&self.text[start..self.at]);
        if matches!(word, [b'a'..=b'z' | b'A'..=b'Z', b'0'..=b'z' | b'-', ..]) && word != b"ep" {
            return Some(Token::Word(word));
        }
        let rest = &self.text[self.at - word.len()..];
        // The `1` of `1 - 0` has been taken for a move number.
        match leading_result(if word.is_empty() { &self.text[start..] } else { rest }) {
            Some((result, after)) => {
                self.at = self.text.len() - after.len();
                Some(Token::End(Some(result)))
            }
            None => (!is_glyph(word)).then_some(Token::Word(word)),
        }
    }
}

impl<'a> Iterator for Tokens<'a> {
    type Item = (usize, Token<'a>);

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        loop {
            self.take_while_byte(|byte| byte <= b' ' || byte == b',');
            let (start, first) = (self.at, *self.text.get(self.at)?);
            self.at += 1;
            let token = match first {
                b'{' => self.comment(),
                b';' => Token::Comment(self.rest_of_line()),
                b'(' => Token::Open,
                b')' => Token::Close,
                // Several asterisks are decoration around a title.
                b'*' if !self.take_while_byte(|byte| byte == b'*').is_empty() => continue,
                b'*' => Token::End(None),
                b'[' => self.tag().unwrap_or_else(|| Token::Word(&self.text[start..self.at])),
                b'%' => {
                    self.rest_of_line();
                    continue;
                }
                b'$' => {
                    self.take_while_byte(|byte| byte.is_ascii_digit());
                    continue;
                }
                _ => match self.word(start) {
                    Some(token) => token,
                    None => continue,
                },
            };
            return Some((start, token));
        }
    }
}

/// What a game's terminator or its `Result` tag says, if `text` is one.
pub fn result(text: &[u8]) -> Option<Option<u16>> {
    match leading_result(text) {
        Some((result, [])) => Some(Some(result)),
        _ => (text == b"*").then_some(None),
    }
}

/// White's result, if `text` starts with one, and what follows it. It may have spaces around its dash.
#[inline]
fn leading_result(text: &[u8]) -> Option<(u16, &[u8])> {
    let is_whole = |rest: &[u8]| rest.first().is_none_or(|&next| ENDS_WORD[usize::from(next)]);
    let (white, rest) = points(text)?;
    let black = match rest.trim_ascii_start() {
        [b'-' | b':', rest @ ..] => points(rest.trim_ascii_start()),
        _ => None,
    };
    match black {
        Some((black, rest)) => (white == WIN - black && is_whole(rest)).then_some((white, rest)),
        None => (white == WIN / 2 && text[0] != b'0' && is_whole(rest)).then_some((white, rest)),
    }
}

/// One side's share of a result, and what follows it.
#[inline]
fn points(text: &[u8]) -> Option<(u16, &[u8])> {
    match text {
        // The last is `½`.
        [b'1', b'/', b'2', rest @ ..] | [b'0', b'.', b'5', rest @ ..] | [0xc2, 0xbd, rest @ ..] => {
            Some((WIN / 2, rest))
        }
        [b'1', rest @ ..] => Some((WIN, rest)),
        [b'0', rest @ ..] => Some((0, rest)),
        _ => None,
    }
}

/// The word without the `12`, `12.` or `12...` that it starts with.
#[inline]
fn without_number(word: &[u8]) -> &[u8] {
    let mut rest = &word[word.iter().take_while(|byte| byte.is_ascii_digit()).count()..];
    let is_number = !word.starts_with(b"0") || word.starts_with(b"0..");
    if !is_number || matches!(rest, [b'-' | b'/' | b':', ..]) {
        return word;
    }
    while let Some(after) = rest.strip_prefix(b".").or_else(|| rest.strip_prefix("…".as_bytes()))
    {
        rest = after;
    }
    rest
}

/// Whether the word is an annotator's sign, or what is left of a move number.
fn is_glyph(word: &[u8]) -> bool {
    let is_sign = |sign| "+-=/!?#~±∓∞⩱⩲□".contains(sign);
    match word {
        b"" | b"e.p." | b"e.p" | b"ep" | b"N" => true,
        b"--" => false,
        _ => str::from_utf8(word.strip_prefix(b"e.p.").unwrap_or(word))
            .is_ok_and(|word| word.chars().all(is_sign)),
    }
}
