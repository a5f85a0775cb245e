//! The CPU side: worker threads, and tasks that the user's own thread runs.

mod caller;
mod queues;
mod stage;

use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use crossbeam_deque::Worker as Deque;
use parking_lot::Mutex;

use crate::engine::Engine;
use crate::sync::Sleep;
use crate::task::{Inside, Job, Task};
use crate::trace::Label;
use queues::Queues;

/// How long a worker looks for a task before it sleeps: about what waking it again would cost.
const SEARCH_TIME: Duration = Duration::from_micros(50);

/// Bodies get the stack that a main thread usually has.
const STACK_BYTES: usize = 8 << 20;

pub(crate) struct Workers {
    queues: Queues,
    sleep: Sleep,
    unborn: Mutex<Vec<Deque<Task>>>,
    threads: Mutex<Vec<JoinHandle<()>>>,
}

impl Workers {
    pub fn new(count: usize) -> Self {
        let (queues, deques) = Queues::new(count);
        Self {
            queues,
            sleep: Sleep::new(count),
            unborn: Mutex::new(deques),
            threads: Mutex::default(),
        }
    }

    pub fn push(&self, engine: &Arc<Engine>, task: Task) {
        self.queues.push(task, None);
        self.notify(engine);
    }

    /// Whether no task is running or ready, as of a moment ago.
    pub fn are_idle(&self) -> bool {
        let threads = self.threads.lock();
        !self.queues.has_work() && self.sleep.idle() == threads.len() + self.unborn.lock().len()
    }

    fn notify(&self, engine: &Arc<Engine>) {
        if !self.sleep.notify() {
            return;
        }
        let mut threads = self.threads.lock();
        let deque = self.unborn.lock().pop().expect("one deque for each worker");
        let worker = Worker { engine: engine.clone(), deque, turn: threads.len() };
        let thread = thread::Builder::new().name("warpline-worker".into()).stack_size(STACK_BYTES);
        match thread.spawn(move || worker.run()) {
            Ok(thread) => threads.push(thread),
            // Fewer workers do the same work.
            Err(error) => assert!(!threads.is_empty(), "no worker thread can be started: {error}"),
        }
    }

    pub fn stop(&self) {
        self.sleep.stop();
        let next = || self.threads.lock().pop();
        while let Some(thread) = next() {
            thread.join().expect("workers contain their bodies' panics");
        }
    }
}

struct Worker {
    engine: Arc<Engine>,
    deque: Deque<Task>,
    /// Whom to steal from first.
    turn: usize,
}

impl Worker {
    fn run(mut self) {
        let _inside = Inside::enter(self.engine.id);
        loop {
            let mut next = self.search();
            let workers = &self.engine.workers;
            if next.is_none() && !workers.sleep.sleep(|| workers.queues.has_work()) {
                return;
            }
            while let Some(task) = next {
                next = self.execute(task);
            }
        }
    }

    fn search(&mut self) -> Option<Task> {
        let workers = &self.engine.workers;
        let mut began = None;
        loop {
            if let Some(task) = workers.queues.pop_own(&self.deque) {
                return Some(task);
            }
            self.turn += 1;
            if let Some(task) = workers.queues.steal(&self.deque, self.turn) {
                // The rest of the batch was nowhere to be seen while it moved.
                if !self.deque.is_empty() {
                    workers.notify(&self.engine);
                }
                return Some(task);
            }
            if began.get_or_insert_with(Instant::now).elapsed() > SEARCH_TIME {
                return None;
            }
            thread::yield_now();
        }
    }

    /// Returns a successor to run next, while its inputs are still in the cache.
    fn execute(&self, task: Task) -> Option<Task> {
        let (engine, workers) = (&self.engine, &self.engine.workers);
        let mut task = engine.stage_on_host(task)?;
        if task.failure.is_none()
            && let Job::Run(body) = std::mem::take(&mut task.job)
        {
            // SAFETY: the task is ready, and staged on the host.
            let run = || unsafe { body.run(&task.args, None) };
            engine
                .span_on_worker(|| Label::of(&task), run)
                .unwrap_or_else(|cause| task.fail(cause));
        }
        task.poison_outputs();

        let queue = |task| {
            workers.queues.push(task, Some(&self.deque));
            workers.notify(engine);
        };
        let mut next: Option<Task> = None;
        engine.finish(task, |ready| match (ready.device, &ready.job) {
            (None, Job::Run(_)) if ready.priority == 0 => {
                next.replace(ready).into_iter().for_each(queue)
            }
            (None, Job::Run(_)) => queue(ready),
            _ => engine.route(ready),
        });
        engine.progress.finish(1);
        if workers.queues.has_urgent() {
            next.take().into_iter().for_each(queue);
        }
        next
    }
}
