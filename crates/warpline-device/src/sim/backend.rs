//! The back end's calls, on the simulator.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread::{self, JoinHandle};
use std::time::Instant;

use parking_lot::{Mutex, MutexGuard};

use super::executor::{Executor, State};
use super::graph::{Graph, Node, OpenCapture, Work};
use super::launch::Emulation;
use super::{Call, KernelCall, Peers, Sim, registry};
use crate::backend::{AnyBackend, Backend, RawEvent, RawGraph, RawNode, RawStream};
use crate::kernel::{Function, KernelLaunch, check_launch};
use crate::stream::Callee;
use crate::{
    CudaKernel, DeferredLaunch, DeviceError, DeviceId, Direction, Extent, Launch, LoopLimit,
    MemoryInfo, MemoryKind, Pitched, Result,
};

const CAPTURING: &str = "a `Capture` keeps its streams in it";

pub(crate) struct Simulator {
    id: DeviceId,
    controls: Sim,
    /// Stands for a context: set by the first call that would open one.
    used: AtomicBool,
    /// Started with the first stream.
    thread: Mutex<Option<JoinHandle<()>>>,
}

impl Simulator {
    pub fn new(id: DeviceId, seed: u64) -> Self {
        Self {
            id,
            controls: Sim(Arc::new(Executor::new(seed))),
            used: AtomicBool::new(false),
            thread: Mutex::new(None),
        }
    }

    pub fn controls(&self) -> &Sim {
        &self.controls
    }

    fn executor(&self) -> &Executor {
        self.used.store(true, Relaxed);
        &self.controls.0
    }

    fn start_thread(&self) -> Result<()> {
        let (mut thread, executor) = (self.thread.lock(), self.controls.0.clone());
        if thread.is_none() {
            let started = thread::Builder::new().spawn(move || executor.run());
            *thread = Some(started.map_err(DeviceError::no_thread)?);
        }
        Ok(())
    }

    fn call(&self, call: Call) -> Result<MutexGuard<'_, State>> {
        self.executor().call(call)
    }

    fn with_tail<R>(&self, stream: RawStream, f: impl FnOnce(&mut Vec<RawNode>) -> R) -> Result<R> {
        self.executor()
            .update(|state| state.capture_of(stream).expect(CAPTURING).tail(stream).map(f))
    }

    fn emulation(&self, kernel: u64) -> Result<Arc<Emulation>> {
        let known = self.controls.0.update(|state| state.emulated.get(&kernel).cloned());
        known.ok_or(DeviceError::Unsupported { device: self.id, what: "CUDA kernels" })
    }

    fn load(&self, kernel: &CudaKernel) -> Result<Arc<Emulation>> {
        let loader = self.controls.0.update(|state| state.loader.clone());
        loader.inspect(|load| load(&self.controls, kernel));
        self.emulation(kernel.key())
    }

    fn emulated<'a>(
        &self,
        emulation: Arc<Emulation>,
        shape: Launch,
        args: impl Iterator<Item = &'a [u8]>,
    ) -> Result<(KernelCall, Work)> {
        let call = KernelCall::new(Some(&emulation.name), shape, args);
        if !call.has_legal_shape() {
            return Err(DeviceError::Unsupported {
                device: self.id,
                what: "a launch of this shape",
            });
        }
        Ok((call.clone(), Box::new(move || (emulation.body)(&call))))
    }

    fn work_of(&self, launch: &DeferredLaunch) -> Result<(KernelCall, Work)> {
        match launch.callee.clone() {
            Callee::Kernel(key) => self.emulated(self.emulation(key)?, launch.shape, launch.args()),
            Callee::Host(code) => Ok((
                KernelCall::new(None, launch.shape, launch.args()),
                Box::new(move || code.lock()()),
            )),
        }
    }

    fn change_node(
        &self,
        graph: RawGraph,
        node: RawNode,
        change: impl FnOnce(&mut Node),
    ) -> Result<()> {
        let mut state = self.call(Call::Aim)?;
        state.graphs.entry(graph.executable).and_modify(|graph| change(graph.node(node)));
        Ok(())
    }

    /// The caller drops the result outside the lock, since dropping a kernel may call the device.
    fn end_capture(&self, streams: &[RawStream]) -> OpenCapture {
        self.executor().update(|state| {
            let index = state.captures.iter().position(|capture| capture.has(streams[0]));
            state.captures.swap_remove(index.expect(CAPTURING))
        })
    }
}

impl Backend for Simulator {
    fn has_context(&self) -> bool {
        self.used.load(Relaxed)
    }

    fn memory(&self) -> Result<MemoryInfo> {
        Ok(self.call(Call::MemoryInfo)?.heap.memory())
    }

    fn alloc(&self, bytes: usize) -> Result<Option<u64>> {
        let address = self.call(Call::Alloc)?.heap.alloc(bytes);
        Ok(address.inspect(|&address| registry::add(self.id, MemoryKind::Device, address, bytes)))
    }

    fn alloc_managed(&self, bytes: usize) -> Result<Option<u64>> {
        let address = self.call(Call::Alloc)?.heap.alloc(bytes);
        Ok(address.inspect(|&address| registry::add(self.id, MemoryKind::Managed, address, bytes)))
    }

