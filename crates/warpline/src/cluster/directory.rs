//! What every rank knows about owned data: who holds each cell's current version, and a hash of the
//! program so far.
//!
//! The directory also bounds the memory that a rank spends on copies of other ranks' data. A copy
//! is *live* from the point in the program that creates it to the point that drops it. Receives run
//! ahead of the tasks, so copies that the program has dropped may still be in memory. A receive
//! waits until enough of those have been freed, which bounds the memory by a multiple of the live
//! bytes.

use std::collections::HashMap;
use std::ops::{Index, IndexMut};
use std::sync::Arc;

use smallvec::SmallVec;

use crate::graph::{NodeId, Rect};
use crate::reduction::Reducer;

type Ranks = SmallVec<[u32; 4]>;

#[derive(Default)]
pub(crate) struct Directory {
    pub point: ProgramPoint,
    /// By node, for the leaves of owned data.
    pub leaves: Vec<Option<OwnedLeaf>>,
    /// By rank: how many transfers to and from it have been planned.
    pub planned: Vec<u64>,
    pub credits: ReceiveCredits,
}

/// A point in the program. A *step* is anything that all ranks must do alike.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct ProgramPoint {
    pub step: u64,
    /// A hash of all steps up to this one.
    pub hash: u64,
}

pub(crate) struct OwnedLeaf {
    /// An id that is the same on all ranks, unlike a `NodeId`.
    pub name: u64,
    pub root: NodeId,
    pub bytes: usize,
    /// The ranks that have the current version: the owner first, and then the others in the order
    /// in which they got it.
    pub holders: Ranks,
    pub reduction: Option<Box<OpenReduction>>,
    /// Whether this rank holds a live copy of it, and is not its owner.
    pub has_copy: bool,
    /// Where this rank wrote or received it last.
    pub device: Option<usize>,
}

impl OwnedLeaf {
    pub fn owner(&self) -> usize {
        self.holders[0] as usize
    }
}

impl ProgramPoint {
    pub fn advance(&mut self, what: &str) {
        self.step += 1;
        for word in what.as_bytes().chunks(8) {
            self.mix(word.iter().fold(0, |word, &byte| word << 8 | u64::from(byte)));
        }
    }

    #[inline]
    pub fn mix(&mut self, word: u64) {
        self.hash = (self.hash.rotate_left(23) ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15) ^ 1;
    }

    pub fn mix_shape(&mut self, rect: &Rect, element: usize) {
        [rect.rows.len(), rect.cols.len(), element].into_iter().for_each(|n| self.mix(n as u64));
    }
}

impl Directory {
    pub fn has(&self, node: NodeId) -> bool {
        self.leaves.get(node).is_some_and(Option::is_some)
    }

    pub fn insert(&mut self, node: NodeId, leaf: OwnedLeaf) {
        if self.leaves.len() <= node {
            self.leaves.resize_with(node + 1, || None);
        }
        self.leaves[node] = Some(leaf);
    }
}

impl Index<NodeId> for Directory {
    type Output = OwnedLeaf;

    fn index(&self, node: NodeId) -> &OwnedLeaf {
        self.leaves[node].as_ref().expect("the node is a leaf of owned data")
    }
}

impl IndexMut<NodeId> for Directory {
    fn index_mut(&mut self, node: NodeId) -> &mut OwnedLeaf {
        self.leaves[node].as_mut().expect("the node is a leaf of owned data")
    }
}

/// A reduction into a leaf, whose ranks each hold a partial result.
pub(crate) struct OpenReduction {
    pub reducer: Arc<dyn Reducer>,
    /// The owner, and then those that contribute.
    pub ranks: Ranks,
}

/// Receives may run ahead of freeing by this many times the peak of live bytes, or by [`MIN_AHEAD`]
/// bytes if that is more.
const TIMES_AHEAD: u64 = 2;

const MIN_AHEAD: u64 = 32 << 20;

#[derive(Default)]
pub(crate) struct ReceiveCredits {
    /// By root.
    pub data: HashMap<NodeId, CopiedBytes>,
    pub live: u64,
    pub peak_live: u64,
    /// The bytes whose freeing has been submitted.
    pub dropped: u64,
}

#[derive(Default)]
pub(crate) struct CopiedBytes {
    pub live: usize,
    /// The bytes that were copied into the datum since it was last freed.
    pub used: usize,
}

impl ReceiveCredits {
    /// How many bytes must have been freed before a receive that is planned now may begin.
    pub fn needed(&self) -> u64 {
        self.dropped.saturating_sub(MIN_AHEAD.max(TIMES_AHEAD * self.peak_live))
    }
}
