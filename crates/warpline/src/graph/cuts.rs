//! Cutting a datum's cells for its parts, and merging them again when the parts are gone.
//!
//! A cut that no part holds is *loose*. Cells merge across it only while they have no task, so a
//! merge never orders anything. That is tried at a wait, before an access that spans many cells, and
//! once [`KEPT`] later parts have gone: a loop may well make the same parts again. A cut closes
//! reductions and ends batches, so in deterministic mode only a wait merges.
//!
//! A feature that keeps state for each cell is told in [`SubmitGuard::cut`] and
//! [`SubmitGuard::join`].

use std::collections::{HashSet, VecDeque};
use std::sync::Arc;

use smallvec::SmallVec;

use super::claim::{NodeId, Part};
use super::partition::{Leaves, Partition};
use super::rect::{Grid, Rect};
use super::submit::{DependencyState, SubmitGuard};
use crate::cluster::Planner;
use crate::memory::{Cell, SpareCopies};
use crate::{collection, reduction};

const KEPT: usize = 512;

/// An access that spans more cells than this is worth merging them for.
pub(super) const MANY_CELLS: usize = 64;

/// Where parts have gone, oldest first.
#[derive(Default)]
pub(super) struct LooseCuts {
    places: VecDeque<Place>,
    /// Counts the parts that have gone.
    now: u64,
}

struct Place {
    root: NodeId,
    /// The root's, since the datum may be gone.
    serial: u64,
    rect: Rect,
    released_at: u64,
}

/// Why two cells stay apart.
enum Apart {
    /// They have tasks, and can be tried again later.
    Busy,
    Unlike,
}

