//! Running tasks on the CPU.
//!
//! A ready task goes into the [`queues`] of the [`WorkerPool`]. A [`worker`] takes it,
//! [stages](stage()) it, runs its body and finishes it. Large tasks have an [`affinity`] to a worker.
//! Idle workers [`help`] with long kernels, or [sleep](crate::sync::Sleep).

mod address_space;
mod affinity;
mod help;
mod injector;
mod queues;
mod stage;
mod worker;

use std::sync::Arc;
use std::thread::{self, JoinHandle};

use crossbeam_deque::Worker as Deque;
use parking_lot::Mutex;
use warpline_device::DeviceError;

use address_space::Counted;
pub(crate) use address_space::affordable_workers;
pub use address_space::{address_space_left, map_scratch_once};
use affinity::Affinity;
pub(crate) use affinity::{LastUse, is_large};
pub(crate) use help::{with_helpers, workers_here};
use queues::{Item, Queues};
pub(crate) use stage::stage;
use worker::Worker;

use crate::graph::{Scheduler, Task, spawn};
use crate::sync::{Progress, Sleep};

pub(crate) struct WorkerPool {
    queues: Queues,
    pub sleep: Sleep,
    unstarted: Mutex<Vec<Deque<Item>>>,
    threads: Mutex<Vec<JoinHandle<()>>>,
    _planned: Counted,
}

impl WorkerPool {
    pub fn new(count: usize) -> Self {
        let (queues, deques) = Queues::new(count);
        Self {
            queues,
            sleep: Sleep::new(count),
            unstarted: Mutex::new(deques),
            threads: Mutex::default(),
            _planned: Counted::planned_workers(count),
        }
    }

    #[inline]
    pub fn push(&self, scheduler: &Arc<Scheduler>, task: Task) {
        if let Some(affinity) = Affinity::of(&task) {
            self.queues.post(affinity, Item::Task(task));
            self.notify(scheduler);
        } else if self.queues.push(Item::Task(task), None) {
            self.notify(scheduler);
        }
    }

    /// Puts the task in this thread's own deque, if it is one of the workers.
    pub fn push_nearby(&self, scheduler: &Arc<Scheduler>, task: Task) {
        let push = |own: Option<&_>| self.queues.push(Item::Task(task), own);
        if worker::with_own_deque(scheduler.id, push) {
            self.notify(scheduler);
        }
    }

    /// Whether no task is running or ready, as of a moment ago.
    pub fn are_idle(&self) -> bool {
        let threads = self.threads.lock();
        !self.queues.has_work() && self.sleep.idle() == threads.len() + self.unstarted.lock().len()
    }

    pub fn notify(&self, scheduler: &Arc<Scheduler>) {
        // The first worker started with the runtime, so tasks still run if no other can start.
        let _ = self.wake_or_start(scheduler);
    }

    pub fn wake_or_start(&self, scheduler: &Arc<Scheduler>) -> Result<(), DeviceError> {
        if !self.sleep.notify() {
            return Ok(());
        }
        let mut threads = self.threads.lock();
        let deque = self.unstarted.lock().pop().expect("one deque for each worker");
        let (own, index, started) = (scheduler.clone(), threads.len(), Counted::started_worker());
        threads.push(spawn(scheduler.id, "warpline-worker", move || {
            let _started = started;
            Worker::new(own.clone(), deque, index).run();
            if index == 0 {
                own.shut_down_if_abandoned();
            }
        })?);
        Ok(())
    }

    /// Makes the workers take what has been submitted, without waiting for more.
    pub fn end_pause(&self, progress: &Progress) {
        self.queues.injector.end_pause(progress);
    }

    /// Stops the workers and joins them, except for the calling thread.
    pub fn stop(&self) {
        self.sleep.stop();
        let next = || self.threads.lock().pop();
        while let Some(worker) = next() {
            if worker.thread().id() != thread::current().id() {
                worker.join().expect("workers catch their bodies' panics");
            }
        }
    }
}