    unsafe fn free(&self, address: u64) {
        registry::remove(address);
        self.executor().update(|state| state.heap.free(address));
    }

    unsafe fn free_when_idle(&self, address: u64) {
        registry::remove(address);
        self.executor().update(|state| _ = state.heap.free_when_idle(address));
    }

    fn alloc_pinned(&self, bytes: usize) -> Result<u64> {
        let address = self.call(Call::AllocPinned)?.heap.alloc_pinned(bytes);
        let address = address.ok_or(DeviceError::Injected(Call::AllocPinned))?;
        registry::add(self.id, MemoryKind::Pinned, address, bytes);
        Ok(address)
    }

    unsafe fn free_pinned(&self, address: u64) {
        // SAFETY: the caller's promise. One heap holds both kinds of memory.
        unsafe { self.free(address) }
    }

    fn create_stream(&self, _urgent: bool) -> Result<RawStream> {
        self.start_thread()?;
        Ok(self.call(Call::CreateStream)?.add_stream())
    }

    unsafe fn destroy_stream(&self, stream: RawStream) {
        self.executor().update(|state| state.streams.remove(&stream.0));
    }

    unsafe fn stream_is_done(&self, stream: RawStream) -> Result<bool> {
        self.executor().invalidate_capture(stream)?;
        self.executor().query(|state| state.tail(stream))
    }

    unsafe fn synchronize(&self, stream: RawStream) -> Result<()> {
        self.executor().invalidate_capture(stream)?;
        self.executor().synchronize(|state| state.tail(stream))
    }

    fn create_event(&self, timed: bool) -> Result<RawEvent> {
        let mut state = self.call(Call::CreateEvent)?;
        let handle = state.new_handle();
        state.events.insert(handle, None);
        state.times.extend(timed.then(|| (handle, Arc::default())));
        Ok(RawEvent(handle))
    }

    unsafe fn destroy_event(&self, event: RawEvent) {
        self.executor()
            .update(|state| (state.events.remove(&event.0), state.times.remove(&event.0)));
    }

    unsafe fn event_is_done(&self, event: RawEvent) -> Result<bool> {
        self.executor().query(|state| state.events[&event.0])
    }

    unsafe fn synchronize_event(&self, event: RawEvent) -> Result<()> {
        self.executor().synchronize(|state| state.events[&event.0])
    }

    unsafe fn millis_between(&self, from: RawEvent, to: RawEvent) -> Result<Option<f32>> {
        let state = self.call(Call::Query)?;
        let time = |event: RawEvent| state.times.get(&event.0)?.get().copied();
        // `duration_since` saturates, so one of the two differences is zero.
        let seconds = |from, to: Instant| to.duration_since(from).as_secs_f64();
        let both = time(from).zip(time(to));
        Ok(both.map(|(from, to)| (1e3 * (seconds(from, to) - seconds(to, from))) as f32))
    }

    unsafe fn record(&self, stream: RawStream, event: RawEvent) -> Result<()> {
        self.executor().record(stream, event)
    }

    unsafe fn wait(&self, stream: RawStream, event: RawEvent) -> Result<()> {
        let position = self.executor().update(|state| state.events[&event.0]);
        self.executor().wait(stream, position)
    }

    unsafe fn copy(
        &self,
        stream: RawStream,
        direction: Direction,
        from: Pitched,
        to: Pitched,
        extent: Extent,
    ) -> Result<()> {
        let call = match direction {
            Direction::Upload => Call::Upload,
            Direction::Download => Call::Download,
            Direction::Within => Call::Fill,
        };
        // SAFETY: the caller keeps both places valid until this has run.
        let copy = move || unsafe { extent.copy_on_host(from, to) };
        self.executor().queue(stream, call, None, Box::new(copy))
    }

    unsafe fn zero(&self, stream: RawStream, at: Pitched, extent: Extent) -> Result<()> {
        // SAFETY: the caller keeps the place valid until this has run.
        let zero = move || unsafe { zero(at, extent) };
        self.executor().queue(stream, Call::Fill, None, Box::new(zero))
    }

    unsafe fn launch(&self, stream: RawStream, launch: KernelLaunch<'_>) -> Result<()> {
        let (shape, args) = (launch.shape, launch.args.iter().map(|arg| arg.bytes));
        let (call, work) = match launch.function {
            Function::Host(code) => (KernelCall::new(None, shape, args), code),
            Function::Cuda(kernel) => {
                let emulation = self.emulation(kernel.key()).or_else(|_| self.load(kernel))?;
                check_launch(kernel, &emulation.parameter_bytes, shape, launch.args)?;
                self.emulated(emulation, shape, args)?
            }
        };
        self.executor().queue(stream, Call::Launch, Some(call), work)
    }

    unsafe fn launch_deferred(&self, stream: RawStream, launch: &DeferredLaunch) -> Result<()> {
        let (call, work) = self.work_of(launch)?;
        self.executor().queue(stream, Call::Launch, Some(call), work)
    }

