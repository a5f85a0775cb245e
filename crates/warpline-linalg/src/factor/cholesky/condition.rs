//! The steps of the [condition estimate](crate::condition) on a tiled factor.
//!
//! A step solves with `L Lᴴ` for one vector and multiplies another by it. Both use the tiles in the
//! order of a substitution, so they run along with the substitution of the right-hand sides and
//! need no transfers of their own.

use std::cell::Cell;
use std::ops::Range;
use std::sync::Arc;

use warpline::{Data, Place, Region};

use crate::condition::{Factors, Iterates};
use crate::kernels::{Operand, TileTasks};
use crate::matrix::{region_with_owner_of, zeros_with_owner_of};
use crate::scalar::Arithmetic;
use crate::triangular::{solve_triangular_with, tiles_in_order};
use crate::{Matrix, Result, Scalar, Triangle};

pub(super) struct Probe<'a, T: 'static> {
    lower: Matrix<'a, T>,
    parts: Vec<Part<T>>,
    /// From this row of tiles on, the step's vector to multiply is 0.
    zeros_from: Cell<usize>,
}

/// What belongs to one row of tiles.
struct Part<T: 'static> {
    rows: Range<usize>,
    /// The diagonal of `A`, whose square roots equilibrate it.
    diagonal: Data<'static, T>,
    solved: Region<'static, T>,
    multiplied: Region<'static, T>,
}

impl<'a, T: Scalar> Probe<'a, T> {
    pub fn new(lower: &Matrix<'a, T>) -> Result<Self> {
        let part = |k| {
            let (tile, first) = (lower.at(k, k).region, k * lower.tiling().size);
            Ok(Part {
                rows: first..first + tile.rows(),
                diagonal: zeros_with_owner_of(tile, tile.rows())?,
                solved: region_with_owner_of(tile, tile.rows(), 1)?,
                multiplied: region_with_owner_of(tile, tile.rows(), 1)?,
            })
        };
        let parts = (0..lower.grid_shape().0).map(part).collect::<Result<_>>()?;
        Ok(Self { lower: lower.clone(), parts, zeros_from: Cell::new(0) })
    }

    /// Takes a part of the diagonal from tile `(k, k)` of `a`, before that is overwritten.
    pub fn take_diagonal(&self, tasks: TileTasks, a: &Matrix<'_, T>, k: usize) -> Result<()> {
        tasks.diagonal(a.at(k, k).region, &self.parts[k].diagonal)
    }

    /// Takes the diagonal from the factor instead: the sums of the squares in its rows.
    pub fn rebuild_diagonal(&self) -> Result<()> {
        let layout = self.lower.layout();
        for (i, k) in tiles_in_order(Triangle::Lower, self.parts.len()) {
            let (tile, sums) = (self.lower.at(i, k).region, &self.parts[i].diagonal);
            let tasks = TileTasks { place: Place::Cpu, ..self.lower.tasks_for(i, k) };
            let task = tasks.begin(tile, (tile.read(), sums.update())).name("diagonal");
            let task = task.cpu(move |(tile, sums)| {
                for (line, values) in tile.columns().enumerate() {
                    for (within, value) in values.iter().enumerate() {
                        let (row, col) = layout.major_minor(line, within);
                        if i > k || row >= col {
                            sums[row] = T::from_f64(sums[row].real() + value.to_c64().norm_sqr());
                        }
                    }
                }
            });
            task.submit()?;
        }
        Ok(())
    }

    /// Submits the start of a step.
    pub fn begin(&self, vectors: Iterates) -> Result<()> {
        let used =
            vectors.multiplied.iter().rposition(|&value| value != 0.0).map_or(0, |last| last + 1);
        self.zeros_from.set(self.lower.tiling().count(used.div_ceil(T::PARTS)));
        let vectors = Arc::new(vectors);
        for part in &self.parts {
            let (vectors, rows) = (vectors.clone(), part.rows.clone());
            let accesses = (part.solved.write(), part.multiplied.write(), part.diagonal.read());
            let task = self.lower.runtime().task(accesses).name("probe");
            let task = task.cpu(move |(mut solved, mut multiplied, diagonal)| {
                for (i, row) in rows.enumerate() {
                    let root = diagonal[i].real().sqrt();
                    solved[(i, 0)] = T::from_c64(T::from_parts(&vectors.solved, row) * root);
                    multiplied[(i, 0)] =
                        T::from_c64(T::from_parts(&vectors.multiplied, row) / root);
                }
            });
            task.submit()?;
        }
        Ok(())
    }

