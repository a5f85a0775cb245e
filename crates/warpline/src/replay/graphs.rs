//! The device graphs that a launcher keeps for recordings, and the specs that it builds them from.
//!
//! The graphs stay on the launcher's thread, since the states that bodies keep with their streams
//! need not be `Send`.

use std::borrow::Cow;
use std::sync::{Arc, OnceLock};

use crossbeam_channel::{Receiver, Sender};
use slab::Slab;
use warpline_device::{DeviceError, DeviceLoop, LoopLimit, Pitched, Stream};

use super::capture::{Captured, StagedSteps};
use crate::TaskError;
use crate::gpu::{GatherBuffer, Message, StatusCheck, StreamPoint, VectorClock};
use crate::graph::{Mode, Scheduler, SharedBody, TaskData, drop_quietly};
use crate::memory::{Block, Pin, PinnedBuffer};

type Answer = Result<Arc<GraphHandle>, TaskError>;

/// Recorded steps on their way to a launcher.
pub(crate) struct GraphSpec {
    steps: Vec<NodeSpec>,
    graph: Option<Arc<GraphHandle>>,
    reply: Sender<Answer>,
}

pub(super) struct NodeSpec {
    pub name: Cow<'static, str>,
    pub priority: i32,
    /// Each is an index into the accesses of the capturing task, with this step's mode.
    pub accesses: Vec<(usize, Mode)>,
    pub after: Vec<usize>,
    pub op: NodeOp,
}

pub(super) enum NodeOp {
    Run(SharedBody),
    /// Uploads to the first access, from the datum's own pinned memory or else from `_buffer`.
    Upload {
        from: Pitched,
        _buffer: Option<Arc<PinnedBuffer>>,
    },
}

impl GraphSpec {
    pub(super) fn new(steps: Vec<NodeSpec>) -> (Self, Receiver<Answer>) {
        let (reply, answer) = crossbeam_channel::bounded(1);
        (Self { steps, graph: None, reply }, answer)
    }

    /// Call when the task finishes.
    pub fn answer(self, failure: Option<TaskError>) {
        let graph = || Ok(self.graph.expect("a capture that has not failed has made a graph"));
        self.reply.send(failure.map_or_else(graph, Err)).expect("a recorder waits for its graph");
    }
}

/// Held by a recording and by its replays until they finish. The graph is freed when the last of
/// them drops it.
pub(crate) struct GraphHandle {
    scheduler: Arc<Scheduler>,
    device: usize,
    key: usize,
    can_loop: OnceLock<bool>,
}

impl GraphHandle {
    /// Whether the graph can be the body of a loop on its device. The first call waits for the launcher
    /// to build that.
    pub(super) fn can_loop(&self) -> bool {
        *self.can_loop.get_or_init(|| {
            let (reply, answer) = crossbeam_channel::bounded(1);
            self.scheduler.devices()[self.device].send(Message::BuildLoop(self.key, reply));
            answer.recv().expect("a launcher answers")
        })
    }
}

impl Drop for GraphHandle {
    fn drop(&mut self) {
        self.scheduler.devices()[self.device].send(Message::DropGraph(self.key));
    }
}

#[derive(Default)]
pub(crate) struct GraphCache(Slab<CachedGraph>);

/// A graph, and everything that its nodes point into.
struct CachedGraph {
    as_loop: Option<DeviceLoop>,
    captured: Captured,
    _pins: Vec<Pin<Block>>,
    _gather_buffers: Vec<GatherBuffer>,
    _steps: Vec<NodeSpec>,
    /// Set if a replay would overwrite the status words of the one before.
    has_words: bool,
    last_launch: StreamPoint,
    was_loop: bool,
}

impl GraphCache {
    /// Runs the job of a task that has staged all the steps' accesses. Leaves the graph's handle in
    /// `spec`, or a failure in `task`.
    pub fn capture(
        &mut self,
        scheduler: &Arc<Scheduler>,
        task: &mut TaskData,
        spec: &mut GraphSpec,
        stream: &Stream,
    ) {
        let device = task.device.expect("a capture is on a device");
        let steps = std::mem::take(&mut spec.steps);
        let buffers: Vec<_> = task.gather_buffers.iter().map(GatherBuffer::keep).collect();
        let captured = StagedSteps::new(scheduler, device, task, &steps, &buffers).capture(stream);
        match captured {
            Ok(captured) => {
                let has_words =
                    captured.checks.iter().any(|(_, c)| matches!(c, StatusCheck::Words(_)));
                let key = self.0.insert(CachedGraph {
                    has_words,
                    as_loop: None,
                    was_loop: false,
                    captured,
                    _pins: Pin::blocks_of(&task.uses, device),
                    _gather_buffers: buffers,
                    _steps: steps,
                    last_launch: StreamPoint::default(),
                });
                spec.graph = Some(Arc::new(GraphHandle {
                    scheduler: scheduler.clone(),
                    device,
                    key,
                    can_loop: OnceLock::new(),
                }));
            }
            Err((cause, step)) => task.fail_as(step.map(|step| steps[step].name.clone()), cause),
        }
    }

    /// Returns `false` if the driver refuses.
    pub fn build_loop(&mut self, key: usize) -> bool {
        let CachedGraph { as_loop, captured, .. } = &mut self.0[key];
        let stops: Vec<_> = captured.checks.iter().flat_map(|(_, check)| check.words()).collect();
        *as_loop = DeviceLoop::new(&captured.graph, &stops).ok();
        as_loop.is_some()
    }

    /// Whether a replay has to wait until the one before it has retired. The checks of a loop cannot be
    /// told from those of another launch.
    pub fn is_busy(&self, graph: &GraphHandle, is_loop: bool, done: &VectorClock) -> bool {
        let cached = &self.0[graph.key];
        let shares_checks = (is_loop || cached.was_loop) && !cached.captured.checks.is_empty();
        (cached.has_words || shares_checks) && !done.has(cached.last_launch)
    }

    /// Runs the job of a replay, at this point of `stream`.
    pub fn launch(
        &mut self,
        (graph, limit): (&GraphHandle, Option<LoopLimit>),
        stream: &Stream,
        point: StreamPoint,
    ) -> Result<Option<StatusCheck>, DeviceError> {
        let cached = &mut self.0[graph.key];
        let steps = &cached.captured.checks;
        // SAFETY: the task holds the handle, and the accesses of all steps, which include the flag. The
        // stream is ordered for it, and so after the graph's other launches. Those have retired if there
        // are checks.
        unsafe {
            match limit {
                None => stream.launch_graph(&cached.captured.graph)?,
                Some(limit) => {
                    steps.iter().for_each(|(_, check)| check.clear());
                    cached
                        .as_loop
                        .as_mut()
                        .expect("the loop has been built")
                        .launch(stream, limit)?
                }
            }
        }
        let is_loop = limit.is_some();
        (cached.last_launch, cached.was_loop) = (point, is_loop);
        Ok((!steps.is_empty()).then(|| StatusCheck::Steps { steps: steps.clone(), is_loop }))
    }

    pub fn remove(&mut self, key: usize) {
        drop_quietly(self.0.remove(key));
    }
}
