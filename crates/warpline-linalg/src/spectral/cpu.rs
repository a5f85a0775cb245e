//! One matrix on one core, by faer. That is slow to build, so single precision is widened for it.

use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::evd::{ComputeEigenvectors, self_adjoint_evd, self_adjoint_evd_scratch};
use faer::linalg::svd::{ComputeSvdVectors, svd as faer_svd, svd_scratch};
use faer::{ColMut, MatMut, MatRef, Par};

use super::tolerance;
use crate::kernels::cpu::{self, View};
use crate::norms::scale_for;
use crate::scalar::Arithmetic;
use crate::stack::batch::verdict;
use crate::stack::copy::{self, Part};
use crate::{Scalar, c64};

/// Each says whether it has converged. `vectors` are the eigenvectors, or `U` and `V`, or none.
trait Faer: Scalar {
    fn eigh(a: MatRef<'_, Self>, values: &mut [Self], vectors: Vec<MatMut<'_, Self>>) -> bool;
    fn svd(a: MatRef<'_, Self>, values: &mut [Self], vectors: Vec<MatMut<'_, Self>>) -> bool;
}

macro_rules! faer {
    ($($scalar:ty),*) => {$(
        impl Faer for $scalar {
            #[inline(never)]
            fn eigh(a: MatRef<'_, Self>, values: &mut [Self], mut vectors: Vec<MatMut<'_, Self>>) -> bool {
                let job = if vectors.is_empty() { ComputeEigenvectors::No } else { ComputeEigenvectors::Yes };
                let mut scratch = MemBuffer::new(self_adjoint_evd_scratch::<Self>(a.nrows(), job, Par::Seq, Default::default()));
                let values = ColMut::from_slice_mut(values).as_diagonal_mut();
                self_adjoint_evd(a, values, vectors.pop(), Par::Seq, MemStack::new(&mut scratch), Default::default()).is_ok()
            }

            #[inline(never)]
            fn svd(a: MatRef<'_, Self>, values: &mut [Self], mut vectors: Vec<MatMut<'_, Self>>) -> bool {
                let job = if vectors.is_empty() { ComputeSvdVectors::No } else if vectors.iter().any(|each| each.ncols() > values.len()) { ComputeSvdVectors::Full } else { ComputeSvdVectors::Thin };
                let mut scratch = MemBuffer::new(svd_scratch::<Self>(a.nrows(), a.ncols(), job, job, Par::Seq, Default::default()));
                let (values, v) = (ColMut::from_slice_mut(values).as_diagonal_mut(), vectors.pop());
                faer_svd(a, values, vectors.pop(), v, Par::Seq, MemStack::new(&mut scratch), Default::default()).is_ok()
            }
        }
    )*};
}

faer!(f64, c64);

type Routine<D> = fn(MatRef<'_, D>, &mut [D], Vec<MatMut<'_, D>>) -> bool;

/// Returns the verdict.
pub(super) fn eigh<T: Scalar>(
    a: View<'_, T>,
    part: Part,
    values: MatMut<'_, T::Real>,
    vectors: Option<MatMut<'_, T>>,
) -> i32 {
    let vectors = Vec::from_iter(vectors);
    match T::IS_COMPLEX {
        true => decompose(c64::eigh, (a, part), values, vectors),
        false => decompose(f64::eigh, (a, part), values, vectors),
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
        true => decompose(c64::svd, (a, Part::All), values, vectors),
        false => decompose(f64::svd, (a, Part::All), values, vectors),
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
    let wide = Vec::from_iter(own.into_iter().map(|value| D::from_c64(value.to_c64() * scale)));
    let mut found = vec![D::zeroed(); values.ncols()];
    let mut memory =
        Vec::from_iter(vectors.iter().map(|to| vec![D::zeroed(); to.nrows() * to.ncols()]));
    let outputs = memory
        .iter_mut()
        .zip(&vectors)
        .map(|(values, to)| MatMut::from_column_major_slice_mut(values, to.nrows(), to.ncols()));
    let has_converged =
        routine(MatRef::from_column_major_slice(&wide, m, n), &mut found, outputs.collect());
    if !has_converged
        || memory.iter().chain([&found]).any(|values| cpu::largest(values) == f64::INFINITY)
    {
        return verdict::NO_CONVERGENCE;
    }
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
