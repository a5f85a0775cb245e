//! The singular value decomposition.

use std::sync::Arc;

use warpline::{Place, Runtime};

use super::gpu::{self, Method};
use super::{cpu, refuse};
use crate::factor::qr::{Keep, Tree};
use crate::kernels::cuda::BodyResult;
use crate::norms::is_f32;
use crate::stack::batch::{Batched, OnCpu, OnGpu, Stacks, verdict};
use crate::stack::copy::Part;
use crate::stack::device::Queue;
use crate::stack::plan::Plan;
use crate::{Dense, DenseRef, Error, Layout, Real, Result, Scalar, Stack};

/// The longest side that cuSOLVER's batched Jacobi method takes.
const MAX_JACOBI: usize = 32;
/// From this ratio of its sides on, a large matrix is reduced by QR first.
const TALL: f64 = 1.5;

/// The thin decomposition `A = U diag(values) Vᴴ`. Both matrices are row-major.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Svd<T: Scalar> {
    /// Descending.
    pub values: Vec<T::Real>,
    /// Orthonormal columns.
    pub u: Dense<T>,
    /// `Vᴴ`, with orthonormal rows.
    pub vt: Dense<T>,
}

/// Decomposes a matrix of any shape. Its longer side may be far more than a device holds.
///
/// ```
/// use warpline_linalg::{DenseRef, Layout, svd};
///
/// let a = DenseRef::new(&[0.0, 2.0, -4.0, 0.0], 2, 2, Layout::RowMajor)?;
/// assert_eq!(svd(&warpline::Runtime::new()?, a)?.values, [4.0, 2.0]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn svd<T: Scalar>(rt: &Runtime, a: DenseRef<'_, T>) -> Result<Svd<T>> {
    let side = a.rows.min(a.cols);
    let mut u = Dense::zeros(a.rows, side, Layout::RowMajor)?;
    let mut vt = Dense::zeros(side, a.cols, Layout::RowMajor)?;
    Ok(Svd { values: decompose(rt, a, vec![&mut u, &mut vt])?, u, vt })
}

/// The values of [`svd`] alone.
pub fn svdvals<T: Scalar>(rt: &Runtime, a: DenseRef<'_, T>) -> Result<Vec<T::Real>> {
    decompose(rt, a, Vec::new())
}

/// How many of the singular values of a matrix of this shape exceed `rcond` times the largest. The
/// default is NumPy's, ε times the longer side. In `f32` that would drop real values of a long matrix, so
/// there it is at most ε times the sum of 32, the shorter side and the root of the longer.
///
/// ```
/// assert_eq!(warpline_linalg::rank(&[3.0, 1.0, 1e-17], (5, 3), None), 2);
/// assert_eq!(warpline_linalg::rank(&[1f32, 0.01], (1 << 20, 2), None), 2);
/// ```
pub fn rank<R: Real>(singular_values: &[R], shape: (usize, usize), rcond: Option<f64>) -> usize {
    let (short, long) = (shape.0.min(shape.1) as f64, shape.0.max(shape.1) as f64);
    let roundings = if is_f32::<R>() { long.min(short + 32.0 + long.sqrt()) } else { long };
    let rcond = rcond.unwrap_or(R::EPSILON * roundings).max(0.0);
    singular_values.partition_point(|value| value.to_f64() > rcond * singular_values[0].to_f64())
}

fn decompose<T: Scalar>(
    rt: &Runtime,
    a: DenseRef<'_, T>,
    vectors: Vec<&mut Dense<T>>,
) -> Result<Vec<T::Real>> {
    let mut values = Dense::zeros(1, a.rows.min(a.cols), Layout::RowMajor)?;
    rt.scope(|scope| {
        let vectors = vectors.into_iter().map(|to| Stack::borrow_mut(scope, to.view_mut(), 1));
        let vectors = vectors.collect::<Result<Vec<_>>>()?;
        let values = Stack::borrow_mut(scope, values.view_mut(), 1)?;
        Stack::borrow(scope, a, 1)?.svd(&values, vectors.first().zip(vectors.last()))
    })?;
    Ok(values.values)
}

