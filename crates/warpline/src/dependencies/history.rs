//! Who last wrote each cell, and who has read it since.

use std::sync::Arc;

use slab::Slab;

use crate::memory::Cell;
use crate::task::{Earlier, Mode, Records};

pub(crate) type NodeId = usize;

/// All that the submission lock guards.
#[derive(Default)]
pub(crate) struct Order {
    pub(super) nodes: Slab<Node>,
    pub(super) records: Records,
    pub(super) dropped: Vec<super::unused::Dropped>,
    /// The last id given out. A refused task uses one up too.
    pub(super) last_id: u64,
    /// The user's tasks so far.
    pub submitted: u64,
    /// Scratch space of one submission.
    pub(super) leaves: Vec<NodeId>,
    pub(super) predecessors: Vec<Earlier>,
}

/// A datum is a tree of nodes. Splitting a leaf gives it children that tile it, the first of which
/// holds its first element. Only leaves take part in new tasks.
pub(super) struct Node {
    pub cell: Arc<Cell>,
    pub children: Vec<NodeId>,
    pub writer: Option<Earlier>,
    readers: Vec<Earlier>,
    /// The last task that asked for this cell, and how.
    claim: (u64, Mode),
}

impl Order {
    pub(super) fn add_leaf(&mut self, cell: Cell) -> NodeId {
        let (children, writer, readers, claim) = Default::default();
        self.nodes.insert(Node { cell: Arc::new(cell), children, writer, readers, claim })
    }

    /// Appends the leaves under `roots` to `self.leaves`, in order.
    pub(super) fn collect_leaves(&mut self, roots: &[NodeId]) {
        let mut pending = Vec::new();
        for &root in roots {
            let mut next = Some(root);
            while let Some(node) = next {
                match &self.nodes[node].children[..] {
                    [] => self.leaves.push(node),
                    children => pending.extend(children.iter().rev()),
                }
                next = pending.pop();
            }
        }
    }
}

impl Node {
    /// Returns `false` if this task has asked for the cell before, and either time to write.
    pub fn claim(&mut self, task: u64, mode: Mode) -> bool {
        let (last_task, last_mode) = std::mem::replace(&mut self.claim, (task, mode));
        last_task != task || !(mode.writes() || last_mode.writes())
    }

    /// The unfinished tasks that one with this mode must follow.
    pub fn conflicts(&self, mode: Mode) -> impl Iterator<Item = Earlier> {
        // Readers follow the writer, so whoever follows them follows it too.
        let follows_readers = mode.writes() && !self.readers.is_empty();
        let earlier = if follows_readers { &self.readers[..] } else { self.writer.as_slice() };
        earlier.iter().copied().filter(|task| !task.is_finished())
    }

    pub fn record(&mut self, task: Earlier, mode: Mode) {
        if mode.writes() {
            self.readers.clear();
            self.writer = Some(task);
            return;
        }
        // Pruning when full, and leaving as much room as was kept, is constant work for each
        // reader and keeps the list within a multiple of the window.
        if self.readers.len() == self.readers.capacity() {
            self.readers.retain(|reader| !reader.is_finished());
            self.readers.reserve(self.readers.len());
        }
        self.readers.push(task);
    }
}
