//! Calling NVIDIA's libraries, and turning a status into a result.
//!
//! cudarc declares each status as an enum of the codes that one release knows, and a newer library
//! returns others. So its declarations give only the parameters, and a status is a number.

use std::ffi::{CStr, c_char};
use std::fmt::Debug;

use cudarc::driver::sys::CUresult;

use crate::{DeviceError, Result};

/// Calls a function of a loaded library, and gives its status. A function that cudarc does not
/// declare as it is needed takes `argument => type`.
macro_rules! status_in {
    ($library:ident, $function:ident($($arg:expr => $type:ty),*)) => {
        $crate::cuda::call::status_in!(@call $library, $function, None::<unsafe fn($($type),*)>, $($arg),*)
    };
    ($library:ident, $($module:ident::)+{$function:ident}($($arg:expr),+)) => {
        $crate::cuda::call::status_in!(
            @call $library,
            $function,
            Some::<unsafe fn($($crate::cuda::call::status_in!(@infer $arg)),+) -> _>($($module::)+$function),
            $($arg),+
        )
    };
    ($library:ident, $module:ident::$function:ident($($arg:expr),+ $(,)?)) => {
        $crate::cuda::call::status_in!($library, $module::{$function}($($arg),+))
    };
    (@call $library:ident, $function:ident, $declared:expr, $($arg:expr),*) => {{
        static ADDRESS: std::sync::LazyLock<usize> = std::sync::LazyLock::new(|| {
            $crate::Library::$library.function(stringify!($function)).expect("it was probed") as usize
        });
        $crate::cuda::call::function_at($declared, *ADDRESS)($($arg),*)
    }};
    (@infer $arg:expr) => { _ };
}
pub(crate) use status_in;

/// The same for a function of the driver.
macro_rules! status {
    ($function:ident()) => {
        $crate::cuda::call::status_in!(Driver, $function())
    };
    ($function:ident($($arg:expr),+ $(,)?)) => {
        $crate::cuda::call::status_in!(Driver, cudarc::driver::sys::{$function}($($arg),+))
    };
}
pub(super) use status;

/// Calls a function of the driver, and names it if it fails.
macro_rules! call {
    ($function:ident $args:tt) => {
        $crate::cuda::call::check(stringify!($function), $crate::cuda::call::status!($function $args))
    };
}
pub(super) use call;

/// The type of one of cudarc's declarations.
pub(crate) trait Declared {
    /// The same parameters, with the C ABI and a number for the status.
    type Function;
}

macro_rules! arities {
    ($($first:ident $($rest:ident)*)?) => {
        impl<Status, $($first, $($rest),*)?> Declared for unsafe fn($($first, $($rest),*)?) -> Status {
            type Function = unsafe extern "C" fn($($first, $($rest),*)?) -> u32;
        }
        $(arities!($($rest)*);)?
    };
}

arities!(A B C D E F G H I J K);

/// # Safety
///
/// `address` is that of a function with the parameters of `D`, which returns a status.
#[inline(always)]
pub(crate) unsafe fn function_at<D: Declared>(_: Option<D>, address: usize) -> D::Function {
    // SAFETY: the caller's promise.
    unsafe { std::mem::transmute_copy(&address) }
}

macro_rules! codes {
    ($($name:ident = $variant:ident,)*) => {$(
        pub(super) const $name: u32 = CUresult::$variant as u32;
    )*};
}

codes! {
    SUCCESS = CUDA_SUCCESS,
    INVALID_VALUE = CUDA_ERROR_INVALID_VALUE,
    OUT_OF_MEMORY = CUDA_ERROR_OUT_OF_MEMORY,
    NOT_INITIALIZED = CUDA_ERROR_NOT_INITIALIZED,
    STUB_LIBRARY = CUDA_ERROR_STUB_LIBRARY,
    NO_DEVICE = CUDA_ERROR_NO_DEVICE,
    INVALID_HANDLE = CUDA_ERROR_INVALID_HANDLE,
    NOT_READY = CUDA_ERROR_NOT_READY,
    PEER_ALREADY_ENABLED = CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED,
    CAPTURE_INVALIDATED = CUDA_ERROR_STREAM_CAPTURE_INVALIDATED,
}

/// What a status of the driver means.
#[inline]
pub(super) fn check(call: &'static str, code: u32) -> Result<()> {
    if code == SUCCESS { Ok(()) } else { Err(failure(call, code)) }
}

/// The same for another library, whose status is `known` by a name or not.
pub(crate) fn check_status(call: &'static str, code: u32, known: Option<impl Debug>) -> Result<()> {
    if code == 0 {
        return Ok(());
    }
    Err(named(call, code, known.map(|status| format!("{status:?}"))))
}

#[cold]
fn failure(call: &'static str, code: u32) -> DeviceError {
    if code == CAPTURE_INVALIDATED {
        return DeviceError::CaptureBroken;
    }
    let mut name = std::ptr::null();
    // SAFETY: `name` is writable, and gets null or a static string. The driver need not be started.
    let name = unsafe {
        status_in!(Driver, cuGetErrorName(code => u32, &mut name => *mut *const c_char));
        (!name.is_null()).then(|| CStr::from_ptr(name))
    };
    named(call, code, name.map(|name| name.to_string_lossy().into()))
}

fn named(call: &'static str, code: u32, name: Option<String>) -> DeviceError {
    DeviceError::Call { call, code, name: name.unwrap_or_else(|| "an error status".into()) }
}
