//! What a copy engine is asked to move, and how that is cut and packed into slots.

use std::ops::Range;
use std::ptr;
use std::sync::atomic::AtomicBool;

use warpline_device::{Direction, Extent, Pitched};

/// A download copies a gap of up to this many bytes between requests, rather than make two copies.
const MAX_GAP: u64 = 32 << 10;

/// What reads or writes the requests whose host side is [`HostSide::Stored`].
pub(crate) struct StoredIo<'a> {
    /// Fills a buffer with the bytes at an offset, or for a download stores the buffer there. The
    /// buffer must be valid for that.
    pub transfer: &'a (dyn Fn(u64, *mut [u8]) + Sync),
    /// Once this is set, the remaining requests are skipped.
    pub has_failed: &'a AtomicBool,
}

impl StoredIo<'_> {
    /// # Safety
    ///
    /// The caller waits for every batch that gets the result.
    pub unsafe fn unbounded(&self) -> &'static StoredIo<'static> {
        // SAFETY: only the lifetime changes.
        unsafe { std::mem::transmute(self) }
    }
}

/// Bytes that are to go to a device, or to come from it.
#[derive(Clone, Copy)]
pub(crate) struct CopyRequest {
    pub host: HostSide,
    pub device: Pitched,
    pub extent: Extent,
    /// The unused bytes after it on the device, which an upload may overwrite.
    pub slack: u32,
    /// Tells the driver's allocations apart: one copy cannot span two, even if they touch.
    pub chunk_id: u32,
}

#[derive(Clone, Copy)]
pub(crate) enum HostSide {
    Memory(Pitched),
    Zeros,
    /// At this offset of the batch's storage.
    Stored(u64),
}

impl CopyRequest {
    fn end(&self) -> u64 {
        self.device.address + self.extent.bytes() as u64
    }

    fn has_no_gaps(&self) -> bool {
        self.extent.runs == 1 || self.device.pitch == self.extent.width
    }

    pub(super) fn joins(&self, next: &Self, direction: Direction) -> bool {
        let gap = if direction == Direction::Upload { self.slack.into() } else { MAX_GAP };
        self.chunk_id == next.chunk_id
            && self.has_no_gaps()
            && next.has_no_gaps()
            && (self.end()..=self.end() + gap).contains(&next.device.address)
    }

    fn is_stored_before(&self, next: &Self) -> bool {
        let (HostSide::Stored(own), HostSide::Stored(next)) = (self.host, next.host) else {
            return false;
        };
        own + self.extent.bytes() as u64 == next
    }

    /// Pieces of at most `limit` bytes: several whole runs, or a part of one.
    fn pieces(self, limit: usize) -> impl Iterator<Item = Self> {
        let Extent { width, runs } = self.extent;
        let runs_each = (limit / width).max(1);
        let starts = (0..runs)
            .step_by(runs_each)
            .flat_map(move |run| (0..width).step_by(limit).map(move |byte| (byte, run)));
        starts.map(move |(byte, run)| Self {
            host: match self.host {
                HostSide::Memory(at) => HostSide::Memory(at.offset(byte, run)),
                HostSide::Zeros => HostSide::Zeros,
                HostSide::Stored(offset) => HostSide::Stored(offset + (run * width + byte) as u64),
            },
            device: self.device.offset(byte, run),
            extent: Extent { width: limit.min(width - byte), runs: runs_each.min(runs - run) },
            slack: if byte + limit >= width && run + runs_each >= runs { self.slack } else { 0 },
            ..self
        })
    }
}

/// Sorts the requests and splits the large ones. Returns ranges of requests, each of which makes
/// one copy of at most `limit` bytes.
pub(super) fn pack(
    requests: &mut Vec<CopyRequest>,
    direction: Direction,
    limit: usize,
) -> Vec<Range<usize>> {
    requests.sort_unstable_by_key(|request| (request.chunk_id, request.device.address));
    if requests.iter().any(|request| request.extent.bytes() > limit) {
        *requests = requests.iter().flat_map(|request| request.pieces(limit)).collect();
    }
    let (mut packs, mut first) = (Vec::new(), 0);
    for (last, pair) in requests.windows(2).enumerate() {
        let fits = || pair[1].end() - requests[first].device.address <= limit as u64;
        if !(pair[0].joins(&pair[1], direction) && fits()) {
            packs.push(std::mem::replace(&mut first, last + 1)..last + 1);
        }
    }
    packs.push(first..requests.len());
    packs
}

/// Requests that make one copy. They have the same offsets in a slot as on the device.
#[derive(Clone, Copy)]
pub(super) struct Pack<'a>(pub &'a [CopyRequest]);

impl Pack<'_> {
    pub fn on_device(self) -> (Pitched, Extent) {
        let (first, last) = (&self.0[0], &self.0[self.0.len() - 1]);
        if self.0.len() == 1 {
            return (first.device, first.extent);
        }
        let all = Extent { width: (last.end() - first.device.address) as usize, runs: 1 };
        (all.packed_at(first.device.address), all)
    }

    pub fn data_bytes(self) -> usize {
        self.0.iter().map(|request| request.extent.bytes()).sum()
    }

    fn place_of(self, request: &CopyRequest, slot: u64) -> Pitched {
        request.extent.packed_at(slot + (request.device.address - self.0[0].device.address))
    }

    /// # Safety
    ///
    /// The slot has room for the pack and is the caller's, and the requests' host memory is
    /// readable.
    pub unsafe fn fill(self, slot: u64, io: Option<&StoredIo<'_>>) {
        for run in self.0.chunk_by(CopyRequest::is_stored_before) {
            let (first, to) = (&run[0], self.place_of(&run[0], slot));
            let start = to.address as *mut u8;
            // SAFETY: the caller's promise. Without its gaps, a run is no longer than with them.
            unsafe {
                match first.host {
                    HostSide::Memory(from) => first.extent.copy_on_host(from, to),
                    HostSide::Zeros => start.write_bytes(0, first.extent.bytes()),
                    HostSide::Stored(offset) => {
                        transfer(io, offset, to.address, Pack(run).data_bytes());
                        Pack(run).spread(to.address);
                    }
                }
            }
        }
    }

    /// Moves requests that were read contiguously to their offsets in the slot, last first.
    ///
    /// # Safety
    ///
    /// The slot has room for the pack and is the caller's.
    unsafe fn spread(self, slot: u64) {
        let mut from = slot + self.data_bytes() as u64;
        for request in self.0.iter().rev() {
            let (bytes, to) = (request.extent.bytes(), self.place_of(request, slot).address);
            from -= bytes as u64;
            if from == to {
                return;
            }
            // SAFETY: both places are within the pack.
            unsafe { ptr::copy(from as *const u8, to as *mut u8, bytes) };
        }
    }

    /// # Safety
    ///
    /// The slot holds the pack, and the requests' host memory is the caller's to write.
    pub unsafe fn unpack(self, slot: u64, io: Option<&StoredIo<'_>>) {
        for request in self.0 {
            let (from, extent) = (self.place_of(request, slot), request.extent);
            match request.host {
                // SAFETY: the caller's promise.
                HostSide::Memory(to) => unsafe { extent.copy_on_host(from, to) },
                HostSide::Stored(offset) => transfer(io, offset, from.address, extent.bytes()),
                HostSide::Zeros => unreachable!("a download has a target"),
            }
        }
    }
}

fn transfer(io: Option<&StoredIo<'_>>, offset: u64, address: u64, bytes: usize) {
    let io = io.expect("a batch of stored requests has its storage");
    (io.transfer)(offset, ptr::slice_from_raw_parts_mut(address as *mut u8, bytes));
}
