//! Named bodies that many tasks share.

use std::any::Any;

use super::access::Access;
use super::slot::{Plain, Slot};
use crate::Gpu;
use crate::error::BodyResult;
use crate::graph::{Arg, Body, RepeatableBody};

type CpuBody<P, A> = for<'v> fn(&P, <A as Access>::Cpu<'v>) -> BodyResult;

type GpuBody<P, A> = for<'v> fn(&P, &mut Gpu<'_>, <A as Access>::Gpu<'v>) -> BodyResult;

type BatchedBody<P, A> = for<'v> fn(&P, &mut Gpu<'_>, &[<A as Access>::Gpu<'v>]) -> BodyResult;

/// The bodies of any number of tasks that take parameters `P` and have accesses of the kind `A`.
///
/// Such tasks can be [recorded](crate::Runtime::record), and with a [`batched`](Self::batched) body
/// many of them cost one launch.
///
/// ```
/// use warpline::access::Write;
/// use warpline::{CudaKernel, Kernel, Launch, Runtime};
///
/// static SCALE_EACH: CudaKernel = CudaKernel::from_source(
///     "scale_each",
///     r#"extern "C" __global__ void scale_each(float factor, float* const* vectors, size_t n) {
///         for (size_t i = threadIdx.x; i < n; i += blockDim.x) vectors[blockIdx.x][i] *= factor;
///     }"#,
/// );
///
/// static SCALE: Kernel<f32, Write<f32>> = Kernel::<f32, Write<f32>>::new("scale")
///     .cpu(|factor, x| Ok(x.iter_mut().for_each(|x| *x *= factor)))
///     .batched(|&factor, gpu, batch| {
///         let vectors = gpu.table(batch.iter().map(|x| x.ptr() as u64))?;
///         let block_each = Launch::new([batch.len(), 1, 1], [128, 1, 1]);
///         unsafe { gpu.launch(&SCALE_EACH, block_each, (factor, vectors, batch[0].len())) }
///     });
///
/// let rt = Runtime::new()?;
/// let x = rt.data(vec![2.0f32; 64_000]);
/// for chunk in x.chunks(64)? {
///     rt.task(chunk.update()).kernel(&SCALE, 1.5).submit()?;
/// }
/// assert_eq!(x.to_vec()?, vec![3.0; 64_000]);
/// # Ok::<(), warpline::Error>(())
/// ```
pub struct Kernel<P, A: Access> {
    pub(super) name: &'static str,
    cpu: Option<CpuBody<P, A>>,
    gpu: Option<GpuBody<P, A>>,
    batched: Option<BatchedBody<P, A>>,
    are_equal: fn(&P, &P) -> bool,
}

impl<P, A: Access> Kernel<P, A> {
    /// A kernel without bodies. Its tasks have its name, unless they are given another.
    pub const fn new(name: &'static str) -> Self {
        Self { name, cpu: None, gpu: None, batched: None, are_equal: |_, _| false }
    }

    /// The body for a CPU, as in [`TaskBuilder::cpu`](crate::TaskBuilder::cpu).
    #[must_use]
    pub const fn cpu(self, body: CpuBody<P, A>) -> Self {
        Self { cpu: Some(body), ..self }
    }

    /// The body for one task on a GPU, as in [`TaskBuilder::gpu`](crate::TaskBuilder::gpu).
    #[must_use]
    pub const fn gpu(self, body: GpuBody<P, A>) -> Self {
        Self { gpu: Some(body), ..self }
    }

    /// The body for several tasks on a GPU, and for a single task if there is no [`gpu`](Self::gpu)
    /// body.
    ///
    /// It gets the views of at least one task. The tasks are independent of each other, their
    /// parameters are equal, and so are the sizes and pitches of their views. If it fails, or
    /// leaves its status word set, they all fail.
    #[must_use]
    pub const fn batched(self, body: BatchedBody<P, A>) -> Self
    where
        P: PartialEq,
    {
        Self { batched: Some(body), are_equal: P::eq, ..self }
    }
}

impl<P, A: Access> std::fmt::Debug for Kernel<P, A> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Kernel").field(&self.name).finish()
    }
}

/// A kernel with its parameters, in a builder.
pub struct Bound<P: 'static, A: Access + 'static>(pub(super) &'static Kernel<P, A>, pub(super) P);

impl<P, A: Access> Plain for Bound<P, A> {}

impl<P: Send + Sync, A: Access> Slot<A> for Bound<P, A::Kind> {
    fn runs(&self, on_gpu: bool) -> bool {
        if on_gpu { self.0.gpu.is_some() || self.0.batched.is_some() } else { self.0.cpu.is_some() }
    }

    unsafe fn erase(self, shape: A::Shape) -> Option<Body> {
        Some(Body::from_repeatable(Call { kernel: self.0, parameters: self.1, shape }))
    }
}

struct Call<P: 'static, A: Access + 'static> {
    kernel: &'static Kernel<P, A>,
    parameters: P,
    shape: A::Shape,
}

impl<P: Send + Sync, A: Access> RepeatableBody for Call<P, A> {
    unsafe fn call(&self, args: &[Arg], gpu: Option<&mut Gpu<'_>>) -> BodyResult {
        let Self { kernel, parameters, shape } = self;
        match (gpu, kernel.gpu) {
            (Some(gpu), Some(body)) => {
                body(parameters, gpu, A::gpu(shape.clone(), gpu.device().id(), &mut args.iter()))
            }
            // SAFETY: the caller's promise.
            (Some(gpu), None) => unsafe { self.call_batch(&[args], gpu) },
            (None, _) => {
                let body = kernel.cpu.expect("a task without a body for its place is refused");
                // SAFETY: the caller's promise. The body works for any lifetime, so it keeps no
                // view.
                body(parameters, unsafe { A::cpu(shape.clone(), &mut args.iter()) })
            }
        }
    }

    fn is_batched(&self) -> bool {
        self.kernel.batched.is_some()
    }

    fn batches_with(&self, other: &dyn RepeatableBody) -> bool {
        (other as &dyn Any).downcast_ref::<Self>().is_some_and(|other| {
            // A `const` kernel may exist at several addresses, so the functions are compared. They
            // too may have several, which only prevents a batch.
            let bodies = self.kernel.batched.zip(other.kernel.batched);
            let compare = || (self.kernel.are_equal)(&self.parameters, &other.parameters);
            bodies.is_some_and(|(own, others)| std::ptr::fn_addr_eq(own, others))
                && self.shape == other.shape
                && std::panic::catch_unwind(std::panic::AssertUnwindSafe(compare)).unwrap_or(false)
        })
    }

    unsafe fn call_batch(&self, tasks: &[&[Arg]], gpu: &mut Gpu<'_>) -> BodyResult {
        let body = self.kernel.batched.expect("only tasks with a batched body are batched");
        let views = |args: &&[Arg]| A::gpu(self.shape.clone(), gpu.device().id(), &mut args.iter());
        let batch: Vec<_> = tasks.iter().map(views).collect();
        body(&self.parameters, gpu, &batch)
    }
}
