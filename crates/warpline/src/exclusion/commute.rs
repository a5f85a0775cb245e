//! Ordering commutative updates among other tasks.
//!
//! A run of them stands in a cell's history as readers do, so they have no edges among themselves.
//! A chore at each end of the run keeps it apart from the real readers.

use std::collections::HashSet;

use super::{Exclusion, Locks};
use crate::graph::{Mode, NodeId, SubmitGuard, Task};

/// The leaves whose latest tasks commute.
#[derive(Default)]
pub(crate) struct Commuting(HashSet<NodeId>);

impl Commuting {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn forget(&mut self, leaf: NodeId) {
        if !self.is_empty() {
            self.0.remove(&leaf);
        }
    }

    /// Call for a task with [`Mode::Commute`], before it enters the graph.
    pub fn require_locks(task: &mut Task) {
        let commuted = task.uses.iter().filter(|each| each.mode == Mode::Commute);
        let cells: Vec<_> = commuted.map(|each| each.cell).collect();
        Locks::require(task, Exclusion::TakeTurns, cells);
    }
}

/// Begins or ends a run on each of a task's leaves, as its mode there requires.
#[cold]
pub(crate) fn before_task(guard: &mut SubmitGuard<'_>, leaves: &[(NodeId, Mode)]) {
    for &(leaf, mode) in leaves {
        let open = &mut guard.state.commuting.0;
        let (begins, ends) = match mode {
            Mode::Commute => (open.insert(leaf), false),
            _ => (false, open.remove(&leaf)),
        };
        let history = &guard.state.tree[leaf];
        if ends || begins && history.readers() > 0 {
            let users: Vec<_> = history.users().collect();
            if !users.is_empty() {
                let chore = guard.submit_chore(&users, || ());
                guard.state.tree[leaf].set_writer(chore);
            }
        }
    }
}
