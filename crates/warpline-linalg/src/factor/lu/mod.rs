//! The LU factorisation with partial pivoting.
//!
//! It factors the matrix as it is stored, by columns. So of a row-major `A` it factors `Aᵀ`, and solves
//! with the transposes of the factors.

mod condition;
mod equilibrate;
mod factor;
mod kernels;
pub(crate) mod mixed;
mod panels;
pub(crate) mod small;
mod solve;

use std::fmt;

use warpline::Runtime;

use super::stream::{self, Ends};
use super::{Op, Sweeps};
use crate::condition::{Iterates, check_nonsingular, min_rcond};
use crate::error::{check_shape, check_square};
use crate::scalar::Arithmetic;
use crate::{Dense, DenseRef, Error, Layout, Matrix, Result, Scalar, Tiling, Triangle, memory};
use condition::{Determinant, Probe};
use equilibrate::{Attempts, Scaled};
use panels::Panels;
use solve::Substitution;
pub(crate) use solve::columns_in_flight;

/// The factors of a square `A = L U`. They stay where they were computed, for any number of solves.
///
/// `L` is lower and `U` upper triangular, but for the order of the rows of `L` or of the columns of `U`.
/// A matrix that is singular to working precision has factors too, but their solves are errors.
///
/// ```
/// use warpline_linalg::{DenseRef, Layout, Op, Solver};
///
/// let a = DenseRef::new(&[0.0, 2.0, 1.0, 1.0], 2, 2, Layout::RowMajor)?;
/// let lu = Solver::new().lu(&warpline::Runtime::new()?, a)?;
/// let b = DenseRef::new(&[2.0, 4.0], 2, 1, Layout::RowMajor)?;
/// assert_eq!(lu.solve(b)?.as_slice(), [3.0, 1.0]);
/// assert_eq!(lu.solve_with(Op::T, b)?.as_slice(), [1.0, 2.0]);
/// assert_eq!(lu.inverse()?[(0, 0)], -0.5);
/// assert_eq!((lu.sign(), lu.logdet()), (-1.0, 2f64.ln()));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct Lu<T: 'static> {
    panels: Panels<T>,
    scaled: Scaled,
    determinant: Determinant,
    rcond: f64,
    allows_singular: bool,
}

