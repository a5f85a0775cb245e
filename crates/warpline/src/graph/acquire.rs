//! Handing a task's data to code outside the workers and launchers, like StarPU's `data_acquire`.
//!
//! Host accesses, leases, transfers to other ranks and bulk uploads all use this job. When its task is
//! ready, a callback gets an [`Acquired`], and the task finishes when that is dropped.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Relaxed, Release};

use crossbeam_channel::{Receiver, Sender};
use warpline_device::Event;

use super::scheduler::Scheduler;
use super::task::{FinishedTask, Job, Task, TaskData};
use crate::gpu::Message;
use crate::memory::{Block, Pin};
use crate::{Cause, TaskError, cpu};

/// The job. Its callback must not block.
///
/// | The task is | The callback runs on | And the data |
/// |---|---|---|
/// | on a device | the launcher | is there once the [event](Acquired::event) has fired |
/// | on the host, and needs a worker | a worker | is staged |
/// | otherwise on the host | the thread that made it ready | is yet to be [staged](Acquired::stage) |
pub(crate) struct AcquireJob {
    callback: Box<dyn FnOnce(Acquired) + Send>,
    pub(super) needs_worker: bool,
}

impl AcquireJob {
    pub fn new(callback: impl FnOnce(Acquired) + Send + 'static) -> Self {
        Self { callback: Box::new(callback), needs_worker: false }
    }

    /// For a callback that runs the user's code.
    pub fn on_worker(callback: impl FnOnce(Acquired) + Send + 'static) -> Self {
        Self { needs_worker: true, ..Self::new(callback) }
    }

    fn take_from(task: &mut TaskData) -> Self {
        match std::mem::take(&mut task.job) {
            Job::Acquire(acquire) => acquire,
            _ => unreachable!("only this job hands a task out"),
        }
    }

    fn call(self, scheduler: &Arc<Scheduler>, held: Held) {
        (self.callback)(Acquired { scheduler: scheduler.clone(), held, activity: None });
    }
}

/// A task that outside code holds. Conflicting tasks wait until it is dropped.
pub(crate) struct Acquired {
    scheduler: Arc<Scheduler>,
    held: Held,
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

enum Held {
    Host(Task),
    Device(Grant),
    /// A task on a device failed before it could be handed out. The launcher finishes it.
    Refused(TaskError),
    Released,
}

/// A task on a device, halfway through its launch.
pub(crate) struct Grant {
    pub task: Task,
    /// Going out, the point at which the data is ready; coming back, the holder's last use of it.
    pub event: Event,
    pub stream_id: usize,
    pub _pins: Vec<Pin<Block>>,
}

impl Acquired {
    /// Calls the callback of a task on the host.
    #[inline(never)]
    pub fn on_host(scheduler: &Arc<Scheduler>, mut task: Task) {
        AcquireJob::take_from(&mut task).call(scheduler, Held::Host(task));
    }

    /// Calls the callback of a task on a device.
    pub fn on_device(scheduler: &Arc<Scheduler>, mut grant: Grant) {
        AcquireJob::take_from(&mut grant.task).call(scheduler, Held::Device(grant));
    }

    /// Calls the callback of a task on a device that has failed, and keeps the task.
    pub fn refuse(scheduler: &Arc<Scheduler>, task: &mut TaskData, failure: TaskError) {
        AcquireJob::take_from(task).call(scheduler, Held::Refused(failure));
    }

    pub fn scheduler(&self) -> &Arc<Scheduler> {
        &self.scheduler
    }

    /// Says that the holder will release the task without help from any other task. Tasks that lack memory
    /// then wait for that rather than fail: all of them, or those of the device whose blocks it pins.
    pub fn active(mut self) -> Self {
        self.activity = match &self.held {
            Held::Host(_) => Some(Activity::Runtime),
            Held::Device(grant) => grant.task.device.map(Activity::Device),
            Held::Refused(_) | Held::Released => None,
        };
        if let Some(activity) = &self.activity {
            activity.counter(&self.scheduler).fetch_add(1, Relaxed);
        }
        self
    }

    /// Brings the data to the host. If that takes downloads, it returns `None`, and the task goes to
    /// `again` when they have arrived.
    pub fn stage(mut self, again: AcquireJob) -> Option<Self> {
        let Held::Host(mut task) = std::mem::replace(&mut self.held, Held::Released) else {
            unreachable!("a launcher has staged what it hands out")
        };
        task.job = Job::Acquire(again);
        let mut task = cpu::stage(&self.scheduler, task, None)?;
        task.job = Job::Done;
        self.held = Held::Host(task);
        Some(self)
    }

    /// Look at this first: a task that has failed on a device is not there.
    pub fn failure(&self) -> Option<&TaskError> {
        if let Held::Refused(failure) = &self.held {
            Some(failure)
        } else {
            self.task().failure.as_ref()
        }
    }

    pub fn task(&self) -> &TaskData {
        match &self.held {
            Held::Host(task) | Held::Device(Grant { task, .. }) => task,
            _ => unreachable!("the task was refused"),
        }
    }

    fn task_mut(&mut self) -> &mut TaskData {
        match &mut self.held {
            Held::Host(task) | Held::Device(Grant { task, .. }) => task,
            _ => unreachable!("the task was refused"),
        }
    }

    /// For a task on a device. See [`Grant::event`].
    pub fn event(&self) -> &Event {
        let Held::Device(grant) = &self.held else { unreachable!("the task is on the host") };
        &grant.event
    }

    /// Fails the task, unless it has failed, and poisons what it writes. Returns its failure.
    pub fn fail(&mut self, cause: Cause) -> TaskError {
        self.task_mut().fail(cause);
        self.task().poison_outputs();
        self.failure().expect("it has just failed").clone()
    }

    /// The same with another task's failure, unless its own is earlier.
    pub fn inherit(&mut self, failure: &TaskError) {
        failure.keep_if_earliest(&mut self.task_mut().failure);
        self.task().poison_outputs();
    }

    /// Drops it, and calls `then` after its successors have been let go, but before a wait can see that the
    /// task has finished.
    pub fn release_and(mut self, then: impl FnOnce()) {
        let finished = self.release();
        then();
        self.scheduler.count_out(finished);
    }

    /// Returns a task on the host, which is yet to be counted out.
    fn release(&mut self) -> Option<FinishedTask> {
        let (scheduler, mut finished) = (&self.scheduler, None);
        match std::mem::replace(&mut self.held, Held::Released) {
            Held::Host(task) => {
                finished = Some(scheduler.finish(task, |ready| scheduler.route(ready)))
            }
            Held::Device(grant) => {
                let device = grant.task.device.expect("a grant is on a device");
                scheduler.devices()[device].send(Message::Released(grant));
            }
            Held::Refused(_) | Held::Released => {}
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

/// Brings a task on the host to a thread that blocks for it.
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
        self.1.recv().expect("it keeps a sender")
    }

    /// Staging happens on this thread, so a host access needs no free worker.
    pub fn wait_until_staged(&self) -> Acquired {
        loop {
            if let Some(staged) = self.wait().stage(self.acquire()) {
                return staged;
            }
        }
    }
}
