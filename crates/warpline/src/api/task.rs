//! Describing a task, and submitting it.

use std::borrow::Cow;
use std::marker::PhantomData;
use std::sync::Arc;

use warpline_device::Stream;

use super::access::{Access, Claims};
use super::any::AnyAccess;
use super::builder::Place;
use super::kernel::{Bound, Kernel};
use super::runtime::Runtime;
use super::slot::{
    Absent, Blocking, Closed, DefaultError, Empty, FirstSlot, OnCpu, OnGpu, OnlyCall, Output,
    Recorded, Repeated, Returning, Slot,
};
use super::value::Value;
use crate::cluster::{RunOn, Runs};
use crate::graph::{Bodies, Mode, Report, Request, Scheduler, TaskGroup, WhenFull};
use crate::kernel::Call;
use crate::{BodyError, CudaCall, Error, Gpu, Outcome, Result, cluster};

const UNNAMED: &str = "unnamed";

/// A task that is being described. [`Runtime::task`](crate::Runtime::task) and
/// [`Scope::task`](crate::Scope::task) make one; its bodies may borrow for `'body`.
///
/// With both bodies and no place, a task runs on a device if one can start. Among several devices,
/// it gets the one that has its data, unless another is so much less busy that copying the data is
/// faster.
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
    options: Options<'a>,
    accesses: A,
    cpu: C,
    gpu: G,
    body: PhantomData<&'body mut &'body ()>,
}

struct Options<'a> {
    runtime: &'a Runtime,
    scope: Option<&'a Arc<TaskGroup>>,
    name: Option<Cow<'static, str>>,
    priority: i32,
    place: Option<Place>,
    run_on: RunOn,
}

impl<'a, A> TaskBuilder<'a, '_, A> {
    /// # Safety
    ///
    /// Unless `'body` is `'static`, it lasts until all tasks that `scope` counts have finished.
    pub(crate) unsafe fn new(
        runtime: &'a Runtime,
        scope: Option<&'a Arc<TaskGroup>>,
        accesses: A,
    ) -> Self {
        let options =
            Options { runtime, scope, name: None, priority: 0, place: None, run_on: RunOn::ByData };
        Self { options, accesses, cpu: Absent, gpu: Absent, body: PhantomData }
    }
}

impl<'a, A> TaskBuilder<'a, 'static, A> {
    pub(crate) fn recorded(self) -> TaskBuilder<'a, 'static, A, Recorded, Recorded> {
        self.with(|_, _| (Recorded, Recorded))
    }
}

impl<'a, 'body> TaskBuilder<'a, 'body, ()> {
    pub(crate) fn runtime(&self) -> &'a Runtime {
        self.options.runtime
    }

    /// The same task with these accesses, and a slot that has all its bodies.
    #[inline(always)]
    pub(crate) fn with_bodies<A, S>(
        self,
        accesses: A,
        bodies: S,
    ) -> TaskBuilder<'a, 'body, A, S, Closed> {
        TaskBuilder { options: self.options, accesses, cpu: bodies, gpu: Closed, body: PhantomData }
    }
}

impl<'a, 'body, A, C, G> TaskBuilder<'a, 'body, A, C, G> {
    fn with<D, H>(self, fill: impl FnOnce(C, G) -> (D, H)) -> TaskBuilder<'a, 'body, A, D, H> {
        let (cpu, gpu) = fill(self.cpu, self.gpu);
        TaskBuilder { options: self.options, accesses: self.accesses, cpu, gpu, body: PhantomData }
    }

    /// The task's name in errors and traces.
    pub fn name(mut self, name: impl Into<Cow<'static, str>>) -> Self {
        self.options.name = Some(name.into());
        self
    }

    /// Of the tasks that are ready, those of higher priority start first. The default is 0. On a
    /// GPU, priority 1 also means a high-priority stream, and all higher priorities share a second
    /// one.
    pub fn priority(mut self, priority: i32) -> Self {
        self.options.priority = priority;
        self
    }

    /// Where the task must run.
    pub fn place(mut self, place: Place) -> Self {
        self.options.place = Some(place);
        self
    }

    /// The [rank](crate::cluster) that must run the task, whoever owns its data.
    pub fn on_rank(mut self, rank: usize) -> Self {
        self.options.run_on = RunOn::One(rank);
        self
    }
}

