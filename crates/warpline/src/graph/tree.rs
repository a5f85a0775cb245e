//! The data of a runtime as trees of cells, with each cell's history: who last wrote it, and who
//! has read it since.

use std::alloc::Layout;
use std::ops::{Index, IndexMut};
use std::sync::{Arc, Weak};

use slab::Slab;
use smallvec::{SmallVec, smallvec};

use super::claim::{Mode, NodeId, Part, Rect};
use super::task::TaskRef;
use crate::memory::{
    Cell, DeviceAllocation, DeviceCopy, LazyCell, Residency, Storage, prefetch_all,
};

const PREFETCH_AHEAD: isize = 8;

/// The nodes of all data.
#[derive(Default)]
pub(crate) struct Tree {
    pub nodes: Slab<Node>,
    /// By node, for those that have no cell yet.
    pub lazy_cells: Vec<Option<LazyCell>>,
}

/// A datum is a tree of nodes. Splitting a leaf gives it children that tile it, the first of which
/// holds its first element. Only leaves take part in new tasks.
#[derive(Default)]
pub(crate) struct Node {
    /// `None` until the node is first [materialized](Tree::materialize).
    pub cell: Option<Arc<Cell>>,
    pub children: Vec<NodeId>,
    pub writer: Option<TaskRef>,
    readers: Vec<TaskRef>,
    /// The last task that claimed this cell, and its mode.
    claim: (u64, Mode),
}

impl Tree {
    /// Adds a datum.
    #[inline(always)]
    pub fn register(&mut self, storage: Storage, rect: Rect) -> Part {
        let (root, element) = (self.nodes.insert(Node::default()), storage.element);
        if self.lazy_cells.len() <= root {
            self.lazy_cells.resize_with(root + 1, || None);
        }
        // The slot is empty. Dropping its old value would make the compiler spill the new one.
        std::mem::forget(self.lazy_cells[root].replace(LazyCell::new(storage, &rect)));
        // The unlock waits for these stores, so their cache lines are prefetched for later calls.
        // Data that is created in bulk takes consecutive slots, upwards or downwards.
        let ahead = (self.nodes.vacant_key() as isize - root as isize).signum() * PREFETCH_AHEAD;
        prefetch_all((&raw const self.nodes[root]).wrapping_offset(ahead));
        prefetch_all((&raw const self.lazy_cells[root]).wrapping_offset(ahead));
        Part { rect, nodes: SmallVec::from_buf_and_len([root, 0], 1), element }
    }

    /// Adds a blank datum with the size of an existing one.
    pub fn register_blank(&mut self, element: Layout, rows: usize, cols: usize) -> Part {
        let storage = Storage::blank(element, rows, cols, None).expect("the size is known to fit");
        self.register(storage, Rect::of_size(rows, cols))
    }

    /// Returns the node, creating its cell if it is still lazy.
    #[inline(always)]
    pub fn materialize(&mut self, id: NodeId) -> &mut Node {
        #[cold]
        fn into_cell(lazy: &mut Option<LazyCell>) -> Option<Arc<Cell>> {
            lazy.take().map(|lazy| Arc::new(lazy.into_cell()))
        }
        let node = &mut self.nodes[id];
        if node.cell.is_none() {
            node.cell = into_cell(&mut self.lazy_cells[id]);
        }
        node
    }

    pub fn cell(&mut self, node: NodeId) -> &Arc<Cell> {
        self.materialize(node).cell()
    }

    pub fn part_of(&mut self, node: NodeId) -> Part {
        let cell = self.cell(node);
        Part { rect: cell.rect.clone(), nodes: smallvec![node], element: cell.element() }
    }

    pub fn add_leaf(&mut self, cell: Cell) -> NodeId {
        self.nodes.insert(Node { cell: Some(Arc::new(cell)), ..Node::default() })
    }

    /// The usual case of [`leaves_under`](Self::leaves_under).
    #[inline(always)]
    pub fn as_leaf(&self, roots: &[NodeId]) -> Option<NodeId> {
        if let [leaf] = *roots
            && self[leaf].children.is_empty()
        {
            Some(leaf)
        } else {
            None
        }
    }

    #[inline(never)]
    pub fn leaves_under(&self, roots: &[NodeId]) -> SmallVec<[NodeId; 2]> {
        let (mut leaves, mut pending) = (SmallVec::new(), Vec::new());
        for &root in roots {
            let mut next = Some(root);
            while let Some(node) = next {
                match &self[node].children[..] {
                    [] => leaves.push(node),
                    children => pending.extend(children.iter().rev()),
                }
                next = pending.pop();
            }
        }
        leaves
    }
}

impl Index<NodeId> for Tree {
    type Output = Node;

    fn index(&self, node: NodeId) -> &Node {
        &self.nodes[node]
    }
}

impl IndexMut<NodeId> for Tree {
    fn index_mut(&mut self, node: NodeId) -> &mut Node {
        &mut self.nodes[node]
    }
}

