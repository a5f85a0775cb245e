//! Starting the driver, and a GPU's context.

use std::marker::PhantomData;
use std::ptr::null_mut;
use std::sync::{Arc, OnceLock};

use cudarc::driver::sys::{self, CUdevice_attribute, CUstreamCaptureMode};
use parking_lot::Mutex;

use super::call::{NO_DEVICE, NOT_INITIALIZED, STUB_LIBRARY, SUCCESS, call, check, status};
use super::function::Functions;
use super::info::{CudaInfo, attribute};
use super::library;
use super::owner::Context;
use super::truce::TRUCE;
use crate::{DeviceError, DeviceId, Library, Result};

pub(crate) struct Cuda {
    pub(super) id: DeviceId,
    pub(super) device: sys::CUdevice,
    info: CudaInfo,
    context: OnceLock<Arc<Context>>,
    opening: Mutex<()>,
    pub(super) functions: Functions,
}

static COUNT: OnceLock<Result<usize>> = OnceLock::new();

/// Loads and starts the driver, once for the process. Never zero.
pub(crate) fn device_count() -> Result<usize> {
    COUNT.get_or_init(start_driver).clone()
}

pub(super) fn driver_is_started() -> bool {
    COUNT.get().is_some_and(Result::is_ok)
}

/// The GPUs whose primary context any code of this process holds. Neither loads nor starts the driver.
pub(crate) fn live_devices() -> Vec<DeviceId> {
    let mut count = 0;
    if library::driver_is_loaded() && Library::Driver.load().is_ok() {
        // SAFETY: the library is loaded, and `count` is writable. It stays 0 if nobody has started that.
        unsafe { status!(cuDeviceGetCount(&mut count)) };
    }
    let is_live = |&ordinal: &i32| {
        let (mut device, mut flags, mut is_active) = (0, 0, 0);
        // SAFETY: the driver is started, and the results are writable.
        let asked = unsafe {
            call!(cuDeviceGet(&mut device, ordinal)).and_then(|()| {
                call!(cuDevicePrimaryCtxGetState(device, &mut flags, &mut is_active))
            })
        };
        asked.is_ok() && is_active != 0
    };
    (0..count).filter(is_live).map(|ordinal| DeviceId::Cuda(ordinal as u32)).collect()
}

