//! The submission lock, and adding a task to the graph under it.
//!
//! The order in which submitters take the lock is the sequential order that the result must match.
//! Launchers and trims take it too, to look things up, so nobody may wait for a launcher under it.

use std::borrow::Cow;
use std::sync::Arc;

use super::batch::Batcher;
use super::claim::{Arg, Mode, NodeId, Part};
use super::cuts::{LooseCuts, MANY_CELLS};
use super::failures::TaskGroup;
use super::lifetime::Dropped;
use super::placement::Forecast;
use super::scheduler::Scheduler;
use super::task::{CellUse, Job, RecordPool, Report, Task, TaskRef};
use super::tree::Tree;
use super::user_code::postponing_drops;
use crate::cluster::Directory;
use crate::collection::Collections;
use crate::exclusion::Commuting;
use crate::memory::{CellRef, UpcomingUses};
use crate::reduction::Reductions;
use crate::{Interrupt, collection, exclusion, reduction};

/// Everything that the submission lock guards.
#[derive(Default)]
pub(crate) struct DependencyState {
    pub tree: Tree,
    /// The number of user tasks so far.
    pub submitted: u64,
    pub collections: Collections,
    pub reductions: Reductions,
    pub commuting: Commuting,
    pub(super) loose: LooseCuts,
    pub(super) batcher: Batcher,
    pub upcoming: UpcomingUses,
    pub(super) forecast: Forecast,
    pub(super) dropped: Vec<Dropped>,
    pub(super) records: RecordPool,
    /// The last id given out. A refused task uses one up too.
    last_id: u64,
    /// Scratch space of one submission. There is a leaf for each use of the task that was resolved last.
    pub leaves: Vec<(NodeId, Mode)>,
    predecessors: Vec<TaskRef>,
    pub directory: Directory,
}

/// Everything about a new task except its claims.
#[derive(Default)]
pub(crate) struct Request<'a> {
    pub name: Cow<'static, str>,
    pub priority: i32,
    pub device: Option<usize>,
    pub scope: Option<&'a Arc<TaskGroup>>,
    pub job: Job,
    pub report: Report,
    /// Whether other ranks depend on it.
    pub is_distributed: bool,
    pub interrupt: Option<&'a Interrupt>,
}

