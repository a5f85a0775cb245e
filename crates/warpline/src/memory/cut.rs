//! What becomes of the copies when a cell is cut into pieces, or two cells are joined.

use std::sync::Arc;
use std::sync::atomic::Ordering::Release;

use super::cell::{Cell, CellState, CopyState, DeviceAllocation, Replica};
use super::pool::Block;
use crate::graph::Rect;

/// Whether joining cells may give up devices' copies of what the host has too.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum SpareCopies {
    Stay,
    MayGo,
}

fn valid_if(is_valid: bool) -> CopyState {
    if is_valid { CopyState::Valid } else { CopyState::Stale }
}

impl Cell {
    /// Another cell of the same datum. It is unusable until it has been given its state.
    pub fn piece(&self, rect: Rect) -> Self {
        Self::new(self.storage.clone(), self.datum, rect)
    }

    /// Passes the state of this cell, whose tasks have all finished, to the pieces that replace it.
    pub fn hand_over(&self, pieces: &[Arc<Self>]) {
        let whole = std::mem::take(&mut *self.lock());
        for piece in pieces {
            let replicas = whole.replicas.iter().map(|replica| Replica {
                allocation: replica.allocation.clone().map(|allocation| DeviceAllocation {
                    at: piece.within(self, allocation.at),
                    slack: 0,
                    ..allocation
                }),
                content: valid_if(replica.content.is_valid()),
                ..Replica::default()
            });
            *piece.lock() = CellState {
                host: valid_if(whole.host.is_valid()),
                poison: whole.poison.clone(),
                replicas: replicas.collect(),
                write_back: whole.write_back.clone(),
                is_write_back_current: false,
                moving: None,
                ..whole
            };
            piece.plain.store(self.is_plain(), Release);
        }
        whole.blocks().for_each(Block::note_new_cells);
    }

    /// The cell that replaces two neighbours without tasks, unless their states differ.
    pub fn join([first, second]: [&Self; 2], rect: Rect, spare: SpareCopies) -> Option<Self> {
        let (mut a, mut b) = (first.lock(), second.lock());
        // The host memory of a blank cell, once there is any, has its zeros.
        let is_on_host = |state: &CellState| state.host.is_valid() || state.blank;
        let failure = |state: &CellState| state.poison.as_ref().map(|each| Arc::as_ptr(&each.0));
        let are_alike = is_on_host(&a) == is_on_host(&b)
            && (is_on_host(&a) || a.origin == b.origin)
            && failure(&a) == failure(&b);
        if !are_alike
            || a.is_downloading()
            || b.is_downloading()
            || first.pins.any()
            || second.pins.any()
        {
            return None;
        }

        let may_go = spare == SpareCopies::MayGo && is_on_host(&a);
        let devices = a.replicas.len().max(b.replicas.len());
        let join_on = |device| {
            let (a, b) = (a.on(device), b.on(device));
            let together = a.allocation.as_ref().zip(b.allocation.as_ref()).filter(|(a, b)| {
                Arc::ptr_eq(&a.block, &b.block) && second.within(first, a.at) == b.at
            });
            let valid = [&a, &b].map(|replica| replica.content.is_valid());
            let is_kept = together.is_some() && valid == [true; 2];
            (is_kept || may_go || valid == [false; 2]).then(|| Replica {
                allocation: together.map(|(a, _)| DeviceAllocation { slack: 0, ..a.clone() }),
                content: valid_if(is_kept),
                wanted_at: a.wanted_at.max(b.wanted_at),
                ..Replica::default()
            })
        };
        let replicas: Vec<_> = (0..devices).map(join_on).collect::<Option<_>>()?;

        let (a, b) = (std::mem::take(&mut *a), std::mem::take(&mut *b));
        let (joined, blank) = (first.piece(rect), a.blank && b.blank);
        let host = valid_if(is_on_host(&a) && !blank);
        let is_alone = replicas.iter().all(|replica| replica.content.is_stale());
        joined.plain.store(host.is_valid() && is_alone && a.poison.is_none(), Release);
        a.blocks().for_each(Block::note_new_cells);
        let (poison, writer, origin) = (a.poison, a.writer.max(b.writer), a.origin);
        *joined.lock() =
            CellState { host, blank, poison, writer, replicas, origin, ..CellState::default() };
        Some(joined)
    }
}
