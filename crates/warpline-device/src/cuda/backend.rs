//! The back end's calls, as driver calls.

use std::ptr::null_mut;

use cudarc::driver::sys::{self, CUevent, CUmemorytype};

use super::call::{INVALID_HANDLE, INVALID_VALUE, NOT_READY, OUT_OF_MEMORY};
use super::call::{call, check, status, status_in};
use super::context::ContextGuard;
use super::{Cuda, capture, graph, peer};
use crate::backend::{AnyBackend, Backend, RawEvent, RawGraph, RawNode, RawStream};
use crate::kernel::{Function, KernelLaunch};
use crate::{
    DeferredLaunch, DeviceError, Direction, Extent, LoopLimit, MemoryInfo, Pitched, Result,
    available_host_memory,
};

/// Makes driver calls with the context current.
macro_rules! entered {
    ($cuda:expr, $calls:expr) => {
        // SAFETY: results go to live locals; handles and addresses are as `Backend` requires.
        $cuda.enter().and_then(|_current| unsafe { $calls })
    };
}

/// The same in the relaxed capture mode, even if other code has made the context current. For calls
/// that would fail during a capture of other code, and break it: queries, synchronisations,
/// allocating and freeing.
macro_rules! relaxed {
    ($cuda:expr, $calls:expr) => {
        // SAFETY: results go to live locals; handles and addresses are as `Backend` requires.
        $cuda.enter().map(ContextGuard::relaxed).and_then(|_current| unsafe { $calls })
    };
}

fn is_done(call: &'static str, code: u32) -> Result<bool> {
    if code == NOT_READY { Ok(false) } else { check(call, code).map(|()| true) }
}

fn allocated(call: &'static str, code: u32, address: u64) -> Result<Option<u64>> {
    if code == OUT_OF_MEMORY { Ok(None) } else { check(call, code).map(|()| Some(address)) }
}

// Destroying fails only on a dead context, which has nothing left to destroy.
impl Backend for Cuda {
    fn has_context(&self) -> bool {
        self.is_open()
    }

    fn memory(&self) -> Result<MemoryInfo> {
        let (mut free, mut total) = (0, 0);
        entered!(self, call!(cuMemGetInfo_v2(&mut free, &mut total)))?;
        if self.info().is_integrated {
            // The driver counts the page cache as used, though the system gives that up on demand.
            free = free.max(available_host_memory().unwrap_or(0) as usize).min(total);
        }
        Ok(MemoryInfo { free, total })
    }

    fn alloc(&self, bytes: usize) -> Result<Option<u64>> {
        let mut address = 0;
        let code = relaxed!(self, Ok(status!(cuMemAlloc_v2(&mut address, bytes))))?;
        allocated("cuMemAlloc", code, address)
    }

    fn alloc_managed(&self, bytes: usize) -> Result<Option<u64>> {
        self.check_shares_managed_memory()?;
        let (mut address, flags) = (0, sys::CUmemAttach_flags::CU_MEM_ATTACH_GLOBAL as u32);
        let code = relaxed!(self, Ok(status!(cuMemAllocManaged(&mut address, bytes, flags))))?;
        allocated("cuMemAllocManaged", code, address)
    }

    unsafe fn free(&self, address: u64) {
        let _ = relaxed!(self, call!(cuMemFree_v2(address)));
    }

    unsafe fn free_when_idle(&self, address: u64) {
        // SAFETY: the caller's promise.
        unsafe { self.free_after_all_work(address) }
    }

    fn alloc_pinned(&self, bytes: usize) -> Result<u64> {
        let mut pointer = null_mut();
        relaxed!(self, call!(cuMemHostAlloc(&mut pointer, bytes, 0)))?;
        Ok(pointer as u64)
    }

    unsafe fn free_pinned(&self, address: u64) {
        let _ = relaxed!(self, call!(cuMemFreeHost(address as _)));
    }

    fn create_stream(&self, urgent: bool) -> Result<RawStream> {
        let flags = sys::CUstream_flags::CU_STREAM_NON_BLOCKING as u32;
        // Lower is more urgent, and the driver clamps to the device's range.
        let priority = if urgent { -100 } else { 0 };
        let mut stream = null_mut();
        entered!(self, call!(cuStreamCreateWithPriority(&mut stream, flags, priority)))?;
        Ok(RawStream(stream as usize))
    }

    unsafe fn destroy_stream(&self, stream: RawStream) {
        let _ = entered!(self, call!(cuStreamDestroy_v2(stream.0 as _)));
    }

    unsafe fn stream_is_done(&self, stream: RawStream) -> Result<bool> {
        relaxed!(self, is_done("cuStreamQuery", status!(cuStreamQuery(stream.0 as _))))
    }