    fn try_peer(&self, source: &AnyBackend, sent: &[u8]) -> Result<Option<Vec<u8>>> {
        let AnyBackend::Sim(source) = source else { return Ok(None) };
        let link = self.controls.peers_with(&source.controls)?;
        let (extent, mut arrived) = (Extent { width: sent.len(), runs: 1 }, vec![0; sent.len()]);
        let [from, to] = [sent.as_ptr() as u64, arrived.as_mut_ptr() as u64];
        // SAFETY: both hold the extent.
        unsafe { peer_copy(link, extent.packed_at(from), extent.packed_at(to), extent) };
        Ok((link != Peers::Unavailable).then_some(arrived))
    }

    unsafe fn copy_from_peer(
        &self,
        stream: RawStream,
        source: &AnyBackend,
        from: Pitched,
        to: Pitched,
        extent: Extent,
    ) -> Result<()> {
        let AnyBackend::Sim(source) = source else { unreachable!("it reaches only simulators") };
        let link = self.controls.peers_with(&source.controls)?;
        // SAFETY: the caller keeps both places valid until this has run.
        let copy = move || unsafe { peer_copy(link, from, to, extent) };
        self.executor().queue(stream, Call::Peer, None, Box::new(copy))
    }

    unsafe fn begin_capture(&self, streams: &[RawStream]) -> Result<()> {
        self.call(Call::Capture)?.captures.push(OpenCapture::new(streams));
        Ok(())
    }

    unsafe fn capture_tail(&self, stream: RawStream) -> Result<Vec<RawNode>> {
        self.with_tail(stream, |tail| tail.clone())
    }

    unsafe fn set_capture_tail(&self, stream: RawStream, nodes: &[RawNode]) -> Result<()> {
        self.with_tail(stream, |tail| *tail = nodes.to_vec())
    }

    unsafe fn finish_capture(&self, streams: &[RawStream]) -> Result<RawGraph> {
        let graph = self.end_capture(streams).finish()?;
        Ok(self.call(Call::Instantiate)?.add_graph(graph))
    }

    unsafe fn discard_capture(&self, streams: &[RawStream]) {
        self.end_capture(streams);
    }

    unsafe fn launch_graph(&self, stream: RawStream, graph: RawGraph) -> Result<()> {
        self.executor().launch_graph(stream, graph, None)
    }

    unsafe fn destroy_graph(&self, graph: RawGraph) {
        self.executor().update(|state| state.graphs.remove(&graph.executable));
    }

    fn can_aim_at(&self, _kernel: u64) -> bool {
        true
    }

    fn build_graph(
        &self,
        after: &[Vec<usize>],
        _first: &DeferredLaunch,
    ) -> Result<(RawGraph, Vec<RawNode>)> {
        let graph = self.call(Call::Instantiate)?.add_graph(Graph::with_edges(after));
        Ok((graph, (0..after.len()).map(RawNode).collect()))
    }

    unsafe fn aim_node(
        &self,
        graph: RawGraph,
        node: RawNode,
        launch: &DeferredLaunch,
    ) -> Result<()> {
        let (call, work) = self.work_of(launch)?;
        self.change_node(graph, node, |node| node.aim(Some(call), work))
    }

    unsafe fn enable_node(&self, graph: RawGraph, node: RawNode, is_enabled: bool) -> Result<()> {
        self.change_node(graph, node, |node| node.is_off = !is_enabled)
    }

    unsafe fn build_loop(&self, body: RawGraph, _state: u64, stops: &[u64]) -> Result<RawGraph> {
        let mut state = self.call(Call::Instantiate)?;
        let mut graph = state.graphs[&body.executable].clone();
        (graph.launched, graph.stops) = (None, stops.into());
        Ok(state.add_graph(graph))
    }

    unsafe fn launch_loop(
        &self,
        stream: RawStream,
        graph: RawGraph,
        _state: u64,
        limit: LoopLimit,
    ) -> Result<()> {
        self.executor().launch_graph(stream, graph, Some(limit))
    }
}

impl Drop for Simulator {
    fn drop(&mut self) {
        self.controls.0.update(|state| state.stopped = true);
        // Every stream is gone, and waited for its work. A thread cannot join itself.
        let other = self
            .thread
            .get_mut()
            .take()
            .filter(|ours| ours.thread().id() != thread::current().id());
        drop(other.map(JoinHandle::join));
    }
}

/// # Safety
///
/// `at` is writable over `extent`.
unsafe fn zero(at: Pitched, extent: Extent) {
    for run in 0..extent.runs {
        // SAFETY: one run of what the caller vouches for.
        unsafe { (at.offset(0, run).address as *mut u8).write_bytes(0, extent.width) };
    }
}

/// Copies between two devices, or writes zeros if that is how their link fails.
///
/// # Safety
///
/// As for [`Extent::copy_on_host`].
unsafe fn peer_copy(link: Peers, from: Pitched, to: Pitched, extent: Extent) {
    // SAFETY: the caller's promise.
    unsafe { if link == Peers::Zeros { zero(to, extent) } else { extent.copy_on_host(from, to) } }
}
