//! Tasks that have no order among themselves, but must not use a cell at the same time.
//!
//! - Tasks that [`commute`] on a cell take turns. On one device, a turn ends with the launch, since
//!   the device runs work on a cell in the order of its launches.
//! - Children that have different parts of one of their parent's cells may run together, but only at
//!   one place: a cell's copies are valid or stale as a whole.
//!
//! A ready task takes all its locks or none before it is staged, so nobody waits while holding one.
//! The state is [`Exclusions`], and [`Commuting`] under the submission lock.

mod commute;

use std::collections::hash_map::Entry;
use std::collections::{HashMap, VecDeque};

use parking_lot::Mutex;
use smallvec::SmallVec;

pub(crate) use commute::{Commuting, before_task};

use crate::graph::{Task, TaskData};
use crate::memory::CellRef;

#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub(crate) enum Exclusion {
    #[default]
    TakeTurns,
    OnePlace,
}

/// The locks that a task needs.
#[derive(Default)]
pub(crate) struct Locks {
    kind: Exclusion,
    cells: SmallVec<[usize; 2]>,
    are_held: bool,
}

type Key = (Exclusion, usize);

/// The locks that are held or waited for.
#[derive(Default)]
pub(crate) struct Exclusions(Mutex<HashMap<Key, Lock>>);

#[derive(Default)]
struct Lock {
    holders: usize,
    /// Where the holders run.
    device: Option<usize>,
    /// Whether another task at that place may join them.
    is_shared: bool,
    waiting: VecDeque<Task>,
}

impl Locks {
    /// Makes a new task need a lock on each of these cells.
    pub fn require(task: &mut TaskData, kind: Exclusion, cells: impl IntoIterator<Item = CellRef>) {
        let mut cells: SmallVec<_> = cells.into_iter().map(CellRef::key).collect();
        cells.sort_unstable();
        cells.dedup();
        task.has_locks = !cells.is_empty();
        task.locks = Self { kind, cells, are_held: false };
    }

    fn keys(&self) -> impl Iterator<Item = Key> {
        self.cells.iter().map(|&cell| (self.kind, cell))
    }
}

impl Lock {
    fn admits(&self, task: &TaskData) -> bool {
        self.holders == 0 || self.is_shared && self.device == task.device
    }
}

impl Exclusions {
    /// Returns the task if it has its locks now. Otherwise it becomes ready again when it has.
    #[cold]
    pub fn acquire(&self, task: Task) -> Option<Task> {
        if task.locks.are_held { Some(task) } else { take_all(&mut self.0.lock(), task) }
    }

    /// Call when a task has been launched, unless children are to follow.
    #[cold]
    pub fn share(&self, task: &TaskData, ready: &mut dyn FnMut(Task)) {
        self.change(task, ready, |lock| lock.is_shared = true);
    }

    /// Call when a task's own work has run. Its children may need another place, but its turn lasts.
    pub fn release_places(&self, task: &mut TaskData, ready: &mut dyn FnMut(Task)) {
        if task.locks.kind == Exclusion::OnePlace {
            self.release(task, ready);
        }
    }

    pub fn release(&self, task: &mut TaskData, ready: &mut dyn FnMut(Task)) {
        if std::mem::take(&mut task.has_locks) && task.locks.are_held {
            self.change(task, ready, |lock| lock.holders -= 1);
        }
    }

    /// Changes each of a task's locks, and then serves those that wait for them, in order.
    fn change(&self, task: &TaskData, ready: &mut dyn FnMut(Task), change: impl Fn(&mut Lock)) {
        let (mut locks, mut served) = (self.0.lock(), SmallVec::<[Task; 2]>::new());
        task.locks.keys().for_each(|key| change(locks.get_mut(&key).expect("the task holds it")));
        for key in task.locks.keys() {
            while let Entry::Occupied(mut entry) = locks.entry(key) {
                let lock = entry.get_mut();
                if lock.waiting.front().is_some_and(|next| lock.admits(next)) {
                    let next = lock.waiting.pop_front();
                    served.extend(next.and_then(|next| take_all(&mut locks, next)));
                    continue;
                }
                if lock.holders == 0 {
                    entry.remove();
                }
                break;
            }
        }
        drop(locks);
        served.into_iter().for_each(ready);
    }
}

/// Gives the task all its locks, or queues it at one that it cannot have.
fn take_all(locks: &mut HashMap<Key, Lock>, mut task: Task) -> Option<Task> {
    let is_taken = |key: &Key| locks.get(key).is_some_and(|lock| !lock.admits(&task));
    let taken = task.locks.keys().find(is_taken);
    if let Some(key) = taken {
        locks.entry(key).or_default().waiting.push_back(task);
        return None;
    }
    for key @ (kind, _) in task.locks.keys() {
        let lock = locks.entry(key).or_default();
        lock.holders += 1;
        (lock.device, lock.is_shared) = (task.device, kind == Exclusion::OnePlace);
    }
    task.locks.are_held = true;
    Some(task)
}
