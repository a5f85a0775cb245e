//! What can be wrong with one entry.

use cozy_chess::Color;

use super::Form;

pub(super) const MAX_LINE_BYTES: usize = 8192;

/// What is wrong with a line, a record or a game. The strings are excerpts of the line.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Flaw {
    /// The line is far longer than any position.
    #[error("the line is longer than {MAX_LINE_BYTES} bytes")]
    LongLine,

    /// The first field of the FEN is malformed.
    #[error("the FEN's board {}; it needs 8 ranks of 8 squares", is(.0))]
    Board(String),

    /// A later field of the FEN is missing or malformed.
    #[error("the FEN's {field} {}", is(found))]
    Field {
        /// The name of the field.
        field: &'static str,
        /// What stands in its place.
        found: String,
    },

    /// The board has no pieces, or too many.
    #[error("the board has {0} pieces, but must have 2 to 32")]
    Pieces(u32),

    /// A side has no king, or several.
    #[error("{0:?} has {1} kings")]
    Kings(Color, u32),

    /// A pawn is where none can be.
    #[error("a pawn is on the first or last rank")]
    Pawn,

    /// Nothing follows the FEN, or its result's column is empty.
    #[error("the position has no result")]
    NoResult,

    /// What follows the FEN has no result in it.
    #[error("`{0}` is no result; expected one such as [1.0], c9 \"1-0\"; or ;w")]
    NoResultIn(String),

    /// The line ends in a number that may be a clock or a result.
    #[error(
        "the position has no result, since the last {0} may be the FEN's clock; if it is the \
         result, write it as [{0}.0]"
    )]
    ClockOrResult(char),

    /// The result is malformed, or out of range.
    #[error("`{0}` is not a result; write White's as 1.0, 0.5 or 0.0, or as 1-0, 1/2-1/2 or 0-1")]
    Result(String),

    /// The result is from a scale on which 0 or 1 is a draw.
    #[error(
        "the result `{0}` is from a scale on which 0 or 1 is a draw; write White's results as 1.0, \
         0.5 and 0.0"
    )]
    Scale(String),

    /// The score is malformed.
    #[error("`{0}` is not a score; write centipawns such as -35, or pawns such as -0.35")]
    Score(String),

    /// The score is not in the unit of the others.
    #[error(
        "the score `{found}` does not look like {unit}, as the file's first scores do; write all \
         in whole centipawns, or all in pawns with a decimal point"
    )]
    Unit {
        /// The score.
        found: String,
        /// The file's unit.
        unit: &'static str,
    },

    /// The line has more fields than the others.
    #[error("the line goes on with `{0}`, beyond the fields of the file's form")]
    ExtraField(String),

    /// The line is in another form than the others, and does not explain itself.
    #[error("`{0}` is not in the file's form, which is {1}; give each form a file of its own")]
    OtherForm(String, Form),

    /// It is unclear what the columns hold.
    #[error(
        "cannot tell which field of `{0}` is the result, and which a score; add a header such as \
         fen,score,result"
    )]
    Columns(String),

    /// The header has no column of results.
    #[error("the header `{0}` has no column named result, wdl, outcome, winner or label")]
    NoResultColumn(String),

    /// The header has two columns for one thing.
    #[error("the columns `{0}` and `{1}` mean the same; rename the one that is not to be read")]
    TwoColumns(String, String),

    /// A header further down has other columns than the lines above it.
    #[error("the header `{0}` changes the columns; start a new file here")]
    SecondHeader(String),

    /// A field of a binary record has a value that its format forbids.
    #[error("the {field} cannot be {value}")]
    Value {
        /// The name of the field.
        field: &'static str,
        /// Its value.
        value: u8,
    },

    /// A game starts from a position that cannot be played on.
    #[error("the first position is not legal")]
    IllegalStart,

    /// A move of a game is illegal, or marked as a kind that it is not.
    #[error("half-move {0}, {1}, is not legal")]
    IllegalMove(usize, String),
}

impl Flaw {
    /// Whether the position itself is fine, and only lacks a result.
    pub(super) fn is_unlabelled(&self) -> bool {
        use Flaw::*;
        matches!(self, NoResult | NoResultIn(_) | ClockOrResult(_) | NoResultColumn(_))
    }
}

fn is(found: &str) -> String {
    if found.is_empty() { "is missing".into() } else { format!("cannot be `{found}`") }
}

/// The start of `text`, safe to print.
#[cold]
pub(crate) fn excerpt(text: &[u8]) -> String {
    const SHOWN: usize = 80;
    let text = text.trim_ascii();
    let start = String::from_utf8_lossy(&text[..text.len().min(SHOWN)]);
    let shown = start.replace('\t', " ").replace(char::is_control, "\u{fffd}");
    if text.len() > SHOWN { shown + "..." } else { shown }
}