impl<'a, 'body, A: Access, G> TaskBuilder<'a, 'body, A, Absent, G> {
    /// The body for a CPU, which is also the kernel on a simulated device. It gets slices for
    /// vectors and [`RegionRef`](crate::RegionRef) or [`RegionMut`](crate::RegionMut) for regions.
    ///
    /// It returns `()`, or `Result<(), E>` with any error. Tasks that it submits on this task's data
    /// are *children*: they come after the body, and before whatever follows this task.
    pub fn cpu<F, R>(
        self,
        body: F,
    ) -> TaskBuilder<'a, 'body, A, OnCpu<F, impl DefaultError<BodyError> + use<A, G, F, R>>, G>
    where
        F: for<'v> FnOnce(A::Cpu<'v>) -> R + Send + 'body,
        R: Outcome,
    {
        self.with(|_, gpu| (OnCpu(body, ()), gpu))
    }
}

impl<'a, 'body, A: Access, C> TaskBuilder<'a, 'body, A, C, Absent> {
    /// The body for a GPU. It runs on the host and queues work on the stream that it is given; it
    /// should not block, since the device's other tasks are launched by the same thread.
    pub fn gpu<F, E>(
        self,
        body: F,
    ) -> TaskBuilder<'a, 'body, A, C, OnGpu<F, impl DefaultError<BodyError> + use<A, C, F, E>>>
    where
        F: for<'v> FnOnce(&mut Gpu<'_>, A::Gpu<'v>) -> Result<(), E> + Send + 'body,
        Result<(), E>: Outcome,
    {
        self.with(|cpu, _| (cpu, OnGpu(body, ())))
    }

    /// A GPU body that may block, as on an interpreter's lock or on its own stream, while the device's other
    /// tasks go on being launched.
    ///
    /// A device runs such bodies one at a time, on another thread and stream than its other bodies. The device
    /// is current, and the task ends with the last work that the body queues on the stream. Each costs a few
    /// launches more than a [`gpu`](Self::gpu) body. It cannot be recorded, or have children.
    ///
    /// ```
    /// let rt = warpline::Runtime::new()?;
    /// let x = rt.zeros::<u32>(4)?;
    /// rt.task(x.read()).gpu_blocking(|stream, _x| stream.synchronize()).cpu(|_| ()).submit()?;
    /// rt.wait()?;
    /// # Ok::<(), warpline::Error>(())
    /// ```
    pub fn gpu_blocking<F, E>(
        self,
        body: F,
    ) -> TaskBuilder<'a, 'body, A, C, Blocking<F, impl DefaultError<BodyError> + use<A, C, F, E>>>
    where
        F: for<'v> FnOnce(&Stream, A::Gpu<'v>) -> Result<(), E> + Send + 'body,
        Result<(), E>: Outcome,
    {
        self.with(|cpu, _| (cpu, Blocking(body, ())))
    }
}

impl<'a, 'body, 'r, 'h, C, G: Empty> TaskBuilder<'a, 'body, &'r [AnyAccess<'h>], C, G> {
    /// A GPU body that is one launch. It can be recorded. The task fails if the kernel gets the pointer of a
    /// region that has gaps, and not its pitch.
    ///
    /// # Safety
    ///
    /// As for [`Gpu::launch`].
    pub unsafe fn gpu_call(
        self,
        call: CudaCall,
    ) -> TaskBuilder<'a, 'body, &'r [AnyAccess<'h>], C, OnlyCall> {
        self.with(|cpu, _| (cpu, OnlyCall(call)))
    }
}

impl<'a, 'body, A: Access> TaskBuilder<'a, 'body, A> {
    /// A CPU body that returns a value. Submitting the task gives a [`Value`], which later tasks can
    /// use at once, and which has the task's error if it fails.
    ///
    /// ```
    /// let rt = warpline::Runtime::new()?;
    /// let parse = |text: &'static str| rt.task(()).returning(move |()| text.parse::<u32>()).submit();
    /// let (good, bad) = (parse("42")?, parse("x")?);
    /// assert_eq!(good.take()?, 42);
    /// assert!(bad.take().unwrap_err().to_string().contains("invalid digit"));
    /// # Ok::<(), warpline::Error>(())
    /// ```
    pub fn returning<F, T, E>(
        self,
        body: F,
    ) -> TaskBuilder<
        'a,
        'body,
        A,
        Returning<F, impl DefaultError<BodyError> + use<A, F, T, E>, T>,
        Closed,
    >
    where
        F: for<'v> FnOnce(A::Cpu<'v>) -> Result<T, E> + Send + 'body,
        T: Send + Sync + 'static,
        Result<(), E>: Outcome,
    {
        let value = Value::new(self.options.runtime, None);
        self.with(|_, _| (Returning(OnCpu(body, ()), value), Closed))
    }
}

