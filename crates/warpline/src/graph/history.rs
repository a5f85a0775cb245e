//! Who last wrote a cell, and who has read it since. That gives a task its predecessors.

use super::claim::Mode;
use super::task::TaskRef;

/// It may be used only under the submission lock.
#[derive(Clone, Default)]
pub(crate) struct History {
    pub writer: Option<TaskRef>,
    readers: Vec<TaskRef>,
    /// The last task that claimed this cell, and its mode.
    claim: (u64, Mode),
}

impl History {
    pub fn is_idle(&self) -> bool {
        self.users().next().is_none()
    }

    /// Some of them may have finished.
    pub fn readers(&self) -> usize {
        self.readers.len()
    }

    /// Returns `false` if this task has already claimed the cell, and either claim writes.
    pub fn claim(&mut self, task: u64, mode: Mode) -> bool {
        let (last_task, last_mode) = std::mem::replace(&mut self.claim, (task, mode));
        last_task != task || !(mode.writes() || last_mode.writes())
    }

    /// The unfinished tasks that a writer must follow.
    pub fn users(&self) -> impl Iterator<Item = TaskRef> {
        // Readers follow the writer, so whoever follows them follows it too.
        let last = if self.readers.is_empty() { self.writer.as_slice() } else { &self.readers };
        last.iter().copied().filter(|task| !task.is_finished())
    }

    /// Makes all later tasks on an idle cell follow `placeholder`.
    pub fn set_writer(&mut self, placeholder: TaskRef) {
        self.readers.clear();
        self.writer = Some(placeholder);
    }

    /// Adds a task to the history, and the tasks that it must follow to `predecessors`, without
    /// duplicates.
    #[inline(always)]
    pub fn record(&mut self, task: TaskRef, mode: Mode, predecessors: &mut Vec<TaskRef>) {
        if mode.is_ordered_as_write() && !self.readers.is_empty() {
            for &reader in &self.readers {
                if !reader.is_finished() && reader.add_follower(task.id) {
                    predecessors.push(reader);
                }
            }
            self.readers.clear();
        } else if let Some(writer) = self.writer {
            if writer.is_finished() {
                self.writer = None;
            } else if writer.add_follower(task.id) {
                predecessors.push(writer);
            }
        }
        if mode.is_ordered_as_write() {
            self.writer = Some(task);
            return;
        }
        if self.readers.len() == self.readers.capacity() {
            self.prune_readers();
        }
        self.readers.push(task);
    }

    /// Pruning when full, and then reserving as much as was kept, takes amortized constant time and
    /// keeps the list within a multiple of the window.
    #[cold]
    fn prune_readers(&mut self) {
        self.readers.retain(|reader| !reader.is_finished());
        self.readers.reserve(self.readers.len());
    }
}
