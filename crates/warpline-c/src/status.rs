//! Errors as codes, with a message for each thread.

use std::cell::{Cell, RefCell};
use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::{fmt, ptr};

use warpline::device::DeviceError;
use warpline::{Cause, Error};
use warpline_status::*;

use crate::body::{Context, warpline_release};

/// What a call returns. After any other than `WARPLINE_OK`, `warpline_error_message` says what is wrong.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum warpline_status {
    WARPLINE_OK = 0,
    /// An argument or a setting is wrong.
    WARPLINE_INVALID = 1,
    /// A handle is null, released, or of another kind.
    WARPLINE_BAD_HANDLE = 2,
    /// The call cannot be made here or now, such as a wait inside a body.
    WARPLINE_NOT_ALLOWED = 3,
    /// A task has failed: the one that was waited for, or one that it depends on.
    WARPLINE_TASK_FAILED = 4,
    /// A device or one of NVIDIA's libraries is missing, or has failed.
    WARPLINE_DEVICE_FAILED = 5,
    /// Memory of one device was used on another.
    WARPLINE_WRONG_DEVICE = 6,
    WARPLINE_OUT_OF_MEMORY = 7,
    /// A matrix is singular to working precision.
    WARPLINE_SINGULAR = 8,
    /// The values allow no right result, such as a NaN in a matrix or a field element that is too large.
    WARPLINE_BAD_VALUES = 9,
    /// A file could not be written.
    WARPLINE_FILE_FAILED = 10,
    /// A fault in Warpline itself.
    WARPLINE_INTERNAL = 11,
}

#[derive(Clone)]
pub struct Failure {
    pub status: warpline_status,
    message: Arc<CStr>,
    /// The caller's own error.
    cause: Option<Context>,
}

pub type Result<T = (), E = Failure> = std::result::Result<T, E>;

impl Failure {
    pub fn new(status: warpline_status, message: impl fmt::Display) -> Self {
        let message =
            CString::new(message.to_string().replace('\0', "\\0")).expect("it has no nul");
        Self { status, message: message.into(), cause: None }
    }

    pub fn invalid(message: impl fmt::Display) -> Self {
        Self::new(WARPLINE_INVALID, message)
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.message.to_string_lossy().fmt(f)
    }
}

impl fmt::Debug for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {self}", self.status)
    }
}

impl std::error::Error for Failure {}

impl From<DeviceError> for Failure {
    fn from(error: DeviceError) -> Self {
        use DeviceError::*;
        let status = match error {
            WrongDevice { .. } => WARPLINE_WRONG_DEVICE,
            OutOfMemory { .. } => WARPLINE_OUT_OF_MEMORY,
            Arguments { .. }
            | GridTooLarge { .. }
            | Length { .. }
            | OutOfRange { .. }
            | Overlap
            | NullPointer
            | NotDeviceMemory { .. }
            | Misaligned { .. }
            | NotOnDevice { .. } => WARPLINE_INVALID,
            _ => WARPLINE_DEVICE_FAILED,
        };
        Self::new(status, error)
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        use Error::*;
        match error {
            Device(error) => error.into(),
            Task(task) => {
                let lacks_memory =
                    matches!(task.cause(), Cause::DeviceMemory { .. } | Cause::HostMemory(_));
                let status =
                    if lacks_memory { WARPLINE_OUT_OF_MEMORY } else { WARPLINE_TASK_FAILED };
                let cause = task.downcast_ref::<Self>().and_then(|own| own.cause.clone());
                Self { cause, ..Self::new(status, task) }
            }
            WaitInsideTask | Nested { .. } | Unrecordable(_) | InGraph => {
                Self::new(WARPLINE_NOT_ALLOWED, error)
            }
            _ => Self::invalid(error),
        }
    }
}

impl From<warpline_io::Error> for Failure {
    fn from(error: warpline_io::Error) -> Self {
        Self::new(WARPLINE_FILE_FAILED, error)
    }
}

thread_local! {
    static LAST: RefCell<Option<Failure>> = const { RefCell::new(None) };
    /// How many failures this thread has had.
    static COUNT: Cell<u64> = const { Cell::new(0) };
}

/// Makes a result the thread's last, if it is a failure.
pub fn report(result: Result) -> warpline_status {
    let Err(failure) = result else { return WARPLINE_OK };
    let status = failure.status;
    // Releasing the earlier cause runs the caller's code, which may fail a call of its own.
    drop(LAST.try_with(RefCell::take));
    drop(LAST.try_with(|last| last.replace(Some(failure))));
    COUNT.set(COUNT.get() + 1);
    status
}

/// Runs the code of one function, so that no panic leaves it.
#[inline]
pub fn guard(code: impl FnOnce() -> Result) -> warpline_status {
    report(catch_unwind(AssertUnwindSafe(code)).unwrap_or_else(|panic| {
        let text =
            panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref().copied());
        Err(Failure::new(
            WARPLINE_INTERNAL,
            format!("Warpline panicked: {}", text.unwrap_or("no message")),
        ))
    }))
}

/// Calls the caller's code. If that returns the status of its last failed call, the failure is that call's.
#[inline]
pub fn call_back(code: impl FnOnce() -> c_int) -> Result {
    let (before, returned) = (COUNT.get(), code());
    if returned == 0 {
        return Ok(());
    }
    let last = LAST.try_with(RefCell::take).ok().flatten();
    let last = last.filter(|last| COUNT.get() != before && last.status as c_int == returned);
    Err(last.unwrap_or_else(|| {
        Failure::new(WARPLINE_TASK_FAILED, format!("the callback returned {returned}"))
    }))
}

fn with_last<T>(read: impl FnOnce(&Failure) -> Option<T>) -> Option<T> {
    LAST.try_with(|last| last.borrow().as_ref().and_then(read)).ok().flatten()
}

/// The message of this thread's last failed call, in UTF-8. It lasts until the thread's next call of another
/// function than this one and `warpline_error_cause`.
#[unsafe(no_mangle)]
pub extern "C" fn warpline_error_message() -> *const c_char {
    with_last(|last| Some(last.message.as_ptr())).unwrap_or(c"".as_ptr())
}

/// For a callback that fails: `return warpline_fail("why");`. The message is copied.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn warpline_fail(message: *const c_char) -> warpline_status {
    // SAFETY: the crate's contract.
    unsafe { warpline_fail_with(message, ptr::null_mut(), None) }
}

/// The same with an error object of your own, such as an exception, for `warpline_error_cause`. `release` gets
/// it when nothing refers to it any more, on any thread.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn warpline_fail_with(
    message: *const c_char,
    cause: *mut c_void,
    release: warpline_release,
) -> warpline_status {
    guard(|| {
        // SAFETY: the crate's contract.
        let message = (!message.is_null()).then(|| unsafe { CStr::from_ptr(message) });
        let message = message.unwrap_or(c"no message");
        let cause = release.map(|_| Context::new(cause, release));
        Err(Failure { cause, ..Failure::new(WARPLINE_TASK_FAILED, message.to_string_lossy()) })
    })
}

/// The object behind this thread's last failed call, if it was given to `warpline_fail_with` with this
/// `release`. Otherwise null. It lasts as long as the message.
#[unsafe(no_mangle)]
pub extern "C" fn warpline_error_cause(release: warpline_release) -> *mut c_void {
    let cause = |last: &Failure| {
        Some(last.cause.as_ref().filter(|it| it.is_released_by(release))?.pointer())
    };
    with_last(cause).unwrap_or(ptr::null_mut())
}
