//! The one way to keep data in place on a device.
//!
//! | Who | Pins | Until |
//! |---|---|---|
//! | a lease, or a transfer to another rank | its blocks | it is released |
//! | a graph | the blocks that its nodes point into | it is dropped |
//! | a write-back, a copy to a peer, a bulk upload | its blocks | the copy has run |
//! | adopted memory, a collection's table | its block, its cell | it is freed |
//! | a collection | its tensors' cells, which may have no block yet | a tensor is used by itself |
//!
//! A launched task needs no pin. Each replica records the work that uses it, and stays until that
//! has run.

use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::cell::{Cell, Replica};
use super::pool::Block;
use crate::graph::CellUse;

/// While a pin exists, neither eviction nor a trim frees the block, or the cell's copies. The pin
/// also keeps its target alive.
pub(crate) struct Pin<T: Pinnable>(Arc<T>);

#[derive(Default)]
pub(crate) struct PinCount(AtomicU32);

impl PinCount {
    pub(super) fn for_good() -> Self {
        Self(AtomicU32::new(1))
    }

    pub(super) fn any(&self) -> bool {
        self.0.load(Acquire) > 0
    }
}

pub(crate) trait Pinnable {
    fn pins(&self) -> &PinCount;

    /// Notifies the pools, so that tasks that wait for memory are retried.
    fn note_unpinned(&self);

    fn pin_for_good(&self) {
        self.pins().0.fetch_add(1, Relaxed);
    }
}

impl Pinnable for Block {
    fn pins(&self) -> &PinCount {
        &self.pins
    }

    fn note_unpinned(&self) {
        self.note_change();
    }
}

impl Pinnable for Cell {
    fn pins(&self) -> &PinCount {
        &self.pins
    }

    fn note_unpinned(&self) {
        self.lock().blocks().for_each(Block::note_change);
    }
}

impl<T: Pinnable> Pin<T> {
    pub fn new(pinned: &Arc<T>) -> Self {
        pinned.pins().0.fetch_add(1, Relaxed);
        Self(pinned.clone())
    }

    pub fn get(&self) -> &Arc<T> {
        &self.0
    }
}

impl Pin<Block> {
    /// Pins the blocks that a staged task's cells have on the device.
    pub fn blocks_of(uses: &[CellUse], device: usize) -> Vec<Self> {
        let pin = |each: &CellUse| {
            Some(Self::new(&each.cell.lock().on(device).allocation.as_ref()?.block))
        };
        let mut pins: Vec<_> = uses.iter().filter_map(pin).collect();
        pins.dedup_by_key(|pin| pin.0.address);
        pins
    }
}

impl<T: Pinnable> Drop for Pin<T> {
    fn drop(&mut self) {
        if self.0.pins().0.fetch_sub(1, Release) == 1 {
            self.0.note_unpinned();
        }
    }
}

pub(crate) fn is_pinned(cell: &Cell, replica: &Replica) -> bool {
    let block = replica.allocation.as_ref().map(|allocation| &allocation.block.pins);
    block.into_iter().chain([&cell.pins]).any(PinCount::any)
}
