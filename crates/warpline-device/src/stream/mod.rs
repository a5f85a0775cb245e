//! Streams, and the work that they take: copies, launches, events and graphs.

mod copy;
mod deferred;
mod event;
mod extent;
mod graph;
mod handles;
mod launch;
mod looping;

use std::ffi::c_void;
use std::fmt;
use std::sync::Arc;

pub(crate) use deferred::Callee;
pub use deferred::{DeferredLaunch, KernelGraph, LaunchKind};
pub use event::Event;
pub use extent::{Direction, Extent, Pitched};
pub use graph::{Capture, DeviceGraph, Nodes};
use handles::Handles;
pub use looping::{DeviceLoop, LoopLimit};

use crate::backend::{AnyBackend, RawStream};
use crate::stats::Counters;
use crate::{Device, DeviceError, Result};

/// A queue of work that a device runs in order. Dropping it waits for that work.
///
/// An error from [`is_done`](Self::is_done) or [`synchronize`](Self::synchronize) means that the
/// device is dead, and that nothing queued on it will touch memory again. The exception is a stream
/// whose work is being captured as a graph: there the error breaks only that capture.
pub struct Stream {
    device: Device,
    raw: RawStream,
    owned: bool,
    handles: Handles,
    /// In a capture, calls are counted here: the device runs nothing yet.
    captured: Option<Arc<Counters>>,
}

impl Device {
    /// A new stream, which is not ordered with CUDA's default stream.
    pub fn stream(&self) -> Result<Stream> {
        self.new_stream(false)
    }

    /// A new stream whose kernels get free multiprocessors before those of ordinary streams.
    pub fn urgent_stream(&self) -> Result<Stream> {
        self.new_stream(true)
    }

    fn new_stream(&self, urgent: bool) -> Result<Stream> {
        let raw = self.backend().create_stream(urgent)?;
        self.counters().streams_created.add(1);
        Ok(Stream::new(self, raw, true))
    }

    /// A `CUstream` or `cudaStream_t` that other code owns. Null is the default stream.
    ///
    /// # Safety
    ///
    /// `raw` is a stream of this device's context, and outlives the result.
    pub unsafe fn borrow_stream(&self, raw: *mut c_void) -> Result<Stream> {
        self.require_cuda("a CUDA stream")?;
        Ok(Stream::new(self, RawStream(raw as usize), false))
    }
}

impl Stream {
    fn new(device: &Device, raw: RawStream, owned: bool) -> Self {
        Self { device: device.clone(), raw, owned, handles: Handles::default(), captured: None }
    }

    #[inline]
    fn counters(&self) -> &Counters {
        self.captured.as_deref().unwrap_or(self.device.counters())
    }

    #[inline]
    fn count_launch(&self, kernels: usize) {
        self.counters().launches.add(1);
        self.counters().kernels.add(kernels);
    }

    /// Fails if the stream is being captured. An event, for one, would join other streams to the
    /// capture, and their queries would then fail.
    #[inline]
    fn refuse_in_capture(&self, what: &'static str) -> Result<()> {
        match self.captured {
            None => Ok(()),
            Some(_) => Err(DeviceError::Unsupported { device: self.device.id(), what }),
        }
    }

    /// The device that runs the stream.
    #[inline]
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// The `CUstream` of a GPU's stream.
    pub fn raw(&self) -> *mut c_void {
        self.raw.0 as _
    }

    /// Whether all that was queued has run.
    pub fn is_done(&self) -> Result<bool> {
        // SAFETY: `self` keeps the handle alive.
        unsafe { self.device.backend().stream_is_done(self.raw) }
    }

    /// Blocks until all that was queued has run.
    pub fn synchronize(&self) -> Result<()> {
        // SAFETY: `self` keeps the handle alive.
        unsafe { self.device.backend().synchronize(self.raw) }
    }

    /// Records `event` behind all that is queued so far.
    pub fn record(&self, event: &Event) -> Result<()> {
        self.device.check_owns(event.device.id())?;
        self.refuse_in_capture("an event inside a capture")?;
        self.counters().events_recorded.add(1);
        // SAFETY: both handles are alive and this device's.
        unsafe { self.device.backend().record(self.raw, event.raw) }
    }

    /// Holds later work back until the latest record of `event` is done. The event may be recorded
    /// again or dropped right away.
    pub fn wait(&self, event: &Event) -> Result<()> {
        self.device.check_owns(event.device.id())?;
        self.refuse_in_capture("an event inside a capture")?;
        self.counters().stream_waits.add(1);
        // SAFETY: both handles are alive and this device's.
        unsafe { self.device.backend().wait(self.raw, event.raw) }
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        let has_handles = self.handles.any();
        if self.owned || has_handles {
            // A dead device has no work left to wait for.
            let _ = self.synchronize();
        }
        let (handles, device) = (std::mem::take(&mut self.handles), self.device.clone());
        let owned = self.owned.then_some(self.raw);
        let destroy = move || {
            drop(handles);
            if let Some(raw) = owned {
                // SAFETY: the stream is ours, and idle.
                unsafe { device.backend().destroy_stream(raw) };
            }
        };
        match self.device.backend() {
            AnyBackend::Cuda(cuda) if has_handles => cuda.outside_captures(destroy),
            _ => destroy(),
        }
    }
}

impl fmt::Debug for Stream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Stream").field("device", &self.device).finish_non_exhaustive()
    }
}
