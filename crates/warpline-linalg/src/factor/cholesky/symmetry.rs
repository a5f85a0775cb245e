//! Checking on the host that a matrix is finite and symmetric.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError};

use warpline::{Data, Place, Region};

use super::asymmetry::Asymmetry;
use super::compare::{Comparison, CopyTarget, Defect, TilePair};
use crate::matrix::zeros_with_owner_of;
use crate::scalar::Arithmetic;
use crate::{Error, Matrix, Result, Scalar, c64};

/// A check that is under way.
pub(super) struct SymmetryCheck {
    /// Set once a defect is found.
    pub stop: Arc<AtomicBool>,
    comparison: Arc<Mutex<Comparison>>,
    epsilon: f64,
    is_complex: bool,
    /// For each diagonal tile, from `submit_tolerances`.
    tolerances: Vec<Data<'static, f64>>,
    /// Every task of the check reads this, so a write waits for them all.
    token: Data<'static, u8>,
}

impl SymmetryCheck {
    pub fn new<T: Scalar>(a: &Matrix<'_, T>, epsilon: f64) -> Result<Self> {
        let rt = a.runtime();
        let tolerances = (0..a.grid_shape().0)
            .map(|i| submit_tolerances(a.at(i, i).region, epsilon))
            .collect::<Result<_>>()?;
        Ok(Self {
            stop: Arc::default(),
            comparison: Arc::default(),
            epsilon,
            is_complex: T::IS_COMPLEX,
            tolerances,
            token: rt.zeros(0)?,
        })
    }

    /// Checks the whole matrix, with no copy, and waits for that.
    pub fn run<T: Scalar>(self, a: &Matrix<'_, T>) -> Result<Asymmetry> {
        let count = self.tolerances.len();
        let mut tiles = (0..count).flat_map(|j| (j..count).map(move |i| (i, j)));
        tiles.try_for_each(|(i, j)| {
            self.submit(a, (i, j), 0..self.tolerances[j].len(), None)?;
            a.drop_copies([(i, j), (j, i)].into_iter())
        })?;
        if a.is_distributed() {
            return self.wait_on_all_ranks();
        }
        // The check of a poisoned tile is skipped, and writes no copy that would carry the failure.
        // Reading the tiles reports it.
        a.runtime().host(a.tiles().map(|tile| tile.region.read()).collect::<Vec<_>>(), |_| ())?;
        self.wait()
    }

    /// Submits the check of some columns of a tile on or below the diagonal, which also copies them.
    pub fn submit<T: Scalar>(
        &self,
        a: &Matrix<'_, T>,
        (i, j): (usize, usize),
        cols: Range<usize>,
        copy: Option<&Region<'_, T>>,
    ) -> Result<()> {
        let (corner, form) = ((i * a.tiling().size, j * a.tiling().size), a.at(i, j).form);
        // Tiles are compared as they are stored.
        let tiles = (a.at(i, j).region.read(), a.at(j, i).region.read());
        let tiles = if form.transposed { (tiles.1, tiles.0) } else { tiles };
        let (stop, comparison) = (self.stop.clone(), self.comparison.clone());
        let is_for_device = a.tiling().place != Place::Cpu;

        let accesses = (
            tiles,
            self.tolerances[i].read(),
            self.tolerances[j].read(),
            copy.map(Region::write),
            self.token.read(),
        );
        let task = a.runtime().task(accesses).name("symmetry check");
        let task = task.cpu(move |((below, above), row_tolerance, col_tolerance, copy, _)| {
            let copy =
                copy.map(|region| CopyTarget { region, first_col: cols.start, is_for_device });
            let pair = TilePair { below, above, row_tolerance, col_tolerance, corner, form, copy };
            let own = pair.compare(cols);
            let mut all = comparison.lock().unwrap_or_else(PoisonError::into_inner);
            all.squares += own.squares;
            if let Some(defect) = own.defect {
                defect.keep_first(&mut all.defect);
                stop.store(true, Relaxed);
            }
        });
        Ok(task.submit()?)
    }

