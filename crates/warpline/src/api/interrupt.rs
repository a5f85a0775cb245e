//! Stopping one thread's work from another.

use std::cell::RefCell;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use crate::{Error, Result};

thread_local! {
    /// This thread's open calls of [`interruptible`](crate::Runtime::interruptible), each with its
    /// runtime's id.
    static OPEN: RefCell<Vec<(u64, Interrupt)>> = const { RefCell::new(Vec::new()) };
}

/// A flag that stops [interruptible](crate::Runtime::interruptible) work. Clones are the same flag.
#[derive(Clone, Debug, Default)]
pub struct Interrupt(Arc<AtomicBool>);

impl Interrupt {
    /// An interrupt that has not been raised.
    pub fn new() -> Self {
        Self::default()
    }

    /// Stops the work, permanently. It only stores a flag, so a signal handler may call it.
    pub fn raise(&self) {
        self.0.store(true, Relaxed);
    }

    /// Whether it has been raised.
    pub fn is_raised(&self) -> bool {
        self.0.load(Relaxed)
    }
}

/// One runtime's calls of [`interruptible`](crate::Runtime::interruptible).
pub(crate) struct Interrupts {
    runtime: u64,
    /// The number of open calls. At 0 a submitter skips the thread-local lookup. Relaxed ordering
    /// is enough, since a thread needs to see only its own calls.
    calls: AtomicUsize,
}

pub(crate) struct Interruptible<'a>(&'a Interrupts);

impl Drop for Interruptible<'_> {
    fn drop(&mut self) {
        self.0.calls.fetch_sub(1, Relaxed);
        OPEN.with_borrow_mut(Vec::pop);
    }
}

impl Interrupts {
    pub fn new(runtime: u64) -> Self {
        Self { runtime, calls: AtomicUsize::new(0) }
    }

    pub fn open(&self, interrupt: &Interrupt) -> Interruptible<'_> {
        OPEN.with_borrow_mut(|open| open.push((self.runtime, interrupt.clone())));
        self.calls.fetch_add(1, Relaxed);
        Interruptible(self)
    }

    /// The interrupt that applies to work that this thread starts now. Fails if it has been raised.
    #[inline(always)]
    pub fn current(&self) -> Result<Option<Interrupt>> {
        #[inline(never)]
        fn look_up(runtime: u64) -> Result<Option<Interrupt>> {
            let found = OPEN.try_with(|open| {
                open.borrow().iter().rfind(|each| each.0 == runtime).map(|each| each.1.clone())
            });
            match found.ok().flatten() {
                Some(interrupt) if interrupt.is_raised() => Err(Error::Interrupted),
                found => Ok(found),
            }
        }
        if self.calls.load(Relaxed) == 0 { Ok(None) } else { look_up(self.runtime) }
    }
}
