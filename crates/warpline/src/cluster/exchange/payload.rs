//! The memory that a transfer reads or writes.

use std::slice;
use std::sync::Arc;

use warpline_device::{Extent, Pitched};

use crate::cluster::transport::Buffer;
use crate::copy::{CopyBatch, CopyKind, CopyRequest, HostSide};
use crate::gpu::DeviceState;
use crate::graph::{Acquired, Scheduler};
use crate::memory::Zeroed;
use crate::{Cause, TaskError};

pub(super) enum Payload {
    /// The data of the transfer's task, which is staged on the host or on a device.
    Acquired(Acquired),
    Spilled(Spilled),
}

/// A copy on the host of what was to be sent from a device. The send's task has finished, so this
/// counts as unfinished work in its place.
pub(super) struct Spilled {
    scheduler: Arc<Scheduler>,
    buffer: Buffer,
    _memory: Zeroed,
}

impl Drop for Spilled {
    fn drop(&mut self) {
        self.scheduler.progress.finish(1);
    }
}

impl Payload {
    pub fn buffer(&self) -> Buffer {
        let task = match self {
            Self::Acquired(acquired) => acquired.task(),
            Self::Spilled(spilled) => return spilled.buffer,
        };
        let (extent, at) = (task.args[0].extent(&task.uses), task.args[0].at);
        let (width, runs) = if extent.bytes() == 0 { (0, 0) } else { (extent.width, extent.runs) };
        Buffer { address: at.address, width, runs, pitch: at.pitch.max(width) }
    }

    pub fn device(&self) -> Option<usize> {
        if let Self::Acquired(acquired) = self { acquired.task().device } else { None }
    }

    /// The bytes of a payload on the host.
    pub fn pack(&self) -> Vec<u8> {
        let buffer = self.buffer();
        // SAFETY: the task is staged, and reads these runs.
        let run = |start| unsafe { slice::from_raw_parts(start as *const u8, buffer.width) };
        buffer.starts().map(run).collect::<Vec<_>>().concat()
    }

    /// The inverse of `pack`.
    pub fn unpack(&mut self, bytes: &[u8]) {
        let buffer = self.buffer();
        for (start, run) in buffer.starts().zip(bytes.chunks_exact(buffer.width.max(1))) {
            // SAFETY: the task is staged, and writes these runs.
            unsafe { slice::from_raw_parts_mut(start as *mut u8, run.len()) }.copy_from_slice(run);
        }
    }

    /// If the payload is on this device, downloads it and releases the task. After a failure, the
    /// payload stays where it is.
    pub fn spill_from(&mut self, device: usize) -> Result<(), TaskError> {
        let buffer = self.buffer();
        let Self::Acquired(acquired) = self else { return Ok(()) };
        if acquired.task().device != Some(device) {
            return Ok(());
        }
        let scheduler = acquired.scheduler().clone();
        let _memory =
            download(&scheduler.devices()[device], buffer).map_err(|cause| acquired.fail(cause))?;
        let buffer = Buffer { address: _memory.address, pitch: buffer.width, ..buffer };
        scheduler.progress.start();
        *self = Self::Spilled(Spilled { scheduler, buffer, _memory });
        Ok(())
    }

    /// Releases the transfer's task, with `failure` if there is one.
    pub fn end(mut self, failure: Option<&TaskError>) {
        if let (Self::Acquired(acquired), Some(failure)) = (&mut self, failure) {
            acquired.inherit(failure);
        }
    }
}

/// Blocks until the copy has run. That cannot hang, since it depends on no task and no rank.
fn download(
    device: &DeviceState,
    Buffer { address, width, runs, pitch }: Buffer,
) -> Result<Zeroed, Cause> {
    let extent = Extent { width, runs };
    let memory = Zeroed::new(extent.bytes(), 1)?;
    let host = HostSide::Memory(extent.packed_at(memory.address));
    let at = Pitched { address, pitch };
    let requests = vec![CopyRequest { host, device: at, extent, slack: 0, chunk_id: 0 }];
    let batch = CopyBatch { kind: CopyKind::Download, requests, io: None };
    let (done, result) = crossbeam_channel::bounded(1);
    // SAFETY: the caller's task keeps the device's side, and this waits for the end.
    unsafe { device.copy_engine.start(batch, move |result| drop(done.send(result))) };
    result.recv().expect("every batch ends").map(|()| memory).map_err(Cause::Device)
}
