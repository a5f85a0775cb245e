//! Handing a task's data to code outside the workers and launchers, like StarPU's `data_acquire`.
//!
//! Host accesses, leases, blocking GPU bodies, transfers to other ranks and bulk uploads all use this job. When
//! its task is ready, a callback gets an [`Acquired`], and the task finishes when that is dropped.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Relaxed, Release};

use crossbeam_channel::{Receiver, Sender};
use warpline_device::{Event, Stream};

use super::scheduler::Scheduler;
use super::task::{FinishedTask, Job, Task, TaskData};
use crate::gpu::{Backoff, DeviceState, Message};
use crate::memory::{Block, Pin};
use crate::{Cause, TaskError, cpu};

/// A job that passes its task to a callback, which must not block.
///
/// | The task is | The callback runs on | And the data |
/// |---|---|---|
/// | on a device | the launcher | is there once the [event](Acquired::event) has fired |
/// | on the host, and needs a worker | a worker | is staged |
/// | otherwise on the host | the thread that made it ready | is not yet [staged](Acquired::stage) |
pub(crate) struct AcquireJob {
    callback: Box<dyn FnOnce(Acquired) + Send>,
    pub(super) needs_worker: bool,
    /// Whether the callback stands for a task's body. If that is skipped, its outputs are poisoned.
    pub is_body: bool,
}

impl AcquireJob {
    pub fn new(callback: impl FnOnce(Acquired) + Send + 'static) -> Self {
        Self { callback: Box::new(callback), needs_worker: false, is_body: false }
    }

    /// For a callback that runs the user's code.
    pub fn on_worker(callback: impl FnOnce(Acquired) + Send + 'static) -> Self {
        Self { needs_worker: true, ..Self::new(callback) }
    }

    pub fn for_body(callback: impl FnOnce(Acquired) + Send + 'static) -> Self {
        Self { is_body: true, ..Self::new(callback) }
    }

    fn take_from(task: &mut TaskData) -> Self {
        match std::mem::take(&mut task.job) {
            Job::Acquire(acquire) => acquire,
            _ => unreachable!("only this job hands a task out"),
        }
    }

    fn call(self, scheduler: &Arc<Scheduler>, state: State) {
        (self.callback)(Acquired { scheduler: scheduler.clone(), state, activity: None });
    }
}

/// A task that outside code has acquired. Conflicting tasks wait until it is dropped.
pub(crate) struct Acquired {
    scheduler: Arc<Scheduler>,
    state: State,
    activity: Option<Activity>,
}

/// Whom an [active](Acquired::active) holder keeps from being at rest.
enum Activity {
    Runtime,
    Device(usize),
}

impl Activity {
    fn counter<'a>(&self, scheduler: &'a Scheduler) -> &'a AtomicUsize {
        match *self {
            Self::Runtime => &scheduler.active_holders,
            Self::Device(device) => &scheduler.devices()[device].active_holders,
        }
    }
}

enum State {
    Host(Task),
    Device(Grant),
    /// A task on a device failed before it could be handed out. The launcher finishes it.
    Refused(TaskError),
    Released,
}

/// A task on a device, halfway through its launch.
pub(crate) struct Grant {
    pub task: Task,
    /// When handed out, it marks when the data is ready. When returned, it marks the holder's last
    /// use.
    pub event: Event,
    pub stream_id: usize,
    pub _pins: Vec<Pin<Block>>,
}

impl Acquired {
    /// Calls the callback of a task on the host.
    #[inline(never)]
    pub fn on_host(scheduler: &Arc<Scheduler>, mut task: Task) {
        AcquireJob::take_from(&mut task).call(scheduler, State::Host(task));
    }

    /// Calls the callback of a task on a device.
    pub fn on_device(scheduler: &Arc<Scheduler>, mut grant: Grant) {
        AcquireJob::take_from(&mut grant.task).call(scheduler, State::Device(grant));
    }

    /// Calls the callback of a task on a device that has failed, which stays with the launcher.
    pub fn refuse(scheduler: &Arc<Scheduler>, task: &mut TaskData, failure: TaskError) {
        AcquireJob::take_from(task).call(scheduler, State::Refused(failure));
    }

    pub fn scheduler(&self) -> &Arc<Scheduler> {
        &self.scheduler
    }

    /// Says that the holder will release the task without help from any other task. Tasks that lack memory
    /// then wait for that rather than fail: all of them, or those of the device whose blocks it pins.
    pub fn active(mut self) -> Self {
        self.activity = match &self.state {
            State::Host(_) => Some(Activity::Runtime),
            State::Device(grant) => grant.task.device.map(Activity::Device),
            State::Refused(_) | State::Released => None,
        };
        if let Some(activity) = &self.activity {
            activity.counter(&self.scheduler).fetch_add(1, Relaxed);
        }
        self
    }

