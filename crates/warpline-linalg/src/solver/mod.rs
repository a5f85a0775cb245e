//! Solving a system that lies in host memory.

mod choice;
mod mixed;
mod solution;

use warpline::{Place, Runtime};

pub use choice::Assume;
pub use mixed::Double;
pub use solution::Solution;

use crate::error::{check_shape, check_square};
use crate::factor::cholesky::FullSystem;
use crate::factor::lu;
use crate::factor::stream::{self, check_range};
use crate::memory::{self, elements};
use crate::norms::norm;
use crate::tiling::Job;
use crate::{
    Cholesky, CholeskyOptions, Dense, DenseRef, Lu, Matrix, Method, Result, Scalar, Tiling, gemm,
};

/// Up to this many right-hand sides are checked before any work starts.
const CHECKED_FIRST: usize = 32;

/// Solves `A X = B` for a square `A`, from host memory to host memory.
///
/// The [crate's first example](crate) uses it.
#[derive(Clone, Copy, Debug, Default)]
#[must_use]
pub struct Solver {
    pub(crate) tile: Option<usize>,
    pub(crate) checks: CholeskyOptions,
    pub(crate) keep_factor: bool,
    assume: Assume,
}

impl Solver {
    /// A solver that chooses its method and its tiles, and checks `A` in full.
    pub fn new() -> Self {
        Self::default()
    }

    /// The size of the tiles. `None` leaves it to [`Tiling::for_cholesky`] or [`Tiling::for_lu`].
    pub fn tile(self, tile: Option<usize>) -> Self {
        Self { tile, ..self }
    }

    /// Overrules the choice of the method.
    pub fn assume(self, assume: Assume) -> Self {
        Self { assume, ..self }
    }

    /// How `A` is checked. LU heeds only [`allow_singular`](CholeskyOptions::allow_singular), and
    /// [`assume_symmetric`](CholeskyOptions::assume_symmetric) means Cholesky.
    pub fn checks(self, checks: CholeskyOptions) -> Self {
        Self { checks, ..self }
    }

    /// Whether to return the Cholesky factor too. A matrix that has none is then refused.
    pub fn keep_factor(self, keep_factor: bool) -> Self {
        Self { keep_factor, ..self }
    }

    /// Checks, before they are read, that matrices of these shapes make a system and that the
    /// machine's memory holds them and the work. Returns about how many tasks the solve takes. Unless LU is
    /// [assumed](Self::assume), both are for Cholesky, which needs less.
    pub fn plan<T: Scalar>(
        self,
        rt: &Runtime,
        a: (usize, usize),
        b: (usize, usize),
    ) -> Result<u64> {
        let method = self.forced_method().unwrap_or(Method::Cholesky);
        let tiling = self.prepare::<T>(
            rt,
            (method, Job::factorisation::<T>(method, a.0)),
            a,
            b,
            elements(&[a, b]),
        )?;
        let (count, across) = (tiling.count(a.0) as f64, tiling.count(b.1) as f64);
        Ok(match method {
            Method::Cholesky => count * (count + 1.0) * ((count + 2.0) / 6.0 + 3.0 + across),
            Method::Lu => count * (1.5 * count + 12.5 + 9.0 * across),
        } as u64)
    }

    fn tiling_for<T: Scalar>(
        self,
        rt: &Runtime,
        method: Method,
        a: DenseRef<'_, T>,
        b: (usize, usize),
    ) -> Result<Tiling> {
        self.prepare::<T>(
            rt,
            (method, Job::factorisation::<T>(method, a.rows)),
            (a.rows, a.cols),
            b,
            0,
        )
    }

    #[inline(never)]
    fn prepare<T: Scalar>(
        self,
        rt: &Runtime,
        (method, job): (Method, Job),
        a: (usize, usize),
        b: (usize, usize),
        inputs: u128,
    ) -> Result<Tiling> {
        check_square(a)?;
        check_shape("the right-hand side", b, (a.0, b.1))?;
        let fits = |elements: u128| {
            memory::check_fits(
                elements.saturating_add(inputs).saturating_mul(size_of::<T>() as u128),
            )
        };
        fits(elements(&[b]))?;
        let tiling = job.tiling(rt, rt.is_auto()).or_size(self.tile);
        let factor =
            if method == Method::Lu { a } else { (a.0, a.0.midpoint(tiling.size.min(a.0))) };
        let blocks =
            (a.0, if method == Method::Lu { lu::columns_in_flight(rt, tiling, b.1) } else { 0 });
        let with_tiles =
            fits(elements(&[b, factor, if self.keep_factor { a } else { (0, 0) }, blocks]));
        // Devices that cannot hold the factor evict it to the host. Asking opens their contexts.
        let stays_on_devices = || match method {
            _ if tiling.place == Place::Cpu || self.keep_factor => false,
            Method::Cholesky => tiling.triangle_fits::<T>(rt, a.0),
            Method::Lu => tiling.count(a.0) < tiling.columns_that_fit::<T>(rt, a.0),
        };
        match with_tiles {
            Err(error) if !stays_on_devices() => Err(error.into()),
            _ => Ok(tiling),
        }
    }

