//! Copies between two devices without peer access, staged in chunks through pinned slots.
//!
//! Each device touches only its own memory and a slot, and the host starts a chunk's upload when it
//! has seen the download end. So neither device waits for the other, and either may die: a job ends
//! only when each of its chunks has run or has been lost with its own device.

use std::collections::{BTreeMap, VecDeque};

use super::streams::{CopyStreams, Position, StreamId, WaitMode};
use crate::{Device, DeviceError, Pinned, Result};

const SLOT_BYTES: usize = 1 << 20;
const SLOTS: usize = 8;

#[derive(Default)]
pub(super) struct Staging {
    memory: Option<Pinned>,
    free_slots: Vec<u64>,
    /// Each stays until its result is taken.
    jobs: BTreeMap<JobId, Job>,
    jobs_made: u64,
    /// The jobs that still need slots, oldest first.
    waiting: VecDeque<JobId>,
    /// Oldest first.
    chunks: Vec<Chunk>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct JobId(u64);

/// The stream that carries one half of a copy, and the address on that stream's device.
pub(super) type Side = (StreamId, u64);

/// One staged copy.
struct Job {
    /// Both addresses advance as chunks start.
    down: Side,
    up: Side,
    bytes_left: usize,
    chunks: usize,
    failure: Option<DeviceError>,
}

struct Chunk {
    job: JobId,
    slot: u64,
    bytes: usize,
    /// Its upload, until that is queued.
    next: Option<Side>,
    position: Position,
}

const KNOWN: &str = "a job stays until it has ended";

impl Job {
    fn fail(&mut self, error: DeviceError) {
        self.failure.get_or_insert(error);
        self.bytes_left = 0;
    }
}

impl Staging {
    /// Allocates the slots on first use.
    pub fn open(&mut self, device: &Device) -> Result<()> {
        if self.memory.is_none() {
            let start = self.memory.insert(device.alloc_pinned(SLOTS * SLOT_BYTES)?).address();
            self.free_slots.extend((0..SLOTS).map(|slot| start + (slot * SLOT_BYTES) as u64));
        }
        Ok(())
    }

    /// Starts a job. [`open`](Self::open) has been called, and `bytes` is not zero.
    ///
    /// # Safety
    ///
    /// Both sides are valid for `bytes`, and are not raced on, until [`result`](Self::result) gives
    /// one.
    pub unsafe fn start(
        &mut self,
        streams: &mut CopyStreams,
        down: Side,
        up: Side,
        bytes: usize,
    ) -> JobId {
        let id = JobId(self.jobs_made);
        self.jobs_made += 1;
        self.jobs.insert(id, Job { down, up, bytes_left: bytes, chunks: 0, failure: None });
        self.waiting.push_back(id);
        self.fill_slots(streams);
        id
    }

    /// Uploads the chunks that have come down, and refills free slots. Idle, it makes no driver call.
    pub fn advance(&mut self, streams: &mut CopyStreams) {
        self.chunks.retain_mut(|chunk| {
            let job = self.jobs.get_mut(&chunk.job).expect(KNOWN);
            let moving = chunk.advance(streams).map_err(|error| job.fail(error)) == Ok(true);
            if !moving {
                job.chunks -= 1;
                self.free_slots.push(chunk.slot);
            }
            moving
        });
        self.fill_slots(streams);
    }

    /// The result of a job that has ended, which is then forgotten.
    pub fn result(
        &mut self,
        streams: &mut CopyStreams,
        id: JobId,
        mode: WaitMode,
    ) -> Option<Result<()>> {
        while let Job { bytes_left: 1.., .. } | Job { chunks: 1.., .. } = self.jobs[&id] {
            if mode == WaitMode::Poll {
                return None;
            }
            // An unfinished job has a chunk, or waits for another's slot. `advance` sees any error.
            let _ = streams.has_run(self.chunks[0].position, WaitMode::Block);
            self.advance(streams);
        }
        Some(self.jobs.remove(&id).expect(KNOWN).failure.map_or(Ok(()), Err))
    }

    fn fill_slots(&mut self, streams: &mut CopyStreams) {
        while let (Some(&id), Some(&slot)) = (self.waiting.front(), self.free_slots.last()) {
            let Some(job) = self.jobs.get_mut(&id).filter(|job| job.bytes_left > 0) else {
                self.waiting.pop_front();
                continue;
            };
            let ((stream, from), bytes) = (job.down, job.bytes_left.min(SLOT_BYTES));
            // SAFETY: the job's source is valid until its chunks are gone, and the slot is free.
            match unsafe { streams.copy(stream, from, slot, bytes) } {
                Ok(position) => {
                    streams.record_event(stream);
                    self.free_slots.pop();
                    self.chunks.push(Chunk { job: id, slot, bytes, next: Some(job.up), position });
                    job.chunks += 1;
                    job.bytes_left -= bytes;
                    job.down.1 += bytes as u64;
                    job.up.1 += bytes as u64;
                }
                Err(error) => job.fail(error),
            }
        }
    }
}

impl Chunk {
    /// Whether a device still has work for it. After an error none has.
    fn advance(&mut self, streams: &mut CopyStreams) -> Result<bool> {
        if !streams.has_run(self.position, WaitMode::Poll)? {
            return Ok(true);
        }
        let Some((stream, to)) = self.next.take() else { return Ok(false) };
        // SAFETY: the job's target is valid until its chunks are gone, and the slot is this one's.
        self.position = unsafe { streams.copy(stream, self.slot, to, self.bytes) }?;
        streams.record_event(stream);
        Ok(true)
    }
}
