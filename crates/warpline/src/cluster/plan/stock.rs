//! The memory that a rank spends on other ranks' data.
//!
//! In the order of the program, copies come and go, and those in between are *live*. Receives run
//! ahead of the tasks, so the copies that are gone by then may still be in memory. A receive waits
//! until few enough of them are, which bounds that memory by a multiple of what is live.

use std::collections::HashMap;
use std::sync::atomic::Ordering::Relaxed;

use crate::dependencies::{NodeId, Turn};

/// Receives may be ahead by this many times the most that was ever live, or by these bytes.
const TIMES_AHEAD: u64 = 2;
const LEAST_AHEAD: u64 = 32 << 20;
/// Freeing visits every cell of a datum, so it is put off until this fraction has been used.
const WORTH_FREEING: usize = 64;

#[derive(Default)]
pub(super) struct Stock {
    /// By root.
    data: HashMap<NodeId, Stocked>,
    live: u64,
    most_live: u64,
    /// The bytes whose freeing has been submitted.
    dropped: u64,
}

#[derive(Default)]
struct Stocked {
    live: usize,
    /// The bytes that were put in since it was last freed.
    used: usize,
}

impl Stock {
    /// How many bytes must have been freed before a receive that is planned now may begin.
    pub fn due(&self) -> u64 {
        self.dropped.saturating_sub(LEAST_AHEAD.max(TIMES_AHEAD * self.most_live))
    }
}

impl Turn<'_> {
    /// Notes that this rank is to hold the leaf, unless it owns it.
    pub(super) fn stock(&mut self, node: NodeId) {
        let (rank, leaf) = (self.rank(), &mut self.order.ledger[node]);
        if leaf.owner() == rank || std::mem::replace(&mut leaf.is_stocked, true) {
            return;
        }
        let (root, bytes) = (leaf.root, leaf.bytes);
        let stock = &mut self.order.ledger.stock;
        let datum = stock.data.entry(root).or_default();
        (datum.live, datum.used) = (datum.live + bytes, datum.used.saturating_add(bytes));
        stock.live += bytes as u64;
        stock.most_live = stock.most_live.max(stock.live);
    }

    /// The reverse. A datum's memory is one piece, which goes with the last of its leaves.
    pub(super) fn unstock(&mut self, node: NodeId) {
        let leaf = &mut self.order.ledger[node];
        if !std::mem::take(&mut leaf.is_stocked) {
            return;
        }
        let (root, bytes) = (leaf.root, leaf.bytes);
        let whole = self.order.tree.cell(root).extent().bytes();
        let stock = &mut self.order.ledger.stock;
        stock.live -= bytes as u64;
        let datum = stock.data.entry(root).or_default();
        datum.live -= bytes;
        if datum.live == 0 && datum.used >= whole / WORTH_FREEING {
            self.free_stock(root);
        }
    }

    pub(super) fn free_stock(&mut self, root: NodeId) {
        let Some(Stocked { used, .. }) = self.order.ledger.stock.data.remove(&root) else { return };
        let bytes = used.min(self.order.tree.cell(root).extent().bytes()) as u64;
        self.order.ledger.stock.dropped += bytes;
        let freed = self.engine.link().freed.clone();
        self.make_blank(root, move || _ = freed.fetch_add(bytes, Relaxed));
    }
}
