//! Where ready CPU tasks wait.
//!
//! Tasks of priority 0 go to a lock-free deque for each worker, or to the injector if they come
//! from other threads. Higher priorities share a heap that is checked before those, and lower
//! priorities a heap that is checked after. Each worker also has a mailbox, for tasks with an
//! [affinity](super::affinity) to it.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::iter;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use crossbeam_deque::{Steal, Stealer, Worker as Deque};
use crossbeam_utils::CachePadded;
use parking_lot::Mutex;

use super::affinity::Affinity;
use super::help::Help;
use super::injector::Injector;
use crate::graph::{QueueKey, Queued, Task};
use crate::replay::Step;

/// What a worker runs.
pub(super) enum Item {
    Task(Task),
    Step(Step),
    Help(Help),
}

impl Item {
    pub fn queue_key(&self) -> QueueKey {
        match self {
            Self::Task(task) => task.queue_key(),
            Self::Step(step) => step.queue_key(),
            Self::Help(_) => (0, Reverse(0)),
        }
    }
}

pub(super) struct Queues {
    urgent: CachePadded<Heap>,
    pub injector: Injector<Item>,
    stealers: Vec<Stealer<Item>>,
    mailboxes: Vec<CachePadded<Heap>>,
    /// How many tasks are in them, or are about to be. It saves a look at each.
    mail: CachePadded<AtomicUsize>,
    background: CachePadded<Heap>,
}

#[derive(Default)]
struct Heap {
    /// Lets an empty heap be skipped without its lock.
    len: AtomicUsize,
    tasks: Mutex<BinaryHeap<Queued<Item>>>,
}

impl Heap {
    fn push(&self, task: Item) {
        self.push_as(task.queue_key(), task);
    }

    fn push_as(&self, key: QueueKey, task: Item) {
        let mut tasks = self.tasks.lock();
        tasks.push(Queued { key, task });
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
        let mailboxes = iter::repeat_with(Default::default).take(workers).collect();
        let (urgent, mail, background) = Default::default();
        (Self { urgent, injector: Injector::new(), stealers, mailboxes, mail, background }, deques)
    }

    /// Returns whether a worker must be notified. None need be if the injector already had tasks,
    /// since the worker that takes those notifies the next.
    #[inline]
    pub fn push(&self, task: Item, own: Option<&Deque<Item>>) -> bool {
        match (task.queue_key().0, own) {
            (1.., _) => self.urgent.push(task),
            (0, Some(own)) => own.push(task),
            (0, None) => return self.injector.push(task),
            (..0, _) => self.background.push(task),
        }
        true
    }

    pub fn post(&self, Affinity { worker, time }: Affinity, task: Item) {
        self.mail.fetch_add(1, Relaxed);
        self.mailboxes[worker].push_as((0, Reverse(!time)), task);
    }

    /// Takes a task from this worker's mailbox, or with `may_steal` from any.
    pub fn collect(&self, worker: usize, may_steal: bool) -> Option<Item> {
        if self.mail.load(Relaxed) == 0 {
            return None;
        }
        let (last, first) = self.mailboxes.split_at(worker);
        let mut open = first.iter().chain(last).take(if may_steal { usize::MAX } else { 1 });
        let task = open.find_map(|mailbox| mailbox.pop())?;
        self.mail.fetch_sub(1, Relaxed);
        Some(task)
    }

    pub fn pop_own(&self, own: &Deque<Item>) -> Option<Item> {
        self.urgent.pop().or_else(|| own.pop())
    }

    /// Takes one task from another worker, and may move a batch of others to `own`.
    pub fn steal(&self, own: &Deque<Item>, first_victim: usize) -> Option<Item> {
        let (last, first) = self.stealers.split_at(first_victim % self.stealers.len());
        let mut victims = first.iter().chain(last).filter(|other| !other.is_empty());
        victims.find_map(|other| retry_steal(|| other.steal_batch_and_pop(own)))
    }

    /// Returns nothing while a task of priority 0 is waiting, even in a paused injector.
    pub fn pop_background(&self) -> Option<Item> {
        if self.background.is_empty() || self.has_ordinary() { None } else { self.background.pop() }
    }

    pub fn has_ordinary(&self) -> bool {
        !self.injector.is_empty()
            || self.mail.load(Relaxed) > 0
            || self.stealers.iter().any(|other| !other.is_empty())
    }

    pub fn has_urgent(&self) -> bool {
        !self.urgent.is_empty()
    }

    pub fn has_work(&self) -> bool {
        self.has_urgent() || self.has_ordinary() || !self.background.is_empty()
    }
}

fn retry_steal(attempt: impl FnMut() -> Steal<Item>) -> Option<Item> {
    iter::repeat_with(attempt).find(|attempt| !attempt.is_retry()).and_then(Steal::success)
}
