//! The trait that CUDA and the simulator both implement.
//!
//! Back ends are thin and trust their arguments. The public types above them check once, count
//! the call and own the handles.

use std::ops::Deref;

use crate::cuda::Cuda;
use crate::kernel::KernelLaunch;
use crate::sim::Simulator;
use crate::{DeferredLaunch, Direction, Extent, LoopLimit, MemoryInfo, Pitched, Result};

/// A stream, as its back end names it.
#[derive(Clone, Copy)]
pub(crate) struct RawStream(pub usize);

/// An event, as its back end names it.
#[derive(Clone, Copy)]
pub(crate) struct RawEvent(pub usize);

/// A node of a graph, as its back end names it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[repr(transparent)]
pub(crate) struct RawNode(pub usize);

/// A graph that is ready to launch, as its back end names it.
#[derive(Clone, Copy, Default)]
pub(crate) struct RawGraph {
    pub executable: usize,
    /// For CUDA: the graph that it was made from, which owns the nodes.
    pub template: usize,
}

/// The calls that a device answers.
///
/// Work on one stream runs in the order in which it was queued. Work on different streams is
/// unordered, except that work queued after [`wait`](Self::wait) runs after all that preceded the
/// event's latest [`record`](Self::record) at the time of that call.
///
/// An error from a query or a synchronisation means that the device is dead: nothing queued will
/// touch memory again. Only on a stream in a capture does it break that capture instead.
///
/// The unsafe methods need handles and addresses that came from this back end and are still
/// alive, and that stay alive until the work that uses them is done. No size is zero.
pub(crate) trait Backend: Send + Sync {
    /// Whether any call has opened the context yet.
    fn has_context(&self) -> bool;
    fn memory(&self) -> Result<MemoryInfo>;

    /// `None` when the device is out of memory.
    fn alloc(&self, bytes: usize) -> Result<Option<u64>>;
    /// Like `alloc`, for memory that the host can use by the same address.
    fn alloc_managed(&self, bytes: usize) -> Result<Option<u64>>;
    unsafe fn free(&self, address: u64);
    /// Like `free`, for memory that queued work may still use, on any stream and of any code.
    unsafe fn free_when_idle(&self, address: u64);
    fn alloc_pinned(&self, bytes: usize) -> Result<u64>;
    unsafe fn free_pinned(&self, address: u64);

    fn create_stream(&self, urgent: bool) -> Result<RawStream>;
    unsafe fn destroy_stream(&self, stream: RawStream);
    unsafe fn stream_is_done(&self, stream: RawStream) -> Result<bool>;
    unsafe fn synchronize(&self, stream: RawStream) -> Result<()>;

    fn create_event(&self, timed: bool) -> Result<RawEvent>;
    unsafe fn destroy_event(&self, event: RawEvent);
    unsafe fn event_is_done(&self, event: RawEvent) -> Result<bool>;
    unsafe fn synchronize_event(&self, event: RawEvent) -> Result<()>;
    /// `None` unless both events are timed, recorded and done.
    unsafe fn millis_between(&self, from: RawEvent, to: RawEvent) -> Result<Option<f32>>;
    unsafe fn record(&self, stream: RawStream, event: RawEvent) -> Result<()>;
    unsafe fn wait(&self, stream: RawStream, event: RawEvent) -> Result<()>;

    unsafe fn copy(
        &self,
        stream: RawStream,
        direction: Direction,
        from: Pitched,
        to: Pitched,
        extent: Extent,
    ) -> Result<()>;
    unsafe fn zero(&self, stream: RawStream, at: Pitched, extent: Extent) -> Result<()>;

    /// Queues a kernel, or refuses one that this back end cannot run.
    unsafe fn launch(&self, stream: RawStream, launch: KernelLaunch<'_>) -> Result<()>;
    unsafe fn launch_deferred(&self, stream: RawStream, launch: &DeferredLaunch) -> Result<()>;

    /// Enables peer access to `source`, copies `sent` from there as a test, and returns what arrived.
    /// `None` if there is no peer access. Injected faults and held work do not affect it.
    fn try_peer(&self, source: &AnyBackend, sent: &[u8]) -> Result<Option<Vec<u8>>>;
    /// `from` is memory of `source`, for which `try_peer` has succeeded.
    unsafe fn copy_from_peer(
        &self,
        stream: RawStream,
        source: &AnyBackend,
        from: Pitched,
        to: Pitched,
        extent: Extent,
    ) -> Result<()>;

    /// Puts idle streams, at least one, into one capture. If that succeeds, the same streams go
    /// to `finish_capture` or to `discard_capture`, once. Both end it, even on an error.
    unsafe fn begin_capture(&self, streams: &[RawStream]) -> Result<()>;
    /// The nodes that the next work on a capturing stream would depend on.
    unsafe fn capture_tail(&self, stream: RawStream) -> Result<Vec<RawNode>>;
    /// The nodes are distinct, and of the stream's capture.
    unsafe fn set_capture_tail(&self, stream: RawStream, nodes: &[RawNode]) -> Result<()>;
    unsafe fn finish_capture(&self, streams: &[RawStream]) -> Result<RawGraph>;
    unsafe fn discard_capture(&self, streams: &[RawStream]);
    unsafe fn launch_graph(&self, stream: RawStream, graph: RawGraph) -> Result<()>;
    unsafe fn destroy_graph(&self, graph: RawGraph);

    /// Whether a node can be aimed at the kernel with this key, which has been launched.
    fn can_aim_at(&self, kernel: u64) -> bool;
    /// A graph with these predecessors for each node, and its nodes.
    fn build_graph(
        &self,
        after: &[Vec<usize>],
        first: &DeferredLaunch,
    ) -> Result<(RawGraph, Vec<RawNode>)>;
    unsafe fn aim_node(
        &self,
        graph: RawGraph,
        node: RawNode,
        launch: &DeferredLaunch,
    ) -> Result<()>;
    /// A node that is switched off runs nothing, and keeps its edges.
    unsafe fn enable_node(&self, graph: RawGraph, node: RawNode, is_enabled: bool) -> Result<()>;

    /// A loop over a captured graph. `state` has room for 16 bytes.
    unsafe fn build_loop(&self, body: RawGraph, state: u64, stops: &[u64]) -> Result<RawGraph>;
    unsafe fn launch_loop(
        &self,
        stream: RawStream,
        graph: RawGraph,
        state: u64,
        limit: LoopLimit,
    ) -> Result<()>;
}

/// The back end of a device. Calls go through [`Backend`]. Code matches on this only for what one
/// back end alone has: a CUDA context, or the simulator's controls.
pub(crate) enum AnyBackend {
    Cuda(Box<Cuda>),
    Sim(Simulator),
}

impl Deref for AnyBackend {
    type Target = dyn Backend;

    #[inline]
    fn deref(&self) -> &Self::Target {
        match self {
            Self::Cuda(cuda) => &**cuda,
            Self::Sim(simulator) => simulator,
        }
    }
}
