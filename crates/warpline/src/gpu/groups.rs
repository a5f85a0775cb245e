//! Batches that are still growing, and when each is launched.
//!
//! Tasks are grouped by their kind and by the stream of their predecessor. So successive batches
//! form chains on several streams, and one chain keeps the device busy while another starts, ends
//! or waits for a slow task.

use super::streams::{ORDINARY, StreamPoint, VectorClock};
use crate::graph::{Batchable, QueueKey, Queued, Task};

/// With more groups than this, the oldest stops growing and is launched.
const MAX_GROUPS: usize = 64;

/// Groups with less data than this gain more from one launch than from several streams.
const SMALL_BYTES: usize = 48 << 20;

/// While a stream has this many batches queued, its next batch waits and grows.
const AHEAD_ON_A_STREAM: usize = 2;

/// The same limit over all streams, for a group that follows none of them.
const AHEAD_IN_ALL: usize = 4;

/// Oldest first, which is the order of launch: the youngest gain the most by waiting.
#[derive(Default)]
pub(super) struct Groups(Vec<Group>);

/// A growing batch. It is never empty.
struct Group {
    tasks: Vec<Task>,
    key: QueueKey,
    stream_id: Option<usize>,
    capacity: usize,
}

/// The batches on the ordinary streams that are not known to have run.
#[derive(Default)]
pub(super) struct BatchesInFlight(Vec<StreamPoint>);

impl BatchesInFlight {
    pub fn note(&mut self, batch: StreamPoint) {
        if batch.stream_id < ORDINARY {
            self.0.push(batch);
        }
    }

    pub fn catch_up(&mut self, done: &VectorClock) {
        self.0.retain(|&batch| !done.has(batch));
    }

    fn wants(&self, group: &Group) -> bool {
        match group.stream_id.filter(|&stream_id| stream_id < ORDINARY) {
            Some(stream_id) => {
                self.0.iter().filter(|batch| batch.stream_id == stream_id).count()
                    < AHEAD_ON_A_STREAM
            }
            None => self.0.len() < AHEAD_IN_ALL,
        }
    }
}

impl Group {
    fn kind(&self) -> Batchable<'_> {
        self.tasks[0].batchable().expect("a grouped task is batchable")
    }

    fn is_small(&self) -> bool {
        self.tasks.len() * self.kind().bytes() < SMALL_BYTES
    }
}

impl Groups {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Returns a batch to launch, if the task fills its group or there are now too many groups.
    pub fn add(
        &mut self,
        task: Task,
        stream_id: Option<usize>,
        budget: Option<usize>,
    ) -> Option<Queued<Vec<Task>>> {
        let (kind, key) =
            (task.batchable().expect("a grouped task is batchable"), task.queue_key());
        let known = self
            .0
            .iter()
            .rposition(|group| group.stream_id == stream_id && group.kind().goes_with(kind));
        let index = known.unwrap_or_else(|| {
            self.0.push(Group {
                tasks: Vec::new(),
                key,
                stream_id,
                capacity: kind.capacity(budget),
            });
            self.0.len() - 1
        });
        let group = &mut self.0[index];
        group.key = group.key.max(key);
        group.tasks.push(task);
        let is_full = group.tasks.len() >= group.capacity;
        (is_full || self.0.len() > MAX_GROUPS).then(|| {
            let Group { tasks, key, .. } = self.0.remove(if is_full { index } else { 0 });
            Queued { key, task: tasks }
        })
    }

    /// The queue key and the index of the group to launch next. Without `in_flight`, no group waits
    /// to grow.
    #[inline]
    pub fn next(&self, in_flight: Option<&BatchesInFlight>) -> Option<(QueueKey, usize)> {
        let index = self
            .0
            .iter()
            .position(|group| in_flight.is_none_or(|in_flight| in_flight.wants(group)))?;
        Some((self.0[index].key, index))
    }

    /// Removes a group. If it is small, other small groups of its kind are merged into it.
    pub fn take(&mut self, index: usize) -> Vec<Task> {
        let mut group = self.0.remove(index);
        self.0.retain_mut(|other| {
            let joins = group.is_small()
                && other.is_small()
                && group.tasks.len() + other.tasks.len() <= group.capacity
                && group.kind().goes_with(other.kind());
            if joins {
                group.tasks.append(&mut other.tasks);
            }
            !joins
        });
        group.tasks
    }
}
