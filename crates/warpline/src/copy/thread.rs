//! One thread of a copy engine, with its two slots.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use crossbeam_channel::Receiver;
use warpline_device::{DeviceError, Direction, Event, Pinned, Stream};

use super::engine::{Chunk, CopyKind, CopyResult, PinnedCopy, SLOT_BYTES, Shared};
use crate::gpu::Backoff;
use crate::memory::demote;

pub(super) struct CopyThread {
    shared: Arc<Shared>,
    slots: Vec<Slot>,
    /// Whether the last chunk was of a load or a store. All threads share those, and they often come
    /// in quick succession.
    is_in_file: bool,
}

struct Slot {
    memory: Pinned,
    /// Recorded after the slot's latest copy.
    event: Event,
    /// Whether the device may still be using the slot.
    busy: bool,
    /// The chunk that finishes when the slot's copy has run.
    awaited: Option<Chunk>,
}

impl CopyThread {
    pub fn new(shared: Arc<Shared>) -> Self {
        Self { shared, slots: Vec::new(), is_in_file: false }
    }

    pub fn run(mut self, chunks: &Receiver<Option<Chunk>>) {
        // The context opens only once there is work for it.
        let Ok(Some(first)) = chunks.recv() else { return };
        let device = self.shared.device.clone();
        // Saves a context switch in each driver call. If it fails, those calls fail too.
        let _current = device.enter();
        self.start(first);
        let mut backoff = Backoff::new();
        loop {
            let next = if self.slots.iter().any(|slot| slot.awaited.is_some()) {
                chunks.try_recv().ok()
            } else {
                if self.is_in_file {
                    Backoff::new().spin_until(|| !chunks.is_empty());
                }
                Some(chunks.recv().unwrap_or(None))
            };
            match next {
                Some(Some(chunk)) => self.start(chunk),
                Some(None) => break,
                None if self.free_finished_slots() => {}
                None => {
                    self.snooze(&mut backoff);
                    continue;
                }
            }
            backoff = Backoff::new();
        }
        while self.slots.iter().any(|slot| slot.busy) {
            self.free_finished_slots();
            backoff.snooze();
        }
    }

    fn start(&mut self, chunk: Chunk) {
        let batch = &chunk.open.batch;
        self.is_in_file = batch.io.is_some();
        let is_unwanted = batch.io.is_some_and(|io| io.has_failed.load(Relaxed));
        if is_unwanted || chunk.open.result.lock().is_err() {
            return self.shared.finish(chunk, Ok(()));
        }
        if batch.kind == CopyKind::ManagedUpload {
            // SAFETY: both sides are valid by the contract of `CopyEngine::start`, and the host can
            // reach the device's.
            unsafe { chunk.pack().fill(chunk.pack().on_device().0.address, batch.io) };
            return self.shared.finish(chunk, Ok(()));
        }
        let queued = self.shared.stream(batch.kind.direction()).and_then(|stream| {
            let slot = self.free_slot()?;
            self.slots[slot].queue(&self.shared, &stream, &chunk).map(|()| slot)
        });
        match queued {
            Ok(slot) if batch.kind != CopyKind::QueuedUpload => {
                self.slots[slot].awaited = Some(chunk)
            }
            _ => self.shared.finish(chunk, queued.map(drop)),
        }
    }

    fn free_slot(&mut self) -> Result<usize, DeviceError> {
        // A thread that reads a file only just keeps up with the bus, and cannot afford to sleep.
        let mut backoff = if self.is_in_file { Backoff::for_round_trip() } else { Backoff::new() };
        loop {
            let free = |slots: &[Slot]| slots.iter().position(|slot| !slot.busy);
            if let Some(slot) = free(&self.slots) {
                return Ok(slot);
            }
            if self.free_finished_slots() {
                continue;
            }
            if self.slots.len() < 2 {
                let device = &self.shared.device;
                let (memory, event) = (device.alloc_pinned(SLOT_BYTES)?, device.event()?);
                self.slots.push(Slot { memory, event, busy: false, awaited: None });
            } else {
                self.snooze(&mut backoff);
            }
        }
    }

    fn snooze(&self, backoff: &mut Backoff) {
        if self.is_in_file { backoff.snooze_among_many() } else { backoff.snooze() }
    }

    /// Frees the slots that the device is done with, and returns whether there were any.
    fn free_finished_slots(&mut self) -> bool {
        let mut any = false;
        for slot in self.slots.iter_mut().filter(|slot| slot.busy) {
            let result = match slot.event.is_done() {
                Ok(false) => continue,
                done_or_dead => done_or_dead.map(drop),
            };
            (slot.busy, any) = (false, true);
            if let Some(chunk) = slot.awaited.take() {
                if result.is_ok() && chunk.open.batch.kind == CopyKind::Download {
                    // SAFETY: the pack has arrived, and the host side is valid by the contract of
                    // `CopyEngine::start`.
                    unsafe { chunk.pack().unpack(slot.memory.address(), chunk.open.batch.io) };
                }
                self.shared.finish(chunk, result);
            }
        }
        any
    }
}

impl Slot {
    fn queue(&mut self, shared: &Shared, stream: &Stream, chunk: &Chunk) -> CopyResult {
        let (batch, pack) = (&chunk.open.batch, chunk.pack());
        let (direction, (device, extent)) = (batch.kind.direction(), pack.on_device());
        let (slot, data_bytes) = (extent.packed_at(self.memory.address()), pack.data_bytes());
        let (from, to) =
            if direction == Direction::Upload { (slot, device) } else { (device, slot) };
        // SAFETY: the pack fits the slot, which is free and stays busy until the copy has run. The
        // other sides are valid by the contract of `CopyEngine::start`.
        unsafe {
            if direction == Direction::Upload {
                pack.fill(slot.address, batch.io);
                // The device reads a core's own cache at half the speed of the bus. In a long
                // batch, filling the other slot pushes this one out.
                if chunk.open.is_short {
                    demote(slot.address, extent.bytes());
                }
            }
            shared.copy(stream, PinnedCopy { direction, from, to, extent, data_bytes })?;
        }
        self.busy = true;
        stream.record(&self.event).or_else(|_| stream.synchronize())
    }
}
