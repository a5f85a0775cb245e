//! Cutting files into runs of whole lines, each the work of one task.
//!
//! Only reading a file in order shows for sure where a game ends, since a comment may hold
//! anything. So a cut is a guess, and the [`Merger`](super::merge::Merger) parses a chunk again
//! after the rare wrong one.

use std::io::Read;
use std::path::Path;

use memchr::memrchr2;

use super::error::MAX_GAME_BYTES;
use super::{ExtractError, pgn};
use crate::read::{FileFault, is_text, plain, unsupported, whole_lines};

const CHUNK_BYTES: usize = 128 << 10;

pub struct Chunk<'a> {
    pub path: &'a Path,
    pub text: Vec<u8>,
    pub ending: Ending,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Ending {
    /// Another chunk follows.
    Cut,
    /// The file ends.
    File,
    /// A line follows that is too long.
    EndlessLine,
}

impl Chunk<'_> {
    /// Puts ASCII for what word processors write in its place, and drops byte-order marks.
    pub fn normalize(&mut self) {
        if !self.text.is_ascii() {
            self.text = plain(&self.text).into_owned();
        }
    }
}

/// Yields the chunks of one file. They depend on nothing but its contents.
pub struct Chunker<'a> {
    path: &'a Path,
    /// `None` after the last chunk.
    stream: Option<Box<dyn Read + 'a>>,
    /// What was read beyond the last chunk.
    rest: Vec<u8>,
    is_first: bool,
}

impl<'a> Chunker<'a> {
    pub fn new(path: &'a Path, stream: Box<dyn Read + 'a>) -> Self {
        Self { path, stream: Some(stream), rest: Vec::new(), is_first: true }
    }

    fn cut(&mut self, mut stream: Box<dyn Read + 'a>) -> Result<Chunk<'a>, ExtractError> {
        let (path, mut text) = (self.path, std::mem::take(&mut self.rest));
        loop {
            text.reserve_exact(CHUNK_BYTES);
            let read = stream.by_ref().take(CHUNK_BYTES as u64).read_to_end(&mut text);
            let read = read.map_err(|error| FileFault::from(error).of(path))?;
            if std::mem::take(&mut self.is_first) {
                self.check_start(&text)?;
            }
            if read < CHUNK_BYTES {
                return Ok(Chunk { path, text, ending: Ending::File });
            }
            let lines = &text[..whole_lines(&text)];
            if !lines.is_empty() {
                self.rest = text.split_off(whole_games(lines).unwrap_or(lines.len()));
                self.stream = Some(stream);
                return Ok(Chunk { path, text, ending: Ending::Cut });
            }
            if text.len() > MAX_GAME_BYTES {
                return Ok(Chunk { path, text: Vec::new(), ending: Ending::EndlessLine });
            }
        }
    }

    fn check_start(&self, text: &[u8]) -> Result<(), ExtractError> {
        let mut sample = Chunk { path: self.path, text: text.into(), ending: Ending::File };
        sample.normalize();
        match unsupported(text).filter(|_| !text.starts_with(b"[")) {
            Some(fault) => Err(fault.of(self.path).into()),
            None if is_text_with_holes(text) && pgn::is_in(&sample.text) => Ok(()),
            None => Err(ExtractError::NotPgn(self.path.into())),
        }
    }
}

impl<'a> Iterator for Chunker<'a> {
    type Item = Result<Chunk<'a>, ExtractError>;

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
