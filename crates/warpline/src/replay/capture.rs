//! Making a device's graph of recorded steps, whose edges are their data dependencies.
//!
//! The launcher does this as the job of a task that has staged all the steps' accesses. Their
//! bodies run once, on streams of the graph's own.

use std::borrow::Cow;
use std::ptr;
use std::sync::Arc;

use warpline_device::{DeviceGraph, Direction, Nodes, Stream};

use super::graphs::{NodeOp, NodeSpec};
use crate::gpu::{
    CaptureStream, DeviceState, Gather, GatherBuffer, SimulatedKernel, StatusCheck,
    StreamResources, call_by_pitch,
};
use crate::graph::{Arg, Batchable, CellUse, Scheduler, TaskData, cut_into_batches};
use crate::kernel::{KernelBody, Program, launch_together};
use crate::nested::{self, Family, Nesting};
use crate::{Cause, Gpu};

/// Steps that use the same stream's library handles or workspace run one after another, so at most
/// this many of them run at once. Each stream that cuBLAS is used on costs 32 MiB.
const MAX_STREAMS: usize = 4;

/// The steps, with the addresses that staging has given their accesses.
pub(super) struct StagedSteps<'a> {
    runtime: u64,
    state: &'a DeviceState,
    device: usize,
    steps: &'a [NodeSpec],
    args: Vec<Vec<Arg>>,
    /// The capturing task's accesses, each with its gather buffer if it has one.
    accesses: Vec<(Arg, &'a [CellUse], Option<&'a GatherBuffer>)>,
    /// Refuses the children of all the steps.
    family: Arc<Family>,
}

pub(super) struct Captured {
    /// Dropped before the graph's streams, which the user's handles in them may refer to.
    pub resources: Vec<StreamResources>,
    pub graph: DeviceGraph,
    pub checks: Arc<Vec<(Cow<'static, str>, StatusCheck)>>,
}

/// A failure, with the step that it was in if any.
type CaptureError = (Cause, Option<usize>);

impl<'a> StagedSteps<'a> {
    pub fn new(
        scheduler: &'a Scheduler,
        device: usize,
        task: &'a mut TaskData,
        steps: &'a [NodeSpec],
        buffers: &'a [GatherBuffer],
    ) -> Self {
        let family = Family::of(scheduler.id, task, Nesting::Refused);
        let mut accesses: Vec<_> = task.accesses().map(|(arg, uses)| (*arg, uses, None)).collect();
        buffers.iter().for_each(|buffer| accesses[buffer.access].2 = Some(buffer));
        let args =
            |step: &NodeSpec| step.accesses.iter().map(|(index, _)| accesses[*index].0).collect();
        let (runtime, state) = (scheduler.id, &scheduler.devices()[device]);
        Self {
            runtime,
            state,
            device,
            args: steps.iter().map(args).collect(),
            steps,
            accesses,
            family,
        }
    }

    /// Makes the graph, and queues the upload of its tables on `stream`.
    pub fn capture(&self, stream: &Stream) -> Result<Captured, CaptureError> {
        let captured = self.capture_steps()?;
        // SAFETY: the graph is kept until its task has finished, and is not launched before.
        let uploaded =
            captured.resources.iter().try_for_each(|each| unsafe { each.upload(stream) });
        // After a failure, wait for the copies that were queued. On a dead device, none runs.
        uploaded
            .inspect_err(|_| _ = stream.synchronize())
            .map_err(|error| (Cause::Device(error), None))?;
        Ok(captured)
    }

    fn capture_steps(&self) -> Result<Captured, CaptureError> {
        let device_error = |error| (Cause::Device(error), None);
        let (batches, width) = self.batches();
        let capture = self.state.device.capture(width).map_err(device_error)?;
        let mut per_stream: Vec<_> =
            (0..width).map(|_| (StreamResources::default(), Nodes::default())).collect();
        let (mut tails, mut checks) = (vec![Nodes::default(); self.steps.len()], Vec::new());
        // The last step on each stream. A chain stays on one stream, since its steps are ordered
        // anyway.
        let mut last_steps = vec![None; width];
        for (number, batch) in batches.iter().enumerate() {
            let after = || batch.iter().flat_map(|&step| &self.steps[step].after);
            let inherited =
                after().find_map(|&step| last_steps.iter().position(|&last| last == Some(step)));
            let index = inherited.unwrap_or(number % width);
            last_steps[index] = Some(batch[0]);

            let after: Vec<_> = after().map(|&step| &tails[step]).collect();
            capture.follow(index, &after).map_err(device_error)?;
            let (resources, last_user) = &mut per_stream[index];
            let (has_resources, order_error) = Default::default();
            let capture_stream =
                CaptureStream { capture: &capture, index, last_user, has_resources, order_error };
            let tail = self.capture_batch(batch, (&capture_stream, resources), &mut checks);
            let tail = tail.map_err(|cause| (cause, Some(batch[0])))?;
            if capture_stream.has_resources.get() {
                last_user.clone_from(&tail);
            }
            batch.iter().for_each(|&step| tails[step].clone_from(&tail));
        }
        checks.sort_by_key(|(step, _)| *step);
        let checks = checks.into_iter().map(|(step, check)| (self.steps[step].name.clone(), check));
        let graph = capture.finish().map_err(device_error)?;
        Ok(Captured {
            resources: per_stream.into_iter().map(|(resources, _)| resources).collect(),
            graph,
            checks: Arc::new(checks.collect()),
        })
    }

