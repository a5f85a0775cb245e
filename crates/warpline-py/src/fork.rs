//! Values that a forked child must leave alone.

use std::io;
use std::mem::ManuallyDrop;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use crate::error::{DeviceError, Result};

/// How many forks led to this process. The process id would do, but costs a system call for each
/// tensor.
static FORKS: AtomicU32 = AtomicU32::new(0);

/// Installs the fork handler. It must run before any [`ProcessLocal`] is made.
pub fn count_forks() -> io::Result<()> {
    extern "C" fn in_child() {
        FORKS.fetch_add(1, Relaxed);
    }
    // SAFETY: the handler only counts, and Python never unloads an extension.
    match unsafe { libc::pthread_atfork(None, None, Some(in_child)) } {
        0 => Ok(()),
        code => Err(io::Error::from_raw_os_error(code)),
    }
}

/// A value that owns threads or GPU state. A forked child has neither, so there it is an error to
/// use this, and dropping it does nothing.
pub struct ProcessLocal<T> {
    value: ManuallyDrop<T>,
    forks: u32,
}

impl<T> ProcessLocal<T> {
    pub fn new(value: T) -> Self {
        Self { value: ManuallyDrop::new(value), forks: FORKS.load(Relaxed) }
    }

    pub fn get(&self) -> Result<&T> {
        if self.forks == FORKS.load(Relaxed) {
            return Ok(&self.value);
        }
        let message =
            "this lies on a device of the parent process, which a forked child cannot use";
        Err(DeviceError::new_err(message).into())
    }
}

impl<T> Drop for ProcessLocal<T> {
    fn drop(&mut self) {
        if self.forks == FORKS.load(Relaxed) {
            // SAFETY: this is the value's last use.
            unsafe { ManuallyDrop::drop(&mut self.value) };
        }
    }
}
