//! The books on owned data, and the fingerprint of the program so far.

use std::ops::{Index, IndexMut};

use smallvec::{SmallVec, smallvec};

use super::gather::Gathering;
use super::stock::Stock;
use crate::data::{Part, Rect};
use crate::dependencies::{NodeId, Turn};

pub(super) type Ranks = SmallVec<[u32; 4]>;

#[derive(Default)]
pub(crate) struct Ledger {
    pub(super) stamp: Stamp,
    /// By node, for the leaves of owned data.
    leaves: Vec<Option<Leaf>>,
    /// By rank: how many transfers to and from it have been planned.
    pub(super) planned: Vec<u64>,
    pub(super) stock: Stock,
}

/// A point in the program. A *step* is anything that all ranks must do alike.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Stamp {
    pub step: u64,
    /// A hash of all steps up to this one.
    pub print: u64,
}

pub(crate) struct Leaf {
    /// The same on all ranks, as a node's id is not.
    pub name: u64,
    pub root: NodeId,
    pub bytes: usize,
    /// The ranks that have the current version: the owner, and then in the order that they got it.
    pub holders: Ranks,
    pub(super) gathering: Option<Box<Gathering>>,
    /// Whether this rank keeps it for another.
    pub is_stocked: bool,
    /// Where this rank wrote or received it last.
    pub device: Option<usize>,
}

impl Leaf {
    pub fn owner(&self) -> usize {
        self.holders[0] as usize
    }
}

impl Stamp {
    pub(super) fn advance(&mut self, what: &str) {
        self.step += 1;
        for word in what.as_bytes().chunks(8) {
            self.mix(word.iter().fold(0, |word, &byte| word << 8 | u64::from(byte)));
        }
    }

    #[inline]
    pub(super) fn mix(&mut self, word: u64) {
        self.print = (self.print.rotate_left(23) ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15) ^ 1;
    }

    pub(super) fn mix_shape(&mut self, rect: &Rect, element: usize) {
        [rect.rows.len(), rect.cols.len(), element].into_iter().for_each(|n| self.mix(n as u64));
    }
}

impl Ledger {
    pub(super) fn has(&self, node: NodeId) -> bool {
        self.leaves.get(node).is_some_and(Option::is_some)
    }

    fn insert(&mut self, node: NodeId, leaf: Leaf) {
        if self.leaves.len() <= node {
            self.leaves.resize_with(node + 1, || None);
        }
        self.leaves[node] = Some(leaf);
    }
}

impl Index<NodeId> for Ledger {
    type Output = Leaf;

    fn index(&self, node: NodeId) -> &Leaf {
        self.leaves[node].as_ref().expect("the node is a leaf of owned data")
    }
}

impl IndexMut<NodeId> for Ledger {
    fn index_mut(&mut self, node: NodeId) -> &mut Leaf {
        self.leaves[node].as_mut().expect("the node is a leaf of owned data")
    }
}

fn bytes_of(rect: &Rect, element: usize) -> usize {
    rect.rows.len() * rect.cols.len() * element
}

impl Turn<'_> {
    pub(in crate::cluster) fn register_owned(&mut self, whole: &Part, rank: usize) {
        let (ledger, root, element) =
            (&mut self.order.ledger, whole.nodes[0], whole.element.size());
        ledger.stamp.advance("make");
        ledger.stamp.mix(rank as u64);
        ledger.stamp.mix_shape(&whole.rect, element);
        let (name, bytes) = (ledger.stamp.print, bytes_of(&whole.rect, element));
        let (holders, gathering, is_stocked) = (smallvec![rank as u32], None, false);
        ledger
            .insert(root, Leaf { name, root, bytes, holders, gathering, is_stocked, device: None });
        self.publish_step();
    }

    /// Call before any leaf is split, and [`record_split`](Self::record_split) after.
    pub fn prepare_split(&mut self, leaf: NodeId) {
        if self.order.ledger.has(leaf) {
            let ledger = &mut self.order.ledger;
            ledger.stamp.advance("split");
            ledger.stamp.mix(ledger[leaf].name);
            self.close_gathering(leaf);
            self.publish_step();
        }
    }

    pub fn record_split(&mut self, leaf: NodeId, pieces: &[NodeId]) {
        let Some(whole) = self.order.ledger.leaves.get_mut(leaf).and_then(Option::take) else {
            return;
        };
        for &piece in pieces {
            let (cell, ledger) = (self.order.tree.cell(piece), &mut self.order.ledger);
            ledger.stamp.mix_shape(&cell.rect, cell.element().size());
            let (name, bytes) = (ledger.stamp.print, bytes_of(&cell.rect, cell.element().size()));
            let holders = whole.holders.clone();
            ledger.insert(piece, Leaf { name, bytes, holders, gathering: None, ..whole });
        }
    }

    /// Call when a datum has no handle left. That is no step: ranks may come to it at any time.
    pub fn strike_out(&mut self, root: NodeId) {
        for leaf in self.order.tree.leaves_under(&[root]) {
            if self.order.ledger.has(leaf) {
                self.unstock(leaf);
                self.order.ledger.leaves[leaf] = None;
            }
        }
        self.free_stock(root);
    }
}
