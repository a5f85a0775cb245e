//! Products with a vector, on the host.
//!
//! They read each element once, so square tiles would cost more than they hold. The matrix is cut
//! into a few large blocks instead, by its shape alone, so that the bits do not depend on the
//! threads.

use std::borrow::Cow;
use std::iter::from_fn;
use std::mem::MaybeUninit;
use std::sync::{Mutex, PoisonError};

use faer::MatRef;
use warpline::Runtime;

use crate::kernels::cpu::gemv::{self, BAND, is_row_major};
use crate::{DenseRef, Error, Layout, Real, Result, memory};

/// Fewer elements than this are not worth a task.
const MIN_BLOCK_ELEMENTS: usize = 1 << 16;
const MAX_BLOCKS: usize = 64;

/// `a b`, where `a` has one row or `b` one column, and neither is empty.
pub(super) fn multiply<T: Real>(
    rt: &Runtime,
    a: DenseRef<'_, T>,
    b: DenseRef<'_, T>,
) -> Result<Vec<T>> {
    let (a, x) = if b.cols == 1 {
        (strided(a), contiguous(b))
    } else {
        (strided(b).transpose(), contiguous(a))
    };
    let (rows, depth) = a.shape();
    let blocks = (rows * depth / MIN_BLOCK_ELEMENTS).clamp(1, MAX_BLOCKS);
    let height = rows.div_ceil(blocks).next_multiple_of(if is_row_major(a) { 4 } else { BAND });
    let width = depth.div_ceil(blocks / rows.div_ceil(height));
    if width == depth {
        return multiply_blocks(rt, a, &x, (height, width));
    }
    let mut parts = multiply_blocks::<T, f64>(rt, a, &x, (height, width))?;
    let (sums, rest) = parts.split_at_mut(rows);
    for part in rest.chunks(rows) {
        sums.iter_mut().zip(part).for_each(|(sum, value)| *sum += value);
    }
    Ok(sums.iter().map(|&sum| T::from_f64(sum)).collect())
}

/// The partial products of each group of `width` columns, one vector after another.
fn multiply_blocks<T: Real, U: Real>(
    rt: &Runtime,
    a: MatRef<'_, T>,
    x: &[T],
    (height, width): (usize, usize),
) -> Result<Vec<U>> {
    // For a tall matrix, clearing this on one core first would take as long as the product.
    let len = a.nrows() * a.ncols().div_ceil(width);
    let mut result = memory::reserved(len)?;
    let parts = &mut result.spare_capacity_mut()[..len];
    let multiply = |block: MatRef<'_, T>, x: &[T], part: &mut [MaybeUninit<U>]| {
        gemv::multiply(block, x, &mut |top, sums| {
            part[top..]
                .iter_mut()
                .zip(sums)
                .for_each(|(value, &sum)| _ = value.write(U::from_f64(sum)));
        });
    };
    let columns = x.chunks(width).zip(parts.chunks_mut(a.nrows())).enumerate();
    let blocks = Mutex::new(columns.flat_map(|(at, (x, part))| {
        part.chunks_mut(height).enumerate().map(move |(band, part)| {
            (a.submatrix(band * height, at * width, part.len(), x.len()), x, part)
        })
    }));
    let next = || blocks.lock().unwrap_or_else(PoisonError::into_inner).next();
    let work = || from_fn(next).for_each(|(block, x, part)| multiply(block, x, part));
    // This thread works too, and takes more of the blocks the longer that the others take to wake.
    let helpers = rt.threads().min(a.nrows().div_ceil(height) * a.ncols().div_ceil(width)) - 1;
    if helpers == 0 {
        work();
    } else {
        rt.scope(|scope| {
            for _ in 0..helpers {
                // An urgent task wakes a worker of its own at once.
                scope.task(()).name("gemv").priority(1).cpu(|()| work()).submit()?;
            }
            work();
            Ok::<_, Error>(())
        })?;
    }
    // SAFETY: the blocks cover it and have all been multiplied, and `gemv` gives each row of a
    // block.
    unsafe { result.set_len(len) };
    Ok(result)
}

fn strided<T>(matrix: DenseRef<'_, T>) -> MatRef<'_, T> {
    let (lines, len) = matrix.layout.major_minor(matrix.rows, matrix.cols);
    let stored =
        MatRef::from_column_major_slice_with_stride(matrix.values, len, lines, matrix.pitch);
    if matrix.layout == Layout::RowMajor { stored.transpose() } else { stored }
}

/// A vector's elements without gaps.
fn contiguous<T: Copy>(vector: DenseRef<'_, T>) -> Cow<'_, [T]> {
    if vector.values.len() == vector.rows * vector.cols {
        vector.values.into()
    } else {
        vector.lines().flatten().copied().collect()
    }
}
