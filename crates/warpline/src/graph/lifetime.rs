//! Registering and freeing data, in order with the tasks that use it.
//!
//! A feature that keeps state for each cell is told of a datum's release in [`Scheduler::release`].

use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use super::body::Body;
use super::claim::{Mode, NodeId, Part};
use super::rect::Rect;
use super::scheduler::Scheduler;
use super::submit::{Internal, Request, SubmitGuard};
use super::task::{Job, TaskRef};

use crate::memory::{BlockOptions, Cell, Storage};
use crate::nested::Family;
use crate::{collection, reduction};

type Cells = Mutex<Vec<Arc<Cell>>>;

/// Cells that no node has any more. A chore frees them after their last users, unless a thread that
/// needs the memory gets to it first.
pub(super) struct Dropped {
    users: Vec<TaskRef>,
    cells: Weak<Cells>,
}

impl Scheduler {
    #[inline(always)]
    pub fn register(&self, storage: Storage, rect: Rect) -> Part {
        self.dependencies.lock().tree.register(storage, rect)
    }

    /// Brings those cells of an adopted datum that are not poisoned back to its device. If that
    /// fails, a later wait reports it.
    pub fn write_back_to_device(self: &Arc<Self>, root: NodeId, device: usize) {
        self.with_submit_guard(|guard| {
            for leaf in guard.state.tree.leaves_of(root) {
                let claims = [(guard.state.tree.part_of(leaf), Mode::Read)];
                let (device, job) = (Some(device), Job::Upload(BlockOptions::ANY));
                let request = Request { name: "return".into(), device, job, ..Request::default() };
                guard.submit(Internal::Claims(&claims), request);
            }
        });
    }

    /// Frees a datum that has no handle left, once its tasks have finished. Until then, `bytes` of
    /// it count against the window, and against that of the `body` that has dropped it.
    pub fn release(self: &Arc<Self>, root: NodeId, bytes: usize, body: Option<&Family>) {
        let unused = self.with_submit_guard(|guard| {
            reduction::before_release(guard, root);
            let tensors = collection::before_release(guard, root);
            guard.state.forecast.forget(root);
            match guard.state.tree.take_lazy_cell(root) {
                Some(lazy) => (Some(lazy), Vec::new(), tensors),
                None => (None, guard.unregister_counted(root, bytes, body), tensors),
            }
        });
        drop(unused);
    }

    /// Frees the dropped data whose tasks have all finished, without waiting for a worker to run
    /// its chore.
    pub fn free_dropped(&self) {
        let state = self.dependencies.lock();
        let due = state.dropped.iter().filter(|each| each.users.iter().all(TaskRef::is_finished));
        let due: Vec<_> = due.filter_map(|each| each.cells.upgrade()).collect();
        drop(state);
        due.iter().for_each(|cells| cells.lock().clear());
    }

    /// Every cell that may have memory on this device, including those of dropped data.
    pub fn all_cells(&self, device: usize) -> Vec<Weak<Cell>> {
        let mut state = self.dependencies.lock();
        let mut cells = state.tree.materialize_all_on(device);
        let dropped: Vec<_> =
            state.dropped.iter().filter_map(|each| each.cells.upgrade()).collect();
        drop(state);
        dropped.iter().for_each(|each| cells.extend(each.lock().iter().map(Arc::downgrade)));
        cells
    }
}

impl SubmitGuard<'_> {
    /// Moves a datum to new `storage`, which has no memory yet. The old cells are freed after their
    /// tasks, and then `freed` is called. Later tasks wait for that, so the old and the new memory
    /// never exist together.
    pub fn replace_storage(
        &mut self,
        root: NodeId,
        storage: Storage,
        freed: impl FnOnce() + Send + 'static,
    ) {
        let (nodes, storage) = (self.state.tree.nodes_of(root), Arc::new(storage));
        let (mut cells, mut users) = (Vec::new(), Vec::new());
        for &id in &nodes {
            let node = self.state.tree.materialize(id);
            let blank = Cell::new(storage.clone(), node.cell().datum, node.cell().rect.clone());
            cells.extend(node.cell.replace(Arc::new(blank)));
            users.extend(node.users());
            self.state.forecast.forget(id);
        }
        self.state.batcher.end_if_awaited(&users, &self.scheduler.settings, &mut self.ready);
        let chore = self.free_after(cells, &users, freed);
        nodes.into_iter().for_each(|id| self.state.tree[id].set_writer(chore));
    }

    /// Removes a datum. Returns its cells, unless they have to wait for tasks.
    pub fn unregister(&mut self, root: NodeId) -> Vec<Arc<Cell>> {
        self.unregister_counted(root, 0, None)
    }

    fn unregister_counted(
        &mut self,
        root: NodeId,
        bytes: usize,
        body: Option<&Family>,
    ) -> Vec<Arc<Cell>> {
        let (mut cells, mut users) = (Vec::new(), Vec::new());
        for id in self.state.tree.nodes_of(root) {
            cells.push(self.state.tree.cell(id).clone());
            users.extend(self.state.tree.nodes.remove(id).users());
            self.forget(id);
        }
        if users.is_empty() {
            return cells;
        }
        let (kept, settings) = (self.scheduler.keep_alive(bytes), &self.scheduler.settings);
        let weight = kept.weight;
        match body {
            Some(_) => self.state.batcher.end_if_awaited(&users, settings, &mut self.ready),
            None => self.state.batcher.count_if_awaited(&users, weight, settings, &mut self.ready),
        }
        let chore = self.free_after(cells, &users, move || drop(kept));
        body.inspect(|family| family.note_dropped(self, chore, weight));
        Vec::new()
    }

    /// Call for a node that tasks no longer use, since its id may be given to another.
    pub(super) fn forget(&mut self, node: NodeId) {
        self.state.forecast.forget(node);
        self.state.commuting.forget(node);
        self.scheduler.tracer.iter().for_each(|tracer| tracer.lineage().release(node));
    }

    /// Submits the chore that frees `cells`, and then calls `freed`.
    pub(super) fn free_after(
        &mut self,
        cells: Vec<Arc<Cell>>,
        users: &[TaskRef],
        freed: impl FnOnce() + Send + 'static,
    ) -> TaskRef {
        let (dropped, cells) = (&mut self.state.dropped, Arc::new(Mutex::new(cells)));
        // Pruning only when the list is full takes amortized constant time.
        if dropped.len() == dropped.capacity() {
            dropped.retain(|each| each.cells.strong_count() > 0);
            dropped.reserve(dropped.len());
        }
        dropped.push(Dropped { users: users.to_vec(), cells: Arc::downgrade(&cells) });
        self.submit_chore(users, move || {
            // Dropped under the lock, so a racing `free_dropped` returns only once they are freed.
            cells.lock().clear();
            freed();
        })
    }

    /// Runs `chore` on a worker after these tasks. It has the highest priority, since other tasks
    /// wait for the memory or the cells that it releases.
    pub fn submit_chore(
        &mut self,
        after: &[TaskRef],
        chore: impl FnOnce() + Send + 'static,
    ) -> TaskRef {
        let (name, job) = ("chore".into(), Job::Run(Body::chore(chore)));
        let request = Request { name, priority: i32::MAX, job, ..Request::default() };
        self.submit(Internal::After(after), request)
    }
}
