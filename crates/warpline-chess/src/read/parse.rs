//! The second pass, which parses a file's chunks into place, a wave of tasks at a time.

use std::fs::File;
use std::ops::Range;

use warpline::Runtime;

use super::chunks::{Bytes, Chunk, Chunker};
use super::format::Format;
use super::plan::Plan;
use super::progress::ByteProgress;
use super::source::{Source, read_at};
use super::stats::{ParseStats, Sink};
use super::store::Store;
use super::{FileFault, FileSummary, ReadError, Reader, binary, viewpoint};
use crate::Position;

/// The chunks of a wave for each thread, if they are still in the file. With many, the idle time at
/// a wave's end is small.
const DIRECT_WAVE: usize = 64;
/// The same if they are held in memory, as those of two waves are at a time.
const BUFFERED_WAVE: usize = 2;

/// Parses one file.
pub(super) struct Parser<'a> {
    pub rt: &'a Runtime,
    pub source: &'a Source<'a>,
    pub index: u16,
    pub meter: &'a ByteProgress<'a>,
    pub settings: &'a Reader,
    /// The entries that earlier ranks have.
    pub before: u64,
}

/// This rank's share of a file, in the store.
pub(super) struct Parsed {
    format: Format,
    stats: ParseStats,
    positions: Range<usize>,
}

impl Parser<'_> {
    pub fn read(&self, plan: Plan, store: &mut Store) -> Result<Parsed, ReadError> {
        let (start, counted) = (store.len(), plan.count());
        let streamed = |numbers: Range<usize>, store: &mut Store| {
            let opened = self.source.open(Some(self.meter))?;
            let chunks =
                Chunker::new(opened.stream, &opened.format).take(numbers.end).skip(numbers.start);
            let stats = self.waves(&opened.format, None, chunks, store)?;
            Ok::<_, ReadError>((opened.format, stats))
        };
        let (format, stats) = match plan {
            Plan::Direct(format, chunks) => {
                let (file, chunks) = (self.source.file()?, chunks.into_iter().map(Ok));
                let stats = self.waves(&format, Some(&file), chunks, store)?;
                (format, stats)
            }
            Plan::Streamed(numbers, _) => match streamed(numbers, store)? {
                (_, stats) if stats.capacity != counted.capacity => {
                    return Err(self.source.fault(FileFault::Changed));
                }
                read => read,
            },
            Plan::Pipe => streamed(0..usize::MAX, store)?,
        };
        Ok(Parsed { format, stats, positions: start..store.len() })
    }

    /// The summary of the whole file, or its error. All ranks call this.
    pub fn summarise(&self, parsed: Parsed, store: &mut Store) -> Result<FileSummary, ReadError> {
        let (Parsed { format, stats, positions }, path) = (parsed, self.source.path);
        let mut summary = stats.into_summary(self.rt, path, &format)?;
        if let Format::Text(layout) = format {
            summary.scores_in_pawns = layout.in_pawns;
            summary.scores_for_mover =
                viewpoint::normalize(self.rt, path, store.get_mut(positions))?;
        }
        Ok(summary)
    }

    /// `file` is where the chunks are, unless they are held.
    fn waves(
        &self,
        format: &Format,
        file: Option<&File>,
        mut chunks: impl Iterator<Item = Result<Chunk, FileFault>>,
        store: &mut Store,
    ) -> Result<ParseStats, ReadError> {
        let size = self.rt.threads() * if file.is_some() { DIRECT_WAVE } else { BUFFERED_WAVE };
        let mut next_wave = || chunks.by_ref().take(size).collect::<Result<Vec<_>, _>>();
        let (mut total, mut entries) = (ParseStats::default(), self.before);
        let mut wave = next_wave().map_err(|fault| self.source.fault(fault))?;
        while !wave.is_empty() {
            let mut slots = store.reserve(wave.iter().map(|chunk| chunk.count.capacity).sum())?;
            let mut chunk_stats: Vec<_> = wave.iter().map(|_| Ok(ParseStats::default())).collect();
            let next = self.rt.scope(|scope| {
                for (chunk, stats) in wave.into_iter().zip(&mut chunk_stats) {
                    let own = slots
                        .split_off_mut(..chunk.count.capacity)
                        .expect("the capacity is the sum");
                    let before = entries;
                    entries += chunk.count.entries;
                    let parse = move |()| *stats = self.parse(format, file, chunk, before, own);
                    scope.task(()).name("parse").cpu(parse).submit()?;
                }
                // A stream is read on while the tasks run.
                Ok::<_, ReadError>(next_wave())
            })?;
            let mut offset = store.len();
            for stats in chunk_stats {
                let stats = stats.map_err(|fault| self.source.fault(fault))?;
                store.keep(offset, stats.positions);
                offset += stats.capacity;
                total.add(stats);
            }
            total.check(self.source.path, format, self.settings.skip_bad)?;
            wave = next.map_err(|fault| self.source.fault(fault))?;
        }
        Ok(total)
    }

    /// The file has `before` entries before the chunk.
    fn parse(
        &self,
        format: &Format,
        file: Option<&File>,
        chunk: Chunk,
        before: u64,
        slots: &mut [Position],
    ) -> Result<ParseStats, FileFault> {
        let bytes = match chunk.bytes {
            Bytes::Buffered(bytes) => bytes,
            Bytes::At(range) => {
                let file = file.expect("pieces that are not held come with their file");
                self.meter.add(range.end - range.start);
                read_at(file, range.start, (range.end - range.start) as usize)?
            }
        };
        let mut sink = Sink::new(slots, self.index);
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
