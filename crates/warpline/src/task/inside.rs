//! Whether this thread is running on a runtime's behalf, and so must never wait for it.

use std::cell::Cell;

thread_local! {
    static SERVING: Cell<u64> = const { Cell::new(0) };
}

/// Marks the thread until it is dropped.
pub(crate) struct Inside {
    outer: u64,
}

impl Inside {
    pub fn enter(runtime: u64) -> Self {
        Self { outer: SERVING.replace(runtime) }
    }

    pub fn is(runtime: u64) -> bool {
        SERVING.get() == runtime
    }
}

impl Drop for Inside {
    fn drop(&mut self) {
        SERVING.set(self.outer);
    }
}