impl<T: Scalar> Lu<T> {
    /// Factors `a`, which is only read, and waits for that. The work is done at the place of `a`, in block
    /// columns as wide as its tiles: [`Tiling::for_lu`] gives good ones.
    ///
    /// ```
    /// use warpline_linalg::{Dense, Layout, Lu, Matrix, Tiling};
    ///
    /// let rt = warpline::Runtime::new()?;
    /// let tiling = Tiling::for_lu::<f64>(&rt, 2);
    /// let a = Matrix::from_dense(&rt, Dense::new(vec![0.0, 2.0, 1.0, 1.0], 2, 2, Layout::RowMajor)?, tiling)?;
    /// let b = Matrix::from_dense(&rt, Dense::new(vec![2.0, 4.0], 2, 1, Layout::RowMajor)?, tiling)?;
    /// Lu::new(&a)?.solve_in_place(&b)?;
    /// assert_eq!(b.to_dense()?.as_slice(), [3.0, 1.0]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn new(a: &Matrix<'_, T>) -> Result<Self> {
        Self::factor(a, a.tiling(), false, None)
    }

    /// Also submits the solution for `b`, which replaces it, unless the factors' check fails. Few right-hand
    /// sides share a pass over the factors with the condition estimate.
    #[inline(never)]
    pub(crate) fn factor(
        a: &Matrix<'_, T>,
        tiling: Tiling,
        allows_singular: bool,
        b: Option<(&Matrix<'_, T>, &Ends<'_>)>,
    ) -> Result<Self> {
        check_square(a.shape())?;
        let (n, mut is_transposed) = (a.rows(), false);
        let mut attempts = Attempts::new(a, a.runtime(), (n, tiling), a.is_distributed(), a.form());
        loop {
            let attempt = attempts.next()?;
            // Until now, the matrix has needed the bandwidth of memory.
            b.iter().try_for_each(|(_, ends)| (ends.fill)())?;
            let (panels, scaled) = (&attempt.panels, &attempt.scaled);
            let solve = b.map(|(b, _)| Substitution::new(panels, scaled, Sweeps::SOLVE, b));
            let are_few = solve.as_ref().is_some_and(Substitution::are_few);
            let (probe, vector) = (
                Probe { panels, transposed: scaled.form.transposed },
                Iterates::probe(n * T::PARTS).solved,
            );
            let mut blocks = vec![probe.block(&vector)?];
            blocks.extend(
                solve.iter().filter(|_| are_few).map(Substitution::load_few).next().transpose()?,
            );
            panels.solve_few(probe.transposed, &blocks)?;

            let (determinant, image) = (attempt.determinant(), probe.read(&blocks[0]));
            let (determinant, image) = (determinant?, image?);
            if !determinant.is_stable(n) {
                if std::mem::replace(&mut is_transposed, true) {
                    return Err(Error::Unstable { growth: determinant.growth });
                }
                attempts.transpose();
                continue;
            }
            let rcond =
                probe.rcond((vector, image), scaled.norm, &determinant, min_rcond::<T>())?;
            if rcond < min_rcond::<T>() && attempts.has_next() {
                continue;
            }
            let lu = Self {
                panels: panels.clone(),
                scaled: scaled.clone(),
                determinant,
                rcond,
                allows_singular,
            };
            match solve.zip(b).filter(|_| lu.check().is_ok()) {
                Some((solve, _)) if are_few => solve.store_few(&blocks[1])?,
                Some((solve, (_, ends))) => solve.submit(ends)?,
                None => {}
            }
            return Ok(lu);
        }
    }

    /// Lets a matrix that is singular to working precision be solved, and have a determinant. No digit of
    /// either need be right. A pivot of zero is still an error in a solve.
    #[must_use]
    pub fn allow_singular(self) -> Self {
        Self { allows_singular: true, ..self }
    }

    /// An estimate of the reciprocal condition number, in the 2-norm, of `A` with its rows and columns scaled
    /// to one size. A solution loses about `-log10(rcond)` digits.
    pub fn rcond(&self) -> f64 {
        self.rcond
    }

    /// Fails with [`Error::Singular`] if [`rcond`](Self::rcond) is below 4 ε, unless that is
    /// [allowed](Self::allow_singular).
    pub fn check(&self) -> Result<()> {
        if self.allows_singular && self.determinant.min_scaled_pivot > 0.0 {
            Ok(())
        } else {
            check_nonsingular::<T>(self.rcond)
        }
    }

    /// The natural logarithm of the magnitude of the determinant. It is NaN if `A` is singular.
    pub fn logdet(&self) -> f64 {
        if self.allows_singular || self.check().is_ok() { self.determinant.log } else { f64::NAN }
    }

    /// The determinant divided by its magnitude: 1 or -1 for a real matrix. It is NaN if `A` is singular.
    pub fn sign(&self) -> T {
        if self.logdet().is_nan() {
            T::from_f64(f64::NAN)
        } else {
            T::from_c64(self.determinant.sign)
        }
    }

    /// The width of the block columns, and where they lie.
    pub fn tiling(&self) -> Tiling {
        self.panels.tiling
    }

    /// The runtime that the factors belong to.
    pub fn runtime(&self) -> &Runtime {
        &self.panels.rt
    }

    /// Submits the solution of `A x = b`, which replaces `b`, unless [`check`](Self::check) fails. The tiles
    /// of `b` may have any size.
    pub fn solve_in_place(&self, b: &Matrix<'_, T>) -> Result<()> {
        check_shape("the right-hand side", b.shape(), (self.panels.n, b.cols()))?;
        self.check()?;
        Substitution::new(&self.panels, &self.scaled, Sweeps::SOLVE, b).submit(&Ends::NONE)
    }

    /// The solution of `A X = B`, in the layout of `b`, which is only read.
    pub fn solve(&self, b: DenseRef<'_, T>) -> Result<Dense<T>> {
        self.stream(Sweeps::SOLVE, Some(b))
    }

    /// The same for the transpose or the adjoint of `A`.
    pub fn solve_with(&self, op: Op, b: DenseRef<'_, T>) -> Result<Dense<T>> {
        self.stream(Sweeps::of::<T>(None, op), Some(b))
    }

    /// The same for `L` or `U` alone, as [`to_dense`](Self::to_dense) gives them.
    pub fn solve_triangular(
        &self,
        factor: Triangle,
        op: Op,
        b: DenseRef<'_, T>,
    ) -> Result<Dense<T>> {
        self.stream(Sweeps::of::<T>(Some(factor), op), Some(b))
    }

    /// The inverse of `A`, column-major.
    pub fn inverse(&self) -> Result<Dense<T>> {
        self.stream(Sweeps::SOLVE, None)
    }

    fn stream(&self, sweeps: Sweeps, b: Option<DenseRef<'_, T>>) -> Result<Dense<T>> {
        self.check()?;
        let (n, cols) = (self.panels.n, b.map_or(self.panels.n, |b| b.cols));
        let held = [(n, cols), (n, columns_in_flight(self.runtime(), self.tiling(), cols))];
        memory::check_fits(memory::elements(&held).saturating_mul(size_of::<T>() as u128))?;
        let mut solve = |x: &Matrix<'_, T>, ends: &Ends<'_>| {
            Substitution::new(&self.panels, &self.scaled, sweeps, x).submit(ends)
        };
        stream::solve(
            self.runtime(),
            (self.panels.n, self.tiling(), self.tiling().size),
            b,
            &mut solve,
        )?
        .check(self.min_pivot())
    }

    pub(crate) fn min_pivot(&self) -> f64 {
        self.determinant.min_pivot
    }

    /// `L` and `U` in host memory. Their product is `A`.
    pub fn to_dense(&self) -> Result<(Dense<T>, Dense<T>)> {
        let (Panels { rt, n, .. }, Scaled { form, scales: [of_rows, of_cols], .. }) =
            (&self.panels, &self.scaled);
        memory::check_fits(memory::elements(&[(*n, *n); 2]) * size_of::<T>() as u128)?;
        let [mut lower, mut upper] = [
            Dense::zeros(*n, *n, Layout::ColumnMajor)?,
            Dense::zeros(*n, *n, Layout::ColumnMajor)?,
        ];
        // The row of the matrix that is at each position, after the swaps so far.
        let mut origins = Vec::from_iter(0..*n);
        for (k, (panel, moves)) in self.panels.regions.iter().zip(&self.panels.moves).enumerate() {
            let top = self.panels.cols(k).start;
            rt.host((panel.read(), moves.read()), |(panel, moves)| {
                let moved =
                    Vec::from_iter(moves.iter().map(|each| origins[top + each.from as usize]));
                moves
                    .iter()
                    .zip(moved)
                    .for_each(|(each, origin)| origins[top + each.to as usize] = origin);
                for (col, values) in (top..).zip(panel.columns()) {
                    let value = |row: usize, scale: f64| {
                        values[row].conjugate_if(form.conjugated).times(scale.recip())
                    };
                    (0..=col).for_each(|row| upper[(row, col)] = value(row, of_cols[col]));
                    lower[(origins[col], col)] = T::from_f64(of_rows[origins[col]].recip());
                    (col + 1..*n).for_each(|row| {
                        lower[(origins[row], col)] = value(row, of_rows[origins[row]])
                    });
                }
            })?;
        }
        let transpose = |matrix| Dense { layout: Layout::RowMajor, ..matrix };
        Ok(if form.transposed { (transpose(upper), transpose(lower)) } else { (lower, upper) })
    }
}

impl<T> fmt::Debug for Lu<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Panels { n, tiling, .. } = &self.panels;
        f.debug_struct("Lu")
            .field("n", n)
            .field("tiling", tiling)
            .field("rcond", &self.rcond)
            .finish_non_exhaustive()
    }
}