/// Putting data on a device without a task, whether or not it has its cell yet.
impl Tree {
    fn lazy_cell(&mut self, node: NodeId) -> Option<&mut LazyCell> {
        self.lazy_cells.get_mut(node)?.as_mut()
    }

    /// The result stays valid while the node has no unfinished task.
    #[inline(always)]
    pub fn residency(&mut self, node: NodeId, device: usize) -> Residency {
        match self.lazy_cell(node) {
            Some(lazy) => lazy.residency(device),
            None => self.cell(node).residency(device),
        }
    }

    /// The caller ensures that no task uses the node before the copy has arrived.
    #[inline(always)]
    pub fn add_copy(&mut self, node: NodeId, copy: DeviceCopy) {
        match self.lazy_cell(node) {
            Some(lazy) => lazy.add_copy(copy),
            None => {
                // Rebuilt field by field, so that the other arm can keep `copy` in registers.
                let DeviceCopy { allocation, device, is_only } = copy;
                let DeviceAllocation { block, at, slack } = allocation;
                let allocation = DeviceAllocation { block, at, slack };
                self.cell(node).add_copy(DeviceCopy { allocation, device, is_only })
            }
        }
    }

    /// Undoes an [`add_copy`](Self::add_copy) that no task has seen.
    pub fn remove_copy(&mut self, node: NodeId, device: usize) {
        match self.lazy_cell(node) {
            Some(lazy) => lazy.drop_spare_copy(device),
            None => self.cell(node).remove_copy(device),
        }
    }

    /// Frees an idle lazy cell's spare copy on this device. A materialized cell is returned
    /// instead, since only the launcher can tell whether its copy is spare.
    pub fn drop_lazy_copy(&mut self, node: NodeId, device: usize) -> Option<Arc<Cell>> {
        if self[node].is_idle() {
            self.lazy_cell(node).into_iter().for_each(|lazy| lazy.drop_spare_copy(device));
        }
        self[node].cell.clone()
    }

    /// Materializes the lazy cells that are on this device, and returns all cells.
    pub fn materialize_all_on(&mut self, device: usize) -> Vec<Weak<Cell>> {
        for node in 0..self.lazy_cells.len() {
            let residency = self.lazy_cell(node).map(|lazy| lazy.residency(device));
            if matches!(residency, Some(Residency::Resident)) {
                self.materialize(node);
            }
        }
        self.nodes.iter().filter_map(|(_, node)| node.cell.as_ref().map(Arc::downgrade)).collect()
    }

    /// Removes a datum if it is an idle lazy cell.
    pub fn take_lazy_cell(&mut self, root: NodeId) -> Option<LazyCell> {
        let lazy = self.lazy_cells.get_mut(root)?.take_if(|_| self.nodes[root].is_idle())?;
        self.nodes.remove(root);
        Some(lazy)
    }
}

impl Node {
    #[inline(always)]
    pub fn cell(&self) -> &Arc<Cell> {
        self.cell.as_ref().expect("the node has been materialized")
    }

    pub fn is_idle(&self) -> bool {
        self.users().next().is_none()
    }

    /// Returns `false` if this task has already claimed the cell, and either claim writes.
    pub fn claim(&mut self, task: u64, mode: Mode) -> bool {
        let (last_task, last_mode) = std::mem::replace(&mut self.claim, (task, mode));
        last_task != task || !(mode.writes() || last_mode.writes())
    }

    /// The unfinished tasks that a writer must follow.
    pub fn users(&self) -> impl Iterator<Item = TaskRef> {
        // Readers follow the writer, so whoever follows them follows it too.
        let last = if self.readers.is_empty() { self.writer.as_slice() } else { &self.readers };
        last.iter().copied().filter(|task| !task.is_finished())
    }

    /// Makes all later tasks on an idle node follow `placeholder`.
    pub fn set_writer(&mut self, placeholder: TaskRef) {
        self.readers.clear();
        self.writer = Some(placeholder);
    }

    /// Adds a task to the history, and the tasks that it must follow to `predecessors`, without
    /// duplicates.
    #[inline(always)]
    pub fn record(&mut self, task: TaskRef, mode: Mode, predecessors: &mut Vec<TaskRef>) {
        if mode.writes() && !self.readers.is_empty() {
            for &reader in &self.readers {
                if !reader.is_finished() && reader.add_follower(task.id) {
                    predecessors.push(reader);
                }
            }
            self.readers.clear();
        } else if let Some(writer) = self.writer {
            if writer.is_finished() {
                self.writer = None;
            } else if writer.add_follower(task.id) {
                predecessors.push(writer);
            }
        }
        if mode.writes() {
            self.writer = Some(task);
            return;
        }
        if self.readers.len() == self.readers.capacity() {
            self.prune_readers();
        }
        self.readers.push(task);
    }

    /// Pruning when full, and then reserving as much as was kept, takes amortized constant time and
    /// keeps the list within a multiple of the window.
    #[cold]
    fn prune_readers(&mut self) {
        self.readers.retain(|reader| !reader.is_finished());
        self.readers.reserve(self.readers.len());
    }
}
