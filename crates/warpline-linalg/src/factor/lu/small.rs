//! LU for a matrix that one core factors sooner than a task starts.
//!
//! It takes only the clear cases. Whatever is near a limit is left to [`Lu`](super::Lu), which also
//! gives the errors. `stack/factor.cuh` does the same on a GPU.

use bytemuck::{Pod, Zeroable};
use faer::{MatMut, MatRef};

use super::condition::max_growth;
use super::kernels::factor;
use crate::condition::min_rcond;
use crate::kernels::cpu::{self, View, largest, vector};
use crate::kernels::operation::Triangular;
use crate::norms::{is_f32, min_normal, scale_for, uneven_probe};
use crate::scalar::Arithmetic;
use crate::simd::vectorised;
use crate::{Dense, DenseRef, Layout, Scalar, c64};

/// The factor by which `rcond` must exceed its limit, since the estimate takes only two steps.
const MARGIN: f64 = 4.0;
/// From this many right-hand sides on, they are solved together.
const MANY: usize = 4;

/// Solves `A X = B` on this thread, or without a `b` inverts `A`, if that is clearly safe. It is for
/// up to about 100 rows, where tasks cost more than they save. After `None`, a
/// [`Solver`](crate::Solver) has the solution or the error. The result is row-major.
///
/// ```
/// use warpline_linalg::{DenseRef, Layout, solve_small};
///
/// let matrix = |values| DenseRef::new(values, 2, 2, Layout::RowMajor);
/// assert_eq!(solve_small(matrix(&[0.0, 2.0, 1.0, 0.0])?, None).unwrap()[(1, 0)], 0.5);
/// assert!(solve_small(matrix(&[1.0, 2.0, 2.0, 4.0])?, None).is_none());
/// # Ok::<(), warpline_linalg::ShapeError>(())
/// ```
#[inline(never)]
pub fn solve_small<T: Scalar>(a: DenseRef<'_, T>, b: Option<DenseRef<'_, T>>) -> Option<Dense<T>> {
    let DenseRef { rows, cols, .. } = b.unwrap_or(a);
    if (a.rows, a.cols) != (rows, rows) || rows * cols == 0 {
        return None;
    }
    let mut values = vec![T::zeroed(); rows * cols];
    let x = MatMut::from_row_major_slice_mut(&mut values, rows, cols);
    SmallLu::new(View::of_dense(a), Limits::new::<T>(rows, false))?
        .solve(b.map(View::of_dense), x)?;
    Some(Dense { values, rows, cols, layout: Layout::RowMajor })
}

/// The bounds of the clear cases.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Limits {
    growth: f64,
    /// Infinite if singular matrices are allowed.
    condition: f64,
    /// Scales and right-hand sides are between this and its reciprocal, far from any underflow.
    scale: f64,
    /// The smallest normal value.
    least: f64,
}

impl Limits {
    pub fn new<T: Scalar>(n: usize, allows_singular: bool) -> Self {
        Self {
            growth: max_growth(n),
            condition: if allows_singular {
                f64::INFINITY
            } else {
                (MARGIN * min_rcond::<T>()).recip()
            },
            scale: if is_f32::<T>() { 1e-30 } else { 1e-140 },
            least: min_normal::<T>(),
        }
    }

    fn is_in_range(self, size: f64) -> bool {
        (self.scale..self.scale.recip()).contains(&size)
    }
}

/// The factors of a matrix whose rows and then columns are scaled to one size.
pub(crate) struct SmallLu<T> {
    factors: Vec<T>,
    swaps: Vec<usize>,
    /// Of the rows, and then of the columns.
    scales: Vec<f64>,
    limits: Limits,
    /// The Frobenius norm of the scaled matrix, or the largest element of `U` if that is more.
    norm: f64,
}

