//! Stream capture, as driver calls.
//!
//! Every function needs the context to be current, and handles as [`Backend`] describes them.
//! The first stream begins and ends the capture. The others join it by waiting for an event, which
//! adds no node.

use std::ptr::{null, null_mut};

use cudarc::driver::sys::{self, CUstreamCaptureMode, CUstreamCaptureStatus};

use super::Cuda;
use super::call::{call, status};
use super::capture_lock::CAPTURE_LOCK;
use super::graph::Template;
use crate::backend::{Backend, RawGraph, RawNode, RawStream};
use crate::{DeviceError, Result};

pub(super) unsafe fn begin(cuda: &Cuda, streams: &[RawStream]) -> Result<()> {
    // The other modes forbid allocating, which the first call into a library does.
    let (first, mode) = (streams[0], CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED);
    CAPTURE_LOCK.begin_capture();
    // SAFETY: the streams are alive, and a capture that has begun is ended on failure.
    unsafe {
        call!(cuStreamBeginCapture_v2(first.0 as _, mode))
            .inspect_err(|_| CAPTURE_LOCK.end_capture())?;
        let forked = streams[1..].iter().try_for_each(|&other| join(cuda, first, other));
        forked.inspect_err(|_| discard(cuda, streams))
    }
}

pub(super) unsafe fn tail(stream: RawStream) -> Result<Vec<RawNode>> {
    let mut status = CUstreamCaptureStatus::CU_STREAM_CAPTURE_STATUS_NONE;
    // The driver refuses to leave out the edges' data if there is any. It can only weaken an edge,
    // so it is safe to ignore.
    let (mut nodes, mut edges, mut count) = (null(), null(), 0);
    // SAFETY: the results are writable.
    unsafe {
        call!(cuStreamGetCaptureInfo_v3(
            stream.0 as _,
            &mut status,
            null_mut(),
            null_mut(),
            &mut nodes,
            &mut edges,
            &mut count
        ))
    }?;
    if status != CUstreamCaptureStatus::CU_STREAM_CAPTURE_STATUS_ACTIVE {
        return Err(DeviceError::CaptureBroken);
    }
    // SAFETY: the array holds `count` nodes until the next call on the stream.
    Ok((0..count).map(|index| RawNode(unsafe { *nodes.add(index) } as usize)).collect())
}

pub(super) unsafe fn set_tail(stream: RawStream, nodes: &[RawNode]) -> Result<()> {
    let set = sys::CUstreamUpdateCaptureDependencies_flags_enum::CU_STREAM_SET_CAPTURE_DEPENDENCIES;
    let array = if nodes.is_empty() { null_mut() } else { nodes.as_ptr() as _ };
    // SAFETY: a `RawNode` is a `CUgraphNode`, and the driver only reads the array.
    unsafe {
        call!(cuStreamUpdateCaptureDependencies_v2(
            stream.0 as _,
            array,
            null(),
            nodes.len(),
            set as u32
        ))
    }
}

pub(super) unsafe fn finish(cuda: &Cuda, streams: &[RawStream]) -> Result<RawGraph> {
    let first = streams[0].0 as _;
    // SAFETY: the graph is ours.
    unsafe {
        let graph = Template::new(end(cuda, streams)?).instantiate(cuda)?;
        // Uploading only speeds up the first launch, which reports whatever fails here.
        let _ = call!(cuGraphUpload(graph.executable as _, first));
        let _ = call!(cuStreamSynchronize(first));
        Ok(graph)
    }
}

pub(super) unsafe fn discard(cuda: &Cuda, streams: &[RawStream]) {
    // SAFETY: the graph is ours.
    let _ = unsafe { end(cuda, streams).map(|graph| status!(cuGraphDestroy(graph))) };
}

/// Ends the capture, even on an error.
unsafe fn end(cuda: &Cuda, streams: &[RawStream]) -> Result<sys::CUgraph> {
    let (first, mut graph) = (streams[0], null_mut());
    // SAFETY: the streams are alive, and `graph` is writable.
    unsafe {
        // Only each stream's tail has to be joined: the driver does not ask that for the nodes
        // which `set_tail` took out of a tail.
        let joined = streams[1..].iter().try_for_each(|&other| join(cuda, other, first));
        let ended = call!(cuStreamEndCapture(first.0 as _, &mut graph));
        CAPTURE_LOCK.end_capture();
        ended?;
        joined.map(|()| graph).inspect_err(|_| _ = status!(cuGraphDestroy(graph)))
    }
}

/// Makes `to` wait for `from`.
unsafe fn join(cuda: &Cuda, from: RawStream, to: RawStream) -> Result<()> {
    let event = cuda.create_event(false)?;
    // SAFETY: the streams are alive, and a wait outlives its event.
    unsafe {
        let linked = cuda.record(from, event).and_then(|()| cuda.wait(to, event));
        cuda.destroy_event(event);
        linked
    }
}
