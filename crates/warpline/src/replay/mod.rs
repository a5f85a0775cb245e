//! Recording a sequence of tasks once, and replaying it.
//!
//! [`recording`] collects the tasks, and [`plan`] turns them into *steps* with edges and groups
//! those into [`segment`]s. A segment is a run of steps at one place that need nothing from another
//! place in between. To the rest of the runtime it is one task, with the accesses of all its steps,
//! so replays are ordered and move data like any other tasks. Inside, it is a device graph
//! ([`capture`]) or a [`schedule`] for the workers. Either can repeat by itself ([`looping`]).
//!
//! The state is [`Recordings`], and each launcher's [`GraphCache`]. The task graph calls
//! [`record_task`], and workers and launchers run the jobs `Capture` and `Replay`.

mod capture;
mod graphs;
mod looping;
mod plan;
mod recording;
mod schedule;
mod segment;

use std::io;
use std::io::Write;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use graphs::GraphHandle;
pub(crate) use graphs::{GraphCache, GraphSpec};
use looping::Repeat;
use plan::Plan;
use recording::RecordedTask;
pub use recording::Recorder;
pub(crate) use recording::{Recordings, record_task};
use schedule::Schedule;
pub(crate) use schedule::{AfterStep, Step};
use segment::Segment;

use crate::api::Loan;
use crate::graph::{Grid, Internal, Mode, NodeId, Part, Request};
use crate::memory::Cell;
use crate::trace::{DotNode, write_dot};
use crate::{Error, Result, Runtime, nested};

/// What a segment's task runs.
pub(crate) struct Replay {
    pub of: Executable,
    /// Set for a loop.
    pub repeat: Option<Box<Repeat>>,
    /// Whether any of its steps does.
    pub needs_valid_inputs: bool,
}

#[derive(Clone)]
pub(crate) enum Executable {
    Host(Arc<Schedule>),
    Device(Arc<GraphHandle>),
}

/// Tasks that were [recorded](Runtime::record), to run again at a fraction of their cost: as a CUDA
/// graph on a GPU, and with precomputed dependencies on the CPU.
///
/// It keeps alive everything that it uses, and its data stays in place on the devices. It may be
/// dropped while replays are under way.
pub struct Graph {
    segments: Vec<Segment>,
    tasks: Vec<RecordedTask>,
    /// Sorted.
    internal_data: Vec<NodeId>,
    /// The cells that the segments claim, each with its datum. They must not merge with others.
    cells: Vec<(NodeId, Grid)>,
    /// The steps, which include the runtime's own, each with its predecessors.
    outline: Vec<(DotNode<'static>, Vec<usize>)>,
    runtime: Runtime,
}

impl Graph {
    fn new(runtime: &Runtime, tasks: Vec<RecordedTask>) -> Result<Self> {
        let scheduler = runtime.scheduler();
        let (mut plan, segments, cells) = scheduler.with_submit_guard(|guard| {
            let mut plan = Plan::new(&scheduler.settings, guard.state, &tasks);
            let segments = plan.segments().into_iter();
            let segments: Vec<_> =
                segments.map(|steps| (steps, plan.new_token(&mut guard.state.tree))).collect();
            let parts = plan.cells.values().map(|(_, part)| part);
            let cut = parts.filter(|part| part.leaf() != part.root());
            let cells: Vec<_> =
                cut.map(|part| (part.root(), Grid::of(part.rect.clone()))).collect();
            cells.iter().for_each(|(root, grid)| guard.hold_cuts(*root, grid));
            (plan, segments, cells)
        });
        let mut internal_data = std::mem::take(&mut plan.internal_data);
        internal_data.sort_unstable();
        let (outline, runtime) = (plan.outline(), runtime.clone());
        let mut graph =
            Self { segments: Vec::new(), tasks, internal_data, cells, outline, runtime };
        graph.loans().for_each(|loan| _ = loan.recorded_uses.fetch_add(1, Relaxed));
        // Another thread may have ended a loan during the recording.
        if scheduler.with_submit_guard(|_| graph.loans().any(|loan| loan.is_over.load(Relaxed))) {
            return Err(Error::GivenBack { task: "replay".into() });
        }
        let sources = plan.sources(scheduler)?;
        if segments.iter().filter(|(steps, _)| plan.steps[steps[0]].device.is_some()).count() > 1 {
            plan.lay_out(scheduler);
        }
        for (steps, token) in segments {
            graph.segments.push(plan.build(scheduler, &steps, token, &sources)?);
        }
        // Nothing else uses the buffers of its reductions, and its device graph keeps their memory.
        if let [Segment { device: Some(_), claims, .. }] = &mut graph.segments[..] {
            let is_buffer = |(cell, _): &(Arc<Cell>, Part)| cell.reduction_target().is_some();
            claims.retain(|(part, _)| !plan.cells.get(&part.leaf()).is_some_and(is_buffer));
        }
        Ok(graph)
    }

