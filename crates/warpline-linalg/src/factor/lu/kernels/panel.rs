//! Factoring a block column from its diagonal down, with partial pivoting.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use faer::MatMut;
use faer::reborrow::{Reborrow, ReborrowMut};
use warpline::{CudaKernel, Data, Launch, Region};

use super::{Move, Pivot, SOURCE, THREADS, Typed, typed};
use crate::kernels::cpu::{View, column, column_mut, largest, output, subtract_product};
use crate::kernels::operation::Triangular;
use crate::kernels::{TileTasks, cuda};
use crate::norms::min_normal;
use crate::scalar::Arithmetic;
use crate::simd::vectorised;
use crate::{Result, Scalar};

static TO_MOVES: CudaKernel = CudaKernel::from_source("to_moves", SOURCE);
static READ_PIVOTS: Typed = typed!("read_pivots");

/// The most columns that plain loops factor.
const NARROW: usize = 8;

/// Factors these rows of the block, unless `stop` is set. A pivot may be zero.
#[inline(never)]
pub fn factor_panel<T: Scalar>(
    tasks: TileTasks,
    (block, top, end): (&Region<'_, T>, usize, usize),
    (moves, pivots): (&Data<'_, Move>, &Data<'_, Pivot>),
    stop: &Arc<AtomicBool>,
) -> Result<()> {
    let (stop_cpu, stop_gpu) = (stop.clone(), stop.clone());
    // The moves start as zeros, which are valid if the task stops.
    let task = tasks.begin(block, (block.update(), moves.update(), pivots.write())).name("getrf");
    let task = task.cpu(move |(block, moves, pivots)| {
        if stop_cpu.load(Relaxed) {
            return;
        }
        let (mut block, mut swaps) = (output(block, false), vec![0; pivots.len()]);
        factor(block.rb_mut().subrows_mut(top, end - top), &mut swaps);
        to_moves(&swaps, moves);
        for (col, pivot) in pivots.iter_mut().enumerate() {
            let upper = &column(block.rb(), col)[..=top + col];
            let value = upper[top + col].to_c64();
            *pivot = Pivot {
                value: if swaps[col] == col { value } else { -value },
                largest: largest(upper),
            };
        }
    });
    let task = task.gpu(move |gpu, (mut block, moves, pivots)| {
        if stop_gpu.load(Relaxed) {
            return Ok(());
        }
        let (swaps, cols, pitch) =
            (cuda::getrf(gpu, &block.block_mut(top..end, ..)?)?, block.cols(), block.pitch());
        let by_moves = Launch::new([moves.len().div_ceil(THREADS as usize), 1, 1], [THREADS, 1, 1]);
        let by_moves = by_moves.shared_bytes((cols * size_of::<u32>()) as u32);
        let by_columns = Launch::new([cols, 1, 1], [THREADS, 1, 1]);
        // SAFETY: each column has a swap, a pivot and two moves, and its diagonal is within the block.
        unsafe {
            gpu.launch(&TO_MOVES, by_moves, (swaps, [end - top, cols, pitch], moves))?;
            gpu.launch(READ_PIVOTS.of::<T>(), by_columns, (block, pitch, top, swaps, pivots))
        }
    });
    Ok(task.submit()?)
}

fn to_moves(swaps: &[usize], moves: &mut [Move]) {
    let mut sources: HashMap<_, _> =
        (0..swaps.len()).chain(swaps.iter().copied()).map(|row| (row, row)).collect();
    for (row, &partner) in swaps.iter().enumerate() {
        sources.extend([(row, sources[&partner]), (partner, sources[&row])]);
    }
    for (slot, to) in moves.iter_mut().zip((0..swaps.len()).chain(swaps.iter().copied())) {
        *slot = Move { to: to as u32, from: sources[&to] as u32 };
    }
}

/// The recursion of Gustavson and Toledo: the left half, its update of the right half, and the right half.
pub fn factor<T: Scalar>(mut a: MatMut<'_, T>, swaps: &mut [usize]) {
    if a.ncols() <= NARROW {
        return vectorised(
            #[inline(always)]
            || factor_narrow(a.rb_mut(), swaps),
        );
    }
    let half = (a.ncols() / 2).next_multiple_of(NARROW);
    let ((mut left, mut right), (first, second)) =
        (a.split_at_col_mut(half), swaps.split_at_mut(half));
    factor(left.rb_mut(), first);
    swap_rows(right.rb_mut(), first);
    let ((diagonal, below), (mut upper, mut rest)) =
        (left.split_at_row_mut(half), right.split_at_row_mut(half));
    T::trsm(Triangular::UNIT_LOWER, View::of(diagonal.rb()), upper.rb_mut());
    subtract_product(View::of(below.rb()), View::of(upper.rb()), rest.rb_mut());
    factor(rest, second);
    swap_rows(below, second);
    second.iter_mut().for_each(|row| *row += half);
}

fn swap_rows<T>(mut a: MatMut<'_, T>, swaps: &[usize]) {
    for col in 0..a.ncols() {
        let values = column_mut(a.rb_mut(), col);
        swaps.iter().enumerate().for_each(|(row, &partner)| values.swap(row, partner));
    }
}

#[inline(always)]
fn factor_narrow<T: Scalar>(mut a: MatMut<'_, T>, swaps: &mut [usize]) {
    const RUN: usize = 64;
    for col in 0..a.ncols() {
        let (left, right) = a.rb_mut().split_at_col_mut(col);
        let values = column_mut(right, 0);
        for k in 0..col {
            let (factor, multipliers) = (values[k], &column(left.rb(), k)[k + 1..]);
            for (value, &multiplier) in values[k + 1..].iter_mut().zip(multipliers) {
                *value = *value - multiplier * factor;
            }
        }
        let (mut most, mut start) = (0.0, col);
        for (at, run) in (col..).step_by(RUN).zip(values[col..].chunks(RUN)) {
            let size = largest(run);
            if size > most {
                (most, start) = (size, at);
            }
        }
        swaps[col] =
            start + values[start..].iter().position(|value| value.size() == most).unwrap_or(0);
        (0..a.ncols()).for_each(|other| column_mut(a.rb_mut(), other).swap(col, swaps[col]));
        let values = &mut column_mut(a.rb_mut(), col)[col..];
        // The reciprocal of a smaller pivot would overflow.
        if most < min_normal::<T>() {
            values.fill(T::zeroed());
            continue;
        }
        let scale = values[0].reciprocal();
        for value in &mut values[1..] {
            *value = *value * scale;
        }
    }
}
