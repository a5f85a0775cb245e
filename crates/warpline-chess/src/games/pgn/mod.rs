//! Reading PGN: [`token`]s become games, whose main [`Line`] is played out.

mod builder;
mod comment;
mod line;
mod moves;
mod score;
mod tags;
mod token;

use memchr::memrchr_iter;

use self::builder::GameBuilder;
pub use self::line::{Line, Ply, SERIES};
pub use self::score::{Notation, Score};
pub use self::tags::Names;
use self::token::{Token, Tokens};
use super::GameFlaw;

/// What a game turned out to be.
pub enum Game {
    /// It has White's `result`, out of [`WIN`](crate::labels::WIN).
    Finished {
        result: u16,
        is_forfeit: bool,
        names: Names,
    },
    NoResult,
    Variant,
    /// The file ends within it.
    CutOff,
    /// It has this flaw at this offset.
    Bad(usize, GameFlaw),
}

/// The games of whole lines of text.
pub struct Games<'a> {
    tokens: Tokens<'a>,
    /// Whether the file ends with the text.
    is_last: bool,
    /// The moves of the game that was yielded last.
    pub line: Line<'a>,
    /// The offset of a game or a comment that the text ends within, unless the file does too.
    pub unfinished: Option<usize>,
}

impl<'a> Games<'a> {
    pub fn new(text: &'a [u8], is_last: bool) -> Self {
        Self { tokens: Tokens::new(text), is_last, line: Line::default(), unfinished: None }
    }

    pub fn next_game(&mut self) -> Option<Game> {
        let (mut builder, mut start) = (GameBuilder::default(), None);
        self.line.clear();
        loop {
            let before = self.tokens.clone();
            let Some((at, token)) = self.tokens.next() else { break };
            // A comment between games belongs to neither, and a result alone is no game.
            if matches!(token, Token::Comment(_) | Token::End(_)) && start.is_none() {
                continue;
            }
            start.get_or_insert(at);
            match token {
                Token::Tag(name, value) => {
                    let is_next = builder.has_moves || builder.tags.has_event && name == b"Event";
                    if is_next && (builder.tags.are_any || !self.line.plies.is_empty()) {
                        self.tokens = before;
                        return Some(builder.finish(None));
                    }
                    if is_next {
                        // Without a tag, a move or a result, that was a title.
                        (builder, start) = (GameBuilder::default(), Some(at));
                        self.line.clear();
                    }
                    builder.tags.add(at, name, value);
                }
                Token::Unclosed if !self.is_last => break,
                Token::End(result) if builder.depth == 0 => {
                    let mut ahead = self.tokens.clone();
                    match ahead.comment_in_line() {
                        Some(Token::Comment(text)) => {
                            builder.closing.push(text);
                            self.tokens = ahead;
                        }
                        Some(Token::Unclosed) if !self.is_last => break,
                        _ => {}
                    }
                    return Some(builder.finish(Some((at, result))));
                }
                Token::Word(word) if builder.ends_unplayed(word, &self.line) => {
                    return Some(builder.finish(None));
                }
                _ => builder.take(at, token, &mut self.line),
            }
        }
        if !self.is_last {
            self.unfinished = start;
            return None;
        }
        (builder.tags.are_any || builder.has_moves).then(|| builder.cut_off())
    }
}

/// Whether a file that starts with `sample` is blank, has a tag, or starts with a move.
pub fn is_in(sample: &[u8]) -> bool {
    let mut games = Games::new(sample, true);
    games.next_game().is_none()
        || !games.line.plies.is_empty()
        || sample.trim_ascii_start().starts_with(b"1.")
        || Tokens::new(sample).any(|(_, token)| matches!(token, Token::Tag(..)))
}

/// Whether a line looks like the last of a game. It may yet be within a comment.
pub fn may_end_game(line: &[u8]) -> bool {
    let line = line.trim_ascii_end();
    // A result may be three words, as `1 - 0` is.
    let starts = memrchr_iter(b' ', line).map(|space| space + 1).chain([0]);
    starts.take(3).any(|start| token::result(&line[start..]).is_some())
}
