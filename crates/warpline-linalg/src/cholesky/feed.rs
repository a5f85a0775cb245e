//! Bringing a matrix's lower triangle into the factor's tiles while it is checked.
//!
//! The host's memory is what limits a solve on a GPU, and the check reads the whole matrix. So the
//! lower triangle is not read a second time to upload it: the check leaves each strip in pinned
//! memory, from where the device takes it.
//!
//! The first columns are the most data and the least work, so a device would idle until a third of
//! them had come. But a tile's updates do not need the tile. They start from zero, and the
//! matrix's own values, which wait in a spare tile, are added last.

use std::collections::hash_map::{Entry, HashMap};

use warpline::{Place, Region, Runtime};

use super::mirror::BLOCK_COLS;
use super::symmetry::Inspection;
use crate::tile::Tasks;
use crate::{Matrix, Real, Result};

/// While the device takes one of a core's strips, the next is checked into another buffer.
const BUFFERS_A_CORE: usize = 2;
/// More strips at once than this would only outrun the bus.
const MOST_BUFFERS: usize = 48;
/// How many of the longest columns the host may be ahead of the additions.
const COLUMNS_AHEAD: usize = 2;

pub(super) struct Feed<T: 'static> {
    pub inspection: Inspection,
    buffers: Rotation<T>,
    /// `None` on the CPU, and on a device that has no room for them.
    spare_tiles: Option<Rotation<T>>,
}

impl<T: Real> Feed<T> {
    pub fn new(a: &Matrix<'_, T>, inspection: Inspection) -> Self {
        let spare_tiles = has_room_to_spare(a)
            .then(|| Rotation::new(COLUMNS_AHEAD * a.grid_shape().0, Place::Cpu));
        let buffers = Rotation::new(
            MOST_BUFFERS.min(BUFFERS_A_CORE * a.runtime().threads()),
            a.tiling().place,
        );
        Self { inspection, buffers, spare_tiles }
    }

    /// Submits the tasks for column `j` of the tiles. Returns what is still to be added to each,
    /// from the diagonal down, or nothing if the values went straight into `lower`.
    pub fn submit_column(
        &mut self,
        a: &Matrix<'_, T>,
        lower: &Matrix<'_, T>,
        j: usize,
    ) -> Result<Vec<Region<'static, T>>> {
        let mut addends = Vec::new();
        for i in j..a.grid_shape().0 {
            let tile = lower.at(i, j).region;
            match &mut self.spare_tiles {
                Some(spares) if j > 0 => {
                    let spare = spares.next(a.runtime(), tile.rows(), tile.cols())?;
                    self.submit_tile(a, (i, j), &spare)?;
                    addends.push(spare);
                }
                _ => self.submit_tile(a, (i, j), tile)?,
            }
        }
        Ok(addends)
    }

    fn submit_tile(
        &mut self,
        a: &Matrix<'_, T>,
        at: (usize, usize),
        target: &Region<'_, T>,
    ) -> Result<()> {
        let place = a.tiling().place;
        if place == Place::Cpu {
            return self.inspection.submit(a, at, 0..target.cols(), Some(target));
        }
        for first in (0..target.cols()).step_by(BLOCK_COLS) {
            let cols = first..target.cols().min(first + BLOCK_COLS);
            let buffer = self.buffers.next(a.runtime(), target.rows(), cols.len())?;
            self.inspection.submit(a, at, cols, Some(&buffer))?;
            // The buffer is needed again, so this must not queue behind any arithmetic.
            Tasks { place, priority: 2 }.place_columns(&buffer, target, first)?;
        }
        Ok(())
    }
}

/// Whether the device would hold the whole square, of which the factor is half.
fn has_room_to_spare<T: Real>(a: &Matrix<'_, T>) -> bool {
    let (rt, Place::Device(index)) = (a.runtime(), a.tiling().place) else { return false };
    let side = a.rows().saturating_add(a.tiling().size.min(a.rows())) as f64;
    rt.devices().get(index).is_some_and(|device| {
        side * side * (size_of::<T>() as f64) < crate::tiling::room_on(rt, device)
    })
}

/// Regions that are used in turn. Waiting for one's last user keeps its next from running ahead.
struct Rotation<T: 'static> {
    period: usize,
    /// The place that the regions are staged for.
    place: Place,
    taken: usize,
    /// By their turn and their shape.
    regions: HashMap<(usize, usize, usize), Region<'static, T>>,
}

impl<T: Real> Rotation<T> {
    fn new(period: usize, place: Place) -> Self {
        Self { period, place, taken: 0, regions: HashMap::new() }
    }

    fn next(&mut self, rt: &Runtime, rows: usize, cols: usize) -> Result<Region<'static, T>> {
        self.taken += 1;
        Ok(match self.regions.entry((self.taken % self.period, rows, cols)) {
            Entry::Occupied(region) => region.get().clone(),
            Entry::Vacant(room) => room.insert(rt.staging_region(rows, cols, self.place)?).clone(),
        })
    }
}
