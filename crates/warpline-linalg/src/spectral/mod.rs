//! Eigenvalues of Hermitian matrices, and singular values.
//!
//! Each matrix is scaled to a size of about 1, and is decomposed by one task.

pub(crate) mod cpu;
mod eigh;
mod gpu;
mod svd;

pub use eigh::{Eigh, eigh, eigvalsh};
pub use svd::{Svd, rank, svd, svdvals};

use crate::kernels::cpu::input;
use crate::scalar::Arithmetic;
use crate::stack::batch::verdict;
use crate::stack::copy::Part;
use crate::{Error, Result, Scalar, Stack, memory};

/// Checks, before it is read, that the machine's memory holds a matrix of this shape and the results
/// of [`eigh`] or [`svd`]. Their workspace is checked once it is known to be on the host.
pub fn plan_spectrum<T: Scalar>(a: (usize, usize), has_vectors: bool) -> Result<()> {
    let shapes = [a, a, (a.0.min(a.1), a.0.min(a.1))];
    Ok(memory::check_matrices::<T>(&shapes[..if has_vectors { 3 } else { 1 }])?)
}

/// The triangles of a Hermitian matrix may differ by this much of its largest element.
fn tolerance<T: Scalar>() -> f64 {
    T::EPSILON.sqrt().max(1e-6)
}

/// How far a decomposition with this longer side may be from its identities, on one vector. That is
/// several times what rounding leaves.
fn probe_tolerance<T: Scalar>(side: usize) -> f64 {
    T::EPSILON * (64.0 + 4.0 * (side as f64).sqrt())
}

/// The error for the verdict on one matrix.
pub(crate) fn refuse<T: Scalar>(found: i32, a: &Stack<'_, T>, read: Part) -> Result<()> {
    match found {
        verdict::DONE => Ok(()),
        verdict::NO_CONVERGENCE => Err(Error::NoConvergence),
        verdict::ASYMMETRIC => Err(asymmetry(a)?),
        _ => a.check_part(read).and(Err(Error::Overflow)),
    }
}

/// The error for the pair of elements that differ most.
fn asymmetry<T: Scalar>(a: &Stack<'_, T>) -> Result<Error> {
    let n = a.shape().0;
    Ok(a.runtime().host(a.region.read(), |region| {
        let a = input(region, a.form);
        let pairs = (0..n).flat_map(|col| (col..n).map(move |row| (row, col)));
        let difference =
            |&(row, col): &_| (a.at(row, col) - a.at(col, row).conjugate()).size().to_bits();
        let (row, col) = pairs.max_by_key(difference).unwrap_or_default();
        let (below, above) = (a.at(row, col).to_c64(), a.at(col, row).to_c64());
        match T::IS_COMPLEX {
            true => Error::NotHermitian { row, col, below, above },
            false => Error::NotSymmetric { row, col, below: below.re, above: above.re },
        }
    })?)
}
