//! Products and triangular solves of large `f64` tiles on AVX-512, with their operands packed.
//!
//! Packing reads either layout, so nothing has to be [transposed](super::transpose) first, which
//! for faer costs up to a tenth of a factorisation. A panel of the right factor stays in the
//! first-level cache, while those of the left one come from the second.

mod microkernel;

use std::array::from_fn;
use std::cell::RefCell;

use faer::reborrow::{Reborrow, ReborrowMut};
use faer::{MatMut, MatRef};

use self::microkernel::{COLS, LINE, ROWS, multiply};
use super::transpose;
use crate::simd::{prefetch, vectorised};

/// The most that is packed at once.
const DEPTH: usize = 288;
const HEIGHT: usize = 8 * ROWS;
const WIDTH: usize = 128 * COLS;
/// Below this in any dimension, packing does not pay.
const MIN_SIDE: usize = 192;

/// Whether [`gemm_add`] can run, and is faster than faer.
pub(super) fn is_worthwhile(a: MatRef<'_, f64>, b: MatRef<'_, f64>) -> bool {
    a.nrows().min(a.ncols()).min(b.ncols()) >= MIN_SIDE && microkernel::is_available()
}

/// The same for [`trsm_right`], which packs the whole triangle.
pub(super) fn is_trsm_worthwhile(x: MatRef<'_, f64>, l: MatRef<'_, f64>) -> bool {
    is_worthwhile(x, l) && l.nrows() <= WIDTH
}

/// `c += alpha a b`, where `is_included` holds for the row and the column. That must be everywhere,
/// or on one side of the diagonal. `c` is column-major.
pub(super) fn gemm_add(
    mut c: MatMut<'_, f64>,
    is_included: impl Fn(usize, usize) -> bool + Copy,
    alpha: f64,
    (a, b): (MatRef<'_, f64>, MatRef<'_, f64>),
) {
    let ((rows, cols), depth) = (c.shape(), a.ncols());
    let each = depth.div_ceil(depth.div_ceil(DEPTH)).next_multiple_of(LINE);
    with_buffer(each * (HEIGHT + WIDTH.min(cols.next_multiple_of(COLS))), |buffer| {
        let (packed_a, packed_b) = buffer.split_at_mut(each * HEIGHT);
        for (left, width) in chunk_ranges(cols, WIDTH) {
            for (k, depth) in chunk_ranges(depth, each) {
                let packed_b =
                    pack::<COLS>(b.transpose().submatrix(left, k, width, depth), packed_b);
                for (top, height) in chunk_ranges(rows, HEIGHT) {
                    let packed_a = pack::<ROWS>(a.submatrix(top, k, height, depth), packed_a);
                    for (col, b) in (left..).step_by(COLS).zip(packed_b.chunks(COLS * depth)) {
                        for (row, a) in (top..).step_by(ROWS).zip(packed_a.chunks(ROWS * depth)) {
                            add_block(c.rb_mut(), (row, col), is_included, alpha, (a, b));
                        }
                    }
                }
            }
        }
    });
}

/// `x = x L⁻ᵀ` for the lower triangle of `l`, with ones on the diagonal if it is `unit`. Rows do not depend
/// on each other, so each panel is solved where it is packed, a block at a time.
pub(super) fn trsm_right(mut x: MatMut<'_, f64>, l: MatRef<'_, f64>, unit: bool) {
    let (rows, n) = x.shape();
    with_buffer(n * (HEIGHT + n.next_multiple_of(COLS)), |buffer| {
        let (packed_x, packed_l) = buffer.split_at_mut(HEIGHT * n);
        // Packing the unused half too is quicker than going along the rows of the other.
        let strips = pack::<COLS>(l, packed_l);
        for (top, height) in chunk_ranges(rows, HEIGHT) {
            let panels = pack::<ROWS>(x.rb().subrows(top, height), packed_x);
            for ((col, width), strip) in chunk_ranges(n, COLS).zip(strips.chunks(COLS * n)) {
                let (left, rest) = strip.split_at(COLS * col);
                let corner = &rest.as_chunks().0[..width];
                for panel in panels.chunks_mut(ROWS * n) {
                    let (solved, block) = panel[..ROWS * (col + width)].split_at_mut(ROWS * col);
                    if col > 0 {
                        let block = MatMut::from_column_major_slice_mut(block, ROWS, width);
                        add_block(block, (0, 0), |_, _| true, -1.0, (solved, left));
                    }
                    substitute(block.as_chunks_mut().0, corner, unit);
                }
            }
            unpack(panels, x.rb_mut().subrows_mut(top, height));
        }
    });
}

/// Solves a block with the triangle on the diagonal, whose columns are in `corner`. All other
/// updates have been applied.
fn substitute(columns: &mut [[f64; ROWS]], corner: &[[f64; COLS]], unit: bool) {
    vectorised(
        #[inline(always)]
        || {
            for j in 0..columns.len() {
                let (mut rest, scale) = (columns[j], if unit { 1.0 } else { corner[j][j].recip() });
                for (solved, factors) in columns[..j].iter().zip(corner) {
                    for i in 0..ROWS {
                        rest[i] -= solved[i] * factors[j];
                    }
                }
                for i in 0..ROWS {
                    columns[j][i] = rest[i] * scale;
                }
            }
        },
    );
}

