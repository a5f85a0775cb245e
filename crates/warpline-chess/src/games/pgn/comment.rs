//! What match runners and Lichess write in comments.

use memchr::{memchr_iter, memmem};

/// From this many centipawns on, a score stands for a mate or a tablebase's win.
pub const DECIDED: i32 = 10_000;

/// Whether it marks the move before it as one from an opening book.
pub fn is_book(comment: &[u8]) -> bool {
    words(comment).next().is_some_and(|word| word.eq_ignore_ascii_case(b"book"))
}

/// The mover's centipawns, from the search that chose the move before the comment: `+0.31/12 0.5s`,
/// `+0.31 12/20 500 81234`, `+0.31` or, in centipawns, `31/12 500`.
#[inline]
pub fn search_score(comment: &[u8]) -> Option<i32> {
    let mut words = words(comment);
    let first = words.next()?;
    let (score, depth) = split(first, b'/');
    let is_whole = |text: &[u8]| !text.is_empty() && text.iter().all(u8::is_ascii_digit);
    // Prose may start with a number too, but it does not go on with one.
    let mut is_alone = || {
        let ends_clause = comment.trim_ascii_start().get(first.len()) == Some(&b',');
        ends_clause || words.next().is_none_or(|word| word[0].is_ascii_digit())
    };
    let is_in_pawns = score.contains(&b'.');
    let is_score = match depth {
        Some(depth) if is_in_pawns => is_whole(split(depth, b'/').0),
        Some(depth) => is_whole(depth) && first != b"1/2" && is_alone(),
        None => matches!(score, [b'+' | b'-' | b'#', ..] | b"0.00") && is_alone(),
    };
    let is_mate = matches!(score, [b'M' | b'#', ..] | [_, b'M' | b'#', ..]);
    (is_score && (is_in_pawns || is_mate || depth.is_some()))
        .then(|| centipawns(score, is_in_pawns))?
}

/// White's centipawns, of the position at the comment: `[%eval 0.31]`, `[%eval 0.31,12]` or, in
/// centipawns, `[%eval 31,12]`.
#[inline]
pub fn eval(comment: &[u8]) -> Option<i32> {
    let rest = memchr_iter(b'%', comment).find_map(|at| comment[at..].strip_prefix(b"%eval"))?;
    let (score, depth) = split(split(rest, b']').0, b',');
    centipawns(score.trim_ascii(), score.contains(&b'.') || depth.is_none())
}

/// Whether a game's last comment, or its `Termination` tag, says that a player lost by a fault of
/// its own and not on the board.
pub fn tells_of_forfeit(text: &[u8]) -> bool {
    const PHRASES: [&str; 13] = [
        "forfeit",
        "loses on time",
        "lost on time",
        "wins on time",
        "won on time",
        "timeout",
        "illegal move",
        "rules infraction",
        "disconnect",
        "connection stalls",
        "stalled connection",
        "abandoned",
        "result claim",
    ];
    let text = words(text).collect::<Vec<_>>().join(&b' ').to_ascii_lowercase();
    PHRASES.iter().any(|phrase| memmem::find(&text, phrase.as_bytes()).is_some())
}

fn words(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    text.split(|&byte| byte <= b' ' || byte == b',').filter(|word| !word.is_empty())
}

/// What stands before the first `separator`, and what after it.
fn split(text: &[u8], separator: u8) -> (&[u8], Option<&[u8]>) {
    match text.iter().position(|&byte| byte == separator) {
        Some(at) => (&text[..at], Some(&text[at + 1..])),
        None => (text, None),
    }
}

/// A mate is [`DECIDED`], whoever gives it.
fn centipawns(score: &[u8], is_in_pawns: bool) -> Option<i32> {
    match score {
        [b'M' | b'#', b'-' | b'+' | b'0'..=b'9', ..] | [b'+' | b'-', b'M' | b'#', ..] => {
            Some(DECIDED)
        }
        [.., b'0'..=b'9'] => {
            let number: f32 = str::from_utf8(score).ok()?.parse().ok()?;
            let centipawns = if is_in_pawns { 100.0 * number } else { number };
            Some((centipawns.round() as i32).clamp(-DECIDED, DECIDED))
        }
        _ => None,
    }
}
