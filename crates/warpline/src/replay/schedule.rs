//! Replaying on the CPU. The steps' arguments and edges are known, so a replay only counts finished
//! predecessors.
//!
//! One pass over a schedule runs at a time, and leaves every count as it found it.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{AcqRel, Relaxed};

use parking_lot::Mutex;
use warpline_device::LoopLimit;

use super::Repeat;
use crate::TaskError;
use crate::graph::{Arg, QueueKey, SharedBody, Task};
use crate::nested::{self, Family, Nesting};

#[derive(Default)]
pub(crate) struct Schedule {
    steps: Vec<ScheduledStep>,
    roots: Vec<usize>,
    /// Counts the steps without successors.
    ends: Join,
    /// The replay's own task while its steps run, and the passes that it has left.
    running: Mutex<Option<(Task, LoopLimit)>>,
    /// The position of the earliest step that has failed in this replay, counted from the end and
    /// from 1. It is 0 if none has failed.
    earliest_failure: AtomicUsize,
}

struct ScheduledStep {
    name: Cow<'static, str>,
    priority: i32,
    body: SharedBody,
    args: Vec<Arg>,
    predecessors: Join,
    successors: Vec<usize>,
}

/// Detects the last of several arrivals, which then sees everything that the others wrote.
#[derive(Default)]
struct Join {
    expected: usize,
    arrived: AtomicUsize,
}

impl Join {
    fn is_last(&self) -> bool {
        self.expected == 1
            || self.arrived.fetch_add(1, AcqRel) + 1 == self.expected && {
                self.arrived.store(0, Relaxed);
                true
            }
    }
}

/// A step that is ready.
pub(crate) struct Step {
    schedule: Arc<Schedule>,
    index: usize,
}

impl Schedule {
    pub fn add(
        &mut self,
        name: Cow<'static, str>,
        priority: i32,
        body: SharedBody,
        args: Vec<Arg>,
        after: &[usize],
    ) {
        let this = self.steps.len();
        self.roots.extend(after.is_empty().then_some(this));
        self.ends.expected += 1;
        for &earlier in after {
            self.ends.expected -= usize::from(self.steps[earlier].successors.is_empty());
            self.steps[earlier].successors.push(this);
        }
        let predecessors = Join { expected: after.len(), ..Join::default() };
        self.steps.push(ScheduledStep {
            name,
            priority,
            body,
            args,
            predecessors,
            successors: Vec::new(),
        });
    }

    /// Begins a replay. Its first steps but one go to `ready`.
    ///
    /// # Safety
    ///
    /// `task` is this segment's, and is ready and staged on the host.
    pub unsafe fn begin(
        self: Arc<Self>,
        task: Task,
        repeat: Option<&Repeat>,
        ready: impl FnMut(Step),
    ) -> AfterStep {
        let once = LoopLimit { at_most: 1, flag: None };
        let limit = repeat.map_or(once, |repeat| repeat.limit(&task.args));
        self.earliest_failure.store(0, Relaxed);
        *self.running.lock() = Some((task, limit));
        self.next_pass(ready)
    }

    /// Call while no step runs.
    fn next_pass(self: Arc<Self>, ready: impl FnMut(Step)) -> AfterStep {
        // SAFETY: the flag lies in the data of the replay's task.
        let is_set = |flag: u64| unsafe { *(flag as *const u32) } != 0;
        let ended = self.running.lock().take_if(|(_, limit)| {
            let is_due = limit.at_most > 0 && limit.flag.is_none_or(is_set);
            limit.at_most = limit.at_most.saturating_sub(1);
            !is_due || self.earliest_failure.load(Relaxed) != 0
        });
        if let Some((task, _)) = ended {
            return AfterStep::Finish(task);
        }
        self.roots[1..].iter().map(|&index| Step { schedule: self.clone(), index }).for_each(ready);
        AfterStep::Step(Step { index: self.roots[0], schedule: self })
    }
}

/// What the worker does next, after it has run a step.
pub(crate) enum AfterStep {
    Step(Step),
    /// All steps have run, and the replay's task is to be finished.
    Finish(Task),
    Nothing,
}

impl Step {
    pub fn name(&self) -> &Cow<'static, str> {
        &self.schedule.steps[self.index].name
    }

    pub fn queue_key(&self) -> QueueKey {
        (self.schedule.steps[self.index].priority, Reverse(self.index as u64))
    }

    /// Runs the body, unless an earlier step has failed: all outputs are poisoned then anyway.
    pub fn run(&self, runtime: u64) {
        let (schedule, step) = (&*self.schedule, &self.schedule.steps[self.index]);
        let from_here = schedule.steps.len() - self.index;
        let family = || {
            let running = schedule.running.lock();
            let uses = running.iter().flat_map(|(task, _)| task.uses.iter());
            Family::new((runtime, 0), (step.name.clone(), Nesting::Refused), uses, None)
        };
        // SAFETY: the replay's task holds the accesses of all steps, and the edges order them.
        let run = || unsafe { step.body.run(&step.args, None) };
        if schedule.earliest_failure.load(Relaxed) < from_here
            && let (Err(cause), _) = nested::run((runtime, 0), family, run)
        {
            let mut running = schedule.running.lock();
            if schedule.earliest_failure.fetch_max(from_here, Relaxed) < from_here
                && let Some((task, _)) = &mut *running
            {
                task.failure = Some(TaskError::new(task.id, step.name.clone(), cause));
            }
        }
    }

    /// Marks the step as finished. Returns one of the successors that are now ready, and passes the
    /// others to `ready`.
    pub fn finish(self, mut ready: impl FnMut(Self)) -> AfterStep {
        let (schedule, mut next) = (&self.schedule, None);
        let successors = &schedule.steps[self.index].successors;
        if successors.is_empty() && schedule.ends.is_last() {
            return self.schedule.next_pass(ready);
        }
        for &index in
            successors.iter().filter(|&&index| schedule.steps[index].predecessors.is_last())
        {
            match next {
                None => next = Some(index),
                Some(_) => ready(Self { schedule: schedule.clone(), index }),
            }
        }
        next.map_or(AfterStep::Nothing, |index| AfterStep::Step(Self { index, ..self }))
    }
}
