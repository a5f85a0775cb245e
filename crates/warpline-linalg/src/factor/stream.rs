//! Passing right-hand sides from host memory through a factor, and back.
//!
//! The copy of each tile and its two checks are tasks, so they run on all cores while other tiles cross the bus.

use std::cell::Cell;
use std::sync::{Mutex, PoisonError};

use faer::MatMut;
use faer::reborrow::ReborrowMut;
use warpline::{RegionRef, Runtime};

use crate::error::check_shape;
use crate::kernels::cpu::{self, View, column_mut, input, output};
use crate::kernels::operation::Form;
use crate::norms::underflows_in;
use crate::scalar::Arithmetic;
use crate::simd::vectorised;
use crate::{Dense, DenseRef, Error, Layout, Matrix, Result, Scalar, Tiling};

/// The two ends of a stream. Both submit their tasks once, however often they are called.
pub(crate) struct Ends<'e> {
    /// Call before the first task on the right-hand sides.
    pub fill: &'e dyn Fn() -> Result<()>,
    /// Call when all tasks on this many columns of tiles have been submitted, to start their download.
    pub fetch: &'e dyn Fn(usize) -> Result<()>,
}

impl Ends<'_> {
    /// For a matrix that stays where it is.
    pub const NONE: Self = Self { fill: &|| Ok(()), fetch: &|_| Ok(()) };
}

/// Submits the tasks that overwrite a matrix with its solution.
pub(crate) type Solve<'s, T> = &'s mut dyn FnMut(&Matrix<'_, T>, &Ends<'_>) -> Result<()>;

/// A solution that has not been checked yet.
pub(crate) struct Streamed<T> {
    x: Dense<T>,
    /// The largest part of a value in each column of `B`, and of `X`.
    sizes: [Vec<f64>; 2],
}

impl<T: Scalar> Streamed<T> {
    /// Fails if the solution is beyond the range of its type.
    pub fn check(self, min_pivot: f64) -> Result<Dense<T>> {
        check_range::<T>(&self.sizes[1], &self.sizes[0], min_pivot).map(|()| self.x)
    }
}

/// Fails if a solution is not finite, or if it or its right-hand side is too small for `T` and not 0. The
/// slices hold the sizes of their columns.
pub(crate) fn check_range<T: Scalar>(x: &[f64], b: &[f64], min_pivot: f64) -> Result<()> {
    if x.contains(&f64::INFINITY) {
        return Err(Error::Overflow);
    }
    x.iter().zip(b).filter(|&(_, &b)| b > 0.0).try_for_each(|(&x, &b)| {
        // An element that has vanished from `b` matters if a small pivot divides it.
        let sizes = [("the solution", x), ("the right-hand side", b.min(x * min_pivot))];
        let lost = sizes.into_iter().find(|&(_, size)| underflows_in::<T>(size));
        lost.map_or(Ok(()), |(what, _)| Err(Error::Underflow { what }))
    })
}

