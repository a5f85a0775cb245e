//! The public runtime: creating it, waiting for it and shutting it down.

use std::fmt;
use std::future::poll_fn;
use std::sync::Arc;

use warpline_device::{Device, Stats};

use super::builder::{Builder, Devices, Place};
use super::interrupt::Interrupt;
use crate::cluster::Cluster;
use crate::graph::{FailureLog, Scheduler, outside_bodies};
use crate::sync::AsyncWait;
use crate::{Error, Graph, Recorder, Result, Trace, Unrecordable, memory};

/// Runs tasks. Clones are the same runtime, and any thread may submit.
///
/// Handles keep their runtime alive. Dropping the last of them all waits for the tasks that are
/// left, and for any other ranks, and ends the runtime's threads.
#[derive(Clone)]
pub struct Runtime(Arc<Lifetime>);

/// Shuts the runtime down when it is dropped. Only the user's handles own this; the runtime's
/// threads own just the scheduler.
struct Lifetime(Arc<Scheduler>);

impl Drop for Lifetime {
    fn drop(&mut self) {
        self.0.end();
    }
}

impl Runtime {
    /// A runtime with a worker for each core and whatever GPUs there are. Touches no GPU.
    pub fn new() -> Result<Self> {
        Self::builder().build()
    }

    /// A builder that starts from the settings of [`new`](Self::new).
    pub fn builder() -> Builder {
        Builder::default()
    }

    /// The result must get no task until it has a worker.
    pub(super) fn without_threads(
        settings: Builder,
        cluster: Option<Box<Cluster>>,
    ) -> Result<Self> {
        Ok(Self(Arc::new(Lifetime(Arc::new(Scheduler::new(settings, cluster)?)))))
    }

    /// The first worker starts with the runtime, since even dropping data may need a worker, and a
    /// drop could not report a failure to start one.
    pub(super) fn with_first_worker(self) -> Result<Self> {
        self.scheduler().workers.wake_or_start(self.scheduler())?;
        Ok(self)
    }

    #[inline]
    pub(crate) fn scheduler(&self) -> &Arc<Scheduler> {
        &self.0.0
    }

    /// Waits until no task is left. Returns the failure of the earliest task that failed or was
    /// skipped, unless a read or a wait had returned it before this call.
    pub fn wait(&self) -> Result<()> {
        let (scheduler, began) = (self.scheduler(), FailureLog::now());
        scheduler.wait_for_all()?;
        scheduler.result_of_wait(began)
    }

    /// [`wait`](Self::wait) as a future. It is ready when a poll finds no task left.
    ///
    /// Like all the runtime's futures, it needs no particular executor and may be dropped at any
    /// time. A failure that it has not returned is kept for a later wait.
    ///
    /// ```
    /// let rt = warpline::Runtime::new()?;
    /// rt.task(()).name("doomed").cpu(|()| Err("no".into())).submit()?;
    /// drop(rt.wait_async());
    /// let error = pollster::block_on(rt.wait_async()).unwrap_err();
    /// assert_eq!(error.to_string(), "task `doomed` failed: no");
    /// # Ok::<(), warpline::Error>(())
    /// ```
    pub fn wait_async(&self) -> impl Future<Output = Result<()>> + Send + use<> {
        let (scheduler, began) = (self.scheduler().clone(), FailureLog::now());
        let is_recording = scheduler.recordings.has_this_thread();
        async move {
            if is_recording {
                return Err(Unrecordable::Wait.into());
            }
            let (mut wait, _flush) = (AsyncWait::new(&scheduler.progress), scheduler.flush());
            outside_bodies(scheduler.id, poll_fn(|context| wait.poll_all(context.waker()))).await?;
            scheduler.merge_cells();
            scheduler.result_of_wait(began)
        }
    }

    /// Waits for room in the [window](crate::Builder::window), as a submitter would: not at all
    /// unless it is full, and then until a good part of it has finished, however long that takes.
    /// There is always room inside a body, and while a lease is open.
    ///
    /// It reserves nothing, so another submitter may take the room first.
    ///
    /// ```
    /// let rt = warpline::Runtime::builder().window(8).build()?;
    /// let count = rt.data(vec![0]);
    /// pollster::block_on(async {
    ///     for _ in 0..100 {
    ///         rt.room_async().await;
    ///         drop(rt.host_async(count.update(), |count| count[0] += 1));
    ///         assert!(rt.unfinished() <= 8);
    ///     }
    /// });
    /// assert_eq!(count.to_vec()?, [100]);
    /// # Ok::<(), warpline::Error>(())
    /// ```
    pub fn room_async(&self) -> impl Future<Output = ()> + Send + use<> {
        let scheduler = self.scheduler().clone();
        async move { scheduler.window_has_room().await }
    }