    /// Brings the data to the host. If that takes downloads, it returns `None`, and the task goes
    /// to `again` when they have arrived.
    pub fn stage(mut self, again: AcquireJob) -> Option<Self> {
        let State::Host(mut task) = std::mem::replace(&mut self.state, State::Released) else {
            unreachable!("a launcher has staged what it hands out")
        };
        task.job = Job::Acquire(again);
        let mut task = cpu::stage(&self.scheduler, task, None)?;
        task.job = Job::Done;
        self.state = State::Host(task);
        Some(self)
    }

    /// Check this before calling [`task`](Self::task), which panics for a task that failed on a
    /// device.
    pub fn failure(&self) -> Option<&TaskError> {
        if let State::Refused(failure) = &self.state {
            Some(failure)
        } else {
            self.task().failure.as_ref()
        }
    }

    pub fn task(&self) -> &TaskData {
        match &self.state {
            State::Host(task) | State::Device(Grant { task, .. }) => task,
            _ => unreachable!("the task was refused"),
        }
    }

    fn task_mut(&mut self) -> &mut TaskData {
        match &mut self.state {
            State::Host(task) | State::Device(Grant { task, .. }) => task,
            _ => unreachable!("the task was refused"),
        }
    }

    /// For a task on a device. See [`Grant::event`].
    pub fn event(&self) -> &Event {
        let State::Device(grant) = &self.state else { unreachable!("the task is on the host") };
        &grant.event
    }

    /// For a task on a device: orders later tasks after all that is queued on `stream` by now.
    pub fn release_after(&self, stream: &Stream) {
        if stream.record(self.event()).is_err() {
            // Without the event, only the host can order what follows. A dead device needs none.
            let _ = stream.synchronize();
        }
    }

    /// Fails the task, unless it has already failed, and poisons what it writes. Returns its
    /// failure.
    pub fn fail(&mut self, cause: Cause) -> TaskError {
        self.task_mut().fail(cause);
        self.task().poison_outputs();
        self.failure().expect("it has just failed").clone()
    }

    /// Like [`fail`](Self::fail), with another task's failure. The earlier of the two failures is
    /// kept.
    pub fn inherit(&mut self, failure: &TaskError) {
        failure.keep_if_earliest(&mut self.task_mut().failure);
        self.task().poison_outputs();
    }

    /// Finishes the task, and calls `then` after its successors have been released, but before a
    /// wait can see that the task has finished.
    pub fn release_and(mut self, then: impl FnOnce()) {
        let finished = self.release();
        then();
        self.scheduler.count_out(finished);
    }

    /// For a task on the host, returns the record that the caller must pass to
    /// [`Scheduler::count_out`].
    fn release(&mut self) -> Option<FinishedTask> {
        let (scheduler, mut finished) = (&self.scheduler, None);
        match std::mem::replace(&mut self.state, State::Released) {
            State::Host(task) => {
                finished = Some(scheduler.finish(task, |ready| scheduler.route(ready)))
            }
            State::Device(grant) => {
                let device = grant.task.device.expect("a grant is on a device");
                scheduler.devices()[device].send(Message::Released(grant));
            }
            State::Refused(_) | State::Released => {}
        }
        if let Some(activity) = self.activity.take() {
            activity.counter(scheduler).fetch_sub(1, Release);
        }
        finished
    }
}

impl Drop for Acquired {
    fn drop(&mut self) {
        if let Some(finished) = self.release() {
            self.scheduler.count_out([finished]);
        }
    }
}

/// Delivers an acquired host task to a thread that blocks for it.
pub(crate) struct AcquireChannel(Sender<Acquired>, Receiver<Acquired>);

impl AcquireChannel {
    pub fn new() -> Self {
        let (sender, receiver) = crossbeam_channel::bounded(1);
        Self(sender, receiver)
    }

    pub fn job(&self) -> Job {
        Job::Acquire(self.acquire())
    }

    fn acquire(&self) -> AcquireJob {
        let sender = self.0.clone();
        AcquireJob::new(move |acquired| drop(sender.send(acquired.active())))
    }

    pub fn wait(&self) -> Acquired {
        self.1.recv().expect("the channel owns a sender")
    }

    /// Staging happens on this thread, so a host access needs no free worker.
    ///
    /// Waking a thread takes longer than a short kernel and its download, so while a device is at work this
    /// spins first.
    pub fn wait_until_staged(&self, scheduler: &Scheduler) -> Acquired {
        if !scheduler.known_devices().iter().all(DeviceState::is_at_rest) {
            Backoff::for_round_trip().spin_until(|| !self.1.is_empty());
        }
        loop {
            if let Some(staged) = self.wait().stage(self.acquire()) {
                return staged;
            }
        }
    }
}
