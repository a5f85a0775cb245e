//! The states of a task builder's two slots, one for the CPU body and one for the GPU body.

use super::access::Access;
use crate::graph::{Arg, Body};
use crate::{BodyError, Gpu, Outcome};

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
}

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

pub struct OnCpu<F>(pub(super) F);

pub struct OnGpu<F>(pub(super) F);

pub struct Repeated<S>(pub(super) S);

fn on_gpu<'v, A: Access, R>(
    shape: A::Shape,
    args: &[Arg],
    gpu: Option<&mut Gpu<'_>>,
    body: impl FnOnce(&mut Gpu<'_>, A::Gpu<'v>) -> R,
) -> R {
    let gpu = gpu.expect("a GPU body is run by a launcher");
    body(gpu, A::gpu(shape, gpu.device().id(), &mut args.iter()))
}

impl<A: Access, F: for<'v> FnOnce(A::Cpu<'v>) -> R + Send, R: Outcome> Slot<A> for OnCpu<F> {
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

impl<A: Access, F> Slot<A> for OnGpu<F>
where
    F: for<'v> FnOnce(&mut Gpu<'_>, A::Gpu<'v>) -> Result<(), BodyError> + Send,
{
    fn runs(&self, on_gpu: bool) -> bool {
        on_gpu
    }

    unsafe fn erase(self, shape: A::Shape) -> Option<Body> {
        // SAFETY: the caller's promise.
        Some(unsafe { Body::new(move |args, gpu| on_gpu::<A, _>(shape, args, gpu, self.0)) })
    }
}

impl<A: Access, F, R: Outcome> Slot<A> for Repeated<OnCpu<F>>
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

impl<A: Access, F> Slot<A> for Repeated<OnGpu<F>>
where
    F: for<'v> Fn(&mut Gpu<'_>, <A::Kind as Access>::Gpu<'v>) -> Result<(), BodyError>,
    F: Send + Sync + 'static,
{
    fn runs(&self, on_gpu: bool) -> bool {
        on_gpu
    }

    unsafe fn erase(self, shape: A::Shape) -> Option<Body> {
        let body = self.0.0;
        Some(Body::repeatable(move |args, gpu| {
            on_gpu::<A::Kind, _>(shape.clone(), args, gpu, &body)
        }))
    }
}
