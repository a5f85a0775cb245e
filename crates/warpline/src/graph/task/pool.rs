//! Allocating and recycling task records.

use std::collections::VecDeque;
use std::ptr::NonNull;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use crossbeam_utils::CachePadded;
use parking_lot::Mutex;

use super::cache::prefetch;
use super::{Record, RecordRef, Task};

/// A record whose task has finished, on its way back to the pool.
#[must_use]
pub(crate) struct FinishedTask(RecordRef);

impl From<Task> for FinishedTask {
    #[inline]
    fn from(mut task: Task) -> Self {
        task.free_long_lists();
        Self(task.0)
    }
}

/// Threads that finish tasks return records here in batches, and a submitter takes them all at
/// once.
#[derive(Default)]
pub(crate) struct ReturnedRecords([CachePadded<Shard>; 8]);

#[derive(Default)]
struct Shard {
    /// Lets an empty shard be skipped without its lock.
    has_records: AtomicBool,
    records: Mutex<VecDeque<RecordRef>>,
}

impl ReturnedRecords {
    pub fn extend(&self, records: impl IntoIterator<Item = FinishedTask>) {
        // If all shards are locked, wait for the first.
        let free = self.0.iter().find_map(|shard| Some((shard, shard.records.try_lock()?)));
        let (shard, mut list) = free.unwrap_or_else(|| (&self.0[0], self.0[0].records.lock()));
        list.extend(records.into_iter().map(|finished| finished.0));
        shard.has_records.store(true, Relaxed);
    }

    fn move_to(&self, free: &mut VecDeque<RecordRef>) {
        for shard in self.0.iter().filter(|shard| shard.has_records.load(Relaxed)) {
            let mut list = shard.records.lock();
            free.append(&mut list);
            shard.has_records.store(false, Relaxed);
        }
    }
}

/// Another core wrote a record last, so it is prefetched this many tasks before it is needed.
const LOOK_AHEAD: usize = 8;

/// The pool grows by this many records, which are contiguous.
const SLAB: usize = 32;

/// The submitters' side of the pool.
#[derive(Default)]
pub(crate) struct RecordPool {
    slabs: Vec<RecordRef>,
    free: VecDeque<RecordRef>,
}

impl RecordPool {
    /// A task whose fields are still to be set. Its job is `Done`, or a body that has been left to linger.
    #[inline(always)]
    pub fn take(&mut self, returned: &ReturnedRecords, id: u64, accesses: usize) -> Task {
        if self.free.len() <= LOOK_AHEAD {
            self.refill(returned);
        }
        let (later, record) = (self.free[LOOK_AHEAD].0.as_ptr(), self.free.pop_front());
        prefetch(later.cast(), accesses);
        let record = record.expect("the pool has been refilled");
        record.later.store(later, Relaxed);
        record.lifecycle.reuse(id);
        let mut task = Task(record);
        task.id = id;
        task
    }

    /// Takes back a task that was never submitted.
    pub fn put_back(&mut self, task: Task) {
        self.free.push_front(FinishedTask::from(task).0);
    }

    #[cold]
    fn refill(&mut self, returned: &ReturnedRecords) {
        returned.move_to(&mut self.free);
        if self.free.len() > LOOK_AHEAD {
            return;
        }
        let slab: Box<[_]> = (0..SLAB).map(|_| Record::new()).collect();
        let first = NonNull::from(Box::leak(slab)).cast::<Record>();
        self.slabs.push(RecordRef(first));
        // SAFETY: each lies within the slab.
        self.free.extend((0..SLAB).map(|index| RecordRef(unsafe { first.add(index) })));
    }
}

impl Drop for RecordPool {
    fn drop(&mut self) {
        for first in &self.slabs {
            // SAFETY: leaked by `refill`. The runtime has no task and no thread left.
            drop(unsafe { Box::from_raw(first.0.cast::<[Record; SLAB]>().as_ptr()) });
        }
    }
}
