//! Registering, splitting and freeing data, in order with the tasks that use it.

use std::sync::Arc;

use super::submit::distinct;
use super::{NodeId, Order, Request};
use crate::data::Rect;
use crate::engine::Engine;
use crate::memory::{Cell, Storage};
use crate::task::{Body, Earlier, Job, Mode, Task};

impl Engine {
    pub fn register(&self, storage: Storage, rect: Rect) -> NodeId {
        self.order.lock().add_leaf(Cell::new(Arc::new(storage), rect))
    }

    /// Splits the leaves under `roots` at these cuts, and returns the new leaves in order.
    pub fn split(
        self: &Arc<Self>,
        roots: &[NodeId],
        rows: &[usize],
        cols: &[usize],
    ) -> Vec<(NodeId, Rect)> {
        let mut order = self.order.lock();
        order.leaves.clear();
        order.collect_leaves(roots);
        let (mut leaves, mut ready) = (Vec::new(), Vec::new());
        for leaf in order.leaves.clone() {
            let whole = order.nodes[leaf].cell.clone();
            let pieces = whole.rect.cut(rows, cols);
            if pieces.len() == 1 {
                leaves.push((leaf, whole.rect.clone()));
                continue;
            }
            let children: Vec<_> =
                pieces.iter().map(|rect| order.add_leaf(whole.piece(rect.clone()))).collect();
            let cells: Vec<_> =
                children.iter().map(|&child| order.nodes[child].cell.clone()).collect();
            let hand_over = move || whole.hand_over(&cells);

            let users: Vec<_> = order.nodes[leaf].conflicts(Mode::Write).collect();
            if users.is_empty() {
                hand_over();
            } else {
                let (chore, now) = self.chore(&mut order, users, hand_over);
                children.iter().for_each(|&child| order.nodes[child].writer = Some(chore));
                ready.extend(now);
            }
            self.tracer.iter().for_each(|tracer| tracer.lineage().split(leaf, &children));
            leaves.extend(children.iter().copied().zip(pieces));
            order.nodes[leaf].children = children;
        }
        drop(order);
        ready.into_iter().for_each(|task| self.route(task));
        leaves
    }

    /// Frees a datum that no handle names any more, once its tasks have finished.
    pub fn release(self: &Arc<Self>, root: NodeId) {
        let mut order = self.order.lock();
        let (mut pending, mut cells, mut users) = (vec![root], Vec::new(), Vec::new());
        while let Some(id) = pending.pop() {
            let node = order.nodes.remove(id);
            self.tracer.iter().for_each(|tracer| tracer.lineage().release(id));
            users.extend(node.conflicts(Mode::Write));
            pending.extend(node.children);
            cells.push(node.cell);
        }
        if users.is_empty() {
            return drop(order);
        }
        let (_, ready) = self.chore(&mut order, users, move || drop(cells));
        drop(order);
        ready.into_iter().for_each(|task| self.route(task));
    }

    /// Runs `chore` on a worker after these tasks. It goes first, since others wait for memory or
    /// cells behind it.
    fn chore(
        &self,
        order: &mut Order,
        mut after: Vec<Earlier>,
        chore: impl FnOnce() + Send + 'static,
    ) -> (Earlier, Option<Task>) {
        let mut task = self.new_task(order);
        task.assign(
            Request {
                name: "chore".into(),
                priority: i32::MAX,
                job: Job::Run(Body::chore(chore)),
                ..Request::default()
            },
            false,
        );
        self.progress.start();
        (task.as_earlier(), task.after(distinct(&mut after)))
    }
}
