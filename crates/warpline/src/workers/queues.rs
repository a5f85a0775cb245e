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

use crate::task::{Ranked, Task};

pub(super) struct Queues {
    urgent: CachePadded<Heap>,
    injector: Injector<Task>,
    stealers: Vec<Stealer<Task>>,
    background: CachePadded<Heap>,
}

#[derive(Default)]
struct Heap {
    /// Lets an empty heap be passed over without its lock.
    len: AtomicUsize,
    tasks: Mutex<BinaryHeap<Ranked>>,
}

impl Heap {
    fn push(&self, task: Task) {
        let mut tasks = self.tasks.lock();
        tasks.push(task.into());
        self.len.store(tasks.len(), Relaxed);
    }

    fn pop(&self) -> Option<Task> {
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
    pub fn new(workers: usize) -> (Self, Vec<Deque<Task>>) {
        let deques: Vec<_> = iter::repeat_with(Deque::new_lifo).take(workers).collect();
        let stealers = deques.iter().map(Deque::stealer).collect();
        let (urgent, injector, background) = Default::default();
        (Self { urgent, injector, stealers, background }, deques)
    }

    pub fn push(&self, task: Task, own: Option<&Deque<Task>>) {
        match (task.priority, own) {
            (1.., _) => self.urgent.push(task),
            (0, Some(own)) => own.push(task),
            (0, None) => self.injector.push(task),
            (..0, _) => self.background.push(task),
        }
    }

    pub fn pop_own(&self, own: &Deque<Task>) -> Option<Task> {
        self.urgent.pop().or_else(|| own.pop())
    }

    /// Takes one task, and may move a batch of others to `own`.
    pub fn steal(&self, own: &Deque<Task>, turn: usize) -> Option<Task> {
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
