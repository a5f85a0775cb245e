//! Where a tree of QRs runs, and how it cuts its matrix.

use std::ops::Range;

use warpline::{Place, Runtime};

use super::panel::Reflectors;
use crate::stack::cusolver::MAX_PANEL;
use crate::tiling::{Job, flops_per_term};
use crate::{Result, Scalar, Stack, Tiling};

/// The bytes of a leaf. cuSOLVER takes 9 ms for 512 columns however short they are, so a GPU's are
/// large, but no upload overlaps the first. A core's stays in its cache.
const UPLOADED_LEAF: f64 = 6e8;
const RESIDENT_LEAF: f64 = 4e9;
const CPU_LEAF: f64 = 1e6;
/// A leaf should be this many times as tall as wide, so that the other nodes add little work.
const SLENDERNESS: usize = 8;
/// This many block columns fit a device's budget.
const PANELS_IN_FLIGHT: f64 = 8.0;
/// Cores share a wider matrix by block columns.
const CPU_WIDTH: usize = 192;

/// Which `Q` can be had of a tree.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Keep {
    Nothing,
    Thin,
    /// The tree is then one leaf.
    Complete,
}

#[derive(Clone, Copy)]
pub(crate) struct Blocking {
    pub tiling: Tiling,
    /// The most rows of a leaf, and the most columns of a panel.
    pub height: usize,
    width: usize,
    /// The columns that are factored: those of `A`, and of a `B` that shares its only panel.
    pub factored: usize,
}

impl Blocking {
    /// For `a` and `k` right-hand sides.
    pub fn new<T: Scalar>(a: &Stack<'_, T>, k: usize, keep: Keep) -> Self {
        let (m, n) = a.shape();
        let updated = n + 2 * k + if keep == Keep::Nothing { 0 } else { 2 * n };
        // A core does these at half its rate for large products.
        let flops = 2.0 * flops_per_term::<T>() * m as f64 * m.min(n) as f64 * updated as f64;
        let tiling = a.tiling(Job::of_size::<T>(flops, a.bytes() as f64));
        // A few right-hand sides cost less as part of the factorisation than in a call of their own.
        let shared = if k <= (n / 4).max(16) { n + k } else { n };
        let least = if keep == Keep::Complete { m.max(2 * shared) } else { 2 * shared };
        let (height, width) = sizes::<T>(a.runtime(), (tiling, a.home), (m, shared), least);
        Self { tiling, height, width, factored: if shared <= width { shared } else { n } }
    }

    /// The bytes of workspace for the panels of a matrix of this shape on a device. If cuSOLVER wants
    /// more than the room of two panels, it gets the stream's own workspace instead.
    pub fn workspace<T: Scalar>(self, rt: &Runtime, (m, n): (usize, usize)) -> Result<usize> {
        let panel = (self.height.min(m), self.width.min(n));
        let wanted = Reflectors::<T>::workspace(rt, self.tiling.place, panel)?;
        Ok(if wanted as f64 <= 2.0 * self.tiling.room(rt) / PANELS_IN_FLIGHT { wanted } else { 0 })
    }

    /// These columns as panels.
    pub fn split(self, cols: Range<usize>) -> impl Iterator<Item = Range<usize>> {
        divide(cols.clone(), cols.len().div_ceil(self.width))
    }
}

/// A range in `count` parts of about one size.
pub(super) fn divide(all: Range<usize>, count: usize) -> impl Iterator<Item = Range<usize>> {
    let at = move |index: usize| {
        all.start + (all.len() as u128 * index as u128 / count as u128) as usize
    };
    (0..count).map(move |index| at(index)..at(index + 1))
}

/// The most rows of a leaf, which are at least `least`, and the most columns of a panel.
fn sizes<T: Scalar>(
    rt: &Runtime,
    (tiling, home): (Tiling, Place),
    (m, n): (usize, usize),
    least: usize,
) -> (usize, usize) {
    let rows_in = |bytes: f64| (bytes / (n * size_of::<T>()) as f64) as usize;
    if tiling.place == Place::Cpu {
        let height = rows_in(CPU_LEAF).max(SLENDERNESS * n).max(least);
        return (height, CPU_WIDTH.max(CPU_WIDTH.pow(2) / m));
    }
    let room = tiling.room(rt);
    let wanted = if home == Place::Cpu { UPLOADED_LEAF } else { RESIDENT_LEAF };
    let height = rows_in(wanted.min(room / PANELS_IN_FLIGHT)).min(MAX_PANEL / n);
    let height = height.max(rows_in(room / 2.0).min(SLENDERNESS * n)).max(least);
    let panel = (room / PANELS_IN_FLIGHT) as usize / size_of::<T>();
    (height, (panel.min(MAX_PANEL) / height.min(m)).max(1))
}
