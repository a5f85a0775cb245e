//! Running a task on the worker whose cache has its output.
//!
//! Each large cell remembers its last use. A ready task that writes one goes into the mailbox of that
//! use's worker, so the slabs of an iteration stay with their cores. A worker takes the task whose cell
//! it has used most recently, so each pass over the slabs starts with what the last left in the cache.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use crate::graph::TaskData;
use crate::memory::Cell;

/// A smaller cell moves between caches about as fast as its task would between workers.
const LARGE_BYTES: usize = 64 << 10;

pub(crate) fn is_large(cell: &Cell) -> bool {
    cell.extent().bytes() >= LARGE_BYTES
}

#[derive(Clone, Copy)]
pub(super) struct Affinity {
    pub worker: usize,
    /// How many large tasks that worker had run by then, from 1.
    pub time: u64,
}

/// An [`Affinity`], with its time in the high bits. It is 0 before the first use.
#[derive(Default)]
pub(crate) struct LastUse(AtomicU64);

const WORKER_BITS: u32 = 16;

impl Affinity {
    /// For a task that [writes a large cell](TaskData::writes_much), and is about to run.
    #[cold]
    pub fn note(self, task: &TaskData) {
        for each in task.uses.iter().filter(|each| is_large(&each.cell)) {
            each.cell.last_use.0.store(self.time << WORKER_BITS | self.worker as u64, Relaxed);
        }
    }

    #[inline]
    pub fn of(task: &TaskData) -> Option<Self> {
        if task.writes_much && task.priority == 0 { Self::of_outputs(task) } else { None }
    }

    #[cold]
    fn of_outputs(task: &TaskData) -> Option<Self> {
        let outputs = task.uses.iter().filter(|each| each.mode.writes());
        let last = outputs
            .map(|each| each.cell.last_use.0.load(Relaxed))
            .max()
            .filter(|&last| last > 0)?;
        Some(Self { worker: usize::from(last as u16), time: last >> WORKER_BITS })
    }
}
