//! Putting a staged task on a stream.

use std::slice;

use warpline_device::DeviceError;

use super::backoff::wait_for_event;
use super::deferred::{Pace, TaskSet};
use super::gather::Gather;
use super::launcher::Launcher;
use super::status::{SimulatedKernel, StatusCheck};
use super::streams::{ORDINARY, Sharing, StreamPoint, URGENT, VectorClock};
use crate::Cause;
use crate::graph::{Acquired, Grant, Job, Mode, Task, TaskData};
use crate::memory::{Change, CopyState, Pin};
use crate::nested::{self, Family, Kin, Nesting};
use crate::replay::{Executable, Replay};
use crate::trace::{Label, Row, TimingEvent};

/// With this many other tasks ready, brief kernels gain more from a graph than from the streams.
const COMPANY: usize = ORDINARY;

/// Zeroing or gathering more than this takes longer than a short kernel.
const FEW_BYTES: usize = 4 << 20;

#[inline]
fn fills_much(task: &TaskData) -> bool {
    (task.has_blank_inputs || !task.gather_buffers.is_empty())
        && task.args.iter().any(|arg| arg.bytes() > FEW_BYTES)
}

/// Why a task got no stream. In the last two cases, the host has waited for all work on the device.
pub(super) enum NoStream {
    AllFull,
    NotCreated(DeviceError),
    NotOrdered,
}