    unsafe fn synchronize(&self, stream: RawStream) -> Result<()> {
        relaxed!(self, call!(cuStreamSynchronize(stream.0 as _)))
    }

    fn create_event(&self, timed: bool) -> Result<RawEvent> {
        let flags = if timed { 0 } else { sys::CUevent_flags::CU_EVENT_DISABLE_TIMING as u32 };
        let mut event = null_mut();
        entered!(self, call!(cuEventCreate(&mut event, flags)))?;
        Ok(RawEvent(event as usize))
    }

    unsafe fn destroy_event(&self, event: RawEvent) {
        let _ = entered!(self, call!(cuEventDestroy_v2(event.0 as _)));
    }

    unsafe fn event_is_done(&self, event: RawEvent) -> Result<bool> {
        relaxed!(self, is_done("cuEventQuery", status!(cuEventQuery(event.0 as _))))
    }

    unsafe fn synchronize_event(&self, event: RawEvent) -> Result<()> {
        relaxed!(self, call!(cuEventSynchronize(event.0 as _)))
    }

    unsafe fn millis_between(&self, from: RawEvent, to: RawEvent) -> Result<Option<f32>> {
        let mut millis = 0.0;
        // cudarc declares only the second version, which drivers before CUDA 12.8 lack.
        let code = entered!(
            self,
            Ok(status_in!(
                Driver,
                cuEventElapsedTime(&mut millis => *mut f32, from.0 as _ => CUevent, to.0 as _ => CUevent)
            ))
        )?;
        match code {
            NOT_READY | INVALID_HANDLE => Ok(None),
            code => check("cuEventElapsedTime", code).map(|()| Some(millis)),
        }
    }

    unsafe fn record(&self, stream: RawStream, event: RawEvent) -> Result<()> {
        entered!(self, call!(cuEventRecord(event.0 as _, stream.0 as _)))
    }

    unsafe fn wait(&self, stream: RawStream, event: RawEvent) -> Result<()> {
        entered!(self, call!(cuStreamWaitEvent(stream.0 as _, event.0 as _, 0)))
    }

    unsafe fn copy(
        &self,
        stream: RawStream,
        direction: Direction,
        from: Pitched,
        to: Pitched,
        extent: Extent,
    ) -> Result<()> {
        let (stream, Extent { width, runs }) = (stream.0 as _, extent);
        let each_run = || {
            for_each_run(from, to, extent, |from, to| {
                entered!(
                    self,
                    match direction {
                        Direction::Upload =>
                            call!(cuMemcpyHtoDAsync_v2(to, from as _, width, stream)),
                        Direction::Download =>
                            call!(cuMemcpyDtoHAsync_v2(to as _, from, width, stream)),
                        Direction::Within => call!(cuMemcpyDtoDAsync_v2(to, from, width, stream)),
                    }
                )
            })
        };
        if !is_2d(from, to, extent) {
            return each_run();
        }
        let memory = |host| {
            if host { CUmemorytype::CU_MEMORYTYPE_HOST } else { CUmemorytype::CU_MEMORYTYPE_DEVICE }
        };
        let copy = sys::CUDA_MEMCPY2D {
            srcXInBytes: 0,
            srcY: 0,
            srcMemoryType: memory(direction == Direction::Upload),
            srcHost: from.address as _,
            srcDevice: from.address,
            srcArray: null_mut(),
            srcPitch: from.pitch,
            dstXInBytes: 0,
            dstY: 0,
            dstMemoryType: memory(direction == Direction::Download),
            dstHost: to.address as _,
            dstDevice: to.address,
            dstArray: null_mut(),
            dstPitch: to.pitch,
            WidthInBytes: width,
            Height: runs,
        };
        match entered!(self, Ok(status!(cuMemcpy2DAsync_v2(&copy, stream))))? {
            // Within a device, the driver may refuse any pitch that it has not chosen itself.
            INVALID_VALUE if direction == Direction::Within => each_run(),
            code => check("cuMemcpy2DAsync_v2", code),
        }
    }

    unsafe fn zero(&self, stream: RawStream, at: Pitched, extent: Extent) -> Result<()> {
        let (stream, Extent { width, runs }) = (stream.0 as _, extent);
        if is_2d(at, at, extent) {
            return entered!(
                self,
                call!(cuMemsetD2D8Async(at.address, at.pitch, 0, width, runs, stream))
            );
        }
        for_each_run(at, at, extent, |at, _| {
            entered!(self, call!(cuMemsetD8Async(at, 0, width, stream)))
        })
    }

    unsafe fn launch(&self, stream: RawStream, launch: KernelLaunch<'_>) -> Result<()> {
        let KernelLaunch { function, shape, args } = launch;
        match function {
            // SAFETY: the caller's promise.
            Function::Cuda(kernel) => unsafe { self.launch_kernel(stream, kernel, shape, args) },
            Function::Host(_) => {
                Err(DeviceError::Unsupported { device: self.id, what: "host code" })
            }
        }
    }