    /// The devices, in the order of [`Place::Device`](crate::Place). Under [`Devices::Auto`], the
    /// first call loads the driver to look for them.
    pub fn devices(&self) -> Vec<Device> {
        self.scheduler().devices().iter().map(|state| state.device.clone()).collect()
    }

    /// Whether the devices are [`Devices::Auto`]: a library may then keep small jobs on the CPU.
    pub fn is_auto(&self) -> bool {
        matches!(self.scheduler().settings.devices, Devices::Auto)
    }

    /// Whether there is a device with this index, and work without an explicit place may go to it.
    ///
    /// Under [`Devices::Auto`], the first call for a GPU opens its context, and remembers whether
    /// that worked. It fails if the GPU is full, or another process has exclusive use of it. A
    /// named device is not tried, and reports its failures through its tasks.
    ///
    /// ```
    /// let rt = warpline::Runtime::builder().devices("sim:1".parse()?).build()?;
    /// assert!(rt.can_start(0) && !rt.can_start(1));
    /// # Ok::<(), warpline::Error>(())
    /// ```
    pub fn can_start(&self, device: usize) -> bool {
        self.scheduler().can_start(device)
    }

    /// The first device that [can start](Self::can_start), or else the CPU. Loads go there by
    /// default.
    ///
    /// ```
    /// let rt = warpline::Runtime::builder().devices("cpu".parse()?).build()?;
    /// assert_eq!(rt.default_place(), warpline::Place::Cpu);
    /// # Ok::<(), warpline::Error>(())
    /// ```
    pub fn default_place(&self) -> Place {
        self.scheduler().default_device().map_or(Place::Cpu, Place::Device)
    }

    /// The most CPU bodies that run at once. A limit on address space can make that fewer than were
    /// asked for.
    pub fn threads(&self) -> usize {
        self.scheduler().settings.threads
    }

    /// The budget for data on each device, if one was set.
    pub fn device_memory(&self) -> Option<usize> {
        self.scheduler().settings.device_memory
    }

    /// About how many tasks are submitted and not finished. The runtime's internal tasks count too,
    /// and a busy worker reports finished tasks in groups of up to 64.
    pub fn unfinished(&self) -> u64 {
        self.scheduler().progress.unfinished()
    }

    /// The tasks submitted so far, and the calls made on all devices.
    pub fn stats(&self) -> Stats {
        let devices = self.scheduler().known_devices().iter().map(|state| state.device.stats());
        let mut stats = devices.fold(Stats::default(), |sum, device| sum.plus(&device));
        stats.tasks = self.scheduler().dependencies.lock().submitted;
        stats
    }

