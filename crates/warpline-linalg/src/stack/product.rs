//! Products.

use std::sync::Arc;

use super::batch::{Batched, OnCpu, OnGpu, Stacks, verdict};
use super::copy::Part;
use super::device::Queue;
use super::plan::Plan;
use crate::kernels::cpu;
use crate::kernels::cuda::BodyResult;
use crate::tiling::Job;
use crate::{Result, Scalar, Stack, c64, gemm};

impl<T: Scalar> Stack<'_, T> {
    /// `c = A B` for each pair of matrices. NaN and infinities pass through.
    #[inline(never)]
    pub fn matmul(&self, b: &Stack<'_, T>, c: &Stack<'_, T>) -> Result<()> {
        let ((m, k), n) = (self.shape(), b.shape().1);
        self.check("the second factor", b, (k, n))?;
        self.check("the product", c, (m, n))?;
        if c.bytes() == 0 {
            return Ok(());
        }
        let stacks = Stacks::of(&[self, b], &[c], &[]);
        let plan = Plan::new(&stacks, m as f64 * n as f64 * k as f64 / 4.0);
        if plan.is_batched {
            return plan.run(Arc::new(Product), &stacks).map(drop);
        }
        self.each(&mut |index| self.get(index)?.matmul_alone(&b.get(index)?, &c.get(index)?))
    }

    pub(crate) fn matmul_alone(&self, b: &Stack<'_, T>, c: &Stack<'_, T>) -> Result<()> {
        let ((m, k), n) = (self.shape(), b.shape().1);
        let tiling = self.tiling(Job::product::<T>(m, n, k));
        let [one, zero] = [1.0, 0.0].map(T::from_f64);
        gemm(one, &self.tiled(tiling)?, &b.tiled(tiling)?, zero, &c.tiled(tiling)?)
    }
}

struct Product;

impl<T: Scalar> Batched<T> for Product {
    fn name(&self) -> &'static str {
        "gemm"
    }

    fn on_cpu(&self, mut each: OnCpu<'_, T>) -> i32 {
        cpu::gemm(c64::ONE, each.inputs[0], each.inputs[1], c64::ZERO, each.outputs.remove(0));
        verdict::DONE
    }

    fn on_gpu(&self, queue: &mut Queue<'_, '_, T>, chunk: &OnGpu, _: u64) -> BodyResult {
        let (a, b, c) = (chunk.inputs[0], chunk.inputs[1], chunk.outputs[0]);
        if a.cols == 0 { queue.copy((c, Part::ZEROS), c, [0, 0]) } else { queue.multiply(a, b, c) }
    }
}