impl<T: Scalar> SmallLu<T> {
    #[inline(never)]
    pub fn new(a: View<'_, T>, limits: Limits) -> Option<Self> {
        let n = a.values.nrows();
        let (mut factors, mut swaps, mut scales) =
            (vec![T::zeroed(); n * n], vec![0; n], vec![0.0; 2 * n]);
        cpu::copy(a, MatMut::from_column_major_slice_mut(&mut factors, n, n));
        let norm = vectorised(
            #[inline(always)]
            || equilibrate(&mut factors, &mut scales),
        );
        scales.iter().all(|&scale| limits.is_in_range(scale)).then_some(())?;
        factor(MatMut::from_column_major_slice_mut(&mut factors, n, n), &mut swaps);
        let growth = vectorised(
            #[inline(always)]
            || largest(&factors),
        );
        let norm = norm.max(growth);
        (growth <= limits.growth).then_some(Self { factors, swaps, scales, limits, norm })
    }

    fn pivots(&self) -> impl Iterator<Item = T> {
        self.factors.iter().step_by(self.swaps.len() + 1).copied()
    }

    fn reciprocals(&self) -> Vec<T> {
        self.pivots().map(T::reciprocal).collect()
    }

    /// Passes a matrix that is clearly not singular, or need not be.
    #[inline(never)]
    fn check(&self, reciprocals: &[T]) -> Option<()> {
        let condition = || {
            vectorised(
                #[inline(always)]
                || self.norm * self.inverse_norm(reciprocals),
            )
        };
        let limit = self.limits.condition;
        (limit == f64::INFINITY || reciprocals.is_empty() || condition() < limit).then_some(())
    }

    /// Its sign, and the logarithm of its magnitude.
    pub fn determinant(&self) -> Option<(T, T::Real)> {
        self.check(&self.reciprocals())?;
        let (mut sign, mut log) = (c64::ONE, 0.0);
        for (row, pivot) in self.pivots().enumerate() {
            let (size, scale) =
                (pivot.magnitude(), self.scales[row] * self.scales[row + self.swaps.len()]);
            if size == 0.0 {
                return Some((T::zeroed(), Scalar::from_f64(f64::NEG_INFINITY)));
            }
            sign *= pivot.to_c64() / if self.swaps[row] == row { size } else { -size };
            log += if (size / scale).is_normal() {
                (size / scale).ln()
            } else {
                size.ln() - scale.ln()
            };
        }
        Some((T::from_c64(sign / sign.norm()), Scalar::from_f64(log)))
    }

    /// Without a `b`, it gives the inverse.
    #[inline(never)]
    pub fn solve(&self, b: Option<View<'_, T>>, x: MatMut<'_, T>) -> Option<()> {
        let ((n, cols), limits) = (x.shape(), self.limits);
        let (of_rows, of_cols) = self.scales.split_at(n);
        self.pivots().all(|pivot| pivot.size() > 0.0).then_some(())?;
        let reciprocals = self.reciprocals();
        self.check(&reciprocals)?;
        // Each right-hand side is scaled to a size of about 1 too.
        let (mut values, mut shifts) = (vec![T::zeroed(); n * cols], vec![1.0; cols]);
        match b {
            Some(b) => cpu::copy(b, MatMut::from_column_major_slice_mut(&mut values, n, cols)),
            None => values.iter_mut().step_by(n + 1).for_each(|one| *one = T::from_f64(1.0)),
        }
        vectorised(
            #[inline(always)]
            || {
                for (b, shift) in values.chunks_exact_mut(n).zip(&mut shifts) {
                    let size = largest(b);
                    (size == 0.0 || limits.is_in_range(size)).then_some(())?;
                    let sizes = b.iter().zip(of_rows).map(|(value, scale)| value.size() * scale);
                    *shift = scale_for(sizes.fold(0.0, f64::max));
                    scale(b, of_rows, *shift);
                    self.swaps.iter().enumerate().for_each(|(row, &partner)| b.swap(row, partner));
                    if cols < MANY {
                        self.substitute(&reciprocals, b);
                    }
                }
                let factors = View::of(MatRef::from_column_major_slice(&self.factors, n, n));
                for shape in
                    [Triangular::UNIT_LOWER, Triangular::UPPER].into_iter().filter(|_| cols >= MANY)
                {
                    T::trsm(
                        shape,
                        factors,
                        MatMut::from_column_major_slice_mut(&mut values, n, cols),
                    );
                }
                values.chunks_exact_mut(n).zip(&shifts).try_for_each(|(x, shift)| {
                    let is_zero = largest(x) == 0.0;
                    scale(x, of_cols, shift.recip());
                    (is_zero || (limits.least..f64::INFINITY).contains(&largest(x))).then_some(())
                })
            },
        )?;
        cpu::copy_any(View::of(MatRef::from_column_major_slice(&values, n, cols)), x);
        Some(())
    }

