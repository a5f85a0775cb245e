//! What a sample is tuned towards.

use cozy_chess::Color;

pub(crate) const NO_SCORE: i16 = i16::MIN;
pub(crate) const WIN: u16 = 60_000;

/// A sample that a [`Tuning`](crate::Tuning) can take: a [`Position`](crate::Position), or what an
/// engine [`Recorded`](crate::Recorded) of one.
pub trait Labelled {
    /// The labels of its position.
    fn labels(&self) -> Labels;

    /// The same with some facts about its board, which take longer to find.
    #[doc(hidden)]
    fn labels_with_board(&self) -> Labels {
        self.labels()
    }
}

/// A position's result, its score and its file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Labels {
    pub(crate) result: u16,
    pub(crate) score: i16,
    pub(crate) file: u16,
    /// `None` unless they were asked for, and for terms without a FEN.
    pub(crate) board: Option<BoardFacts>,
}

/// What labels are checked against, and what tells games apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct BoardFacts {
    /// White's material less Black's, in pawns.
    pub lead: i8,
    pub mover: Color,
    /// How many pawns there are, and a hash of their squares and colours.
    pub pawns: u8,
    pub pawn_hash: u32,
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

    /// Packs the labels, to be sent to other ranks.
    pub(crate) fn to_words(self) -> [u32; 4] {
        let board = self.board.map_or([0; 2], |BoardFacts { lead, mover, pawns, pawn_hash }| {
            [u32::from_le_bytes([1, lead as u8, mover as u8, pawns]), pawn_hash]
        });
        [self.game_key(), self.score as u32, board[0], board[1]]
    }

    pub(crate) fn from_words([key, score, board, pawn_hash]: [u32; 4]) -> Self {
        let [has_board, lead, mover, pawns] = board.to_le_bytes();
        let (lead, mover) = (lead as i8, Color::index(mover.into()));
        let board = (has_board > 0).then_some(BoardFacts { lead, mover, pawns, pawn_hash });
        Self { result: key as u16, score: score as i16, file: (key >> 16) as u16, board }
    }
}
