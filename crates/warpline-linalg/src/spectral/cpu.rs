//! One matrix on one core, by faer. That is slow to build, so single precision is widened for it.
//!
//! faer 0.24's divide and conquer can be wrong in the fifth digit where singular values repeat. So
//! its results are checked, and QR iterations take over from it.

use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::evd::{self, ComputeEigenvectors, SelfAdjointEvdParams};
use faer::linalg::svd::{ComputeSvdVectors, SvdParams};
use faer::{ColMut, MatMut, MatRef, Par, Spec};

use super::{probe_tolerance, tolerance};
use crate::kernels::cpu::{self, View, gemm};
use crate::norms::{norm2, scale_for, uneven_probe};
use crate::scalar::Arithmetic;
use crate::stack::batch::verdict;
use crate::stack::copy::{self, Part};
use crate::{Scalar, c64};

/// Below this order, faer uses only QR iterations.
const MIN_DIVIDED: usize = 128;
/// Smaller elements of a scaled matrix count as zeros. faer may not converge if their squares underflow.
const NEGLIGIBLE: f64 = 1e-140;

/// The matrix, its values, its eigenvectors or `U` and `V` or none, and the order from which to
/// divide and conquer. Says whether it has converged.
type Routine<D> = fn(MatRef<'_, D>, &mut [D], Vec<MatMut<'_, D>>, usize) -> bool;

trait Faer: Scalar {
    const EIGH: Routine<Self>;
    const SVD: Routine<Self>;
}

macro_rules! faer {
    ($($scalar:ty),*) => {$(
        impl Faer for $scalar {
            const EIGH: Routine<Self> = |a, values, mut vectors, threshold| {
                use ComputeEigenvectors::{No, Yes};
                let mut params = Spec::<SelfAdjointEvdParams, Self>::default();
                params.config.recursion_threshold = threshold;
                let job = if vectors.is_empty() { No } else { Yes };
                let scratch = evd::self_adjoint_evd_scratch::<Self>(a.nrows(), job, Par::Seq, params);
                let (values, mut scratch) =
                    (ColMut::from_slice_mut(values).as_diagonal_mut(), MemBuffer::new(scratch));
                let stack = MemStack::new(&mut scratch);
                evd::self_adjoint_evd(a, values, vectors.pop(), Par::Seq, stack, params).is_ok()
            };

            const SVD: Routine<Self> = |a, values, mut vectors, threshold| {
                use ComputeSvdVectors::{Full, No, Thin};
                use faer::linalg::svd::{svd, svd_scratch};
                let mut params = Spec::<SvdParams, Self>::default();
                params.config.recursion_threshold = threshold;
                let is_full = vectors.iter().any(|each| each.ncols() > values.len());
                let job = if vectors.is_empty() { No } else if is_full { Full } else { Thin };
                let scratch = svd_scratch::<Self>(a.nrows(), a.ncols(), job, job, Par::Seq, params);
                let (values, mut scratch) =
                    (ColMut::from_slice_mut(values).as_diagonal_mut(), MemBuffer::new(scratch));
                let (v, stack) = (vectors.pop(), MemStack::new(&mut scratch));
                svd(a, values, vectors.pop(), v, Par::Seq, stack, params).is_ok()
            };
        }
    )*};
}

faer!(f64, c64);

/// Returns the verdict.
pub(super) fn eigh<T: Scalar>(
    a: View<'_, T>,
    part: Part,
    values: MatMut<'_, T::Real>,
    vectors: Option<MatMut<'_, T>>,
) -> i32 {
    let vectors = Vec::from_iter(vectors);
    match T::IS_COMPLEX {
        true => decompose(c64::EIGH, (a, part), values, vectors),
        false => decompose(f64::EIGH, (a, part), values, vectors),
    }
}

/// The same, with `U` and `Vᴴ`.
pub(crate) fn svd<T: Scalar>(
    a: View<'_, T>,
    values: MatMut<'_, T::Real>,
    vectors: Option<(MatMut<'_, T>, MatMut<'_, T>)>,
) -> i32 {
    let vectors = vectors.map_or(Vec::new(), |(u, vt)| vec![u, vt.transpose_mut()]);
    match T::IS_COMPLEX {
        _ if values.ncols() == 0 => {
            vectors.into_iter().for_each(|each| copy::fill(each, 0));
            verdict::DONE
        }
        true => decompose(c64::SVD, (a, Part::All), values, vectors),
        false => decompose(f64::SVD, (a, Part::All), values, vectors),
    }
}

