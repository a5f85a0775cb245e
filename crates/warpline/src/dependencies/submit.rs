//! Admitting one task.

use std::borrow::Cow;
use std::sync::Arc;

use warpline_device::Pitched;

use super::Order;
use crate::data::Handle;
use crate::engine::Engine;
use crate::memory::CellRef;
use crate::scope::Tally;
use crate::task::{Arg, Earlier, Job, Mode, Task, Use};
use crate::{Error, Result};

/// A task without its data.
#[derive(Default)]
pub(crate) struct Request<'a> {
    pub name: Cow<'static, str>,
    pub priority: i32,
    pub device: Option<usize>,
    pub scope: Option<&'a Arc<Tally>>,
    pub job: Job,
}

impl Engine {
    /// The job of a refused task is dropped after the lock, since it may hold handles.
    pub fn submit(
        self: &Arc<Self>,
        claims: &[(&Handle, Mode)],
        request: Request<'_>,
    ) -> Result<()> {
        for (handle, mode) in claims {
            if !Arc::ptr_eq(handle.owner.runtime.engine(), self) {
                return Err(Error::ForeignData { task: request.name.into() });
            }
            if mode.writes() && handle.owner.read_only {
                return Err(Error::ReadOnly { task: request.name.into() });
            }
        }
        self.submit_unchecked(claims, request)
    }

    /// For claims that are known to be this runtime's, and not to change read-only data.
    pub fn submit_unchecked(
        self: &Arc<Self>,
        claims: &[(&Handle, Mode)],
        request: Request<'_>,
    ) -> Result<()> {
        let mut order = self.order.lock();
        let mut task = self.new_task(&mut order);
        if !order.resolve(&mut task, claims) {
            self.returns.push(task);
            return Err(Error::Overlap { task: request.name.into() });
        }
        let is_users = matches!(request.job, Job::Run(_));
        order.submitted += u64::from(is_users);
        task.assign(request, !is_users);
        if let Some(tracer) = &self.tracer {
            tracer.lineage().submit(&task, &order.leaves);
        }
        let started = self.progress.start();
        let ready = order.link(task);
        drop(order);

        ready.into_iter().for_each(|task| self.route(task));
        // A caller's task must not be left waiting for its caller.
        if is_users {
            self.keep_within_window(started);
        }
        Ok(())
    }

    pub(super) fn new_task(&self, order: &mut Order) -> Task {
        order.last_id += 1;
        order.records.take(&self.returns, order.last_id)
    }
}

impl Task {
    pub(super) fn assign(&mut self, request: Request<'_>, has_caller: bool) {
        let Request { name, priority, device, scope, job } = request;
        if let Some(scope) = scope {
            scope.progress.start();
        }
        (self.name, self.priority, self.device, self.job) = (name, priority, device, job);
        (self.scope, self.has_caller) = (scope.cloned(), has_caller);
    }
}

impl Order {
    /// Fills in the task's arguments and cells, unless its accesses conflict with each other.
    fn resolve(&mut self, task: &mut Task, claims: &[(&Handle, Mode)]) -> bool {
        self.leaves.clear();
        for &(handle, mode) in claims {
            let first = self.leaves.len();
            self.collect_leaves(&handle.nodes);
            for &leaf in &self.leaves[first..] {
                let node = &mut self.nodes[leaf];
                if !node.claim(task.id, mode) {
                    return false;
                }
                // SAFETY: the task is about to enter the cell's history.
                task.uses.push(Use { cell: unsafe { CellRef::new(&node.cell) }, mode, saw: 0 });
            }
            // An access without elements keeps this address, which is aligned and not null.
            let at = Pitched { address: handle.owner.align as u64, pitch: 0 };
            let cells = (self.leaves.len() - first) as u32;
            task.args.push(Arg { at, rows: handle.rows(), cols: handle.cols(), cells });
        }
        true
    }

    /// Enters the task in its cells' histories. Returns it if it waits for nothing.
    fn link(&mut self, task: Task) -> Option<Task> {
        let this = task.as_earlier();
        self.predecessors.clear();
        for (&leaf, each) in self.leaves.iter().zip(&task.uses) {
            let node = &mut self.nodes[leaf];
            self.predecessors.extend(node.conflicts(each.mode));
            node.record(this, each.mode);
        }
        task.after(distinct(&mut self.predecessors))
    }
}

pub(super) fn distinct(tasks: &mut Vec<Earlier>) -> &[Earlier] {
    tasks.sort_unstable_by_key(|task| task.id);
    tasks.dedup_by_key(|task| task.id);
    tasks
}
