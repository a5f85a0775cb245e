//! Results that a line marks as such: in brackets, by an EPD opcode or a key, or as a word.

use cozy_chess::Color;

use super::fen::Fen;
use super::label::{self, Labels, Score};
use super::lines::{is_filler, trim_end, trim_start};
use crate::read::flaw::excerpt;
use crate::read::{Flaw, Form};

/// `None` if the line has no marked result.
#[inline(always)]
pub(super) fn labels<'a>(fen: &Fen<'a>) -> Option<Result<Labels<'a>, Flaw>> {
    // The two usual spellings skip the search.
    let result = match fen.rest {
        [b' ', b'[', result @ .., b']'] => label::tenths(result),
        [b' ', b'c', b'9', b' ', b'"', result @ .., b'"', b';'] => label::word(result),
        _ => None,
    };
    result.map(|result| Ok(Labels { result, score: None })).or_else(|| any_labels(fen))
}

fn any_labels<'a>(fen: &Fen<'a>) -> Option<Result<Labels<'a>, Flaw>> {
    let text = trimmed(fen.rest);
    if text.first() == Some(&b'[') {
        return Some(brackets(text));
    }
    opcodes(text, fen.position.side_to_move())
        .or_else(|| label::word(text).map(|result| Ok(Labels { result, score: None })))
}

/// The form of a line whose result is in brackets or under an opcode.
pub(super) fn form(fen: &Fen) -> Option<Form> {
    match trimmed(fen.rest) {
        [b'[', ..] => Some(Form::Brackets),
        text => opcodes(text, Color::White).map(|_| Form::Epd),
    }
}

#[inline]
fn trimmed(text: &[u8]) -> &[u8] {
    trim_end(trim_start(text, is_filler), is_filler)
}

#[inline]
fn brackets(text: &[u8]) -> Result<Labels<'_>, Flaw> {
    let end = text.iter().position(|&byte| byte == b']');
    let end = end.ok_or_else(|| Flaw::Result(excerpt(text)))?;
    Labels::new(trimmed(&text[1..end]), trim_start(&text[end + 1..], is_filler))
}

/// The result is `c9`, or else `pgn=` or another comment that is a game's. `ce` is the mover's score.
fn opcodes(text: &[u8], mover: Color) -> Option<Result<Labels<'_>, Flaw>> {
    let (mut result, mut comment, mut score) = (None, None, None);
    for operation in operations(text) {
        let operation = trim_start(operation, is_filler);
        let (opcode, operand) =
            operation.split_at(operation.iter().position(|&b| is_filler(b)).unwrap_or(0));
        let operand = trimmed(operand);
        match (opcode, operand) {
            (b"c9", _) if result.is_some() => {
                return Some(Err(Flaw::ExtraField(excerpt(operation))));
            }
            // Joining files without a final newline puts two positions on one line.
            _ if opcode.contains(&b'/') => return Some(Err(Flaw::ExtraField(excerpt(operation)))),
            (b"c9", _) => result = Some(operand),
            (b"ce", _) => score = Some(operand),
            ([b'c', b'0'..=b'8'], b"1-0" | b"0-1" | b"1/2-1/2") => comment = Some(operand),
            _ => comment = keyed_result(operation).or(comment),
        }
    }
    let labels = Labels::new(result.or(comment)?, score.unwrap_or_default());
    Some(labels.map(|labels| match mover {
        Color::White => labels,
        Color::Black => Labels { score: labels.score.map(Score::negated), ..labels },
    }))
}

/// As in `d2d3 - pgn=1.0 len=80`, which has the move that was played and the game's length too.
fn keyed_result(operation: &[u8]) -> Option<&[u8]> {
    operation.split(|&byte| is_filler(byte)).find_map(|word| word.strip_prefix(b"pgn="))
}

/// The parts between the semicolons that are outside quotes.
fn operations(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    let mut is_quoted = false;
    text.split(move |&byte| {
        is_quoted ^= byte == b'"';
        byte == b';' && !is_quoted
    })
}
