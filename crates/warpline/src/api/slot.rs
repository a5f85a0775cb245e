//! The states of a task builder's two slots, one for the CPU body and one for the GPU body.

use warpline_device::Stream;

use super::access::Access;
use super::handle::Handle;
use super::value::Value;
use crate::gpu::{BlockingThread, CallBody};
use crate::graph::{Arg, Body, Job};
use crate::{BodyError, CudaCall, Gpu, Outcome};

/// Lets a body's error type be anything, and yet [`BodyError`] where the body does not say, as in a
/// plain `Ok(())`.
///
/// Every type has this trait for every `E`. But a slot keeps an opaque `impl DefaultError<BodyError>`,
/// and the compiler prefers that bound if `E` is still unknown when the task is submitted.
pub trait DefaultError<E> {}

impl<T, E> DefaultError<E> for T {}

/// What submitting a task returns.
pub trait Output {
    /// The datum that the task writes besides its accesses.
    fn handle(&self) -> Option<&Handle> {
        None
    }
}

impl Output for () {}

impl<T> Output for Value<T> {
    fn handle(&self) -> Option<&Handle> {
        Some(&self.handle)
    }
}

/// The first of the two slots decides the output.
pub trait FirstSlot {
    type Output: Output;

    fn output(&self) -> Self::Output;
}

/// A slot whose task returns nothing.
pub trait Plain {}

impl<S: Plain> FirstSlot for S {
    type Output = ();

    fn output(&self) {}
}

pub trait Slot<A: Access>: Sized {
    /// Whether it has a GPU body if `on_gpu`, or a CPU body if not.
    fn runs(&self, _on_gpu: bool) -> bool {
        false
    }

    /// # Safety
    ///
    /// As for `Body::new`.
    unsafe fn erase(self, _shape: A::Shape) -> Option<Body> {
        None
    }

    /// # Safety
    ///
    /// As for `Body::new`.
    #[inline(always)]
    unsafe fn into_job(self, shape: A::Shape) -> Erased {
        // SAFETY: the caller's promise.
        Erased(unsafe { self.erase(shape) }.map_or(Job::Done, Job::Run))
    }
}

/// Keeps a private type out of [`Slot`].
pub struct Erased(pub(super) Job);

/// Empty, and takes a body that runs once.
pub struct Absent;

/// Empty, and takes a body that runs at each replay.
pub struct Recorded;

/// Empty, since the other slot has a kernel.
pub struct Closed;

impl<A: Access> Slot<A> for Absent {}

impl<A: Access> Slot<A> for Recorded {}

impl<A: Access> Slot<A> for Closed {}

pub trait Empty {}

impl Empty for Absent {}

impl Empty for Recorded {}

/// `D` is the [`DefaultError`].
pub struct OnCpu<F, D>(pub(super) F, pub(super) D);

pub struct OnGpu<F, D>(pub(super) F, pub(super) D);

pub struct Blocking<F, D>(pub(super) F, pub(super) D);

pub struct OnlyCall(pub(super) CudaCall);

pub struct Repeated<S>(pub(super) S);

pub struct Returning<F, D, T>(pub(super) OnCpu<F, D>, pub(super) Value<T>);

impl Plain for Absent {}

impl Plain for Recorded {}

impl<F, D> Plain for OnCpu<F, D> {}

impl<S> Plain for Repeated<S> {}

impl<F, D, T> FirstSlot for Returning<F, D, T> {
    type Output = Value<T>;

    fn output(&self) -> Value<T> {
        self.1.clone()
    }
}

fn on_gpu<'v, A: Access, R>(
    shape: A::Shape,
    args: &[Arg],
    gpu: Option<&mut Gpu<'_>>,
    body: impl FnOnce(&mut Gpu<'_>, A::Gpu<'v>) -> R,
) -> R {
    let gpu = gpu.expect("a GPU body is run by a launcher");
    body(gpu, A::gpu(shape, gpu.device().id(), &mut args.iter()))
}