impl SubmitGuard<'_> {
    /// Cuts a datum along the edges of the grid's tiles, and holds those cuts.
    pub fn cut(&mut self, whole: &Part, grid: &Grid) {
        let root = whole.root();
        let bounds = self.state.tree.cell(root).rect.clone();
        // These may submit tasks on the datum, so they come while its partition is in place.
        let DependencyState { collections, reductions, directory, .. } = &*self.state;
        if !(collections.is_empty() && reductions.is_empty() && directory.leaves.is_empty()) {
            for leaf in self.state.tree.leaves_under(&whole.with_rect(grid.rect.clone())) {
                if grid.cuts_through(&self.state.tree.cell(leaf).rect) {
                    collection::before_split(self, leaf);
                    Planner(self).before_split(leaf);
                    reduction::before_split(self, leaf);
                }
            }
        }
        let mut partition =
            self.state.tree[root].partition.take().unwrap_or_else(|| Partition::Leaf(root).into());
        partition.cut(&bounds, grid, &mut |leaf, pieces| self.split(leaf, pieces));
        partition.hold(grid);
        self.put_back(root, partition);
    }

    /// Holds the cuts around a cell, so that it stays one or is cut further.
    pub fn hold_cuts(&mut self, root: NodeId, grid: &Grid) {
        self.state.tree[root].partition.iter_mut().for_each(|partition| partition.hold(grid));
    }

    /// Undoes [`cut`](Self::cut) or [`hold_cuts`](Self::hold_cuts).
    pub fn release_cuts(&mut self, root: NodeId, grid: &Grid) {
        let DependencyState { tree, loose, .. } = &mut *self.state;
        let serial = tree[root].serial;
        let Some(partition) = &mut tree[root].partition else { return };
        loose.now += 1;
        partition.release(grid, loose.now);
        let (rect, released_at) = (grid.rect.clone(), loose.now);
        loose.places.push_back(Place { root, serial, rect, released_at });
        // Two at a time, since one may have to be tried again.
        let due = loose.places.len().saturating_sub(KEPT).min(2);
        if !self.scheduler.settings.deterministic {
            self.merge_oldest(due);
        } else if due > 0 && loose.places.len() == loose.places.capacity() {
            // One place for each datum is enough for the next wait.
            let mut seen = HashSet::new();
            loose.places.retain_mut(|place| {
                let root = tree.nodes.get(place.root).filter(|root| root.serial == place.serial);
                root.inspect(|root| {
                    (place.rect, place.released_at) = (root.cell().rect.clone(), u64::MAX)
                });
                root.is_some() && seen.insert(place.serial)
            });
            loose.places.reserve(loose.places.len());
        }
    }

    /// Call after a wait for all tasks.
    pub fn merge_all_loose(&mut self) {
        self.merge_oldest(self.state.loose.places.len());
    }

    /// Call before a user's task is resolved that spans [many cells](MANY_CELLS) with this part. One on the
    /// host gives up the devices' copies of what the host has, if they are all that is in the way.
    pub(super) fn merge_under(&mut self, part: &Part, is_on_host: bool) {
        if !self.scheduler.settings.deterministic {
            let spare = if is_on_host { SpareCopies::MayGo } else { SpareCopies::Stay };
            self.merge(part.root(), (&part.rect, u64::MAX), spare);
        }
    }

    fn merge_oldest(&mut self, count: usize) {
        for _ in 0..count {
            let Some(place) = self.state.loose.places.pop_front() else { return };
            let root = self.state.tree.nodes.get(place.root);
            if root.is_some_and(|root| root.serial == place.serial)
                && self.merge(place.root, (&place.rect, place.released_at), SpareCopies::Stay)
            {
                // The places that it falls behind may leave their cuts to it, since its cells are in their way.
                let released_at = place.released_at.max(self.state.loose.now);
                self.state.loose.places.push_back(Place { released_at, ..place });
            }
        }
    }

    /// Returns whether any cells were left apart only because they are busy.
    fn merge(&mut self, root: NodeId, around: (&Rect, u64), spare: SpareCopies) -> bool {
        let Some(mut partition) = self.state.tree[root].partition.take() else { return false };
        let (bounds, mut is_busy) = (self.state.tree.cell(root).rect.clone(), false);
        partition.merge(&bounds, around, &mut |pair, rect| {
            let joined = self.join(pair, rect, spare);
            is_busy |= matches!(joined, Err(Apart::Busy));
            joined.ok()
        });
        self.put_back(root, partition);
        is_busy
    }

    /// A datum that is one cell again has that in its root.
    fn put_back(&mut self, root: NodeId, partition: Box<Partition>) {
        let tree = &mut self.state.tree;
        match *partition {
            Partition::Leaf(leaf) if leaf == root => {}
            Partition::Leaf(leaf) => tree[root].cell = tree.nodes.remove(leaf).cell,
            Partition::Sliced(_) => tree[root].partition = Some(partition),
        }
    }

    /// Replaces a leaf by these pieces. They get its state once its tasks have finished.
    fn split(&mut self, leaf: NodeId, pieces: &[Rect]) -> Leaves {
        let tree = &mut self.state.tree;
        let (root, whole) = (tree[leaf].root(), tree.cell(leaf).clone());
        let cells: SmallVec<[_; 3]> =
            pieces.iter().map(|rect| Arc::new(whole.piece(rect.clone()))).collect();
        let leaves: Leaves = cells.iter().map(|cell| tree.add_leaf(root, cell.clone())).collect();
        let users: Vec<_> = std::mem::take(&mut tree[leaf].history).users().collect();
        if users.is_empty() {
            whole.hand_over(&cells);
        } else {
            self.state.batcher.end_if_awaited(&users, &self.scheduler.settings, &mut self.ready);
            let chore =
                self.free_after(vec![whole.clone()], &users, move || whole.hand_over(&cells));
            leaves.iter().for_each(|&piece| self.state.tree[piece].set_writer(chore));
        }

        self.scheduler.tracer.iter().for_each(|tracer| tracer.lineage().split(leaf, &leaves));
        Planner(self).after_split(leaf, &leaves);
        self.state.collections.split(leaf, &leaves);
        self.state.forecast.split(leaf, &leaves);
        self.forget(leaf);
        if leaf != root {
            self.state.tree.nodes.remove(leaf);
        }
        leaves
    }

    /// Replaces two neighbouring leaves by one.
    fn join(&mut self, pair: [NodeId; 2], rect: Rect, spare: SpareCopies) -> Result<NodeId, Apart> {
        let DependencyState { tree, collections, reductions, directory, .. } = &mut *self.state;
        // Ranks drop their parts at different times, and must keep the same cells.
        let is_tracked = |leaf| {
            directory.has(leaf)
                || collections.contains(leaf)
                || self.scheduler.tracer.iter().any(|tracer| tracer.lineage().knows(leaf))
        };
        if pair.into_iter().any(is_tracked) {
            return Err(Apart::Unlike);
        }
        if !pair.into_iter().all(|leaf| tree[leaf].is_idle() && !reductions.is_open(leaf)) {
            return Err(Apart::Busy);
        }
        let [first, second] = pair.map(|leaf| tree[leaf].cell());
        let cell = Cell::join([first, second], rect, spare).ok_or(Apart::Unlike)?;
        let joined = tree.add_leaf(tree[pair[0]].root(), Arc::new(cell));
        for leaf in pair {
            self.forget(leaf);
            self.state.tree.nodes.remove(leaf);
        }
        Ok(joined)
    }
}

#[cfg(test)]
mod tests;
