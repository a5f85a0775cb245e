//! The eigenvalues and eigenvectors of Hermitian matrices.

use std::sync::Arc;

use warpline::Runtime;

use super::{cpu, gpu, refuse};
use crate::error::check_square;
use crate::kernels::cuda::BodyResult;
use crate::stack::batch::{Batched, OnCpu, OnGpu, Stacks, verdict};
use crate::stack::copy::Part;
use crate::stack::device::Queue;
use crate::stack::plan::Plan;
use crate::{Dense, DenseRef, Layout, Result, Scalar, Stack, Triangle};

/// The decomposition `A = V diag(values) Vᴴ`.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Eigh<T: Scalar> {
    /// Ascending.
    pub values: Vec<T::Real>,
    /// `V`, row-major. Its columns are orthonormal.
    pub vectors: Dense<T>,
}

/// Decomposes a symmetric or Hermitian matrix. If its triangles differ by rounding, it takes their
/// mean, and if they differ by more, that is an error.
///
/// ```
/// use warpline_linalg::{DenseRef, Layout, eigh};
///
/// let a = DenseRef::new(&[2.0, 0.0, 0.0, -1.0], 2, 2, Layout::RowMajor)?;
/// assert_eq!(eigh(&warpline::Runtime::new()?, a)?.values, [-1.0, 2.0]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn eigh<T: Scalar>(rt: &Runtime, a: DenseRef<'_, T>) -> Result<Eigh<T>> {
    check_square((a.rows, a.cols))?;
    let mut vectors = Dense::zeros(a.rows, a.rows, Layout::RowMajor)?;
    Ok(Eigh { values: decompose(rt, a, Some(&mut vectors))?, vectors })
}

/// The values of [`eigh`] alone.
pub fn eigvalsh<T: Scalar>(rt: &Runtime, a: DenseRef<'_, T>) -> Result<Vec<T::Real>> {
    decompose(rt, a, None)
}

fn decompose<T: Scalar>(
    rt: &Runtime,
    a: DenseRef<'_, T>,
    vectors: Option<&mut Dense<T>>,
) -> Result<Vec<T::Real>> {
    let mut values = Dense::zeros(1, a.rows.min(a.cols), Layout::RowMajor)?;
    rt.scope(|scope| {
        let vectors = vectors.map(|to| Stack::borrow_mut(scope, to.view_mut(), 1)).transpose()?;
        let values = Stack::borrow_mut(scope, values.view_mut(), 1)?;
        Stack::borrow(scope, a, 1)?.eigh(None, &values, vectors.as_ref())
    })?;
    Ok(values.values)
}

impl<T: Scalar> Stack<'_, T> {
    /// [`eigh`] for each matrix, whose values are a single row. With a `triangle`, only that is read.
    #[inline(never)]
    pub fn eigh(
        &self,
        triangle: Option<Triangle>,
        values: &Stack<'_, T::Real>,
        vectors: Option<&Stack<'_, T>>,
    ) -> Result<()> {
        self.check_square()?;
        let n = self.shape().0;
        self.check("the eigenvalues", values, (1, n))?;
        vectors.map(|vectors| self.check("the eigenvectors", vectors, (n, n))).transpose()?;
        if self.bytes() == 0 {
            return Ok(());
        }
        let (a, part, read) = match triangle {
            None => (self.clone(), Part::Mean, Part::All),
            Some(Triangle::Lower) => (self.clone(), Part::Hermitian, Part::Lower),
            Some(Triangle::Upper) => (self.adjoint(), Part::Hermitian, Part::Upper(0)),
        };
        let stacks = Stacks::of(&[&a], vectors.as_slice(), &[values]);
        let plan =
            Plan::new(&stacks, (n as f64).powi(3) * if vectors.is_some() { 2.0 } else { 0.7 });
        let plan = plan.within_memory(&stacks, 4.5)?;
        let verdicts = plan.run(Arc::new(Decompose(part)), &stacks)?;
        self.each(&mut |index| match verdicts[index] {
            verdict::DONE => Ok(()),
            found => refuse(found, &self.get(index)?, read),
        })
    }
}

struct Decompose(Part);

impl<T: Scalar> Batched<T> for Decompose {
    fn name(&self) -> &'static str {
        "syevd"
    }

    fn on_cpu(&self, mut each: OnCpu<'_, T>) -> i32 {
        cpu::eigh(each.inputs[0], self.0, each.reals.remove(0), each.outputs.pop())
    }

    fn on_gpu(&self, queue: &mut Queue<'_, '_, T>, chunk: &OnGpu, verdicts: u64) -> BodyResult {
        gpu::eigh(queue, self.0, chunk, verdicts)
    }
}
