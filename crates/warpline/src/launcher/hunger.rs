//! Tasks that find no device memory.
//!
//! Memory comes back when tasks finish and data is dropped, anywhere in the runtime. So such a task
//! waits while anything else is going on, and fails only when nothing is.

use std::collections::BinaryHeap;
use std::sync::atomic::Ordering::Acquire;

use super::{Launcher, Port};
use crate::Cause;
use crate::memory::{Pool, Shortage};
use crate::task::{Ranked, Task, Work};

#[derive(Default)]
pub(super) struct Starved {
    tasks: BinaryHeap<Ranked>,
    /// The bytes in use when a task last found too little.
    in_use: usize,
}

impl Starved {
    pub fn is_empty(&self) -> bool {
        self.tasks.is_empty()
    }
}

impl Launcher<'_> {
    /// Returns the task unless it has to wait for memory. It fails at once if none could be enough.
    ///
    /// `get` is told whether the pool may take more from the device than is asked of it.
    #[inline(never)]
    pub(super) fn with_memory(
        &mut self,
        mut task: Task,
        get: fn(&Self, &mut Work, bool) -> Result<(), Shortage>,
    ) -> Option<Task> {
        let mut result = get(self, &mut task, true);
        // What the task's first block reserved may be what its second lacks.
        if matches!(result, Err(Shortage::Full)) && self.port.pool.trim() {
            result = get(self, &mut task, false);
        }
        match result {
            Ok(()) => {}
            Err(Shortage::Failed(error)) => task.fail(Cause::Device(error)),
            Err(Shortage::Full) => {
                let (budget, in_use) = self.port.pool.usage();
                if needed_bytes(&task) <= budget {
                    self.starved.in_use = in_use;
                    self.starved.tasks.push(task.into());
                    return None;
                }
                self.fail_for_memory(&mut task);
            }
        }
        Some(task)
    }

    /// If memory has come back, stages starved tasks until one starves again. Says whether it did.
    pub(super) fn feed_starved(&mut self) -> bool {
        if self.starved.is_empty() || self.port.pool.usage().1 >= self.starved.in_use {
            return false;
        }
        while let Some(next) = self.starved.tasks.pop() {
            let others = self.starved.tasks.len();
            self.restage(next.task);
            if self.starved.tasks.len() > others {
                break;
            }
        }
        true
    }

    pub(super) fn nothing_will_be_freed(&self) -> bool {
        // Work passes from launchers to rings, workers and callers, and back.
        let ports_rest = || self.engine.ports().iter().all(Port::is_at_rest);
        ports_rest()
            && self.engine.workers.are_idle()
            && self.engine.busy_callers.load(Acquire) == 0
            && ports_rest()
    }

    /// Tries every starved task once more. If none gets anywhere, they fail.
    pub(super) fn give_up_on_starved(&mut self) {
        let tasks = std::mem::take(&mut self.starved.tasks).into_sorted_vec();
        let count = tasks.len();
        for next in tasks.into_iter().rev() {
            self.restage(next.task);
        }
        if self.starved.tasks.len() == count {
            for Ranked { mut task, .. } in std::mem::take(&mut self.starved.tasks) {
                self.fail_for_memory(&mut task);
                self.ready.push(task);
            }
        }
    }

    fn fail_for_memory(&self, task: &mut Work) {
        let (budget, in_use) = self.port.pool.usage();
        task.fail(Cause::DeviceMemory { needed: needed_bytes(task), budget, in_use });
    }
}

fn needed_bytes(task: &Work) -> usize {
    let mut cells: Vec<_> =
        task.uses.iter().map(|each| (&raw const *each.cell, each.cell.extent().bytes())).collect();
    cells.sort_unstable();
    cells.dedup();
    Pool::rounded(
        cells
            .iter()
            .fold(0, |sum: usize, (_, bytes)| sum.saturating_add(*bytes))
            .min(isize::MAX as usize),
    )
}
