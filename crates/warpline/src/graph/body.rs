//! A task's closure, with its types erased.

use std::any::Any;
use std::sync::Arc;

use smallbox::space::S8;
use smallbox::{SmallBox, smallbox};

use super::claim::Arg;
use super::user_code::{catch_panic, drop_quietly};
use crate::{BodyError, Cause, Gpu};

/// What a body may return: `()`, or `Result<(), E>` for any error that converts to a [`BodyError`].
#[diagnostic::on_unimplemented(
    message = "a task's body cannot return `{Self}`",
    label = "this body must return `()` or `Result<(), E>`",
    note = "`E` may be any error that is `Send + Sync + 'static`, or a string",
    note = "for a task that returns a value, use `returning`"
)]
pub trait Outcome: Sized {
    #[doc(hidden)]
    type Error;

    #[doc(hidden)]
    fn into_result(self) -> Result<(), BodyError>;
}

impl Outcome for () {
    type Error = BodyError;

    fn into_result(self) -> Result<(), BodyError> {
        Ok(())
    }
}

#[diagnostic::do_not_recommend]
impl<E: Into<BodyError>> Outcome for Result<(), E> {
    type Error = E;

    fn into_result(self) -> Result<(), BodyError> {
        self.map_err(Into::into)
    }
}

/// A closure that makes its views from a task's arguments. Small closures are stored inline.
pub struct Body(SmallBox<dyn CallOnce + Send, S8>);

