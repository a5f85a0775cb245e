//! A task's closure, with its types erased.

use std::panic::{AssertUnwindSafe, catch_unwind};

use smallbox::{SmallBox, smallbox, space::S8};

use super::Arg;
use crate::{BodyError, Cause, Gpu};

/// What a CPU body may return: `()`, or `Result<(), BodyError>`.
pub trait Outcome {
    #[doc(hidden)]
    fn into_result(self) -> Result<(), BodyError>;
}

impl Outcome for () {
    fn into_result(self) -> Result<(), BodyError> {
        Ok(())
    }
}

impl Outcome for Result<(), BodyError> {
    fn into_result(self) -> Self {
        self
    }
}

/// A closure that makes its views from a task's arguments. A small one takes no allocation.
pub struct Body(SmallBox<dyn CallOnce + Send, S8>);

trait CallOnce {
    fn call(&mut self, args: &[Arg], gpu: Option<&mut Gpu<'_>>) -> Result<(), BodyError>;
}

impl<F: FnOnce(&[Arg], Option<&mut Gpu<'_>>) -> Result<(), BodyError>> CallOnce for Option<F> {
    fn call(&mut self, args: &[Arg], gpu: Option<&mut Gpu<'_>>) -> Result<(), BodyError> {
        self.take().map_or(Ok(()), |body| body(args, gpu))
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

    /// One of the runtime's own chores.
    pub(crate) fn chore(chore: impl FnOnce() + Send + 'static) -> Self {
        // SAFETY: it borrows nothing.
        unsafe {
            Self::new(|_, _| {
                chore();
                Ok(())
            })
        }
    }

    /// # Safety
    ///
    /// `args` are the task's, resolved for the place that the body was written for, and the
    /// task's accesses hold until the body returns.
    pub(crate) unsafe fn run(
        mut self,
        args: &[Arg],
        gpu: Option<&mut Gpu<'_>>,
    ) -> Result<(), Cause> {
        contain(move || self.0.call(args, gpu))
    }

    /// Drops the closure unrun. What it captured may panic as it goes.
    pub(crate) fn discard(self) {
        let _ = contain(move || {
            drop(self);
            Ok(())
        });
    }
}

/// Runs the user's code, and keeps a panic from unwinding into the runtime.
pub(crate) fn contain(code: impl FnOnce() -> Result<(), BodyError>) -> Result<(), Cause> {
    match catch_unwind(AssertUnwindSafe(code)) {
        Ok(result) => result.map_err(Cause::of_error),
        Err(panic) => {
            let cause = Cause::of_panic(&*panic);
            // The payload is the user's too, and may panic as it is dropped.
            std::mem::forget(catch_unwind(AssertUnwindSafe(move || drop(panic))));
            Err(cause)
        }
    }
}