    /// Submits the whole of the first step, and the solution for `b`.
    pub fn solve(&self, b: Option<&Matrix<'_, T>>) -> Result<()> {
        self.begin(Iterates::probe(self.lower.rows() * T::PARTS))?;
        self.substitute(Triangle::Lower, b)?;
        self.substitute(Triangle::Upper, b)
    }

    /// Submits the work of one tile of `L` in the forward substitution. `b` is at most one column
    /// of tiles.
    pub fn forward_step(&self, b: Option<&Matrix<'_, T>>, (i, k): (usize, usize)) -> Result<()> {
        let (tasks, tile) = (self.lower.tasks_for(i, k), self.lower.at(i, k));
        match b.filter(|b| b.cols() > 0) {
            Some(b) if i == k => tasks.trsm(true, 1.0, tile, b.at(k, 0))?,
            Some(b) => tasks.gemm(-1.0, tile, b.at(k, 0), 1.0, b.at(i, 0))?,
            None => {}
        }
        self.visit(Triangle::Lower, &self.lower, (i, k))
    }

    /// Submits the substitution with `L` or `Lᴴ`, for the probe and for `b`.
    pub fn substitute(&self, triangle: Triangle, b: Option<&Matrix<'_, T>>) -> Result<()> {
        let a = if triangle == Triangle::Lower { self.lower.clone() } else { self.lower.adjoint() };
        let visit = |i, k| self.visit(triangle, &a, (i, k));
        match b.filter(|b| b.cols() > 0) {
            Some(b) => solve_triangular_with(triangle, 1.0.into(), &a, b, &visit),
            None => tiles_in_order(triangle, self.parts.len()).try_for_each(|(i, k)| visit(i, k)),
        }
    }

    /// Submits the work of one tile in solving with a triangle of `a`, and in multiplying by its
    /// adjoint.
    fn visit(&self, triangle: Triangle, a: &Matrix<'_, T>, (i, k): (usize, usize)) -> Result<()> {
        let (tasks, tile, is_lower) = (a.tasks_for(i, k), a.at(i, k), triangle == Triangle::Lower);
        let solved = |row: usize| Operand::plain(&self.parts[row].solved);
        let multiplied = |row: usize| Operand::plain(&self.parts[row].multiplied);
        if i == k {
            tasks.trsm(is_lower, 1.0, tile, solved(k))?;
        } else {
            tasks.gemm(-1.0, tile, solved(k), 1.0, solved(i))?;
        }
        match i < self.zeros_from.get() {
            true if i == k => tasks.trmm(!is_lower, tile.adjoint(), multiplied(k))?,
            true => tasks.gemm(1.0, tile.adjoint(), multiplied(i), 1.0, multiplied(k))?,
            false => {}
        }
        if !is_lower && i == 0 { self.fetch(k) } else { Ok(()) }
    }

    /// Downloads a finished part now, so that the downloads do not queue up at the end. It is
    /// declared as an update so that it precedes the read that reports a failure.
    fn fetch(&self, k: usize) -> Result<()> {
        let Part { solved, multiplied, .. } = &self.parts[k];
        if self.lower.tiling().place != Place::Cpu && !self.lower.is_distributed() {
            let accesses = (solved.update(), multiplied.update());
            self.lower.runtime().task(accesses).name("fetch").cpu(|_| ()).submit()?;
        }
        Ok(())
    }

    /// Waits for a step's result. It comes with the diagonal of `A`.
    pub fn finish(&self) -> Result<(Iterates, Vec<f64>)> {
        let accesses = self
            .parts
            .iter()
            .map(|part| (part.solved.read(), part.multiplied.read(), part.diagonal.read()));
        Ok(self.lower.runtime().host(Vec::from_iter(accesses), |parts| {
            let (mut images, mut whole) = (Iterates { solved: vec![], multiplied: vec![] }, vec![]);
            for (solved, multiplied, diagonal) in parts {
                for (i, element) in diagonal.iter().map(|element| element.real()).enumerate() {
                    images.solved.extend(T::parts_of(solved[(i, 0)].to_c64() * element.sqrt()));
                    images
                        .multiplied
                        .extend(T::parts_of(multiplied[(i, 0)].to_c64() / element.sqrt()));
                    whole.push(element);
                }
            }
            (images, whole)
        })?)
    }
}

impl<T: Scalar> Factors for Probe<'_, T> {
    const IS_DEFINITE: bool = true;

    fn apply(&self, vectors: Iterates, _transposed: bool) -> Result<Iterates> {
        self.begin(vectors)?;
        self.substitute(Triangle::Lower, None)?;
        self.substitute(Triangle::Upper, None)?;
        Ok(self.finish()?.0)
    }
}
