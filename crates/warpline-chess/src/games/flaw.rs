//! What can be wrong with one game.

use std::path::PathBuf;

use warpline_io::escaped;

use crate::Flaw;

/// The rules of chess end every game before this many half-moves.
pub const MAX_PLIES: usize = 20_000;

/// A game that cannot be read.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{}, line {line}, game {game}: {flaw}", escaped(path))]
#[non_exhaustive]
pub struct BadGame {
    /// The file.
    pub path: PathBuf,
    /// The line of the flaw, counting from 1.
    pub line: u64,
    /// Which of the file's games it is, counting from 1.
    pub game: u64,
    /// What is wrong with it.
    pub flaw: GameFlaw,
}

/// What is wrong with a game. The strings are excerpts of the file.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum GameFlaw {
    /// Something among the moves has no meaning in PGN.
    #[error("`{0}` is not a move, a tag or a result")]
    Word(String),

    /// A move cannot be made.
    #[error("the move `{word}` is illegal in {fen}")]
    Illegal {
        /// The move.
        word: String,
        /// The position.
        fen: String,
    },

    /// More than one piece can make a move.
    #[error("the move `{word}` is ambiguous in {fen}")]
    Ambiguous {
        /// The move.
        word: String,
        /// The position.
        fen: String,
    },

    /// The game is longer than the rules allow.
    #[error("the game has more than {MAX_PLIES} half-moves")]
    TooManyMoves,

    /// The `FEN` tag is malformed, or cannot be played on.
    #[error("{0}")]
    Fen(Flaw),

    /// The `Result` tag is malformed.
    #[error("the Result tag cannot be `{0}`; write 1-0, 1/2-1/2, 0-1 or *")]
    Result(String),

    /// The `Result` tag, which this is, disagrees with the terminator.
    #[error("the Result tag is `{0}`, but the moves end with another result")]
    TwoResults(String),

    /// A comment has no end.
    #[error("this `{{` is never closed")]
    OpenComment,

    /// A variation has no end.
    #[error("this `(` is never closed")]
    OpenVariation,
}
