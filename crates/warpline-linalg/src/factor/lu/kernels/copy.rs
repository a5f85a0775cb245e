//! Copies between a matrix's tiles and block columns.

use std::ops::Range;

use faer::MatMut;
use faer::reborrow::ReborrowMut;
use warpline::{CudaKernel, Data, Gpu, Launch, Region};

use super::{SOURCE, THREADS, Typed, typed};
use crate::kernels::TileTasks;
use crate::kernels::cpu::{self, View, column_mut, input, output};
use crate::kernels::cuda::{BodyResult, In, Out};
use crate::kernels::operation::Form;
use crate::matrix::Piece;
use crate::scalar::Arithmetic;
use crate::{Result, Scalar};

static COPY_SCALED: Typed = typed!("copy_scaled");
static NARROW: CudaKernel = CudaKernel::from_source("narrow", SOURCE);

type Scales<'s> = Option<&'s Data<'static, f64>>;

/// Fills a block column from its pieces, with each row times its scale.
#[inline(never)]
pub fn copy_in<T: Scalar>(
    tasks: TileTasks,
    pieces: &[Piece<'_, T>],
    scales: Scales<'_>,
    block: &Region<'_, T>,
) -> Result<()> {
    let sources = Vec::from_iter(pieces.iter().map(|piece| piece.region.read_once()));
    let [for_cpu, for_gpu] =
        [(); 2].map(|()| Vec::from_iter(pieces.iter().map(|piece| (piece.form, piece.span()))));
    let task = tasks.begin(block, (sources, scales.map(Data::read), block.write())).name("copy");
    let task = task.cpu(move |(sources, scales, to)| {
        let mut to = output(to, false);
        for (from, (form, (rows, cols))) in sources.into_iter().zip(for_cpu) {
            let to = to.rb_mut().submatrix_mut(rows.start, cols.start, rows.len(), cols.len());
            on_cpu(input(from, form), scales.map(|scales| &scales[rows]), to);
        }
    });
    let task = task.gpu(move |gpu, (sources, scales, mut to)| {
        sources.into_iter().zip(for_gpu).try_for_each(|(from, (form, span))| {
            let scales = scales.map(|scales| scales.ptr().wrapping_add(span.0.start));
            on_gpu(
                gpu,
                (from, form),
                scales,
                (to.block_mut(span.0.clone(), span.1.clone())?, false),
                span,
            )
        })
    });
    task.submit()?;
    Ok(pieces.iter().try_for_each(|piece| piece.region.drop_copies())?)
}

/// The reverse of [`copy_in`], for one piece.
#[inline(never)]
pub fn copy_out<T: Scalar>(
    tasks: TileTasks,
    block: &Region<'_, T>,
    scales: Scales<'_>,
    piece: &Piece<'_, T>,
) -> Result<()> {
    let (Form { transposed, conjugated }, (rows, cols)) = (piece.form, piece.span());
    // Each rank has its own copy of a matrix without owners, and must get the result.
    let tasks = TileTasks { rank: tasks.rank.filter(|_| piece.region.owner().is_some()), ..tasks };
    let task = tasks.begin(block, (block.read(), scales.map(Data::read), piece.region.write()));
    let (span, form) = ((rows.clone(), cols.clone()), Form { transposed: false, conjugated });
    let task = task.name("copy").cpu(move |(from, scales, to)| {
        let from = input(from, form).block((rows.start, cols.start), (rows.len(), cols.len()));
        on_cpu(from, scales.map(|scales| &scales[rows]), output(to, transposed));
    });
    let task = task.gpu(move |gpu, (from, scales, to)| {
        let scales = scales.map(|scales| scales.ptr().wrapping_add(span.0.start));
        on_gpu(
            gpu,
            (from.block(span.0.clone(), span.1.clone())?, form),
            scales,
            (to, transposed),
            span,
        )
    });
    Ok(task.submit()?)
}

fn on_cpu<T: Scalar>(from: View<'_, T>, scales: Option<&[f64]>, to: MatMut<'_, T>) {
    let is_by_columns = to.row_stride() == 1;
    let (from, mut to) = if is_by_columns { (from, to) } else { (from.t(), to.transpose_mut()) };
    cpu::copy(from, to.rb_mut());
    let Some(scales) = scales else { return };
    for line in 0..to.ncols() {
        let values = column_mut(to.rb_mut(), line).iter_mut();
        match is_by_columns {
            true => values.zip(scales).for_each(|(value, &scale)| *value = value.times(scale)),
            false => values.for_each(|value| *value = value.times(scales[line])),
        }
    }
}

fn on_gpu<T: Scalar>(
    gpu: &mut Gpu<'_>,
    (from, form): (In<'_, T>, Form),
    scales: Option<*const f64>,
    (to, transposed): (Out<'_, T>, bool),
    (rows, cols): (Range<usize>, Range<usize>),
) -> BodyResult {
    let [a, b, c] = [form.transposed, transposed, form.conjugated].map(usize::from);
    let copy = [rows.len(), cols.len(), from.pitch(), to.pitch(), a, b, c];
    let launch = Launch::new([rows.len().div_ceil(32) * cols.len().div_ceil(32), 1, 1], [32, 8, 1]);
    // SAFETY: both sides have these rows and columns in their forms, and each row has a scale, or none has.
    unsafe {
        gpu.launch(
            COPY_SCALED.of::<T>(),
            launch,
            (from, to, copy, scales.map_or(0, <*const f64>::addr)),
        )
    }
}

/// Rounds a block column of double precision into the first rows of another.
pub fn narrow<T: Scalar>(
    tasks: TileTasks,
    wide: &Region<'_, T>,
    block: &Region<'_, T::Single>,
) -> Result<()> {
    assert!(size_of::<T::Real>() == size_of::<f64>());
    let task =
        tasks.begin(block, (wide.read(), block.write())).name("narrow").cpu(|(from, mut to)| {
            for (from, to) in from.columns().zip(to.columns_mut()) {
                to.iter_mut()
                    .zip(from)
                    .for_each(|(to, from)| *to = Scalar::from_c64(from.to_c64()));
            }
        });
    let task = task.gpu(|gpu, (from, to)| {
        let (shape, pitch) =
            ([from.rows() * T::PARTS, from.cols(), from.pitch() * T::PARTS], to.pitch() * T::PARTS);
        let launch =
            Launch::new([shape[0].div_ceil(THREADS as usize), shape[1], 1], [THREADS, 1, 1]);
        // SAFETY: the parts are `f64` and `f32`, and the target is no smaller.
        unsafe { gpu.launch(&NARROW, launch, (from, shape, to, pitch)) }
    });
    Ok(task.submit()?)
}
