//! Tile operations on one core, by faer unless they are large and can be packed.
//!
//! faer is slow to build, so nothing here is generic: its code is made once, in this crate.

use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::cholesky::llt::factor::{LltError, cholesky_in_place, cholesky_in_place_scratch};
use faer::linalg::matmul::triangular::BlockStructure::{
    Rectangular, StrictTriangularUpper, TriangularLower,
};
use faer::linalg::matmul::{matmul, triangular};
use faer::linalg::triangular_solve::{
    solve_lower_triangular_in_place, solve_upper_triangular_in_place,
};
use faer::reborrow::{Reborrow, ReborrowMut};
use faer::{Accum, MatMut, MatRef, Par};
use warpline::{RegionMut, RegionRef};

use super::gemv::{self, Sink};
use super::operation::Op;
use super::transpose::{self, with_column_major};

/// faer's Cholesky uses up to this many diagonals above the main one as scratch.
const CLOBBERED_DIAGONALS: usize = 64;

/// The bodies of [`TileTasks`](super::TileTasks).
#[doc(hidden)]
pub trait CpuKernels: Sized {
    fn copy(a: Op<RegionRef<'_, Self>>, b: RegionMut<'_, Self>);
    fn add(a: Op<RegionRef<'_, Self>>, b: RegionMut<'_, Self>);
    fn gemm(
        alpha: f64,
        a: Op<RegionRef<'_, Self>>,
        b: Op<RegionRef<'_, Self>>,
        beta: f64,
        c: RegionMut<'_, Self>,
    );
    fn gemv(a: MatRef<'_, Self>, x: &[Self], sink: Sink<'_>);
    fn trmv(lower: bool, a: Op<RegionRef<'_, Self>>, x: &mut [Self]);
    fn symm(a: Op<RegionRef<'_, Self>>, b: RegionRef<'_, Self>, c: RegionMut<'_, Self>);
    fn syrk(a: Op<RegionRef<'_, Self>>, c: Op<RegionMut<'_, Self>>);
    fn trsm(lower: bool, alpha: f64, a: Op<RegionRef<'_, Self>>, b: Op<RegionMut<'_, Self>>);
    /// Fails with the first column whose pivot is not positive.
    fn potrf(a: Op<RegionMut<'_, Self>>, diagonal: &mut [Self]) -> Result<(), usize>;
}

fn input<T>((a, transposed): Op<RegionRef<'_, T>>) -> MatRef<'_, T> {
    // SAFETY: the same elements, under the same borrow.
    let a = unsafe { MatRef::from_raw_parts(a.ptr(), a.rows(), a.cols(), 1, a.pitch() as isize) };
    if transposed { a.transpose() } else { a }
}

fn output<T>((mut a, transposed): Op<RegionMut<'_, T>>) -> MatMut<'_, T> {
    warpline::map_scratch_once(map_scratch);
    // SAFETY: the same elements, whose borrow passes to the result.
    let a =
        unsafe { MatMut::from_raw_parts_mut(a.ptr(), a.rows(), a.cols(), 1, a.pitch() as isize) };
    if transposed { a.transpose_mut() } else { a }
}

/// faer maps a thread's scratch at its first product that is not tiny. Knowing when keeps the account
/// of address space right.
fn map_scratch() {
    const SIDE: usize = 24;
    let (factor, mut product) = ([0.0f64; SIDE * SIDE], [0.0; SIDE * SIDE]);
    let factor = MatRef::from_column_major_slice(&factor, SIDE, SIDE);
    let product = MatMut::from_column_major_slice_mut(&mut product, SIDE, SIDE);
    matmul(product, Accum::Replace, factor, factor, 1.0, Par::Seq);
}

/// The operations that may have a faster way than faer's. Each says whether it has done the work.
trait Packed: Sized {
    fn gemm(_alpha: f64, _factors: Factors<'_, Self>, _beta: f64, _c: MatMut<'_, Self>) -> bool {
        false
    }

    fn syrk(_a: MatRef<'_, Self>, _c: MatMut<'_, Self>) -> bool {
        false
    }

    fn solve_lower(_a: MatRef<'_, Self>, _b: MatMut<'_, Self>) -> bool {
        false
    }
}

type Factors<'a, T> = (MatRef<'a, T>, MatRef<'a, T>);

impl Packed for f32 {}

#[cfg(not(target_arch = "x86_64"))]
impl Packed for f64 {}

#[cfg(target_arch = "x86_64")]
impl Packed for f64 {
    /// `c` has been scaled, unless `beta` is 0.
    fn gemm(alpha: f64, (a, b): Factors<'_, Self>, beta: f64, mut c: MatMut<'_, Self>) -> bool {
        let is_worthwhile = super::packed::is_worthwhile(a, b);
        if is_worthwhile {
            if beta == 0.0 {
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

    fn solve_lower(a: MatRef<'_, Self>, b: MatMut<'_, Self>) -> bool {
        let is_worthwhile = super::packed::is_trsm_worthwhile(b.rb().transpose(), a);
        if is_worthwhile {
            super::packed::trsm_right(b.transpose_mut(), a);
        }
        is_worthwhile
    }
}

macro_rules! kernels {
    ($($real:ty),*) => {$(
        impl CpuKernels for $real {
            fn copy(a: Op<RegionRef<'_, Self>>, b: RegionMut<'_, Self>) {
                transpose::copy(input(a), output((b, false)));
            }

            fn add(a: Op<RegionRef<'_, Self>>, b: RegionMut<'_, Self>) {
                let mut b = output((b, false));
                b += input(a);
            }

            fn gemm(alpha: f64, a: Op<RegionRef<'_, Self>>, b: Op<RegionRef<'_, Self>>, beta: f64, mut c: RegionMut<'_, Self>) {
                if beta != 0.0 && beta != 1.0 {
                    c.columns_mut().flatten().for_each(|x| *x *= beta as Self);
                }
                let accumulate = if beta == 0.0 { Accum::Replace } else { Accum::Add };
                let (a, b, mut c) = (input(a), input(b), output((c, false)));
                if c.ncols() == 1 || c.nrows() == 1 {
                    let (a, x, mut c) = if c.ncols() == 1 { (a, b, c) } else { (b.transpose(), a.transpose(), c.transpose_mut()) };
                    return Self::gemv(a, &Vec::from_iter(x.col(0).iter().copied()), &mut |top, sums| {
                        for (row, sum) in (top..).zip(sums) {
                            c[(row, 0)] = (alpha * sum + if beta == 0.0 { 0.0 } else { f64::from(c[(row, 0)]) }) as Self;
                        }
                    });
                }
                if !Packed::gemm(alpha, (a, b), beta, c.rb_mut()) {
                    with_column_major(b, c.nrows(), |b| matmul(c, accumulate, a, b, alpha as Self, Par::Seq));
                }
            }

            fn gemv(a: MatRef<'_, Self>, x: &[Self], sink: Sink<'_>) {
                gemv::multiply(a, x, sink);
            }

            fn trmv(lower: bool, a: Op<RegionRef<'_, Self>>, x: &mut [Self]) {
                gemv::multiply_triangle(lower, input(a), x);
            }

            fn symm(a: Op<RegionRef<'_, Self>>, b: RegionRef<'_, Self>, c: RegionMut<'_, Self>) {
                let (a, b, mut c) = (input(a), input((b, false)), output((c, false)));
                for (a, half) in [(a, TriangularLower), (a.transpose(), StrictTriangularUpper)] {
                    triangular::matmul(c.rb_mut(), Rectangular, Accum::Add, a, half, b, Rectangular, 1.0, Par::Seq);
                }
            }

            fn syrk(a: Op<RegionRef<'_, Self>>, c: Op<RegionMut<'_, Self>>) {
                let (a, mut c) = (input(a), output(c));
                if Packed::syrk(a, c.rb_mut()) {
                    return;
                }
                with_column_major(a.transpose(), a.nrows() / 2, |b| {
                    let (half, full) = (TriangularLower, Rectangular);
                    triangular::matmul(c, half, Accum::Add, a, full, b, full, -1.0, Par::Seq);
                });
            }

            fn trsm(lower: bool, alpha: f64, a: Op<RegionRef<'_, Self>>, mut b: Op<RegionMut<'_, Self>>) {
                if alpha != 1.0 {
                    b.0.columns_mut().flatten().for_each(|x| *x *= alpha as Self);
                }
                // With a transposed `b`, faer's products have the transpose of `a` on the right.
                let uses = if b.1 { b.0.rows() / 2 } else { 0 };
                let (a, mut b) = (input(a), output(b));
                if lower && Packed::solve_lower(a, b.rb_mut()) {
                    return;
                }
                with_column_major(a.transpose(), uses, |transposed| {
                    if lower {
                        solve_lower_triangular_in_place(transposed.transpose(), b, Par::Seq);
                    } else {
                        solve_upper_triangular_in_place(transposed.transpose(), b, Par::Seq);
                    }
                });
            }

            fn potrf(a: Op<RegionMut<'_, Self>>, diagonal: &mut [Self]) -> Result<(), usize> {
                let mut a = output(a);
                let mut scratch = MemBuffer::new(cholesky_in_place_scratch::<Self>(a.nrows(), Par::Seq, Default::default()));
                let band = (0..a.ncols()).flat_map(|j| (j.saturating_sub(CLOBBERED_DIAGONALS)..j).map(move |i| (i, j)));
                let kept: Vec<_> = band.clone().map(|at| a[at]).collect();
                let result = cholesky_in_place(a.rb_mut(), Default::default(), Par::Seq, MemStack::new(&mut scratch), Default::default());
                band.zip(kept).for_each(|(at, value)| a[at] = value);
                result.map_err(|LltError::NonPositivePivot { index }| index)?;
                diagonal.iter_mut().enumerate().for_each(|(i, x)| *x = a.rb()[(i, i)]);
                Ok(())
            }
        }
    )*};
}

kernels!(f32, f64);
