//! Capturing work as a graph, which one call launches any number of times.

use std::marker::PhantomData;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use parking_lot::Mutex;

use crate::backend::{RawGraph, RawNode, RawStream};
use crate::stats::Counters;
use crate::{Device, DeviceError, Result, Stats, Stream};

/// Streams whose work becomes the nodes of one graph, and does not run yet.
///
/// Each piece of work depends on the one before it on its stream, unless
/// [`follow`](Self::follow) says otherwise. The streams refuse events and graphs. Querying or
/// synchronising one of them is an error that breaks the capture, and leaves the device alive.
/// Dropping a capture discards it.
///
/// ```
/// use std::sync::mpsc::channel;
/// use warpline_device::Device;
///
/// let (device, (first, heard)) = (Device::sim(7), channel());
/// let (capture, second) = (device.capture(2)?, first.clone());
/// capture.stream(0).simulate(move || first.send(1).unwrap())?;
/// capture.follow(1, &[&capture.tail(0)?])?;
/// capture.stream(1).simulate(move || second.send(2).unwrap())?;
/// let graph = capture.finish()?;
///
/// let stream = device.stream()?;
/// for _ in 0..2 {
///     // SAFETY: the graph uses no memory, and outlives its launches.
///     unsafe { stream.launch_graph(&graph) }?;
/// }
/// stream.synchronize()?;
/// assert_eq!(Vec::from_iter(heard.try_iter()), [1, 2, 1, 2]);
/// assert_eq!(device.stats().launches, 2);
/// # Ok::<(), warpline_device::DeviceError>(())
/// ```
#[doc(hidden)]
pub struct Capture {
    id: u64,
    device: Device,
    /// Empty once the capture has ended.
    streams: Vec<Stream>,
    captured: Arc<Counters>,
    /// The driver's graphs are not safe to use from several threads.
    on_this_thread: PhantomData<*const ()>,
}

/// Nodes of one [`Capture`] that later work can depend on. The default is none.
#[derive(Clone, Debug, Default)]
#[doc(hidden)]
pub struct Nodes {
    capture: u64,
    raw: Vec<RawNode>,
}

/// A finished [`Capture`], for [`Stream::launch_graph`].
#[doc(hidden)]
pub struct DeviceGraph {
    pub(super) device: Device,
    /// The driver does not allow concurrent calls on one graph.
    pub(super) raw: Mutex<RawGraph>,
    pub(super) captured: Stats,
    /// The nodes point into the workspaces of these streams' library handles.
    _streams: Vec<Stream>,
}

impl Device {
    /// Begins a capture on this many new streams, and at least one. Other threads may use the
    /// device meanwhile.
    #[doc(hidden)]
    pub fn capture(&self, streams: usize) -> Result<Capture> {
        static BEGUN: AtomicU64 = AtomicU64::new(0);
        let captured = Arc::<Counters>::default();
        let mut streams = (0..streams.max(1)).map(|_| self.stream()).collect::<Result<Vec<_>>>()?;
        streams.iter_mut().for_each(|stream| stream.captured = Some(captured.clone()));
        // SAFETY: the streams are new, and the result ends the capture before it drops them.
        unsafe { self.backend().begin_capture(&raw_streams(&streams)) }?;
        let id = BEGUN.fetch_add(1, Relaxed);
        Ok(Capture { id, device: self.clone(), streams, captured, on_this_thread: PhantomData })
    }
}

impl Capture {
    /// Stream number `index`. Like the other methods, this panics if there is no such stream.
    pub fn stream(&self, index: usize) -> &Stream {
        &self.streams[index]
    }

    /// What the next work on stream `index` would depend on: usually the last work on it.
    pub fn tail(&self, index: usize) -> Result<Nodes> {
        // SAFETY: the stream is alive and in a capture.
        let raw = unsafe { self.device.backend().capture_tail(self.streams[index].raw) }?;
        Ok(Nodes { capture: self.id, raw })
    }

    /// Makes the next work on stream `index` depend on `after` and on nothing else.
    pub fn follow(&self, index: usize, after: &[&Nodes]) -> Result<()> {
        if after.iter().any(|nodes| nodes.capture != self.id && !nodes.raw.is_empty()) {
            return Err(DeviceError::WrongCapture);
        }
        let mut nodes: Vec<_> = after.iter().flat_map(|nodes| &nodes.raw).copied().collect();
        // The driver refuses an edge that is given twice.
        nodes.sort_unstable();
        nodes.dedup();
        // SAFETY: the stream is alive, and the nodes are of its capture.
        unsafe { self.device.backend().set_capture_tail(self.streams[index].raw, &nodes) }
    }

    /// Makes the next work on stream `index` depend on `after` as well.
    pub fn also_follow(&self, index: usize, after: &Nodes) -> Result<()> {
        self.follow(index, &[&self.tail(index)?, after])
    }

    /// Ends the capture, and makes its graph ready to launch.
    pub fn finish(mut self) -> Result<DeviceGraph> {
        let streams = std::mem::take(&mut self.streams);
        // SAFETY: these streams began the capture, and `drop` now leaves it alone.
        let raw = unsafe { self.device.backend().finish_capture(&raw_streams(&streams)) }?;
        let (device, captured) = (self.device.clone(), self.captured.read());
        Ok(DeviceGraph { device, raw: Mutex::new(raw), captured, _streams: streams })
    }
}

impl Drop for Capture {
    fn drop(&mut self) {
        if !self.streams.is_empty() {
            // SAFETY: these streams began the capture, and it has not ended.
            unsafe { self.device.backend().discard_capture(&raw_streams(&self.streams)) };
        }
    }
}

impl Stream {
    /// Queues all of a graph's work, behind its earlier launches on any stream. Counts as one
    /// launch, and as the graph's kernels and copies.
    ///
    /// # Safety
    ///
    /// What each captured call asked of its caller holds until this launch has run, and the graph
    /// lives that long.
    #[doc(hidden)]
    pub unsafe fn launch_graph(&self, graph: &DeviceGraph) -> Result<()> {
        let device = self.device();
        device.check_owns(graph.device.id())?;
        self.refuse_in_capture("a graph inside a capture")?;
        // SAFETY: both handles are alive and this device's; the rest is the caller's promise.
        unsafe { device.backend().launch_graph(self.raw, *graph.raw.lock()) }?;
        self.count_graph(&graph.captured, 1);
        Ok(())
    }

    pub(super) fn count_graph(&self, captured: &Stats, passes: u64) {
        let (counters, all) = (self.counters(), |count: u64| count.saturating_mul(passes) as usize);
        self.count_launch(all(captured.kernels));
        if captured.copies > 0 {
            counters.copies.add(all(captured.copies));
            counters.bytes_to_device.add(all(captured.bytes_to_device));
            counters.bytes_to_host.add(all(captured.bytes_to_host));
        }
    }
}

impl Drop for DeviceGraph {
    fn drop(&mut self) {
        // SAFETY: the graph is ours. Whoever launched it promised that it has run.
        unsafe { self.device.backend().destroy_graph(*self.raw.get_mut()) };
    }
}

fn raw_streams(streams: &[Stream]) -> Vec<RawStream> {
    streams.iter().map(|stream| stream.raw).collect()
}
