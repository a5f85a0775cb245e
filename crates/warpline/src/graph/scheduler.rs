//! The state that a runtime's threads share, and the two steps common to all tasks: routing a ready
//! task, and finishing it.

use std::fmt::Display;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::sync::{Arc, OnceLock};
use std::task::{Wake, Waker};
use std::thread;

use crossbeam_utils::CachePadded;
use parking_lot::Mutex;
use warpline_device::{Device, Stream};

use super::acquire::Acquired;
use super::failures::FailureLog;
use super::submit::DependencyState;
use super::task::{FinishedTask, Job, Report, ReturnedRecords, Task, TaskData};
use super::user_code::{RuntimeThread, drop_quietly};
use super::wait::FlushGuard;
use super::window::Window;
use crate::api::Interrupts;
use crate::cluster::Cluster;
use crate::cpu::{WorkerPool, affordable_workers};
use crate::exclusion::Exclusions;
use crate::gpu::{DeviceState, Message};
use crate::nested::Kin;
use crate::replay::Recordings;
use crate::sync::{AsyncWait, Progress};
use crate::trace::Tracer;
use crate::{Builder, Cause, Devices, Error, Interrupt, Place, Result};

pub(crate) struct Scheduler {
    /// Unique among the process's runtimes. Never 0.
    pub id: u64,
    pub settings: Builder,
    /// This is the submission lock.
    pub dependencies: CachePadded<Mutex<DependencyState>>,
    pub(super) returned_records: CachePadded<ReturnedRecords>,
    pub progress: Progress,
    pub(super) window: Window,
    pub failures: FailureLog,
    pub workers: WorkerPool,
    devices: OnceLock<Vec<DeviceState>>,
    /// How many [`Acquired`](super::Acquired) on the host are active.
    pub(super) active_holders: AtomicUsize,
    pub exclusions: Exclusions,
    pub interrupts: Interrupts,
    pub recordings: Recordings,
    pub tracer: Option<Tracer>,
    /// `None` if this is the only rank.
    pub cluster: Option<Box<Cluster>>,
    /// Whether the last handle was dropped on one of the runtime's own threads.
    is_abandoned: AtomicBool,
}

impl Scheduler {
    pub fn new(mut settings: Builder, cluster: Option<Box<Cluster>>) -> Result<Self> {
        static NEXT_ID: AtomicU64 = AtomicU64::new(1);
        settings.check()?;
        settings.threads = affordable_workers(settings.threads);
        let (named, id) = (settings.devices.open()?, NEXT_ID.fetch_add(1, Relaxed));
        let scheduler = Self {
            id,
            dependencies: Default::default(),
            returned_records: Default::default(),
            progress: Progress::default(),
            window: Window::default(),
            failures: FailureLog::default(),
            workers: WorkerPool::new(settings.threads),
            devices: OnceLock::new(),
            active_holders: AtomicUsize::new(0),
            exclusions: Exclusions::default(),
            interrupts: Interrupts::new(id),
            recordings: Recordings::default(),
            tracer: settings.trace.then(Tracer::new),
            cluster,
            is_abandoned: AtomicBool::new(false),
            settings,
        };
        if let Some(devices) = named {
            scheduler.devices.get_or_init(|| scheduler.take_share(devices));
        }
        Ok(scheduler)
    }

    /// Sends a ready task to the thread that runs it.
    #[inline]
    pub fn route(self: &Arc<Self>, task: Task) {
        match (task.device, &task.job) {
            (Some(device), _) => self.devices()[device].send(Message::Ready(task)),
            (None, Job::Acquire(acquire)) if !acquire.needs_worker => Acquired::on_host(self, task),
            (None, _) => self.workers.push(self, task),
        }
    }

    /// Like [`route`](Self::route), but a worker that calls it runs its latest such task first.
    pub fn route_nearby(self: &Arc<Self>, task: Task) {
        match (task.device, &task.job) {
            (None, Job::Run(_)) => self.workers.push_nearby(self, task),
            _ => self.route(task),
        }
    }