impl<'a, A: Access, G> TaskBuilder<'a, 'static, A, Recorded, G> {
    /// The CPU body of a [recorded](crate::Recorder::task) task. It runs at each replay.
    pub fn cpu<F, R>(
        self,
        body: F,
    ) -> TaskBuilder<
        'a,
        'static,
        A,
        Repeated<OnCpu<F, impl DefaultError<BodyError> + use<A, G, F, R>>>,
        G,
    >
    where
        F: for<'v> Fn(<A::Kind as Access>::Cpu<'v>) -> R + Send + Sync + 'static,
        R: Outcome,
    {
        self.with(|_, gpu| (Repeated(OnCpu(body, ())), gpu))
    }
}

impl<'a, A: Access, C> TaskBuilder<'a, 'static, A, C, Recorded> {
    /// The GPU body of a [recorded](crate::Recorder::task) task. It runs once for each graph that
    /// has the task, and each replay repeats the work that it queued.
    pub fn gpu<F, E>(
        self,
        body: F,
    ) -> TaskBuilder<
        'a,
        'static,
        A,
        C,
        Repeated<OnGpu<F, impl DefaultError<BodyError> + use<A, C, F, E>>>,
    >
    where
        F: for<'v> Fn(&mut Gpu<'_>, <A::Kind as Access>::Gpu<'v>) -> Result<(), E>,
        F: Send + Sync + 'static,
        Result<(), E>: Outcome,
    {
        self.with(|cpu, _| (cpu, Repeated(OnGpu(body, ()))))
    }
}

impl<'a, 'body, A: Access, E: Empty> TaskBuilder<'a, 'body, A, E, E> {
    /// Takes all bodies from a [`Kernel`].
    pub fn kernel<P: Send + Sync>(
        mut self,
        kernel: &'static Kernel<P, A::Kind>,
        parameters: P,
    ) -> TaskBuilder<'a, 'body, A, Bound<P, A::Kind>, Closed> {
        self.options.name.get_or_insert(kernel.name.into());
        self.with(|_, _| (Bound(kernel, parameters), Closed))
    }
}

impl<A: Access, C: Slot<A> + FirstSlot, G: Slot<A>> TaskBuilder<'_, '_, A, C, G> {
    /// Hands the task to the runtime. This waits only if the window is full.
    ///
    /// An error means that the task was refused and nothing has changed. A failure of the task
    /// itself comes back from a later read or wait.
    pub fn submit(self) -> Result<C::Output> {
        self.submit_with(WhenFull::Wait)
    }

    /// The same as [`submit`](Self::submit), but never waits or runs a task: if the window is full,
    /// the task is refused with [`Error::WindowFull`]. A task on owned data ignores the window
    /// instead, since all ranks must accept the same tasks.
    ///
    /// ```
    /// let rt = warpline::Runtime::builder().window(1).build()?;
    /// let (go, gate) = std::sync::mpsc::channel::<()>();
    /// rt.task(()).cpu(move |()| _ = gate.recv()).try_submit()?;
    /// assert!(matches!(rt.task(()).cpu(|()| ()).try_submit(), Err(warpline::Error::WindowFull)));
    /// drop(go);
    /// # Ok::<(), warpline::Error>(())
    /// ```
    pub fn try_submit(self) -> Result<C::Output> {
        self.submit_with(WhenFull::Refuse)
    }

    #[inline]
    fn submit_with(self, mut when_full: WhenFull) -> Result<C::Output> {
        let (scheduler, mut outputs) = (self.options.runtime.scheduler(), None);
        let result = self.cpu.output();
        let has_gpu_body = self.cpu.runs(true) || self.gpu.runs(true);
        if scheduler.cluster.is_some() || !matches!(self.options.run_on, RunOn::ByData) {
            let mut claims = Claims::for_placement(&self.accesses);
            result.handle().into_iter().for_each(|value| claims.push(value, Mode::Write));
            let runs = self.options.whereabouts().plan_across_ranks(&claims, has_gpu_body)?;
            drop(claims);
            match runs {
                Runs::Elsewhere => return Ok(result),
                Runs::Here(planned) => outputs = planned,
            }
            if outputs.is_some() && when_full == WhenFull::Refuse {
                when_full = WhenFull::Pass;
            }
        }
        let submitted = self.submit_here(&result, when_full, outputs.is_some());
        if let Some(outputs) = outputs {
            outputs.send_to_owners(scheduler, &submitted);
        }
        submitted.map(|_| result)
    }

