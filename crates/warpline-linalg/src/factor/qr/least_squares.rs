//! Least squares. A tall problem is first reduced to a square one by QR. The singular values then
//! give its rank: at full rank it is solved by substitution, and otherwise by the whole SVD.

use std::sync::Arc;

use faer::MatMut;
use faer::reborrow::{Reborrow, ReborrowMut};
use warpline::Runtime;

use super::{Keep, Tree};
use crate::error::check_shape;
use crate::kernels::cpu::{View, column_mut, gemm, output, subtract_product};
use crate::norms::{norm2, underflows_in};
use crate::spectral::{cpu, rank, refuse};
use crate::stack::batch::{Batched, OnCpu, Stacks, verdict};
use crate::stack::copy::{self, Part};
use crate::stack::plan::Plan;
use crate::stack::tiles;
use crate::tiling::Job;
use crate::{
    Dense, DenseRef, Error, Layout, Matrix, Real, Result, Scalar, Stack, Triangle, c64,
    gemm as multiply, memory, solve_triangular,
};

/// The `X` that minimises `‖A X − B‖`, and of all those the one of least norm.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct LeastSquares<T: Scalar> {
    /// Row-major.
    pub x: Dense<T>,
    /// The [`rank`] of `A`.
    pub rank: usize,
    /// Those of `A`, descending.
    pub singular_values: Vec<T::Real>,
    /// The norm of each column of `A X − B`.
    pub residuals: Vec<T::Real>,
}

/// Solves a least squares problem of any shape and [`rank`], for which `rcond` is the limit. A tall
/// `a` is read once, and may have far more rows than a device holds.
///
/// [`Error::NotFinite`] is about `b` if [`DenseRef::check_finite`] fails on that, and about `a` otherwise.
///
/// ```
/// use warpline_linalg::{DenseRef, Layout::RowMajor, lstsq};
///
/// let a = DenseRef::new(&[1.0, 0.0, 1.0, 1.0, 1.0, 2.0], 3, 2, RowMajor)?;
/// let b = DenseRef::new(&[1.0, 3.0, 5.0], 3, 1, RowMajor)?;
/// let line = lstsq::<f64>(&warpline::Runtime::new()?, a, b, None)?;
/// assert!(line.rank == 2 && (line.x[(1, 0)] - 2.0).abs() < 1e-14);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn lstsq<T: Scalar>(
    rt: &Runtime,
    a: DenseRef<'_, T>,
    b: DenseRef<'_, T>,
    rcond: Option<f64>,
) -> Result<LeastSquares<T>> {
    let mut x = Dense::zeros(a.cols, b.cols, Layout::RowMajor)?;
    let mut residuals = Dense::zeros(1, b.cols, Layout::RowMajor)?;
    let mut values = Dense::zeros(1, a.rows.min(a.cols), Layout::RowMajor)?;
    let ranks = rt.scope(|scope| {
        Stack::borrow(scope, a, 1)?.lstsq(
            &Stack::borrow(scope, b, 1)?,
            rcond,
            &Stack::borrow_mut(scope, x.view_mut(), 1)?,
            &Stack::borrow_mut(scope, residuals.view_mut(), 1)?,
            &Stack::borrow_mut(scope, values.view_mut(), 1)?,
        )
    })?;
    Ok(LeastSquares {
        x,
        rank: ranks[0],
        singular_values: values.values,
        residuals: residuals.values,
    })
}

/// Checks, before they are read, that matrices of these shapes make a least squares problem and that
/// the machine's memory holds them.
pub fn plan_lstsq<T: Scalar>(a: (usize, usize), b: (usize, usize)) -> Result<()> {
    check_shape("the right-hand side", b, (a.0, b.1))?;
    Ok(memory::check_matrices::<T>(&[a, b, (a.1, b.1)])?)
}

impl<T: Scalar> Stack<'_, T> {
    /// [`lstsq`] for each pair of matrices. The residuals and the singular values are single rows.
    /// Returns the ranks.
    #[inline(never)]
    pub fn lstsq(
        &self,
        b: &Stack<'_, T>,
        rcond: Option<f64>,
        x: &Stack<'_, T>,
        residuals: &Stack<'_, T::Real>,
        values: &Stack<'_, T::Real>,
    ) -> Result<Vec<usize>> {
        let ((m, n), k) = (self.shape(), b.shape().1);
        self.check("the right-hand side", b, (m, k))?;
        self.check("the solution", x, (n, k))?;
        self.check("the residuals", residuals, (1, k))?;
        self.check("the singular values", values, (1, m.min(n)))?;
        let stacks = Stacks::of(&[self, b], &[x], &[residuals, values]);
        let plan = Plan::new(&stacks, m as f64 * n as f64 * (6 * m.min(n) + k) as f64);
        // Substitution loses nothing to the units of the columns, so one matrix always gets it.
        if plan.is_batched && self.count > 1 || self.bytes() == 0 {
            let verdicts = plan.on_cpu().run(Arc::new(BySvd { rcond }), &stacks)?;
            self.each(&mut |index| match verdicts[index] {
                verdict::DONE => Ok(()),
                found => {
                    b.get(index)?.check_finite().and(refuse(found, &self.get(index)?, Part::All))
                }
            })?;
        } else {
            self.each(&mut |index| solve_alone(&stacks.slice(index..index + 1)?, rcond))?;
        }
        let (values, side) = (values.region.to_vec()?, m.min(n));
        Ok((0..self.count)
            .map(|index| rank(&values[index * side..][..side], (m, n), rcond))
            .collect())
    }
}

