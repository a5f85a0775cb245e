//! Putting a staged task on a lane.

use std::sync::Arc;

use parking_lot::Mutex;
use warpline_device::{DeviceError, Event};

use super::homes::Leg;
use super::lanes::{RUN, UPLOADS};
use super::{Check, Clock, Gpu, Launcher, Point, follow};
use crate::Cause;
use crate::memory::Content;
use crate::task::{Body, Inside, Job, Mode, Task, Work};
use crate::trace::Label;

/// An open lease: its task, halfway through its launch.
pub(crate) struct Grant {
    pub task: Task,
    /// Going out, the point at which the data is ready; coming back, the user's last use of it.
    pub event: Event,
    lane: usize,
}

impl Launcher<'_> {
    /// Takes a ready task as far as it can go now.
    pub(super) fn start(&mut self, task: Task) {
        let Some((mut task, needs)) = self.stage(task) else { return };
        let follows_nothing = self.lanes.done.covers(&needs);
        if task.failure.is_some() && follows_nothing {
            refuse_lease(&mut task);
            return self.retire([task]);
        }
        // The user's stream must not be given what may still turn out to be a failure's output.
        let is_in_doubt = self.open_checks > 0 || !self.taints.is_empty();
        if is_in_doubt && !follows_nothing && matches!(task.job, Job::Lease(_)) {
            return self.held.push(task);
        }
        let Some(lane) = self.chooser.choose(&self.lanes, &needs, task.priority) else {
            return self.held.push(task);
        };
        let opened =
            self.lanes.open(lane).inspect_err(|error| task.fail(Cause::Device(error.clone())));
        if opened.and_then(|()| self.prepare(lane, &needs)).is_ok() {
            self.launch(task, lane);
        } else {
            self.lanes.drain();
            self.retire_landed();
            self.ready.push(task);
        }
    }

    fn prepare(&mut self, lane: usize, needs: &Clock) -> Result<(), DeviceError> {
        // A mark stands for the whole lane so far. So the tail gets one before work is queued
        // behind it that those who wait for the tail have no use for.
        let continues_tail =
            needs.0[lane] == self.lanes.tail(lane) && !self.lanes.lanes[lane].tail_is_wanted;
        // Nor should they be kept waiting by an upload that only this task needs.
        let stalls = needs.0[UPLOADS] > self.lanes.uploads_awaited(lane);
        let joins_run = !stalls && (continues_tail || self.chooser.is_narrow());
        if !joins_run || self.lanes.unmarked(lane) >= RUN {
            self.lanes.mark(lane)?;
        }
        self.lanes.order_after(lane, needs)
    }

    /// A failed task takes its place on the lane too, to finish after its predecessors.
    fn launch(&mut self, mut task: Task, lane: usize) {
        let point = self.lanes.advance(lane);
        if task.failure.is_none() {
            let begun = self.fill_inputs(&mut task, point);
            if let (Ok(()), Job::Lease(_)) = (&begun, &task.job) {
                return self.begin_lease(task, point);
            }
            begun.unwrap_or_else(|error| task.fail(Cause::Device(error)));
        }
        self.note_uses(&mut task, point);
        refuse_lease(&mut task);
        if task.failure.is_none()
            && let Job::Run(body) = std::mem::take(&mut task.job)
        {
            let start = self.begin_span(lane);
            self.run_body(&mut task, body, lane).unwrap_or_else(|cause| task.fail(cause));
            self.end_span(start, lane, || Label::of(&task));
        }
        self.end_launch(task, point);
    }

    fn end_launch(&mut self, mut task: Task, point: Point) {
        if task.failure.is_none()
            && let Err(error) = self.travel(&mut task, self.lanes.stream(point.lane), Leg::Scatter)
        {
            task.fail(Cause::Device(error));
        }
        task.poison_outputs();
        let successors = task.announce_launch(|ready| self.ready.push(ready));
        self.lanes.lanes[point.lane].tail_is_wanted = successors > 1;
        self.lanes.keep_until_done(point, task);
    }

    /// Queues the zeros of blank inputs, and gathers those that lie apart.
    fn fill_inputs(&self, task: &mut Work, point: Point) -> Result<(), DeviceError> {
        let stream = self.lanes.stream(point.lane);
        // Staging has brought every input that was not blank.
        for input in task.uses.iter().filter(|each| task.has_blank_inputs && each.mode.reads()) {
            let mut residence = input.cell.lock_for_device();
            let replica = residence.on(self.device);
            if let (Content::Stale, Some(home)) = (&replica.content, &replica.home) {
                // SAFETY: the task keeps the home until it has run, and nothing valid is in it.
                unsafe { stream.zero(home.at, input.cell.extent()) }?;
                (replica.content, replica.written) = (Content::Valid, point);
            }
        }
        self.travel(task, stream, Leg::Gather)
    }

    /// Makes later tasks on the same cells follow this one.
    fn note_uses(&self, task: &mut Work, point: Point) {
        for each in &mut task.uses {
            let mut residence = each.cell.lock_for_device();
            each.saw = residence.writer;
            let replica = residence.on(self.device);
            if !each.mode.writes() {
                replica.read.include(point);
                continue;
            }
            (replica.written, replica.read) = (point, Clock::default());
            if task.failure.is_none() {
                residence.overwrite(task.id, Some(self.device));
            }
        }
    }

    fn run_body(&mut self, task: &mut Task, body: Body, lane: usize) -> Result<(), Cause> {
        let lane = &mut self.lanes.lanes[lane];
        let stream = lane.stream.as_deref().expect("the lane is open");
        let result = if stream.device().as_sim().is_some() {
            let verdict = Arc::new(Mutex::new(None));
            task.check = Some(Box::new(Check::Simulated(verdict.clone())));
            let (args, mut kernel) =
                (task.args.clone(), Simulated { body: Some(body), runtime: self.engine.id });
            let run = move || {
                let _inside = Inside::enter(kernel.runtime);
                // SAFETY: a simulated device's addresses are the host's, and its stream runs this
                // in the task's turn.
                *verdict.lock() =
                    kernel.take().and_then(|body| unsafe { body.run(&args, None) }.err());
            };
            stream.simulate(run).map_err(Cause::Device)
        } else {
            task.prefetch_successor();
            let mut gpu = Gpu::new(stream, &mut lane.kit);
            // SAFETY: the arguments are this device's, and the stream is ordered for the task.
            let result = unsafe { body.run(&task.args, Some(&mut gpu)) };
            task.check = gpu.finish(result)?;
            Ok(())
        };
        self.open_checks += usize::from(task.check.is_some());
        result
    }

    fn begin_lease(&mut self, mut task: Task, point: Point) {
        let event = self.port.device.event();
        match event.and_then(|event| self.lanes.stream(point.lane).record(&event).map(|()| event)) {
            Ok(event) => {
                self.note_uses(&mut task, point);
                task.uses.iter().for_each(|each| each.cell.lock().on(self.device).leases += 1);
                if let Job::Lease(caller) = std::mem::take(&mut task.job) {
                    let granted = caller.send(Ok(Grant { task, event, lane: point.lane }));
                    granted.expect("a caller waits for its lease");
                }
            }
            Err(error) => {
                task.fail(Cause::Device(error));
                self.note_uses(&mut task, point);
                refuse_lease(&mut task);
                self.end_launch(task, point);
            }
        }
    }

    pub(super) fn end_lease(&mut self, Grant { mut task, event, lane }: Grant) {
        // The lane's earlier tasks have nothing to do with the user's stream.
        let _ = self.lanes.mark(lane);
        // The next poll learns of a dead device.
        let _ = follow(self.lanes.stream(lane), &event);
        let point = self.lanes.advance(lane);
        task.uses.iter().for_each(|each| each.cell.lock().on(self.device).leases -= 1);
        self.note_uses(&mut task, point);
        self.end_launch(task, point);
    }
}

/// Tells the caller of a failed lease. It changed nothing, so it must poison nothing.
///
/// Its uses are noted before this: later readers follow it as a writer, and so must finish after it.
fn refuse_lease(task: &mut Work) {
    if let (Job::Lease(caller), Some(failure)) = (&task.job, &task.failure) {
        caller.send(Err(failure.clone())).expect("a caller waits for its lease");
        task.job = Job::Done;
        task.uses.iter_mut().for_each(|each| each.mode = Mode::Read);
    }
}

/// A body on a simulated stream. If the device dies, the simulator's thread drops it unrun.
struct Simulated {
    body: Option<Body>,
    runtime: u64,
}

impl Simulated {
    fn take(&mut self) -> Option<Body> {
        self.body.take()
    }
}

impl Drop for Simulated {
    fn drop(&mut self) {
        let _inside = Inside::enter(self.runtime);
        self.take().into_iter().for_each(Body::discard);
    }
}
