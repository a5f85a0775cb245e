//! The three operations that a factored panel does to the rows of a block.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use faer::reborrow::Reborrow;
use warpline::{Data, Launch, Region};

use super::{Move, THREADS, Typed, typed};
use crate::kernels::cpu::{View, input, output, subtract_product};
use crate::kernels::cuda::In;
use crate::kernels::operation::{Form, Gemm, Triangular, Trsm};
use crate::kernels::{TileTasks, cuda};
use crate::{Result, Scalar, c64};

static PERMUTE: Typed = typed!("permute");

/// Less work than this is not worth a task of its own, in elements of the panel times columns.
const MIN_SHARE: usize = 1 << 16;
/// The CPU's kernels work on this many rows at a time.
const ROW_GROUP: usize = 24;

/// A block column of the matrix or of right-hand sides, and how to submit its tasks.
#[derive(Clone, Copy)]
pub struct Block<'r, T: 'static> {
    pub region: &'r Region<'static, T>,
    pub tasks: TileTasks,
    /// Among how many tasks a product may be shared. More than one cut the region.
    pub shares: usize,
}

/// Makes the moves, or undoes them, in the rows from `top` on.
#[inline(never)]
pub fn permute<T: Scalar>(
    b: Block<'_, T>,
    moves: &Data<'_, Move>,
    top: usize,
    undoes: bool,
) -> Result<()> {
    let task = b.tasks.begin(b.region, (moves.read(), b.region.update())).name("laswp");
    let task = task.cpu(move |(moves, mut b)| {
        let moves = moves.iter().filter(|each| each.to != each.from).map(|&Move { to, from }| {
            (if undoes { [from, to] } else { [to, from] }).map(|row| top + row as usize)
        });
        let (moves, mut kept) = (Vec::from_iter(moves), Vec::new());
        for values in b.columns_mut() {
            kept.extend(moves.iter().map(|&[_, from]| values[from]));
            moves.iter().zip(kept.drain(..)).for_each(|(&[to, _], value)| values[to] = value);
        }
    });
    let task = task.gpu(move |gpu, (moves, mut b)| {
        let (count, pitch) = (moves.len(), b.pitch());
        let launch = Launch::new([b.cols(), 1, 1], [2 * THREADS, 1, 1])
            .shared_bytes((count * size_of::<T>()) as u32);
        // SAFETY: the kernel is for this type, and the moves stay within the rows of a panel as tall as `b`.
        unsafe {
            gpu.launch(
                PERMUTE.of::<T>(),
                launch,
                (b.block_mut(top.., ..)?, pitch, moves, count, i32::from(undoes)),
            )
        }
    });
    Ok(task.submit()?)
}

/// Solves the panel's own rows of `b` with a triangle of its diagonal block, or with that triangle's transpose.
#[inline(never)]
pub fn solve_diagonal<T: Scalar>(
    b: Block<'_, T>,
    (panel, top): (&Region<'_, T>, usize),
    shape: Triangular,
    transposed: bool,
) -> Result<()> {
    let (shape, form, width) =
        (shape.transposed_if(transposed), Form { transposed, ..Form::PLAIN }, panel.cols());
    let task = b.tasks.begin(b.region, (panel.read(), b.region.update())).name("trsm");
    let task = task.cpu(move |(panel, b)| {
        let diagonal = input(panel, Form::PLAIN).block((top, 0), (width, width)).in_form(form);
        T::trsm(shape, diagonal, output(b, false).subrows_mut(top, width));
    });
    let task = task.gpu(move |gpu, (panel, mut b)| {
        let views = (panel.block(top..top + width, ..)?, b.block_mut(top..top + width, ..)?);
        cuda::trsm(&Trsm { shape, alpha: c64::ONE, a: form, tb: false }, gpu, &views)
    });
    Ok(task.submit()?)
}

/// With `P` for some `other` rows of the panel: subtracts from those rows of `b` the product of `P` and the
/// panel's own rows of `b`. With `transposed`, it subtracts from the own rows the product of `Pᵀ` and the others.
#[inline(never)]
pub fn subtract<T: Scalar>(
    b: Block<'_, T>,
    (panel, top): (&Region<'_, T>, usize),
    (other, transposed): (Range<usize>, bool),
    stop: &Arc<AtomicBool>,
) -> Result<()> {
    if other.is_empty() {
        return Ok(());
    }
    let (own, form) = (top..top + panel.cols(), Form { transposed, ..Form::PLAIN });
    let (source, target) = if transposed { (other.clone(), own) } else { (own, other.clone()) };
    let (corner, shape) = ((other.start, 0), (other.len(), panel.cols()));
    let shares = b.shares.min(shape.0 * shape.1 * b.region.cols() / MIN_SHARE);
    if shares > 1 {
        let (each, source) =
            (target.len().div_ceil(shares).next_multiple_of(ROW_GROUP), b.region.part(source, ..)?);
        for (at, target) in
            b.region.part(target, ..)?.tiles(each, b.region.cols())?.iter().enumerate()
        {
            let task =
                b.tasks.begin(target, (panel.read(), source.read(), target.update())).name("gemm");
            let task = task.cpu(move |(panel, source, target)| {
                let left = input(panel, Form::PLAIN).block(corner, shape).in_form(form);
                let left = left.block((at * each, 0), (target.rows(), source.rows()));
                subtract_product(left, input(source, Form::PLAIN), output(target, false));
            });
            task.submit()?;
        }
        return Ok(());
    }
    let (stop_cpu, stop_gpu, rows) = (stop.clone(), stop.clone(), (source.clone(), target.clone()));
    let task = b.tasks.begin(b.region, (panel.read(), b.region.update())).name("gemm");
    let task = task.cpu(move |(panel, b)| {
        let (above, below) = output(b, false).split_at_row_mut(source.start.max(target.start));
        let (from, to) = match source.start < target.start {
            true => {
                (above.subrows_mut(source.start, source.len()), below.subrows_mut(0, target.len()))
            }
            false => {
                (below.subrows_mut(0, source.len()), above.subrows_mut(target.start, target.len()))
            }
        };
        if !stop_cpu.load(Relaxed) {
            subtract_product(
                input(panel, Form::PLAIN).block(corner, shape).in_form(form),
                View::of(from.rb()),
                to,
            );
        }
    });
    let task = task.gpu(move |gpu, (panel, mut b)| {
        if stop_gpu.load(Relaxed) {
            return Ok(());
        }
        // The two ranges of rows do not overlap.
        let from =
            In::new(b.device(), b.ptr() as u64, b.rows(), b.cols(), b.pitch()).block(rows.0, ..)?;
        let views = (panel.block(other, ..)?, from, b.block_mut(rows.1, ..)?);
        cuda::gemm(&Gemm::subtracting(form, Form::PLAIN), gpu, &views)
    });
    Ok(task.submit()?)
}
