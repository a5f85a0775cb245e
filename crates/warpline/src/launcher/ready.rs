//! Tasks that wait only for room on a lane, or for others to share a launch with.

use std::collections::hash_map::{Entry, HashMap};
use std::collections::{BinaryHeap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::Point;
use super::lanes::{Lanes, ORDINARY, URGENT};
use crate::task::{Cohort, Rank, Ranked, Task};

/// The kinds of task that can gather at once. Any further kind goes singly.
const MOST_GROUPS: usize = 64;

/// While this many ordinary batches are queued, the device has no need of the next, which may as
/// well grow.
const BATCHES_AHEAD: usize = 3;

/// A queue for the ordinary lanes and one for each urgent lane, so that a full lane holds up only
/// its own.
pub(super) struct Ready {
    queues: [Queue; 3],
    /// Cohorts that are not all here.
    cohorts: HashMap<usize, Vec<Task>>,
    batches_ahead: VecDeque<Point>,
    budget: Option<usize>,
}

#[derive(Default)]
struct Queue {
    singles: BinaryHeap<Ranked>,
    /// Batches that can take no more.
    full: BinaryHeap<Ranked<Vec<Task>>>,
    groups: Vec<Group>,
}

/// A batch that can still grow. It is never empty.
struct Group {
    tasks: Vec<Task>,
    rank: Rank,
    capacity: usize,
}

pub(super) enum Next {
    Task(Task),
    Batch(Vec<Task>),
}

/// 0 for the ordinary lanes, and 1 or 2 for an urgent one.
pub(crate) fn urgency(priority: i32) -> usize {
    priority.clamp(0, 2) as usize
}

impl Ready {
    pub fn new(budget: Option<usize>) -> Self {
        let (queues, cohorts, batches_ahead) = Default::default();
        Self { queues, cohorts, batches_ahead, budget }
    }

    #[inline]
    pub fn push(&mut self, task: Task) {
        if task.is_batched {
            self.gather(task);
        } else {
            self.queues[urgency(task.priority)].singles.push(task.into());
        }
    }

    fn gather(&mut self, mut task: Task) {
        if task.failure.is_some() {
            task.is_batched = false;
            if let Some(cohort) = task.cohort.take() {
                cohort.fetch_sub(1, Relaxed);
                self.seal_if_complete(&cohort);
            }
            return self.push(task);
        }
        if let Some(cohort) = task.cohort.clone() {
            self.cohorts.entry(Arc::as_ptr(&cohort).addr()).or_default().push(task);
            return self.seal_if_complete(&cohort);
        }
        let queue = &mut self.queues[urgency(task.priority)];
        let new = task.batchable().expect("a batched task has a routine");
        let fits =
            |group: &Group| group.tasks[0].batchable().is_some_and(|first| first.goes_with(new));
        let index = match queue.groups.iter().rposition(fits) {
            Some(index) => index,
            None if queue.groups.len() == MOST_GROUPS => return queue.singles.push(task.into()),
            None => {
                let (rank, capacity) = (task.rank(), new.capacity(self.budget));
                queue.groups.push(Group { tasks: Vec::new(), rank, capacity });
                queue.groups.len() - 1
            }
        };
        let group = &mut queue.groups[index];
        group.rank = group.rank.max(task.rank());
        group.tasks.push(task);
        if group.tasks.len() >= group.capacity {
            let Group { tasks, rank, .. } = queue.groups.swap_remove(index);
            queue.full.push(Ranked { rank, task: tasks });
        }
    }

    fn seal_if_complete(&mut self, cohort: &Cohort) {
        if let Entry::Occupied(here) = self.cohorts.entry(Arc::as_ptr(cohort).addr())
            && here.get().len() == cohort.load(Relaxed)
        {
            let mut tasks = here.remove();
            tasks.sort_unstable_by_key(|task| task.id);
            let rank = tasks[0].rank();
            self.queues[urgency(rank.0)].full.push(Ranked { rank, task: tasks });
        }
    }

    /// Incomplete cohorts do not count.
    pub fn is_empty(&self) -> bool {
        self.queues.iter().all(Queue::is_empty)
    }

    pub fn note_batch(&mut self, point: Point) {
        if point.lane < ORDINARY {
            self.batches_ahead.push_back(point);
        }
    }

    /// The first task or batch, by priority and then by age, that some lane has room for.
    pub fn pop(&mut self, lanes: &Lanes) -> Option<Next> {
        let [ordinary, urgent @ ..] = &mut self.queues;
        let mut urgent = urgent.iter_mut().zip(URGENT).rev();
        if let Some((queue, _)) =
            urgent.find(|(queue, lane)| !queue.is_empty() && !lanes.is_full(*lane))
        {
            return queue.pop(true);
        }
        if (0..ORDINARY).all(|lane| lanes.is_full(lane)) {
            return None;
        }
        self.batches_ahead.retain(|&point| !lanes.done.has(point));
        ordinary.pop(self.batches_ahead.len() < super::knob("AHEAD", BATCHES_AHEAD))
    }
}

impl Queue {
    fn is_empty(&self) -> bool {
        self.singles.is_empty() && self.full.is_empty() && self.groups.is_empty()
    }

    #[inline]
    fn pop(&mut self, with_groups: bool) -> Option<Next> {
        let groups = self.groups.iter().enumerate().filter(|_| with_groups);
        let group = groups.map(|(index, group)| (group.rank, index)).max();
        let single = self.singles.peek().map(|first| first.rank);
        let full = self.full.peek().map(|first| first.rank);
        match group {
            Some((rank, index)) if Some(rank) > single.max(full) => {
                Some(Next::Batch(self.groups.swap_remove(index).tasks))
            }
            _ if full > single => self.full.pop().map(|first| Next::Batch(first.task)),
            _ => self.singles.pop().map(|first| Next::Task(first.task)),
        }
    }
}

impl Extend<Task> for Ready {
    fn extend<I: IntoIterator<Item = Task>>(&mut self, tasks: I) {
        tasks.into_iter().for_each(|task| self.push(task));
    }
}
