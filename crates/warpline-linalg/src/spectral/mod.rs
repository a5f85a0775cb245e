//! Eigenvalues of Hermitian matrices, and singular values.
//!
//! Each matrix is scaled to a size of about 1, and goes to cuSOLVER or to faer as a whole.

pub(crate) mod cpu;
mod eigh;
mod svd;

use warpline::Launch;

pub use eigh::{Eigh, eigh, eigvalsh};
pub use svd::{Svd, rank, svd, svdvals};

use crate::kernels::cpu::input;
use crate::kernels::cuda::BodyResult;
use crate::scalar::Arithmetic;
use crate::stack::batch::verdict;
use crate::stack::copy::Part;
use crate::stack::device::{DeviceStack, Queue, kernel};
use crate::{Error, Result, Scalar, Stack, memory};

/// Checks, before it is read, that the machine's memory holds a matrix of this shape and the results
/// of [`eigh`] or [`svd`]. Their workspace is checked once it is known to be on the host.
pub fn plan_spectrum<T: Scalar>(a: (usize, usize), has_vectors: bool) -> Result<()> {
    Ok(memory::check_matrices::<T>(&[a, if has_vectors { a } else { (0, 0) }])?)
}

/// The triangles of a Hermitian matrix may differ by this much of its largest element.
fn tolerance<T: Scalar>() -> f64 {
    T::EPSILON.sqrt().max(1e-6)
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

/// What cuSOLVER works on, in a task's workspace.
struct Scaled {
    a: DeviceStack,
    surveys: u64,
    /// The addresses for its values and its statuses.
    values: u64,
    infos: u64,
}

impl Scaled {
    fn new<T: Scalar>(
        queue: &mut Queue<'_, '_, T>,
        from: (DeviceStack, Part),
    ) -> Result<Self, warpline::BodyError> {
        let DeviceStack { count, rows, cols, .. } = from.0;
        let (a, surveys) =
            (queue.reserve_stack(count, (rows, cols)), queue.reserve_surveys(count)?);
        let (values, infos) = (queue.reserve::<T::Real>(count * cols), queue.reserve::<i32>(count));
        queue.copy(from, a, [surveys, 0])?;
        queue.copy((a, Part::All), a, [0, surveys])?;
        Ok(Self { a, surveys, values, infos })
    }

    /// The addresses of one matrix, and of its values, its status and its survey.
    fn get<T: Scalar>(&self, index: usize) -> Self {
        let at = |first: u64, bytes: usize| first + (index * bytes) as u64;
        Self {
            a: self.a.get::<T>(index),
            surveys: at(self.surveys, size_of::<crate::stack::copy::Survey>()),
            values: at(self.values, self.a.cols * size_of::<T::Real>()),
            infos: at(self.infos, size_of::<i32>()),
        }
    }

    /// Writes the values and the verdicts.
    fn finish<T: Scalar>(
        &self,
        queue: &mut Queue<'_, '_, T>,
        to: DeviceStack,
        verdicts: u64,
    ) -> BodyResult {
        let launch = Launch::new([to.count, 1, 1], [32, 1, 1]);
        let args = (self.values, to, self.surveys, self.infos, tolerance::<T>(), verdicts);
        // SAFETY: see the top of `stack/device.rs`.
        unsafe { queue.launch(kernel!("finish_spectrum"), launch, args) }
    }
}
