//! Bringing a matrix's lower triangle into the factor's tiles while it is checked.
//!
//! The host's memory is what limits a solve on a GPU, and the check reads the whole matrix. So the
//! lower triangle is not read a second time to upload it: the check leaves each strip in pinned
//! memory, from where the device takes it.
//!
//! The first columns are the most data and the least work, so a device would idle until a third of
//! them had come. But a tile's updates do not need the tile. They start from zero, and the
//! matrix's own values, which wait in a spare tile, are added last. If the device has no room for
//! the triangle, they are not even checked before they are to be added.

use std::cell::RefCell;
use std::collections::hash_map::{Entry, HashMap};

use warpline::{Place, Region, Runtime};

use super::factor::Addend;
use super::mirror::BLOCK_COLS;
use super::symmetry::Inspection;
use crate::tile::Tasks;
use crate::{Matrix, Real, Result};

/// While a core checks one strip and the device takes another, a third waits for a slower core: the
/// strips of a tile arrive in order.
const BUFFERS_A_CORE: usize = 3;
/// More strips at once than this would only outrun the bus.
const MOST_BUFFERS: usize = 48;
/// How many of the longest columns the host may be ahead of the additions.
const COLUMNS_AHEAD: usize = 2;

pub(super) struct Feed<T: 'static> {
    pub inspection: Inspection,
    buffers: HashMap<Place, Rotation<T>>,
    spare_tiles: HashMap<Place, Rotation<T>>,
    has_room_to_spare: bool,
    goes_by_blocks: bool,
}

impl<T: Real> Feed<T> {
    pub fn new(a: &Matrix<'_, T>, inspection: Inspection) -> Self {
        let (count, tiling) = (a.grid_shape().0, a.tiling());
        // The factor is half of the square.
        let has_room_to_spare = tiling.place != Place::Cpu
            && (count + 1).pow(2) < tiling.tiles_that_fit::<T>(a.runtime());
        let goes_by_blocks = !tiling.holds_triangle::<T>(a.runtime(), a.rows());
        let (buffers, spare_tiles) = Default::default();
        Self { inspection, buffers, spare_tiles, has_room_to_spare, goes_by_blocks }
    }

    /// Submits the tasks that check a tile of `a` and bring it to `lower` or to a spare tile, or
    /// leaves all that to the result.
    pub fn submit<'f>(
        feed: &'f RefCell<Self>,
        a: &'f Matrix<'_, T>,
        lower: &'f Matrix<'_, T>,
        (i, j): (usize, usize),
    ) -> Result<Addend<'f>> {
        let (tile, place) = (lower.at(i, j).region, lower.tasks_for(i, j).place);
        let this = &mut *feed.borrow_mut();
        if this.goes_by_blocks && j > 0 {
            let add =
                move |_| feed.borrow_mut().by_strips(a, (i, j), tile, place, Tasks::add_columns);
            return Ok(Some(Box::new(add)));
        }
        if !this.has_room_to_spare || j == 0 {
            return this.bring(a, (i, j), tile, place).map(|()| None);
        }
        let spares = Rotation::new(COLUMNS_AHEAD * a.grid_shape().0, Place::Cpu);
        let spares = this.spare_tiles.entry(place).or_insert(spares);
        let spare = spares.next(a.runtime(), tile.rows(), tile.cols())?;
        this.bring(a, (i, j), &spare, place)?;
        Ok(Some(Box::new(move |tasks| tasks.add(&spare, tile))))
    }

    /// Submits the tasks that check a tile of `a` and bring it to `target` at `place`.
    pub fn bring(
        &mut self,
        a: &Matrix<'_, T>,
        tile: (usize, usize),
        target: &Region<'_, T>,
        place: Place,
    ) -> Result<()> {
        if place == Place::Cpu {
            return self.inspection.submit(a, tile, 0..target.cols(), Some(target));
        }
        self.by_strips(a, tile, target, place, Tasks::place_columns)
    }

    fn by_strips(
        &mut self,
        a: &Matrix<'_, T>,
        tile: (usize, usize),
        target: &Region<'_, T>,
        place: Place,
        deliver: impl Fn(Tasks, &Region<'_, T>, &Region<'_, T>, usize) -> Result<()>,
    ) -> Result<()> {
        let period = MOST_BUFFERS.min(BUFFERS_A_CORE * a.runtime().threads());
        let buffers = self.buffers.entry(place).or_insert(Rotation::new(period, place));
        for first in (0..target.cols()).step_by(BLOCK_COLS) {
            let cols = first..target.cols().min(first + BLOCK_COLS);
            let buffer = buffers.next(a.runtime(), target.rows(), cols.len())?;
            self.inspection.submit(a, tile, cols, Some(&buffer))?;
            // The buffer is needed again, so this must not queue behind any arithmetic.
            deliver(Tasks { priority: 2, ..Tasks::at(place) }, &buffer, target, first)?;
        }
        Ok(())
    }
}

/// Regions that are used in turn. Waiting for one's last user keeps its next from running ahead.
pub(super) struct Rotation<T: 'static> {
    period: usize,
    /// The place that the regions are staged for.
    place: Place,
    taken: usize,
    /// By their turn and their shape.
    regions: HashMap<(usize, usize, usize), Region<'static, T>>,
}

impl<T: Real> Rotation<T> {
    pub fn new(period: usize, place: Place) -> Self {
        Self { period, place, taken: 0, regions: HashMap::new() }
    }

    pub fn next(&mut self, rt: &Runtime, rows: usize, cols: usize) -> Result<Region<'static, T>> {
        self.taken += 1;
        Ok(match self.regions.entry((self.taken % self.period, rows, cols)) {
            Entry::Occupied(region) => region.get().clone(),
            Entry::Vacant(room) => room.insert(rt.staging_region(rows, cols, self.place)?).clone(),
        })
    }
}
