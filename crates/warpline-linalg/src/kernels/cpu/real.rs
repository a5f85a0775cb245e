//! The real types, by faer unless their operands are large and can be packed.

use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::cholesky::llt::factor::{LltError, cholesky_in_place, cholesky_in_place_scratch};
use faer::linalg::matmul::triangular::BlockStructure::{
    Rectangular, StrictTriangularUpper, TriangularLower,
};
use faer::linalg::matmul::{matmul, triangular};
use faer::linalg::triangular_solve::{
    solve_lower_triangular_in_place, solve_unit_lower_triangular_in_place,
    solve_unit_upper_triangular_in_place, solve_upper_triangular_in_place,
};
use faer::reborrow::{Reborrow, ReborrowMut};
use faer::{Accum, MatMut, MatRef, Par};

use super::transpose::with_column_major;
use super::{CpuKernels, View, column_mut, gemv, recursive};
use crate::c64;
use crate::kernels::operation::Triangular;

/// faer's Cholesky uses up to this many diagonals above the main one as scratch.
const CLOBBERED_DIAGONALS: usize = 64;
/// faer multiplies a taller matrix a few percent faster in bands of this many rows.
const MAX_HEIGHT: usize = 1536;

/// faer maps a thread's scratch at its first product that is not tiny. Knowing when keeps the account
/// of address space right.
pub(super) fn map_scratch() {
    const SIDE: usize = 24;
    let (factor, mut product) = ([0.0f64; SIDE * SIDE], [0.0; SIDE * SIDE]);
    let factor = MatRef::from_column_major_slice(&factor, SIDE, SIDE);
    let product = MatMut::from_column_major_slice_mut(&mut product, SIDE, SIDE);
    matmul(product, Accum::Replace, factor, factor, 1.0, Par::Seq);
}

/// `c += a b`, for a symmetric `a` of which only the lower triangle is read.
pub(in crate::kernels) fn symm(a: MatRef<'_, f64>, b: MatRef<'_, f64>, mut c: MatMut<'_, f64>) {
    for (a, half) in [(a, TriangularLower), (a.transpose(), StrictTriangularUpper)] {
        triangular::matmul(
            c.rb_mut(),
            Rectangular,
            Accum::Add,
            a,
            half,
            b,
            Rectangular,
            1.0,
            Par::Seq,
        );
    }
}

/// The operations that may have a faster way than faer's. Each says whether it has done the work.
trait Packed: Sized {
    fn gemm(
        _alpha: f64,
        _factors: Factors<'_, Self>,
        _accumulate: bool,
        _c: MatMut<'_, Self>,
    ) -> bool {
        false
    }

    fn syrk(_a: MatRef<'_, Self>, _c: MatMut<'_, Self>) -> bool {
        false
    }

    fn solve_lower(_a: MatRef<'_, Self>, _unit: bool, _b: MatMut<'_, Self>) -> bool {
        false
    }
}

type Factors<'a, T> = (MatRef<'a, T>, MatRef<'a, T>);

impl Packed for f32 {}

#[cfg(not(target_arch = "x86_64"))]
impl Packed for f64 {}

#[cfg(target_arch = "x86_64")]
impl Packed for f64 {
    fn gemm(
        alpha: f64,
        (a, b): Factors<'_, Self>,
        accumulate: bool,
        mut c: MatMut<'_, Self>,
    ) -> bool {
        let is_worthwhile = super::packed::is_worthwhile(a, b);
        if is_worthwhile {
            if !accumulate {
                c.fill(0.0);
            }
            super::packed::gemm_add(c, |_, _| true, alpha, (a, b));
        }
        is_worthwhile
    }

    fn syrk(a: MatRef<'_, Self>, c: MatMut<'_, Self>) -> bool {
        use super::packed::{gemm_add, is_worthwhile};
        let factors = (a, a.transpose());
        match c.row_stride() {
            _ if !is_worthwhile(factors.0, factors.1) => return false,
            1 => gemm_add(c, |row, col| row >= col, -1.0, factors),
            _ => gemm_add(c.transpose_mut(), |row, col| row <= col, -1.0, factors),
        }
        true
    }

