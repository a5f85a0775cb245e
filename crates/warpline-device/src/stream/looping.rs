//! Repeating a graph on the device, with no return to the host.

use crate::backend::RawGraph;
use crate::{Device, DeviceGraph, DeviceSlice, Result, Stats, Stream};

/// How long a [`DeviceLoop`] goes on.
#[derive(Clone, Copy, Debug)]
#[doc(hidden)]
pub struct LoopLimit {
    /// The most passes.
    pub at_most: u64,
    /// The address of a `u32` that is read before each pass, and ends the loop if it is 0.
    pub flag: Option<u64>,
}

/// A graph as the body of a conditional `while` node.
#[doc(hidden)]
pub struct DeviceLoop {
    device: Device,
    raw: RawGraph,

    /// Where the device keeps the limit while the loop runs.
    state: DeviceSlice<u8>,
    body: Stats,
}

impl DeviceLoop {
    /// `stops` are the addresses of `u32`s. The loop ends after a pass that leaves any of them nonzero.
    ///
    /// A body with other nodes than kernels, copies and zeroings is refused.
    pub fn new(body: &DeviceGraph, stops: &[u64]) -> Result<Self> {
        let (device, state) = (body.device.clone(), body.device.alloc_workspace(16)?);
        // SAFETY: the body is alive and this device's, and the result owns the state.
        let raw = unsafe { device.backend().build_loop(*body.raw.lock(), state.address(), stops) }?;
        Ok(Self { device, raw, state, body: body.captured })
    }

    /// Queues the loop. It counts as one launch, and as the kernels and copies of the passes that are
    /// known now: all of them without a flag, and otherwise one.
    ///
    /// # Safety
    ///
    /// As for [`Stream::launch_graph`] with the body, none of whose other launches may overlap this one.
    /// The flag and the stops are the device's memory, and they and `self` live until the loop has run.
    pub unsafe fn launch(&mut self, stream: &Stream, limit: LoopLimit) -> Result<()> {
        self.device.check_owns(stream.device.id())?;
        stream.refuse_in_capture("a graph inside a capture")?;
        let (backend, state) = (self.device.backend(), self.state.address());
        // SAFETY: the handles are alive and this device's; the rest is the caller's promise.
        unsafe { backend.launch_loop(stream.raw, self.raw, state, limit) }?;
        stream.count_graph(&self.body, if limit.flag.is_some() { 1 } else { limit.at_most });
        Ok(())
    }
}

impl Drop for DeviceLoop {
    fn drop(&mut self) {
        // SAFETY: the graph is ours. Whoever launched it promised that it has run.
        unsafe { self.device.backend().destroy_graph(self.raw) };
    }
}
