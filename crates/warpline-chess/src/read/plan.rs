//! The first pass, which counts how many positions this rank's share of each file can hold.

use std::ops::Range;

use warpline::Runtime;

use super::binary::RECORD;
use super::chunks::{CHUNK_BYTES, Chunk, Chunker};
use super::format::Format;
use super::progress::ByteProgress;
use super::share::part_of;
use super::source::Source;
use super::stats::Count;
use super::text::Layout;
use super::{FileFault, ReadError};
use crate::parallel::parallel_map;
use crate::ranks;

/// How a file is to be parsed.
pub(super) enum Plan {
    /// Each task reads its own chunk.
    Direct(Format, Vec<Chunk>),
    /// It is read in order. The chunks with these numbers are parsed, and hold this much.
    Streamed(Range<usize>, Count),
    /// It is read in order, and only once, so it has not been counted.
    Pipe,
}

impl Plan {
    /// `shares` has this rank's bytes of each source.
    pub fn for_each(
        rt: &Runtime,
        (sources, shares): (&[Source], &[Range<u64>]),
        meter: &ByteProgress,
    ) -> Result<Vec<Self>, ReadError> {
        let files = || sources.iter().zip(shares);
        let plans = files().map(|(source, own)| Self::new(rt, source, own, meter));
        let mut plans = plans.collect::<Result<Vec<_>, _>>()?;
        // A stream cannot be shared among threads, but several can be counted at once.
        let streams =
            plans.iter_mut().zip(files()).filter(|(plan, _)| matches!(plan, Self::Streamed(..)));
        in_tasks(rt, streams.collect(), |(plan, (source, own))| {
            Self::of_stream(source, own, meter).map(|counted| *plan = counted)
        })?;
        Ok(plans)
    }

    fn new(
        rt: &Runtime,
        source: &Source,
        own: &Range<u64>,
        meter: &ByteProgress,
    ) -> Result<Self, ReadError> {
        let Some(len) = source.len() else { return Ok(Self::Pipe) };
        let opened = source.open(None)?;
        let blocks =
            own.clone().step_by(CHUNK_BYTES).map(|at| at..own.end.min(at + CHUNK_BYTES as u64));
        let chunks = match opened.format {
            Format::Text(ref layout) if opened.is_plain => {
                match count_lines(rt, source, blocks.collect(), layout, meter)? {
                    Some(chunks) => chunks,
                    None if own.is_empty() => Vec::new(),
                    None => return Ok(Self::Streamed(0..0, Count::default())),
                }
            }
            _ if own.is_empty() => Vec::new(),
            _ if !opened.is_plain => return Ok(Self::Streamed(0..0, Count::default())),
            Format::Text(_) | Format::Viri => return Ok(Self::Streamed(0..0, Count::default())),
            _ if len % RECORD as u64 != 0 => {
                return Err(source.fault(opened.format.cut_off(len / RECORD as u64)));
            }
            Format::Bullet | Format::Marlin => {
                meter.add(own.end - own.start);
                blocks.map(Chunk::of_records).collect()
            }
        };
        Ok(Self::Direct(opened.format, chunks))
    }

    /// A rank gets as large a part of the chunks as it has of the file's bytes.
    fn of_stream(
        source: &Source,
        own: &Range<u64>,
        meter: &ByteProgress,
    ) -> Result<Self, ReadError> {
        let (opened, len) = (source.open(Some(meter))?, source.len().unwrap_or(own.end));
        let counts = Chunker::new(opened.stream, &opened.format).map(|chunk| Ok(chunk?.count));
        let counts: Vec<_> =
            counts.collect::<Result<_, FileFault>>().map_err(|fault| source.fault(fault))?;
        let [first, end] =
            [own.start, own.end].map(|at| part_of(counts.len() as u64, at, len) as usize);
        // The last share reads on, and so finds a file that has grown.
        let numbers = first..if own.end == len { usize::MAX } else { end };
        Ok(Self::Streamed(numbers, total(counts[first..end].iter().copied())))
    }

    pub fn count(&self) -> Count {
        match self {
            Self::Direct(_, chunks) => total(chunks.iter().map(|chunk| chunk.count)),
            Self::Streamed(_, count) => *count,
            Self::Pipe => Count::default(),
        }
    }
}

/// The chunks of these blocks of a plain text file. `None` if any rank finds a row that may span
/// lines, since only reading in order then shows where rows start. All ranks call this.
fn count_lines(
    rt: &Runtime,
    source: &Source,
    blocks: Vec<Range<u64>>,
    layout: &Layout,
    meter: &ByteProgress,
) -> Result<Option<Vec<Chunk>>, ReadError> {
    let (file, len) = (source.file()?, source.len().unwrap_or(0));
    let separator = layout.free_text_separator();
    let bytes = blocks.iter().map(|block| block.end - block.start).sum();
    let chunks = in_tasks(rt, blocks, |block| {
        if separator.is_none() {
            meter.add(block.end - block.start);
        }
        Chunk::of_lines(&file, block, len, separator).map_err(|fault| source.fault(fault))
    })?;
    if separator.is_some() {
        if let [true] = ranks::any(rt, [chunks.iter().any(Option::is_none)])? {
            return Ok(None);
        }
        // Only now is it known that these bytes need not be counted again.
        meter.add(bytes);
    }
    Ok(chunks.into_iter().collect())
}

fn total(counts: impl Iterator<Item = Count>) -> Count {
    counts.fold(Count::default(), |sum, count| Count {
        entries: sum.entries + count.entries,
        capacity: sum.capacity + count.capacity,
    })
}

/// Runs a task for each item. The error is that of the earliest item that has one.
fn in_tasks<T: Send, R: Send>(
    rt: &Runtime,
    items: Vec<T>,
    count: impl Fn(T) -> Result<R, ReadError> + Sync,
) -> Result<Vec<R>, ReadError> {
    parallel_map(rt, "count", items.into_iter(), count)?.into_iter().collect()
}
