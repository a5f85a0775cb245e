//! Copies between two contexts.

use std::ptr::{null, null_mut};

use cudarc::driver::sys::{self, CUmemorytype};

use super::Cuda;
use super::backend::{for_each_run, is_2d};
use super::call::{PEER_ALREADY_ENABLED, call, check, status};
use crate::backend::{Backend, RawStream};
use crate::{Direction, Extent, Pitched, Result};

/// Lets `target` read the memory of `source`, if the hardware can. Two contexts on one GPU can copy
/// without that.
pub(super) fn enable(target: &Cuda, source: &Cuda) -> Result<bool> {
    if target.device == source.device {
        return Ok(true);
    }
    let mut offered = 0;
    // SAFETY: `offered` is writable, and both devices came from the driver.
    unsafe { call!(cuDeviceCanAccessPeer(&mut offered, target.device, source.device)) }?;
    if offered == 0 {
        return Ok(false);
    }
    let (peer, _current) = (source.context()?.raw(), target.enter()?);
    // SAFETY: `source` keeps its context alive.
    match unsafe { status!(cuCtxEnablePeerAccess(peer, 0)) } {
        PEER_ALREADY_ENABLED => Ok(true),
        code => check("cuCtxEnablePeerAccess", code).map(|()| true),
    }
}

/// # Safety
///
/// As for [`Backend::copy_from_peer`].
pub(super) unsafe fn copy(
    target: &Cuda,
    stream: RawStream,
    source: &Cuda,
    from: Pitched,
    to: Pitched,
    extent: Extent,
) -> Result<()> {
    // The copy is a call in the target's context. This call fails if the source's is dead.
    let event = source.create_event(false)?;
    // SAFETY: the event is ours.
    unsafe { source.destroy_event(event) };

    let (theirs, ours) = (source.context()?.raw(), target.context()?.raw());
    let (stream, _current) = (stream.0 as _, target.enter()?);
    let Extent { width, runs } = extent;
    if !is_2d(from, to, extent) {
        return for_each_run(from, to, extent, |from, to| {
            // SAFETY: one run of what the caller vouches for.
            unsafe { call!(cuMemcpyPeerAsync(to, ours, from, theirs, width, stream)) }
        });
    }
    let copy = sys::CUDA_MEMCPY3D_PEER {
        srcXInBytes: 0,
        srcY: 0,
        srcZ: 0,
        srcLOD: 0,
        srcMemoryType: CUmemorytype::CU_MEMORYTYPE_DEVICE,
        srcHost: null(),
        srcDevice: from.address,
        srcArray: null_mut(),
        srcContext: theirs,
        srcPitch: from.pitch,
        srcHeight: runs,
        dstXInBytes: 0,
        dstY: 0,
        dstZ: 0,
        dstLOD: 0,
        dstMemoryType: CUmemorytype::CU_MEMORYTYPE_DEVICE,
        dstHost: null_mut(),
        dstDevice: to.address,
        dstArray: null_mut(),
        dstContext: ours,
        dstPitch: to.pitch,
        dstHeight: runs,
        WidthInBytes: width,
        Height: runs,
        Depth: 1,
    };
    // SAFETY: the caller's promise.
    unsafe { call!(cuMemcpy3DPeerAsync(&copy, stream)) }
}

/// What arrives when `sent` goes from the memory of `source` to that of `target`.
pub(super) fn try_copy(target: &Cuda, source: &Cuda, sent: &[u8]) -> Result<Option<Vec<u8>>> {
    let extent = Extent { width: sent.len(), runs: 1 };
    let mut arrived = vec![0; sent.len()];
    let (Some(from), Some(to)) = (Scratch::new(source, extent)?, Scratch::new(target, extent)?)
    else {
        return Ok(None);
    };
    let [sent, back] = [sent.as_ptr() as u64, arrived.as_mut_ptr() as u64];
    // SAFETY: all four places hold the extent, and a scratch waits for its stream when dropped.
    unsafe {
        source.copy(from.stream, Direction::Upload, extent.packed_at(sent), from.at, extent)?;
        source.synchronize(from.stream)?;
        // The memory may still hold what an earlier trial sent.
        target.zero(to.stream, to.at, extent)?;
        copy(target, to.stream, source, from.at, to.at, extent)?;
        target.copy(to.stream, Direction::Download, to.at, extent.packed_at(back), extent)?;
        target.synchronize(to.stream)?;
    }
    Ok(Some(arrived))
}

/// A stream and some memory for the trial, which `Stats` do not count.
struct Scratch<'a> {
    cuda: &'a Cuda,
    stream: RawStream,
    at: Pitched,
}

impl<'a> Scratch<'a> {
    fn new(cuda: &'a Cuda, extent: Extent) -> Result<Option<Self>> {
        let mut scratch = Self { cuda, stream: cuda.create_stream(false)?, at: Pitched::default() };
        Ok(cuda.alloc(extent.bytes())?.map(|address| {
            scratch.at = extent.packed_at(address);
            scratch
        }))
    }
}

impl Drop for Scratch<'_> {
    fn drop(&mut self) {
        // SAFETY: both are ours, and unused once the stream is idle or its device dead.
        unsafe {
            let _ = self.cuda.synchronize(self.stream);
            self.cuda.destroy_stream(self.stream);
            if self.at.address != 0 {
                self.cuda.free(self.at.address);
            }
        }
    }
}
