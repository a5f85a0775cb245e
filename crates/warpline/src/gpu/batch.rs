//! Launching several tasks with one call.
//!
//! Tasks that are ready at the same time are independent, since none of them has been launched. A
//! batch is one point on one stream, ordered after the dependencies of all its tasks.

use super::context::Gpu;
use super::deferred::Pace;
use super::launcher::Launcher;
use super::status::SimulatedKernel;
use super::streams::{Sharing, StreamPoint, VectorClock};
use crate::Cause;
use crate::graph::{Arg, RepeatableBody, Task, catch_panic};
use crate::nested::{self, Family, Nesting};
use crate::trace::Label;

/// Pitches are known only after staging, so the tasks of one batch may differ in them.
fn pitches(args: &[Arg]) -> impl Iterator<Item = usize> {
    args.iter().map(|arg| if arg.cols > 1 { arg.at.pitch } else { 0 })
}

/// Runs a batched body for each run of tasks with equal pitches.
///
/// # Safety
///
/// As for `RepeatableBody::call_batch`.
pub(crate) unsafe fn call_by_pitch(
    body: &dyn RepeatableBody,
    tasks: &mut [&[Arg]],
    gpu: &mut Gpu<'_>,
) -> Result<(), Cause> {
    tasks.sort_by(|a, b| pitches(a).cmp(pitches(b)));
    tasks.chunk_by(|a, b| pitches(a).eq(pitches(b))).try_for_each(|run| {
        // SAFETY: the caller's promise.
        catch_panic(|| unsafe {
            if let [args] = run { body.call(args, Some(gpu)) } else { body.call_batch(run, gpu) }
        })?;
        gpu.end_body().map_err(Cause::Device)
    })
}

impl Launcher<'_> {
    #[inline(never)]
    pub fn start_batch(&mut self, tasks: Vec<Task>) {
        let (count, mut needs) = (tasks.len(), VectorClock::default());
        let mut batch = Vec::with_capacity(count);
        let mut tasks = tasks.into_iter();
        while let Some(task) = tasks.next() {
            tasks.as_slice().get(2).inspect(|later| later.prefetch());
            match self.stage(task) {
                Some((task, _)) if task.failure.is_some() => self.ready.push(task),
                Some((task, task_needs)) => {
                    needs.merge(&task_needs);
                    batch.push(task);
                }
                None => {}
            }
        }
        let Some(first) = batch.first() else { return };
        // A task that dropped out of the batch may have started to upload a cell that was blank
        // when the others were staged.
        let has_blanks = || batch.iter().any(|task| task.has_blank_inputs);
        if batch.len() < count && (first.fixed_batch.is_some() || has_blanks()) {
            return self.ready.extend(batch);
        }
        // With batches the device is the bottleneck, so they are spread over the streams.
        self.chooser.end_burst();
        match self.find_stream(&needs, first.priority, Sharing::Never) {
            Ok(stream_id) => self.launch_batch(batch, stream_id),
            Err(reason) => batch.into_iter().for_each(|task| self.put_back(task, &reason)),
        }
    }

    fn launch_batch(&mut self, mut batch: Vec<Task>, stream_id: usize) {
        let point = self.streams.advance(stream_id);
        let filled = batch.iter_mut().try_for_each(|task| self.fill_inputs(task, point));
        let start = self.begin_span(stream_id);
        let result = filled.map_err(Cause::Device).and_then(|()| self.run_batch(&mut batch, point));
        self.end_span(start, stream_id, || Label::of_batch(&batch));
        let failure = result.err().and_then(|cause| {
            let earliest = batch.iter_mut().min_by_key(|task| task.id)?;
            earliest.fail(cause);
            earliest.failure.clone()
        });
        let mut batch = batch.into_iter();
        while let Some(mut task) = batch.next() {
            batch.as_slice().get(2).inspect(|later| later.prefetch_successor());
            task.failure.clone_from(&failure);
            task.fixed_batch = None;
            self.note_uses(&mut task, point);
            self.end_launch(task, point, Pace::Long);
        }
        // If this fails, the launcher learns of the batch's end when it is next idle.
        let _ = self.streams.record_event(stream_id);
        self.ready.note_batch(point);
    }

    fn run_batch(&mut self, batch: &mut [Task], point: StreamPoint) -> Result<(), Cause> {
        if !self.state.runs_gpu_bodies {
            return SimulatedKernel::launch_tasks(
                self.scheduler.id,
                batch,
                &mut self.streams.gpu(point),
            );
        }
        let body = batch[0].repeatable_body().expect("a batched task has a repeatable body");
        let mut args: Vec<_> = batch.iter().map(|task| &task.args[..]).collect();
        let mut gpu = self.streams.gpu(point);
        // SAFETY: the arguments are this device's, and the stream is ordered for all the tasks.
        let call = || unsafe { call_by_pitch(body, &mut args, &mut gpu) };
        let ids = (self.scheduler.id, batch[0].id);
        let family = || {
            let uses = batch.iter().flat_map(|task| task.uses.iter());
            Family::new(ids, (batch[0].name.clone(), Nesting::Refused), uses, None)
        };
        nested::run(ids, family, call).0?;
        if let Some(check) = gpu.finish()? {
            batch.iter_mut().for_each(|task| task.check = Some(check.clone()));
        }
        Ok(())
    }
}
