//! Whose side a game's scores are from, and which position each is of.
//!
//! Programs write White's scores and the mover's in the very same notations, so the games have to
//! show which they are. Each gives [`evidence`], and one that shows too little is judged with the
//! games around it, in [`pools`].

mod evidence;
mod pools;

use cozy_chess::Color;

pub use self::evidence::Series;
pub use self::pools::Pools;

/// Whose side the scores in a game's comments are from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Viewpoint {
    /// A positive score is good for White.
    White,
    /// A positive score is good for the side whose move the comment follows.
    Mover,
}

/// How to read one series of a game's scores.
#[derive(Clone, Copy, Default)]
pub struct Convention {
    /// `None` if the evidence is too weak.
    signs: Option<Signs>,
    /// Whether a score is of the position after its move, and not of that before.
    pub is_after: bool,
}

#[derive(Clone, Copy)]
struct Signs {
    /// Whether the point of view changes with each move.
    alternate: bool,
    /// Whether the scores after White's moves are Black's, as those of the side to move are.
    are_inverted: bool,
}

impl Convention {
    /// White's centipawns, of a score that follows a move of `mover`.
    pub fn for_white(self, score: i16, mover: Color) -> Option<i16> {
        self.signs.map(|signs| signs.for_white(score, mover))
    }
}

impl Signs {
    fn for_white(self, score: i16, mover: Color) -> i16 {
        if self.are_inverted != (self.alternate && mover == Color::Black) { -score } else { score }
    }
}
