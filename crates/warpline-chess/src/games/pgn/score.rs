//! Parsing scores in comments. [`viewpoint`](crate::games::viewpoint) decides whose side they are
//! from.

use memchr::{memchr, memchr_iter};

use super::comment::words;
use crate::read::MATE_THRESHOLD;

/// How a score is spelt. Scores of different notations seldom come from one program.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Notation {
    /// `+0.31`.
    Bare,
    /// `+0.31/12`, `+0.31 12/20` or, in centipawns, `31/12`.
    WithDepth,
    /// `wv=0.31`.
    WhiteValue,
    /// `ev=0.31`.
    Value,
    /// `[%eval 0.31]` or `[%eval 0.31,12]`.
    EvalPawns,
    /// `[%eval 31,12]`.
    EvalCentipawns,
}

#[derive(Clone, Copy)]
pub struct Score {
    /// With the sign that was written. A mate is [`MATE_THRESHOLD`].
    pub centipawns: i16,
    pub notation: Notation,
    pub is_signed: bool,
    /// Whether it is the 0 at depth 0 or 1 that GUIs write for a move without a search.
    pub is_placeholder: bool,
    /// Whether it may as well be a time or a standing, as `12.5` and `6.5/9` may.
    pub is_doubtful: bool,
}

impl Score {
    fn new(text: &[u8], depth: Option<&[u8]>, notation: Notation, in_pawns: bool) -> Option<Self> {
        let centipawns = centipawns(text, in_pawns)?;
        let is_placeholder = centipawns == 0 && matches!(depth, Some(b"0" | b"1"));
        let is_signed = matches!(text, [b'+' | b'-', ..]);
        Some(Self { centipawns, notation, is_signed, is_placeholder, is_doubtful: false })
    }
}

/// The score that a comment starts with, or has under a key.
#[inline]
pub fn plain(comment: &[u8]) -> Option<Score> {
    leading(without_expected_move(comment.trim_ascii_start())).or_else(|| keyed(comment))
}

/// The score of an `[%eval]` command.
#[inline]
pub fn eval(comment: &[u8]) -> Option<Score> {
    let rest = memchr_iter(b'%', comment).find_map(|at| comment[at..].strip_prefix(b"%eval"))?;
    let (text, depth) = split(split(rest, b']').0, b',');
    let in_pawns = text.contains(&b'.') || depth.is_none();
    let notation = if in_pawns { Notation::EvalPawns } else { Notation::EvalCentipawns };
    Score::new(text.trim_ascii(), depth.map(<[u8]>::trim_ascii), notation, in_pawns)
}

/// Whether a comment in which no score was found may hold one all the same.
pub fn may_be_in(comment: &[u8]) -> bool {
    const KEYS: [&[u8]; 7] = [b"%eval", b"eval", b"evaluation", b"score", b"cp", b"ev", b"wv"];
    let is_gap = |byte: &u8| *byte <= b' ' || b",;=()[]\"".contains(byte);
    let mut before: Option<&[u8]> = None;
    let is_clock =
        |word: &[u8]| matches!(word, [b'0'..=b'9', b':', ..] | [b'0'..=b'9', _, b':', ..]);
    let words = comment.split(is_gap).filter(|word| !is_clock(word));
    words.flat_map(|word| word.split(|&byte| byte == b':')).filter(|word| !word.is_empty()).any(
        |word| {
            let (text, depth) = split(word, b'/');
            let key = before.replace(word);
            let is_spelt_so = match text {
                [.., b'.', _, _] => true,
                [b'+' | b'-' | b'#', ..] => {
                    key.is_none() || depth.is_some() || text.contains(&b'.')
                }
                _ => depth.is_some() && text.contains(&b'.'),
            };
            let is_named = |key: &[u8]| KEYS.iter().any(|known| key.eq_ignore_ascii_case(known));
            key == Some(b"%eval")
                || (is_spelt_so || key.is_some_and(is_named)) && centipawns(text, true).is_some()
        },
    )
}