fn solve_alone<T: Scalar>(one: &Stacks<'_, T>, rcond: Option<f64>) -> Result<()> {
    let ([a, b], [x], [residuals, values]) = (&one.inputs[..], &one.outputs[..], &one.reals[..])
    else {
        unreachable!("these are the operands of `lstsq`")
    };
    let (rt, (m, n), k) = (a.runtime(), a.shape(), b.shape().1);
    let (mut a, mut b, mut norms) = (a.clone(), b.clone(), vec![0.0; k]);
    let mut tiling = a.tiling(Job::product::<T>(n, k, m.min(n)));
    if m >= n {
        let (mut tree, root) = Tree::new(&a, Some(&b), Keep::Nothing)?;
        let home = tree.blocking.tiling.place;
        (a, b) = (Stack::temporary(rt, (n, n), home)?, Stack::temporary(rt, (n, k), home)?);
        tree.store(&root, 0, &a)?;
        tree.store(&root, n, &b)?;
        tree.check()?;
        (norms, tiling) = (tree.residuals.to_vec()?, a.tiling(Job::product::<T>(n, k, n)));
    } else {
        b.check_finite()?;
    }
    let find_rank = || Ok::<_, Error>(rank(&values.region.to_vec()?, (m, n), rcond));
    let solution = Matrix::zeros(rt, n, k, tiling)?;
    if m >= n && a.svd(values, None).and_then(|()| find_rank())? == n {
        tiles::load(Some(&b), &solution)?;
        solve_triangular(Triangle::Upper, T::from_f64(1.0), &a.tiled(tiling)?, &solution)?;
    } else {
        let temporary = |shape| Stack::temporary(rt, shape, a.home);
        let side = m.min(n);
        let (u, v, y) =
            (temporary((side, side))?, temporary((n, side))?.t(), temporary((side, k))?);
        a.svd(values, Some((&u, &v)))?;
        u.adjoint().matmul_alone(&b, &y)?;
        let (kept, values) = (find_rank()?, values.region.to_vec()?);
        rt.host(y.region.update(), |y| divide(output(y, false), &values[..kept], &mut norms))?;
        let [one, zero] = [1.0, 0.0].map(T::from_f64);
        multiply(one, &v.adjoint().tiled(tiling)?, &y.tiled(tiling)?, zero, &solution)?;
    }
    match copy::largest(rt, &x.store(&solution, false)?)? {
        f64::INFINITY => return Err(Error::Overflow),
        size if size > 0.0 && underflows_in::<T>(size) => {
            return Err(Error::Underflow { what: "the solution" });
        }
        _ => {}
    }
    Ok(rt.host(residuals.region.write(), |mut to| {
        let pairs = to.columns_mut().flatten().zip(norms);
        pairs.for_each(|(to, norm)| *to = Scalar::from_f64(norm));
    })?)
}

/// Divides the rows of `y` by the singular values that count. The other rows join the norms of the
/// residuals, and become zeros.
fn divide<T: Scalar>(mut y: MatMut<'_, T>, values: &[T::Real], norms: &mut [f64]) {
    for (col, norm) in norms.iter_mut().enumerate() {
        let (kept, rest) = column_mut(y.rb_mut(), col).split_at_mut(values.len());
        kept.iter_mut()
            .zip(values)
            .for_each(|(y, value)| *y = T::from_c64(y.to_c64() / value.to_f64()));
        *norm = norm.hypot(norm2(rest));
        rest.fill(T::zeroed());
    }
}

/// Only for the CPU, where all cores do sooner than cuSOLVER one matrix at a time.
struct BySvd {
    rcond: Option<f64>,
}

impl<T: Scalar> Batched<T> for BySvd {
    fn name(&self) -> &'static str {
        "gelsd"
    }

    fn on_cpu(&self, mut each: OnCpu<'_, T>) -> i32 {
        let (a, b, x) = (each.inputs[0], each.inputs[1], each.outputs.remove(0));
        let ((m, n), k) = (a.values.shape(), x.ncols());
        let side = m.min(n);
        let shapes = [(m, side), (side, n), (side, k), (m, k), (n, k)];
        let mut memory = shapes.map(|(rows, cols)| vec![T::zeroed(); rows * cols]);
        let mut matrices = memory
            .iter_mut()
            .zip(shapes)
            .map(|(values, (rows, cols))| MatMut::from_column_major_slice_mut(values, rows, cols));
        let [mut u, mut vt, mut y, mut rest, mut solution] =
            std::array::from_fn(|_| matrices.next().expect("there are five"));
        let found = cpu::svd(a, each.reals[1].rb_mut(), Some((u.rb_mut(), vt.rb_mut())));
        if found != verdict::DONE
            || copy::on_cpu(b, Part::All, rest.rb_mut()).largest == f64::INFINITY
        {
            return found.max(verdict::NOT_FINITE);
        }
        let values = Vec::from_iter((0..side).map(|at| each.reals[1][(0, at)]));
        let (view, mut norms) = (View::of, vec![0.0; k]);
        gemm(c64::ONE, view(u.rb()).adjoint(), b, c64::ZERO, y.rb_mut());
        subtract_product(view(u.rb()), View::of(y.rb()), rest.rb_mut());
        divide(y.rb_mut(), &values[..rank(&values, (m, n), self.rcond)], &mut norms);
        for (col, norm) in norms.into_iter().enumerate() {
            each.reals[0][(0, col)] =
                Scalar::from_f64(norm.hypot(norm2(column_mut(rest.rb_mut(), col))));
        }
        gemm(c64::ONE, view(vt.rb()).adjoint(), View::of(y.rb()), c64::ZERO, solution.rb_mut());
        match copy::on_cpu(View::of(solution.rb()), Part::All, x).largest {
            f64::INFINITY => verdict::OVERFLOW,
            _ => verdict::DONE,
        }
    }
}