    /// One for each access to lent memory.
    fn loans(&self) -> impl Iterator<Item = &Loan> {
        let claims = self.tasks.iter().flat_map(|task| &task.claims);
        claims.filter_map(|(handle, _)| handle.owner.loan.as_deref())
    }

    /// Submits the recorded tasks again, with no other thread's task in between. Like
    /// [`submit`](crate::TaskBuilder::submit), it waits only if the window is full. Inside a
    /// recording, it adds the tasks to that recording. In a body whose task shares data with it, they
    /// are submitted one by one as any of its tasks would be, and the body's task fails if one is refused.
    ///
    /// A replay tracks dependencies more coarsely than its tasks would. It may wait for everything
    /// that any of them needs. If one of them fails or finds poisoned data, anything that the
    /// replay writes may be poisoned.
    pub fn replay(&self) {
        let scheduler = self.runtime.scheduler();
        if scheduler.recordings.has_this_thread() {
            return scheduler.recordings.extend(self.tasks.iter().cloned());
        }
        let claims = self.tasks.iter().flat_map(|task| &task.claims);
        if let Some(family) = nested::current_family(scheduler.id)
            && family.shares_any(scheduler, claims.map(|(handle, _)| handle))
        {
            let submitted = self.tasks.iter().try_for_each(|task| task.submit(scheduler));
            return submitted.unwrap_or_else(|error| family.refuse(error));
        }
        let requests = self.segments.iter().map(|each| (&each.claims[..], each.request(None)));
        self.submit_passes(1, requests);
    }

    /// Submits tasks that together make this many passes.
    fn submit_passes<'c>(
        &self,
        passes: u64,
        tasks: impl IntoIterator<Item = (&'c [(Part, Mode)], Request<'static>)>,
    ) {
        let scheduler = self.runtime.scheduler();
        let started = scheduler.with_submit_guard(|guard| {
            let count = passes.saturating_mul(self.tasks.len() as u64);
            guard.state.submitted = guard.state.submitted.wrapping_add(count);
            for (claims, request) in tasks {
                guard.submit(Internal::Claims(claims), request);
            }
            scheduler.progress.started()
        });
        scheduler.keep_within_window(started);
    }

    /// Writes the recorded tasks and their dependencies for Graphviz. `out` needs no buffer.
    ///
    /// ```
    /// let rt = warpline::Runtime::new()?;
    /// let x = rt.data(vec![1]);
    /// let graph = rt.record(|recorder| {
    ///     (0..2).try_for_each(|_| recorder.task(x.update()).cpu(|x| x[0] *= 2).submit())
    /// })?;
    /// let mut dot = Vec::new();
    /// graph.write_dot(&mut dot)?;
    /// assert!(String::from_utf8(dot)?.contains("0 -> 1"));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn write_dot(&self, out: impl Write) -> io::Result<()> {
        let edges = self
            .outline
            .iter()
            .flat_map(|(node, after)| after.iter().map(|&from| (from as u64, node.id)));
        write_dot(out, self.outline.iter().map(|(node, _)| node.clone()), edges)
    }
}

impl Drop for Graph {
    fn drop(&mut self) {
        let scheduler = self.runtime.scheduler();
        scheduler.with_submit_guard(|guard| {
            self.cells.iter().for_each(|(root, grid)| guard.release_cuts(*root, grid));
        });
        self.loans().for_each(|loan| _ = loan.recorded_uses.fetch_sub(1, Relaxed));
        self.internal_data.iter().for_each(|&root| scheduler.release(root, 0, None));
    }
}

impl std::fmt::Debug for Graph {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Graph").field("tasks", &self.tasks.len()).finish_non_exhaustive()
    }
}