    /// Ends a task that ran, failed or was skipped, and passes on the successors that are now
    /// ready. The caller then passes the result to [`count_out`](Self::count_out), alone or in a
    /// batch.
    #[inline]
    pub fn finish(&self, task: Task, mut ready: impl FnMut(Task)) -> FinishedTask {
        if task.has_kin | task.has_locks {
            self.finish_with_parents(task, &mut ready)
        } else {
            self.finish_alone(task, ready)
        }
    }

    /// Also releases the task's locks, and finishes the ancestors that waited only for it.
    #[cold]
    fn finish_with_parents(&self, mut task: Task, ready: &mut dyn FnMut(Task)) -> FinishedTask {
        loop {
            self.exclusions.release(&mut task, ready);
            let family = Kin::leave(&mut task);
            let finished = self.finish_alone(task, &mut *ready);
            let Some(parent) = family.and_then(|family| family.child_finished()) else {
                return finished;
            };
            self.count_out([finished]);
            task = parent;
        }
    }

    #[inline(always)]
    fn finish_alone(&self, mut task: Task, ready: impl FnMut(Task)) -> FinishedTask {
        match &task.job {
            Job::Done => {}
            Job::Run(body) if body.is_used_up() => std::mem::forget(std::mem::take(&mut task.job)),
            Job::Run(body) if body.as_repeatable().is_some_and(|it| it.may_linger()) => {}
            Job::Run(_) => drop_quietly(std::mem::take(&mut task.job)),
            _ => {
                if let Job::Capture(spec) = std::mem::take(&mut task.job) {
                    spec.answer(task.failure.clone());
                }
            }
        }
        let scope = task.scope.take();
        if let Some(failure) = task.failure.take() {
            if task.report == Report::AtWait {
                self.failures.log(&failure);
                scope.iter().for_each(|scope| scope.failures.log(&failure));
            }
            if task.is_distributed {
                self.cluster().fail(failure);
            }
        }
        task.announce_finish(ready);
        if let Some(scope) = scope {
            scope.progress.finish(1);
        }
        task.into()
    }

    /// Returns records to the pool, and lets waits see that their tasks have finished.
    pub fn count_out(
        &self,
        finished: impl IntoIterator<Item = FinishedTask, IntoIter: ExactSizeIterator>,
    ) {
        let finished = finished.into_iter();
        let count = finished.len() as u64;
        self.returned_records.extend(finished);
        self.progress.finish(count);
    }

    /// Fails a task that is about to be staged if its interrupt has been raised, if a sibling has
    /// failed, or if it is on owned data and the program has been aborted.
    #[inline(always)]
    pub fn fail_if_stopped(&self, task: &mut TaskData) {
        if task.is_distributed {
            self.cluster().fail_if_aborted(task);
        }
        if task.has_kin {
            Kin::share_failure(task);
        }
        if task.is_interruptible && task.interrupt.as_ref().is_some_and(Interrupt::is_raised) {
            task.fail(Cause::Interrupted);
        }
    }

    /// Whether all the runtime's threads and all active holders of acquired data were idle a moment
    /// ago. A launcher whose tasks all lack memory counts as idle.
    pub fn is_at_rest(&self) -> bool {
        // Work passes from launchers to other threads and back, so devices are checked twice.
        let devices_rest = || self.devices().iter().all(DeviceState::is_at_rest);
        devices_rest()
            && self.workers.are_idle()
            && self.active_holders.load(Acquire) == 0
            && devices_rest()
    }

    /// Whether a body or a host access may have been running a moment ago. Waiting for a GPU, a copy
    /// or another rank does not count.
    pub(super) fn may_run_bodies(&self) -> bool {
        !self.workers.are_idle()
            || self.active_holders.load(Acquire) > 0
            || self.known_devices().iter().any(DeviceState::may_run_bodies)
    }

    pub fn cluster(&self) -> &Cluster {
        self.cluster.as_ref().expect("only a runtime of several ranks has owned data")
    }

    /// Aborts the program on all ranks, if there are several.
    pub fn abort(&self, cause: impl Display) {
        self.cluster.iter().for_each(|cluster| cluster.abort(&cause));
    }
}

