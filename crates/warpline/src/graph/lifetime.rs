//! Registering, splitting and freeing data, in order with the tasks that use it.
//!
//! A feature that keeps state for each cell is notified of a split in [`SubmitGuard::split`], and
//! of a datum's release in [`Scheduler::release`].

use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use super::body::Body;
use super::claim::{Mode, NodeId, Part, Rect};
use super::scheduler::Scheduler;
use super::submit::{Internal, Request, SubmitGuard};
use super::task::{Job, TaskRef};
use crate::cluster::Planner;
use crate::memory::{BlockOptions, Cell, Storage};
use crate::{collection, reduction};

type Cells = Mutex<Vec<Arc<Cell>>>;

/// The cells of a datum that has no handle left. A chore frees them after their last users, unless
/// a thread that needs the memory gets to it first.
pub(super) struct Dropped {
    users: Vec<TaskRef>,
    cells: Weak<Cells>,
}

impl Scheduler {
    #[inline(always)]
    pub fn register(&self, storage: Storage, rect: Rect) -> Part {
        self.dependencies.lock().tree.register(storage, rect)
    }

    /// Splits the leaves under `roots` at these cuts, and returns the new leaves in order.
    pub fn split(
        self: &Arc<Self>,
        roots: &[NodeId],
        rows: &[usize],
        cols: &[usize],
    ) -> Vec<(NodeId, Rect)> {
        self.with_submit_guard(|guard| {
            let leaves = guard.state.tree.leaves_under(roots);
            leaves.into_iter().flat_map(|leaf| guard.split(leaf, rows, cols)).collect()
        })
    }

    /// Brings those cells of an adopted datum that are not poisoned back to its device. If that
    /// fails, a later wait reports it.
    pub fn write_back_to_device(self: &Arc<Self>, root: NodeId, device: usize) {
        self.with_submit_guard(|guard| {
            for leaf in guard.state.tree.leaves_under(&[root]) {
                let claims = [(guard.state.tree.part_of(leaf), Mode::Read)];
                let (device, job) = (Some(device), Job::Upload(BlockOptions::ANY));
                let request = Request { name: "return".into(), device, job, ..Request::default() };
                guard.submit(Internal::Claims(&claims), request);
            }
        });
    }

    /// Frees a datum that has no handle left, once its tasks have finished.
    pub fn release(self: &Arc<Self>, root: NodeId) {
        let unused = self.with_submit_guard(|guard| {
            reduction::before_release(guard, root);
            let tensors = collection::before_release(guard, root);
            guard.state.forecast.forget(root);
            match guard.state.tree.take_lazy_cell(root) {
                Some(lazy) => (Some(lazy), Vec::new(), tensors),
                None => (None, guard.unregister(root), tensors),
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
    fn split(&mut self, leaf: NodeId, rows: &[usize], cols: &[usize]) -> Vec<(NodeId, Rect)> {
        let rect = &self.state.tree.cell(leaf).rect;
        let pieces = rect.cut(rows, cols);
        if pieces.len() == 1 {
            return vec![(leaf, rect.clone())];
        }
        collection::before_split(self, leaf);
        Planner(self).before_split(leaf);
        reduction::before_split(self, leaf);

        // Read only now, since closing a reduction across ranks may have given the leaf another
        // cell.
        let (whole, tree) = (self.state.tree.cell(leaf).clone(), &mut self.state.tree);
        let children: Vec<_> =
            pieces.iter().map(|rect| tree.add_leaf(whole.piece(rect.clone()))).collect();
        let cells: Vec<_> = children.iter().map(|&child| tree.cell(child).clone()).collect();
        let hand_over = move || whole.hand_over(&cells);
        let users: Vec<_> = tree[leaf].users().collect();
        if users.is_empty() {
            hand_over();
        } else {
            self.state.batcher.end_if_awaited(&users, &self.scheduler.settings, &mut self.ready);
            let chore = self.submit_chore(&users, hand_over);
            children.iter().for_each(|&child| self.state.tree[child].writer = Some(chore));
        }

        self.scheduler.tracer.iter().for_each(|tracer| tracer.lineage().split(leaf, &children));
        Planner(self).after_split(leaf, &children);
        self.state.collections.split(leaf, &children);
        self.state.forecast.split(leaf, &children);
        self.state.tree[leaf].children.clone_from(&children);
        children.into_iter().zip(pieces).collect()
    }

    /// Moves a datum to new `storage`, which has no memory yet. The old cells are freed after their
    /// tasks, and then `freed` is called. Later tasks wait for that, so the old and the new memory
    /// never exist together.
    pub fn replace_storage(
        &mut self,
        root: NodeId,
        storage: Storage,
        freed: impl FnOnce() + Send + 'static,
    ) {
        let storage = Arc::new(storage);
        let (mut nodes, mut cells, mut users) = (vec![root], Vec::new(), Vec::new());
        while let Some(&id) = nodes.get(cells.len()) {
            let node = self.state.tree.materialize(id);
            let blank = Cell::new(storage.clone(), node.cell().rect.clone());
            cells.extend(node.cell.replace(Arc::new(blank)));
            users.extend(node.users());
            nodes.extend(&node.children);
            self.state.forecast.forget(id);
        }
        self.state.batcher.end_if_awaited(&users, &self.scheduler.settings, &mut self.ready);
        let chore = self.free_after(cells, &users, freed);
        nodes.into_iter().for_each(|id| self.state.tree[id].set_writer(chore));
    }

    /// Removes a datum. Returns its cells, unless they have to wait for tasks.
    pub fn unregister(&mut self, root: NodeId) -> Vec<Arc<Cell>> {
        let (mut pending, mut cells, mut users) = (vec![root], Vec::new(), Vec::new());
        while let Some(id) = pending.pop() {
            cells.push(self.state.tree.cell(id).clone());
            let node = self.state.tree.nodes.remove(id);
            self.state.forecast.forget(id);
            self.scheduler.tracer.iter().for_each(|tracer| tracer.lineage().release(id));
            users.extend(node.users());
            pending.extend(node.children);
        }
        if users.is_empty() {
            return cells;
        }
        self.state.batcher.count_if_awaited(&users, &self.scheduler.settings, &mut self.ready);
        self.free_after(cells, &users, || ());
        Vec::new()
    }

    /// Submits the chore that frees `cells`, and then calls `freed`.
    fn free_after(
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
    fn submit_chore(
        &mut self,
        after: &[TaskRef],
        chore: impl FnOnce() + Send + 'static,
    ) -> TaskRef {
        let (name, job) = ("chore".into(), Job::Run(Body::chore(chore)));
        let request = Request { name, priority: i32::MAX, job, ..Request::default() };
        self.submit(Internal::After(after), request)
    }
}
