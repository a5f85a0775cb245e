//! Describing a task, and submitting it.

use std::borrow::Cow;
use std::marker::PhantomData;
use std::sync::Arc;

use super::{Body, Job, Outcome};
use crate::access::{Access, Claims};
use crate::dependencies::Request;
use crate::engine::Engine;
use crate::scope::Tally;
use crate::{BodyError, Error, Gpu, Place, Result};

/// A task that is being described. [`Runtime::task`](crate::Runtime::task) and
/// [`Scope::task`](crate::Scope::task) make one; its bodies may borrow for `'body`.
///
/// With both bodies and no place, a task runs on the runtime's first device if there is one.
///
/// ```
/// use warpline::{Place, Runtime};
///
/// let rt = Runtime::new()?;
/// let text = rt.data(b"42".to_vec());
/// let number = rt.zeros::<u64>(1)?;
/// rt.task((text.read(), number.write()))
///     .name("parse")
///     .priority(1)
///     .place(Place::Cpu)
///     .cpu(|(text, number)| {
///         number[0] = std::str::from_utf8(text)?.parse()?;
///         Ok(())
///     })
///     .submit()?;
/// assert_eq!(number.to_vec()?, [42]);
/// # Ok::<(), warpline::Error>(())
/// ```
#[must_use = "a task does nothing until it is submitted"]
pub struct TaskBuilder<'a, 'body, A, C = Absent, G = Absent> {
    about: About<'a>,
    accesses: A,
    cpu: C,
    gpu: G,
    body: PhantomData<&'body mut &'body ()>,
}

struct About<'a> {
    engine: &'a Arc<Engine>,
    scope: Option<&'a Arc<Tally>>,
    name: Cow<'static, str>,
    priority: i32,
    place: Option<Place>,
}

impl<'a, A> TaskBuilder<'a, '_, A> {
    /// # Safety
    ///
    /// Unless `'body` is `'static`, it lasts until all tasks that `scope` counts have finished.
    pub(crate) unsafe fn new(
        engine: &'a Arc<Engine>,
        scope: Option<&'a Arc<Tally>>,
        accesses: A,
    ) -> Self {
        let about = About { engine, scope, name: "unnamed".into(), priority: 0, place: None };
        Self { about, accesses, cpu: Absent, gpu: Absent, body: PhantomData }
    }
}

impl<'a, 'body, A: Access, C, G> TaskBuilder<'a, 'body, A, C, G> {
    /// The name by which errors know the task.
    pub fn name(mut self, name: impl Into<Cow<'static, str>>) -> Self {
        self.about.name = name.into();
        self
    }

    /// Of the tasks that are ready, those of higher priority start first. The default is 0. On a
    /// GPU, priority 1 also means a high-priority stream, and all above it share another.
    pub fn priority(mut self, priority: i32) -> Self {
        self.about.priority = priority;
        self
    }

    /// Where the task must run.
    pub fn place(mut self, place: Place) -> Self {
        self.about.place = Some(place);
        self
    }

    /// The body for a CPU, which is also the kernel on a simulated device. It gets slices for
    /// vectors and [`RegionRef`](crate::RegionRef) or [`RegionMut`](crate::RegionMut) for regions.
    pub fn cpu<F, R>(self, body: F) -> TaskBuilder<'a, 'body, A, OnCpu<F>, G>
    where
        F: for<'v> FnOnce(A::Cpu<'v>) -> R + Send + 'body,
        R: Outcome,
    {
        let Self { about, accesses, gpu, .. } = self;
        TaskBuilder { about, accesses, cpu: OnCpu(body), gpu, body: PhantomData }
    }

    /// The body for a GPU. It runs on the host and queues work on the stream that it is given; it
    /// should not block, since the device's other tasks are launched by the same thread.
    pub fn gpu<F>(self, body: F) -> TaskBuilder<'a, 'body, A, C, OnGpu<F>>
    where
        F: for<'v> FnOnce(&mut Gpu<'_>, A::Gpu<'v>) -> Result<(), BodyError> + Send + 'body,
    {
        let Self { about, accesses, cpu, .. } = self;
        TaskBuilder { about, accesses, cpu, gpu: OnGpu(body), body: PhantomData }
    }

    /// Hands the task to the runtime. This waits only if the window is full.
    ///
    /// An error means that the task was refused and nothing has changed. A failure of the task
    /// itself comes back from a later read or wait.
    pub fn submit(self) -> Result<()>
    where
        C: Slot<A>,
        G: Slot<A>,
    {
        let Self { about, accesses, cpu, gpu, .. } = self;
        let (device, on_gpu) = about.choose(C::PRESENT, G::PRESENT)?;
        let mut claims = Claims::new();
        let shape = accesses.declare(&mut claims);
        // SAFETY: the bodies borrow for `'body`, which `new` was promised to be long enough.
        let body = unsafe { if on_gpu { gpu.erase(shape) } else { cpu.erase(shape) } };
        let About { engine, scope, name, priority, .. } = about;
        let request =
            Request { name, priority, device, scope, job: body.map_or(Job::Done, Job::Run) };
        engine.submit(&claims, request)
    }
}

impl About<'_> {
    /// The task's device, and whether its GPU body is the one to run.
    fn choose(&self, has_cpu: bool, has_gpu: bool) -> Result<(Option<usize>, bool)> {
        let place = match self.place {
            Some(place) => place,
            None if has_gpu && !self.engine.ports().is_empty() => Place::Device(0),
            None => Place::Cpu,
        };
        let (device, on_gpu) = match place {
            Place::Cpu => (None, false),
            Place::Device(index) => {
                (Some(index), self.engine.port(index)?.device.as_sim().is_none())
            }
        };
        if if on_gpu { has_gpu } else { has_cpu } {
            Ok((device, on_gpu))
        } else {
            Err(Error::NoBody { task: self.name.to_string(), place })
        }
    }
}

pub struct Absent;
pub struct OnCpu<F>(F);
pub struct OnGpu<F>(F);

/// One of a builder's two places for a body.
pub trait Slot<A: Access> {
    const PRESENT: bool = true;

    /// # Safety
    ///
    /// As for `Body::new`.
    unsafe fn erase(self, shape: A::Shape) -> Option<Body>;
}

impl<A: Access> Slot<A> for Absent {
    const PRESENT: bool = false;

    unsafe fn erase(self, _: A::Shape) -> Option<Body> {
        None
    }
}

impl<A: Access, F: for<'v> FnOnce(A::Cpu<'v>) -> R + Send, R: Outcome> Slot<A> for OnCpu<F> {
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
    unsafe fn erase(self, shape: A::Shape) -> Option<Body> {
        let body = move |args: &[_], gpu: Option<&mut Gpu<'_>>| {
            let gpu = gpu.expect("a GPU body is run by a launcher");
            let views = A::gpu(shape, gpu.stream().device().id(), &mut args.iter());
            self.0(gpu, views)
        };
        // SAFETY: the caller's promise.
        Some(unsafe { Body::new(body) })
    }
}
