//! Why games could not be turned into positions.

use std::io;
use std::path::PathBuf;

use warpline_io::escaped;

use super::summary::WhyNoPositions;
use super::{BadGame, GameCounts};
use crate::ReadError;

/// In bytes.
pub const MAX_GAME_BYTES: usize = 4 << 20;

/// Why an [`Extraction`](super::Extraction) failed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ExtractError {
    /// A file could not be read.
    #[error(transparent)]
    Read(#[from] ReadError),

    /// A file holds something else than games.
    #[error("{}: this is not PGN; it has no tags, and does not start with a move (UTF-16 needs a byte-order mark)", escaped(.0))]
    NotPgn(PathBuf),

    /// A game is bad, and may be [skipped](super::Extraction::skip_bad).
    #[error(transparent)]
    Bad(Box<BadGame>),

    /// A game, or a line, is far longer than any real one.
    #[error(
        "{}, line {line}: a game, a comment or a line goes on for more than {} MiB from here",
        escaped(path),
        MAX_GAME_BYTES >> 20
    )]
    Endless {
        /// The file.
        path: PathBuf,
        /// Where it starts.
        line: u64,
    },

    /// A file yields no position.
    #[error("{}: no position to write: {}", escaped(path), WhyNoPositions(*counts, first_skipped.as_deref()))]
    NoPositions {
        /// The file.
        path: PathBuf,
        /// What became of its games.
        counts: GameCounts,
        /// The first that was skipped as bad.
        first_skipped: Option<Box<BadGame>>,
    },

    /// The positions could not be written.
    #[error("cannot write the positions: {0}")]
    Write(#[source] io::Error),

    /// The watcher asked for a stop.
    #[error("the extraction was stopped")]
    Stopped,

    /// The runtime failed.
    #[error(transparent)]
    Runtime(#[from] warpline::Error),
}
