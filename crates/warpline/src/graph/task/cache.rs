//! Loading records before they are needed. Another core has usually written them last.

use std::mem::offset_of;
use std::ptr::NonNull;
use std::sync::atomic::Ordering::Relaxed;

use super::data::TaskData;
use super::{Edge, Record, Task, TaskRef};
use crate::graph::Arg;
use crate::memory::{CACHE_LINE, Cell, prefetch_all, prefetch_line};

impl Task {
    /// Starts loading the task's record.
    pub fn prefetch(&self) {
        prefetch_whole(self.0.0.as_ptr().cast());
    }

    /// Starts loading the task's accesses and their cells. Its record should be in the cache.
    #[inline]
    pub fn prefetch_cells(&self) {
        self.args
            .iter()
            .step_by(CACHE_LINE / size_of::<Arg>())
            .take(4)
            .for_each(|arg| prefetch_all(arg));
        self.uses.iter().take(8).for_each(|each| prefetch_all::<Cell>(&*each.cell));
    }

    /// For a task that is used immediately: its cache lines then load in parallel.
    #[inline]
    pub fn prefetched(&self) -> &Self {
        if self.predecessors() > 1 {
            self.prefetch();
        }
        self
    }

    /// Starts loading what a worker is likely to need after this task.
    #[inline]
    pub fn prefetch_next(&self) {
        if self.predecessors() <= 1 {
            // Such tasks tend to run in the order of submission.
            prefetch(self.0.later.load(Relaxed).cast(), self.uses.len());
        } else {
            self.0.lifecycle.on_finish.peek().into_iter().for_each(prefetch_edge);
        }
    }

    /// Starts loading the newest successor on the same device.
    pub fn prefetch_successor(&self) {
        if let Some(edge) = self.0.lifecycle.on_launch.peek() {
            // An edge usually lies within its own record, in the second line.
            prefetch_whole(edge.as_ptr().cast::<u8>().wrapping_sub(CACHE_LINE));
        }
    }
}

impl TaskRef {
    /// Starts loading what a successor needs.
    #[inline]
    pub fn prefetch(&self) {
        prefetch_line(self.record.0.as_ptr().cast());
    }
}

/// Loads an edge, and the count of shares that usually lies in the line before.
#[inline]
pub(super) fn prefetch_edge(edge: NonNull<Edge>) {
    prefetch_line(edge.as_ptr().cast());
    prefetch_line(edge.as_ptr().cast::<u8>().wrapping_sub(CACHE_LINE));
}

fn prefetch_whole(record: *const u8) {
    prefetch_all(record.cast::<Record>());
}

/// Loads the cache lines that pass between the submitter and the worker of a task with this many
/// accesses.
#[inline(always)]
pub(super) fn prefetch(record: *const u8, accesses: usize) {
    let line_of = |field: usize| (offset_of!(Record, data) + field) / CACHE_LINE;
    let load = |line: usize| prefetch_line(record.wrapping_add(CACHE_LINE * line));
    let uses = line_of(offset_of!(TaskData, uses));
    (0..=uses).for_each(load);
    if accesses > 1 {
        (uses + 1..=line_of(offset_of!(TaskData, args) - 1)).for_each(load);
    }
}
