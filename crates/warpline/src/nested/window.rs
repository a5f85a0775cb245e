//! Keeping a body's producers near their consumers.
//!
//! A body cannot sleep at the window, so its tasks wait instead. Once it has dropped more data than the
//! window admits, the tasks on its new data follow the freeing of the old.

use std::collections::VecDeque;
use std::sync::Arc;

use super::family::Family;
use super::running::current_family;
use crate::graph::{NodeId, Scheduler, SubmitGuard, TaskRef};

#[derive(Default)]
pub(super) struct BodyWindow {
    /// The chores that free the body's latest data, oldest first, each with its weight.
    chores: VecDeque<(TaskRef, u64)>,
    weight: u64,
    /// It follows all the chores before those.
    gate: Option<TaskRef>,
}

impl Family {
    /// Whether the body's later tasks may wait for the freeing of a datum that it drops. With children,
    /// that is safe only for its own data, since other tasks may be waiting for the parent.
    pub fn may_wait_for(&self, scheduler: &Scheduler, maker: u64) -> bool {
        maker == self.parent || self.declared.is_empty() && !scheduler.has_window_exemptions()
    }

    /// Call when the body has dropped such a datum, which `chore` will free.
    pub fn note_dropped(&self, guard: &mut SubmitGuard<'_>, chore: TaskRef, weight: u64) {
        let (window, limit) = (&mut self.lock().window, guard.scheduler.settings.byte_limit());
        window.chores.push_back((chore, weight));
        window.weight += weight;
        while let Some(&(oldest, weight)) = window.chores.front()
            && (window.weight >= limit || oldest.is_finished())
        {
            window.chores.pop_front();
            window.weight -= weight;
            window.gate = match window.gate.filter(|gate| !gate.is_finished()) {
                gate if oldest.is_finished() => gate,
                Some(gate) => Some(guard.submit_chore(&[gate, oldest], || ())),
                None => Some(oldest),
            };
        }
    }
}

/// Call when a body has made a datum.
#[cold]
pub(crate) fn hold_back(scheduler: &Arc<Scheduler>, root: NodeId) {
    let gate = current_family(scheduler.id).and_then(|family| family.lock().window.gate);
    gate.into_iter().for_each(|gate| scheduler.dependencies.lock().tree[root].set_writer(gate));
}
