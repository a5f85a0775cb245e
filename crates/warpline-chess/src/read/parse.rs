//! The second pass, which parses a file's pieces into place, a wave of tasks at a time.

use std::fs::File;
use std::ops::Range;

use warpline::Runtime;

use super::format::Format;
use super::meter::Meter;
use super::pieces::{Bytes, Cutter, Piece};
use super::plan::Plan;
use super::source::{Source, read_at};
use super::store::Store;
use super::tally::{Sink, Tally};
use super::{FileFault, FileSummary, ReadError, Reader, binary, viewpoint};
use crate::Position;

/// The pieces of a wave for each thread, if they are still in the file. Many hide the wave's end.
const DIRECT_WAVE: usize = 64;
/// The same if they are held in memory, as those of two waves are at a time.
const HELD_WAVE: usize = 2;

/// Parses one file.
pub(super) struct Parser<'a> {
    pub rt: &'a Runtime,
    pub source: &'a Source<'a>,
    pub index: u16,
    pub meter: &'a Meter<'a>,
    pub settings: &'a Reader,
    /// The entries that earlier ranks have.
    pub before: u64,
}

/// This rank's share of a file, in the store.
pub(super) struct Parsed {
    format: Format,
    tally: Tally,
    positions: Range<usize>,
}

impl Parser<'_> {
    pub fn read(&self, plan: Plan, store: &mut Store) -> Result<Parsed, ReadError> {
        let (start, counted) = (store.len(), plan.count());
        let streamed = |numbers: Range<usize>, store: &mut Store| {
            let opened = self.source.open(Some(self.meter))?;
            let pieces =
                Cutter::new(opened.stream, &opened.format).take(numbers.end).skip(numbers.start);
            let tally = self.waves(&opened.format, None, pieces, store)?;
            Ok::<_, ReadError>((opened.format, tally))
        };
        let (format, tally) = match plan {
            Plan::Direct(format, pieces) => {
                let (file, pieces) = (self.source.file()?, pieces.into_iter().map(Ok));
                let tally = self.waves(&format, Some(&file), pieces, store)?;
                (format, tally)
            }
            Plan::Streamed(numbers, _) => match streamed(numbers, store)? {
                (_, tally) if tally.room != counted.room => {
                    return Err(self.source.fault(FileFault::Changed));
                }
                read => read,
            },
            Plan::Pipe => streamed(0..usize::MAX, store)?,
        };
        Ok(Parsed { format, tally, positions: start..store.len() })
    }

    /// The verdict on the whole file, which takes all ranks.
    pub fn judge(&self, parsed: Parsed, store: &mut Store) -> Result<FileSummary, ReadError> {
        let (Parsed { format, tally, positions }, path) = (parsed, self.source.path);
        let mut summary = tally.into_summary(self.rt, path, &format)?;
        if let Format::Text(layout) = format {
            summary.scores_in_pawns = layout.in_pawns;
            summary.scores_for_mover = viewpoint::settle(self.rt, path, store.get_mut(positions))?;
        }
        Ok(summary)
    }

    /// `file` is where the pieces are, unless they are held.
    fn waves(
        &self,
        format: &Format,
        file: Option<&File>,
        mut pieces: impl Iterator<Item = Result<Piece, FileFault>>,
        store: &mut Store,
    ) -> Result<Tally, ReadError> {
        let size = self.rt.threads() * if file.is_some() { DIRECT_WAVE } else { HELD_WAVE };
        let mut next_wave = || pieces.by_ref().take(size).collect::<Result<Vec<_>, _>>();
        let (mut total, mut entries) = (Tally::default(), self.before);
        let mut wave = next_wave().map_err(|fault| self.source.fault(fault))?;
        while !wave.is_empty() {
            let mut room = store.room(wave.iter().map(|piece| piece.count.room).sum())?;
            let mut tallies: Vec<_> = wave.iter().map(|_| Ok(Tally::default())).collect();
            let next = self.rt.scope(|scope| {
                for (piece, tally) in wave.into_iter().zip(&mut tallies) {
                    let own = room.split_off_mut(..piece.count.room).expect("the room is the sum");
                    let before = entries;
                    entries += piece.count.entries;
                    let parse = move |()| *tally = self.parse(format, file, piece, before, own);
                    scope.task(()).name("parse").cpu(parse).submit()?;
                }
                // A stream is read on while the tasks run.
                Ok::<_, ReadError>(next_wave())
            })?;
            let mut offset = store.len();
            for tally in tallies {
                let tally = tally.map_err(|fault| self.source.fault(fault))?;
                store.keep(offset, tally.positions);
                offset += tally.room;
                total.add(tally);
            }
            total.check(self.source.path, format, self.settings.skip_bad)?;
            wave = next.map_err(|fault| self.source.fault(fault))?;
        }
        Ok(total)
    }

    /// The file has `before` entries before the piece.
    fn parse(
        &self,
        format: &Format,
        file: Option<&File>,
        piece: Piece,
        before: u64,
        room: &mut [Position],
    ) -> Result<Tally, FileFault> {
        let bytes = match piece.bytes {
            Bytes::Held(bytes) => bytes,
            Bytes::At(range) => {
                let file = file.expect("pieces that are not held come with their file");
                self.meter.add(range.end - range.start);
                read_at(file, range.start, (range.end - range.start) as usize)?
            }
        };
        let mut sink = Sink::new(room, self.index);
        match format {
            Format::Text(layout) => layout.parse_lines(&bytes, before, &mut sink),
            Format::Bullet => binary::parse_records(&bytes, before, binary::bullet, &mut sink),
            Format::Marlin => binary::parse_records(&bytes, before, binary::marlin, &mut sink),
            Format::Viri => {
                binary::parse_games(&bytes, before, self.settings.keep_noisy, &mut sink)
            }
        }
        sink.finish()
    }
}
