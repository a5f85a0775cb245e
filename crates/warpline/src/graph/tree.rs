//! The data of a runtime, and the cells of each.

use std::alloc::Layout;
use std::ops::{Deref, DerefMut, Index, IndexMut};
use std::sync::{Arc, Weak};

use slab::Slab;

use super::claim::{NodeId, Part};
use super::history::History;
use super::partition::{Leaves, Partition};
use super::rect::Rect;
use crate::cpu::is_large;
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
    last_serial: u64,
}

/// A datum is its *root* node. Once that is cut, it only knows the *leaves* that tile the datum, and
/// tasks use those.
pub(crate) struct Node {
    /// `None` until the node is first [materialized](Tree::materialize).
    pub cell: Option<Arc<Cell>>,
    /// Set on a root that is cut.
    pub partition: Option<Box<Partition>>,
    /// No other node ever has it, unlike the id. That of a root identifies the datum.
    pub serial: u64,
    pub history: History,
    /// Like `partition`, it is kept small, since every datum has a node.
    root: u32,
    /// Saves the submitter a look at the cell. See [`is_large`].
    pub is_large: bool,
}

impl Tree {
    /// Adds a datum.
    #[inline(always)]
    pub fn register(&mut self, storage: Storage, rect: Rect) -> Part {
        let (root, element) = (self.insert(self.nodes.vacant_key(), None), storage.element);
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
        Part::new(rect, element, [root; 2], self.last_serial)
    }

    #[inline(always)]
    fn insert(&mut self, root: NodeId, cell: Option<Arc<Cell>>) -> NodeId {
        self.last_serial += 1;
        let (serial, history) = (self.last_serial, History::default());
        let is_large = cell.as_deref().is_some_and(is_large);
        assert!(self.nodes.vacant_key() < u32::MAX as usize, "no memory holds that many cells");
        let root = root as u32;
        self.nodes.insert(Node { cell, partition: None, serial, history, root, is_large })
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
        fn give_cell(node: &mut Node, lazy: &mut Option<LazyCell>) {
            node.cell = lazy.take().map(|lazy| Arc::new(lazy.into_cell(node.serial)));
            node.is_large = is_large(node.cell());
        }
        let node = &mut self.nodes[id];
        if node.cell.is_none() {
            give_cell(node, &mut self.lazy_cells[id]);
        }
        node
    }

    pub fn cell(&mut self, node: NodeId) -> &Arc<Cell> {
        self.materialize(node).cell()
    }

    pub fn part_of(&mut self, id: NodeId) -> Part {
        let node = self.materialize(id);
        let (rect, element) = (node.cell().rect.clone(), node.cell().element());
        Part::new(rect, element, [node.root(), id], node.serial)
    }

    /// The number that identifies the part's datum, as in its cells.
    pub fn datum_of(&self, part: &Part) -> u64 {
        self[part.root()].serial
    }

    pub fn add_leaf(&mut self, root: NodeId, cell: Arc<Cell>) -> NodeId {
        self.insert(root, Some(cell))
    }

    /// The usual case of [`leaves_under`](Self::leaves_under).
    #[inline(always)]
    pub fn as_leaf(&self, part: &Part) -> Option<NodeId> {
        let (leaf, serial) = (part.leaf(), part.serial);
        let node = self.nodes.get(leaf)?;
        (node.serial == serial && node.partition.is_none()).then_some(leaf)
    }

    /// The leaves that make up a part. The first holds its first element.
    #[inline(never)]
    pub fn leaves_under(&self, part: &Part) -> Leaves {
        match self.as_leaf(part) {
            Some(leaf) => Leaves::from_elem(leaf, 1),
            None if part.rect.is_empty() => Leaves::new(),
            None => self.leaves_in(part.root(), Some(&part.rect)),
        }
    }

    /// The leaves of a whole datum.
    pub fn leaves_of(&self, root: NodeId) -> Leaves {
        self.leaves_in(root, None)
    }

    fn leaves_in(&self, root: NodeId, rect: Option<&Rect>) -> Leaves {
        let Some(partition) = &self[root].partition else { return Leaves::from_elem(root, 1) };
        let (bounds, mut leaves) = (&self[root].cell().rect, Leaves::new());
        partition.visit(bounds, rect.unwrap_or(bounds), &mut |leaf, _| leaves.push(leaf));
        leaves
    }

    /// A datum's root, and its leaves if it is cut.
    pub fn nodes_of(&self, root: NodeId) -> Leaves {
        let mut nodes = self.leaves_of(root);
        nodes.extend(self[root].partition.is_some().then_some(root));
        nodes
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

/// A leaf, for use after the submission lock has been released. A root keeps its id, and may have no
/// cell yet. Another leaf loses its id when it is cut.
#[derive(Clone)]
pub(crate) enum KeptLeaf {
    Root(NodeId),
    Cell(Arc<Cell>),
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

    #[inline(always)]
    pub fn keep(&self, leaf: NodeId) -> KeptLeaf {
        let node = &self[leaf];
        if node.root() == leaf { KeptLeaf::Root(leaf) } else { KeptLeaf::Cell(node.cell().clone()) }
    }

    fn kept_cell<'a>(&'a mut self, leaf: &'a KeptLeaf) -> &'a Cell {
        match leaf {
            KeptLeaf::Root(root) => self.cell(*root),
            KeptLeaf::Cell(cell) => cell,
        }
    }

    #[inline(always)]
    fn kept_lazy_cell(&mut self, leaf: &KeptLeaf) -> Option<&mut LazyCell> {
        if let KeptLeaf::Root(root) = *leaf { self.lazy_cell(root) } else { None }
    }

    /// The caller ensures that no task uses the leaf before the copy has arrived.
    #[inline(always)]
    pub fn add_copy(&mut self, leaf: &KeptLeaf, copy: DeviceCopy) {
        match self.kept_lazy_cell(leaf) {
            Some(lazy) => lazy.add_copy(copy),
            None => {
                // Rebuilt field by field, so that the other arm can keep `copy` in registers.
                let DeviceCopy { allocation, device, is_only } = copy;
                let DeviceAllocation { block, at, slack } = allocation;
                let allocation = DeviceAllocation { block, at, slack };
                self.kept_cell(leaf).add_copy(DeviceCopy { allocation, device, is_only })
            }
        }
    }

    /// Undoes an [`add_copy`](Self::add_copy) that no task has seen.
    pub fn remove_copy(&mut self, leaf: &KeptLeaf, device: usize) {
        match self.kept_lazy_cell(leaf) {
            Some(lazy) => lazy.drop_spare_copy(device),
            None => self.kept_cell(leaf).remove_copy(device),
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
    pub fn root(&self) -> NodeId {
        self.root as NodeId
    }
    #[inline(always)]
    pub fn cell(&self) -> &Arc<Cell> {
        self.cell.as_ref().expect("the node has been materialized")
    }
}

impl Deref for Node {
    type Target = History;

    fn deref(&self) -> &History {
        &self.history
    }
}

impl DerefMut for Node {
    fn deref_mut(&mut self) -> &mut History {
        &mut self.history
    }
}