/// The second of the `vectors` is conjugated.
fn decompose<T: Scalar, D: Scalar>(
    routine: Routine<D>,
    (a, part): (View<'_, T>, Part),
    mut values: MatMut<'_, T::Real>,
    vectors: Vec<MatMut<'_, T>>,
) -> i32 {
    let (m, n) = a.values.shape();
    let mut own = vec![T::zeroed(); m * n];
    let survey = copy::on_cpu(a, part, MatMut::from_column_major_slice_mut(&mut own, m, n));
    if survey.largest == f64::INFINITY {
        return verdict::NOT_FINITE;
    } else if survey.asymmetry > tolerance::<T>() * survey.largest {
        return verdict::ASYMMETRIC;
    }
    let scale = scale_for(survey.largest);
    let wide = own.into_iter().map(|value| D::from_c64(value.to_c64() * scale));
    let mut wide = Vec::from_iter(
        wide.map(|value| if value.size() < NEGLIGIBLE { D::zeroed() } else { value }),
    );
    for (row, col) in
        (0..n).filter(|_| part != Part::All).flat_map(|col| (0..col).map(move |row| (row, col)))
    {
        wide[col * m + row] = wide[row * m + col].conjugate();
    }
    let shapes = Vec::from_iter(vectors.iter().map(MatMut::shape));
    let Some((found, memory)) =
        solve(routine, MatRef::from_column_major_slice(&wide, m, n), &shapes)
    else {
        return verdict::NO_CONVERGENCE;
    };
    for (index, (wide, to)) in memory.into_iter().zip(vectors).enumerate() {
        let own = Vec::from_iter(
            wide.into_iter().map(|value| T::from_c64(value.to_c64()).conjugate_if(index == 1)),
        );
        cpu::copy_any(View::of(MatRef::from_column_major_slice(&own, to.nrows(), to.ncols())), to);
    }
    for (col, value) in found.into_iter().enumerate() {
        values[(0, col)] = Scalar::from_f64(value.real() / scale);
    }
    let are_finite = (0..values.ncols()).all(|col| values[(0, col)].non_finite().is_none());
    if are_finite { verdict::DONE } else { verdict::OVERFLOW }
}

/// The values, and the column-major vectors of these shapes.
#[inline(never)]
fn solve<D: Scalar>(
    routine: Routine<D>,
    a: MatRef<'_, D>,
    shapes: &[(usize, usize)],
) -> Option<(Vec<D>, Vec<Vec<D>>)> {
    let attempt = |threshold| {
        let mut values = vec![D::zeroed(); a.nrows().min(a.ncols())];
        let mut memory =
            Vec::from_iter(shapes.iter().map(|(rows, cols)| vec![D::zeroed(); rows * cols]));
        let vectors = memory
            .iter_mut()
            .zip(shapes)
            .map(|(values, &(rows, cols))| MatMut::from_column_major_slice_mut(values, rows, cols));
        let has_converged = routine(a, &mut values, vectors.collect(), threshold);
        let is_finite =
            memory.iter().chain([&values]).all(|values| cpu::largest(values) < f64::INFINITY);
        (has_converged && is_finite).then_some((values, memory))
    };
    let is_right = |(values, memory): &(Vec<D>, Vec<Vec<D>>)| {
        let view = |at: usize| {
            View::of(MatRef::from_column_major_slice(&memory[at], shapes[at].0, shapes[at].1))
        };
        // Eigenvalues rise, and singular values fall.
        let sign = if shapes.len() == 1 { 1.0 } else { -1.0 };
        values.is_sorted_by_key(|value| sign * value.real())
            && passes_probe(View::of(a), values, [view(0), view(shapes.len() - 1)])
    };
    let may_divide = !shapes.is_empty() && a.nrows().min(a.ncols()) >= MIN_DIVIDED;
    may_divide
        .then(|| attempt(MIN_DIVIDED).filter(is_right))
        .flatten()
        .or_else(|| attempt(usize::MAX))
}

/// Whether `A V x = U S x`, `Uᴴ U x = x` and `Vᴴ V x = x` for one vector `x`.
fn passes_probe<D: Scalar>(a: View<'_, D>, values: &[D], [u, v]: [View<'_, D>; 2]) -> bool {
    let times = |matrix: View<'_, D>, x: &[D]| {
        let (rows, mut y) = (matrix.values.nrows(), vec![D::zeroed(); matrix.values.nrows()]);
        let (matrix, x) =
            (matrix.block((0, 0), (rows, x.len())), MatRef::from_column_major_slice(x, x.len(), 1));
        gemm(
            c64::ONE,
            matrix,
            View::of(x),
            c64::ZERO,
            MatMut::from_column_major_slice_mut(&mut y, rows, 1),
        );
        y
    };
    let longer = a.values.nrows().max(a.values.ncols());
    let x = uneven_probe::<D>(longer);
    let are_near = |one: Vec<D>, other: &[D], size: f64| {
        let difference =
            Vec::from_iter(one.into_iter().zip(other).map(|(one, &other)| one - other));
        norm2(&difference) <= probe_tolerance::<D>(longer) * size * norm2(&x[..values.len()])
    };
    let scaled = Vec::from_iter(x.iter().zip(values).map(|(&x, &value)| x * value));
    are_near(times(a, &times(v, &x[..values.len()])), &times(u, &scaled), cpu::largest(values))
        && [u, v]
            .into_iter()
            .all(|q| are_near(times(q.adjoint(), &times(q, &x[..q.values.ncols()])), &x, 1.0))
}
