//! Keeping a body's producers near their consumers.
//!
//! A body cannot sleep at the window, so its tasks wait instead. Once it has dropped more data than the
//! window admits, the tasks on its new data follow the freeing of the old.

use std::collections::VecDeque;
use std::sync::Arc;

use super::family::Family;
use super::running::current_family;
use crate::graph::{NodeId, Scheduler, TaskRef};

#[derive(Default)]
pub(super) struct BodyWindow {
    /// The chores that free the body's latest data, oldest first, each with its weight.
    chores: VecDeque<(TaskRef, u64)>,
    weight: u64,
    /// The last chore before those. It waits only for the body's own tasks.
    gate: Option<TaskRef>,
}

impl Family {
    /// Call when the body has dropped data of its own that `chore` will free.
    pub fn note_dropped(&self, chore: TaskRef, weight: u64, limit: u64) {
        let window = &mut self.lock().window;
        window.chores.push_back((chore, weight));
        window.weight += weight;
        while let Some(&(oldest, weight)) = window.chores.front()
            && (window.weight >= limit || oldest.is_finished())
        {
            (window.weight, window.gate) = (window.weight - weight, Some(oldest));
            window.chores.pop_front();
        }
    }
}

/// Call when a body has made a datum.
#[cold]
pub(crate) fn hold_back(scheduler: &Arc<Scheduler>, root: NodeId) {
    let gate = current_family(scheduler.id).and_then(|family| family.lock().window.gate);
    gate.into_iter().for_each(|gate| scheduler.dependencies.lock().tree[root].set_writer(gate));
}
