//! Playing a game's main line.

use cozy_chess::{Board, Move};

use super::score::{self, Score};
use super::{comment, moves};
use crate::games::flaw::{GameFlaw, MAX_PLIES};

/// A game may have two series of scores, each with its own point of view: the players' plain ones,
/// which come first, and those that an analysis has added in `[%eval]`.
pub const SERIES: usize = 2;

/// A position, the move that was made in it, and what the comments after that say.
pub struct Ply<'a> {
    pub board: Board,
    /// `None` for a null move.
    pub played: Option<Move>,
    pub is_book: bool,
    pub scores: [Option<Score>; SERIES],
    /// The first comment that holds a score, or looks as if it did.
    comment: Option<&'a [u8]>,
}

/// The moves so far. Its memory serves one game after another.
#[derive(Default)]
pub struct Line<'a> {
    pub plies: Vec<Ply<'a>>,
    /// The position after them.
    pub board: Board,
    /// The scores before the first move.
    pub initial: [Option<Score>; SERIES],
    pub has_scores: bool,
}

impl<'a> Line<'a> {
    pub fn clear(&mut self) {
        self.plies.clear();
        (self.initial, self.has_scores) = Default::default();
    }

    #[inline]
    pub fn play(&mut self, word: &[u8]) -> Result<(), GameFlaw> {
        if self.plies.len() == MAX_PLIES {
            return Err(GameFlaw::TooManyMoves);
        }
        let (played, board) = (moves::parse(&self.board, word)?, self.board.clone());
        match played {
            Some(played) => self.board.play_unchecked(played),
            None => self.board = board.null_move().expect("the mover is not in check"),
        }
        let scores = [None; SERIES];
        self.plies.push(Ply { board, played, is_book: false, scores, comment: None });
        Ok(())
    }

    /// Adds a comment that follows the last move.
    #[inline]
    pub fn annotate(&mut self, text: &'a [u8]) {
        let eval = score::eval(text);
        let Some(ply) = self.plies.last_mut() else {
            self.initial = [None, self.initial[1].or(eval)];
            self.has_scores |= eval.is_some();
            return;
        };
        let found = [score::plain(text), eval];
        if found.iter().all(Option::is_none) {
            ply.is_book |= comment::is_book(text);
            ply.comment = ply.comment.or_else(|| score::may_be_in(text).then_some(text));
        }
        for (slot, score) in ply.scores.iter_mut().zip(found) {
            match score {
                // A placeholder marks a book move only before the first score. Later it is a forced
                // move or a tablebase's.
                Some(score) if score.is_placeholder => ply.is_book |= !self.has_scores,
                Some(score) => {
                    slot.get_or_insert(score);
                    ply.comment.get_or_insert(text);
                    self.has_scores = true;
                }
                None => {}
            }
        }
    }

    /// Drops the doubtful scores, unless most moves have a score, as they do if a program wrote them.
    pub fn drop_stray_numbers(&mut self) {
        if !self.has_scores {
            return;
        }
        let scored = self.plies.iter().filter(|ply| ply.scores[0].is_some()).count();
        if scored < 3 || 2 * scored <= self.plies.iter().filter(|ply| !ply.is_book).count() {
            for ply in &mut self.plies {
                ply.scores[0].take_if(|score| score.is_doubtful);
            }
        }
    }

    /// The comments that look like scores, of the moves that got none.
    pub fn unread(&self) -> impl Iterator<Item = &'a [u8]> {
        let is_unscored = |ply: &&Ply| !ply.is_book && ply.scores.iter().all(Option::is_none);
        self.plies.iter().filter(is_unscored).filter_map(|ply| ply.comment)
    }
}