    /// Runs `f` so that `interrupt` can stop the tasks that this thread submits in it, and its
    /// loads.
    ///
    /// Once the interrupt is raised, those tasks that have not started fail, and poison what they
    /// write. New ones are refused, and this returns [`Error::Interrupted`] whatever `f` does. Data
    /// that they only read, other threads' tasks and the runtime are unharmed. Replays, uploads,
    /// host accesses and leases are not stopped. Of nested calls, the innermost counts.
    ///
    /// This does not wait: a task can be stopped until it starts, also after the call has returned.
    /// A read or a wait gives its failure like any other, as [`Cause::Interrupted`](crate::Cause).
    ///
    /// ```
    /// use warpline::{Error, Interrupt, Runtime};
    ///
    /// let (rt, interrupt) = (Runtime::new()?, Interrupt::new());
    /// let (x, ctrl_c) = (rt.data(vec![1]), interrupt.clone());
    /// std::thread::spawn(move || ctrl_c.raise());
    /// let endless = rt.interruptible(&interrupt, || -> Result<(), Error> {
    ///     loop {
    ///         rt.task(x.read()).cpu(|_| ()).submit()?;
    ///     }
    /// });
    /// assert!(matches!(endless, Err(Error::Interrupted)));
    /// assert_eq!(x.to_vec()?, [1]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn interruptible<R, E: From<Error>>(
        &self,
        interrupt: &Interrupt,
        f: impl FnOnce() -> Result<R, E>,
    ) -> Result<R, E> {
        let _open = self.scheduler().interrupts.open(interrupt);
        let result = f();
        if interrupt.is_raised() { Err(Error::Interrupted.into()) } else { result }
    }

    /// Waits until no task is left, and returns what happened since the last call. Failures of
    /// tasks are left for [`wait`](Self::wait) and for reads. Needs [`Builder::trace`].
    ///
    /// ```
    /// let rt = warpline::Runtime::builder().trace(true).build()?;
    /// let x = rt.zeros::<u32>(4)?;
    /// rt.task(x.write()).name("fill").cpu(|x| x.fill(1)).submit()?;
    /// rt.task(x.update()).name("double").cpu(|x| x[0] *= 2).submit()?;
    ///
    /// let (trace, mut json, mut dot) = (rt.take_trace()?, Vec::new(), Vec::new());
    /// trace.write_perfetto(&mut json)?;
    /// trace.write_dot(&mut dot)?;
    /// assert!(String::from_utf8(json)?.contains(r#""name":"double""#));
    /// assert!(String::from_utf8(dot)?.contains("1 -> 2"));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn take_trace(&self) -> Result<Trace> {
        let scheduler = self.scheduler();
        let off = Error::Setting { setting: "tracing", expected: "switched on in the builder" };
        let tracer = scheduler.tracer.as_ref().ok_or(off)?;
        scheduler.wait_for_all()?;
        let devices = scheduler.known_devices().iter();
        Ok(Trace::take(tracer, devices.map(|state| (&state.device, state.timer.as_deref()))))
    }

    /// Gives idle device memory and spare pinned memory back to the driver, and returns the bytes.
    ///
    /// Idle memory is that of dropped data, of stale copies, and of copies of data that the host
    /// also has and that no unfinished task uses. Nothing is downloaded: data that only a device
    /// has stays there, and so does the data of a [`Graph`](crate::Graph), or of a
    /// [`Collection`](crate::Collection) that a task on the device has used. The
    /// [workspaces](crate::Gpu::workspace) of idle streams go back too.
    ///
    /// Memory is freed in the chunks that it was allocated in, of about 2 MiB or more, so a chunk
    /// stays while it contains any data.
    ///
    /// This waits for no task and opens no device, but the driver may wait for running kernels
    /// before it frees. Inside a body, it leaves the copies of live data alone.
    ///
    /// ```
    /// use warpline::{Place, Runtime};
    ///
    /// let rt = Runtime::builder().devices("sim:1".parse()?).build()?;
    /// let x = rt.zeros::<u8>(4 << 20)?;
    /// rt.task(x.write()).place(Place::Device(0)).cpu(|x| x.fill(7)).submit()?;
    /// rt.wait()?;
    /// assert_eq!(rt.trim(), 0); // the only copy
    /// rt.host(x.read(), |_| ())?;
    /// assert_eq!(rt.trim(), 4 << 20);
    /// # Ok::<(), warpline::Error>(())
    /// ```
    pub fn trim(&self) -> usize {
        memory::trim(self.scheduler())
    }

    /// The same as [`trim`](Self::trim) for the device memory of dropped data alone, on each device
    /// that has more than `most` bytes of it. Otherwise it costs next to nothing, so a library may
    /// call it after every job.
    ///
    /// ```
    /// let rt = warpline::Runtime::builder().devices("sim:1".parse()?).build()?;
    /// let x = rt.zeros::<u8>(4 << 20)?;
    /// rt.task(x.write()).place(warpline::Place::Device(0)).cpu(|x| x.fill(7)).submit()?;
    /// rt.wait()?;
    /// assert_eq!(rt.release_spare(0), 0);
    /// drop(x);
    /// assert_eq!([8 << 20, 1 << 20].map(|most| rt.release_spare(most)), [0, 4 << 20]);
    /// # Ok::<(), warpline::Error>(())
    /// ```
    pub fn release_spare(&self, most: usize) -> usize {
        memory::release_spare(self.scheduler(), most)
    }

    /// Records the tasks that `f` submits from this thread, without running them.
    ///
    /// These are the tasks begun with the [`Recorder`], and all tasks that have a
    /// [`Kernel`](crate::Kernel), so a call into a library can be recorded too. Anything else is
    /// refused as [`Unrecordable`]. What is to change between replays must be data: closures and
    /// parameters stay as they are.
    ///
    /// If a task is for a device, this then waits for the earlier tasks that write its data, and
    /// allocates device memory for that data for the life of the graph. It fails if there is not
    /// enough.
    ///
    /// ```
    /// let rt = warpline::Runtime::new()?;
    /// let (step, total) = (rt.data(vec![1]), rt.data(vec![0]));
    /// let graph = rt.record(|recorder| {
    ///     recorder.task((step.read(), total.update())).cpu(|(s, total)| total[0] += s[0]).submit()
    /// })?;
    ///
    /// graph.replay();
    /// rt.host(step.write(), |step| step[0] = 10)?;
    /// graph.replay();
    /// assert_eq!(total.to_vec()?, [11]);
    /// # Ok::<(), warpline::Error>(())
    /// ```
    pub fn record<E: From<Error>>(
        &self,
        f: impl FnOnce(&Recorder<'_>) -> Result<(), E>,
    ) -> Result<Graph, E> {
        let recorder = Recorder::begin(self)?;
        f(&recorder)?;
        Ok(recorder.finish()?)
    }

    /// Whether this thread is inside [`record`](Self::record).
    #[inline]
    pub fn is_recording(&self) -> bool {
        self.scheduler().recordings.has_this_thread()
    }
}

impl fmt::Debug for Runtime {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Runtime").field(&self.scheduler().settings).finish()
    }
}
