//! The submission lock, and entering one task under it.

use std::borrow::Cow;
use std::sync::Arc;

use smallvec::SmallVec;

use super::cohorts::Forming;
use super::unused::Dropped;
use super::{NodeId, Tree};
use crate::data::Part;
use crate::engine::Engine;
use crate::memory::CellRef;
use crate::reduction::Reductions;
use crate::scope::Tally;
use crate::task::{Earlier, Job, Mode, Records, Task, Use};

/// All that the submission lock guards.
#[derive(Default)]
pub(crate) struct Order {
    pub tree: Tree,
    /// The user's tasks so far.
    pub submitted: u64,
    pub(super) reductions: Reductions,
    pub(super) forming: Forming,
    pub(super) dropped: Vec<Dropped>,
    pub(super) records: Records,
    /// The last id given out. A refused task uses one up too.
    last_id: u64,
    /// Scratch space of one submission.
    leaves: Vec<NodeId>,
    predecessors: Vec<Earlier>,
}

/// A task without its data.
#[derive(Default)]
pub(crate) struct Request<'a> {
    pub name: Cow<'static, str>,
    pub priority: i32,
    pub device: Option<usize>,
    pub scope: Option<&'a Arc<Tally>>,
    pub job: Job,
}

/// One hold of the submission lock.
pub(crate) struct Turn<'a> {
    pub engine: &'a Arc<Engine>,
    pub order: &'a mut Order,
    pub(super) ready: SmallVec<[Task; 1]>,
}

impl Engine {
    /// Nothing of the user's may be dropped in `f`, since it may hold handles.
    #[inline]
    pub fn in_turn<R>(self: &Arc<Self>, f: impl FnOnce(&mut Turn<'_>) -> R) -> R {
        let mut order = self.order.lock();
        let mut turn = Turn { engine: self, order: &mut order, ready: SmallVec::new() };
        let result = f(&mut turn);
        let ready = turn.ready;
        drop(order);
        ready.into_iter().for_each(|task| self.route(task));
        result
    }
}

impl Turn<'_> {
    /// A task with these claims and no job. `None` if they conflict with each other.
    #[inline]
    pub(super) fn resolve<'p>(
        &mut self,
        claims: impl Iterator<Item = (&'p Part, Mode)>,
    ) -> Option<Task> {
        let mut task = self.new_task();
        let Order { tree, leaves, .. } = self.order;
        leaves.clear();
        for (part, mode) in claims {
            let first = leaves.len();
            tree.collect_leaves(&part.nodes, leaves);
            for &leaf in &leaves[first..] {
                if !tree[leaf].claim(task.id, mode) {
                    self.order.records.put_back(task);
                    return None;
                }
                // SAFETY: the task is about to enter the cell's history.
                task.uses.push(Use {
                    cell: unsafe { CellRef::new(&tree[leaf].cell) },
                    mode,
                    saw: 0,
                });
            }
            task.args.push(part.arg(leaves.len() - first));
        }
        Some(task)
    }

    /// Enters the task that was resolved last in its cells' histories. Returns how many have started.
    #[inline]
    pub(super) fn enter(&mut self, mut task: Task, request: Request<'_>) -> u64 {
        task.assign(request);
        let (started, this) = (self.engine.progress.start(), task.as_earlier());
        let Order { tree, leaves, predecessors, .. } = self.order;
        if let Some(tracer) = &self.engine.tracer {
            tracer.lineage().submit(&task, leaves);
        }
        predecessors.clear();
        for (&leaf, each) in leaves.iter().zip(&task.uses) {
            predecessors.extend(tree[leaf].conflicts(each.mode));
            tree[leaf].record(this, each.mode);
        }
        let predecessors = distinct(predecessors);
        task.is_batched = task.device.is_some()
            && task.batchable().is_some_and(|task| task.gains_from_batching());
        if self.engine.settings.deterministic {
            self.order.forming.add(task, predecessors, &self.engine.settings, &mut self.ready);
        } else if let Some(task) = task.after(predecessors) {
            self.ready.push(task);
        }
        started
    }

    /// Enters a task of the runtime's own, whose claims do not conflict.
    pub(super) fn enter_own(&mut self, claims: &[(Part, Mode)], request: Request<'_>) -> u64 {
        let task = self.resolve(claims.iter().map(|(part, mode)| (part, *mode)));
        self.enter(task.expect("the claims have been checked"), request)
    }

    pub(super) fn new_task(&mut self) -> Task {
        self.order.last_id += 1;
        self.order.records.take(&self.engine.returns, self.order.last_id)
    }
}

impl Task {
    #[inline]
    pub(super) fn assign(&mut self, request: Request<'_>) {
        let Request { name, priority, device, scope, job } = request;
        if let Some(scope) = scope {
            scope.progress.start();
        }
        (self.scope, self.has_caller) = (scope.cloned(), job.has_caller());
        (self.name, self.priority, self.device, self.job) = (name, priority, device, job);
    }
}

#[inline]
pub(super) fn distinct(tasks: &mut Vec<Earlier>) -> &[Earlier] {
    if tasks.len() > 1 {
        tasks.sort_unstable_by_key(|task| task.id);
        tasks.dedup_by_key(|task| task.id);
    }
    tasks
}
