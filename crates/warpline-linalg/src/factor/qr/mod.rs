//! The QR factorisation by Householder reflectors, and least squares.

mod blocking;
mod householder;
mod least_squares;
mod panel;
mod tree;

use std::sync::Arc;

use faer::MatMut;
use faer::reborrow::{Reborrow, ReborrowMut};
use warpline::Runtime;

pub(crate) use blocking::Keep;
pub use least_squares::{LeastSquares, lstsq, plan_lstsq};
pub(crate) use tree::Tree;

use crate::kernels::cpu::{self, View};
use crate::kernels::cuda::BodyResult;
use crate::stack::batch::{Batched, OnCpu, OnGpu, Stacks, verdict};
use crate::stack::copy::{self, Part};
use crate::stack::device::{Queue, kernel};
use crate::stack::plan::Plan;
use crate::{Dense, DenseRef, Error, Layout, Result, Scalar, Stack};

/// The thin factors of `A = Q R`. Both are row-major.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Qr<T> {
    /// Orthonormal columns, as many as the shorter side of `A`.
    pub q: Dense<T>,
    /// Upper triangular, with a real diagonal of either sign.
    pub r: Dense<T>,
}

/// Factors a matrix of any shape. A tall one may have far more rows than a device holds.
///
/// ```
/// use warpline_linalg::{DenseRef, Layout, qr};
///
/// let a = DenseRef::new(&[3.0, 4.0], 2, 1, Layout::RowMajor)?;
/// assert_eq!(qr(&warpline::Runtime::new()?, a)?.r.as_slice(), [-5.0]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn qr<T: Scalar>(rt: &Runtime, a: DenseRef<'_, T>) -> Result<Qr<T>> {
    let side = a.rows.min(a.cols);
    let mut q = Dense::zeros(a.rows, side, Layout::RowMajor)?;
    let mut r = Dense::zeros(side, a.cols, Layout::RowMajor)?;
    rt.scope(|scope| {
        let (q, r) = (
            Stack::borrow_mut(scope, q.view_mut(), 1)?,
            Stack::borrow_mut(scope, r.view_mut(), 1)?,
        );
        Stack::borrow(scope, a, 1)?.qr(Some(&q), &r)
    })?;
    Ok(Qr { q, r })
}

impl<T: Scalar> Stack<'_, T> {
    /// The factors of each `A = Q R`: the thin ones, or the complete ones if `r` has the shape of `A`.
    #[inline(never)]
    pub fn qr(&self, q: Option<&Stack<'_, T>>, r: &Stack<'_, T>) -> Result<()> {
        let (m, n) = self.shape();
        let inner = if r.shape().0 == m { m } else { m.min(n) };
        self.check("R", r, (inner, n))?;
        q.map(|q| self.check("Q", q, (m, inner))).transpose()?;
        let stacks = Stacks::of(&[self], &Vec::from_iter([r].into_iter().chain(q)), &[]);
        let plan = Plan::new(&stacks, m as f64 * m.min(n) as f64 * n.max(inner) as f64);
        if !plan.is_batched && self.bytes() > 0 {
            return self.each(&mut |index| {
                let one = stacks.slice(index..index + 1)?;
                one.inputs[0].qr_alone(one.outputs.get(1), &one.outputs[0])
            });
        }
        let plan = if self.bytes() == 0 { plan.on_cpu() } else { plan };
        let verdicts = plan.run(Arc::new(Factor), &stacks)?;
        self.each(&mut |index| match verdicts[index] {
            verdict::DONE => Ok(()),
            _ => self.get(index)?.check_finite().and(Err(Error::Overflow)),
        })
    }

    fn qr_alone(&self, q: Option<&Stack<'_, T>>, r: &Stack<'_, T>) -> Result<()> {
        let keep = q.map_or(Keep::Nothing, |q| match q.shape().1 > self.shape().1 {
            true => Keep::Complete,
            false => Keep::Thin,
        });
        let (mut tree, root) = Tree::new(self, None, keep)?;
        tree.store(&root, 0, r)?;
        q.map(|q| tree.multiply(&root, None, q)).transpose()?;
        tree.check()
    }
}

/// Its outputs are `R`, and perhaps `Q`.
struct Factor;

impl<T: Scalar> Batched<T> for Factor {
    fn name(&self) -> &'static str {
        "geqrf"
    }

    fn on_cpu(&self, mut each: OnCpu<'_, T>) -> i32 {
        let ((m, n), r) = (each.inputs[0].values.shape(), each.outputs.remove(0));
        let cols = n + each.outputs.first().map_or(0, MatMut::ncols);
        let (mut memory, mut taus) = (vec![T::zeroed(); m * cols], vec![T::zeroed(); m.min(n)]);
        let (mut a, mut q) =
            MatMut::from_column_major_slice_mut(&mut memory, m, cols).split_at_col_mut(n);
        let of_a = copy::on_cpu(each.inputs[0], Part::All, a.rb_mut());
        householder::factor(a.rb_mut(), &mut taus);
        let of_r = copy::on_cpu(View::of(a.rb().subrows(0, r.nrows())), Part::Upper(0), r);
        if let Some(to) = each.outputs.pop() {
            copy::fill(q.rb_mut(), 0);
            householder::apply(a.rb(), &taus, false, q.rb_mut());
            cpu::copy_any(View::of(q.rb()), to);
        }
        if of_a.largest.max(of_r.largest) < f64::INFINITY {
            verdict::DONE
        } else {
            verdict::NOT_FINITE
        }
    }

    fn on_gpu(&self, queue: &mut Queue<'_, '_, T>, chunk: &OnGpu, verdicts: u64) -> BodyResult {
        let (a, r, q) = (chunk.inputs[0], chunk.outputs[0], chunk.outputs.get(1).copied());
        let bytes = |warps| (a.rows | 1) * (a.cols + warps + 1) * size_of::<T>();
        let (launch, area) = queue.block_for_each(a, bytes);
        // SAFETY: see the top of `stack/device.rs`.
        unsafe {
            queue.launch(kernel!("qr"), launch, (a, r, q.unwrap_or_default(), area, verdicts))
        }
    }
}
