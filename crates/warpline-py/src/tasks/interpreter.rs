//! Calling Python from the runtime's threads, until it exits.
//!
//! Python kills a thread that asks for the GIL while it shuts down. So those threads are counted while they use
//! it, and the exit handler first refuses new ones and then waits for the count to fall.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicIsize, AtomicU32};

use pyo3::ffi;
use pyo3::prelude::*;

static IS_CLOSED: AtomicBool = AtomicBool::new(false);
static USERS: AtomicIsize = AtomicIsize::new(0);

/// The process that has lost a failure. Its forks have not.
static FAILED_PROCESS: AtomicU32 = AtomicU32::new(0);

struct User;

impl User {
    fn enter() -> Option<Self> {
        USERS.fetch_add(1, SeqCst);
        Some(Self).filter(|_| !IS_CLOSED.load(SeqCst))
    }
}

impl Drop for User {
    fn drop(&mut self) {
        USERS.fetch_sub(1, SeqCst);
    }
}

/// Keeps a thread's Python state between bodies. It has CuPy's library handles, which are slow to make.
struct ThreadState(Option<(ffi::PyGILState_STATE, *mut ffi::PyThreadState)>);

thread_local! {
    // SAFETY: only a `User` touches it, so Python is alive. A thread with no state does not have the GIL.
    static STATE: ThreadState = ThreadState(unsafe {
        let is_foreign = ffi::PyGILState_GetThisThreadState().is_null();
        is_foreign.then(|| (ffi::PyGILState_Ensure(), ffi::PyEval_SaveThread()))
    });
}

impl Drop for ThreadState {
    fn drop(&mut self) {
        if let Some((ensured, state)) = self.0
            && let Some(_user) = User::enter()
        {
            // SAFETY: Python is alive, and this undoes the two calls that made the state.
            unsafe {
                ffi::PyEval_RestoreThread(state);
                ffi::PyGILState_Release(ensured);
            }
        }
    }
}

/// Runs `f` with the GIL, unless Python is exiting.
pub fn attach<R>(f: impl FnOnce(Python<'_>) -> R) -> Option<R> {
    let _user = User::enter()?;
    // This fails only while the thread ends, which then needs no lasting state.
    _ = STATE.try_with(|_| ());
    Some(Python::attach(f))
}

/// Lets no more bodies start, and returns whether all have ended.
#[pyfunction]
pub fn stop_bodies() -> bool {
    IS_CLOSED.store(true, SeqCst);
    USERS.load(SeqCst) <= 0
}

/// For a forked child, which has none of the threads that were counted.
#[pyfunction]
pub fn forget_bodies() {
    USERS.store(0, SeqCst);
}

/// Makes the process end with status 1, after Python has shut down as usual.
#[pyfunction]
pub fn fail_at_exit(_py: Python<'_>) {
    extern "C" fn exit() {
        if FAILED_PROCESS.load(SeqCst) == std::process::id() {
            std::process::exit(1);
        }
    }
    if FAILED_PROCESS.swap(std::process::id(), SeqCst) == 0 {
        // SAFETY: the GIL is held, and the function does not use Python.
        unsafe { ffi::Py_AtExit(Some(exit)) };
    }
}
