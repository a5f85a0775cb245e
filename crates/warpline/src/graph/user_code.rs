//! Running the user's code on the runtime's threads: bodies, drops and wakers.
//!
//! Such code may panic, which must not unwind into the runtime. It may also call the runtime, which
//! must then refuse to wait for itself.
//!
//! A waker may poll its future immediately, so it is called with no lock held. Such a poll is on a
//! runtime's thread but outside any body: it may wait as a future, though it must not block.

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::future::poll_fn;
use std::mem::ManuallyDrop;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::pin;
use std::thread::{self, JoinHandle};

use warpline_device::DeviceError;

use crate::{BodyError, Cause, Error, Result};

thread_local! {
    /// The runtimes that this thread is serving. It is a stack, since a body of one runtime may run
    /// a host access of another.
    static RUNTIMES: RefCell<Vec<u64>> = const { RefCell::new(Vec::new()) };
}

/// Marks the thread as running on a runtime's behalf, until it is dropped. A thread whose
/// thread-locals have been destroyed serves no runtime.
pub(crate) struct RuntimeThread(());

impl RuntimeThread {
    pub fn enter(runtime: u64) -> Self {
        let _ = RUNTIMES.try_with(|runtimes| runtimes.borrow_mut().push(runtime));
        Self(())
    }

    pub fn is(runtime: u64) -> bool {
        RUNTIMES.try_with(|runtimes| runtimes.borrow().contains(&runtime)).unwrap_or(false)
    }
}

impl Drop for RuntimeThread {
    fn drop(&mut self) {
        let _ = RUNTIMES.try_with(|runtimes| runtimes.borrow_mut().pop());
    }
}

/// Bodies get the stack that a main thread usually has.
pub(crate) const STACK_BYTES: usize = 8 << 20;

/// Spawns one of a runtime's threads. Any of them may finish a task, and so call a waker or drop
/// the last handle, so each is a [`RuntimeThread`] for its whole life.
pub(crate) fn spawn(
    runtime: u64,
    name: &str,
    main: impl FnOnce() + Send + 'static,
) -> Result<JoinHandle<()>, DeviceError> {
    let run = move || {
        let _runtime_thread = RuntimeThread::enter(runtime);
        main();
    };
    let thread = thread::Builder::new().name(name.into()).stack_size(STACK_BYTES);
    thread.spawn(run).map_err(DeviceError::no_thread)
}

/// Drops a user value, and ignores a panic in its drop.
pub(crate) fn drop_quietly<T>(value: T) {
    let _ = catch_panic(move || {
        drop(value);
        Ok(())
    });
}

#[derive(Clone, Copy, PartialEq)]
enum Lock {
    Free,
    Held,
    HeldWithPostponed,
}

thread_local! {
    /// Whether this thread has a submission lock.
    static LOCK: Cell<Lock> = const { Cell::new(Lock::Free) };
    static POSTPONED: RefCell<Vec<Box<dyn Any>>> = const { RefCell::new(Vec::new()) };
}

/// Runs code that takes and releases a submission lock, and then drops what it has postponed.
#[inline(always)]
pub(super) fn postponing_drops<R>(code: impl FnOnce() -> R) -> R {
    #[cold]
    fn drop_postponed() {
        POSTPONED.try_with(RefCell::take).into_iter().flatten().for_each(drop_quietly);
    }
    LOCK.set(Lock::Held);
    let result = code();
    if LOCK.replace(Lock::Free) == Lock::HeldWithPostponed {
        drop_postponed();
    }
    result
}

/// [`drop_quietly`], for a user value that the dependency state shares, and so may let go under its lock.
pub(crate) fn drop_outside_lock(value: impl Any) {
    if LOCK.get() == Lock::Free {
        return drop_quietly(value);
    }
    LOCK.set(Lock::HeldWithPostponed);
    // A thread that is ending has no list, and leaks the value.
    let value = ManuallyDrop::new(value);
    let _ = POSTPONED
        .try_with(|list| list.borrow_mut().push(Box::new(ManuallyDrop::into_inner(value))));
}

/// Runs the user's code, and keeps a panic from unwinding into the runtime.
#[inline(always)]
pub(crate) fn catch_panic(code: impl FnOnce() -> Result<(), BodyError>) -> Result<(), Cause> {
    match catch_unwind(AssertUnwindSafe(code)) {
        Ok(result) => result.map_err(Cause::of_error),
        Err(panic) => Err(cause_of(panic)),
    }
}

#[cold]
fn cause_of(panic: Box<dyn Any + Send>) -> Cause {
    let cause = Cause::of_panic(&*panic);
    // The payload is the user's too, and may panic as it is dropped.
    std::mem::forget(catch_unwind(AssertUnwindSafe(move || drop(panic))));
    cause
}

thread_local! {
    static WAKING: Cell<bool> = const { Cell::new(false) };
}

/// Runs code that calls a waker, or drops what a future has left behind.
pub(crate) fn wake(code: impl FnOnce()) {
    let was_waking = WAKING.replace(true);
    // A panic here belongs to no task, and the panic hook has already printed it.
    let _ = catch_panic(|| {
        code();
        Ok(())
    });
    WAKING.set(was_waking);
}

pub(crate) fn is_waking() -> bool {
    WAKING.get()
}

pub(crate) fn is_in_body(runtime: u64) -> bool {
    RuntimeThread::is(runtime) && !is_waking()
}

/// Fails inside a body, which could only block on a future and might then wait for itself.
pub(crate) fn refuse_in_body(runtime: u64) -> Result<()> {
    if is_in_body(runtime) { Err(Error::WaitInsideTask) } else { Ok(()) }
}

/// Drops `future` and fails if a body of this runtime polls it.
pub(crate) async fn outside_bodies<F: Future>(runtime: u64, future: F) -> Result<F::Output> {
    let mut future = pin!(future);
    poll_fn(|context| {
        refuse_in_body(runtime)?;
        future.as_mut().poll(context).map(Ok)
    })
    .await
}
