//! Getting a task's data into host memory.

use std::sync::Arc;

use crate::engine::Engine;
use crate::task::{Task, Use, Work};

impl Engine {
    /// Returns the task with its arguments resolved, or with its failure set. If it must wait for
    /// downloads, it is routed again when they have arrived.
    pub(super) fn stage_on_host(self: &Arc<Self>, mut task: Task) -> Option<Task> {
        task.check_copies();
        if !task.uses.iter().all(|each| each.cell.is_plain()) {
            task = self.fetch_inputs(task)?;
            if task.failure.is_none() {
                task.uses.iter().for_each(|each| each.cell.use_on_host(task.id, each.mode));
            }
        }
        if task.failure.is_none() {
            for (arg, uses) in task.accesses() {
                arg.at = uses.first().and_then(|first| first.cell.on_host()).unwrap_or(arg.at);
            }
        }
        Some(task)
    }

    fn fetch_inputs(self: &Arc<Self>, mut task: Task) -> Option<Task> {
        let copy_failed = task.failure.is_some();
        task.inherit_poison();
        // A scope that ends takes back all that is sound, even if some of it is not.
        if copy_failed || task.failure.is_some() && !task.has_caller {
            return Some(task);
        }
        let allocate =
            |each: &Use| each.cell.allocate_on_host(!each.mode.reads() && !task.has_caller);
        if let Err(cause) = task.uses.iter().try_for_each(allocate) {
            task.fail(cause);
            return Some(task);
        }
        let inputs = task.uses.iter().filter(|each| each.mode.reads());
        if inputs.filter(|each| self.fetch_to_host(each.cell, &task)).count() == 0 {
            return Some(task);
        }
        task.failure = None;
        task.park().into_iter().for_each(|task| self.route(task));
        None
    }
}

impl Work {
    fn inherit_poison(&mut self) {
        for input in self.uses.iter().filter(|each| each.mode.reads()) {
            input
                .cell
                .lock()
                .poison
                .iter()
                .for_each(|poison| _ = poison.keep_if_earliest(&mut self.failure));
        }
    }
}
