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
use crate::replay::{Replay, Sequel, Step};
use crate::sync::Sleep;
use crate::task::{Inside, Job, Task};
use crate::trace::Label;
use queues::{Item, Queues};

/// How long a worker looks for a task before it sleeps: about what waking it again would cost.
const SEARCH_TIME: Duration = Duration::from_micros(50);

/// Bodies get the stack that a main thread usually has.
const STACK_BYTES: usize = 8 << 20;

pub(crate) struct Workers {
    queues: Queues,
    sleep: Sleep,
    unborn: Mutex<Vec<Deque<Item>>>,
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
        self.queues.push(Item::Task(task), None);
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
        let worker =
            Worker { engine: engine.clone(), deque, index: threads.len(), turn: threads.len() };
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
    deque: Deque<Item>,
    index: usize,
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

    fn search(&mut self) -> Option<Item> {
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
    fn execute(&self, item: Item) -> Option<Item> {
        let next = match item {
            Item::Task(task) => self.run_task(task),
            Item::Step(step) => self.run_step(step),
        }?;
        if next.rank().0 == 0 && !self.engine.workers.queues.has_urgent() {
            return Some(next);
        }
        self.queue(next);
        None
    }

    fn queue(&self, item: Item) {
        self.engine.workers.queues.push(item, Some(&self.deque));
        self.engine.workers.notify(&self.engine);
    }

    fn run_task(&self, task: Task) -> Option<Item> {
        let mut task = self.engine.stage_on_host(task, Some(self.index))?;
        match std::mem::take(&mut task.job) {
            Job::Host(job) => {
                job(&self.engine, task);
                return None;
            }
            job if task.failure.is_some() => task.job = job,
            Job::Run(body) => {
                // SAFETY: the task is ready, and staged on the host.
                let run = || unsafe { body.run(&task.args, None) };
                let outcome = self.engine.span_on_worker(|| Label::of(&task), run);
                outcome.unwrap_or_else(|cause| task.fail(cause));
            }
            Job::Replay(Replay::Host(schedule)) => {
                // SAFETY: as above.
                let mut steps = unsafe { schedule.begin(task) }.map(Item::Step);
                let first = steps.next();
                steps.for_each(|step| self.queue(step));
                return first;
            }
            _ => {}
        }
        self.finish(task)
    }

    fn run_step(&self, step: Step) -> Option<Item> {
        self.engine.span_on_worker(|| Label::of_step(&step), || step.run());
        match step.finish(|ready| self.queue(Item::Step(ready))) {
            Sequel::Step(next) => Some(Item::Step(next)),
            Sequel::Finish(task) => self.finish(task),
            Sequel::Nothing => None,
        }
    }

    fn finish(&self, task: Task) -> Option<Item> {
        task.poison_outputs();
        let mut next = None;
        self.engine.finish(task, |ready| match (ready.device, &ready.job) {
            (None, Job::Run(_) | Job::Replay(_)) => {
                next.replace(Item::Task(ready)).into_iter().for_each(|item| self.queue(item))
            }
            _ => self.engine.route(ready),
        });
        self.engine.progress.finish(1);
        next
    }
}