impl<A: Access, F, D: DefaultError<R::Error>, R: Outcome> Slot<A> for OnCpu<F, D>
where
    F: for<'v> FnOnce(A::Cpu<'v>) -> R + Send,
{
    fn runs(&self, on_gpu: bool) -> bool {
        !on_gpu
    }

    unsafe fn erase(self, shape: A::Shape) -> Option<Body> {
        // SAFETY: the caller's promise, and that of whoever runs the body. The closure works for
        // views of any lifetime, so it cannot keep them.
        Some(unsafe {
            Body::new(move |args, _| self.0(A::cpu(shape, &mut args.iter())).into_result())
        })
    }
}

impl<A: Access, F, D: DefaultError<E>, T, E: Into<BodyError>> Slot<A> for Returning<F, D, T>
where
    F: for<'v> FnOnce(A::Cpu<'v>) -> Result<T, E> + Send,
    T: Send + Sync,
{
    fn runs(&self, on_gpu: bool) -> bool {
        !on_gpu
    }

    unsafe fn erase(self, shape: A::Shape) -> Option<Body> {
        let (body, address) = (self.0.0, self.1.address);
        // SAFETY: as for a body without a result. The task also writes the value.
        Some(unsafe {
            Body::new(move |args, _| {
                let value = body(A::cpu(shape, &mut args.iter())).map_err(Into::into)?;
                *address.get_mut() = Some(value);
                Ok(())
            })
        })
    }
}

impl<A: Access, F, D: DefaultError<E>, E: Into<BodyError>> Slot<A> for OnGpu<F, D>
where
    F: for<'v> FnOnce(&mut Gpu<'_>, A::Gpu<'v>) -> Result<(), E> + Send,
{
    fn runs(&self, on_gpu: bool) -> bool {
        on_gpu
    }

    unsafe fn erase(self, shape: A::Shape) -> Option<Body> {
        // SAFETY: the caller's promise.
        Some(unsafe {
            Body::new(move |args, gpu| on_gpu::<A, _>(shape, args, gpu, self.0).into_result())
        })
    }
}

impl<A: Access, F, D: DefaultError<E>, E: Into<BodyError>> Slot<A> for Blocking<F, D>
where
    F: for<'v> FnOnce(&Stream, A::Gpu<'v>) -> Result<(), E> + Send,
{
    fn runs(&self, on_gpu: bool) -> bool {
        on_gpu
    }

    unsafe fn into_job(self, shape: A::Shape) -> Erased {
        let body = move |stream: &Stream, args: &[Arg]| {
            self.0(stream, A::gpu(shape, stream.device().id(), &mut args.iter())).into_result()
        };
        // SAFETY: the caller's promise.
        Erased(unsafe { BlockingThread::job(Box::new(body)) })
    }
}

impl<A: Access> Slot<A> for OnlyCall {
    fn runs(&self, on_gpu: bool) -> bool {
        on_gpu
    }

    unsafe fn erase(self, _: A::Shape) -> Option<Body> {
        Some(Body::from_repeatable(CallBody(self.0)))
    }
}

impl<A: Access, F, D: DefaultError<R::Error>, R: Outcome> Slot<A> for Repeated<OnCpu<F, D>>
where
    F: for<'v> Fn(<A::Kind as Access>::Cpu<'v>) -> R + Send + Sync + 'static,
{
    fn runs(&self, on_gpu: bool) -> bool {
        !on_gpu
    }

    unsafe fn erase(self, shape: A::Shape) -> Option<Body> {
        let body = self.0.0;
        Some(Body::repeatable(move |args, _| {
            // SAFETY: as for a body that runs once.
            body(unsafe { A::Kind::cpu(shape.clone(), &mut args.iter()) }).into_result()
        }))
    }
}

impl<A: Access, F, D: DefaultError<E>, E: Into<BodyError>> Slot<A> for Repeated<OnGpu<F, D>>
where
    F: for<'v> Fn(&mut Gpu<'_>, <A::Kind as Access>::Gpu<'v>) -> Result<(), E>,
    F: Send + Sync + 'static,
{
    fn runs(&self, on_gpu: bool) -> bool {
        on_gpu
    }

    unsafe fn erase(self, shape: A::Shape) -> Option<Body> {
        let body = self.0.0;
        Some(Body::repeatable(move |args, gpu| {
            on_gpu::<A::Kind, _>(shape.clone(), args, gpu, &body).into_result()
        }))
    }
}
