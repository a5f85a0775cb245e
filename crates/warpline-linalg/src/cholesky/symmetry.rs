//! Checking on the host that a matrix is finite and symmetric.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError};

use warpline::{Data, Place, Region};

use super::mirror::{Fault, Pair};
use crate::{Error, Layout, Matrix, Real, Result};

/// A check that is under way.
#[derive(Default)]
pub(super) struct Inspection {
    /// Set once a fault is found.
    pub stop: Arc<AtomicBool>,
    first_fault: Arc<Mutex<Option<Fault>>>,
    /// Each task updates one of these, which bounds how many run at once.
    turns: Vec<Data<'static, u8>>,
}

/// The columns of a tile that one task checks: few enough to share the work out evenly.
const STRIP: usize = 256;

impl Inspection {
    /// Beside a device, the first half of the check leaves half of the cores to the threads that
    /// upload the matrix: they move half as many bytes as it reads, so they are done by then. The
    /// second half still leaves one to the launcher.
    pub fn start<T: Real>(a: &Matrix<'_, T>, epsilon: f64) -> Result<Self> {
        // Tiles are compared as they are stored.
        let transposed = a.layout() == Layout::RowMajor;
        let a = &if transposed { a.t() } else { a.clone() };
        let (rt, count, size) = (a.runtime(), a.grid_shape().0, a.tiling().size);
        let slack = (0..count)
            .map(|i| submit_slack(a.at(i, i).region, epsilon))
            .collect::<Result<Vec<_>>>()?;
        let pairs = (0..count).flat_map(|j| (j..count).map(move |i| (i, j)));
        let strips =
            |(i, j)| (0..a.at(i, j).region.cols()).step_by(STRIP).map(move |first| (i, j, first));
        let strips: Vec<_> = pairs.flat_map(strips).collect();

        let (cores, early) = match a.tiling().place {
            Place::Cpu => (rt.threads(), 0),
            _ => (rt.threads().max(2) - 1, strips.len() / 2),
        };
        let turns = (0..cores.min(strips.len())).map(|_| rt.zeros(0)).collect::<Result<_, _>>()?;
        let inspection = Self { turns, ..Self::default() };
        let submit = |(&(i, j, first), turn): (_, &Data<'_, u8>)| {
            let (stop, first_fault) = (inspection.stop.clone(), inspection.first_fault.clone());
            let tiles = (a.at(i, j).region.read(), a.at(j, i).region.read());
            let task = rt.task((tiles, slack[i].read(), slack[j].read(), turn.update()));
            let task = task.name("symmetry check").cpu(
                move |((below, above), row_slack, col_slack, _)| {
                    let pair = Pair {
                        below,
                        above,
                        row_slack,
                        col_slack,
                        corner: (i * size, j * size),
                        transposed,
                    };
                    if let Some(fault) = pair.first_fault(first..below.cols().min(first + STRIP)) {
                        fault.keep_if_least(
                            &mut first_fault.lock().unwrap_or_else(PoisonError::into_inner),
                        );
                        stop.store(true, Relaxed);
                    }
                },
            );
            task.submit()
        };

        let (few, others) = inspection.turns.split_at(inspection.turns.len().div_ceil(2));
        strips[..early].iter().zip(few.iter().cycle()).try_for_each(submit)?;
        for (turn, other) in few.iter().zip(others) {
            rt.task((turn.read(), other.write())).name("symmetry check").cpu(|_| ()).submit()?;
        }
        strips[early..].iter().zip(inspection.turns.iter().rev().cycle()).try_for_each(submit)?;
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
