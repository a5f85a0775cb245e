//! One worker thread: finding tasks, and running them.

use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use crossbeam_deque::Worker as Deque;

use super::queues::Item;
use super::stage::stage;
use crate::graph::{Acquired, FinishedTask, Job, Scheduler, Task};
use crate::replay::{AfterStep, Replay, Step};
use crate::trace;
use crate::trace::{Label, Row};

/// How long a worker looks for a task before it sleeps: about what waking it again would cost.
const SEARCH_TIME: Duration = Duration::from_micros(50);

/// A worker whose loot lasted less than the first of these leaves the others alone for the second,
/// since such a theft costs the victim more than it takes off its hands.
const WORTH_STEALING: Duration = Duration::from_micros(1);

const STEAL_PAUSE: Duration = Duration::from_micros(5);

/// The most workers that one wakes for a batch. One each would wake them slowly, in a chain.
const FAN_OUT: usize = 3;

/// The most finished tasks that a worker counts out together.
const MOST_UNCOUNTED: u64 = 64;

pub(super) struct Worker {
    scheduler: Arc<Scheduler>,
    deque: Deque<Item>,
    index: usize,
    /// Whom to steal from first.
    first_victim: usize,
    /// When this worker last robbed another.
    stole_at: Instant,
    /// Counted out when there are enough of them, or when this worker has no task of its own left.
    uncounted: Vec<FinishedTask>,
    most_uncounted: usize,
    /// Empty, except on the way from the injector to the deque.
    batch: Vec<Item>,
}

impl Worker {
    pub fn new(scheduler: Arc<Scheduler>, deque: Deque<Item>, index: usize) -> Self {
        // All workers together hold back a small share of the window, even if their bodies block.
        let share = scheduler.settings.window / (8 * scheduler.settings.threads as u64);
        let most_uncounted = share.clamp(1, MOST_UNCOUNTED) as usize;
        let (stole_at, uncounted) = (Instant::now(), Vec::with_capacity(most_uncounted));
        Self {
            scheduler,
            deque,
            index,
            first_victim: index,
            stole_at,
            uncounted,
            most_uncounted,
            batch: Vec::new(),
        }
    }

    pub fn run(mut self) {
        loop {
            let own = self.scheduler.workers.queues.pop_own(&self.deque);
            let mut next = own.or_else(|| self.search());
            let workers = &self.scheduler.workers;
            if next.is_none() && !workers.sleep.sleep(|| workers.queues.has_work()) {
                return;
            }
            while let Some(task) = next {
                next = self.execute(task);
            }
        }
    }

    fn count_out(&mut self) {
        if !self.uncounted.is_empty() {
            self.scheduler.count_out(self.uncounted.drain(..));
        }
    }

    #[inline(never)]
    fn search(&mut self) -> Option<Item> {
        self.count_out();
        let began = Instant::now();
        let was_in_vain = began - self.stole_at < WORTH_STEALING;
        let may_steal_at = if was_in_vain { began + STEAL_PAUSE } else { began };
        let mut now = began;
        while now - began < SEARCH_TIME {
            if let Some(task) = self.look_around(now, now >= may_steal_at) {
                let workers = &self.scheduler.workers;
                // One wake-up stands for a whole batch, so whoever leaves some of it tells the next.
                if !self.deque.is_empty() || workers.queues.has_ordinary() {
                    (0..self.deque.len().clamp(1, FAN_OUT))
                        .for_each(|_| workers.notify(&self.scheduler));
                }
                return Some(task);
            }
            thread::yield_now();
            now = Instant::now();
        }
        None
    }

    fn look_around(&mut self, now: Instant, may_steal: bool) -> Option<Item> {
        let (queues, own) = (&self.scheduler.workers.queues, &self.deque);
        if let Some(task) = queues.pop_own(own) {
            return Some(task);
        }
        queues.injector.take(&mut self.batch, now, &self.scheduler.progress);
        let mut batch = self.batch.drain(..);
        if let Some(oldest) = batch.next() {
            // The deque's owner starts from its newest.
            batch.rev().for_each(|task| own.push(task));
            return Some(oldest);
        }
        self.first_victim += 1;
        let stolen = may_steal.then(|| queues.steal(own, self.first_victim)).flatten();
        stolen.inspect(|_| self.stole_at = now).or_else(|| queues.pop_background())
    }

    /// Returns a successor to run next, while its inputs are still in the cache.
    fn execute(&mut self, item: Item) -> Option<Item> {
        let next = match item {
            Item::Task(task) => self.run_task(task),
            Item::Step(step) => self.run_step(step),
        }?;
        if next.queue_key().0 == 0 && !self.scheduler.workers.queues.has_urgent() {
            return Some(next);
        }
        self.queue(next);
        None
    }

    fn queue(&self, item: Item) {
        self.scheduler.workers.queues.push(item, Some(&self.deque));
        self.scheduler.workers.notify(&self.scheduler);
    }

    fn run_task(&mut self, task: Task) -> Option<Item> {
        task.prefetch_next();
        let mut task = stage(&self.scheduler, task, Some(self.index))?;
        let label = self.scheduler.tracer.as_ref().map(|_| Label::of(&task));
        let data = &mut *task;
        match &mut data.job {
            Job::Run(body) if data.failure.is_none() => {
                // SAFETY: the task is ready, and staged on the host.
                let run = || unsafe { body.run(&data.args, None) };
                let result = trace::span(
                    &self.scheduler.tracer,
                    Row::Worker,
                    || label.expect("tracing is on"),
                    run,
                );
                result.unwrap_or_else(|cause| data.fail(cause));
                self.finish(task)
            }
            _ => self.run_other(task),
        }
    }

    #[inline(never)]
    fn run_other(&mut self, mut task: Task) -> Option<Item> {
        match std::mem::take(&mut task.job) {
            job @ Job::Acquire(_) => {
                task.job = job;
                Acquired::on_host(&self.scheduler, task);
                None
            }
            Job::Replay(Replay::Host(schedule)) if task.failure.is_none() => {
                // SAFETY: the task is ready, and staged on the host.
                let mut steps = unsafe { schedule.begin(task) }.map(Item::Step);
                let first = steps.next();
                steps.for_each(|step| self.queue(step));
                first
            }
            job => {
                task.job = job;
                self.finish(task)
            }
        }
    }

    #[inline(never)]
    fn run_step(&mut self, step: Step) -> Option<Item> {
        trace::span(
            &self.scheduler.tracer,
            Row::Worker,
            || Label::of_step(step.name()),
            || step.run(),
        );
        match step.finish(|ready| self.queue(Item::Step(ready))) {
            AfterStep::Step(next) => Some(Item::Step(next)),
            AfterStep::Finish(task) => self.finish(task),
            AfterStep::Nothing => None,
        }
    }

    fn finish(&mut self, task: Task) -> Option<Item> {
        task.poison_outputs();
        let mut next = None;
        let spent =
            self.scheduler.finish(task, |ready| match (ready.prefetched().device, &ready.job) {
                (None, Job::Run(_) | Job::Replay(_)) => {
                    next.replace(Item::Task(ready)).into_iter().for_each(|item| self.queue(item))
                }
                _ => self.scheduler.route(ready),
            });
        self.uncounted.push(spent);
        if self.uncounted.len() == self.most_uncounted {
            self.count_out();
        }
        next
    }
}
