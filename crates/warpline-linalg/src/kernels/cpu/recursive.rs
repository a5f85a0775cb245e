//! Triangular operations that halve their triangle until it is small. Nearly all of their work is
//! then in products.

use faer::reborrow::{Reborrow, ReborrowMut};
use faer::{MatMut, MatRef};

use super::{View, gemm, subtract_product};
use crate::Scalar;
use crate::kernels::operation::Triangular;
use crate::scalar::Arithmetic;

/// The largest triangle that plain loops take.
const SMALL: usize = 8;

/// A diagonal block of a triangle, and the rows of the other operand that go with it.
type Half<'a, 'b, T> = (View<'a, T>, MatMut<'b, T>);

/// The half that a substitution solves first, the block that takes it to the other, and the other.
fn halves<'a, 'b, T: Scalar>(
    lower: bool,
    a: View<'a, T>,
    b: MatMut<'b, T>,
) -> (Half<'a, 'b, T>, View<'a, T>, Half<'a, 'b, T>) {
    let top = (b.nrows() / 2).next_multiple_of(SMALL);
    let (rest, (above, below)) = (b.nrows() - top, b.split_at_row_mut(top));
    let (above, below) =
        ((a.block((0, 0), (top, top)), above), (a.block((top, top), (rest, rest)), below));
    match lower {
        true => (above, a.block((top, 0), (rest, top)), below),
        false => (below, a.block((0, top), (top, rest)), above),
    }
}

/// A small triangle as a lower one, and the index in `a` of each of its rows.
fn small_lower<T: Scalar>(lower: bool, a: View<'_, T>) -> ([[T; SMALL]; SMALL], [usize; SMALL]) {
    let n = a.values.nrows();
    let order = std::array::from_fn(|step| if lower { step } else { n.saturating_sub(step + 1) });
    let mut rows = [[T::zeroed(); SMALL]; SMALL];
    for (i, k) in (0..n).flat_map(|i| (0..=i).map(move |k| (i, k))) {
        rows[i][k] = a.at(order[i], order[k]);
    }
    (rows, order)
}

pub(super) fn trsm<T: Scalar>(shape: Triangular, a: View<'_, T>, mut b: MatMut<'_, T>) {
    if b.nrows() > SMALL {
        let ((first, mut solved), between, (second, mut rest)) = halves(shape.lower, a, b);
        trsm(shape, first, solved.rb_mut());
        subtract_product(between, View::of(solved.rb()), rest.rb_mut());
        return trsm(shape, second, rest);
    }
    let (rows, order) = small_lower(shape.lower, a);
    let scales: [T; SMALL] = std::array::from_fn(|i| rows[i][i].reciprocal());
    for col in 0..b.ncols() {
        let mut x = [T::zeroed(); SMALL];
        for i in 0..b.nrows() {
            let rest = (0..i).fold(b[(order[i], col)], |rest, k| rest - rows[i][k] * x[k]);
            x[i] = if shape.unit { rest } else { rest * scales[i] };
            b[(order[i], col)] = x[i];
        }
    }
}

pub(super) fn trmm<T: Scalar>(lower: bool, a: View<'_, T>, mut b: MatMut<'_, T>) {
    if b.nrows() > SMALL {
        let ((first, source), between, (second, mut target)) = halves(lower, a, b);
        trmm(lower, second, target.rb_mut());
        gemm(1.0.into(), between, View::of(source.rb()), 1.0.into(), target);
        return trmm(lower, first, source);
    }
    let (rows, order) = small_lower(lower, a);
    for col in 0..b.ncols() {
        for i in (0..b.nrows()).rev() {
            let term = |k: usize| rows[i][k] * b[(order[k], col)];
            b[(order[i], col)] = (0..i).fold(term(i), |sum, k| sum + term(k));
        }
    }
}

pub(super) fn herk<T: Scalar>(a: MatRef<'_, T>, mut c: MatMut<'_, T>) {
    let n = c.nrows();
    if n > 2 * SMALL {
        let ((top, bottom), (first, _, between, second)) =
            (a.split_at_row(n / 2), c.split_at_mut(n / 2, n / 2));
        herk(top, first);
        subtract_product(View::of(bottom), View::of(top).adjoint(), between);
        return herk(bottom, second);
    }
    let mut square = [T::zeroed(); 4 * SMALL * SMALL];
    let mut square = MatMut::from_column_major_slice_mut(&mut square[..n * n], n, n);
    subtract_product(View::of(a), View::of(a).adjoint(), square.rb_mut());
    for at in (0..n).flat_map(|col| (col..n).map(move |row| (row, col))) {
        c[at] = c[at] + square[at];
    }
}

pub(super) fn potrf<T: Scalar>(mut a: MatMut<'_, T>) -> Result<(), usize> {
    match a.nrows() {
        0 => {}
        1 if a[(0, 0)].real() > 0.0 => a[(0, 0)] = T::from_f64(a[(0, 0)].real().sqrt()),
        1 => return Err(0),
        n => {
            let (mut first, _, mut between, mut second) = a.split_at_mut(n / 2, n / 2);
            potrf(first.rb_mut())?;
            let conjugate = View::of(first.rb()).adjoint().t();
            trsm(Triangular::LOWER, conjugate, between.rb_mut().transpose_mut());
            herk(between.rb(), second.rb_mut());
            potrf(second).map_err(|col| n / 2 + col)?;
        }
    }
    Ok(())
}