/// Splits `0..len` into chunks of at most `most`, as (start, length).
fn chunk_ranges(len: usize, most: usize) -> impl Iterator<Item = (usize, usize)> {
    (0..len).step_by(most).map(move |at| (at, most.min(len - at)))
}

/// Lends this thread's buffer, from the start of a cache line.
fn with_buffer(len: usize, work: impl FnOnce(&mut [f64])) {
    thread_local!(static BUFFER: RefCell<Vec<f64>> = const { RefCell::new(Vec::new()) });
    BUFFER.with_borrow_mut(|buffer| {
        buffer.resize(buffer.len().max(LINE + len), 0.0);
        let first = buffer.as_ptr().addr().wrapping_neg() % 64 / size_of::<f64>();
        work(&mut buffer[first..]);
    });
}

/// Lays each `N` rows out as a column-major panel. The last is filled up with zeros.
fn pack<'p, const N: usize>(from: MatRef<'_, f64>, to: &'p mut [f64]) -> &'p mut [f64] {
    let (rows, depth) = from.shape();
    let to = &mut to[..rows.next_multiple_of(N) * depth];
    let whole = if from.row_stride() == 1 { rows / N } else { 0 };
    if whole > 0 {
        pack_columns(from.subrows(0, whole * N), to.as_chunks_mut::<N>().0);
    }
    for ((top, height), panel) in chunk_ranges(rows, N).zip(to.chunks_mut(N * depth)).skip(whole) {
        if height < N {
            panel.fill(0.0);
        }
        let panel = MatMut::from_column_major_slice_mut(panel, N, depth);
        transpose::copy(from.subrows(top, height), panel.subrows_mut(0, height));
    }
    to
}

/// Whole panels of a column-major matrix, a few columns at a time, so that both sides have long runs.
fn pack_columns<const N: usize>(from: MatRef<'_, f64>, to: &mut [[f64; N]]) {
    let (depth, ahead) = (from.ncols(), LINE as isize * from.col_stride());
    vectorised(
        #[inline(always)]
        || {
            for (first, len) in chunk_ranges(depth, LINE) {
                let column =
                    |k: usize| transpose::column(from, first + k.min(len - 1)).as_chunks::<N>().0;
                let columns: [_; LINE] = from_fn(column);
                for panel in 0..from.nrows() / N {
                    for (to, column) in to[panel * depth + first..][..len].iter_mut().zip(columns) {
                        let lines = column[panel].chunks(LINE);
                        lines.for_each(|line| prefetch(line.as_ptr().wrapping_offset(ahead)));
                        *to = column[panel];
                    }
                }
            }
        },
    );
}

/// The reverse of [`pack`].
fn unpack(panels: &[f64], mut to: MatMut<'_, f64>) {
    let (rows, depth) = to.shape();
    let whole = if to.row_stride() == 1 { rows / ROWS } else { 0 };
    let ahead = LINE as isize * to.col_stride();
    vectorised(
        #[inline(always)]
        || {
            for k in 0..if whole > 0 { depth } else { 0 } {
                let runs = transpose::column_mut(to.rb_mut(), k).as_chunks_mut::<ROWS>().0;
                for (panel, run) in runs.iter_mut().enumerate() {
                    run.chunks(LINE)
                        .for_each(|line| prefetch(line.as_ptr().wrapping_offset(ahead)));
                    *run = panels.as_chunks().0[panel * depth + k];
                }
            }
        },
    );
    for ((top, height), panel) in
        chunk_ranges(rows, ROWS).zip(panels.chunks(ROWS * depth)).skip(whole)
    {
        let from = MatRef::from_column_major_slice(panel, ROWS, depth).subrows(0, height);
        match to.rb_mut().subrows_mut(top, height) {
            to if to.row_stride() == 1 => transpose::copy(from, to),
            to => transpose::copy(from.transpose(), to.transpose_mut()),
        }
    }
}

/// A block that crosses an edge or the diagonal is computed apart, and then added where it counts.
#[inline(always)]
fn add_block(
    mut c: MatMut<'_, f64>,
    (row, col): (usize, usize),
    is_included: impl Fn(usize, usize) -> bool,
    alpha: f64,
    panels: (&[f64], &[f64]),
) {
    let (height, width) = (ROWS.min(c.nrows() - row), COLS.min(c.ncols() - col));
    match [is_included(row + height - 1, col), is_included(row, col + width - 1)] {
        [false, false] => {}
        [true, true] if (height, width) == (ROWS, COLS) => {
            multiply(c.submatrix_mut(row, col, ROWS, COLS), alpha, panels);
        }
        _ => {
            let mut block = [0.0; ROWS * COLS];
            multiply(MatMut::from_column_major_slice_mut(&mut block, ROWS, COLS), alpha, panels);
            let all = (0..width).flat_map(|j| (0..height).map(move |i| (i, j)));
            for (i, j) in all.filter(|(i, j)| is_included(row + i, col + j)) {
                c[(row + i, col + j)] += block[j * ROWS + i];
            }
        }
    }
}
