//! A recording, as the user holds it.

use super::plan::Plan;
use super::recording::Submission;
use super::segment::Segment;
use crate::dependencies::{NodeId, Request};
use crate::task::Job;
use crate::{Result, Runtime};

/// Tasks that were [recorded](Runtime::record), to run again at a fraction of their cost: as a CUDA
/// graph on a GPU, and from edges that are known beforehand on the CPU.
///
/// It keeps alive all that it uses, and its data stays in place on the devices. It may be dropped
/// while replays are under way.
pub struct Graph {
    segments: Vec<Segment>,
    tasks: Vec<Submission>,
    hidden: Vec<NodeId>,
    runtime: Runtime,
}

impl Graph {
    pub(super) fn new(runtime: &Runtime, tasks: Vec<Submission>) -> Result<Self> {
        let engine = runtime.engine();
        let (mut plan, segments) = engine.in_turn(|turn| {
            let mut plan = Plan::new(engine, &mut turn.order.tree, &tasks);
            let segments = plan.segments().into_iter();
            let segments: Vec<_> =
                segments.map(|steps| (steps, plan.new_ticket(&mut turn.order.tree))).collect();
            (plan, segments)
        });
        let hidden = std::mem::take(&mut plan.hidden);
        let mut graph = Self { segments: Vec::new(), tasks, hidden, runtime: runtime.clone() };
        let sources = plan.sources(engine)?;
        for (steps, turn) in segments {
            graph.segments.push(plan.build(engine, &steps, turn, &sources)?);
        }
        Ok(graph)
    }

    /// Submits the recorded tasks again, all in one turn. Like [`submit`](crate::TaskBuilder::submit),
    /// it waits only if the window is full. Inside a recording, it adds the tasks to that.
    ///
    /// A replay is coarser than its tasks: it may wait for all that any of them needs, and if one
    /// of them fails or finds poisoned data, anything that the replay writes may be poisoned.
    pub fn replay(&self) {
        let engine = self.runtime.engine();
        if engine.recordings.has_this_thread() {
            return engine.recordings.extend(self.tasks.iter().cloned());
        }
        let started = engine.in_turn(|turn| {
            turn.order.submitted += self.tasks.len() as u64;
            let submit = |Segment { device, priority, claims, replay }: &Segment| {
                let (name, job) = ("replay".into(), Job::Replay(replay.clone()));
                let (device, priority) = (*device, *priority);
                turn.submit(claims, Request { name, priority, device, scope: None, job })
            };
            self.segments.iter().map(submit).max()
        });
        engine.keep_within_window(started.unwrap_or(0));
    }
}

impl Drop for Graph {
    fn drop(&mut self) {
        self.hidden.iter().for_each(|&root| self.runtime.engine().release(root));
    }
}

impl std::fmt::Debug for Graph {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Graph").field("tasks", &self.tasks.len()).finish_non_exhaustive()
    }
}
