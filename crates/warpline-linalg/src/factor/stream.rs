//! Passing right-hand sides from host memory through a factor, and back.
//!
//! The copy of each tile and its two checks are tasks, so they run on all cores while other tiles cross the bus.

use std::cell::Cell;
use std::sync::{Mutex, PoisonError};

use warpline::{RegionRef, Runtime};

use crate::error::check_shape;
use crate::kernels::cpu::{self, input, output};
use crate::kernels::operation::Form;
use crate::norms::underflows_in;
use crate::scalar::Arithmetic;
use crate::simd::vectorised;
use crate::{Dense, DenseRef, Error, Layout, Matrix, Result, Scalar, Tiling};

/// Call when all tasks on this many columns of tiles have been submitted, to start their download.
pub(crate) type Finished<'f> = &'f dyn Fn(usize) -> Result<()>;

/// Submits the tasks that overwrite a matrix with its solution.
pub(crate) type Solve<'s, T> = &'s mut dyn FnMut(&Matrix<'_, T>, Finished<'_>) -> Result<()>;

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

/// Solves for `b` in its layout, or without one for the identity, column-major.
#[inline(never)]
pub(crate) fn solve<T: Scalar>(
    rt: &Runtime,
    (n, tiling): (usize, Tiling),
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
        let x = Matrix::borrow_mut(scope, x.view_mut(), tiling)?;
        let b = b.map(|b| Matrix::borrow(scope, b, tiling)).transpose()?;
        for (i, j) in x.positions() {
            let (to, from) = (x.at(i, j), b.as_ref().map(|b| b.at(i, j)));
            let (form, of_source) = (to.form, from.map_or(Form::PLAIN, |from| from.form));
            let accesses = (from.map(|from| from.region.read()), to.region.write());
            let task =
                scope.task(accesses).name("right-hand side").cpu(
                    move |(from, mut to)| match from {
                        Some(from) => {
                            measure(from, of_source, j * tiling.size, of_b);
                            cpu::copy(input(from, of_source.after(form)), output(to, false));
                        }
                        None => to.columns_mut().enumerate().for_each(|(col, values)| {
                            values.fill(T::zeroed());
                            if i == j {
                                values[col] = T::from_f64(1.0);
                            }
                        }),
                    },
                );
            task.submit()?;
        }
        let ((down, across), done) = (x.grid_shape(), Cell::new(0));
        let finished = |count: usize| {
            let cols = done.replace(count)..if down == 0 { 0 } else { count };
            for (i, j) in cols.flat_map(|j| (0..down).map(move |i| (i, j))) {
                let (tile, form) = (x.at(i, j).region, x.at(i, j).form);
                let task = scope.task(tile.read()).name("fetch");
                task.cpu(move |tile| measure(tile, form, j * tiling.size, of_x)).submit()?;
            }
            Ok(())
        };
        solve(&x, &finished).and_then(|()| finished(across))
    })?;
    let sizes = sizes.map(|sizes| sizes.into_inner().unwrap_or_else(PoisonError::into_inner));
    b.filter(|_| sizes[0].contains(&f64::INFINITY)).map_or(Ok(()), DenseRef::check_finite)?;
    Ok(Streamed { x, sizes })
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
