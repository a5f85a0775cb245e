//! Looking ahead at the submitted tasks, while memory is tight.
//!
//! Each submission for a device lists its cells in the [`UpcomingUses`]. The launcher ignores those
//! until half of the budget is in use. Then its [`Prefetcher`] walks through them in order, so that
//! cells get their memory and their uploads whether or not their tasks are ready. It also tells the
//! evictor when each cell is needed next.

use std::collections::{HashMap, VecDeque};

use super::cell::CellRef;
use crate::graph::{CellUse, Job, Mode, NodeId, Task, TaskRef, Tree};

/// One cell of a task on a device. It may be looked at until that task is launched.
#[derive(Clone, Copy)]
pub(crate) struct UpcomingUse {
    pub task: TaskRef,
    pub cell: CellRef,
    pub mode: Mode,
    /// The task that writes the cell before this one.
    pub writer: Option<TaskRef>,
    /// Whether the cell may be prefetched: it gets a block of its own, with default options.
    pub can_prefetch: bool,
}

/// By device, in the order of submission.
#[derive(Default)]
pub(crate) struct UpcomingUses(Vec<Vec<UpcomingUse>>);

impl UpcomingUses {
    /// What has been submitted for this device since the last call.
    pub fn take(&mut self, device: usize) -> Vec<UpcomingUse> {
        self.0.get_mut(device).map(std::mem::take).unwrap_or_default()
    }

    /// Call before the task enters the histories of these leaves.
    #[inline(never)]
    pub fn add(
        &mut self,
        task: &Task,
        device: usize,
        tree: &Tree,
        leaves: &[(NodeId, Mode)],
        job: &Job,
    ) {
        if self.0.len() <= device {
            self.0.resize_with(device + 1, Vec::new);
        }
        let uses = &mut self.0[device];
        // Amortised constant work, since pruning leaves room for as many uses as it kept.
        if uses.len() + task.uses.len() > uses.capacity() {
            uses.retain(|each| !each.task.has_been_launched());
            let room = uses.len().max(256) + task.uses.len();
            uses.shrink_to(4 * room);
            uses.reserve(room);
        }
        // The histories do not show who writes before a child, or before a task that commutes.
        let is_child = task.has_kin && task.kin.as_ref().is_some_and(|kin| kin.is_child());
        let can_prefetch = !(is_child || task.has_locks || matches!(job, Job::Upload(_)))
            && task.args.iter().all(|arg| arg.cells <= 1);
        let this = task.to_ref();
        for (index, &CellUse { cell, mode, .. }) in task.uses.iter().enumerate() {
            let writer = can_prefetch.then(|| tree[leaves[index].0].writer).flatten();
            uses.push(UpcomingUse { task: this, cell, mode, writer, can_prefetch });
        }
    }
}

/// Data fetched for unfinished tasks may take the memory divided by this. The rest is for data that
/// tasks reuse.
const AHEAD_SHARE: usize = 4;

/// How many entries of `ahead` each call of `extend` may scan, on average, for tasks that finished
/// out of order.
const SWEEP: usize = 256;

#[derive(Default)]
pub(crate) struct Prefetcher {
    /// The uses that have not been handled yet.
    upcoming: VecDeque<UpcomingUse>,
    /// By cell, the tasks that need it, in order. Launched ones are dropped as they are met.
    users: HashMap<usize, VecDeque<TaskRef>>,
    /// How many more users may be added before they are pruned.
    room: usize,
    /// Each prefetch: its task and its bytes.
    ahead: VecDeque<(TaskRef, usize)>,
    ahead_bytes: usize,
    sweep_credit: usize,
    /// The id of the last known task.
    last: u64,
}

impl Prefetcher {
    pub fn extend(&mut self, uses: Vec<UpcomingUse>) {
        self.last = uses.last().map_or(self.last, |each| each.task.id);
        if uses.len() > self.room {
            self.room = self.prune().max(1024) + uses.len();
        }
        self.room -= uses.len();
        for each in uses {
            if each.mode != Mode::Follow && !each.task.has_been_launched() {
                self.users.entry(each.cell.key()).or_default().push_back(each.task);
                self.upcoming.push_back(each);
            }
        }
        while let Some(&(task, bytes)) = self.ahead.front()
            && task.has_finished()
        {
            self.ahead.pop_front();
            self.ahead_bytes -= bytes;
        }
        self.sweep_credit += SWEEP;
        if self.sweep_credit >= self.ahead.len() {
            self.sweep_credit = 0;
            self.ahead.retain(|(task, _)| !task.has_finished());
            self.ahead_bytes = self.ahead.iter().map(|(_, bytes)| bytes).sum();
        }
    }

    /// Returns how many users are left.
    fn prune(&mut self) -> usize {
        self.upcoming.retain(|each| !each.task.has_been_launched());
        self.users.retain(|_, users| {
            users.retain(|user| !user.has_been_launched());
            !users.is_empty()
        });
        self.users.values().map(VecDeque::len).sum()
    }

    /// Whether all uses up to this task's have been handled.
    pub fn has_passed(&self, task: u64) -> bool {
        self.upcoming.front().map_or(task <= self.last, |next| task < next.task.id)
    }

    /// The next use to handle.
    pub fn peek(&self) -> Option<UpcomingUse> {
        self.upcoming.front().copied()
    }

    pub fn advance(&mut self) {
        self.upcoming.pop_front();
    }

    /// Whether fetching these bytes for `task` would exceed `limit / AHEAD_SHARE`. The first task
    /// may fetch any amount.
    pub fn is_too_far_ahead(&self, task: TaskRef, bytes: usize, limit: usize) -> bool {
        let is_first = self.ahead.front().is_none_or(|(first, _)| first.id == task.id);
        !is_first && self.ahead_bytes + bytes > limit / AHEAD_SHARE
    }

    pub fn note_fetched(&mut self, task: TaskRef, bytes: usize) {
        self.ahead.push_back((task, bytes));
        self.ahead_bytes += bytes;
    }

    pub fn is_at_end(&self) -> bool {
        self.upcoming.is_empty()
    }

    pub fn has_several_tasks(&self) -> bool {
        self.upcoming.front().is_some_and(|next| next.task.id != self.last)
    }

    /// Whether every known task has been launched.
    pub fn is_over(&self) -> bool {
        self.users.values().flatten().all(TaskRef::has_been_launched)
    }

    /// The first task that is yet to use the cell with this key.
    pub fn next_user(&mut self, cell: usize) -> Option<u64> {
        let users = self.users.get_mut(&cell)?;
        while users.front().is_some_and(TaskRef::has_been_launched) {
            users.pop_front();
        }
        users.front().map(|user| user.id)
    }
}