    /// Waits for the whole check.
    pub fn wait(self) -> Result<Asymmetry> {
        let Comparison { defect, squares } = self.comparison()?;
        defect_to_error(defect, self.is_complex).map(|()| self.asymmetry(squares))
    }

    /// The same on all ranks, each of which has checked its own tiles.
    fn wait_on_all_ranks(self) -> Result<Asymmetry> {
        let words = |kind, col: usize, row: usize, values: [[f64; 2]; 2]| {
            let [a, b, c, d] = bytemuck::cast(values);
            [kind, col as u64, row as u64, a, b, c, d]
        };
        let Comparison { defect, squares } = self.comparison()?;
        let own = match defect {
            Some(Defect::NotFinite { col, row, value }) => words(0, col, row, [[value; 2]; 2]),
            Some(Defect::Asymmetry { col, row, below, above }) => {
                words(1, col, row, [below, above])
            }
            None => [u64::MAX; 7],
        };
        let all = self.token.runtime().all_gather(own)?;
        let [kind, col, row, values @ ..] = all.into_iter().min().unwrap_or(own);
        let (col, row, [below, above]): (_, _, [[f64; 2]; 2]) =
            (col as usize, row as usize, bytemuck::cast(values));
        let first = match kind {
            0 => Some(Defect::NotFinite { col, row, value: below[0] }),
            1 => Some(Defect::Asymmetry { col, row, below, above }),
            _ => None,
        };
        defect_to_error(first, self.is_complex)?;
        Ok(self.asymmetry(self.token.runtime().all_gather(squares)?.into_iter().sum()))
    }

    fn asymmetry(&self, squares: f64) -> Asymmetry {
        Asymmetry { norm: tolerance(self.epsilon) * squares.sqrt(), epsilon: self.epsilon }
    }

    fn comparison(&self) -> Result<Comparison> {
        self.token.runtime().host(self.token.write(), |_| ())?;
        Ok(*self.comparison.lock().unwrap_or_else(PoisonError::into_inner))
    }
}

fn defect_to_error(defect: Option<Defect>, is_complex: bool) -> Result<()> {
    match defect {
        None => Ok(()),
        Some(Defect::NotFinite { col, row, value }) => Err(Error::NotFinite { row, col, value }),
        Some(Defect::Asymmetry { col, row, below, above }) if is_complex => {
            let [below, above] = [below, above].map(|[re, im]| c64::new(re, im));
            Err(Error::NotHermitian { row, col, below, above })
        }
        Some(Defect::Asymmetry { col, row, below: [below, _], above: [above, _] }) => {
            Err(Error::NotSymmetric { row, col, below, above })
        }
    }
}

/// The largest difference that counts as rounding, in a matrix with a diagonal of ones. An inverse, or a
/// difference such as a posterior covariance, has lost digits to cancellation, so a third of them must agree.
/// Types shorter than `f32` only store the results of such arithmetic.
pub(super) fn tolerance(epsilon: f64) -> f64 {
    epsilon.min(f32::EPSILON.into()).cbrt().max(2.0 * epsilon)
}

/// For each row of a diagonal tile, a factor such that the tolerance of an element is the product
/// of its row's and its column's.
fn submit_tolerances<T: Scalar>(tile: &Region<'_, T>, epsilon: f64) -> Result<Data<'static, f64>> {
    let (rt, scale) = (tile.runtime(), tolerance(epsilon).sqrt());
    let tolerances = zeros_with_owner_of(tile, tile.rows())?;
    let task = rt.task((tile.read(), tolerances.write())).name("symmetry check").cpu(
        move |(tile, tolerances)| {
            for (i, tolerances) in tolerances.iter_mut().enumerate() {
                // An infinite tolerance would let other infinities pass.
                let root = tile[(i, i)].real().abs().sqrt();
                *tolerances = if root.is_finite() { scale * root } else { f64::NAN };
            }
        },
    );
    task.submit()?;
    Ok(tolerances)
}
