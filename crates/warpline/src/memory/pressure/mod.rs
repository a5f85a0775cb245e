//! Tasks that are blocked for device memory, and the rule by which each of them runs or fails.
//!
//! 1. **In order.** Memory goes to tasks in the order of submission. A task evicts only what is needed
//!    later than by itself, so none can undo an earlier one's work.
//! 2. **Out of order.** Earlier tasks may be waiting for anything, a later one included. So whenever the
//!    device is *stalled*, with no kernel and no copy under way, there is a *round*: the oldest blocked task
//!    that can be helped evicts whatever is not pinned, at last its own data too, to lay that out anew.
//!    Step 1 may take that memory for an earlier task which waits for this one, as a parent's successor waits
//!    for a child. So once a task has been served twice, step 1 pauses until a task leaves the device.
//! 3. **Waiting.** After a round that helps nobody, transfers to other ranks that have not begun are asked
//!    for their blocks. The next round comes when a task has left the device, the pool's [`Usage`] shows
//!    that something was freed or unpinned, or the runtime is at rest. Nothing tells of an interrupt, or
//!    of memory that other code frees, so each poll meanwhile tries one of the tasks with what is free.
//! 4. **Failing.** A runtime at rest frees nothing by itself. After two such rounds at rest in a row, the
//!    blocked tasks fail. It takes two, since being at rest is seen from outside and a moment late.
//!
//! Every round ends, since a task is served at most [`MAX_SERVINGS`] times in a stall. No step depends on
//! the time.

use std::collections::{BTreeMap, HashMap};

use super::evict::{Evictable, Evicted};
use super::pool::Usage;

/// A task that keeps coming back has lost its memory before its launch: it lacked a gather buffer too, or
/// the rest of its batch.
const MAX_SERVINGS: usize = 4;

/// What the rule needs of a launcher.
pub(crate) trait DeviceMemory {
    type Task;

    fn usage(&self) -> Usage;
    /// Whether all earlier tasks have had their memory.
    fn is_due(&self, task: u64) -> bool;
    /// Gives memory to the next upcoming use. Says whether there was one, and that could be done now.
    fn prefetch_next(&mut self) -> bool;
    /// Stages the task with what is free. If that is too little, it comes back with the bytes that it lacks.
    fn retry(&mut self, task: Self::Task) -> Option<(Self::Task, usize)>;
    fn evict(&mut self, bytes: usize, which: Evictable) -> Evicted;
    fn can_evict(&mut self) -> bool;
    fn is_writing_back(&self) -> bool;
    /// Frees the dropped data that only waits for a worker.
    fn begin_round(&mut self);
    /// Has the sends that other ranks have not accepted move their data to the host.
    fn recall_transfers(&mut self);
    fn fail(&mut self, tasks: Vec<Self::Task>);
}

/// What has happened on the device.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Change {
    CopyEnded,
    /// A task has finished, or has been handed to outside code.
    TaskLeft,
}

/// One device's blocked tasks.
pub(crate) struct MemoryPressure<T> {
    /// By id.
    blocked: BTreeMap<u64, T>,
    /// Whether serving in order may get further than it last did.
    has_news: bool,
    /// The bytes in use when tasks were last served.
    in_use: usize,
    stall: Option<Stall>,
}

/// What the rounds have tried since a task last left the device, or the usage changed.
#[derive(Default)]
struct Stall {
    /// As it was before the first of them.
    usage: Usage,
    attempts: HashMap<u64, Attempts>,
    has_nothing_to_evict: bool,
    has_served_again: bool,
    /// Set after a round that helped nobody: the tasks that have been blocked since.
    untried: Option<Vec<u64>>,
    /// Whether the runtime was at rest before the last such round.
    was_at_rest: bool,
    /// Whether memory has been freed since.
    has_freed: bool,
    /// The task that was tried last while waiting.
    last_polled: u64,
}

#[derive(Default)]
struct Attempts {
    servings: usize,
    has_evicted_own_data: bool,
    /// Even that was too little. It evicts no more, or two such tasks would undo each other.
    is_too_large: bool,
}

impl<T> Default for MemoryPressure<T> {
    fn default() -> Self {
        Self { blocked: BTreeMap::new(), has_news: false, in_use: 0, stall: None }
    }
}

impl<T> MemoryPressure<T> {
    pub fn is_empty(&self) -> bool {
        self.blocked.is_empty()
    }

    /// Takes a task that staging found no memory for.
    pub fn block(&mut self, id: u64, task: T, may_be_due: bool) {
        self.has_news |= may_be_due;
        self.blocked.insert(id, task);
        if let Some(Stall { untried: Some(untried), .. }) = &mut self.stall {
            untried.push(id);
        }
    }

    pub fn note(&mut self, change: Change) {
        self.has_news = true;
        if change == Change::TaskLeft {
            self.stall = None;
        }
    }

    /// Other threads free memory too, and do not tell the launcher.
    pub fn note_usage(&mut self, usage: Usage) {
        if usage.in_use < self.in_use {
            self.has_news = true;
            self.stall.iter_mut().for_each(|stall| stall.has_freed = stall.untried.is_some());
        }
    }

    /// Whether to [serve in order](Self::serve_in_order) now.
    #[inline]
    pub fn has_news(&self) -> bool {
        self.has_news
    }

    /// Step 1 of the rule.
    pub fn serve_in_order(&mut self, memory: &mut impl DeviceMemory<Task = T>) {
        let is_paused = self.stall.as_ref().is_some_and(|stall| stall.has_served_again);
        while !is_paused && self.serve_due(memory) && memory.prefetch_next() {}
        (self.has_news, self.in_use) = (false, memory.usage().in_use);
    }

