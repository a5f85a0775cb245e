//! Merging the parsed chunks, in the order of the files.

use std::io::Write;

use super::chunks::{Chunk, Ending};
use super::error::MAX_GAME_BYTES;
use super::parsed::ParsedChunk;
use super::window::Window;
use super::writer::Writer;
use super::{BadGame, ExtractError, Extracted, Extraction, GameCounts};

pub struct Merger<'a, W> {
    settings: &'a Extraction,
    writer: Writer<'a, W>,
    total: Extracted,
    file: FileState,
    /// The error of the first file without positions. With `skip_bad`, it is reported only if no
    /// file has any.
    empty_file_error: Option<ExtractError>,
}

/// How far the current file has come.
#[derive(Default)]
struct FileState {
    lines: u64,
    counts: GameCounts,
    has_positions: bool,
    first_skipped: Option<Box<BadGame>>,
    window: Window,
    /// The start of a game that the last chunk ended within.
    rest: Vec<u8>,
}

impl<'a, W: Write> Merger<'a, W> {
    pub fn new(settings: &'a Extraction, out: W) -> Self {
        let (total, file) = Default::default();
        Self { settings, writer: Writer::new(settings, out), total, file, empty_file_error: None }
    }

    pub fn add(&mut self, chunk: &Chunk, mut parsed: ParsedChunk) -> Result<(), ExtractError> {
        let is_last = chunk.ending == Ending::File;
        if !self.file.rest.is_empty() {
            // The chunk was read as if it started between games, but it does not.
            self.file.rest.extend_from_slice(&chunk.text);
            parsed = ParsedChunk::of(self.settings, &self.file.rest, is_last);
        }
        if let Some((lines, games, flaw)) = parsed.first_flaw.take() {
            let (line, game) = (self.file.lines + lines + 1, self.file.counts.all() + games + 1);
            let bad = BadGame { path: chunk.path.into(), line, game, flaw };
            if !self.settings.skip_bad {
                return Err(ExtractError::Bad(bad.into()));
            }
            self.file.first_skipped.get_or_insert_with(|| bad.clone().into());
            self.total.first_skipped.get_or_insert(bad);
        }
        self.total.unread += parsed.unread;
        self.total.first_unread = self.total.first_unread.take().or(parsed.first_unread.take());
        self.file.lines += parsed.lines;
        self.file.counts += parsed.counts;
        self.file.rest = std::mem::take(&mut parsed.rest);
        self.file.window.push(parsed);
        self.write(is_last)?;
        if chunk.ending == Ending::EndlessLine || self.file.rest.len() > MAX_GAME_BYTES {
            return Err(ExtractError::Endless {
                path: chunk.path.into(),
                line: self.file.lines + 1,
            });
        }
        if is_last { self.close_file(chunk) } else { Ok(()) }
    }

    fn write(&mut self, has_ended: bool) -> Result<(), ExtractError> {
        let found = |total: &Extracted| total.positions + total.repeats;
        let before = found(&self.total);
        while let Some((parsed, pools)) = self.file.window.pop(has_ended) {
            let written = self.writer.write(&parsed, pools, &mut self.total);
            let forfeits = written.map_err(ExtractError::Write)?;
            self.file.counts.games -= forfeits;
            self.file.counts.forfeits += forfeits;
        }
        self.file.has_positions |= found(&self.total) > before;
        Ok(())
    }

    fn close_file(&mut self, chunk: &Chunk) -> Result<(), ExtractError> {
        let FileState { counts, has_positions, first_skipped, .. } = std::mem::take(&mut self.file);
        self.total.counts += counts;
        if !has_positions {
            let error =
                ExtractError::NoPositions { path: chunk.path.into(), counts, first_skipped };
            if !self.settings.skip_bad {
                return Err(error);
            }
            self.empty_file_error.get_or_insert(error);
        }
        Ok(())
    }

    pub fn finish(mut self) -> Result<Extracted, ExtractError> {
        self.writer.flush().map_err(ExtractError::Write)?;
        self.empty_file_error.filter(|_| self.total.positions == 0).map_or(Ok(self.total), Err)
    }
}