    /// The steps in batches, in an order that respects their edges, and the number of streams that
    /// they need.
    fn batches(&self) -> (Vec<Vec<usize>>, usize) {
        let mut levels = Vec::with_capacity(self.steps.len());
        for step in self.steps {
            levels.push(step.after.iter().map(|&earlier| levels[earlier] + 1).max().unwrap_or(0));
        }
        let batchable = |index: usize| match &self.steps[index] {
            NodeSpec { op: NodeOp::Run(body), priority, name, .. } => Some(Batchable {
                body: body.as_repeatable(),
                device: Some(self.device),
                priority: *priority,
                args: &self.args[index],
                merges_as: self
                    .mergeable(index)
                    .map(|(program, _)| (ptr::from_ref(program), &**name)),
            }),
            _ => None,
        };
        let batches = cut_into_batches(&levels, batchable, None);
        let by_level = batches.chunk_by(|a, b| levels[a[0]] == levels[b[0]]);
        let width = by_level.map(<[_]>::len).max().unwrap_or(1).min(MAX_STREAMS);
        (batches, width)
    }

    fn mergeable(&self, step: usize) -> Option<(&'static Program, &KernelBody)> {
        let NodeOp::Run(body) = &self.steps[step].op else { return None };
        let body = KernelBody::of(body.as_repeatable())?;
        Some((body.mergeable_with()?, body))
    }

    /// Returns the batch's last nodes.
    fn capture_batch(
        &self,
        batch: &[usize],
        (capture_stream, resources): (&CaptureStream<'_>, &mut StreamResources),
        checks: &mut Vec<(usize, StatusCheck)>,
    ) -> Result<Nodes, Cause> {
        let (stream, first) = (capture_stream.stream(), batch[0]);
        let copy_gathered = |gather: Gather| {
            let mut accesses = batch.iter().flat_map(|&step| &self.steps[step].accesses);
            accesses.try_for_each(|&(index, mode)| match self.accesses[index] {
                (_, uses, Some(buffer)) => buffer.copy(gather, (uses, mode), (self.device, stream)),
                _ => Ok(()),
            })
        };
        copy_gathered(Gather::In).map_err(Cause::Device)?;
        match &self.steps[first].op {
            NodeOp::Upload { from, .. } => {
                let (arg, uses, _) = self.accesses[self.steps[first].accesses[0].0];
                // SAFETY: the graph keeps both sides, and a replay's accesses keep others away.
                unsafe { stream.copy(Direction::Upload, *from, arg.at, arg.extent(uses)) }
                    .map_err(Cause::Device)?;
            }
            NodeOp::Run(_) if !self.state.runs_gpu_bodies => {
                let mut kernel = SimulatedKernel::new(self.runtime);
                for &step in batch {
                    let NodeOp::Run(body) = &self.steps[step].op else { continue };
                    let (body, args, family) =
                        (body.clone(), self.args[step].clone(), self.family.clone());
                    // SAFETY: a simulated device's addresses are the host's, a replay holds the
                    // accesses of all its steps, and the edges order them.
                    let run = move || unsafe { body.run(&args, None) };
                    checks.push((step, kernel.add(move || nested::run_in(&family, &run))));
                }
                kernel
                    .launch(&mut Gpu::capturing(capture_stream, resources))
                    .map_err(Cause::Device)?;
            }
            NodeOp::Run(_)
                if let (Some((program, _)), [_, _, ..]) = (self.mergeable(first), batch) =>
            {
                let task = |&step: &usize| Some((self.mergeable(step)?.1, &self.args[step][..]));
                let tasks = Vec::from_iter(batch.iter().filter_map(task));
                let mut gpu = Gpu::capturing(capture_stream, resources);
                // SAFETY: as for any other body, below.
                unsafe { launch_together(program, &tasks, &mut gpu) }.map_err(Cause::of_error)?;
                checks.extend(gpu.finish()?.map(|check| (first, check)));
            }
            NodeOp::Run(body) => {
                let mut args: Vec<_> = batch.iter().map(|&step| &self.args[step][..]).collect();
                let mut gpu = Gpu::capturing(capture_stream, resources);
                // SAFETY: the arguments are this device's, and stay where they are. The work runs
                // only in replays, as above.
                let call = || unsafe { call_by_pitch(body.as_repeatable(), &mut args, &mut gpu) };
                nested::run_in(&self.family, call)?;
                checks.extend(gpu.finish()?.map(|check| (first, check)));
            }
        }
        let ordered = capture_stream.order_error.get().cloned().map_or(Ok(()), Err);
        let tail = ordered
            .and_then(|()| copy_gathered(Gather::Out))
            .and_then(|()| capture_stream.capture.tail(capture_stream.index));
        tail.map_err(Cause::Device)
    }
}