    /// Says whether all tasks that are due have been served.
    fn serve_due(&mut self, memory: &mut impl DeviceMemory<Task = T>) -> bool {
        while let Some((&id, _)) = self.blocked.first_key_value()
            && memory.is_due(id)
        {
            if let Some(bytes) = self.retry(id, memory)
                && memory.evict(bytes, Evictable::NeededAfter(id)) != Evicted::Freed
            {
                return false;
            }
        }
        true
    }

    /// Steps 2 to 4, for a device that is stalled. Says whether the launcher has anything to do now.
    pub fn serve_out_of_order(
        &mut self,
        memory: &mut impl DeviceMemory<Task = T>,
        is_at_rest: bool,
    ) -> bool {
        let usage = memory.usage();
        let mut stall = self.stall.take().unwrap_or_else(|| Stall { usage, ..Stall::default() });
        let has_changed = stall.has_freed
            || usage.in_use < stall.usage.in_use
            || usage.changes != stall.usage.changes;
        stall.was_at_rest &= is_at_rest;
        if stall.untried.is_some() && (has_changed || is_at_rest) {
            stall = Stall { usage, was_at_rest: stall.was_at_rest, ..Stall::default() };
        }
        if stall.untried.as_ref().is_some_and(Vec::is_empty) {
            let has_helped = self.poll_one(&mut stall, memory);
            self.stall = Some(stall);
            return has_helped;
        }

        let ids = stall.untried.take().unwrap_or_else(|| self.blocked.keys().copied().collect());
        let has_helped = self.round(ids, &mut stall, memory);
        if has_helped {
            stall.has_nothing_to_evict = false;
        } else if is_at_rest && stall.was_at_rest {
            self.give_up(&stall, memory);
            return true;
        } else {
            (stall.untried, stall.was_at_rest) = (Some(Vec::new()), is_at_rest);
            memory.recall_transfers();
        }
        self.stall = Some(stall);
        has_helped
    }

    /// Says whether a task has been served, or a write-back has begun for one.
    fn round(
        &mut self,
        ids: Vec<u64>,
        stall: &mut Stall,
        memory: &mut impl DeviceMemory<Task = T>,
    ) -> bool {
        memory.begin_round();
        let mut has_helped = false;
        for id in ids {
            let attempts = stall.attempts.entry(id).or_default();
            if attempts.servings >= MAX_SERVINGS || !self.blocked.contains_key(&id) {
                continue;
            }
            let evicted = loop {
                let Some(bytes) = self.retry(id, memory) else {
                    attempts.servings += 1;
                    stall.has_served_again |= attempts.servings > 1;
                    break Evicted::Freed;
                };
                // Once an older task has been served, others get only what is free.
                if has_helped || stall.has_nothing_to_evict || attempts.is_too_large {
                    break Evicted::Nothing;
                }
                match attempts.evict_for(id, bytes, memory) {
                    Evicted::Freed => {}
                    Evicted::AfterWriteBack => break Evicted::AfterWriteBack,
                    Evicted::Nothing => {
                        // Otherwise each of the others would look at every cell in vain.
                        stall.has_nothing_to_evict = !memory.can_evict();
                        break Evicted::Nothing;
                    }
                }
            };
            has_helped |= evicted != Evicted::Nothing;
            if has_helped && evicted != Evicted::Freed {
                break;
            }
        }
        (self.has_news, self.in_use) = (false, memory.usage().in_use);
        has_helped
    }

    /// Tries the next of the tasks without evicting anything, and says whether it was served.
    fn poll_one(&mut self, stall: &mut Stall, memory: &mut impl DeviceMemory<Task = T>) -> bool {
        let mut in_turn = self.blocked.range(stall.last_polled + 1..).chain(&self.blocked);
        let Some((&id, _)) = in_turn.next() else { return false };
        stall.last_polled = id;
        let servings = &mut stall.attempts.entry(id).or_default().servings;
        let is_served = *servings < MAX_SERVINGS && self.retry(id, memory).is_none();
        *servings += usize::from(is_served);
        is_served
    }

    /// If the task stays blocked, returns about how many bytes it lacks.
    fn retry(&mut self, id: u64, memory: &mut impl DeviceMemory<Task = T>) -> Option<usize> {
        let (task, bytes) = memory.retry(self.blocked.remove(&id)?)?;
        self.blocked.insert(id, task);
        Some(bytes)
    }

    /// A later task that was served in this stall may only have lost its memory to the first, and stays.
    fn give_up(&mut self, stall: &Stall, memory: &mut impl DeviceMemory<Task = T>) {
        let mut failed = Vec::new();
        for (id, task) in std::mem::take(&mut self.blocked) {
            let was_served = stall.attempts.get(&id).is_some_and(|attempts| attempts.servings > 0);
            if was_served && !failed.is_empty() {
                self.blocked.insert(id, task);
            } else {
                failed.push(task);
            }
        }
        memory.fail(failed);
    }
}

impl Attempts {
    /// Evicts for the task that was staged last, and does the least harm that gains anything.
    fn evict_for(&mut self, id: u64, bytes: usize, memory: &mut impl DeviceMemory) -> Evicted {
        for which in [Evictable::NeededAfter(id), Evictable::OfOtherTasks] {
            match memory.evict(bytes, which) {
                Evicted::Nothing => {}
                evicted => return evicted,
            }
        }
        if self.has_evicted_own_data {
            self.is_too_large = true;
            return Evicted::Nothing;
        }
        // Its own data may split the free memory into pieces that are each too small.
        memory.evict(usize::MAX, Evictable::All);
        if memory.is_writing_back() {
            return Evicted::AfterWriteBack;
        }
        self.has_evicted_own_data = true;
        Evicted::Freed
    }
}

#[cfg(test)]
mod tests;
