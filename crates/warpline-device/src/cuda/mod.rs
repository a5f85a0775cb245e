//! NVIDIA GPUs, through the driver API. `backend` has the calls, and the rest is what they need.
//!
//! Before the first call into a library, [`Library::load`] probes it for every function that is used.

mod backend;
pub(crate) mod call;
mod capture;
mod capture_lock;
mod compile;
mod context;
mod driver;
mod graph;
mod info;
mod launch;
mod library;
mod peer;
mod pointer;

use std::sync::{Arc, OnceLock};

use call::{SUCCESS, call, status};
use capture_lock::CAPTURE_LOCK;
pub(crate) use compile::compile;
pub(crate) use context::SavedContext;
use context::{Context, ContextGuard};
use cudarc::driver::sys::{CUdevice, CUdevice_attribute};
pub(crate) use driver::{device_count, live_devices};
pub use info::CudaInfo;
use info::attribute;
use launch::KernelCache;
pub use library::Library;
use parking_lot::Mutex;
pub(crate) use pointer::locate;

use crate::{DeviceError, DeviceId, Result};

/// One GPU in one context.
pub(crate) struct Cuda {
    id: DeviceId,
    device: CUdevice,
    info: CudaInfo,
    context: OnceLock<Arc<Context>>,
    opening: Mutex<()>,
    kernels: KernelCache,
}

impl Cuda {
    /// The GPU `ordinal`, in the kind of context that `id` names.
    pub fn new(ordinal: usize, id: DeviceId) -> Result<Self> {
        let count = device_count()?;
        if ordinal >= count {
            return Err(DeviceError::NoSuchDevice { ordinal, count });
        }
        let mut device = 0;
        // SAFETY: the driver is started, and `device` is writable.
        unsafe { call!(cuDeviceGet(&mut device, ordinal as i32)) }?;
        let info = CudaInfo::of(device)?;
        let (context, opening, kernels) = Default::default();
        Ok(Self { id, device, info, context, opening, kernels })
    }

    pub fn info(&self) -> &CudaInfo {
        &self.info
    }

    /// On some systems, the host crashes if it touches managed memory while any kernel runs.
    fn check_shares_managed_memory(&self) -> Result<()> {
        let which = CUdevice_attribute::CU_DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS;
        let shares = attribute(self.device, which)?;
        let (device, what) = (self.id, "beside a host that uses managed memory");
        if shares == 0 { Err(DeviceError::Unsupported { device, what }) } else { Ok(()) }
    }

    fn is_open(&self) -> bool {
        self.context.get().is_some()
    }

    /// The context, which is opened on first use.
    #[inline]
    fn context(&self) -> Result<&Context> {
        self.context.get().map_or_else(|| self.open(), |open| Ok(&**open))
    }

    /// Makes the context current for our own calls.
    #[inline]
    pub fn enter(&self) -> Result<ContextGuard<'_>> {
        ContextGuard::new(self.context()?)
    }

    /// Makes the context current for other code. The caller keeps `self` alive as long as it is.
    pub fn bind(&self) -> Result<SavedContext> {
        SavedContext::switch_to(self.context()?)
    }

    /// Runs `destroy`, which synchronises the context, as soon as no capture is open. The context is
    /// current then, even if `self` is gone.
    pub fn outside_captures(&self, destroy: impl FnOnce() + Send + 'static) {
        let Some(context) = self.context.get().cloned() else { return destroy() };
        CAPTURE_LOCK.destroy(Box::new(move || {
            let _current = ContextGuard::new(&context);
            destroy();
        }));
    }

    /// Frees memory once all work in the context has run, whoever queued it.
    ///
    /// # Safety
    ///
    /// The memory is from this context, and no more work on it is queued.
    unsafe fn free_after_all_work(&self, address: u64) {
        // SAFETY: the context is current, and the rest is the caller's promise.
        self.outside_captures(move || unsafe {
            // `cuMemFree` does not always wait. If synchronising fails, as in other code's capture,
            // work may still be running, so the memory is leaked. A dead context has none to free.
            if status!(cuCtxSynchronize()) == SUCCESS {
                status!(cuMemFree_v2(address));
            }
        });
    }

    /// A failure is not remembered: the memory that a context needs may be free later.
    #[cold]
    fn open(&self) -> Result<&Context> {
        let _opening = self.opening.lock();
        if let Some(open) = self.context.get() {
            return Ok(open);
        }
        let context = Context::open(self.id, self.device)?;
        Ok(self.context.get_or_init(|| Arc::new(context)))
    }
}

impl Drop for Cuda {
    fn drop(&mut self) {
        let kernels = std::mem::take(&mut self.kernels);
        self.outside_captures(|| kernels.unload());
    }
}
