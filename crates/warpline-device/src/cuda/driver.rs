//! Starting the driver, and asking it which GPUs there are.

use std::sync::OnceLock;

use super::call::{NO_DEVICE, NOT_INITIALIZED, STUB_LIBRARY, call, check, status};
use super::library;
use crate::{DeviceError, DeviceId, Library, Result};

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
        // SAFETY: the library is loaded, and `count` is writable. It stays 0 before `cuInit`.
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
