//! The microkernel: the product of two packed panels, accumulated in registers.

use std::arch::asm;

use faer::MatMut;

use crate::simd::prefetch;

pub(super) const ROWS: usize = 24;
pub(super) const COLS: usize = 8;
/// The elements of a cache line.
pub(super) const LINE: usize = 8;

pub(super) fn is_available() -> bool {
    is_x86_feature_detected!("avx512f")
}

/// Makes the instructions for each column of a block, from its number and its three registers.
macro_rules! for_each_column {
    ($step:ident) => {
        concat!(
            $step!(0, 0, 1, 2),
            $step!(1, 3, 4, 5),
            $step!(2, 6, 7, 8),
            $step!(3, 9, 10, 11),
            $step!(4, 12, 13, 14),
            $step!(5, 15, 16, 17),
            $step!(6, 18, 19, 20),
            $step!(7, 21, 22, 23),
        )
    };
}

macro_rules! clear {
    ($col:tt, $($sum:tt),*) => { concat!($("vpxorq zmm", $sum, ", zmm", $sum, ", zmm", $sum, "\n"),*) };
}

macro_rules! accumulate {
    ($col:tt, $x:tt, $y:tt, $z:tt) => {
        concat!(
            "vbroadcastsd zmm27, qword ptr [rsi + 8 * ",
            $col,
            "]\n",
            "vfmadd231pd zmm",
            $x,
            ", zmm24, zmm27\n",
            "vfmadd231pd zmm",
            $y,
            ", zmm25, zmm27\n",
            "vfmadd231pd zmm",
            $z,
            ", zmm26, zmm27\n",
        )
    };
}

macro_rules! store {
    ($col:tt, $x:tt, $y:tt, $z:tt) => {
        concat!(store!($x, 0), store!($y, 64), store!($z, 128), "add rdx, r8\n")
    };
    ($sum:tt, $at:tt) => {
        concat!(
            "vfmadd213pd zmm",
            $sum,
            ", zmm27, [rdx + ",
            $at,
            "]\n",
            "vmovupd [rdx + ",
            $at,
            "], zmm",
            $sum,
            "\n",
        )
    };
}

/// Adds `alpha` times the product of two panels to a block. It is assembly, since AVX-512's
/// intrinsics need a newer Rust than this crate does.
#[inline(always)]
pub(super) fn multiply(c: MatMut<'_, f64>, alpha: f64, (a, b): (&[f64], &[f64])) {
    let (depth, pitch) = (b.len() / COLS, c.col_stride());
    assert!(
        c.shape() == (ROWS, COLS) && c.row_stride() == 1 && depth > 0 && a.len() == ROWS * depth
    );
    assert!(is_available());
    for col in 0..COLS {
        [0, LINE, 2 * LINE, ROWS - 1].into_iter().for_each(|row| prefetch(c.ptr_at(row, col)));
    }
    // SAFETY: the processor has AVX-512. This reads `depth` columns of each panel, and
    // changes the block alone. It declares the pointers that it moves, and all vector registers.
    unsafe {
        asm!(
            for_each_column!(clear),
            ".p2align 5",
            "2:",
            "vmovupd zmm24, [rdi]",
            "vmovupd zmm25, [rdi + 64]",
            "vmovupd zmm26, [rdi + 128]",
            "prefetcht0 [rdi + 1536]",
            "prefetcht0 [rdi + 1600]",
            "prefetcht0 [rdi + 1664]",
            for_each_column!(accumulate),
            // The next panel of `b`, since they do not all fit the second-level cache.
            "prefetcht1 [rsi + r9]",
            "add rdi, 192",
            "add rsi, 64",
            "dec rcx",
            "jnz 2b",
            "vpbroadcastq zmm27, rax",
            for_each_column!(store),
            "vzeroupper",
            inout("rdi") a.as_ptr() => _,
            inout("rsi") b.as_ptr() => _,
            inout("rcx") depth => _,
            inout("rdx") c.as_ptr_mut() => _,
            in("r8") pitch * size_of::<f64>() as isize,
            in("r9") size_of_val(b),
            in("rax") alpha.to_bits(),
            clobber_abi("sysv64"),
            options(nostack),
        );
    }
}
