//! The data of a runtime as trees of cells, with each cell's history: who last wrote it, and who has
//! read it since.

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
    /// The last task that asked for this cell, and how.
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
        // The slot is empty, and a drop would make the lazy cell wait on the stack.
        std::mem::forget(self.lazy_cells[root].replace(LazyCell::new(storage, &rect)));
        // The unlock waits for these stores, so their lines must be here by then. Data that is made
        // in bulk takes slots in a row, upwards or downwards.
        let ahead = (self.nodes.vacant_key() as isize - root as isize).signum() * PREFETCH_AHEAD;
        prefetch_all((&raw const self.nodes[root]).wrapping_offset(ahead));
        prefetch_all((&raw const self.lazy_cells[root]).wrapping_offset(ahead));
        Part { rect, nodes: SmallVec::from_buf_and_len([root, 0], 1), element }
    }

    /// Adds a blank datum as large as one that there is.
    pub fn register_blank(&mut self, element: Layout, rows: usize, cols: usize) -> Part {
        let storage = Storage::blank(element, rows, cols, None).expect("the other has this size");
        self.register(storage, Rect::of_size(rows, cols))
    }

    /// The node, which now has its cell.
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

    /// It holds for as long as the node has no unfinished task.
    #[inline(always)]
    pub fn residency(&mut self, node: NodeId, device: usize) -> Residency {
        match self.lazy_cell(node) {
            Some(lazy) => lazy.residency(device),
            None => self.cell(node).residency(device),
        }
    }

    /// No task can use the node before the copy has arrived.
    #[inline(always)]
    pub fn add_copy(&mut self, node: NodeId, copy: DeviceCopy) {
        match self.lazy_cell(node) {
            Some(lazy) => lazy.add_copy(copy),
            None => {
                // Rebuilt, so that the other arm's copy need not pass through memory.
                let DeviceCopy {
                    allocation: DeviceAllocation { block, at, slack },
                    device,
                    is_only,
                } = copy;
                self.cell(node).add_copy(DeviceCopy {
                    allocation: DeviceAllocation { block, at, slack },
                    device,
                    is_only,
                })
            }
        }
    }

    /// Undoes a [`add_copy`](Self::add_copy) that no task has seen.
    pub fn remove_copy(&mut self, node: NodeId, device: usize) {
        match self.lazy_cell(node) {
            Some(lazy) => lazy.drop_spare_copy(device),
            None => self.cell(node).remove_copy(device),
        }
    }

    /// Frees an idle lazy cell's spare copy on this device. Of a cell's only the launcher can tell whether
    /// it is spare, so the cell is returned.
    pub fn drop_lazy_copy(&mut self, node: NodeId, device: usize) -> Option<Arc<Cell>> {
        if self[node].is_idle() {
            self.lazy_cell(node).into_iter().for_each(|lazy| lazy.drop_spare_copy(device));
        }
        self[node].cell.clone()
    }

    /// Wakes the lazy cells that are on this device, and returns all cells.
    pub fn materialize_all_on(&mut self, device: usize) -> Vec<Weak<Cell>> {
        for node in 0..self.lazy_cells.len() {
            if self
                .lazy_cell(node)
                .is_some_and(|lazy| matches!(lazy.residency(device), Residency::Resident))
            {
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

    /// Returns `false` if this task has asked for the cell before, and either time to write.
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

    /// Enters a task, and adds those that it must follow to `predecessors` unless they are there.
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

    /// Pruning when full, and leaving as much room as was kept, is constant work for each reader
    /// and keeps the list within a multiple of the window.
    #[cold]
    fn prune_readers(&mut self) {
        self.readers.retain(|reader| !reader.is_finished());
        self.readers.reserve(self.readers.len());
    }
}