/// The devices.
impl Scheduler {
    /// If none were named, the first call looks for GPUs.
    pub fn devices(&self) -> &[DeviceState] {
        self.devices.get_or_init(|| self.take_share(Device::all_cuda().unwrap_or_default()))
    }

    /// The devices, without looking for any.
    pub fn known_devices(&self) -> &[DeviceState] {
        self.devices.get().map_or(&[], Vec::as_slice)
    }

    /// Of the machine's devices, those that this rank uses.
    fn take_share(&self, devices: Vec<Device>) -> Vec<DeviceState> {
        let (devices, sharers) = self.settings.share_of(devices);
        devices
            .into_iter()
            .map(|device| DeviceState::new(self.id, device, sharers, &self.settings))
            .collect()
    }

    /// Returns a device, starting its threads if necessary. Call before giving it work, while a
    /// failure can still refuse that work.
    #[inline]
    pub fn start_device(self: &Arc<Self>, index: usize) -> Result<&DeviceState> {
        let (devices, place) = (self.devices(), Place::Device(index));
        let device = devices
            .get(index)
            .ok_or_else(|| Error::NoSuchPlace { place, devices: devices.len() })?;
        device.start_threads(self, index).map(|()| device)
    }

    /// Whether work without an explicit place may go to a device. A device that the user named
    /// always qualifies, and reports its own errors. A detected one must first start its threads
    /// and open its context.
    #[inline]
    pub fn can_start(self: &Arc<Self>, index: usize) -> bool {
        let start = || self.start_device(index).is_ok_and(|state| state.device.memory().is_ok());
        let is_named = !matches!(self.settings.devices, Devices::Auto);
        self.devices()
            .get(index)
            .is_some_and(|state| is_named || *state.has_started.get_or_init(start))
    }

    pub fn default_device(self: &Arc<Self>) -> Option<usize> {
        (0..self.devices().len()).find(|&index| self.can_start(index))
    }

    /// The index of the stream's device, which this starts.
    pub fn device_of(self: &Arc<Self>, stream: &Stream) -> Result<usize> {
        let has_stream = |state: &DeviceState| state.device.id() == stream.device().id();
        let index = self.devices().iter().position(has_stream).ok_or(Error::ForeignStream)?;
        self.start_device(index).map(|_| index)
    }
}

/// Shutdown.
impl Scheduler {
    /// Call when the user's last handle has been dropped.
    pub fn end(self: &Arc<Self>) {
        if RuntimeThread::is(self.id) {
            self.cluster.iter().for_each(|cluster| cluster.end_program());
            return Arc::new(Abandoned { _flush: self.flush(), scheduler: self.clone() }).wake();
        }
        if thread::panicking() {
            self.abort("its program panicked");
        }
        self.shut_down();
    }

    /// Called by the first worker when it has been told to stop.
    pub fn shut_down_if_abandoned(self: &Arc<Self>) {
        if self.is_abandoned.load(Acquire) {
            self.shut_down();
        }
    }

    /// Waits for every task, and then for every thread.
    fn shut_down(self: &Arc<Self>) {
        let _flush = self.flush();
        self.cluster.iter().for_each(|cluster| cluster.end_program());
        self.progress.wait_for_all();
        self.cluster.iter().for_each(|cluster| cluster.close());
        self.known_devices().iter().for_each(DeviceState::stop);
        self.workers.stop();
    }
}

/// A runtime whose last handle was dropped by a body or a waker, which cannot wait for itself.
/// Spawning a thread could fail, so the first worker shuts the runtime down once no task is left.
struct Abandoned {
    scheduler: Arc<Scheduler>,
    _flush: FlushGuard,
}

impl Wake for Abandoned {
    fn wake(self: Arc<Self>) {
        let mut wait = AsyncWait::new(&self.scheduler.progress);
        if wait.poll_all(&Waker::from(self.clone())).is_pending() {
            // Dropping `wait` would unregister the waker.
            return std::mem::forget(wait);
        }
        self.scheduler.is_abandoned.store(true, Release);
        self.scheduler.workers.sleep.stop();
    }
}