    /// `x = (L U)⁻¹ x`
    #[inline(always)]
    fn substitute(&self, reciprocals: &[T], x: &mut [T]) {
        let columns = self.factors.chunks_exact(x.len()).enumerate();
        for (k, column) in columns.clone() {
            vector::subtract(x[k], &column[k + 1..], &mut x[k + 1..]);
        }
        for (k, column) in columns.rev() {
            x[k] = match T::IS_COMPLEX {
                true => x[k] * reciprocals[k],
                false => T::from_f64(x[k].real() / column[k].real()),
            };
            vector::subtract(x[k], &column[..k], &mut x[..k]);
        }
    }

    /// A lower bound on `‖(L U)⁻¹‖₂`, from one solve and one with the adjoint. If the matrix is
    /// singular, the first gives its null vector, and the second then the norm itself.
    #[inline(always)]
    fn inverse_norm(&self, reciprocals: &[T]) -> f64 {
        let mut x = uneven_probe::<T>(reciprocals.len());
        self.substitute(reciprocals, &mut x);
        let (first, columns) =
            (vector::dot(&x, &x).real(), self.factors.chunks_exact(x.len()).enumerate());
        for (k, column) in columns.clone() {
            x[k] = (x[k] - vector::dot(&column[..k], &x[..k])) * reciprocals[k].conjugate();
        }
        for (k, column) in columns.rev() {
            x[k] = x[k] - vector::dot(&column[k + 1..], &x[k + 1..]);
        }
        (vector::dot(&x, &x).real() / first).sqrt()
    }
}

#[inline(always)]
fn scale<T: Scalar>(values: &mut [T], scales: &[f64], shift: f64) {
    for (value, &scale) in values.iter_mut().zip(scales) {
        *value = value.times(scale * shift);
    }
}

/// Returns the Frobenius norm of the result. A row that is not finite gets a scale of 0.
#[inline(always)]
fn equilibrate<T: Scalar>(a: &mut [T], scales: &mut [f64]) -> f64 {
    let (of_rows, of_cols) = scales.split_at_mut(scales.len() / 2);
    for column in a.chunks_exact(of_rows.len().max(1)) {
        for (most, value) in of_rows.iter_mut().zip(column) {
            *most = if value.size() > *most { value.size() } else { *most };
        }
    }
    of_rows.iter_mut().for_each(|size| *size = scale_for(*size));
    for (column, factor) in a.chunks_exact_mut(of_rows.len().max(1)).zip(of_cols) {
        for (value, &scale) in column.iter_mut().zip(&*of_rows) {
            // A column that underflows must not pass for zeros.
            let (scaled, zero) = (value.times(scale), T::zeroed());
            *value = if scaled == zero && *value != zero {
                T::from_f64(min_normal::<T>())
            } else {
                scaled
            };
        }
        *factor = scale_for(largest(column));
        if *factor != 1.0 {
            column.iter_mut().for_each(|value| *value = value.times(*factor));
        }
    }
    vector::dot(a, a).real().sqrt()
}