/// GUIs put the move that was expected, or a whole line, in parentheses before the score.
fn without_expected_move(comment: &[u8]) -> &[u8] {
    let end = comment.starts_with(b"(").then(|| memchr(b')', comment)).flatten();
    end.map_or(comment, |end| comment[end + 1..].trim_ascii_start())
}

#[inline]
fn leading(comment: &[u8]) -> Option<Score> {
    comment.first().filter(|first| matches!(first, b'+' | b'-' | b'#' | b'M' | b'0'..=b'9'))?;
    let mut words = words(comment);
    let (first, second) = (words.next()?, words.next());
    let (text, depth) = split(first, b'/');
    let is_whole = |text: &&[u8]| !text.is_empty() && text.iter().all(u8::is_ascii_digit);
    let has_point = text.contains(&b'.');
    let is_mate = matches!(text, [b'M' | b'#', ..] | [_, b'M' | b'#', ..]);
    // Only a program writes a sign, a mate or hundredths.
    let is_marked = is_mate || matches!(text, [b'+' | b'-', ..] | [.., b'.', _, _]);
    // Prose may start with a number too, but it does not go on with one.
    let has_number_next = second.is_some_and(|word| word[0].is_ascii_digit());
    let is_alone = has_number_next
        || second.is_none_or(|word| word[0] == b'[')
        || is_marked && comment.get(first.len()) == Some(&b',');
    let (is_score, depth) = match depth {
        Some(depths) => {
            let depth = Some(split(depths, b'/').0).filter(is_whole)?;
            let is_date = !has_point && depths.len() > depth.len();
            (is_marked && has_point || is_alone && first != b"1/2" && !is_date, Some(depth))
        }
        None => {
            let depths = second.map(|word| split(word, b'/')).filter(|(_, more)| more.is_some());
            (is_alone && (has_point || is_mate), depths.map(|(depth, _)| depth).filter(is_whole))
        }
    };
    let notation = if depth.is_some() { Notation::WithDepth } else { Notation::Bare };
    let is_doubtful = !(is_marked || depth.is_some() && has_number_next);
    let score = is_score.then(|| Score::new(text, depth, notation, has_point))??;
    Some(Score { is_doubtful, ..score })
}

/// As in `d=20, mt=900, wv=0.31`. A whole number is not read, since its unit is unknown.
fn keyed(comment: &[u8]) -> Option<Score> {
    let (mut depth, mut white, mut other) = (None, None, None);
    for at in memchr_iter(b'=', comment) {
        let key = comment[..at].rsplit(|byte| !byte.is_ascii_alphanumeric()).next()?;
        let slot = match key {
            b"d" | b"depth" => &mut depth,
            b"wv" => &mut white,
            b"ev" | b"eval" | b"score" => &mut other,
            _ => continue,
        };
        *slot = words(&comment[at + 1..]).next();
    }
    let notation = if white.is_some() { Notation::WhiteValue } else { Notation::Value };
    let text = white.or(other).filter(|text| text.iter().any(|byte| b".M#".contains(byte)))?;
    Score::new(text, depth, notation, true)
}

/// What stands before the first `separator`, and what after it.
fn split(text: &[u8], separator: u8) -> (&[u8], Option<&[u8]>) {
    match text.iter().position(|&byte| byte == separator) {
        Some(at) => (&text[..at], Some(&text[at + 1..])),
        None => (text, None),
    }
}

fn centipawns(text: &[u8], in_pawns: bool) -> Option<i16> {
    match text {
        [b'M' | b'#', b'-', ..] | [b'-', b'M' | b'#', ..] => Some(-MATE_THRESHOLD),
        [b'M' | b'#', b'+' | b'0'..=b'9', ..] | [b'+', b'M' | b'#', ..] => Some(MATE_THRESHOLD),
        [.., b'0'..=b'9'] => {
            let number: f32 = str::from_utf8(text).ok()?.parse().ok()?;
            let centipawns = if in_pawns { 100.0 * number } else { number };
            Some((centipawns.round() as i16).clamp(-MATE_THRESHOLD, MATE_THRESHOLD))
        }
        _ => None,
    }
}