impl<T: Scalar> Stack<'_, T> {
    /// [`svd`] for each matrix, whose values are a single row. The vectors are `U` and `Vᴴ`: the thin
    /// ones, or the full ones if they are both square.
    #[inline(never)]
    pub fn svd(
        &self,
        values: &Stack<'_, T::Real>,
        vectors: Option<(&Stack<'_, T>, &Stack<'_, T>)>,
    ) -> Result<()> {
        let ((m, n), mut outputs) = (self.shape(), Vec::new());
        self.check("the singular values", values, (1, m.min(n)))?;
        if let Some((u, vt)) = vectors {
            let is_full = u.shape().1 == m && vt.shape().0 == n;
            self.check("U", u, (m, if is_full { m } else { m.min(n) }))?;
            self.check("Vᴴ", vt, (if is_full { n } else { m.min(n) }, n))?;
            outputs = if m >= n { vec![u.clone(), vt.clone()] } else { vec![vt.t(), u.t()] };
        }
        let tall = if m >= n { self.clone() } else { self.t() };
        let stacks = Stacks { inputs: vec![tall], outputs, reals: vec![values.clone()] };
        let plan = plan(&stacks);
        // cuSOLVER would take larger matrices one by one, which all cores do sooner.
        let verdicts = match m.max(n) {
            _ if self.bytes() == 0 => plan.on_cpu().run(Arc::new(Method::QrIterations), &stacks)?,
            ..=MAX_JACOBI => plan.run(Arc::new(Method::Jacobi), &stacks)?,
            _ if plan.is_batched && self.count > 2 => {
                plan.on_cpu().run(Arc::new(Method::QrIterations), &stacks)?
            }
            _ => vec![verdict::DOUBTFUL; self.count],
        };
        self.each(&mut |index| match verdicts[index] {
            verdict::DONE => Ok(()),
            _ => match decompose_alone(&stacks.slice(index..index + 1)?) {
                Err(Error::NotFinite { row, col, value }) if m < n => {
                    Err(Error::NotFinite { row: col, col: row, value })
                }
                other => other,
            },
        })
    }
}

fn plan<T: Scalar>(stacks: &Stacks<'_, T>) -> Plan {
    let (m, n) = stacks.inputs[0].shape();
    let depth = stacks.outputs.first().map_or(2 * n, |u| 4 * n + u.shape().1);
    Plan::new(stacks, m as f64 * n as f64 * depth as f64)
}

/// For one matrix that is not wide.
fn decompose_alone<T: Scalar>(one: &Stacks<'_, T>) -> Result<()> {
    let (a, u) = (&one.inputs[0], one.outputs.first());
    let (rt, (m, n)) = (a.runtime(), a.shape());
    if (m as f64) < TALL * n as f64 {
        let plan = plan(one).within_memory(one, 8.0)?;
        let run = |method| plan.run(Arc::new(method), one).map(|verdicts| verdicts[0]);
        let is_polar = n > MAX_JACOBI && plan.tiling.place != Place::Cpu;
        return match if is_polar { run(Method::Polar)? } else { verdict::NO_CONVERGENCE } {
            verdict::NO_CONVERGENCE => refuse(run(Method::QrIterations)?, a, Part::All),
            found => refuse(found, a, Part::All),
        };
    }
    let is_full = u.is_some_and(|u| u.shape().1 > n);
    let keep = u.map_or(Keep::Nothing, |_| if is_full { Keep::Complete } else { Keep::Thin });
    let (mut tree, root) = Tree::new(a, None, keep)?;
    let (r, of_r) = (
        Stack::temporary(rt, (n, n), tree.blocking.tiling.place)?,
        Stack::temporary(rt, (n, n), tree.blocking.tiling.place)?,
    );
    tree.store(&root, 0, &r)?;
    tree.check()?;
    r.svd(&one.reals[0], one.outputs.get(1).map(|vt| (&of_r, vt)))?;
    u.map(|u| tree.multiply(&root, Some(&of_r), u)).transpose()?;
    tree.check()
}

/// The matrices are not wide. The outputs are `U` and `Vᴴ`, or none. A core has only one method.
impl<T: Scalar> Batched<T> for Method {
    fn name(&self) -> &'static str {
        "gesvd"
    }

    fn on_cpu(&self, mut each: OnCpu<'_, T>) -> i32 {
        let vt = each.outputs.pop();
        cpu::svd(each.inputs[0], each.reals.remove(0), each.outputs.pop().zip(vt))
    }

    fn on_gpu(&self, queue: &mut Queue<'_, '_, T>, chunk: &OnGpu, verdicts: u64) -> BodyResult {
        gpu::svd(queue, *self, chunk, verdicts)
    }
}
