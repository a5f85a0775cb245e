//! Choosing among several devices.
//!
//! A task's device decides its edges, so it is chosen at submission, before the earlier tasks have
//! run. The choice uses a forecast of when each device is free, and of when and where each cell is
//! available. A task goes where it would finish first. So a chain stays with its data, and
//! independent tasks spread out as soon as waiting costs more than copying.

use std::sync::Arc;

use super::claim::{Mode, NodeId};
use super::scheduler::Scheduler;
use super::submit::DependencyState;
use super::tree::Tree;
use crate::api::{Claims, Handle};
use crate::memory::Residency;
use crate::sync::Progress;
use crate::{Builder, Place};

/// The kinds of body that a task has.
#[derive(Clone, Copy)]
pub(crate) struct Bodies {
    pub cpu: bool,
    pub gpu: bool,
}

impl Bodies {
    pub fn has(self, on_gpu: bool) -> bool {
        if on_gpu { self.gpu } else { self.cpu }
    }
}

impl Scheduler {
    /// Where a task runs if the user has not said.
    pub fn choose_place<'h>(
        self: &Arc<Self>,
        bodies: Bodies,
        claims: &dyn Fn() -> Claims<'h>,
    ) -> Place {
        match if bodies.gpu { self.devices().len() } else { 0 } {
            0 => Place::Cpu,
            // Without a CPU body, the device's own error is more useful than `Error::NoBody`.
            1 if self.can_start(0) || !bodies.cpu => Place::Device(0),
            1 => Place::Cpu,
            _ => self.choose_among_devices(bodies, &claims()),
        }
    }

    fn choose_among_devices(self: &Arc<Self>, bodies: Bodies, claims: &Claims<'_>) -> Place {
        let devices = self.devices();
        let is_able = |&index: &usize| {
            devices.get(index).is_some_and(|state| {
                bodies.has(state.runs_gpu_bodies) && state.has_started.get() != Some(&false)
            })
        };
        loop {
            let best = || self.earliest_end(claims, (0..devices.len()).filter(is_able));
            match claims.device.filter(is_able).or_else(best) {
                Some(index) if self.can_start(index) => return Place::Device(index),
                Some(_) => {}
                None if bodies.cpu => return Place::Cpu,
                None => return Place::Device(0),
            }
        }
    }

    /// The one of `devices` on which a task with these claims would finish first. The first wins a
    /// tie.
    #[inline(never)]
    fn earliest_end(
        self: &Arc<Self>,
        claims: &[(&Handle, Mode)],
        devices: impl Iterator<Item = usize>,
    ) -> Option<usize> {
        let DependencyState { forecast, tree, .. } = &mut *self.dependencies.lock();
        forecast.cover(self.devices().len());
        forecast.catch_up(&self.settings, &self.progress);
        let own = claims.iter().filter(|(handle, _)| handle.scheduler == self.id);
        let leaves = own.flat_map(|&(handle, mode)| {
            tree.leaves_under(&handle.part).into_iter().map(move |leaf| (leaf, mode))
        });
        let leaves: smallvec::SmallVec<[_; 8]> = leaves.collect();
        devices.min_by_key(|&device| forecast.end_on(device, tree, &leaves))
    }
}

/// Estimated costs in nanoseconds. Only their ratios matter.
const LAUNCH_NANOS: u64 = 4000;
const COPY_NANOS: u64 = 10_000;
const BUS_BYTES_PER_NANO: u64 = 40;

/// A body's cost is unknown. This rate lies between that of a pass over the data and of a tile
/// product.
const KERNEL_BYTES_PER_NANO: u64 = 300;

/// Maintained only if there are several devices, starting with the first device task.
#[derive(Default)]
pub(super) struct Forecast {
    /// By device.
    free_at: Vec<u64>,
    /// By leaf.
    cells: Vec<Option<CellForecast>>,
}

#[derive(Clone, Copy, Default)]
struct CellForecast {
    written_at: u64,
    /// A bit for each device with a copy. Beyond 64 they share bits, which can only make placement
    /// worse.
    holders: u64,
}

fn bit(device: usize) -> u64 {
    1 << (device % 64)
}

impl Forecast {
    #[inline]
    pub fn is_kept(&self) -> bool {
        !self.free_at.is_empty()
    }

    #[inline]
    pub fn cover(&mut self, devices: usize) {
        if devices > 1 {
            self.free_at.resize(devices, 0);
        }
    }

    /// If no task is unfinished, marks all devices as free at the same time.
    #[inline(never)]
    pub fn catch_up(&mut self, settings: &Builder, progress: &Progress) {
        if !settings.deterministic && progress.unfinished() == 0 {
            let now = self.free_at.iter().copied().max().unwrap_or(0);
            self.free_at.fill(now);
        }
    }

    pub fn forget(&mut self, leaf: NodeId) {
        self.cells.get_mut(leaf).map(Option::take);
    }

    pub fn split(&mut self, leaf: NodeId, pieces: &[NodeId]) {
        if let Some(&Some(expected)) = self.cells.get(leaf) {
            pieces.iter().for_each(|&piece| self.set(piece, expected));
        }
    }

    fn set(&mut self, leaf: NodeId, expected: CellForecast) {
        if self.cells.len() <= leaf {
            self.cells.resize(leaf + 1, None);
        }
        self.cells[leaf] = Some(expected);
    }

    /// For a cell without a forecast, looks up where it is now.
    fn expected(&self, tree: &mut Tree, leaf: NodeId) -> CellForecast {
        self.cells.get(leaf).copied().flatten().unwrap_or_else(|| {
            let is_there =
                |&device: &usize| matches!(tree.residency(leaf, device), Residency::Resident);
            let holders =
                (0..self.free_at.len()).filter(is_there).fold(0, |all, one| all | bit(one));
            CellForecast { written_at: 0, holders }
        })
    }

    pub fn end_on(&self, device: usize, tree: &mut Tree, leaves: &[(NodeId, Mode)]) -> u64 {
        let (mut start, mut duration) = (self.free_at[device], LAUNCH_NANOS);
        for &(leaf, mode) in leaves {
            let (expected, bytes) =
                (self.expected(tree, leaf), tree.cell(leaf).extent().bytes() as u64);
            let moves = mode.takes_poison() && bytes > 0 && expected.holders & bit(device) == 0;
            let copying = if moves { COPY_NANOS + bytes / BUS_BYTES_PER_NANO } else { 0 };
            start = start.max(expected.written_at);
            duration = duration.saturating_add(copying + bytes / KERNEL_BYTES_PER_NANO);
        }
        start.saturating_add(duration)
    }

    /// Updates the forecast for a task on `device`, or on the host.
    #[inline(never)]
    pub fn add(&mut self, device: Option<usize>, tree: &mut Tree, leaves: &[(NodeId, Mode)]) {
        let end = device.map(|device| {
            self.free_at[device] = self.end_on(device, tree, leaves);
            self.free_at[device]
        });
        for &(leaf, mode) in leaves {
            let (before, here) = (self.expected(tree, leaf), device.map_or(0, bit));
            let after = if mode.writes() {
                CellForecast { written_at: end.unwrap_or(before.written_at), holders: here }
            } else {
                CellForecast { holders: before.holders | here, ..before }
            };
            self.set(leaf, after);
        }
    }
}
