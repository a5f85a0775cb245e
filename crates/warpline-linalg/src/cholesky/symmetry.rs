//! Checking on the host that a matrix is finite and symmetric, and copying its lower triangle on
//! the way.
//!
//! The check reads the whole matrix, and the host's memory is what limits a solve on a GPU. So the
//! lower triangle is not read a second time to upload it: each task leaves what it has checked in
//! pinned memory, from where the device takes it.

use std::collections::hash_map::{Entry, HashMap};
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError};

use warpline::{Data, Place, Region};

use super::mirror::{BLOCK_COLS, Fault, Pair, Target};
use crate::tile::Tasks;
use crate::{Error, Layout, Matrix, Real, Result};

/// More tasks at once than this would only outrun the bus.
const MOST_TURNS: usize = 24;
/// While the device takes one of a turn's strips, the next is checked into another buffer.
const BUFFERS_A_TURN: usize = 2;

/// A check that is under way.
pub(super) struct Inspection<T: 'static> {
    /// Set once a fault is found.
    pub stop: Arc<AtomicBool>,
    first_fault: Arc<Mutex<Option<Fault>>>,
    /// For each diagonal tile, from `submit_slack`.
    slack: Vec<Data<'static, f64>>,
    /// Each task updates one of these, which bounds how many run at once.
    turns: Vec<Data<'static, u8>>,
    /// By their place in the rotation and their shape.
    buffers: HashMap<(usize, usize, usize), Region<'static, T>>,
    strips: usize,
}

impl<T: Real> Inspection<T> {
    pub fn new(a: &Matrix<'_, T>, epsilon: f64) -> Result<Self> {
        let rt = a.runtime();
        let slack = (0..a.grid_shape().0)
            .map(|i| submit_slack(a.at(i, i).region, epsilon))
            .collect::<Result<_>>()?;
        // Beside a device, one core is left to its launcher.
        let cores = match a.tiling().place {
            Place::Cpu => rt.threads(),
            _ => (rt.threads() - 1).clamp(1, MOST_TURNS),
        };
        let turns = (0..cores).map(|_| rt.zeros(0)).collect::<Result<_, _>>()?;
        let (stop, first_fault, buffers, strips) = Default::default();
        Ok(Self { stop, first_fault, slack, turns, buffers, strips })
    }

    /// Submits the check of column `j` of the tiles, from the diagonal down.
    pub fn submit_column(
        &mut self,
        a: &Matrix<'_, T>,
        j: usize,
        copy: Option<&Matrix<'_, T>>,
    ) -> Result<()> {
        let (place, len) = (a.tiling().place, self.slack[j].len());
        let width = if place == Place::Cpu { len } else { BLOCK_COLS };
        for i in j..self.slack.len() {
            let tile = copy.map(|copy| copy.at(i, j).region);
            for first in (0..len).step_by(width) {
                let cols = first..len.min(first + width);
                match tile {
                    Some(tile) if place != Place::Cpu => {
                        let buffer = self.next_buffer(tile, cols.len(), place)?;
                        self.submit_strip(a, (i, j), cols, Some(&buffer))?;
                        // The buffer is needed again, so this must not queue behind any arithmetic.
                        Tasks { place, priority: 2 }.place_columns(&buffer, tile, first)?;
                    }
                    _ => self.submit_strip(a, (i, j), cols, tile)?,
                }
            }
        }
        Ok(())
    }

    fn next_buffer(
        &mut self,
        tile: &Region<'_, T>,
        cols: usize,
        place: Place,
    ) -> Result<Region<'static, T>> {
        let slot = self.strips % (self.turns.len() * BUFFERS_A_TURN);
        Ok(match self.buffers.entry((slot, tile.rows(), cols)) {
            Entry::Occupied(buffer) => buffer.get().clone(),
            Entry::Vacant(room) => {
                room.insert(tile.runtime().staging_region(tile.rows(), cols, place)?).clone()
            }
        })
    }

    fn submit_strip(
        &mut self,
        a: &Matrix<'_, T>,
        (i, j): (usize, usize),
        cols: Range<usize>,
        copy: Option<&Region<'_, T>>,
    ) -> Result<()> {
        let (slack, turn) = (&self.slack, &self.turns[self.strips % self.turns.len()]);
        self.strips += 1;
        let (corner, transposed) =
            ((i * a.tiling().size, j * a.tiling().size), a.layout() == Layout::RowMajor);
        // Tiles are compared as they are stored.
        let tiles = (a.at(i, j).region.read(), a.at(j, i).region.read());
        let tiles = if transposed { (tiles.1, tiles.0) } else { tiles };
        let (stop, first_fault) = (self.stop.clone(), self.first_fault.clone());
        let is_for_device = a.tiling().place != Place::Cpu;

        let accesses =
            (tiles, slack[i].read(), slack[j].read(), copy.map(Region::write), turn.update());
        let task = a.runtime().task(accesses).name("symmetry check");
        let task = task.cpu(move |((below, above), row_slack, col_slack, copy, _)| {
            let copy = copy.map(|region| Target { region, first_col: cols.start, is_for_device });
            let pair = Pair { below, above, row_slack, col_slack, corner, transposed, copy };
            if let Some(fault) = pair.first_fault(cols) {
                fault
                    .keep_if_least(&mut first_fault.lock().unwrap_or_else(PoisonError::into_inner));
                stop.store(true, Relaxed);
            }
        });
        Ok(task.submit()?)
    }

    /// Waits for the whole check.
    pub fn verdict(self) -> Result<()> {
        for turn in &self.turns {
            turn.to_vec()?;
        }
        match *self.first_fault.lock().unwrap_or_else(PoisonError::into_inner) {
            None => Ok(()),
            Some(Fault::NotFinite { col, row, value }) => Err(Error::NotFinite { row, col, value }),
            Some(Fault::Asymmetry { col, row, below, above }) => {
                Err(Error::NotSymmetric { row, col, below, above })
            }
        }
    }
}

/// For each row of a diagonal tile, its factor in the difference that rounding explains.
fn submit_slack<T: Real>(tile: &Region<'_, T>, epsilon: f64) -> Result<Data<'static, f64>> {
    let (rt, scale) = (tile.runtime(), (100.0 * epsilon).sqrt());
    let slack = rt.zeros(tile.rows())?;
    let task =
        rt.task((tile.read(), slack.write())).name("symmetry check").cpu(move |(tile, slack)| {
            for (i, slack) in slack.iter_mut().enumerate() {
                // An infinite slack would let other infinities pass.
                let root = tile[(i, i)].to_f64().abs().sqrt();
                *slack = if root.is_finite() { scale * root } else { f64::NAN };
            }
        });
    task.submit()?;
    Ok(slack)
}