    fn solve_lower(a: MatRef<'_, Self>, unit: bool, b: MatMut<'_, Self>) -> bool {
        let is_worthwhile = super::packed::is_trsm_worthwhile(b.rb().transpose(), a);
        if is_worthwhile {
            super::packed::trsm_right(b.transpose_mut(), a, unit);
        }
        is_worthwhile
    }
}

macro_rules! kernels {
    ($($real:ty),*) => {$(
        impl CpuKernels for $real {
            fn multiply(alpha: c64, factors: [View<'_, Self>; 2], accumulate: bool, mut c: MatMut<'_, Self>) {
                let (alpha, [a, b]) = (alpha.re, factors.map(|factor| factor.values));
                if c.ncols() == 1 || c.nrows() == 1 {
                    let (a, x, mut c) = if c.ncols() == 1 { (a, b, c) } else { (b.transpose(), a.transpose(), c.transpose_mut()) };
                    return gemv::multiply(a, &Vec::from_iter(x.col(0).iter().copied()), &mut |top, sums| {
                        for (row, sum) in (top..).zip(sums) {
                            c[(row, 0)] = (alpha * sum + if accumulate { f64::from(c[(row, 0)]) } else { 0.0 }) as Self;
                        }
                    });
                }
                if !Packed::gemm(alpha, (a, b), accumulate, c.rb_mut()) {
                    let mode = if accumulate { Accum::Add } else { Accum::Replace };
                    with_column_major(b, c.nrows(), |b| for top in (0..c.nrows()).step_by(MAX_HEIGHT) {
                        let height = MAX_HEIGHT.min(c.nrows() - top);
                        matmul(c.rb_mut().subrows_mut(top, height), mode, a.subrows(top, height), b, alpha as Self, Par::Seq);
                    });
                }
            }

            fn herk(a: MatRef<'_, Self>, mut c: MatMut<'_, Self>) {
                if Packed::syrk(a, c.rb_mut()) {
                    return;
                }
                with_column_major(a.transpose(), a.nrows() / 2, |b| {
                    let (half, full) = (TriangularLower, Rectangular);
                    triangular::matmul(c, half, Accum::Add, a, full, b, full, -1.0, Par::Seq);
                });
            }

            fn trsm(shape: Triangular, a: View<'_, Self>, mut b: MatMut<'_, Self>) {
                if shape.lower && Packed::solve_lower(a.values, shape.unit, b.rb_mut()) {
                    return;
                }
                // With a transposed `b`, faer's products have the transpose of `a` on the right.
                let uses = if b.row_stride() == 1 { 0 } else { b.ncols() / 2 };
                with_column_major(a.values.transpose(), uses, |transposed| {
                    let a = transposed.transpose();
                    match (shape.lower, shape.unit) {
                        (true, false) => solve_lower_triangular_in_place(a, b, Par::Seq),
                        (true, true) => solve_unit_lower_triangular_in_place(a, b, Par::Seq),
                        (false, false) => solve_upper_triangular_in_place(a, b, Par::Seq),
                        (false, true) => solve_unit_upper_triangular_in_place(a, b, Par::Seq),
                    }
                });
            }

            fn trmm(lower: bool, a: View<'_, Self>, b: MatMut<'_, Self>) {
                if b.ncols() == 1 && b.row_stride() == 1 {
                    gemv::multiply_triangle(lower, a.values, column_mut(b, 0));
                } else {
                    recursive::trmm(lower, a, b);
                }
            }

            fn potrf(mut a: MatMut<'_, Self>) -> Result<(), usize> {
                let mut scratch = MemBuffer::new(cholesky_in_place_scratch::<Self>(a.nrows(), Par::Seq, Default::default()));
                let band = (0..a.ncols()).flat_map(|j| (j.saturating_sub(CLOBBERED_DIAGONALS)..j).map(move |i| (i, j)));
                let kept: Vec<_> = band.clone().map(|at| a[at]).collect();
                let result = cholesky_in_place(a.rb_mut(), Default::default(), Par::Seq, MemStack::new(&mut scratch), Default::default());
                band.zip(kept).for_each(|(at, value)| a[at] = value);
                result.map(drop).map_err(|LltError::NonPositivePivot { index }| index)
            }
        }
    )*};
}

kernels!(f32, f64);
