//! Planning the transfers of owned data, under the submission lock.
//!
//! On a rank that does not own it, a datum is blank and takes no memory. A receive is a task that
//! writes one of its cells and a send is one that reads, so they are ordered like any others.

use std::sync::atomic::Ordering::{Relaxed, Release};

use smallvec::smallvec;

use super::directory::{CopiedBytes, OwnedLeaf};
use super::shared::{ExchangeEvent, MAX_INLINE, TransferPlan};
use crate::graph::{Internal, Job, Mode, NodeId, Part, Rect, Report, Request, SubmitGuard};

/// Freeing visits every cell of a datum, so it is put off until the datum's size divided by this
/// has been used.
const WORTH_FREEING: usize = 64;

/// The submission lock, for work on the [directory](super::Directory).
pub(crate) struct Planner<'g, 'a>(pub &'g mut SubmitGuard<'a>);

#[derive(Clone, Copy, PartialEq)]
pub(super) enum TransferEnd {
    Send,
    Receive,
}

/// Making, splitting and dropping owned data.
impl Planner<'_, '_> {
    pub fn register(&mut self, whole: &Part, rank: usize) {
        let (directory, root, element) =
            (&mut self.0.state.directory, whole.root(), whole.element.size());
        directory.point.advance("make");
        directory.point.mix(rank as u64);
        directory.point.mix_shape(&whole.rect, element);
        let (name, bytes) = (directory.point.hash, bytes_of(&whole.rect, element));
        let (holders, reduction, has_copy) = (smallvec![rank as u32], None, false);
        let leaf = OwnedLeaf { name, root, bytes, holders, reduction, has_copy, device: None };
        directory.insert(root, leaf);
        self.publish_step();
    }

    /// Call before any leaf is split, and [`after_split`](Self::after_split) after.
    pub fn before_split(&mut self, leaf: NodeId) {
        if self.0.state.directory.has(leaf) {
            let directory = &mut self.0.state.directory;
            directory.point.advance("split");
            directory.point.mix(directory[leaf].name);
            self.close_reduction(leaf);
            self.publish_step();
        }
    }

    pub fn after_split(&mut self, leaf: NodeId, pieces: &[NodeId]) {
        let Some(whole) = self.0.state.directory.leaves.get_mut(leaf).and_then(Option::take) else {
            return;
        };
        for &piece in pieces {
            let (cell, directory) = (self.0.state.tree.cell(piece), &mut self.0.state.directory);
            directory.point.mix_shape(&cell.rect, cell.element().size());
            let (name, bytes) = (directory.point.hash, bytes_of(&cell.rect, cell.element().size()));
            let holders = whole.holders.clone();
            directory.insert(piece, OwnedLeaf { name, bytes, holders, reduction: None, ..whole });
        }
    }

    /// Call when a datum has no handle left. This is not a step, so each rank may do it at a
    /// different time.
    pub fn unregister(&mut self, root: NodeId) {
        for leaf in self.0.state.tree.leaves_of(root) {
            if self.0.state.directory.has(leaf) {
                self.remove_live_copy(leaf);
                self.0.state.directory.leaves[leaf] = None;
            }
        }
        self.free_copies(root);
    }
}

/// Bringing the current version of a leaf to the ranks that lack it.
impl Planner<'_, '_> {
    pub fn rank(&self) -> usize {
        self.0.scheduler.cluster().seat.rank
    }

    /// Call when all transfers of a step have been planned.
    pub fn publish_step(&self) {
        self.0.scheduler.cluster().steps.store(self.0.state.directory.point.step, Release);
    }

    /// `device` is where `to` will use it, if that is known.
    pub fn bring(&mut self, node: NodeId, to: usize, device: Option<usize>) {
        if !self.0.state.directory[node].holders.contains(&(to as u32)) {
            self.add_holder(node, to, device);
        }
    }

    pub fn bring_to_all(&mut self, node: NodeId, device: Option<usize>) {
        let (ranks, holders) =
            (self.0.scheduler.cluster().seat.ranks, &self.0.state.directory[node].holders);
        if holders.len() < ranks {
            let mut lacks = vec![true; ranks];
            holders.iter().for_each(|&holder| lacks[holder as usize] = false);
            (0..ranks).filter(|&to| lacks[to]).for_each(|to| self.add_holder(node, to, device));
        }
    }

    /// Each holder sends to two more ranks, so a version spreads along a binary tree.
    fn add_holder(&mut self, node: NodeId, to: usize, device: Option<usize>) {
        let holders = &mut self.0.state.directory[node].holders;
        let from = holders[(holders.len() - 1) / 2] as usize;
        holders.push(to as u32);
        self.plan_transfer(node, from, to, device);
    }

    /// Plans this rank's end of a transfer, if it has one.
    pub fn plan_transfer(&mut self, node: NodeId, from: usize, to: usize, device: Option<usize>) {
        let (end, peer) = match self.rank() {
            rank if rank == from => (TransferEnd::Send, to),
            rank if rank == to => (TransferEnd::Receive, from),
            _ => return,
        };
        if end == TransferEnd::Receive {
            self.add_live_copy(node);
            self.0.state.directory[node].device = device;
        }
        let part = self.0.state.tree.part_of(node);
        self.submit_transfer(end, peer, &part, self.0.state.directory[node].device);
    }

