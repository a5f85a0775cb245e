//! A game while it is read.

use super::tags::Tags;
use super::token::Token;
use super::{Game, Line, comment, moves};
use crate::games::GameFlaw;

#[derive(Default)]
pub struct GameBuilder<'a> {
    pub tags: Tags<'a>,
    /// Whether anything but tags and comments has come.
    pub has_moves: bool,
    /// The comments since the last move.
    pub closing: Vec<&'a [u8]>,
    /// How many variations are open.
    pub depth: usize,
    /// Where the outermost of them starts.
    opened_at: usize,
    /// Whether the open variations hold a result that may be the game's.
    hides_end: bool,
    /// The first flaw, and its offset. No move is played after it.
    flaw: Option<(usize, GameFlaw)>,
    /// Whether the flaw is in a move that no other has followed.
    is_last_move_bad: bool,
}

impl<'a> GameBuilder<'a> {
    /// Adds a token of the moves, but not their terminator.
    #[inline]
    pub fn take(&mut self, at: usize, token: Token<'a>, line: &mut Line<'a>) {
        if !self.has_moves && !matches!(token, Token::Comment(_)) {
            self.has_moves = true;
            match self.tags.start() {
                Ok(board) => line.board = board,
                Err(flaw) => self.flaw = Some(flaw),
            }
        }
        match token {
            Token::Unclosed | Token::Interrupted => self.note(at, GameFlaw::OpenComment),
            Token::Open => {
                self.opened_at = if self.depth == 0 { at } else { self.opened_at };
                self.depth += 1;
            }
            Token::Close if self.depth == 0 => self.note(at, GameFlaw::Word(")".into())),
            Token::Close => {
                self.depth -= 1;
                self.hides_end &= self.depth > 0;
            }
            Token::End(_) => self.hides_end = true,
            Token::Comment(text) if self.depth == 0 => {
                self.closing.push(text);
                if self.flaw.is_none() {
                    line.annotate(text);
                }
            }
            Token::Word(word) if self.depth == 0 => {
                self.closing.clear();
                self.is_last_move_bad = false;
                if self.flaw.is_none()
                    && let Err(flaw) = line.play(word)
                {
                    (self.flaw, self.is_last_move_bad) = (Some((at, flaw)), true);
                }
            }
            _ => {}
        }
    }

    /// Whether the word repeats a `Result` tag such as `0-0`, and is not castling.
    #[inline]
    pub fn ends_unplayed(&self, word: &[u8], line: &Line) -> bool {
        self.tags.unplayed == Some(word)
            && (line.plies.is_empty() || moves::parse(&line.board, word).is_err())
    }

    fn note(&mut self, at: usize, flaw: GameFlaw) {
        self.flaw.get_or_insert((at, flaw));
    }

    /// The game ends with a terminator at an offset, or else with the next game's tags.
    pub fn finish(mut self, terminator: Option<(usize, Option<u16>)>) -> Game {
        if self.tags.is_variant {
            return Game::Variant;
        }
        if self.tags.unplayed.is_some() {
            return Game::NoResult;
        }
        if self.depth > 0 {
            self.note(self.opened_at, GameFlaw::OpenVariation);
        }
        let is_forfeit =
            self.tags.is_forfeit || self.closing.iter().any(|text| comment::mentions_forfeit(text));
        // A runner may write down the illegal move that lost the game.
        let flaw = self.flaw.filter(|_| !(is_forfeit && self.is_last_move_bad));
        match flaw.map_or_else(|| self.tags.result(terminator), Err) {
            Ok(Some(result)) => Game::Finished { result, is_forfeit, names: self.tags.names },
            Ok(None) => Game::NoResult,
            Err((at, flaw)) => Game::Bad(at, flaw),
        }
    }

    /// The file ends within the game. A flaw that the truncation could have caused is not reported.
    pub fn cut_off(self) -> Game {
        let is_whole_so_far = match self.flaw {
            None | Some((_, GameFlaw::OpenComment)) => true,
            // That may be half a move, or half a tag.
            Some((_, GameFlaw::Word(_) | GameFlaw::Illegal { .. })) => self.is_last_move_bad,
            Some(_) => false,
        };
        let has_ended = self.hides_end || self.tags.unplayed.is_some();
        if is_whole_so_far && !has_ended { Game::CutOff } else { self.finish(None) }
    }
}