fn start_driver() -> Result<usize> {
    let path = Library::Driver.load()?;
    let mut count = 0;
    // SAFETY: the library is loaded, and `count` is writable.
    unsafe {
        match status!(cuInit(0)) {
            NO_DEVICE => {}
            STUB_LIBRARY => return Err(library::stub(path)),
            // What the driver answers where it was started before a fork.
            NOT_INITIALIZED => return Err(DeviceError::Forked),
            code => check("cuInit", code).and_then(|()| call!(cuDeviceGetCount(&mut count)))?,
        }
    }
    if count > 0 {
        return Ok(count as usize);
    }
    let reason = match std::env::var_os("CUDA_VISIBLE_DEVICES") {
        Some(visible) => format!("CUDA_VISIBLE_DEVICES is {visible:?}"),
        None => "no GPU is installed or accessible".into(),
    };
    Err(DeviceError::NoDevice { reason })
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
        let (context, opening, functions) = Default::default();
        Ok(Self { id, device, info, context, opening, functions })
    }

    pub fn info(&self) -> &CudaInfo {
        &self.info
    }

    /// On some systems, the host crashes if it touches managed memory while any kernel runs.
    pub(super) fn check_shares_managed_memory(&self) -> Result<()> {
        let question = CUdevice_attribute::CU_DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS;
        let shares = attribute(self.device, question)?;
        let (device, what) = (self.id, "beside a host that uses managed memory");
        if shares == 0 { Err(DeviceError::Unsupported { device, what }) } else { Ok(()) }
    }

    pub(super) fn is_open(&self) -> bool {
        self.context.get().is_some()
    }

    /// The context, which is opened on first use.
    #[inline]
    pub(super) fn context(&self) -> Result<&Context> {
        self.context.get().map_or_else(|| self.open(), |open| Ok(&**open))
    }

    /// Makes the context current.
    #[inline]
    pub fn enter(&self) -> Result<Entered<'_>> {
        Entered::new(self.context()?)
    }

    /// Runs a destruction that synchronises the context as soon as that breaks no capture. The
    /// context is current then, even if `self` is gone.
    pub fn outside_captures(&self, destroy: impl FnOnce() + Send + 'static) {
        let Some(context) = self.context.get().cloned() else { return destroy() };
        TRUCE.destroy(Box::new(move || {
            let _current = Entered::new(&context);
            destroy();
        }));
    }

    /// Frees memory once all work in the context has run, whoever queued it.
    ///
    /// # Safety
    ///
    /// The memory is from this context, and no more work on it is queued.
    pub(super) unsafe fn free_after_all_work(&self, address: u64) {
        // SAFETY: the context is current, and the rest is the caller's promise.
        self.outside_captures(move || unsafe {
            // `cuMemFree` only may wait. Where the wait is refused, as in other code's capture, work
            // may still be running, and the memory stays. A dead context has none to give back.
            if status!(cuCtxSynchronize()) == SUCCESS {
                status!(cuMemFree_v2(address));
            }
        });
    }

    /// A failure is not remembered: the memory that a context needs may be free later.
    #[cold]
    fn open(&self) -> Result<&Context> {
        let _alone = self.opening.lock();
        if let Some(open) = self.context.get() {
            return Ok(open);
        }
        let context = Context::open(self.id, self.device)?;
        Ok(self.context.get_or_init(|| Arc::new(context)))
    }
}

impl Drop for Cuda {
    fn drop(&mut self) {
        let functions = std::mem::take(&mut self.functions);
        self.outside_captures(|| functions.unload());
    }
}

/// Restores the thread's previous context when dropped.
pub(crate) struct Entered<'a> {
    /// False if the context was current already.
    pushed: bool,
    /// The thread's capture mode before, if that has been relaxed.
    outer_mode: Option<CUstreamCaptureMode>,
    on_this_thread: PhantomData<*const &'a Cuda>,
}

impl<'a> Entered<'a> {
    #[inline]
    fn new(context: &'a Context) -> Result<Self> {
        let (context, mut current) = (context.raw(), null_mut());
        // SAFETY: `current` is writable, and the context outlives the result.
        unsafe {
            call!(cuCtxGetCurrent(&mut current))?;
            if current == context {
                return Ok(Self { pushed: false, outer_mode: None, on_this_thread: PhantomData });
            }
            call!(cuCtxPushCurrent_v2(context))?;
        }
        Ok(Self { pushed: true, outer_mode: None, on_this_thread: PhantomData }.relaxed())
    }

    /// Lifts the bans of a graph capture in the global mode, such as PyTorch's, from this thread.
    /// Under them a query fails, and looks like a dead device while its work is still running.
    #[inline]
    pub(super) fn relaxed(mut self) -> Self {
        self.outer_mode.get_or_insert_with(|| {
            let mut mode = CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED;
            // SAFETY: `mode` is writable.
            unsafe { status!(cuThreadExchangeStreamCaptureMode(&mut mode)) };
            mode
        });
        self
    }
}

impl Drop for Entered<'_> {
    fn drop(&mut self) {
        if let Some(mut mode) = self.outer_mode {
            // SAFETY: undoes what `relaxed` did, on the same thread.
            unsafe { status!(cuThreadExchangeStreamCaptureMode(&mut mode)) };
        }
        if self.pushed {
            // SAFETY: undoes what `new` did, on the same thread.
            unsafe { status!(cuCtxPopCurrent_v2(&mut null_mut())) };
        }
    }
}