    /// Returns the task's device.
    #[inline(always)]
    fn submit_here(
        self,
        result: &C::Output,
        when_full: WhenFull,
        is_distributed: bool,
    ) -> Result<Option<usize>> {
        let Self { options, accesses, cpu, gpu, .. } = self;
        let has = |on_gpu| cpu.runs(on_gpu) || gpu.runs(on_gpu);
        let bodies = Bodies { cpu: has(false), gpu: has(true) };
        let (device, on_gpu) = match options.place {
            None | Some(Place::Cpu) if bodies.cpu && !bodies.gpu => (None, false),
            _ => {
                options.whereabouts().choose_place(bodies, &|| Claims::for_placement(&accesses))?
            }
        };
        let Options { runtime, scope, name, priority, .. } = options;
        let scheduler = runtime.scheduler();
        let interrupt = scheduler.interrupts.current()?;
        let (interrupt, mut claims) = (interrupt.as_ref(), Claims::at(device));
        let shape = accesses.declare(&mut claims);
        result.handle().into_iter().for_each(|value| claims.push(value, Mode::Write));
        // SAFETY: the bodies borrow for `'body`, which the caller of `new` promised is long enough.
        let job =
            unsafe { if cpu.runs(on_gpu) { cpu.into_job(shape) } else { gpu.into_job(shape) } };
        let mut request = Request {
            name: name.unwrap_or(Cow::Borrowed(UNNAMED)),
            priority,
            device,
            scope,
            job: job.0,
            report: Report::AtWait,
            is_distributed,
            interrupt,
        };
        scheduler.submit_task(&claims, &mut request, when_full)?;
        // The job has been moved out. Dropping the `Done` that is left would still cost a call.
        std::mem::forget(request.job);
        Ok(device)
    }
}

impl Options<'_> {
    #[inline(always)]
    fn whereabouts(&self) -> Whereabouts<'_> {
        let Self { runtime, place, run_on, .. } = *self;
        let name = self.name.as_deref().unwrap_or(UNNAMED);
        Whereabouts { scheduler: runtime.scheduler(), name, place, run_on }
    }
}

/// What the non-generic parts of a submission need, which are compiled only once. It is a copy, since
/// lending them the builder would keep all of that out of registers.
struct Whereabouts<'a> {
    scheduler: &'a Arc<Scheduler>,
    name: &'a str,
    place: Option<Place>,
    run_on: RunOn,
}

impl Whereabouts<'_> {
    /// The task's device, and whether it runs its GPU body there.
    fn choose_place<'h>(
        &self,
        bodies: Bodies,
        claims: &dyn Fn() -> Claims<'h>,
    ) -> Result<(Option<usize>, bool)> {
        let place = self.place.unwrap_or_else(|| self.scheduler.choose_place(bodies, claims));
        let (device, on_gpu) = match place {
            Place::Cpu => (None, false),
            Place::Device(index) => {
                (Some(index), self.scheduler.start_device(index)?.runs_gpu_bodies)
            }
        };
        if !bodies.has(on_gpu) {
            return Err(Error::NoBody { task: self.name.into(), place });
        }
        Ok((device, on_gpu))
    }

    fn plan_across_ranks(&self, claims: &Claims<'_>, has_gpu_body: bool) -> Result<Runs> {
        // The task's device, if it is known without running placement.
        let device = match self.place {
            Some(Place::Device(index)) => Some(index),
            None if has_gpu_body && self.scheduler.known_devices().len() == 1 => Some(0),
            _ => None,
        };
        let reducers = &claims.reducers;
        cluster::plan_task(self.scheduler, self.name, (claims, reducers), self.run_on, device)
    }
}

impl Runtime {
    /// Begins a task with these [accesses](crate::access).
    pub fn task<A: Access>(&self, accesses: A) -> TaskBuilder<'_, 'static, A> {
        // SAFETY: the bodies are `'static`.
        unsafe { TaskBuilder::new(self, None, accesses) }
    }
}

/// A [`Runtime`] or a [`Recorder`](crate::Recorder), for a function that submits the same tasks to either. Their
/// bodies must be `Fn`.
///
/// ```
/// use warpline::{Data, Submitter};
///
/// fn double(to: &impl Submitter, x: &Data<u32>) -> warpline::Result<()> {
///     to.task(x.update()).cpu(|x| x[0] *= 2).submit()
/// }
///
/// let rt = warpline::Runtime::new()?;
/// let x = rt.data(vec![1]);
/// double(&rt, &x)?;
/// rt.record(|recorder| double(recorder, &x))?.replay();
/// assert_eq!(x.to_vec()?, [4]);
/// # Ok::<(), warpline::Error>(())
/// ```
pub trait Submitter {
    /// The runtime that the tasks are for.
    fn runtime(&self) -> &Runtime;

    /// Begins a task with these [accesses](crate::access).
    fn task<A: Access>(&self, accesses: A) -> TaskBuilder<'_, 'static, A, Recorded, Recorded> {
        self.runtime().task(accesses).recorded()
    }

    /// See [`Runtime::for_each`].
    fn for_each<const D: usize>(&self, call: Call<'_, D>) -> Result<()> {
        self.runtime().for_each(call)
    }
}

impl Submitter for Runtime {
    fn runtime(&self) -> &Runtime {
        self
    }
}