/// Solves for `b` in its layout, or without one for the identity, column-major. The tiles have `width` columns.
#[inline(never)]
pub(crate) fn solve<T: Scalar>(
    rt: &Runtime,
    (n, tiling, width): (usize, Tiling, usize),
    b: Option<DenseRef<'_, T>>,
    solve: Solve<'_, T>,
) -> Result<Streamed<T>> {
    let (rows, cols, layout) =
        b.map_or((n, n, Layout::ColumnMajor), |b| (b.rows, b.cols, b.layout));
    check_shape("the right-hand side", (rows, cols), (n, cols))?;
    let mut x = Dense::zeros(n, cols, layout)?;
    let sizes = [(); 2].map(|()| Mutex::new(vec![0.0; if n == 0 { 0 } else { cols }]));
    let [of_b, of_x] = &sizes;
    rt.scope(|scope| {
        let x = Matrix::borrow_wide_mut(scope, x.view_mut(), tiling, width)?;
        let b = b.map(|b| Matrix::borrow_wide(scope, b, tiling, width)).transpose()?;
        let ((down, across), is_filled, done) = (x.grid_shape(), Cell::new(false), Cell::new(0));
        let fill = || {
            // In the order of memory, so that the first tiles do not wait for all its pages.
            let mut tiles = Vec::from_iter(x.positions().filter(|_| !is_filled.get()));
            tiles.sort_by_key(|&(i, j)| layout.major_minor(i, j));
            is_filled.set(true);
            for (i, j) in tiles {
                let (to, from) = (x.at(i, j), b.as_ref().map(|b| b.at(i, j)));
                let (form, of_source) = (to.form, from.map_or(Form::PLAIN, |from| from.form));
                let accesses = (from.map(|from| from.region.read()), to.region.write());
                let task = scope.task(accesses).name("right-hand side").cpu(move |(from, to)| {
                    from.into_iter().for_each(|from| measure(from, of_source, j * width, of_b));
                    let (from, to) =
                        (from.map(|from| input(from, of_source.after(form))), output(to, false));
                    let (within, along) =
                        (layout.major_minor(i, j).1, layout.major_minor(down, across).1);
                    fill_tile(from, within * to.ncols() / along, (i * tiling.size, j * width), to);
                });
                task.submit()?;
            }
            Ok(())
        };
        let fetch = |count: usize| {
            let cols = done.replace(count)..if down == 0 { 0 } else { count };
            for (i, j) in cols.flat_map(|j| (0..down).map(move |i| (i, j))) {
                let (tile, form) = (x.at(i, j).region, x.at(i, j).form);
                let task = scope.task(tile.read()).name("fetch");
                task.cpu(move |tile| measure(tile, form, j * width, of_x)).submit()?;
            }
            Ok(())
        };
        solve(&x, &Ends { fill: &fill, fetch: &fetch }).and_then(|()| fetch(across))
    })?;
    let sizes = sizes.map(|sizes| sizes.into_inner().unwrap_or_else(PoisonError::into_inner));
    b.filter(|_| sizes[0].contains(&f64::INFINITY)).map_or(Ok(()), DenseRef::check_finite)?;
    Ok(Streamed { x, sizes })
}

/// Fills a tile from another, or with its part of the identity. It starts at the line `first` and wraps around.
/// Tiles that share their fresh huge pages start at different lines, or each core would clear each page.
fn fill_tile<T: Scalar>(
    from: Option<View<'_, T>>,
    first: usize,
    (top, left): (usize, usize),
    mut to: MatMut<'_, T>,
) {
    for lines in [first..to.ncols(), 0..first] {
        let Some(from) = from else {
            lines.for_each(|line| column_mut(to.rb_mut(), line).fill(T::zeroed()));
            continue;
        };
        cpu::copy(
            from.block((0, lines.start), (to.nrows(), lines.len())),
            to.rb_mut().subcols_mut(lines.start, lines.len()),
        );
    }
    if from.is_none() {
        let diagonal = top.max(left)..(top + to.nrows()).min(left + to.ncols());
        diagonal.for_each(|at| to[(at - top, at - left)] = T::from_f64(1.0));
    }
}

/// Raises the sizes of the columns from `first` on to those of a tile.
fn measure<T: Scalar>(tile: RegionRef<'_, T>, form: Form, first: usize, sizes: &Mutex<Vec<f64>>) {
    let mut own = vec![0.0; if form.transposed { tile.rows() } else { tile.cols() }];
    vectorised(
        #[inline(always)]
        || {
            for (index, line) in tile.columns().enumerate() {
                if form.transposed {
                    own.iter_mut()
                        .zip(line)
                        .for_each(|(size, value)| *size = value.size().max(*size));
                } else {
                    own[index] = cpu::largest(line);
                }
            }
        },
    );
    let mut sizes = sizes.lock().unwrap_or_else(PoisonError::into_inner);
    sizes[first..].iter_mut().zip(own).for_each(|(size, own)| *size = own.max(*size));
}