    /// Submits this rank's end of a transfer. `device` is where the data is, or is wanted.
    pub(super) fn submit_transfer(
        &mut self,
        end: TransferEnd,
        peer: usize,
        part: &Part,
        device: Option<usize>,
    ) {
        let (scheduler, directory) = (self.0.scheduler, &mut self.0.state.directory);
        let (cluster, is_send) = (scheduler.cluster(), end == TransferEnd::Send);
        directory.planned.resize(cluster.seat.ranks, 0);
        let id = (peer, directory.planned[peer]);
        directory.planned[peer] += 1;
        // A block in flight cannot be evicted, and a budget set by the user may have no room for
        // that.
        let may_be_direct =
            cluster.seat.reaches_devices && scheduler.settings.device_memory.is_none();
        let device = device.filter(|_| may_be_direct && part.bytes() > MAX_INLINE);
        let (point, credits_needed, is_direct) =
            (directory.point, directory.credits.needed(), device.is_some());
        let plan = TransferPlan { point, is_send, is_direct, credits_needed };
        cluster.post(ExchangeEvent::Planned(id, plan));

        let (name, mode) = if is_send { ("send", Mode::Read) } else { ("receive", Mode::Write) };
        let claims = [(part.clone(), mode)];
        // For a receive on a device, this host task only keeps it from taking device memory until
        // the data is offered.
        if !(is_send && is_direct) {
            self.submit(name, &claims, Job::Acquire(ExchangeEvent::on_host(id)));
        }
        if is_direct {
            let request = distributed(name, Job::Acquire(ExchangeEvent::on_device(id)));
            let request = Request { device, report: Report::ToCaller, ..request };
            self.0.submit(Internal::Claims(&claims), request);
        }
    }

    pub(super) fn submit(&mut self, name: &'static str, claims: &[(Part, Mode)], job: Job) {
        self.0.submit(Internal::Claims(claims), distributed(name, job));
    }
}

/// The copies that this rank holds of other ranks' data.
impl Planner<'_, '_> {
    /// Notes that this rank is to hold the leaf, unless it owns it.
    pub fn add_live_copy(&mut self, node: NodeId) {
        let (rank, leaf) = (self.rank(), &mut self.0.state.directory[node]);
        if leaf.owner() == rank || std::mem::replace(&mut leaf.has_copy, true) {
            return;
        }
        let (root, bytes) = (leaf.root, leaf.bytes);
        let credits = &mut self.0.state.directory.credits;
        let datum = credits.data.entry(root).or_default();
        (datum.live, datum.used) = (datum.live + bytes, datum.used.saturating_add(bytes));
        credits.live += bytes as u64;
        credits.peak_live = credits.peak_live.max(credits.live);
    }

    /// Undoes `add_live_copy`. A datum's memory is one allocation, so it is freed only when none of
    /// its leaves is live.
    pub fn remove_live_copy(&mut self, node: NodeId) {
        let leaf = &mut self.0.state.directory[node];
        if !std::mem::take(&mut leaf.has_copy) {
            return;
        }
        let (root, bytes) = (leaf.root, leaf.bytes);
        let whole = self.0.state.tree.cell(root).extent().bytes();
        let credits = &mut self.0.state.directory.credits;
        credits.live -= bytes as u64;
        let datum = credits.data.entry(root).or_default();
        datum.live -= bytes;
        if datum.live == 0 && datum.used >= whole / WORTH_FREEING {
            self.free_copies(root);
        }
    }

    pub fn free_copies(&mut self, root: NodeId) {
        let Some(CopiedBytes { used, .. }) = self.0.state.directory.credits.data.remove(&root)
        else {
            return;
        };
        let bytes = used.min(self.0.state.tree.cell(root).extent().bytes()) as u64;
        self.0.state.directory.credits.dropped += bytes;
        let freed = self.0.scheduler.cluster().freed.clone();
        let mappings = &self.0.scheduler.cluster().mappings;
        let storage = self.0.state.tree.cell(root).blank_storage().mapped(mappings);
        self.0.replace_storage(root, storage, move || _ = freed.fetch_add(bytes, Relaxed));
    }

    /// Leaves the owner as the only holder, and `keeper` if there is one.
    pub fn invalidate(&mut self, node: NodeId, keeper: Option<usize>) {
        let leaf = &mut self.0.state.directory[node];
        leaf.holders.truncate(1);
        leaf.holders.extend(keeper.map(|rank| rank as u32));
        if leaf.has_copy && keeper != Some(self.rank()) {
            self.remove_live_copy(node);
        }
    }

    pub fn drop_copies(&mut self, part: &Part) {
        self.0.state.directory.point.advance("drop copies");
        for node in self.0.state.tree.leaves_under(part) {
            let directory = &mut self.0.state.directory;
            directory.point.mix(directory[node].name);
            // A rank's partial result of a reduction is not a copy, and must stay.
            if directory[node].reduction.is_none() {
                self.invalidate(node, None);
            }
        }
        self.publish_step();
    }
}

/// The request for an internal task of the cluster. It has top priority, since another rank may be
/// waiting for it.
fn distributed(name: &'static str, job: Job) -> Request<'static> {
    Request {
        name: name.into(),
        priority: i32::MAX,
        job,
        is_distributed: true,
        ..Request::default()
    }
}

fn bytes_of(rect: &Rect, element: usize) -> usize {
    rect.rows.len() * rect.cols.len() * element
}
