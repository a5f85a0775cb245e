//! What a sample is tuned towards.

use cozy_chess::Color;

pub(crate) const NO_SCORE: i16 = i16::MIN;
pub(crate) const WIN: u16 = 60_000;

/// A sample that a [`Tuning`](crate::Tuning) can take: a [`Position`](crate::Position), or what an
/// engine [`Recorded`](crate::Recorded) of one.
pub trait Labelled {
    /// Those of its position.
    fn labels(&self) -> Labels;
}

/// A position's result, its score and its file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Labels {
    pub(crate) result: u16,
    pub(crate) score: i16,
    pub(crate) file: u16,
    /// `None` for terms without a FEN.
    pub(crate) board: Option<BoardFacts>,
}

/// What labels are checked against.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct BoardFacts {
    /// White's material less Black's, in pawns.
    pub lead: i8,
    pub mover: Color,
}

impl Labels {
    pub(crate) fn of_result(result: u16) -> Self {
        Self { result, score: NO_SCORE, file: 0, board: None }
    }

    #[inline]
    pub(crate) fn result(self) -> f32 {
        f32::from(self.result) / f32::from(WIN)
    }

    #[inline]
    pub(crate) fn score(self) -> Option<i16> {
        (self.score != NO_SCORE).then_some(self.score)
    }

    /// The same for all positions of a game. Files do not say where one ends, so a run of neighbours
    /// with one key is taken for a game, although it may be several.
    #[inline]
    pub(crate) fn game_key(self) -> u32 {
        u32::from(self.file) << 16 | u32::from(self.result)
    }

    /// For other ranks.
    pub(crate) fn to_bits(self) -> u64 {
        let board = self.board.map_or([0; 2], |it| [it.lead as u8, 1 + it.mover as u8]);
        bytemuck::cast([self.result, self.score as u16, self.file, u16::from_ne_bytes(board)])
    }

    pub(crate) fn from_bits(bits: u64) -> Self {
        let [result, score, file, board]: [u16; 4] = bytemuck::cast(bits);
        let [lead, mover] = board.to_ne_bytes();
        let facts = |mover: u8| BoardFacts { lead: lead as i8, mover: Color::index(mover.into()) };
        Self { result, score: score as i16, file, board: mover.checked_sub(1).map(facts) }
    }
}
