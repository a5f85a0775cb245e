//! The reads of one load.
//!
//! The runtime sees every tensor as contiguous bytes at an offset. A slice that is not stored so gets
//! an offset beyond those of the files, and is gathered and cast as it is read.

use hashbrown::HashSet;
use parking_lot::Mutex;

use crate::catalog::{Catalog, Entry};
use crate::direct::DirectReads;
use crate::files::Files;
use crate::slice::{Gather, cast};
use crate::{Cause, Result};

/// The first offset that is no file's.
const GATHERED: u64 = 1 << 63;

/// A shorter read gains more from the kernel's read-ahead than from passing it by.
const MIN_DIRECT_BYTES: usize = 128 << 10;

/// One page stands for this many bytes around it, as to being cached.
const STRIPE_BYTES: u64 = 64 << 20;

/// Reading over a gap of this size costs as much as another read: from the cache, and from a disk.
const MAX_CACHED_GAP: usize = 2 << 10;
const MAX_COLD_GAP: usize = 128 << 10;

/// The stored bytes that are cast at a time, while they are in the core's cache.
const CAST_BYTES: usize = 512 << 10;

pub(crate) struct Reader<'a> {
    files: &'a Files,
    /// The offset of each of the catalog's tensors.
    pub offsets: Vec<u64>,
    /// By offset.
    gathered: Vec<(u64, &'a Entry, &'a Gather)>,
    cold_stripes: HashSet<Stripe>,
    direct: DirectReads<'a>,
    spare: Mutex<Vec<Scratch>>,
}

/// The number of a shard, and that of a stripe.
type Stripe = (usize, u64);

/// A thread's buffers, each empty until it is needed.
#[derive(Default)]
struct Scratch {
    window: Vec<u8>,
    uncast: Vec<u8>,
}

impl<'a> Reader<'a> {
    pub fn new(files: &'a Files, catalog: &'a Catalog) -> Self {
        let (mut gathered, mut end) = (Vec::new(), GATHERED);
        let offset_of = |entry: &'a Entry| {
            let Some(gather) = &entry.gather else { return entry.offset };
            gathered.push((end, entry, &**gather));
            // With a gap after each, no read spans two.
            let next = end + entry.bytes as u64 + 1;
            std::mem::replace(&mut end, next)
        };
        let offsets = catalog.entries.iter().map(offset_of).collect();
        let cold_stripes = cold_stripes(files, &catalog.entries);
        let direct =
            DirectReads::new(files, if cold_stripes.is_empty() { &[] } else { &catalog.entries });
        Self { files, offsets, gathered, cold_stripes, direct, spare: Mutex::default() }
    }

    /// A header lies between the data of any two shards, so a run of tensors is within one.
    pub fn read(&self, offset: u64, buffer: &mut [u8]) -> Result<()> {
        if offset < GATHERED {
            return self
                .read_stored(offset, buffer)
                .map_err(|why| self.files.error_at(offset, why));
        }
        let (start, entry, gather) =
            self.gathered[self.gathered.partition_point(|each| each.0 <= offset) - 1];
        let mut scratch = self.spare.lock().pop().unwrap_or_default();
        let result =
            self.read_slice(entry, gather, (offset - start) as usize, buffer, &mut scratch);
        self.spare.lock().push(scratch);
        result.map_err(|cause| self.files.error_at(entry.offset, cause))
    }

    fn read_stored(&self, offset: u64, buffer: &mut [u8]) -> Result<(), Cause> {
        let may_be_direct = buffer.len() >= MIN_DIRECT_BYTES && self.is_cold(offset);
        let done = if may_be_direct { self.direct.read(offset, buffer) } else { 0 };
        let (source, position) = self.files.locate(offset);
        if done == buffer.len() {
            return Ok(());
        }
        source.read(position + done as u64, &mut buffer[done..])
    }

    fn is_cold(&self, offset: u64) -> bool {
        !self.cold_stripes.is_empty() && self.cold_stripes.contains(&stripe_at(self.files, offset))
    }

    /// Reads a slice's bytes from `done` on, which is at a whole value.
    fn read_slice(
        &self,
        entry: &Entry,
        gather: &Gather,
        done: usize,
        buffer: &mut [u8],
        Scratch { window, uncast }: &mut Scratch,
    ) -> Result<(), Cause> {
        let (source, first) = self.files.locate(entry.offset);
        let mut read = |done: usize, buffer: &mut [u8]| {
            if gather.is_contiguous() {
                return self.read_stored(entry.offset + done as u64, buffer);
            }
            // These reads use the cache, where other ranks then find the bytes in the gaps.
            let is_cold = self.is_cold(entry.offset + gather.position(done) as u64);
            let (max_gap, own) =
                (if is_cold { MAX_COLD_GAP } else { MAX_CACHED_GAP }, source.for_this_thread());
            gather.read(done, buffer, max_gap, window, |at, run| own.read(first + at as u64, run))
        };
        if gather.stored == entry.dtype {
            return read(done, buffer);
        }
        let (from, to) = (gather.stored.bits() / 8, entry.dtype.bits() / 8);
        let mut done = done / to * from;
        buffer.chunks_mut(CAST_BYTES / from * to).try_for_each(|part| {
            let bytes = part.len() / to * from;
            uncast.resize(uncast.len().max(bytes), 0);
            read(done, &mut uncast[..bytes])?;
            cast((gather.stored, &uncast[..bytes]), (entry.dtype, part));
            done += bytes;
            Ok(())
        })
    }
}

fn stripe_at(files: &Files, offset: u64) -> Stripe {
    (files.catalog.shard_at(offset), offset / STRIPE_BYTES)
}

/// Asks about each stripe that the entries touch, unless they are too small for it to matter.
fn cold_stripes(files: &Files, entries: &[Entry]) -> HashSet<Stripe> {
    let (mut cold, mut last) = (HashSet::new(), None);
    if entries.iter().map(Entry::span).sum::<usize>() < MIN_DIRECT_BYTES {
        return cold;
    }
    for entry in entries {
        let (mut start, end) = (entry.offset, entry.offset + entry.span() as u64);
        while start < end {
            let (stripe, stop) =
                (stripe_at(files, start), (start + 1).next_multiple_of(STRIPE_BYTES));
            // The last byte is furthest from what the kernel has read ahead of earlier ones.
            let (source, position) = files.locate(stop.min(end) - 1);
            if last.replace(stripe) != Some(stripe) && source.is_cold(position) {
                cold.insert(stripe);
            }
            start = stop;
        }
    }
    cold
}
