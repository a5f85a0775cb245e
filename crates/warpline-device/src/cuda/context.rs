//! Contexts: keeping one alive, and making it current on a thread.

use std::marker::PhantomData;
use std::ptr::null_mut;

use cudarc::driver::sys::{CUcontext, CUdevice, CUstreamCaptureMode};
use parking_lot::RwLock;

use super::call::{call, check, status, status_in};
use crate::{DeviceId, Result};

/// The separate contexts that are open, with the devices that they stand for.
static SEPARATE: RwLock<Vec<(usize, DeviceId)>> = RwLock::new(Vec::new());

/// Keeps a context alive: a GPU's primary one, or a separate one of our own.
pub(super) struct Context {
    raw: usize,
    /// The GPU whose primary context this is. Other users of that hold their own reference.
    primary_of: Option<CUdevice>,
}

impl Context {
    /// The context of `id`, which is on `device`. The thread's current context stays as it is.
    pub fn open(id: DeviceId, device: CUdevice) -> Result<Self> {
        let mut raw = null_mut();
        if let DeviceId::Cuda(_) = id {
            // SAFETY: `raw` is writable, and the device came from the driver.
            unsafe { call!(cuDevicePrimaryCtxRetain(&mut raw, device)) }?;
            return Ok(Self { raw: raw as usize, primary_of: Some(device) });
        }
        // SAFETY: as above. A new context is pushed on this thread, so it is the one popped.
        unsafe {
            // cudarc declares only the fourth version, which drivers before CUDA 12.5 lack.
            let code = status_in!(
                Driver,
                cuCtxCreate_v2(&mut raw => *mut CUcontext, 0 => u32, device => CUdevice)
            );
            check("cuCtxCreate", code)?;
            status!(cuCtxPopCurrent_v2(&mut null_mut()));
        }
        SEPARATE.write().push((raw as usize, id));
        Ok(Self { raw: raw as usize, primary_of: None })
    }

    #[inline]
    pub fn raw(&self) -> CUcontext {
        self.raw as _
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        if let Some(device) = self.primary_of {
            // SAFETY: undoes the retain in `open`.
            unsafe { status!(cuDevicePrimaryCtxRelease_v2(device)) };
        } else {
            // First, since a new context may get this one's address.
            SEPARATE.write().retain(|&(raw, _)| raw != self.raw);
            // SAFETY: the context is ours, and all that was made in it held `self`.
            unsafe { status!(cuCtxDestroy_v2(self.raw())) };
        }
    }
}

/// The device whose separate context this is.
pub(super) fn separate_device(context: CUcontext) -> Option<DeviceId> {
    SEPARATE.read().iter().find(|&&(raw, _)| raw == context as usize).map(|&(_, id)| id)
}

/// Restores the thread's previous context when dropped.
pub(crate) struct ContextGuard<'a> {
    /// False if the context was current already.
    pushed: bool,
    /// The thread's capture mode before, if that has been relaxed.
    saved_mode: Option<CUstreamCaptureMode>,
    on_this_thread: PhantomData<*const &'a Context>,
}

impl<'a> ContextGuard<'a> {
    #[inline]
    pub(super) fn new(context: &'a Context) -> Result<Self> {
        let (context, mut current) = (context.raw(), null_mut());
        // SAFETY: `current` is writable, and the context outlives the result.
        unsafe {
            call!(cuCtxGetCurrent(&mut current))?;
            if current == context {
                return Ok(Self { pushed: false, saved_mode: None, on_this_thread: PhantomData });
            }
            call!(cuCtxPushCurrent_v2(context))?;
        }
        Ok(Self { pushed: true, saved_mode: None, on_this_thread: PhantomData }.relaxed())
    }

    /// Sets the thread's capture mode to relaxed. Otherwise a query fails during any capture in the
    /// global mode, such as PyTorch's, and the device looks dead while its work is still running.
    #[inline]
    pub(super) fn relaxed(mut self) -> Self {
        self.saved_mode.get_or_insert_with(|| {
            let mut mode = CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED;
            // SAFETY: `mode` is writable.
            unsafe { status!(cuThreadExchangeStreamCaptureMode(&mut mode)) };
            mode
        });
        self
    }
}

impl Drop for ContextGuard<'_> {
    fn drop(&mut self) {
        if let Some(mut mode) = self.saved_mode {
            // SAFETY: undoes what `relaxed` did, on the same thread.
            unsafe { status!(cuThreadExchangeStreamCaptureMode(&mut mode)) };
        }
        if self.pushed {
            // SAFETY: undoes what `new` did, on the same thread.
            unsafe { status!(cuCtxPopCurrent_v2(&mut null_mut())) };
        }
    }
}

/// A thread's context and capture mode, saved while a context is current for code that is not ours.
///
/// Such code may itself set another context, as cudarc and `cudaSetDevice` do. So unlike
/// [`ContextGuard`], this always saves what was current, and always restores it.
pub(crate) struct SavedContext {
    context: CUcontext,
    mode: CUstreamCaptureMode,
}

impl SavedContext {
    /// Makes `ours` current. The caller keeps it alive as long as it is.
    pub(super) fn switch_to(ours: &Context) -> Result<Self> {
        // Our own calls relax the mode only when they find another context current.
        let (mut context, mut mode) =
            (null_mut(), CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED);
        // SAFETY: the results are writable, and the context is alive.
        unsafe {
            call!(cuCtxGetCurrent(&mut context))?;
            call!(cuCtxSetCurrent(ours.raw()))?;
            status!(cuThreadExchangeStreamCaptureMode(&mut mode));
        }
        Ok(Self { context, mode })
    }

    pub fn restore(mut self) {
        // SAFETY: these are the thread's own earlier values. A null context leaves it with none.
        unsafe {
            status!(cuThreadExchangeStreamCaptureMode(&mut self.mode));
            status!(cuCtxSetCurrent(self.context));
        }
    }
}
