//! Whose body a thread is running.

use std::cell::{Cell, OnceCell};
use std::ptr;
use std::sync::Arc;

use super::family::Family;
use crate::Cause;
use crate::graph::is_waking;

struct Running<'a> {
    runtime: u64,
    task: u64,
    /// Most bodies submit nothing, so the family is made when it is first needed.
    family: OnceCell<Arc<Family>>,
    make_family: &'a dyn Fn() -> Arc<Family>,
}

thread_local! {
    /// Null, or on the stack of a call of [`within`] on this thread.
    static CURRENT: Cell<*const Running<'static>> = const { Cell::new(ptr::null()) };
}

#[inline(always)]
fn within<R>(running: Option<&Running<'_>>, code: impl FnOnce() -> R) -> R {
    struct Restore(*const Running<'static>);

    impl Drop for Restore {
        #[inline(always)]
        fn drop(&mut self) {
            CURRENT.set(self.0);
        }
    }

    let _restore = Restore(CURRENT.replace(running.map_or(ptr::null(), ptr::from_ref).cast()));
    code()
}

/// A waker that a body happens to call is no part of that body.
#[inline(always)]
fn with_current<R>(runtime: u64, f: impl FnOnce(&Running<'_>) -> R) -> Option<R> {
    // SAFETY: see `CURRENT`. `f` cannot keep the reference.
    let running = unsafe { CURRENT.get().as_ref() }?;
    (running.runtime == runtime && !is_waking()).then(|| f(running))
}

/// Runs the body of a task. If that has needed a family, the caller must [close](Family::close) it.
#[inline(always)]
pub(crate) fn run_open(
    (runtime, task): (u64, u64),
    make_family: impl Fn() -> Arc<Family>,
    body: impl FnOnce(),
) -> Option<Arc<Family>> {
    let running = Running { runtime, task, family: OnceCell::new(), make_family: &make_family };
    within(Some(&running), body);
    running.family.into_inner()
}

/// Runs the body of a task. Also returns its family if it has submitted children, which then wait for
/// [`Family::take_parent`].
#[inline(always)]
pub(crate) fn run(
    ids: (u64, u64),
    make_family: impl Fn() -> Arc<Family>,
    body: impl FnOnce() -> Result<(), Cause>,
) -> (Result<(), Cause>, Option<Arc<Family>>) {
    let mut result = Ok(());
    let Some(family) = run_open(ids, make_family, || result = body()) else {
        return (result, None);
    };
    let (refusal, has_children) = family.close();
    (result.and(refusal), has_children.then_some(family))
}

/// [`run`], for a family that exists already.
pub(crate) fn run_in(
    family: &Arc<Family>,
    body: impl FnOnce() -> Result<(), Cause>,
) -> Result<(), Cause> {
    let result = enter(Some(family), body);
    result.and(family.close().0)
}

/// Runs `code` as a part of this family's body, or of none.
pub(crate) fn enter<R>(family: Option<&Arc<Family>>, code: impl FnOnce() -> R) -> R {
    let Some(family) = family else { return within(None, code) };
    let (runtime, task, make_family) = (family.runtime, family.parent, &|| family.clone());
    within(Some(&Running { runtime, task, family: OnceCell::new(), make_family }), code)
}

/// Whether this thread may be in a body. It takes one load.
#[inline(always)]
pub(crate) fn is_in_task() -> bool {
    !CURRENT.get().is_null()
}

/// The id of this runtime's task whose body the thread is in, or 0.
#[inline(always)]
pub(crate) fn current_task(runtime: u64) -> u64 {
    with_current(runtime, |running| running.task).unwrap_or(0)
}

pub(crate) fn current_family(runtime: u64) -> Option<Arc<Family>> {
    with_current(runtime, |running| running.family.get_or_init(running.make_family).clone())
}