/// A body that can run any number of times.
pub(crate) trait RepeatableBody: Any + Send + Sync {
    /// # Safety
    ///
    /// As for [`Body::run`].
    unsafe fn call(&self, args: &[Arg], gpu: Option<&mut Gpu<'_>>) -> Result<(), BodyError>;

    /// Whether it might never end on the output of a task that turns out to have failed. A GPU is otherwise
    /// given a task as soon as it has its predecessors.
    fn needs_valid_inputs(&self) -> bool {
        false
    }

    /// Whether it owns nothing but a little memory. It then stays in its task's record, so that the submitter
    /// that reuses the record frees it. Freeing on another thread would contend for the allocator's lock.
    fn may_linger(&self) -> bool {
        false
    }

    fn is_batched(&self) -> bool {
        false
    }

    /// Whether this one's [`call_batch`](Self::call_batch) can do the work of both.
    fn batches_with(&self, _other: &dyn RepeatableBody) -> bool {
        false
    }

    /// # Safety
    ///
    /// As for [`Body::run`], for the arguments of each task.
    unsafe fn call_batch(&self, tasks: &[&[Arg]], gpu: &mut Gpu<'_>) -> Result<(), BodyError> {
        // SAFETY: the caller's promise.
        tasks.iter().try_for_each(|args| unsafe { self.call(args, Some(gpu)) })
    }
}

impl<F> RepeatableBody for F
where
    F: Fn(&[Arg], Option<&mut Gpu<'_>>) -> Result<(), BodyError> + Send + Sync + 'static,
{
    unsafe fn call(&self, args: &[Arg], gpu: Option<&mut Gpu<'_>>) -> Result<(), BodyError> {
        self(args, gpu)
    }
}

trait CallOnce {
    fn call(&mut self, args: &[Arg], gpu: Option<&mut Gpu<'_>>) -> Result<(), BodyError>;

    fn as_repeatable(&self) -> Option<&dyn RepeatableBody> {
        None
    }

    fn needs_drop(&self) -> bool;
}

struct Repeatable<R>(R);

impl<R: RepeatableBody> CallOnce for Repeatable<R> {
    fn call(&mut self, args: &[Arg], gpu: Option<&mut Gpu<'_>>) -> Result<(), BodyError> {
        // SAFETY: only `Body::run` calls this.
        unsafe { self.0.call(args, gpu) }
    }

    fn as_repeatable(&self) -> Option<&dyn RepeatableBody> {
        Some(&self.0)
    }

    fn needs_drop(&self) -> bool {
        std::mem::needs_drop::<R>()
    }
}

impl<F: FnOnce(&[Arg], Option<&mut Gpu<'_>>) -> Result<(), BodyError>> CallOnce for Option<F> {
    fn call(&mut self, args: &[Arg], gpu: Option<&mut Gpu<'_>>) -> Result<(), BodyError> {
        self.take().map_or(Ok(()), |body| body(args, gpu))
    }

    fn needs_drop(&self) -> bool {
        std::mem::needs_drop::<F>() && self.is_some()
    }
}

impl Body {
    /// # Safety
    ///
    /// What `body` borrows lives until its task has finished.
    pub(crate) unsafe fn new<'a>(
        body: impl FnOnce(&[Arg], Option<&mut Gpu<'_>>) -> Result<(), BodyError> + Send + 'a,
    ) -> Self {
        type Erased<'a> = SmallBox<dyn CallOnce + Send + 'a, S8>;
        let body: Erased<'a> = smallbox!(Some(body));
        // SAFETY: only the lifetime changes, and a body is gone before its task finishes.
        Self(unsafe { std::mem::transmute::<Erased<'a>, Erased<'static>>(body) })
    }

    pub(crate) fn from_repeatable(body: impl RepeatableBody) -> Self {
        Self(smallbox!(Repeatable(body)))
    }

    /// [`from_repeatable`](Self::from_repeatable), with the bound that lets a closure's types be
    /// inferred.
    pub(crate) fn repeatable(
        body: impl Fn(&[Arg], Option<&mut Gpu<'_>>) -> Result<(), BodyError> + Send + Sync + 'static,
    ) -> Self {
        Self::from_repeatable(body)
    }

    pub(crate) fn as_repeatable(&self) -> Option<&dyn RepeatableBody> {
        self.0.as_repeatable()
    }

    /// Whether dropping it would do nothing.
    #[inline]
    pub(crate) fn is_used_up(&self) -> bool {
        !self.0.is_heap() && !self.0.needs_drop()
    }

    /// The body of a chore.
    pub(crate) fn chore(chore: impl FnOnce() + Send + 'static) -> Self {
        // SAFETY: it borrows nothing.
        unsafe {
            Self::new(|_, _| {
                chore();
                Ok(())
            })
        }
    }

    /// Runs the body and drops it.
    ///
    /// # Safety
    ///
    /// As for [`run`](Self::run).
    pub(crate) unsafe fn run_last(
        mut self,
        args: &[Arg],
        gpu: Option<&mut Gpu<'_>>,
    ) -> Result<(), Cause> {
        catch_panic(move || self.0.call(args, gpu))
    }

    /// # Safety
    ///
    /// `args` are the task's, resolved for the place that the body was written for, and the task
    /// keeps its accesses until the body returns.
    #[inline]
    pub(crate) unsafe fn run(
        &mut self,
        args: &[Arg],
        gpu: Option<&mut Gpu<'_>>,
    ) -> Result<(), Cause> {
        catch_panic(|| self.0.call(args, gpu))
    }
}

/// The body of a recorded task, which any thread may run, or drop.
#[derive(Clone)]
pub(crate) struct SharedBody(Arc<SyncBody>);

struct SyncBody(Option<Body>);

// SAFETY: a shared reference reaches only the `RepeatableBody` inside, which is `Sync`.
unsafe impl Sync for SyncBody {}

impl Drop for SyncBody {
    fn drop(&mut self) {
        drop_quietly(self.0.take());
    }
}

impl SharedBody {
    /// `None` if the body can run only once.
    pub fn new(body: Body) -> Option<Self> {
        body.as_repeatable().is_some().then(|| Self(Arc::new(SyncBody(Some(body)))))
    }

    pub fn as_repeatable(&self) -> &dyn RepeatableBody {
        self.0.0.as_ref().and_then(Body::as_repeatable).expect("the body is repeatable")
    }

    /// # Safety
    ///
    /// As for [`Body::run`].
    pub unsafe fn run(&self, args: &[Arg], gpu: Option<&mut Gpu<'_>>) -> Result<(), Cause> {
        // SAFETY: the caller's promise.
        catch_panic(|| unsafe { self.as_repeatable().call(args, gpu) })
    }
}

impl From<SharedBody> for Body {
    fn from(body: SharedBody) -> Self {
        // SAFETY: whoever runs the result makes the same promise.
        Self::repeatable(move |args, gpu| unsafe { body.as_repeatable().call(args, gpu) })
    }
}
