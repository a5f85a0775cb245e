//! The tags that affect a game's positions.

use std::hash::BuildHasher;

use cozy_chess::{Board, Color};
use rustc_hash::FxBuildHasher;

use super::{comment, token};
use crate::games::GameFlaw;
use crate::read::{excerpt, parse_fen, set_up};

/// A tag's offset and its value.
type Placed<'a> = (usize, &'a [u8]);

/// The hashes of a game's `Event`, and of its `White` and `Black`.
#[derive(Clone, Copy, Default)]
pub struct Names {
    pub event: u64,
    pub players: [u64; 2],
}

#[derive(Default)]
pub struct Tags<'a> {
    pub are_any: bool,
    pub has_event: bool,
    /// Whether the game is neither chess nor Chess960.
    pub is_variant: bool,
    pub is_forfeit: bool,
    pub names: Names,
    /// A `Result` that an arbiter gave, and not the board.
    pub unplayed: Option<&'a [u8]>,
    fen: Option<Placed<'a>>,
    result: Option<Placed<'a>>,
}

impl<'a> Tags<'a> {
    pub fn add(&mut self, at: usize, name: &[u8], value: &'a [u8]) {
        let is = |known: &str| name.eq_ignore_ascii_case(known.as_bytes());
        let mut value = value;
        while let [b' ' | b'"' | b'\'', rest @ ..] | [rest @ .., b' ' | b'"' | b'\''] = value {
            value = rest;
        }
        self.are_any = true;
        self.has_event |= is("Event");
        match () {
            () if matches!(value, b"" | b"?") => {}
            () if is("FEN") => self.fen = Some((at, value)),
            () if is("Event") => self.names.event = FxBuildHasher.hash_one(value),
            () if is("White") => self.names.players[0] = FxBuildHasher.hash_one(value),
            () if is("Black") => self.names.players[1] = FxBuildHasher.hash_one(value),
            () if is("Result") && is_unplayed(value) => self.unplayed = Some(value),
            () if is("Result") => self.result = Some((at, value)),
            () if is("Variant") => self.is_variant = !is_chess(value),
            () if is("Termination") || is("TerminationDetails") => {
                self.is_forfeit |= comment::mentions_forfeit(value);
            }
            () => {}
        }
    }

    /// The position before the first move. An error comes with its offset.
    pub fn start(&self) -> Result<Board, (usize, GameFlaw)> {
        let Some((at, fen)) = self.fen else { return Ok(Board::default()) };
        let position = parse_fen(fen).map_err(|flaw| (at, GameFlaw::Fen(flaw)))?;
        let rooks = position.castling_rooks(Color::White) | position.castling_rooks(Color::Black);
        // An en passant square that no pawn can have passed means nothing.
        set_up(&position, rooks, position.en_passant())
            .or_else(|| set_up(&position, rooks, None))
            .ok_or((at, GameFlaw::Fen(crate::Flaw::IllegalStart)))
    }

    /// White's result, from the tag and from the terminator at an offset, if the game has one.
    pub fn result(
        &self,
        terminator: Option<(usize, Option<u16>)>,
    ) -> Result<Option<u16>, (usize, GameFlaw)> {
        let Some((at, text)) = self.result else { return Ok(terminator.and_then(|end| end.1)) };
        let tagged = token::result(text).ok_or_else(|| (at, GameFlaw::Result(excerpt(text))))?;
        match terminator {
            Some((at, ended)) if ended != tagged => Err((at, GameFlaw::TwoResults(excerpt(text)))),
            _ => Ok(tagged),
        }
    }
}

/// Whether a result is that of a default by one player or both, or of a penalty.
fn is_unplayed(result: &[u8]) -> bool {
    const RESULTS: [&str; 15] = [
        "0-0", "0:0", "-/-", "-:-", "---", "+/-", "+:-", "+--", "-/+", "-:+", "--+", "1/2-0",
        "0-1/2", "½-0", "0-½",
    ];
    RESULTS.iter().any(|known| result.iter().filter(|&&byte| byte != b' ').eq(known.as_bytes()))
}

fn is_chess(variant: &[u8]) -> bool {
    let letters = variant.iter().filter(|byte| byte.is_ascii_alphanumeric());
    let name: String = letters.map(|byte| char::from(byte.to_ascii_lowercase())).collect();
    matches!(
        name.replace("chess", "").as_str(),
        "" | "standard"
            | "normal"
            | "fromposition"
            | "960"
            | "fischerandom"
            | "fischerrandom"
            | "frc"
            | "dfrc"
    )
}