    /// Solves the system, by Cholesky if `A` is Hermitian and positive definite and by LU otherwise. `a` and
    /// `b` are only read.
    ///
    /// A matrix that is singular to working precision is an error, unless the
    /// [checks](CholeskyOptions::allow_singular) allow it. If its two triangles differ by rounding,
    /// and that can change Cholesky's solution, this is refined to that for the whole matrix.
    ///
    /// [`Error::NotFinite`](crate::Error::NotFinite) is about `b` if [`DenseRef::check_finite`] fails on that,
    /// and about `a` otherwise.
    #[inline(never)]
    pub fn solve<T: Scalar>(
        self,
        rt: &Runtime,
        a: DenseRef<'_, T>,
        b: DenseRef<'_, T>,
    ) -> Result<Solution<T>> {
        self.choose(a, &|method| {
            let tiling = self.tiling_for(rt, method, a, (b.rows, b.cols))?;
            // Many right-hand sides are checked as they stream in.
            if b.cols <= tiling.size.min(CHECKED_FIRST) {
                b.check_finite()?;
            }
            let solution = match method {
                Method::Cholesky => self.by_cholesky(rt, a, b, tiling),
                Method::Lu => self.by_lu(rt, a, Some(b), tiling),
            };
            solution.or_else(|error| b.check_finite().and(Err(error)))
        })
    }

    /// The inverse of `a`, column-major, as the solution for the identity.
    ///
    /// ```
    /// use warpline_linalg::{DenseRef, Layout, Solver, c64};
    ///
    /// let a = [c64::new(0.0, 2.0)];
    /// let inverse = Solver::new().inverse(&warpline::Runtime::new()?, DenseRef::new(&a, 1, 1, Layout::RowMajor)?)?;
    /// assert_eq!((inverse.x[(0, 0)], inverse.sign), (c64::new(0.0, -0.5), c64::I));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[inline(never)]
    pub fn inverse<T: Scalar>(self, rt: &Runtime, a: DenseRef<'_, T>) -> Result<Solution<T>> {
        self.choose(a, &|method| {
            let tiling = self.tiling_for(rt, method, a, (a.rows, a.rows))?;
            if method == Method::Lu {
                return self.by_lu(rt, a, None, tiling);
            }
            let cholesky = self.factor(rt, a)?;
            if self.is_misled_by(&cholesky) {
                return Err(cholesky.change.error());
            }
            let factor = self.keep_factor.then(|| cholesky.to_dense()).transpose()?;
            Ok(Solution { factor, ..Solution::by_cholesky(cholesky.inverse()?, &cholesky) })
        })
    }

    /// Whether LU should take over from a Cholesky factor, since the two triangles differ by
    /// enough to change a solution.
    pub(crate) fn is_misled_by<T: Scalar>(self, cholesky: &Cholesky<'_, T>) -> bool {
        self.forced_method().is_none()
            && cholesky.check_nonsingular().is_ok()
            && cholesky.change.needs_refinement()
    }

    fn by_cholesky<T: Scalar>(
        self,
        rt: &Runtime,
        a: DenseRef<'_, T>,
        b: DenseRef<'_, T>,
        tiling: Tiling,
    ) -> Result<Solution<T>> {
        let mut found = None;
        let x = stream::solve(
            rt,
            (a.rows, tiling, tiling.width_for::<T>(rt, a.rows, b.cols)),
            Some(b),
            &mut |x, ends| {
                (ends.fill)()?;
                // One column of tiles shares the condition estimate's pass over the factor.
                let beside = Some(x).filter(|x| x.cols() <= tiling.size);
                let factor = rt.scope(|scope| {
                    self.checks.factor_and_solve(&Matrix::borrow(scope, a, tiling)?, beside)
                })?;
                found.insert(factor).check_nonsingular()?;
                found
                    .iter()
                    .filter(|_| beside.is_none())
                    .try_for_each(|factor| factor.substitute(x))
            },
        )?;
        let mut cholesky = found.expect("the solve has made it");
        let mut x = x.check(cholesky.min_pivot)?;
        if cholesky.change.needs_refinement() {
            let full_system = FullSystem::new(self, a, &cholesky);
            full_system.refine(&mut x, b)?;
            check_range::<T>(&x.view().column_max_abs(), &b.column_max_abs(), cholesky.min_pivot)?;
            if cholesky.change.logdet_error(a.rows).is_some() {
                cholesky.change = full_system.measure()?;
            }
        }
        let factor = self.keep_factor.then(|| cholesky.to_dense()).transpose()?;
        Ok(Solution { factor, ..Solution::by_cholesky(x, &cholesky) })
    }

