//! Solutions, inverses and determinants, by LU.

use std::sync::Arc;

use super::batch::{Batched, OnCpu, OnGpu, Stacks, verdict};
use super::copy::{self, Part};
use super::device::{DeviceStack, Queue, kernel};
use super::plan::Plan;
use super::tiles;
use crate::factor::lu::small::{Limits, SmallLu};
use crate::factor::stream::{Ends, check_range};
use crate::kernels::cuda::BodyResult;
use crate::tiling::Job;
use crate::{Lu, Matrix, Method, Result, Scalar, Stack, Tiling};

impl<T: Scalar> Stack<'_, T> {
    /// The solution of each `A X = B`, or without a `b` the inverse. A matrix that is singular to
    /// working precision is an error, unless that is [allowed](Lu::allow_singular).
    #[inline(never)]
    pub fn solve(
        &self,
        b: Option<&Stack<'_, T>>,
        x: &Stack<'_, T>,
        allows_singular: bool,
    ) -> Result<()> {
        self.check_square()?;
        let (n, cols) = (self.shape().0, b.unwrap_or(self).shape().1);
        b.map(|b| self.check("the right-hand side", b, (n, cols))).transpose()?;
        self.check("the solution", x, (n, cols))?;
        if x.bytes() == 0 {
            return Ok(());
        }
        let stacks = Stacks::of(&Vec::from_iter([self].into_iter().chain(b)), &[x], &[]);
        self.by_lu(&stacks, cols, allows_singular, &|one| {
            one.inputs[0].solve_alone(one.inputs.get(1), &one.outputs[0], allows_singular)
        })
    }

    /// The [sign](Lu::sign) of each determinant and the [logarithm](Lu::logdet) of its magnitude, as
    /// 1 × 1 matrices. If singular matrices are allowed, a pivot of zero gives 0 and −∞.
    #[inline(never)]
    pub fn slogdet(
        &self,
        sign: &Stack<'_, T>,
        log: &Stack<'_, T::Real>,
        allows_singular: bool,
    ) -> Result<()> {
        self.check_square()?;
        self.check("the sign", sign, (1, 1))?;
        self.check("the logarithm", log, (1, 1))?;
        self.by_lu(&Stacks::of(&[self], &[sign], &[log]), 0, allows_singular, &|one| {
            let (a, sign, log) = (&one.inputs[0], &one.outputs[0].region, &one.reals[0].region);
            let lu = a.lu(a.lu_tiling(), allows_singular, None)?;
            if !allows_singular {
                lu.check()?;
            }
            Ok(a.runtime().host((sign.write(), log.write()), |(mut sign, mut log)| {
                (sign[(0, 0)], log[(0, 0)]) = (lu.sign(), Scalar::from_f64(lu.logdet()));
            })?)
        })
    }

    fn by_lu(
        &self,
        stacks: &Stacks<'_, T>,
        cols: usize,
        allows_singular: bool,
        alone: &dyn Fn(Stacks<'_, T>) -> Result<()>,
    ) -> Result<()> {
        let n = self.shape().0 as f64;
        let plan = Plan::new(stacks, n * n * (n / 3.0 + cols as f64));
        let operation = Arc::new(Solve(Limits::new::<T>(self.shape().0, allows_singular)));
        let plan = if self.bytes() == 0 { plan.on_cpu() } else { plan };
        let verdicts = plan.is_batched.then(|| plan.run(operation, stacks)).transpose()?;
        self.each(&mut |index| match &verdicts {
            Some(verdicts) if verdicts[index] == verdict::DONE => Ok(()),
            _ => alone(stacks.slice(index..index + 1)?),
        })
    }

    fn lu_tiling(&self) -> Tiling {
        self.tiling(Job::factorisation::<T>(Method::Lu, self.shape().0))
    }

    fn lu(&self, tiling: Tiling, allows_singular: bool, b: Option<&Matrix<T>>) -> Result<Lu<T>> {
        let whole = self.tiled(tiling.or_size(Some(self.shape().0)))?;
        Lu::factor(&whole, tiling, allows_singular, b.map(|b| (b, &Ends::NONE)))
    }

    fn solve_alone(
        &self,
        b: Option<&Stack<'_, T>>,
        x: &Stack<'_, T>,
        allows_singular: bool,
    ) -> Result<()> {
        let (rt, (n, cols), tiling) = (self.runtime(), x.shape(), self.lu_tiling());
        let solution = Matrix::zeros(rt, n, cols, tiling)?;
        let of_b = copy::largest(rt, &tiles::load(b, &solution)?)?;
        b.filter(|_| of_b == f64::INFINITY).map(|b| b.check_part(Part::All)).transpose()?;
        let lu = self.lu(tiling, allows_singular, Some(&solution))?;
        lu.check()?;
        let of_x = copy::largest(rt, &x.store(&solution, false)?)?;
        check_range::<T>(&[of_x], &[of_b], lu.min_pivot())
    }
}

/// With a real output, it gives the determinant.
struct Solve(Limits);

impl<T: Scalar> Batched<T> for Solve {
    fn name(&self) -> &'static str {
        "gesv"
    }

    fn on_cpu(&self, mut each: OnCpu<'_, T>) -> i32 {
        let (mut x, b) = (each.outputs.remove(0), each.inputs.get(1).copied());
        let done = SmallLu::new(each.inputs[0], self.0).and_then(|lu| match each.reals.pop() {
            Some(mut log) => lu.determinant().map(|found| (x[(0, 0)], log[(0, 0)]) = found),
            None => lu.solve(b, x),
        });
        done.map_or(verdict::DOUBTFUL, |()| verdict::DONE)
    }

    fn on_gpu(&self, queue: &mut Queue<'_, '_, T>, chunk: &OnGpu, verdicts: u64) -> BodyResult {
        let (a, x) = (chunk.inputs[0], chunk.outputs[0]);
        let [b, log] = [chunk.inputs.get(1), chunk.reals.first()]
            .map(|stack| stack.copied().unwrap_or(DeviceStack::default()));
        let bytes = |warps| a.rows * (((a.rows | 1) + warps) * size_of::<T>() + 20) + 8;
        let (launch, area) = queue.block_for_each(a, bytes);
        // SAFETY: see the top of `device.rs`.
        unsafe { queue.launch(kernel!("lu"), launch, (a, b, x, log, self.0, area, verdicts)) }
    }
}