/// How an internal task is ordered.
///
/// A task's claims pass through collections and then reductions, each of which may submit its own
/// tasks first. Those pass only through the later steps.
pub(crate) enum Internal<'a> {
    /// Claims, as for a user task. They do not conflict with each other.
    Claims(&'a [(Part, Mode)]),
    OfCollection(&'a [(Part, Mode)]),
    OfReduction(&'a [(Part, Mode)]),
    /// It follows these tasks and claims nothing. Trace graphs and deterministic batches ignore it,
    /// since its existence may depend on timing.
    After(&'a [TaskRef]),
}

/// Whose claims are being resolved.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Claimant {
    /// For these two, cells may merge first. On the host, building the arguments is left to staging if
    /// each access is one cell, which saves the submitter time and cache lines.
    HostTask,
    DeviceTask,
    /// Any other, whose caller may be keeping the ids of leaves.
    Runtime,
}

/// The submission lock, while it is locked.
pub(crate) struct SubmitGuard<'a> {
    pub scheduler: &'a Arc<Scheduler>,
    pub state: &'a mut DependencyState,
    pub(super) ready: ReadyTasks,
}

/// Tasks to route once the lock is released. There is seldom more than one.
#[derive(Default)]
pub(super) struct ReadyTasks {
    first: Option<Task>,
    others: Vec<Task>,
}

impl Extend<Task> for ReadyTasks {
    #[inline]
    fn extend<I: IntoIterator<Item = Task>>(&mut self, tasks: I) {
        for task in tasks {
            if self.first.is_none() { self.first = Some(task) } else { self.others.push(task) }
        }
    }
}

impl Scheduler {
    /// Calls `f` under the submission lock, and then routes the tasks that it has left ready. `f`
    /// must not drop any user value, which may own handles whose drop takes this lock.
    #[inline(always)]
    pub fn with_submit_guard<R>(self: &Arc<Self>, f: impl FnOnce(&mut SubmitGuard<'_>) -> R) -> R {
        let (result, ReadyTasks { first, others }) = postponing_drops(
            #[inline(always)]
            || {
                let state = &mut self.dependencies.lock();
                let mut guard =
                    SubmitGuard { scheduler: self, state, ready: ReadyTasks::default() };
                (f(&mut guard), guard.ready)
            },
        );
        if let Some(first) = first {
            self.route(first);
            others.into_iter().for_each(|task| self.route(task));
        }
        result
    }
}

impl SubmitGuard<'_> {
    /// Submits an internal task. All of them go through here.
    pub fn submit(&mut self, internal: Internal<'_>, mut request: Request<'_>) -> TaskRef {
        let mut task = match internal {
            Internal::Claims(claims) => {
                if !self.state.collections.is_empty() {
                    collection::before_task(self, parts_of(claims));
                }
                return self.submit(Internal::OfCollection(claims), request);
            }
            Internal::OfCollection(claims) if !self.state.reductions.is_empty() => {
                let claims = reduction::before_task(self, parts_of(claims), &[], &request);
                self.resolve_disjoint(&claims)
            }
            Internal::OfCollection(claims) | Internal::OfReduction(claims) => {
                self.resolve_disjoint(claims)
            }
            Internal::After(_) => self.resolve_disjoint(&[]),
        };
        let this = task.to_ref();
        if let Internal::After(tasks) = internal {
            let is_new = |task: &TaskRef| !task.is_finished() && task.add_follower(this.id);
            let predecessors: Vec<_> = tasks.iter().copied().filter(is_new).collect();
            task.assign(&mut request);
            self.scheduler.progress.start();
            self.ready.extend(task.after(&predecessors));
        } else {
            self.enter(task, &mut request);
        }
        this
    }

    /// A task with these claims and no job. `None` if they conflict with each other.
    #[inline(always)]
    pub fn resolve<'p>(
        &mut self,
        claims: impl ExactSizeIterator<Item = (&'p Part, Mode)> + Clone,
        claimant: Claimant,
    ) -> Option<Task> {
        self.state.last_id += 1;
        let id = self.state.last_id;
        let mut task = self.state.records.take(&self.scheduler.returned_records, id, claims.len());
        let DependencyState { tree, leaves, .. } = self.state;
        leaves.clear();
        if claimant == Claimant::HostTask {
            for (part, mode) in claims.clone() {
                let Some(leaf) = tree.as_leaf(part) else { break };
                leaves.push((leaf, mode));
            }
        }
        task.has_deferred_args = claimant == Claimant::HostTask && leaves.len() == claims.len();
        if !task.has_deferred_args {
            self.make_args(&mut task, claims, claimant);
        }
        let DependencyState { tree, leaves, .. } = self.state;
        let (mut are_disjoint, mut writes_much) = (true, false);
        task.uses.refill(
            leaves.len(),
            #[inline(always)]
            |index| {
                let (leaf, mode) = leaves[index];
                let node = tree.materialize(leaf);
                are_disjoint &= node.claim(id, mode);
                if node.is_large {
                    std::hint::cold_path();
                    writes_much |= mode.writes();
                }
                node.writer.inspect(TaskRef::prefetch);
                // SAFETY: the task is about to enter the cell's history, or never runs.
                let cell = unsafe { CellRef::new(node.cell()) };
                CellUse { cell, mode, seen_writer: 0 }
            },
        );
        task.writes_much = writes_much;
        if are_disjoint {
            return Some(task);
        }
        self.state.records.put_back(task);
        None
    }

    pub fn resolve_disjoint(&mut self, claims: &[(Part, Mode)]) -> Task {
        self.resolve(parts_of(claims), Claimant::Runtime).expect("the claims have been checked")
    }

    /// Builds the task's arguments, and replaces `leaves` with those of the claims.
    #[inline(never)]
    fn make_args<'p>(
        &mut self,
        task: &mut Task,
        claims: impl ExactSizeIterator<Item = (&'p Part, Mode)> + Clone,
        claimant: Claimant,
    ) {
        if self.list_leaves(task, claims.clone()) > MANY_CELLS && claimant != Claimant::Runtime {
            let wide = claims.clone().zip(task.args.iter());
            let wide = wide.filter(|(_, arg)| arg.cells as usize > MANY_CELLS);
            wide.for_each(|((part, _), _)| self.merge_under(part, claimant == Claimant::HostTask));
            self.list_leaves(task, claims);
        }
    }

    /// Returns the most leaves that one claim has.
    #[inline(always)]
    fn list_leaves<'p>(
        &mut self,
        task: &mut Task,
        mut claims: impl ExactSizeIterator<Item = (&'p Part, Mode)>,
    ) -> usize {
        let (DependencyState { tree, leaves, .. }, mut most) = (&mut *self.state, 0);
        leaves.clear();
        task.args.refill(claims.len(), |_| {
            let ((part, mode), before) = (claims.next().expect("one for each claim"), leaves.len());
            match tree.as_leaf(part) {
                Some(leaf) => leaves.push((leaf, mode)),
                None => leaves.extend(tree.leaves_under(part).iter().map(|&leaf| (leaf, mode))),
            }
            most = most.max(leaves.len() - before);
            Arg::unresolved(&part.rect, part.element, leaves.len() - before)
        });
        most
    }

    /// Adds the most recently resolved task to its cells' histories, and makes it wait for the
    /// predecessors found there. Returns how many tasks have started.
    #[inline(always)]
    pub(super) fn enter(&mut self, mut task: Task, request: &mut Request<'_>) -> u64 {
        let started = self.record(&mut task, request);
        let (DependencyState { predecessors, batcher, .. }, settings) =
            (&mut *self.state, &self.scheduler.settings);
        if settings.deterministic {
            batcher.add(task, predecessors, settings, &mut self.ready);
        } else {
            self.ready.extend(task.after(predecessors));
        }
        started
    }

    /// [`enter`](Self::enter) with one more predecessor, which has just been submitted.
    pub(super) fn enter_after(
        &mut self,
        mut task: Task,
        request: &mut Request<'_>,
        other: TaskRef,
    ) -> u64 {
        let started = self.record(&mut task, request);
        let predecessors = &mut self.state.predecessors;
        predecessors.extend((!other.is_finished() && other.add_follower(task.id)).then_some(other));
        self.ready.extend(task.after(predecessors));
        started
    }

    /// [`enter`](Self::enter) for a child, with the id of its parent. `follow_siblings` adds to its
    /// predecessors. If it `is_deferred`, it is returned, to be [released](Task::release) later.
    pub fn enter_child(
        &mut self,
        (mut task, parent): (Task, u64),
        request: &mut Request<'_>,
        is_deferred: bool,
        follow_siblings: impl FnOnce(&mut Vec<TaskRef>),
    ) -> Option<Task> {
        self.record(&mut task, request);
        let (DependencyState { predecessors, batcher, .. }, scheduler) =
            (&mut *self.state, self.scheduler);
        follow_siblings(predecessors);
        if let Some(tracer) = &scheduler.tracer {
            let earlier = predecessors.iter().map(|earlier| earlier.id);
            tracer.lineage().follow(task.id, earlier.chain([parent]));
        }
        if scheduler.settings.deterministic {
            batcher.end(&scheduler.settings, &mut self.ready);
            task.is_batched = false;
        }
        if is_deferred {
            task.defer_after(predecessors);
            return Some(task);
        }
        self.ready.extend(task.after(predecessors));
        None
    }

    /// Leaves the task's predecessors in the scratch space.
    #[inline(always)]
    fn record(&mut self, task: &mut Task, request: &mut Request<'_>) -> u64 {
        if task.has_locks || !self.state.commuting.is_empty() {
            let leaves = std::mem::take(&mut self.state.leaves);
            exclusion::before_task(self, &leaves);
            self.state.leaves = leaves;
        }
        let DependencyState { tree, leaves, predecessors, upcoming, forecast, .. } = self.state;
        let (scheduler, this) = (self.scheduler, task.to_ref());
        if let Some(device) = request.device {
            upcoming.add(task, device, tree, leaves, &request.job);
            forecast.cover(scheduler.devices().len());
        }
        if forecast.is_kept() {
            forecast.catch_up(&scheduler.settings, &scheduler.progress);
            forecast.add(request.device, tree, leaves);
        }
        predecessors.clear();
        for &(leaf, mode) in &*leaves {
            tree[leaf].record(this, mode, predecessors);
        }
        task.assign(request);
        if let Some(tracer) = &scheduler.tracer {
            tracer.lineage().submit(task, leaves);
        }
        scheduler.progress.start()
    }

    /// The tasks that have become ready so far, which the caller routes once the lock is released.
    pub fn take_ready(&mut self) -> impl Iterator<Item = Task> + use<> {
        let ReadyTasks { first, others } = std::mem::take(&mut self.ready);
        first.into_iter().chain(others)
    }
}

fn parts_of(claims: &[(Part, Mode)]) -> impl ExactSizeIterator<Item = (&Part, Mode)> + Clone {
    claims.iter().map(|(part, mode)| (part, *mode))
}
