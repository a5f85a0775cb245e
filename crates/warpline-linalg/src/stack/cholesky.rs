//! Cholesky factors.

use std::sync::Arc;

use faer::reborrow::ReborrowMut;

use super::batch::{Batched, OnCpu, OnGpu, Stacks, verdict};
use super::copy::{self, Part};
use super::device::{Queue, kernel};
use super::plan::Plan;
use crate::kernels::cuda::BodyResult;
use crate::tiling::Job;
use crate::{CholeskyOptions, Error, Method, Result, Scalar, Stack};

impl<T: Scalar> Stack<'_, T> {
    /// The Cholesky factor of each matrix, of which only the lower triangle is read.
    #[inline(never)]
    pub fn cholesky(&self, lower: &Stack<'_, T>) -> Result<()> {
        self.check_square()?;
        self.check("the factor", lower, self.shape())?;
        if self.bytes() == 0 {
            return Ok(());
        }
        let stacks = Stacks::of(&[self], &[lower], &[]);
        let plan = Plan::new(&stacks, (self.shape().0 as f64).powi(3) / 6.0);
        if !plan.is_batched {
            return self.each(&mut |index| self.get(index)?.cholesky_alone(&lower.get(index)?));
        }
        let verdicts = plan.run(Arc::new(Factor), &stacks)?;
        self.each(&mut |index| match verdicts[index] {
            verdict::DONE => Ok(()),
            found => {
                self.get(index)?.check_part(Part::Lower)?;
                Err(Error::NotPositiveDefinite { col: (found - verdict::NOT_DEFINITE) as usize })
            }
        })
    }

    fn cholesky_alone(&self, lower: &Stack<'_, T>) -> Result<()> {
        let tiling = self.tiling(Job::factorisation::<T>(Method::Cholesky, self.shape().0));
        let factor = CholeskyOptions::new().assume_symmetric().factor(&self.tiled(tiling)?);
        let stored = factor.and_then(|factor| lower.store(factor.lower(), true));
        match stored.and_then(|surveys| copy::largest(self.runtime(), &surveys)) {
            Ok(f64::INFINITY) => self.check_part(Part::Lower).and(Err(Error::Overflow)),
            Err(error @ Error::NotPositiveDefinite { .. }) => {
                self.check_part(Part::Lower).and(Err(error))
            }
            other => other.map(drop),
        }
    }
}

struct Factor;

impl<T: Scalar> Batched<T> for Factor {
    fn name(&self) -> &'static str {
        "potrf"
    }

    fn on_cpu(&self, mut each: OnCpu<'_, T>) -> i32 {
        let mut lower = each.outputs.remove(0);
        // A matrix that is not finite becomes zeros, and fails.
        copy::on_cpu(each.inputs[0], Part::Hermitian, lower.rb_mut());
        T::potrf(lower).map_or_else(|col| verdict::NOT_DEFINITE + col as i32, |()| verdict::DONE)
    }

    fn on_gpu(&self, queue: &mut Queue<'_, '_, T>, chunk: &OnGpu, verdicts: u64) -> BodyResult {
        let a = chunk.inputs[0];
        let (launch, area) = queue.block_for_each(a, |_| (a.rows | 1) * a.cols * size_of::<T>());
        // SAFETY: see the top of `device.rs`.
        unsafe { queue.launch(kernel!("cholesky"), launch, (a, chunk.outputs[0], area, verdicts)) }
    }
}
