//! Where ready CPU tasks wait.
//!
//! Tasks of priority 0 take the lock-free way: a deque for each worker, and an injector for other
//! threads. The rest share two heaps, one looked at before those and one after.

use std::collections::BinaryHeap;
use std::iter;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crossbeam_deque::{Injector, Steal, Stealer, Worker as Deque};
use crossbeam_utils::CachePadded;
use parking_lot::Mutex;

use crate::replay::Step;
use crate::task::{Rank, Ranked, Task};

/// What a worker runs.
pub(super) enum Item {
    Task(Task),
    Step(Step),
}

impl Item {
    pub fn rank(&self) -> Rank {
        match self {
            Self::Task(task) => task.rank(),
            Self::Step(step) => step.rank(),
        }
    }
}

pub(super) struct Queues {
    urgent: CachePadded<Heap>,
    injector: Injector<Item>,
    stealers: Vec<Stealer<Item>>,
    background: CachePadded<Heap>,
}

#[derive(Default)]
struct Heap {
    /// Lets an empty heap be passed over without its lock.
    len: AtomicUsize,
    tasks: Mutex<BinaryHeap<Ranked<Item>>>,
}

impl Heap {
    fn push(&self, task: Item) {
        let mut tasks = self.tasks.lock();
        tasks.push(Ranked { rank: task.rank(), task });
        self.len.store(tasks.len(), Relaxed);
    }

    fn pop(&self) -> Option<Item> {
        if self.is_empty() {
            return None;
        }
        let mut tasks = self.tasks.lock();
        let top = tasks.pop();
        self.len.store(tasks.len(), Relaxed);
        top.map(|top| top.task)
    }

    fn is_empty(&self) -> bool {
        self.len.load(Relaxed) == 0
    }
}

impl Queues {
    pub fn new(workers: usize) -> (Self, Vec<Deque<Item>>) {
        let deques: Vec<_> = iter::repeat_with(Deque::new_lifo).take(workers).collect();
        let stealers = deques.iter().map(Deque::stealer).collect();
        let (urgent, injector, background) = Default::default();
        (Self { urgent, injector, stealers, background }, deques)
    }

    pub fn push(&self, task: Item, own: Option<&Deque<Item>>) {
        match (task.rank().0, own) {
            (1.., _) => self.urgent.push(task),
            (0, Some(own)) => own.push(task),
            (0, None) => self.injector.push(task),
            (..0, _) => self.background.push(task),
        }
    }

    pub fn pop_own(&self, own: &Deque<Item>) -> Option<Item> {
        self.urgent.pop().or_else(|| own.pop())
    }

    /// Takes one task, and may move a batch of others to `own`.
    pub fn steal(&self, own: &Deque<Item>, turn: usize) -> Option<Item> {
        let (last, first) = self.stealers.split_at(turn % self.stealers.len());
        let from_workers =
            || first.iter().chain(last).map(|other| other.steal_batch_and_pop(own)).collect();
        let mut attempts =
            iter::repeat_with(|| self.injector.steal_batch_and_pop(own).or_else(from_workers));
        attempts
            .find(|attempt| !attempt.is_retry())
            .and_then(Steal::success)
            .or_else(|| self.background.pop())
    }

    pub fn has_urgent(&self) -> bool {
        !self.urgent.is_empty()
    }

    pub fn has_work(&self) -> bool {
        self.has_urgent()
            || !self.injector.is_empty()
            || !self.background.is_empty()
            || self.stealers.iter().any(|other| !other.is_empty())
    }
}
