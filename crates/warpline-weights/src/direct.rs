//! The direct reads of one load.
//!
//! A disk is fastest with a few long requests in order, while a load's threads each want a short
//! piece. So the bytes are read in *blocks*: the first thread that needs one reads it, and the others
//! copy from it.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use hashbrown::HashSet;
use parking_lot::Mutex;

use crate::catalog::Entry;
use crate::files::Files;

/// Linux splits a longer request.
pub(crate) const BLOCK_BYTES: u64 = 4 << 20;

/// No file system asks more of a direct read's offset, length and address.
pub(crate) const ALIGNMENT: u64 = 4096;

const KEPT_BLOCKS: usize = 12;

pub(crate) struct DirectReads<'a> {
    files: &'a Files,
    /// The bytes that the load wants, by their start. No block reaches beyond one of these.
    extents: Vec<Range<u64>>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// The oldest comes first.
    kept: VecDeque<Arc<Block>>,
    /// No block is read twice, whatever the order of the load.
    begun: HashSet<Range<u64>>,
    spare: Vec<Vec<u8>>,
}

struct Block {
    range: Range<u64>,
    /// A buffer, and where in it the range starts. `None` if it could not be read directly.
    contents: OnceLock<Option<(Vec<u8>, usize)>>,
}

impl<'a> DirectReads<'a> {
    pub fn new(files: &'a Files, entries: &[Entry]) -> Self {
        // A large tensor shares no block, since its neighbours may be loaded much later.
        let joins = |one: &Entry, next: &Entry| {
            one.is_before(next) && (one.bytes.max(next.bytes) as u64) < BLOCK_BYTES
        };
        let extent = |run: &[Entry]| {
            let (first, last) = (&run[0], &run[run.len() - 1]);
            let has_no_gaps = first.gather.as_ref().is_none_or(|gather| gather.is_contiguous());
            has_no_gaps.then(|| first.offset..last.offset + last.span() as u64)
        };
        let mut extents = Vec::from_iter(entries.chunk_by(joins).filter_map(extent));
        extents.sort_unstable_by_key(|extent| (extent.start, extent.end));
        Self { files, extents, state: Mutex::default() }
    }

    /// Fills the start of the buffer, and returns how many bytes that is. The caller reads the rest
    /// through the cache, and so meets any error itself.
    pub fn read(&self, offset: u64, buffer: &mut [u8]) -> usize {
        let mut done = 0;
        while done < buffer.len()
            && let Some(bytes) = self.read_from_block(offset + done as u64, &mut buffer[done..])
        {
            done += bytes;
        }
        done
    }

    fn read_from_block(&self, offset: u64, buffer: &mut [u8]) -> Option<usize> {
        let (block, is_new) = self.block_at(offset)?;
        // Rather than wait for another thread, this one keeps the disk busy.
        if !is_new
            && block.contents.get().is_none()
            && let Some((next, true)) = self.block_at(block.range.end)
        {
            self.contents_of(&next);
        }
        let (contents, start) = self.contents_of(&block)?;
        let bytes = buffer.len().min((block.range.end - offset) as usize);
        let first = start + (offset - block.range.start) as usize;
        buffer[..bytes].copy_from_slice(&contents[first..][..bytes]);
        Some(bytes)
    }

    /// Also returns whether nobody has asked for the block before.
    fn block_at(&self, offset: u64) -> Option<(Arc<Block>, bool)> {
        let before = &self.extents[..self.extents.partition_point(|each| each.start <= offset)];
        let extent = before.last().filter(|extent| offset < extent.end)?;
        let aligned = extent.start - self.files.locate(extent.start).1 % ALIGNMENT;
        let start = offset - (offset - aligned) % BLOCK_BYTES;
        let range = start.max(extent.start)..extent.end.min(start + BLOCK_BYTES);

        let state = &mut *self.state.lock();
        if !state.begun.insert(range.clone()) {
            return state
                .kept
                .iter()
                .find(|block| block.range == range)
                .map(|it| (it.clone(), false));
        }
        if state.kept.len() == KEPT_BLOCKS {
            let oldest = state.kept.pop_front().and_then(Arc::into_inner);
            state.spare.extend(oldest.and_then(|block| Some(block.contents.into_inner()??.0)));
        }
        let block = Arc::new(Block { range, contents: OnceLock::new() });
        state.kept.push_back(block.clone());
        Some((block, true))
    }

    fn contents_of<'b>(
        &self,
        Block { range, contents }: &'b Block,
    ) -> Option<&'b (Vec<u8>, usize)> {
        let read = || {
            let spare = self.state.lock().spare.pop();
            let (mut buffer, (source, position)) =
                (spare.unwrap_or_default(), self.files.locate(range.start));
            let start =
                source.read_directly(position, (range.end - range.start) as usize, &mut buffer)?;
            Some((buffer, start))
        };
        contents.get_or_init(read).as_ref()
    }
}
