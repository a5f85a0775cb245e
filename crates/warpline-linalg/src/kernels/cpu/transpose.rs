//! Transposing a row-major matrix into a column-major one.
//!
//! faer packs the left factor of a tile-sized product, but walks down the columns of the right one
//! where it lies. In a transposed tile each step of that walk is on another page, which can halve
//! the product's speed. Transposing the tile first costs a few percent.

use std::array::from_fn;
use std::cell::RefCell;

use bytemuck::Pod;
use faer::reborrow::{Reborrow, ReborrowMut};
use faer::{MatMut, MatRef};

use crate::simd::vectorised;

const SIDE: usize = 8;

/// Below this many uses of each element, transposing costs more than it saves.
const MIN_USES: usize = 64;
/// The largest buffer that a thread keeps.
const MAX_ELEMENTS: usize = 1 << 21;

thread_local! {
    static BUFFER: RefCell<Vec<u64>> = const { RefCell::new(Vec::new()) };
}

/// Calls `f` with `a`, or with a column-major copy if that pays for `uses` passes over it.
pub(super) fn with_column_major<T: Pod>(
    a: MatRef<'_, T>,
    uses: usize,
    f: impl FnOnce(MatRef<'_, T>),
) {
    // An odd number of cache lines keeps the columns out of each other's cache sets.
    let per_line = 64 / size_of::<T>();
    let pitch = (a.nrows().div_ceil(per_line) | 1) * per_line;
    if a.row_stride() == 1 || uses < MIN_USES || pitch * a.ncols() > MAX_ELEMENTS {
        return f(a);
    }
    BUFFER.with_borrow_mut(|buffer| {
        let words = (pitch * a.ncols() + per_line) * size_of::<T>() / size_of::<u64>();
        buffer.resize(buffer.len().max(words), 0);
        let first = buffer.as_ptr().addr().wrapping_neg() % 64 / size_of::<u64>();
        let values = bytemuck::cast_slice_mut(&mut buffer[first..]);
        let mut transposed =
            MatMut::from_column_major_slice_with_stride_mut(values, a.nrows(), a.ncols(), pitch);
        copy(a, transposed.rb_mut());
        f(transposed.rb());
    });
}

/// Copies a row- or column-major matrix to a column-major one.
#[allow(clippy::needless_range_loop, reason = "the indices are the inner ones")]
pub(super) fn copy<T: Pod>(from: MatRef<'_, T>, mut to: MatMut<'_, T>) {
    let (rows, cols) = from.shape();
    if from.row_stride() == 1 {
        return (0..cols)
            .for_each(|col| column_mut(to.rb_mut(), col).copy_from_slice(column(from, col)));
    }
    let (whole_rows, whole_cols) = (rows - rows % SIDE, cols - cols % SIDE);
    vectorised(
        #[inline(always)]
        || {
            for row in (0..whole_rows).step_by(SIDE) {
                let lines: [_; SIDE] = from_fn(|k| {
                    &column(from.transpose(), row + k).as_chunks::<SIDE>().0[..cols / SIDE]
                });
                for at in 0..cols / SIDE {
                    let square: [_; SIDE] = from_fn(|k| lines[k][at]);
                    for i in 0..SIDE {
                        let transposed: [_; SIDE] = from_fn(|k| square[k][i]);
                        column_mut(to.rb_mut(), at * SIDE + i)[row..row + SIDE]
                            .copy_from_slice(&transposed);
                    }
                }
            }
        },
    );
    for col in 0..cols {
        let first = if col < whole_cols { whole_rows } else { 0 };
        (first..rows).for_each(|row| to[(row, col)] = from[(row, col)]);
    }
}

#[inline(always)]
pub(crate) fn column<T>(a: MatRef<'_, T>, col: usize) -> &[T] {
    a.col(col).try_as_col_major().expect("a tile is row- or column-major").as_slice()
}

#[inline(always)]
pub(crate) fn column_mut<T>(a: MatMut<'_, T>, col: usize) -> &mut [T] {
    a.col_mut(col).try_as_col_major_mut().expect("the target is column-major").as_slice_mut()
}