    fn by_lu<T: Scalar>(
        self,
        rt: &Runtime,
        a: DenseRef<'_, T>,
        b: Option<DenseRef<'_, T>>,
        tiling: Tiling,
    ) -> Result<Solution<T>> {
        let mut found = None;
        let x = stream::solve(rt, (a.rows, tiling, tiling.size), b, &mut |x, ends| {
            found.insert(self.factor_lu(rt, a, tiling, Some((x, ends)))?).check()
        })?;
        let lu = found.expect("the solve has made it");
        Ok(Solution::by_lu(x.check(lu.min_pivot())?, &lu))
    }

    fn factor_lu<T: Scalar>(
        self,
        rt: &Runtime,
        a: DenseRef<'_, T>,
        tiling: Tiling,
        b: Option<(&Matrix<'_, T>, &stream::Ends<'_>)>,
    ) -> Result<Lu<T>> {
        // As one tile, each block column of the matrix is one transfer.
        let whole = tiling.or_size(Some(if tiling.size == 0 { 0 } else { a.rows.max(1) }));
        rt.scope(|scope| {
            Lu::factor(&Matrix::borrow(scope, a, whole)?, tiling, self.checks.allows_singular(), b)
        })
    }

    /// The LU factors of `a`, which is only read, for any number of solves. [`Lu`] has an example.
    pub fn lu<T: Scalar>(self, rt: &Runtime, a: DenseRef<'_, T>) -> Result<Lu<T>> {
        self.factor_lu(rt, a, self.tiling_for(rt, Method::Lu, a, (a.rows, 0))?, None)
    }

    /// The Cholesky factor of `a`, which is only read, for any number of [solves](Cholesky::solve).
    ///
    /// ```
    /// use warpline_linalg::{DenseRef, Layout, Solver};
    ///
    /// let a = DenseRef::new(&[4.0, 2.0, 2.0, 5.0], 2, 2, Layout::RowMajor)?;
    /// let cholesky = Solver::new().factor(&warpline::Runtime::new()?, a)?;
    /// let b = DenseRef::new(&[8.0, 12.0], 2, 1, Layout::RowMajor)?;
    /// assert_eq!(cholesky.solve(b)?.as_slice(), [1.0, 2.0]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn factor<T: Scalar>(
        self,
        rt: &Runtime,
        a: DenseRef<'_, T>,
    ) -> Result<Cholesky<'static, T>> {
        let tiling = self.tiling_for(rt, Method::Cholesky, a, (a.rows, 0))?;
        let mut cholesky =
            rt.scope(|scope| self.checks.factor(&Matrix::borrow(scope, a, tiling)?))?;
        if cholesky.check_nonsingular().is_ok() && cholesky.change.check().is_err() {
            cholesky.change = FullSystem::new(self, a, &cholesky).measure()?;
        }
        Ok(cholesky)
    }

    /// `‖A X − B‖ / (‖A‖ ‖X‖)` in the Frobenius norm, or 0 if `A X` is `B`.
    pub fn residual<T: Scalar>(
        self,
        rt: &Runtime,
        a: DenseRef<'_, T>,
        x: DenseRef<'_, T>,
        b: DenseRef<'_, T>,
    ) -> Result<f64> {
        let (difference, (of_a, of_x)) = self.difference(rt, a, x, b, || (norm(a), norm(x)))?;
        let difference = norm(difference.view());
        Ok(if difference == 0.0 { 0.0 } else { difference / of_a / of_x })
    }

    /// `A X − B`, in the layout of `b`, and the result of `meanwhile`, which runs on this thread
    /// while the tasks do.
    pub(crate) fn difference<T: Scalar, R>(
        self,
        rt: &Runtime,
        a: DenseRef<'_, T>,
        x: DenseRef<'_, T>,
        b: DenseRef<'_, T>,
        meanwhile: impl FnOnce() -> R,
    ) -> Result<(Dense<T>, R)> {
        // Uploading all of `a` for a few columns would take longer than the product.
        let tiling = Job::product::<T>(a.rows, x.cols, a.cols).tiling(rt, true).or_size(self.tile);
        let mut difference = copy_of(b)?;
        let found = rt.scope(|scope| {
            let factors = (Matrix::borrow(scope, a, tiling)?, Matrix::borrow(scope, x, tiling)?);
            let difference = Matrix::borrow_mut(scope, difference.view_mut(), tiling)?;
            gemm(T::from_f64(1.0), &factors.0, &factors.1, T::from_f64(-1.0), &difference)
                .map(|()| meanwhile())
        })?;
        Ok((difference, found))
    }
}

fn copy_of<T: Scalar>(matrix: DenseRef<'_, T>) -> Result<Dense<T>> {
    let mut copy = Dense::zeros(matrix.rows, matrix.cols, matrix.layout)?;
    for (index, line) in matrix.lines().enumerate() {
        copy.values[index * line.len()..][..line.len()].copy_from_slice(line);
    }
    Ok(copy)
}
