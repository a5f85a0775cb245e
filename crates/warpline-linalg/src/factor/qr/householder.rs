//! Householder reflectors on one core, stored as LAPACK and cuSOLVER store them.
//!
//! A reflector is `I - tau v vᴴ`. Its `v` lies below the diagonal, and starts with a one that is not
//! stored. `Q` is the product of the reflectors, from the first to the last.

use faer::reborrow::{Reborrow, ReborrowMut};
use faer::{MatMut, MatRef};

use crate::kernels::cpu::{
    self, View, column, column_mut, gemm, largest, subtract_product, vector,
};
use crate::norms::{norm2, scale_for};
use crate::scalar::Arithmetic;
use crate::simd::vectorised;
use crate::{Scalar, c64};

/// The most columns that are factored, or updated, one reflector at a time.
const NARROW: usize = 8;
/// The most products that are added in their own type. Long sums in `f32` would blur the rank.
const MAX_TERMS: usize = 512;
/// The most reflectors that are applied as one product.
const BLOCK: usize = 48;

/// Factors a column-major matrix. `taus` has one value for each element of its diagonal.
#[inline(never)]
pub fn factor<T: Scalar>(mut a: MatMut<'_, T>, taus: &mut [T]) {
    if taus.len() > NARROW {
        let half = (taus.len() / 2).next_multiple_of(NARROW).min(BLOCK);
        let ((mut left, mut right), (first, second)) =
            (a.split_at_col_mut(half), taus.split_at_mut(half));
        factor(left.rb_mut(), first);
        apply(left.rb(), first, true, right.rb_mut());
        return factor(right.split_at_row_mut(half).1, second);
    }
    for (k, tau) in taus.iter_mut().enumerate() {
        let (mut left, right) = a.rb_mut().split_at_row_mut(k).1.split_at_col_mut(k + 1);
        let v = column_mut(left.rb_mut(), k);
        *tau = vectorised(
            #[inline(always)]
            || make_reflector(v),
        );
        reflect(&v[1..], tau.conjugate(), right);
    }
}

/// Replaces `x` by its real image and the reflector's vector, and returns `tau`.
#[inline(always)]
fn make_reflector<T: Scalar>(x: &mut [T]) -> T {
    let scale = scale_for(largest(x));
    let (first, rest) = x.split_first_mut().expect("it starts on the diagonal");
    rest.iter_mut().for_each(|value| *value = value.times(scale));
    let (alpha, below) = (first.to_c64() * scale, norm2(rest));
    if below == 0.0 && alpha.im == 0.0 {
        return T::zeroed();
    }
    let beta = -(alpha.norm_sqr() + below * below).sqrt().copysign(alpha.re);
    let factor = T::from_c64((alpha - beta).inv());
    rest.iter_mut().for_each(|value| *value = *value * factor);
    *first = T::from_f64(beta / scale);
    T::from_c64(1.0 - alpha / beta)
}

fn reflect<T: Scalar>(v: &[T], tau: T, mut c: MatMut<'_, T>) {
    vectorised(
        #[inline(always)]
        || {
            for col in 0..c.ncols() {
                let (first, rest) = column_mut(c.rb_mut(), col).split_at_mut(1);
                let mut sum = first[0].to_c64();
                for (v, rest) in v.chunks(MAX_TERMS).zip(rest.chunks(MAX_TERMS)) {
                    sum += vector::dot(v, rest).to_c64();
                }
                let factor = tau * T::from_c64(sum);
                first[0] = first[0] - factor;
                vector::subtract(factor, v, rest);
            }
        },
    );
}

/// `c = Q c`, or `Qᴴ c`, for column-major matrices.
#[inline(never)]
pub fn apply<T: Scalar>(v: MatRef<'_, T>, taus: &[T], adjoint: bool, mut c: MatMut<'_, T>) {
    let (rows, each) = (c.nrows(), if c.ncols() < NARROW { 1 } else { BLOCK });
    let blocks = taus.len().div_ceil(each);
    for block in (0..blocks).map(|step| if adjoint { step } else { blocks - 1 - step }) {
        let (top, taus) = (block * each, &taus[block * each..taus.len().min((block + 1) * each)]);
        let (v, c) = (
            v.submatrix(top, top, rows - top, taus.len()),
            c.rb_mut().subrows_mut(top, rows - top),
        );
        match taus {
            [tau] => reflect(&column(v, 0)[1..], tau.conjugate_if(adjoint), c),
            _ => apply_block(v, taus, adjoint, c),
        }
    }
}

/// The product of the reflectors is `I - V T Vᴴ` for a triangular `T`, as Schreiber and Van Loan show.
fn apply_block<T: Scalar>(v: MatRef<'_, T>, taus: &[T], adjoint: bool, mut c: MatMut<'_, T>) {
    let (k, cols) = (taus.len(), c.ncols());
    let mut memory = vec![T::zeroed(); k * (3 * k + 2 * cols)];
    let memory = MatMut::from_column_major_slice_mut(&mut memory, k, 3 * k + 2 * cols);
    let ((mut head, rest), tail) = (memory.split_at_col_mut(k), View::of(v.split_at_row(k).1));
    let ((mut gram, rest), (one, zero)) = (rest.split_at_col_mut(k), (c64::ONE, c64::ZERO));
    let (mut t, rest) = rest.split_at_col_mut(k);
    let (mut projected, mut weights) = rest.split_at_col_mut(cols);

    cpu::copy(View::of(v.subrows(0, k)), head.rb_mut());
    for col in 0..k {
        column_mut(head.rb_mut(), col)[..col].fill(T::zeroed());
        head[(col, col)] = T::from_f64(1.0);
    }
    let head = View::of(head.rb());
    let project = |above, below, mut to: MatMut<'_, T>| {
        gemm(one, head.adjoint(), above, zero, to.rb_mut());
        gemm(one, tail.adjoint(), below, one, to);
    };
    project(head, tail, gram.rb_mut());
    for (col, &tau) in taus.iter().enumerate() {
        let (before, own) = t.rb_mut().split_at_col_mut(col);
        let own = column_mut(own, 0);
        for earlier in 0..col {
            vector::subtract(
                tau * gram[(earlier, col)],
                &column(before.rb(), earlier)[..=earlier],
                own,
            );
        }
        own[col] = tau;
    }

    let (above, below) = c.rb().split_at_row(k);
    project(View::of(above), View::of(below), projected.rb_mut());
    let t = if adjoint { View::of(t.rb()).adjoint() } else { View::of(t.rb()) };
    gemm(one, t, View::of(projected.rb()), zero, weights.rb_mut());
    let (above, below) = c.rb_mut().split_at_row_mut(k);
    subtract_product(head, View::of(weights.rb()), above);
    subtract_product(tail, View::of(weights.rb()), below);
}
