//! Which tasks may share a launch, and the batches of deterministic mode.
//!
//! Normally a launcher batches whatever happens to be ready (`gpu/ready.rs`). But a library may
//! round differently in batches of different sizes, so deterministic mode fixes batches at
//! submission. It defers consecutive batchable tasks until their sequence ends, and then cuts it
//! into batches using only the edges within it. No deferred task can finish, so those edges are the
//! same in every run.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;

use super::body::RepeatableBody;
use super::claim::Arg;
use super::task::{Task, TaskRef};
use crate::Builder;
use crate::gpu::urgency;
use crate::kernel::Program;
use crate::memory::Pool;

/// A task with more data than this fills a device alone, and a batch would only delay its
/// successors.
const MAX_TASK_BYTES: usize = 6 << 20;

/// These two limits bound how long the first task of a batch keeps its successors waiting for the
/// others.
const MAX_BATCH_BYTES: usize = 256 << 20;
const MAX_BATCH_TASKS: usize = 1024;

/// What batching needs to know about a task on a device.
#[derive(Clone, Copy)]
pub(crate) struct Batchable<'a> {
    pub body: &'a dyn RepeatableBody,
    pub device: Option<usize>,
    pub priority: i32,
    pub args: &'a [Arg],
    /// For a recorded task of a [kernel](mod@crate::kernel): what those that share its launch have in common.
    /// That includes the name, since they share a status word.
    pub merges_as: Option<(*const Program, &'a str)>,
}

impl Batchable<'_> {
    /// The device memory that the task needs if each access takes its own block.
    pub fn bytes(self) -> usize {
        self.args.iter().map(Arg::bytes).map(Pool::rounded).fold(0, usize::saturating_add)
    }

    pub fn gains_from_batching(self) -> bool {
        self.merges_as.is_some()
            || self.device.is_some() && self.body.is_batched() && self.bytes() <= MAX_TASK_BYTES
    }

    /// Whether the two may share a batch. Urgent tasks never wait in one for ordinary tasks.
    pub fn goes_with(self, other: Self) -> bool {
        if self.merges_as.is_some() {
            return self.merges_as == other.merges_as;
        }
        // Byte accesses have the same type whatever their elements, so element sizes are compared
        // too.
        let size = |arg: &Arg| (arg.rows, arg.cols, arg.element);
        self.device == other.device
            && urgency(self.priority) == urgency(other.priority)
            && self.args.iter().map(size).eq(other.args.iter().map(size))
            && self.body.batches_with(other.body)
    }

    /// The most such tasks in one batch, on a device with this budget.
    pub fn capacity(self, budget: Option<usize>) -> usize {
        let room = budget.map_or(MAX_BATCH_BYTES, |budget| MAX_BATCH_BYTES.min(budget / 4));
        (room / self.bytes().max(1)).clamp(1, MAX_BATCH_TASKS)
    }
}

/// Groups tasks into batches, lower levels first. The result depends only on the tasks, not on
/// timing. A task's level is above those of its predecessors, so the batches can run in this order.
pub(crate) fn cut_into_batches<'a>(
    levels: &[usize],
    task: impl Fn(usize) -> Option<Batchable<'a>>,
    budget: Option<usize>,
) -> Vec<Vec<usize>> {
    /// Keeps the search short when no two tasks are alike.
    const LOOK_BACK: usize = 32;

    let mut order: Vec<_> = (0..levels.len()).collect();
    order.sort_by_key(|&index| levels[index]);
    let mut batches: Vec<Vec<usize>> = Vec::new();
    for index in order {
        let fitting = task(index).filter(|new| new.gains_from_batching()).and_then(|new| {
            let recent = batches.iter_mut().rev().take(LOOK_BACK);
            recent.take_while(|batch| levels[batch[0]] == levels[index]).find(|batch| {
                task(batch[0]).is_some_and(|first| first.goes_with(new))
                    && batch.len() < new.capacity(budget)
            })
        });
        match fitting {
            Some(batch) => batch.push(index),
            None => batches.push(vec![index]),
        }
    }
    batches
}

/// A batch that was fixed at submission: the number of its tasks that are still to be launched.
pub(crate) type FixedBatch = Arc<AtomicUsize>;

#[derive(Default)]
pub(super) struct Batcher {
    deferred: Vec<Task>,
    /// For each deferred task, the length of the longest chain of deferred tasks before it.
    levels: Vec<usize>,
    /// Chores that wait for deferred tasks. They count against the window too.
    chores: usize,
    /// The weight in the window of the data that those free.
    weight: u64,
    /// How many [`FlushGuard`](super::FlushGuard)s there are. While there is one, no task is
    /// deferred.
    pub flushes: usize,
}

impl Batcher {
    pub fn add(
        &mut self,
        mut task: Task,
        predecessors: &[TaskRef],
        settings: &Builder,
        ready: &mut impl Extend<Task>,
    ) {
        if !task.is_batched || self.flushes > 0 {
            self.end(settings, ready);
            task.is_batched = false;
            return ready.extend(task.after(predecessors));
        }
        let position =
            |earlier: &TaskRef| self.deferred.binary_search_by_key(&earlier.id, |task| task.id);
        let before = predecessors.iter().filter_map(|earlier| position(earlier).ok());
        self.levels.push(before.map(|index| self.levels[index] + 1).max().unwrap_or(0));
        task.defer_after(predecessors);
        self.deferred.push(task);
        self.keep_within_window(settings, ready);
    }

    /// Call before making a chore wait for `users`, if other tasks will follow the chore. The
    /// levels would miss a chain that passes through it.
    pub fn end_if_awaited(
        &mut self,
        users: &[TaskRef],
        settings: &Builder,
        ready: &mut impl Extend<Task>,
    ) {
        if self.defers_any_of(users) {
            self.end(settings, ready);
        }
    }

    /// The same for a chore that nothing will follow.
    pub fn count_if_awaited(
        &mut self,
        users: &[TaskRef],
        weight: u64,
        settings: &Builder,
        ready: &mut impl Extend<Task>,
    ) {
        if self.defers_any_of(users) {
            (self.chores, self.weight) = (self.chores + 1, self.weight + weight);
            self.keep_within_window(settings, ready);
        }
    }

    fn defers_any_of(&self, tasks: &[TaskRef]) -> bool {
        let is_deferred = |id| self.deferred.binary_search_by_key(&id, |task| task.id).is_ok();
        tasks.iter().any(|task| is_deferred(task.id))
    }

    /// Ends the sequence at half a window, since a blocked submitter waits for half of it to be
    /// free.
    fn keep_within_window(&mut self, settings: &Builder, ready: &mut impl Extend<Task>) {
        if (self.deferred.len() + self.chores) as u64 >= settings.window / 2
            || self.weight > settings.byte_limit() / 2
        {
            self.end(settings, ready);
        }
    }

    pub fn end(&mut self, settings: &Builder, ready: &mut impl Extend<Task>) {
        if self.deferred.is_empty() {
            return;
        }
        let task = |index: usize| self.deferred[index].batchable();
        for batch in cut_into_batches(&self.levels, task, settings.device_memory) {
            let fixed_batch = FixedBatch::new(batch.len().into());
            for index in batch {
                self.deferred[index].fixed_batch = Some(fixed_batch.clone());
            }
        }
        ready.extend(self.deferred.drain(..).filter_map(Task::release));
        self.levels.clear();
        (self.chores, self.weight) = (0, 0);
    }
}
