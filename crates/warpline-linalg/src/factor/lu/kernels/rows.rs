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
use crate::simd::prefetch;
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

/// A factored panel, or its part from some row on.
#[derive(Clone, Copy)]
pub struct Panel<'r, T: 'static> {
    pub region: &'r Region<'static, T>,
    pub moves: &'r Data<'static, Move>,
    /// The row of the matrix at which its diagonal starts, and that at which the region does.
    pub top: usize,
    pub skipped: usize,
    /// The results of [`invert_diagonal`] for `L` and `U`, if they are to replace the triangular solves.
    pub inverses: Option<&'r [Region<'static, T>; 2]>,
}

impl<T> Panel<'_, T> {
    /// The rows of its diagonal block.
    pub fn own(&self) -> Range<usize> {
        self.top..self.top + self.region.cols()
    }
}

/// Makes the panel's moves, or undoes them.
#[inline(never)]
pub fn permute<T: Scalar>(
    b: Block<'_, T>,
    Panel { moves, top, .. }: Panel<'_, T>,
    undoes: bool,
) -> Result<()> {
    let task = b.tasks.begin(b.region, (moves.read(), b.region.update())).name("laswp");
    let task = task.cpu(move |(moves, mut b)| {
        let moves = moves.iter().filter(|each| each.to != each.from).map(|&Move { to, from }| {
            (if undoes { [from, to] } else { [to, from] }).map(|row| top + row as usize)
        });
        let (mut moves, mut kept, pitch) = (Vec::from_iter(moves), Vec::new(), b.pitch());
        moves.sort_unstable_by_key(|&[_, from]| from);
        moves.dedup();
        for values in b.columns_mut() {
            kept.extend(moves.iter().map(|&[_, from]| {
                prefetch(values.as_ptr().wrapping_add(pitch + from));
                values[from]
            }));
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
pub fn solve_diagonal<T: Scalar>(
    b: Block<'_, T>,
    panel: Panel<'_, T>,
    shape: Triangular,
    transposed: bool,
) -> Result<()> {
    match panel.inverses {
        Some(inverses) => apply_triangle(
            b,
            panel.top,
            (&inverses[usize::from(!shape.lower)], 0),
            (shape, transposed),
            false,
        ),
        None => apply_triangle(
            b,
            panel.top,
            (panel.region, panel.top - panel.skipped),
            (shape, transposed),
            true,
        ),
    }
}

/// The inverse of a triangle of the panel's diagonal block.
pub fn invert_diagonal<T: Scalar>(
    tasks: TileTasks,
    panel: Panel<'_, T>,
    shape: Triangular,
) -> Result<Region<'static, T>> {
    let inverse = tasks.identity(panel.region.runtime(), panel.region.cols())?;
    let triangle = (panel.region, panel.top - panel.skipped);
    apply_triangle(Block { region: &inverse, tasks, shares: 1 }, 0, triangle, (shape, false), true)
        .map(|()| inverse)
}

/// Divides or multiplies the rows of `b` from `top` on by a triangle, which starts at the row `first` of its region.
#[inline(never)]
fn apply_triangle<T: Scalar>(
    b: Block<'_, T>,
    top: usize,
    (triangle, first): (&Region<'_, T>, usize),
    (shape, transposed): (Triangular, bool),
    divides: bool,
) -> Result<()> {
    let (shape, form, width) =
        (shape.transposed_if(transposed), Form { transposed, ..Form::PLAIN }, triangle.cols());
    let task = b.tasks.begin(b.region, (triangle.read(), b.region.update())).name(if divides {
        "trsm"
    } else {
        "trmm"
    });
    let task = task.cpu(move |(triangle, b)| {
        let triangle = input(triangle, Form::PLAIN).block((first, 0), (width, width)).in_form(form);
        let b = output(b, false).subrows_mut(top, width);
        if divides { T::trsm(shape, triangle, b) } else { T::trmm(shape.lower, triangle, b) }
    });
    let task = task.gpu(move |gpu, (triangle, mut b)| {
        let views = (triangle.block(first..first + width, ..)?, b.block_mut(top..top + width, ..)?);
        let params = Trsm { shape, alpha: c64::ONE, a: form, tb: false };
        if divides {
            cuda::trsm(&params, gpu, &views)
        } else {
            cuda::trmm_by_gemm(&params, gpu, views)
        }
    });
    Ok(task.submit()?)
}

/// With `P` for some `other` rows of the panel: subtracts from those rows of `b` the product of `P` and the
/// panel's own rows of `b`. With `transposed`, it subtracts from the own rows the product of `Pᵀ` and the others.
#[inline(never)]
pub fn subtract<T: Scalar>(
    b: Block<'_, T>,
    Panel { region: panel, top, skipped, .. }: Panel<'_, T>,
    (other, transposed): (Range<usize>, bool),
    stop: &Arc<AtomicBool>,
) -> Result<()> {
    if other.is_empty() {
        return Ok(());
    }
    let (own, form) = (top..top + panel.cols(), Form { transposed, ..Form::PLAIN });
    let (source, target) = if transposed { (other.clone(), own) } else { (own, other.clone()) };
    let (corner, shape) = ((other.start - skipped, 0), (other.len(), panel.cols()));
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
        let views =
            (panel.block(corner.0..corner.0 + shape.0, ..)?, from, b.block_mut(rows.1, ..)?);
        cuda::gemm(&Gemm::subtracting(form, Form::PLAIN), gpu, &views)
    });
    Ok(task.submit()?)
}
