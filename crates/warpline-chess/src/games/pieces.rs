//! Cutting files into runs of whole lines, each the work of one task.
//!
//! Only reading a file in order shows for sure where a game ends, since a comment may hold anything.
//! So a cut is a guess, and the [`Ledger`](super::ledger::Ledger) mends the rare wrong one.

use std::io::Read;
use std::path::Path;

use memchr::memrchr2;

use super::error::LONGEST_GAME;
use super::{ExtractError, pgn};
use crate::read::{FileFault, foreign, is_text, plain, whole_lines};

const PIECE: usize = 128 << 10;

pub struct Piece<'a> {
    pub path: &'a Path,
    pub text: Vec<u8>,
    pub ending: Ending,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Ending {
    /// Another piece follows.
    Cut,
    /// The file ends.
    File,
    /// A line follows that is too long.
    EndlessLine,
}

impl Piece<'_> {
    /// Puts ASCII for what word processors write in its place, and drops byte-order marks.
    pub fn make_plain(&mut self) {
        if !self.text.is_ascii() {
            self.text = plain(&self.text).into_owned();
        }
    }
}

/// Yields the pieces of one file. They depend on nothing but its contents.
pub struct Cutter<'a> {
    path: &'a Path,
    /// `None` after the last piece.
    stream: Option<Box<dyn Read + 'a>>,
    /// What was read beyond the last piece.
    rest: Vec<u8>,
    is_first: bool,
}

impl<'a> Cutter<'a> {
    pub fn new(path: &'a Path, stream: Box<dyn Read + 'a>) -> Self {
        Self { path, stream: Some(stream), rest: Vec::new(), is_first: true }
    }

    fn cut(&mut self, mut stream: Box<dyn Read + 'a>) -> Result<Piece<'a>, ExtractError> {
        let (path, mut text) = (self.path, std::mem::take(&mut self.rest));
        loop {
            text.reserve_exact(PIECE);
            let read = stream.by_ref().take(PIECE as u64).read_to_end(&mut text);
            let read = read.map_err(|error| FileFault::from(error).of(path))?;
            if std::mem::take(&mut self.is_first) {
                self.check_start(&text)?;
            }
            if read < PIECE {
                return Ok(Piece { path, text, ending: Ending::File });
            }
            let lines = &text[..whole_lines(&text)];
            if !lines.is_empty() {
                self.rest = text.split_off(whole_games(lines).unwrap_or(lines.len()));
                self.stream = Some(stream);
                return Ok(Piece { path, text, ending: Ending::Cut });
            }
            if text.len() > LONGEST_GAME {
                return Ok(Piece { path, text: Vec::new(), ending: Ending::EndlessLine });
            }
        }
    }

    fn check_start(&self, text: &[u8]) -> Result<(), ExtractError> {
        let mut sample = Piece { path: self.path, text: text.into(), ending: Ending::File };
        sample.make_plain();
        match foreign(text).filter(|_| !text.starts_with(b"[")) {
            Some(fault) => Err(fault.of(self.path).into()),
            None if is_text_with_holes(text) && pgn::is_in(&sample.text) => Ok(()),
            None => Err(ExtractError::NotPgn(self.path.into())),
        }
    }
}

impl<'a> Iterator for Cutter<'a> {
    type Item = Result<Piece<'a>, ExtractError>;

    fn next(&mut self) -> Option<Self::Item> {
        self.stream.take().map(|stream| self.cut(stream))
    }
}

/// A crash leaves runs of zero bytes in a file. UTF-16 has them singly, and a blank file has no text.
fn is_text_with_holes(sample: &[u8]) -> bool {
    let runs = sample.chunk_by(|a, b| (*a == 0) == (*b == 0));
    let text = Vec::from_iter(runs.filter(|run| !run.starts_with(&[0; 2]))).concat();
    is_text(if text.trim_ascii().is_empty() { sample } else { &text })
}

/// The length of `lines` up to the last that seems to end a game.
fn whole_games(mut lines: &[u8]) -> Option<usize> {
    while !lines.is_empty() {
        let content = lines.trim_ascii_end();
        let start = memrchr2(b'\n', b'\r', content).map_or(0, |end| end + 1);
        if pgn::may_end_game(&content[start..]) {
            return Some(lines.len());
        }
        lines = &lines[..start];
    }
    None
}
