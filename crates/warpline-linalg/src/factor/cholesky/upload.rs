//! Uploading a matrix's lower triangle to the factor's tiles, in the same pass as the symmetry
//! check.
//!
//! The bandwidth of host memory limits a solve on a GPU, and the check reads the whole matrix. So
//! the lower triangle is not read a second time to upload it: the check leaves each strip in pinned
//! memory, from where the device takes it.
//!
//! The first columns are the most data and the least work, so a device would idle until a third of
//! them had come. But a tile's updates do not need the tile. They start from zero, and the matrix's
//! own values, which wait in a spare tile, are added last. If the device has no room for the
//! triangle, their check and upload are put off until then too.

use std::cell::RefCell;
use std::collections::hash_map::{Entry, HashMap};

use warpline::{Place, Region, Runtime};

use super::compare::BLOCK_COLS;

use super::symmetry::SymmetryCheck;
use crate::kernels::TileTasks;
use crate::schedule::DeferredAdd;
use crate::{Matrix, Result, Scalar};

/// One is being checked and one uploaded. The third covers for a slower core, since the strips of a
/// tile must arrive in order.
const BUFFERS_PER_CORE: usize = 3;
/// More strips at once than this would only outrun the bus.
const MAX_BUFFERS: usize = 48;
/// How many of the longest columns the host may be ahead of the additions.
const COLUMNS_AHEAD: usize = 2;

pub(super) struct Uploader<T: 'static> {
    pub symmetry_check: SymmetryCheck,
    buffers: HashMap<Place, RegionRing<T>>,
    spare_tiles: HashMap<Place, RegionRing<T>>,
    has_room_for_spares: bool,
    is_blocked: bool,
}

impl<T: Scalar> Uploader<T> {
    pub fn new(a: &Matrix<'_, T>, symmetry_check: SymmetryCheck) -> Self {
        let (count, tiling) = (a.grid_shape().0, a.tiling());
        // The factor is half of the square.
        let has_room_for_spares = tiling.place != Place::Cpu
            && (count + 1).pow(2) < tiling.tiles_that_fit::<T>(a.runtime());
        let is_blocked = !tiling.triangle_fits::<T>(a.runtime(), a.rows());
        let (buffers, spare_tiles) = Default::default();
        Self { symmetry_check, buffers, spare_tiles, has_room_for_spares, is_blocked }
    }

    /// Submits the tasks that check a tile of `a` and upload it to `lower` or to a spare tile, or
    /// returns a closure that submits them later.
    pub fn submit<'f>(
        uploader: &'f RefCell<Self>,
        a: &'f Matrix<'_, T>,
        lower: &'f Matrix<'_, T>,
        (i, j): (usize, usize),
    ) -> Result<DeferredAdd<'f>> {
        let (tile, place) = (lower.at(i, j).region, lower.tasks_for(i, j).place);
        let this = &mut *uploader.borrow_mut();
        if this.is_blocked && j > 0 {
            let add = move |_| {
                uploader.borrow_mut().upload_strips(a, (i, j), tile, place, TileTasks::add_columns)
            };
            return Ok(Some(Box::new(add)));
        }
        if !this.has_room_for_spares || j == 0 {
            return this.upload(a, (i, j), tile, place).map(|()| None);
        }
        let spares = RegionRing::new(COLUMNS_AHEAD * a.grid_shape().0, Place::Cpu);
        let spares = this.spare_tiles.entry(place).or_insert(spares);
        let spare = spares.next(a.runtime(), tile.rows(), tile.cols())?;
        this.upload(a, (i, j), &spare, place)?;
        Ok(Some(Box::new(move |tasks| tasks.add(&spare, tile))))
    }

    /// Submits the tasks that check a tile of `a` and upload it to `target` at `place`.
    pub fn upload(
        &mut self,
        a: &Matrix<'_, T>,
        tile: (usize, usize),
        target: &Region<'_, T>,
        place: Place,
    ) -> Result<()> {
        if place == Place::Cpu {
            return self.symmetry_check.submit(a, tile, 0..target.cols(), Some(target));
        }
        self.upload_strips(a, tile, target, place, TileTasks::copy_columns)
    }

    fn upload_strips(
        &mut self,
        a: &Matrix<'_, T>,
        tile: (usize, usize),
        target: &Region<'_, T>,
        place: Place,
        transfer: impl Fn(TileTasks, &Region<'_, T>, &Region<'_, T>, usize) -> Result<()>,
    ) -> Result<()> {
        let len = MAX_BUFFERS.min(BUFFERS_PER_CORE * a.runtime().threads());
        let buffers = self.buffers.entry(place).or_insert(RegionRing::new(len, place));
        for first in (0..target.cols()).step_by(BLOCK_COLS) {
            let cols = first..target.cols().min(first + BLOCK_COLS);
            let buffer = buffers.next(a.runtime(), target.rows(), cols.len())?;
            self.symmetry_check.submit(a, tile, cols, Some(&buffer))?;
            // The buffer is needed again, so this must not queue behind any arithmetic.
            transfer(TileTasks { priority: 2, ..TileTasks::at(place) }, &buffer, target, first)?;
        }
        Ok(())
    }
}

/// A ring of reusable regions. Each use depends on the one before it, which bounds how far the
/// producer runs ahead.
pub(super) struct RegionRing<T: 'static> {
    len: usize,
    /// The place that the regions are staged for.
    place: Place,
    count: usize,
    /// Keyed by position in the ring, rows and columns.
    regions: HashMap<(usize, usize, usize), Region<'static, T>>,
}

impl<T: Scalar> RegionRing<T> {
    pub fn new(len: usize, place: Place) -> Self {
        Self { len, place, count: 0, regions: HashMap::new() }
    }

    pub fn next(&mut self, rt: &Runtime, rows: usize, cols: usize) -> Result<Region<'static, T>> {
        self.count += 1;
        Ok(match self.regions.entry((self.count % self.len, rows, cols)) {
            Entry::Occupied(region) => region.get().clone(),
            Entry::Vacant(slot) => slot.insert(rt.staging_region(rows, cols, self.place)?).clone(),
        })
    }
}