    unsafe fn launch_deferred(&self, stream: RawStream, launch: &DeferredLaunch) -> Result<()> {
        entered!(self, self.call_of(launch)?.launch(stream))
    }

    fn try_peer(&self, source: &AnyBackend, sent: &[u8]) -> Result<Option<Vec<u8>>> {
        match source {
            AnyBackend::Cuda(source) if peer::enable(self, source)? => {
                peer::try_copy(self, source, sent)
            }
            _ => Ok(None),
        }
    }

    unsafe fn copy_from_peer(
        &self,
        stream: RawStream,
        source: &AnyBackend,
        from: Pitched,
        to: Pitched,
        extent: Extent,
    ) -> Result<()> {
        let AnyBackend::Cuda(source) = source else { unreachable!("a GPU reaches only GPUs") };
        // SAFETY: the caller's promise.
        unsafe { peer::copy(self, stream, source, from, to, extent) }
    }

    unsafe fn begin_capture(&self, streams: &[RawStream]) -> Result<()> {
        entered!(self, capture::begin(self, streams))
    }

    unsafe fn capture_tail(&self, stream: RawStream) -> Result<Vec<RawNode>> {
        entered!(self, capture::tail(stream))
    }

    unsafe fn set_capture_tail(&self, stream: RawStream, nodes: &[RawNode]) -> Result<()> {
        entered!(self, capture::set_tail(stream, nodes))
    }

    unsafe fn finish_capture(&self, streams: &[RawStream]) -> Result<RawGraph> {
        // Even without its context, the capture has to be ended.
        let _current = self.enter();
        // SAFETY: the caller's promise.
        unsafe { capture::finish(self, streams) }
    }

    unsafe fn discard_capture(&self, streams: &[RawStream]) {
        let _current = self.enter();
        // SAFETY: the caller's promise.
        unsafe { capture::discard(self, streams) }
    }

    unsafe fn launch_graph(&self, stream: RawStream, graph: RawGraph) -> Result<()> {
        entered!(self, call!(cuGraphLaunch(graph.executable as _, stream.0 as _)))
    }

    unsafe fn destroy_graph(&self, graph: RawGraph) {
        let _ = entered!(self, {
            status!(cuGraphExecDestroy(graph.executable as _));
            call!(cuGraphDestroy(graph.template as _))
        });
    }

    fn can_aim_at(&self, kernel: u64) -> bool {
        entered!(self, self.has_clusters(kernel)) == Ok(false)
    }

    fn build_graph(
        &self,
        after: &[Vec<usize>],
        first: &DeferredLaunch,
    ) -> Result<(RawGraph, Vec<RawNode>)> {
        relaxed!(self, graph::of_kernels(self, after, first))
    }

    unsafe fn aim_node(
        &self,
        graph: RawGraph,
        node: RawNode,
        launch: &DeferredLaunch,
    ) -> Result<()> {
        entered!(self, graph::aim(graph, node, &mut self.call_of(launch)?))
    }

    unsafe fn enable_node(&self, graph: RawGraph, node: RawNode, is_enabled: bool) -> Result<()> {
        entered!(
            self,
            call!(cuGraphNodeSetEnabled(graph.executable as _, node.0 as _, is_enabled.into()))
        )
    }

    unsafe fn build_loop(&self, body: RawGraph, state: u64, stops: &[u64]) -> Result<RawGraph> {
        relaxed!(self, graph::of_loop(self, body, state, stops))
    }

    unsafe fn launch_loop(
        &self,
        stream: RawStream,
        graph: RawGraph,
        state: u64,
        limit: LoopLimit,
    ) -> Result<()> {
        entered!(self, {
            graph::set_limit(self, stream, state, limit)?;
            self.launch_graph(stream, graph)
        })
    }
}

/// The largest pitch that the driver's 2-D calls take.
const MAX_PITCH: usize = i32::MAX as usize;

/// Whether the work is for one 2-D call, and not for a plain call on each run.
#[inline]
pub(super) fn is_2d(from: Pitched, to: Pitched, extent: Extent) -> bool {
    extent.runs > 1 && from.pitch.max(to.pitch) <= MAX_PITCH
}

/// Calls `work` with the addresses of each run on both sides.
#[inline]
pub(super) fn for_each_run(
    from: Pitched,
    to: Pitched,
    extent: Extent,
    work: impl Fn(u64, u64) -> Result<()>,
) -> Result<()> {
    (0..extent.runs)
        .try_for_each(|run| work(from.offset(0, run).address, to.offset(0, run).address))
}
