//! Putting the harvests of pieces together, in the order of the files.

use std::io::Write;

use super::error::LONGEST_GAME;
use super::harvest::Harvest;
use super::pieces::{Ending, Piece};
use super::window::Window;
use super::writer::Writer;
use super::{BadGame, ExtractError, Extracted, Extraction, GameCounts};

pub struct Ledger<'a, W> {
    settings: &'a Extraction,
    writer: Writer<'a, W>,
    total: Extracted,
    file: Progress,
    /// The first file that yielded nothing, if that is forgiven as long as another does not.
    barren: Option<ExtractError>,
}

/// How far the current file has come.
#[derive(Default)]
struct Progress {
    lines: u64,
    counts: GameCounts,
    has_positions: bool,
    first_skipped: Option<Box<BadGame>>,
    window: Window,
    /// The start of a game that the last piece ended within.
    rest: Vec<u8>,
}

impl<'a, W: Write> Ledger<'a, W> {
    pub fn new(settings: &'a Extraction, out: W) -> Self {
        let (total, file) = Default::default();
        Self { settings, writer: Writer::new(settings, out), total, file, barren: None }
    }

    pub fn add(&mut self, piece: &Piece, mut harvest: Harvest) -> Result<(), ExtractError> {
        let is_last = piece.ending == Ending::File;
        if !self.file.rest.is_empty() {
            // The piece was read as if it started between games, but it does not.
            self.file.rest.extend_from_slice(&piece.text);
            harvest = Harvest::of(self.settings, &self.file.rest, is_last);
        }
        if let Some((lines, games, flaw)) = harvest.first_flaw.take() {
            let (line, game) = (self.file.lines + lines + 1, self.file.counts.all() + games + 1);
            let bad = BadGame { path: piece.path.into(), line, game, flaw };
            if !self.settings.skip_bad {
                return Err(ExtractError::Bad(bad.into()));
            }
            self.file.first_skipped.get_or_insert_with(|| bad.clone().into());
            self.total.first_skipped.get_or_insert(bad);
        }
        self.total.unread += harvest.unread;
        self.total.first_unread = self.total.first_unread.take().or(harvest.first_unread.take());
        self.file.lines += harvest.lines;
        self.file.counts += harvest.counts;
        self.file.rest = std::mem::take(&mut harvest.rest);
        self.file.window.push(harvest);
        self.write(is_last)?;
        if piece.ending == Ending::EndlessLine || self.file.rest.len() > LONGEST_GAME {
            return Err(ExtractError::Endless {
                path: piece.path.into(),
                line: self.file.lines + 1,
            });
        }
        if is_last { self.close_file(piece) } else { Ok(()) }
    }

    fn write(&mut self, has_ended: bool) -> Result<(), ExtractError> {
        let found = |total: &Extracted| total.positions + total.repeats;
        let before = found(&self.total);
        while let Some((harvest, pools)) = self.file.window.pop(has_ended) {
            let written = self.writer.write(&harvest, pools, &mut self.total);
            let forfeits = written.map_err(ExtractError::Write)?;
            self.file.counts.games -= forfeits;
            self.file.counts.forfeits += forfeits;
        }
        self.file.has_positions |= found(&self.total) > before;
        Ok(())
    }

    fn close_file(&mut self, piece: &Piece) -> Result<(), ExtractError> {
        let Progress { counts, has_positions, first_skipped, .. } = std::mem::take(&mut self.file);
        self.total.counts += counts;
        if !has_positions {
            let error =
                ExtractError::NoPositions { path: piece.path.into(), counts, first_skipped };
            if !self.settings.skip_bad {
                return Err(error);
            }
            self.barren.get_or_insert(error);
        }
        Ok(())
    }

    pub fn finish(mut self) -> Result<Extracted, ExtractError> {
        self.writer.flush().map_err(ExtractError::Write)?;
        self.barren.filter(|_| self.total.positions == 0).map_or(Ok(self.total), Err)
    }
}
