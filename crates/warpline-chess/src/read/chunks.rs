//! Cutting a file into runs of whole entries, each the work of one task.

use std::fs::File;
use std::io::Read;
use std::ops::Range;

use super::FileFault;
use super::binary::{self, RECORD};
use super::flaw::MAX_LINE_BYTES;
use super::format::Format;
use super::source::{Stream, read_at};
use super::stats::Count;
use super::text;

/// The bytes of a chunk, roughly. It stays in a core's cache from the read to the parse.
pub(super) const CHUNK_BYTES: usize = 128 << 10;

/// A line of a stream is skipped for this many bytes at most, so that an endless one is an error.
const MAX_SKIPPED: usize = 64 << 20;

pub(super) struct Chunk {
    pub bytes: Bytes,
    pub count: Count,
}

pub(super) enum Bytes {
    Buffered(Vec<u8>),
    /// Still in the file, for the task to read.
    At(Range<u64>),
}

impl Chunk {
    /// The lines that start in this block of a file of `len` bytes. Of a last line that is too long,
    /// only enough is taken to show that. `None` if a row with this `separator` may span lines.
    pub fn of_lines(
        file: &File,
        block: Range<u64>,
        len: u64,
        separator: Option<u8>,
    ) -> Result<Option<Self>, FileFault> {
        // The byte before the block says whether a line starts with it.
        let from = block.start.saturating_sub(1);
        let (first, last) = ((block.start - from) as usize, (block.end - from) as usize);
        let bytes =
            read_at(file, from, (len - from).min((last + MAX_LINE_BYTES + 2) as u64) as usize)?;
        let [start, end] =
            [first, last].map(|at| text::line_start(&bytes, at).unwrap_or(bytes.len()));
        if separator.is_some_and(|separator| text::may_span(&bytes[start..end], separator)) {
            return Ok(None);
        }
        let count = text::count(&bytes[start..end]);
        Ok(Some(Self { bytes: Bytes::At(from + start as u64..from + end as u64), count }))
    }

    /// The records that start in this block.
    pub fn of_records(block: Range<u64>) -> Self {
        let [start, end] = [block.start, block.end].map(|at| at.next_multiple_of(RECORD as u64));
        let (_, count) = binary::whole_records((end - start) as usize);
        Self { bytes: Bytes::At(start..end), count }
    }
}

/// Yields the chunks of contents that can be read only in order.
pub(super) struct Chunker<'a> {
    stream: Stream<'a>,
    format: &'a Format,
    /// What was read beyond the last chunk.
    rest: Vec<u8>,
    entries: u64,
    has_ended: bool,
}

impl<'a> Chunker<'a> {
    pub fn new(stream: Stream<'a>, format: &'a Format) -> Self {
        Self { stream, format, rest: Vec::new(), entries: 0, has_ended: false }
    }

    fn cut(&mut self) -> Result<Option<Chunk>, FileFault> {
        // A move is an eighth of a record, and takes longer.
        let step = if matches!(self.format, Format::Viri) { CHUNK_BYTES / 4 } else { CHUNK_BYTES };
        let (mut bytes, mut skipped) = (std::mem::take(&mut self.rest), 0);
        loop {
            if !self.has_ended {
                bytes.reserve_exact(step);
                let read = self.stream.by_ref().take(step as u64).read_to_end(&mut bytes)?;
                self.has_ended = read < step;
            }
            if bytes.is_empty() {
                return Ok(None);
            }
            let (len, count) = self.whole_entries(&bytes);
            if len > 0 {
                self.rest = bytes.split_off(len);
                self.entries += count.entries;
                return Ok(Some(Chunk { bytes: Bytes::Buffered(bytes), count }));
            }
            if matches!(self.format, Format::Text(_)) {
                // The middle of a line that is too long need not be kept. Its last byte may end it.
                skipped += bytes.drain(MAX_LINE_BYTES + 1..bytes.len() - 1).len();
                if skipped > MAX_SKIPPED {
                    return Err(FileFault::Endless(self.format.entry(self.entries + 1)));
                }
            } else if self.has_ended || bytes.len() > RECORD + CHUNK_BYTES {
                return Err(self.format.cut_off(self.entries));
            }
        }
    }

    /// The length of the whole entries that `bytes` starts with, and their count.
    fn whole_entries(&self, bytes: &[u8]) -> (usize, Count) {
        match self.format {
            Format::Text(layout) => {
                if let Some(separator) = layout.free_text_separator() {
                    return text::whole_rows(bytes, separator, self.has_ended);
                }
                let len = if self.has_ended { bytes.len() } else { text::whole_lines(bytes) };
                (len, text::count(&bytes[..len]))
            }
            Format::Bullet | Format::Marlin => binary::whole_records(bytes.len()),
            Format::Viri => binary::whole_games(bytes),
        }
    }
}

impl Iterator for Chunker<'_> {
    type Item = Result<Chunk, FileFault>;

    fn next(&mut self) -> Option<Self::Item> {
        self.cut().transpose()
    }
}
