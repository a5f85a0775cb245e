//! Checking on the host that a matrix is finite and symmetric.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError};

use warpline::{Data, Place, RegionRef};

use crate::{Error, Layout, Matrix, Real, Result};

/// The side of the squares that are compared. One is first copied, since a walk across the columns
/// of a large matrix would miss the cache at every step; the copy stays in a core's own cache.
const BLOCK: usize = 256;
/// Keeps the copy's columns out of each other's cache sets.
const PITCH: usize = BLOCK + 8;

/// A check that is under way.
#[derive(Default)]
pub(super) struct Inspection {
    /// Set once a fault is found.
    pub stop: Arc<AtomicBool>,
    first_fault: Arc<Mutex<Option<Fault>>>,
    /// Each task updates one of these, which bounds how many run at once.
    turns: Vec<Data<'static, u8>>,
}

/// Ordered so that the least is the same whatever the tiles: a value that is not finite before an
/// asymmetry, and then by column and row.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Fault {
    NotFinite { col: usize, row: usize, value: f64 },
    Asymmetry { col: usize, row: usize, below: f64, above: f64 },
}

impl Inspection {
    pub fn start<T: Real>(a: &Matrix<'_, T>, epsilon: f64) -> Result<Self> {
        let (rt, count, tiling) = (a.runtime(), a.grid_shape().0, a.tiling());
        // Beside a device, cores are left for the threads that feed it.
        let at_once =
            if tiling.place == Place::Cpu { rt.threads() } else { rt.threads().div_ceil(2) };
        let turns = (0..at_once).map(|_| rt.zeros(0)).collect::<Result<_, _>>()?;
        let inspection = Self { turns, ..Self::default() };

        // Tiles are compared as they are stored.
        let transposed = a.layout() == Layout::RowMajor;
        let stored = if transposed { a.t() } else { a.clone() };
        let pairs = (0..count).flat_map(|j| (j..count).map(move |i| (i, j)));
        for ((i, j), turn) in pairs.zip(inspection.turns.iter().cycle()) {
            let read = |i, j| stored.at(i, j).region.read();
            let (stop, first_fault) = (inspection.stop.clone(), inspection.first_fault.clone());
            let task = rt.task((read(i, j), read(j, i), read(i, i), read(j, j), turn.update()));
            let task =
                task.name("symmetry check").cpu(move |(below, above, own_rows, own_cols, _)| {
                    let (row_slack, col_slack) =
                        (slack(own_rows, epsilon), slack(own_cols, epsilon));
                    let corner = (i * tiling.size, j * tiling.size);
                    if let Some(fault) =
                        (Pair { below, above, row_slack, col_slack, corner, transposed })
                            .first_fault()
                    {
                        keep_least(
                            &mut first_fault.lock().unwrap_or_else(PoisonError::into_inner),
                            fault,
                        );
                        stop.store(true, Relaxed);
                    }
                });
            task.submit()?;
        }
        Ok(inspection)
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

fn keep_least(least: &mut Option<Fault>, fault: Fault) {
    if least.is_none_or(|least| fault < least) {
        *least = Some(fault);
    }
}

/// For each row of a diagonal tile, its factor in the difference that rounding explains.
fn slack<T: Real>(tile: RegionRef<'_, T>, epsilon: f64) -> Vec<f64> {
    (0..tile.rows())
        .map(|i| (100.0 * epsilon).sqrt() * tile[(i, i)].to_f64().abs().sqrt())
        .collect()
}

/// A stored tile on or below the diagonal, and its mirror image.
struct Pair<'a, T> {
    below: RegionRef<'a, T>,
    above: RegionRef<'a, T>,
    row_slack: Vec<f64>,
    col_slack: Vec<f64>,
    /// Where `below` starts in the stored matrix.
    corner: (usize, usize),
    /// Whether the stored matrix is the transpose of the user's.
    transposed: bool,
}

impl<T: Real> Pair<'_, T> {
    fn first_fault(&self) -> Option<Fault> {
        let blocks =
            |len: usize| (0..len).step_by(BLOCK).map(move |start| start..len.min(start + BLOCK));
        let mut mirror = vec![T::zeroed(); PITCH * self.below.rows().min(BLOCK)];
        let mut least = None;
        for cols in blocks(self.below.cols()) {
            for rows in blocks(self.below.rows())
                .filter(|rows| self.corner.0 + rows.end > self.corner.1 + cols.start)
            {
                for (row, copy) in rows.clone().zip(mirror.chunks_mut(PITCH)) {
                    copy[..cols.len()].copy_from_slice(&self.above.col(row)[cols.clone()]);
                }
                for col in cols.clone() {
                    let mirrored =
                        mirror.chunks_exact(PITCH).map(|copy| copy[col - cols.start].to_f64());
                    if !self.agrees(rows.clone(), col, mirrored.clone()) {
                        rows.clone()
                            .zip(mirrored)
                            .for_each(|(row, above)| self.judge(row, col, above, &mut least));
                    }
                }
            }
        }
        least
    }

    /// The fast path, with no branch. A value that is not finite fails it, unless the diagonal has
    /// one too.
    fn agrees(&self, rows: Range<usize>, col: usize, mirrored: impl Iterator<Item = f64>) -> bool {
        let col_slack = self.col_slack[col];
        let values =
            self.below.col(col)[rows.clone()].iter().zip(mirrored).zip(&self.row_slack[rows]);
        values.fold(true, |all, ((below, above), slack)| {
            all & ((below.to_f64() - above).abs() <= slack * col_slack)
        })
    }

    fn judge(&self, row: usize, col: usize, above: f64, least: &mut Option<Fault>) {
        let (below, slack) =
            (self.below[(row, col)].to_f64(), self.row_slack[row] * self.col_slack[col]);
        let (row, col) = (self.corner.0 + row, self.corner.1 + col);
        let (below, above) = if self.transposed { (above, below) } else { (below, above) };
        if row < col {
            // Seen from the other side too.
        } else if !below.is_finite() {
            keep_least(least, Fault::NotFinite { col, row, value: below });
        } else if !above.is_finite() {
            keep_least(least, Fault::NotFinite { col: row, row: col, value: above });
        } else if (below - above).abs() > slack {
            keep_least(least, Fault::Asymmetry { col, row, below, above });
        }
    }
}