impl Launcher<'_> {
    /// Stages a ready task, and launches it if it can be launched now.
    pub fn start(&mut self, task: Task) {
        let Some((mut task, needs)) = self.stage(task) else { return };
        let follows_nothing = || self.streams.done.covers(&needs);
        if task.failure.is_some() && follows_nothing() {
            self.refuse_if_acquired(&mut task);
            task.poison_outputs();
            return self.retire([task]);
        }
        let (must_wait, sharing) = match &task.job {
            // It must not get the output of a task that may yet turn out to have failed.
            _ if self.late_failures.are_possible(&self.streams)
                && task.needs_valid_inputs()
                && !follows_nothing() =>
            {
                (true, Sharing::Never)
            }
            Job::Run(_) if task.failure.is_none() && !fills_much(&task) => {
                (false, Sharing::IfShort)
            }
            Job::Fetch(_) => return self.start_fetch(task, &needs),
            // Nor must outside code.
            Job::Acquire(_) if !follows_nothing() => {
                self.streams.send_list();
                (self.late_failures.are_possible(&self.streams), Sharing::Never)
            }
            Job::Replay(Replay { of: Executable::Device(graph), repeat, .. }) => {
                (self.graphs.is_busy(graph, repeat.is_some(), &self.streams.done), Sharing::Never)
            }
            _ => (false, Sharing::Never),
        };
        if must_wait {
            return self.ready.defer(task);
        }
        match self.find_stream(&needs, task.priority, sharing) {
            Ok(stream_id) => self.launch(task, stream_id),
            Err(reason) => self.put_back(task, &reason),
        }
    }

    /// A stream that is ordered after `needs`.
    pub fn find_stream(
        &mut self,
        needs: &VectorClock,
        priority: i32,
        sharing: Sharing,
    ) -> Result<usize, NoStream> {
        // A body may take long, as when it compiles its kernel, so uploads must not wait for it.
        self.stager.outbox.send();
        let stream_id =
            self.chooser.choose(&self.streams, needs, priority).ok_or(NoStream::AllFull)?;
        let sharing = if self.chooser.is_on_single_stream() { Sharing::Always } else { sharing };
        let reason = match self.streams.open(stream_id) {
            Ok(()) if self.streams.prepare(stream_id, needs, sharing).is_ok() => {
                return Ok(stream_id);
            }
            Ok(()) => NoStream::NotOrdered,
            Err(error) => NoStream::NotCreated(error),
        };
        self.streams.drain();
        self.retire_completed();
        Err(reason)
    }

    pub fn put_back(&mut self, mut task: Task, reason: &NoStream) {
        match reason {
            NoStream::AllFull => return self.ready.defer(task),
            NoStream::NotCreated(error) => task.fail(Cause::Device(error.clone())),
            NoStream::NotOrdered => {}
        }
        self.ready.push(task);
    }

    /// A failed task takes its place on the stream too, to finish after its predecessors.
    pub fn launch(&mut self, mut task: Task, stream_id: usize) {
        let (point, mut pace) = (self.streams.advance(stream_id), Pace::Long);
        if task.failure.is_none() {
            if fills_much(&task) {
                self.streams.keep_tail_long(stream_id);
            }
            let filled = self.fill_inputs(&mut task, point);
            if let (Ok(()), Job::Acquire(_)) = (&filled, &task.job) {
                return self.hand_out(task, point);
            }
            filled.unwrap_or_else(|error| task.fail(Cause::Device(error)));
        }
        self.note_uses(&mut task, point);
        self.refuse_if_acquired(&mut task);
        if task.failure.is_none() {
            let start = self.begin_span(stream_id);
            let result;
            (result, pace) = match task.job {
                Job::Run(_) => self.run_body(&mut task, point),
                _ => (self.run_other_job(&mut task, point), Pace::Long),
            };
            match result {
                Ok(check) => task.check = check,
                Err(cause) => task.fail(cause),
            }
            self.end_span(start, stream_id, || Label::of(&task));
            if matches!(task.job, Job::Replay(_)) {
                // A graph is a lot of work, and the event keeps the launcher from running far
                // ahead.
                let _ = self.streams.record_event(stream_id);
            }
        }
        self.end_launch(task, point, pace);
    }

    /// Makes the successors on this device ready, and leaves the task with its stream until it has
    /// run.
    pub fn end_launch(&mut self, mut task: Task, point: StreamPoint, pace: Pace) {
        self.late_failures.note_launch(&task);
        if task.failure.is_none()
            && let Err(error) = self.copy_gathered(&mut task, point, Gather::Out)
        {
            task.fail(Cause::Device(error));
        }
        task.poison_outputs();
        // While memory is tight, tasks must keep to the order of submission.
        let is_in_wave = pace == Pace::Brief && !self.stager.is_tight;
        let mut release = |ready| match is_in_wave {
            true => self.ready.push_to_next_wave(ready, point.stream_id),
            false => self.ready.push_after(ready, Some(point.stream_id)),
        };
        let is_awaited = if task.awaits_children() {
            task.hold_successors();
            true
        } else {
            if task.has_locks {
                let ready = &mut |ready| self.scheduler.route(ready);
                self.scheduler.exclusions.share(&task, ready);
            }
            task.announce_launch(&mut release) > 1
        };
        self.streams.keep_until_done(point, task, is_awaited);
    }

    /// Queues the zeroing of blank inputs, and the copies into gather buffers.
    #[inline]
    pub fn fill_inputs(
        &mut self,
        task: &mut TaskData,
        point: StreamPoint,
    ) -> Result<(), DeviceError> {
        if task.has_blank_inputs {
            self.zero_blanks(task, point)?;
        }
        self.copy_gathered(task, point, Gather::In)
    }

    #[cold]
    fn zero_blanks(&mut self, task: &TaskData, point: StreamPoint) -> Result<(), DeviceError> {
        let stream = self.streams.stream(point.stream_id);
        // Staging has uploaded every input that was not blank.
        for input in task.uses.iter().filter(|each| each.mode.reads()) {
            let mut state = input.cell.lock_for_device();
            let replica = state.on(self.device);
            if let (CopyState::Stale, Some(allocation)) = (&replica.content, &replica.allocation) {
                // SAFETY: the task keeps the memory until it has run, and nothing valid is in it.
                unsafe { stream.zero(allocation.at, input.cell.extent()) }?;
                (replica.content, replica.written) = (CopyState::Valid, point);
            }
        }
        Ok(())
    }

    #[inline]
    fn copy_gathered(
        &mut self,
        task: &mut TaskData,
        point: StreamPoint,
        gather: Gather,
    ) -> Result<(), DeviceError> {
        // The buffers are in the order of their accesses, so one pass finds the cells of all.
        let (mut passed, mut first) = (0, 0);
        for buffer in &mut task.gather_buffers {
            let skipped = &task.args[std::mem::replace(&mut passed, buffer.access)..buffer.access];
            first += skipped.iter().map(|arg| arg.cells as usize).sum::<usize>();
            let uses = &task.uses[first..][..task.args[buffer.access].cells as usize];
            let on = (self.device, self.streams.stream(point.stream_id));
            match gather {
                Gather::In if buffer.is_home() => buffer.move_in(uses, on, point)?,
                _ => buffer.copy(gather, (uses, uses[0].mode), on)?,
            }
        }
        Ok(())
    }

    /// Makes later tasks on the same cells follow this one. What it writes is valid only here from
    /// now on, and so dirty, although the body has yet to run.
    #[inline]
    pub fn note_uses(&mut self, task: &mut TaskData, point: StreamPoint) {
        let (first, mut after) = (self.streams.list.first(), TaskSet::default());
        for each in task.uses.iter_mut() {
            let mut state = each.cell.lock_for_device();
            each.seen_writer = state.writer;
            let replica = state.on(self.device);
            if replica.written.stream_id == point.stream_id && replica.written.seq >= first {
                after.insert(replica.written.seq);
            }
            if replica.read.0[point.stream_id] < first {
                replica.listed_readers = TaskSet::default();
            }
            if !each.mode.writes() {
                replica.read.include(point);
                replica.listed_readers.insert(point.seq);
                continue;
            }
            after |= replica.listed_readers;
            (replica.written, replica.read) = (point, VectorClock::default());
            if task.failure.is_none() {
                state.overwrite(task.id, each.mode, Some(self.device));
            }
        }
        self.streams.list.follow(after);
    }

    /// Also returns the pace of its slowest kernel.
    #[inline]
    fn run_body(
        &mut self,
        task: &mut Task,
        point: StreamPoint,
    ) -> (Result<Option<StatusCheck>, Cause>, Pace) {
        task.prefetch_successor();
        let runtime = self.scheduler.id;
        let mut gpu = self.streams.begin_body(point, task.id, self.ready.singles() >= COMPANY);
        let TaskData { id, name, job, uses, args, kin, .. } = &mut **task;
        let result = match job {
            Job::Run(body) if self.state.runs_gpu_bodies => {
                let ids = (runtime, *id);
                let (result, children) = nested::run(
                    ids,
                    || Family::new(ids, (name.clone(), Nesting::OnDevice), &**uses, kin.as_deref()),
                    // SAFETY: the arguments are this device's, and the stream is ordered for the task.
                    || unsafe { body.run(args, Some(&mut gpu)) },
                );
                if children.is_some() {
                    Kin::of(task).children = children;
                }
                result.and_then(|()| gpu.finish())
            }
            _ => SimulatedKernel::launch_tasks(runtime, slice::from_mut(task), &mut gpu)
                .map(|()| task.check.take()),
        };
        (result, self.streams.end_body(point))
    }

    /// Jobs other than a body are put back into the task, which keeps them until it finishes.
    #[cold]
    fn run_other_job(
        &mut self,
        task: &mut Task,
        point: StreamPoint,
    ) -> Result<Option<StatusCheck>, Cause> {
        let mut job = std::mem::take(&mut task.job);
        let launched = match &mut job {
            Job::Fetch(fetch) => {
                self.queue_fetch(task, fetch, point);
                Ok(None)
            }
            Job::Capture(spec) => {
                self.graphs.capture(
                    self.scheduler,
                    task,
                    spec,
                    self.streams.stream(point.stream_id),
                );
                Ok(None)
            }
            Job::Replay(Replay { of: Executable::Device(graph), repeat, .. }) => {
                let limit = repeat.as_ref().map(|repeat| repeat.limit(&task.args));
                self.graphs
                    .launch((graph, limit), self.streams.stream(point.stream_id), point)
                    .map_err(Cause::Device)
            }
            Job::UpdateTable(update) => {
                task.job = Job::Run(update.body(task.args.len(), &task.gather_buffers));
                self.run_body(task, point).0
            }
            _ => Ok(None),
        };
        task.job = job;
        launched
    }

    /// Gives an [acquired](Job::Acquire) task to outside code, with its blocks pinned.
    #[cold]
    fn hand_out(&mut self, mut task: Task, point: StreamPoint) {
        let (stream_id, event) = (point.stream_id, self.state.device.event());
        match event.and_then(|event| self.streams.stream(stream_id).record(&event).map(|()| event))
        {
            Ok(event) => {
                self.note_uses(&mut task, point);
                let _pins = Pin::blocks_of(&task.uses, self.device);
                Acquired::on_device(self.scheduler, Grant { task, event, stream_id, _pins });
                self.note(Change::TaskLeft);
            }
            Err(error) => {
                task.fail(Cause::Device(error));
                self.note_uses(&mut task, point);
                self.refuse_if_acquired(&mut task);
                self.end_launch(task, point, Pace::Long);
            }
        }
    }

    /// Ends the launch of a task that outside code has released.
    pub fn take_back(&mut self, Grant { mut task, event, stream_id, _pins }: Grant) {
        // The stream's earlier tasks need not wait for the work of the outside code.
        let _ = self.streams.record_event(stream_id);
        // The next poll learns of a dead device.
        let _ = wait_for_event(self.streams.stream(stream_id), &event);
        let point = self.streams.advance(stream_id);
        self.note_uses(&mut task, point);
        self.end_launch(task, point, Pace::Long);
    }

    /// Tells outside code that the task it was to acquire has failed. Unless that was to run a body, the
    /// task has written nothing and its caller knows, so it must poison nothing.
    ///
    /// Call after `note_uses`: later readers still follow the task as a writer, and so finish after
    /// it.
    fn refuse_if_acquired(&self, task: &mut TaskData) {
        if let (Job::Acquire(job), Some(failure)) = (&task.job, &task.failure) {
            let (is_body, failure) = (job.is_body, failure.clone());
            Acquired::refuse(self.scheduler, task, failure);
            if !is_body {
                task.uses.iter_mut().for_each(|each| each.mode = Mode::Read);
            }
        }
    }

    /// Begins a span with the next work on an open stream, if tracing is on.
    #[inline]
    pub fn begin_span(&mut self, stream_id: usize) -> Option<TimingEvent> {
        self.state.timer.as_ref()?.begin(self.streams.stream(stream_id))
    }

    /// Call before recording the work's event, so that the span is complete when the task finishes.
    #[inline]
    pub fn end_span(
        &mut self,
        start: Option<TimingEvent>,
        stream_id: usize,
        label: impl FnOnce() -> Label,
    ) {
        if let Some(start) = start
            && let Some(timer) = &self.state.timer
        {
            let urgency = URGENT.iter().position(|&urgent| urgent == stream_id);
            let row = urgency.map_or(Row::Stream(stream_id), |level| Row::Urgent(level + 1));
            timer.end(start, self.streams.stream(stream_id), row, label());
        }
    }
}
