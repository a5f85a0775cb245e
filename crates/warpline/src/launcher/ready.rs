//! Tasks that wait only for room on a lane.

use std::collections::BinaryHeap;

use super::lanes::{Lanes, ORDINARY, URGENT};
use crate::task::{Ranked, Task};

/// A queue for each urgent lane and one for the others, so that a full lane holds up only its own.
#[derive(Default)]
pub(super) struct Ready {
    urgent: [BinaryHeap<Ranked>; 2],
    ordinary: BinaryHeap<Ranked>,
}

/// The index among the urgent lanes, if the priority is one of theirs.
pub(super) fn urgency(priority: i32) -> Option<usize> {
    (priority > 0).then_some(usize::from(priority > 1))
}

impl Ready {
    pub fn push(&mut self, task: Task) {
        urgency(task.priority)
            .map_or(&mut self.ordinary, |level| &mut self.urgent[level])
            .push(task.into());
    }

    pub fn is_empty(&self) -> bool {
        self.ordinary.is_empty() && self.urgent.iter().all(BinaryHeap::is_empty)
    }

    /// The first task, by priority and then by age, that some lane has room for.
    pub fn pop(&mut self, lanes: &Lanes) -> Option<Task> {
        let mut urgent = self.urgent.iter_mut().zip(URGENT).rev();
        let queue = match urgent.find(|(queue, lane)| !queue.is_empty() && !lanes.is_full(*lane)) {
            Some((queue, _)) => queue,
            None if (0..ORDINARY).any(|lane| !lanes.is_full(lane)) => &mut self.ordinary,
            None => return None,
        };
        queue.pop().map(|first| first.task)
    }
}

impl Extend<Task> for Ready {
    fn extend<I: IntoIterator<Item = Task>>(&mut self, tasks: I) {
        tasks.into_iter().for_each(|task| self.push(task));
    }
}
