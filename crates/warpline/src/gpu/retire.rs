//! Retiring tasks that have run, and handling the failures that show only then.
//!
//! By the time a status word shows a failure, dependents may have been launched on the task's
//! output. Each records which writer's output it saw, and tasks retire after their predecessors, so
//! the failure reaches all dependents before the host can read any of their outputs.

use std::collections::HashMap;

use super::launcher::Launcher;
use super::streams::{Streams, VectorClock};
use crate::graph::{Job, Mode, Task, TaskData};
use crate::memory::Change;
use crate::nested::Kin;
use crate::{Cause, TaskError};

/// Failures that show only after their task has run.
#[derive(Default)]
pub(super) struct LateFailures {
    /// By the id of the writer whose output is invalid: the failure, and the work that may have
    /// read that output.
    by_writer: HashMap<u64, (TaskError, VectorClock)>,
    /// How many launched tasks have a [`StatusCheck`](super::StatusCheck) that has not been read.
    open_checks: usize,
}

impl LateFailures {
    pub fn note_launch(&mut self, task: &TaskData) {
        self.open_checks += usize::from(task.check.is_some());
    }

    /// Whether a task whose work has been queued may yet turn out to have failed.
    pub fn are_possible(&self, streams: &Streams) -> bool {
        self.open_checks > 0 || streams.list.has_refusals() || !self.by_writer.is_empty()
    }

    /// Fails a task that has run if its status says so, if the driver refused one of its deferred
    /// launches, or if it read the output of one that failed late.
    fn check(&mut self, task: &mut TaskData, streams: &mut Streams) {
        let known = task.failure.as_ref().map(TaskError::id);
        if !self.by_writer.is_empty() {
            let inputs = task.uses.iter().filter(|each| each.mode.takes_poison());
            for (failure, _) in inputs.filter_map(|input| self.by_writer.get(&input.seen_writer)) {
                failure.keep_if_earliest(&mut task.failure);
            }
        }
        if let Some(error) = streams.list.take_refusal(task.id) {
            task.fail(Cause::Device(error));
        }
        if let Some(check) = task.check.take() {
            self.open_checks -= 1;
            if let Err((cause, step)) = check.read(task.failure.is_none()) {
                task.fail_as(step, cause);
            }
        }
        if task.has_kin {
            Kin::share_failure(task);
        }
        // A failure that was known at the launch reached the dependents before they were launched.
        if let Some(failure) = task.failure.as_ref().filter(|failure| Some(failure.id()) != known) {
            // The task that combines a reduction's buffer sees it as the output of the task that
            // initialised it.
            let buffers =
                task.uses.iter().filter(|each| each.mode.reduces()).map(|each| each.seen_writer);
            for writer in buffers.chain([task.id]) {
                let mut earliest = self.by_writer.remove(&writer).map(|(earlier, _)| earlier);
                failure.keep_if_earliest(&mut earliest);
                self.by_writer.extend(earliest.map(|failure| (writer, (failure, streams.tails()))));
            }
        }
    }
}

impl Launcher<'_> {
    /// Retires the tasks that are known to have run.
    pub fn retire_completed(&mut self) {
        self.stager.unpin_peers(&self.streams.done);
        let mut completed = std::mem::take(&mut self.completed);
        self.streams.take_completed(&mut completed);
        completed
            .iter_mut()
            .for_each(|(_, task)| self.late_failures.check(task, &mut self.streams));
        self.late_failures.by_writer.retain(|_, (_, readers)| !self.streams.done.covers(readers));
        self.retire(completed.drain(..).map(|(_, task)| task));
        self.completed = completed;
        self.ready.resume_deferred();
    }

    pub fn retire(&mut self, tasks: impl IntoIterator<Item = Task>) {
        let (mut finished, mut has_left) = (Vec::new(), false);
        for mut task in tasks {
            has_left = true;
            task.poison_remaining_outputs();
            task.gather_buffers.drain(..).for_each(|mut each| each.end_moves(self.scheduler));
            for each in task.uses.iter().filter(|each| each.mode == Mode::ReadOnce) {
                each.cell.drop_spare_copy(self.device, &self.streams.done);
            }
            if let Job::Fetch(fetch) = &task.job {
                fetch.deliver(&task);
            }
            let mut pass_on = |ready: Task| match ready.device {
                Some(device) if device == self.device => self.ready.push(ready),
                _ => self.scheduler.route(ready),
            };
            if task.awaits_children()
                && let Some(family) = Kin::of(&mut task).children.take()
            {
                let Some(parent) = family.take_parent(self.scheduler, task, &mut pass_on) else {
                    continue;
                };
                task = parent;
            }
            finished.push(self.scheduler.finish(task, pass_on));
        }
        self.note(if has_left { Change::TaskLeft } else { Change::CopyEnded });
        self.scheduler.count_out(finished);
    }
}
