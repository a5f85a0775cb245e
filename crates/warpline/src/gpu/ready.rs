//! Tasks that wait only for room on a stream, or for others to share a launch with.

use std::collections::hash_map::Entry;
use std::collections::{BinaryHeap, HashMap};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::groups::{BatchesInFlight, Groups};
use super::streams::{ORDINARY, StreamPoint, Streams, URGENT, urgency};
use crate::graph::{FixedBatch, Job, Queued, Task};

/// One queue for the ordinary streams and one for each urgent stream, so that a full stream delays
/// only its own tasks.
pub(super) struct ReadyQueue {
    queues: [Queue; 3],
    /// Fixed batches that still lack some of their tasks.
    fixed_batches: HashMap<usize, Vec<Task>>,
    in_flight: BatchesInFlight,
    budget: Option<usize>,
    /// These take no room on a stream, and a host access waits for each.
    fetches: Vec<Task>,
    /// Tasks to try again when the device has made progress.
    deferred: Vec<Task>,
    /// The successors of brief tasks. They let the tasks that were ready before them go first, so that
    /// independent ones are launched together.
    next_wave: Vec<Task>,
    /// The most tasks that may still go before those.
    wave_left: usize,
}

#[derive(Default)]
struct Queue {
    singles: BinaryHeap<Queued>,
    /// Batches that have stopped growing.
    full: BinaryHeap<Queued<Vec<Task>>>,
    groups: Groups,
}

pub(super) enum Next {
    Task(Task),
    Batch(Vec<Task>),
    /// The next tasks follow those that came since the last of these.
    EndOfWave,
}

impl ReadyQueue {
    pub fn new(budget: Option<usize>) -> Self {
        let (queues, fixed_batches, in_flight) = Default::default();
        Self {
            queues,
            fixed_batches,
            in_flight,
            budget,
            fetches: Vec::new(),
            deferred: Vec::new(),
            next_wave: Vec::new(),
            wave_left: 0,
        }
    }

    pub fn defer(&mut self, task: Task) {
        self.deferred.push(task);
    }

    pub fn has_deferred(&self) -> bool {
        !self.deferred.is_empty()
    }

    /// Call when the device has made progress.
    pub fn resume_deferred(&mut self) {
        let mut deferred = std::mem::take(&mut self.deferred);
        self.extend(deferred.drain(..));
        self.deferred = deferred;
    }

    #[inline]
    pub fn push(&mut self, task: Task) {
        self.push_after(task, None);
    }

    /// `stream_id` is the stream of the launch that made the task ready, if any.
    #[inline]
    pub fn push_after(&mut self, task: Task, stream_id: Option<usize>) {
        task.prefetch();
        if task.is_batched {
            self.add_to_batch(task, stream_id);
        } else if matches!(task.job, Job::Fetch(_)) {
            self.fetches.push(task);
        } else {
            self.queues[urgency(task.priority)].singles.push(task.into());
        }
    }

    pub fn push_to_next_wave(&mut self, task: Task, stream_id: usize) {
        task.prefetch();
        if task.is_batched || task.priority != 0 || matches!(task.job, Job::Fetch(_)) {
            return self.push_after(task, Some(stream_id));
        }
        if self.next_wave.is_empty() {
            self.wave_left = self.queues[0].singles.len();
        }
        self.next_wave.push(task);
    }

    /// How many tasks for the ordinary streams are ready, apart from batches.
    #[inline]
    pub fn singles(&self) -> usize {
        self.queues[0].singles.len() + self.next_wave.len()
    }

    #[inline(never)]
    fn add_to_batch(&mut self, mut task: Task, stream_id: Option<usize>) {
        if task.failure.is_some() {
            task.is_batched = false;
            if let Some(fixed_batch) = task.fixed_batch.take() {
                fixed_batch.fetch_sub(1, Relaxed);
                self.seal_if_complete(&fixed_batch);
            }
            return self.push(task);
        }
        if let Some(fixed_batch) = task.fixed_batch.clone() {
            self.fixed_batches.entry(Arc::as_ptr(&fixed_batch).addr()).or_default().push(task);
            return self.seal_if_complete(&fixed_batch);
        }
        let queue = &mut self.queues[urgency(task.priority)];
        queue.full.extend(queue.groups.add(task, stream_id, self.budget));
    }

    fn seal_if_complete(&mut self, fixed_batch: &FixedBatch) {
        if let Entry::Occupied(entry) = self.fixed_batches.entry(Arc::as_ptr(fixed_batch).addr())
            && entry.get().len() == fixed_batch.load(Relaxed)
        {
            let mut tasks = entry.remove();
            tasks.sort_unstable_by_key(|task| task.id);
            let key = tasks[0].queue_key();
            self.queues[urgency(key.0)].full.push(Queued { key, task: tasks });
        }
    }

    /// Deferred tasks and incomplete fixed batches do not count.
    pub fn is_empty(&self) -> bool {
        self.queues.iter().all(Queue::is_empty)
            && self.next_wave.is_empty()
            && self.fetches.is_empty()
    }

    pub fn note_batch(&mut self, point: StreamPoint) {
        self.in_flight.note(point);
    }

    /// The first task or batch, by priority and then by age, that some stream has room for.
    pub fn pop(&mut self, streams: &Streams) -> Option<Next> {
        if let Some(fetch) = self.fetches.pop() {
            return Some(Next::Task(fetch));
        }
        let [ordinary, urgent @ ..] = &mut self.queues;
        let mut urgent = urgent.iter_mut().zip(URGENT).rev();
        if let Some((queue, _)) =
            urgent.find(|(queue, stream_id)| !queue.is_empty() && !streams.is_full(*stream_id))
        {
            return queue.pop(None);
        }
        if (0..ORDINARY).all(|stream_id| streams.is_full(stream_id)) {
            return None;
        }
        if !self.next_wave.is_empty() {
            if self.wave_left == 0 || ordinary.singles.is_empty() {
                ordinary.singles.extend(self.next_wave.drain(..).map(Queued::from));
                return Some(Next::EndOfWave);
            }
            self.wave_left -= 1;
        }
        if ordinary.full.is_empty() && ordinary.groups.is_empty() {
            let first = ordinary.singles.pop()?;
            ordinary.singles.peek().inspect(|second| second.task.prefetch_cells());
            return Some(Next::Task(first.task));
        }
        self.in_flight.catch_up(&streams.done);
        ordinary.pop(Some(&self.in_flight))
    }
}

impl Queue {
    fn is_empty(&self) -> bool {
        self.singles.is_empty() && self.full.is_empty() && self.groups.is_empty()
    }

    #[inline(never)]
    fn pop(&mut self, in_flight: Option<&BatchesInFlight>) -> Option<Next> {
        let single = self.singles.peek().map(|first| first.key);
        let full = self.full.peek().map(|first| first.key);
        match self.groups.next(in_flight) {
            Some((key, index)) if Some(key) > single.max(full) => {
                Some(Next::Batch(self.groups.take(index)))
            }
            _ if full > single => self.full.pop().map(|first| Next::Batch(first.task)),
            _ => self.singles.pop().map(|first| Next::Task(first.task)),
        }
    }
}

impl Extend<Task> for ReadyQueue {
    fn extend<I: IntoIterator<Item = Task>>(&mut self, tasks: I) {
        tasks.into_iter().for_each(|task| self.push(task));
    }
}
