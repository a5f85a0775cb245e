//! One worker thread: finding tasks, and running them.

use std::cell::OnceCell;
use std::rc::Rc;
use std::sync::{Arc, Weak};
use std::thread;
use std::time::{Duration, Instant};

use crossbeam_deque::Worker as Deque;

use super::affinity::Affinity;
use super::queues::Item;
use super::stage::stage;
use crate::TaskError;
use crate::graph::{Acquired, FinishedTask, Job, Scheduler, Task, TaskData};
use crate::nested::{self, Family, Nesting};
use crate::replay::{AfterStep, Executable, Replay, Step};
use crate::trace::{self, Label, Row};

/// How long a worker looks for a task before it sleeps: about what waking it again would cost.
const SEARCH_TIME: Duration = Duration::from_micros(50);

/// The same after large tasks. Those tend to come in rounds, with the submitter waking in between, and it
/// would otherwise have to wake every worker for every round.
const LONG_SEARCH_TIME: Duration = Duration::from_micros(400);

/// If stolen work lasted less than `WORTH_STEALING`, the worker does not steal for `STEAL_PAUSE`,
/// since such a steal costs the victim more time than it saves.
const WORTH_STEALING: Duration = Duration::from_micros(1);
const STEAL_PAUSE: Duration = Duration::from_micros(5);

/// How long a worker is idle before it takes a task from the mailbox of another.
const MAIL_PAUSE: Duration = Duration::from_micros(5);

/// The most workers that one worker wakes for a batch. Waking only one would form a slow chain.
pub(super) const FAN_OUT: usize = 3;

/// The most finished tasks that a worker collects before it passes them to `count_out`.
const MAX_UNCOUNTED: u64 = 64;

thread_local! {
    /// For a worker: the id of its runtime, its deque and its scheduler.
    static OWN: OnceCell<(u64, Rc<Deque<Item>>, Weak<Scheduler>)> = const { OnceCell::new() };
}

pub(super) fn this_worker() -> Option<(Arc<Scheduler>, Rc<Deque<Item>>)> {
    OWN.try_with(|own| own.get().and_then(|own| Some((own.2.upgrade()?, own.1.clone())))).ok()?
}

pub(super) fn with_own_deque<R>(runtime: u64, f: impl FnOnce(Option<&Deque<Item>>) -> R) -> R {
    let own = OWN.try_with(|own| own.get().filter(|own| own.0 == runtime).map(|own| own.1.clone()));
    f(own.ok().flatten().as_deref())
}

pub(super) struct Worker {
    scheduler: Arc<Scheduler>,
    deque: Rc<Deque<Item>>,
    index: usize,
    /// The worker to steal from first.
    first_victim: usize,
    /// When this worker last stole a task.
    stole_at: Instant,
    /// Finished tasks, counted when there are `most_uncounted` of them or this worker runs out of
    /// tasks.
    uncounted: Vec<FinishedTask>,
    most_uncounted: usize,
    /// Empty, except on the way from the injector to the deque.
    batch: Vec<Item>,
    /// How many tasks it has run that write much.
    large_tasks: u64,
    /// Whether it has run one since its last search.
    has_run_large: bool,
}

impl Worker {
    pub fn new(scheduler: Arc<Scheduler>, deque: Deque<Item>, index: usize) -> Self {
        // Uncounted tasks take only a small share of the window, even if all bodies block.
        let share = scheduler.settings.window / (8 * scheduler.settings.threads as u64);
        let most_uncounted = share.clamp(1, MAX_UNCOUNTED) as usize;
        let (stole_at, uncounted) = (Instant::now(), Vec::with_capacity(most_uncounted));
        let deque = Rc::new(deque);
        OWN.with(|own| _ = own.set((scheduler.id, deque.clone(), Arc::downgrade(&scheduler))));
        Self {
            scheduler,
            deque,
            index,
            first_victim: index,
            stole_at,
            uncounted,
            most_uncounted,
            batch: Vec::new(),
            large_tasks: 0,
            has_run_large: false,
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
        let was_short = began - self.stole_at < WORTH_STEALING;
        let may_steal_at = if was_short { began + STEAL_PAUSE } else { began };
        let (mut now, was_large) = (began, std::mem::take(&mut self.has_run_large));
        let most = if was_large { LONG_SEARCH_TIME } else { SEARCH_TIME };
        loop {
            let found = self.find_task(now, now >= may_steal_at);
            let workers = &self.scheduler.workers;
            let is_idle = now - began > MAIL_PAUSE;
            if let Some(task) = found.or_else(|| workers.queues.collect(self.index, is_idle)) {
                // A whole batch causes only one wake-up, so a worker that leaves tasks wakes
                // others.
                if !self.deque.is_empty() || workers.queues.has_ordinary() {
                    (0..self.deque.len().clamp(1, FAN_OUT))
                        .for_each(|_| workers.notify(&self.scheduler));
                }
                return Some(task);
            }
            // It looks once more after the last yield, which may have taken all the time.
            if now - began >= most {
                return None;
            }
            thread::yield_now();
            now = Instant::now();
        }
    }

    fn find_task(&mut self, now: Instant, may_steal: bool) -> Option<Item> {
        let (queues, own) = (&self.scheduler.workers.queues, &self.deque);
        if let Some(task) = queues.pop_own(own).or_else(|| queues.collect(self.index, false)) {
            return Some(task);
        }
        queues.injector.take(&mut self.batch, now, &self.scheduler.progress);
        let mut batch = self.batch.drain(..);
        if let Some(oldest) = batch.next() {
            // Reversed, since the deque's owner pops the newest first.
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
            Item::Help(help) => {
                help.give(&self.scheduler, &self.deque);
                self.has_run_large = true;
                None
            }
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
        if task.writes_much {
            (self.large_tasks, self.has_run_large) = (self.large_tasks + 1, true);
            Affinity { worker: self.index, time: self.large_tasks }.note(&task);
        }
        let label = self.scheduler.tracer.as_ref().map(|_| Label::of(&task));
        let TaskData { id, name, job, uses, args, kin, failure, .. } = &mut *task;
        let (Job::Run(body), None) = (job, &failure) else { return self.run_other(task) };
        let (ids, tracer) = ((self.scheduler.id, *id), &self.scheduler.tracer);
        // SAFETY: the task is ready, and staged on the host.
        let run = || unsafe { body.run(args, None) };
        let family = nested::run_open(
            ids,
            || Family::new(ids, (name.clone(), Nesting::OnHost), &**uses, kin.as_deref()),
            #[inline(always)]
            || {
                let label = || label.expect("tracing is on");
                if let Err(cause) = trace::span(tracer, Row::Worker, label, run) {
                    *failure = Some(TaskError::new(ids.1, name.clone(), cause));
                }
            },
        );
        match family {
            None => self.finish(task),
            Some(family) => self.finish_parent(task, &family),
        }
    }

    #[inline(never)]
    fn finish_parent(&mut self, mut task: Task, family: &Family) -> Option<Item> {
        family.close().0.unwrap_or_else(|cause| task.fail(cause));
        let ready = &mut |child| self.scheduler.route_nearby(child);
        let task = family.take_parent(&self.scheduler, task, ready)?;
        self.finish(task)
    }

    #[inline(never)]
    fn run_other(&mut self, mut task: Task) -> Option<Item> {
        match std::mem::take(&mut task.job) {
            job @ Job::Acquire(_) => {
                task.job = job;
                Acquired::on_host(&self.scheduler, task);
                None
            }
            Job::Replay(Replay { of: Executable::Host(schedule), repeat, .. })
                if task.failure.is_none() =>
            {
                let ready = |step| self.queue(Item::Step(step));
                // SAFETY: the task is ready, and staged on the host.
                let first = unsafe { schedule.begin(task, repeat.as_deref(), ready) };
                self.go_on(first)
            }
            job => {
                task.job = job;
                self.finish(task)
            }
        }
    }

    #[inline(never)]
    fn run_step(&mut self, step: Step) -> Option<Item> {
        let label = || Label::of_step(step.name().clone());
        trace::span(&self.scheduler.tracer, Row::Worker, label, || step.run(self.scheduler.id));
        let next = step.finish(|ready| self.queue(Item::Step(ready)));
        self.go_on(next)
    }

    fn go_on(&mut self, next: AfterStep) -> Option<Item> {
        match next {
            AfterStep::Step(next) => Some(Item::Step(next)),
            AfterStep::Finish(task) => self.finish(task),
            AfterStep::Nothing => None,
        }
    }

    /// Whether a successor goes into a mailbox. One on what has just been used need not.
    #[inline]
    fn is_for_later(&self, task: &TaskData) -> bool {
        Affinity::of(task).is_some_and(|it| (it.worker, it.time) != (self.index, self.large_tasks))
    }

    fn finish(&mut self, task: Task) -> Option<Item> {
        task.poison_outputs();
        let mut next = None;
        let finished =
            self.scheduler.finish(task, |ready| match (ready.prefetched().device, &ready.job) {
                (None, Job::Run(_) | Job::Replay(_)) if !self.is_for_later(&ready) => {
                    next.replace(Item::Task(ready)).into_iter().for_each(|item| self.queue(item))
                }
                _ => self.scheduler.route(ready),
            });
        self.uncounted.push(finished);
        if self.uncounted.len() == self.most_uncounted {
            self.count_out();
        }
        next
    }
}
