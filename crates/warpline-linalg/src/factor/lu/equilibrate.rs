//! Scaling rows and columns by powers of two, so that their units do not decide the pivots.
//!
//! A column is scaled as it arrives. A row's scale is known only once all columns have, and few matrices
//! need any. So the first factorisation starts without, and is stopped if the rows prove to differ.

use std::collections::VecDeque;
use std::sync::atomic::Ordering::Relaxed;

use warpline::{Data, Place, Region, Runtime};

use super::factor::{self, Submitted};
use super::kernels::{ColumnSurvey, RowSurvey, copy_in, survey};
use super::panels::Panels;
use crate::kernels::TileTasks;
use crate::kernels::operation::Form;
use crate::matrix::zeros_with_owner_of;
use crate::norms::{norm2, scale_for};
use crate::{Error, Matrix, Result, Scalar, Tiling, dealt};

/// Rows whose sizes differ by at most this factor are left as they are, unless the matrix then seems singular.
const TOLERATED_SPREAD: f64 = 256.0;
/// Scales that differ by at most this factor could not change that verdict.
const NEGLIGIBLE_SPREAD: f64 = 2.0;

/// A matrix on its way into panels of `F`.
pub(super) trait Feed<F> {
    /// Submits the tasks that fill a panel by [`Pass::load`].
    fn load(
        &self,
        pass: &Pass,
        j: usize,
        tasks: TileTasks,
        panel: &Region<'static, F>,
    ) -> Result<()>;
    /// The error for the matrix's first value that is not finite.
    fn not_finite(&self) -> Error;
    /// Whether the panels are `f32` on a GPU, and may be [split](super::kernels::split_panel).
    fn splits(&self) -> bool {
        false
    }
}

impl<T: Scalar> Feed<T> for Matrix<'_, T> {
    fn load(
        &self,
        pass: &Pass,
        j: usize,
        tasks: TileTasks,
        panel: &Region<'static, T>,
    ) -> Result<()> {
        pass.load(self, j, tasks, panel)
    }

    fn not_finite(&self) -> Error {
        let checked =
            if self.is_distributed() { dealt::check_finite(self) } else { self.check_finite() };
        checked.err().unwrap_or(Error::Overflow)
    }
}

/// One pass over the matrix.
pub(super) struct Pass {
    /// The form of the matrix that is factored.
    form: Form,
    width: usize,
    row_scales: Option<Data<'static, f64>>,
    columns: Data<'static, ColumnSurvey>,
    rows: Data<'static, RowSurvey>,
}

impl Pass {
    /// Submits the tasks that copy block column `j` of `a`, scale it and measure it.
    #[inline(never)]
    pub fn load<T: Scalar>(
        &self,
        a: &Matrix<'_, T>,
        j: usize,
        tasks: TileTasks,
        block: &Region<'_, T>,
    ) -> Result<()> {
        let first = j * self.width;
        copy_in(
            tasks,
            &a.in_form(self.form).pieces(first..first + block.cols())?,
            self.row_scales.as_ref(),
            block,
        )?;
        let (columns, rows) =
            (zeros_with_owner_of(block, block.cols())?, zeros_with_owner_of(block, a.rows())?);
        survey(tasks, block, &columns, &rows)?;
        self.gather(first, &columns, &rows)
    }

    fn gather(
        &self,
        first: usize,
        columns: &Data<'_, ColumnSurvey>,
        rows: &Data<'_, RowSurvey>,
    ) -> Result<()> {
        let accesses = (columns.read(), rows.read(), self.columns.update(), self.rows.update());
        let task = self
            .rows
            .runtime()
            .task(accesses)
            .name("equilibrate")
            .place(Place::Cpu)
            .priority(i32::MAX);
        let task = task.cpu(move |(columns, rows, all_columns, all_rows)| {
            all_columns[first..][..columns.len()].copy_from_slice(columns);
            for (all, own) in all_rows.iter_mut().zip(rows) {
                all.largest = [0, 1].map(|k| all.largest[k].max(own.largest[k]));
                all.product += own.product;
            }
        });
        Ok(task.submit()?)
    }
}

/// The scaled matrix `Â = R S C`, of which the panels hold the factors. `S` is a form of the user's matrix.
#[derive(Clone)]
pub(super) struct Scaled {
    pub form: Form,
    /// The diagonals of `R` and of `C`.
    pub scales: [Vec<f64>; 2],
    /// A lower bound on `‖Â‖₂`, and mostly near it.
    pub norm: f64,
    pub frobenius_norm: f64,
}

impl Scaled {
    /// The binary logarithm of the factor by which the scales multiply the determinant.
    pub fn log2_scale(&self) -> f64 {
        log2_product(self.scales.iter().flatten())
    }
}

/// A factorisation that has been submitted, and whose scales will do as far as can be told without it.
pub(super) struct Attempt<F: 'static> {
    pub panels: Panels<F>,
    pub submitted: Submitted,
    pub scaled: Scaled,
}

/// The factorisations of one matrix that are worth trying.
pub(super) struct Attempts<'a, F: 'static> {
    feed: &'a dyn Feed<F>,
    new_panels: Box<dyn Fn() -> Result<Panels<F>> + 'a>,
    form: Form,
    /// The scales of the rows that are still to be tried. `None` leaves them unscaled.
    candidates: VecDeque<Option<Vec<f64>>>,
    /// [`Scaled::log2_scale`] for the last candidate.
    rival: f64,
    /// The binary logarithm of the Frobenius norm of the user's matrix, after the first attempt.
    pub log2_norm: f64,
}

impl<'a, F: Scalar> Attempts<'a, F> {
    pub fn new(
        feed: &'a dyn Feed<F>,
        rt: &'a Runtime,
        (n, tiling): (usize, Tiling),
        is_distributed: bool,
        form: Form,
    ) -> Self {
        let new_panels = Box::new(move || Panels::new(rt, n, tiling, is_distributed));
        Self { feed, new_panels, form, candidates: [None].into(), rival: 0.0, log2_norm: 0.0 }
    }

    /// Starts again, with the pivots chosen along the other direction.
    pub fn transpose(&mut self) {
        (self.form, self.candidates) = (self.form.t(), [None].into());
    }

    pub fn has_next(&self) -> bool {
        !self.candidates.is_empty()
    }

    /// Call only while there [is one](Self::has_next).
    #[inline(never)]
    pub fn next(&mut self) -> Result<Attempt<F>> {
        loop {
            let (row_scales, panels) =
                (self.candidates.pop_front().flatten(), (self.new_panels)()?);
            let (rt, n) = (&panels.rt, panels.n);
            let pass = Pass {
                form: self.form,
                width: panels.tiling.size,
                row_scales: row_scales.clone().map(|scales| rt.data(scales)),
                columns: rt.zeros(n)?,
                rows: rt.zeros(n)?,
            };
            let mut load = |j, tasks| self.feed.load(&pass, j, tasks, &panels.regions[j]);
            let submitted = factor::submit(&panels, self.feed.splits(), &mut load)?;
            let (columns, rows) = rt
                .host((pass.columns.read(), pass.rows.read()), |(columns, rows)| {
                    (columns.to_vec(), rows.to_vec())
                })?;
            if columns.iter().any(|column| column.scale == 0.0) {
                panels.stop.store(true, Relaxed);
                return Err(self.feed.not_finite());
            }
            let is_first = row_scales.is_none();
            let scaled =
                summarise(self.form, row_scales.unwrap_or_else(|| vec![1.0; n]), &columns, &rows);
            // No element is above 2 with either candidate, so the larger determinant has the less to cancel.
            let will_do = match is_first {
                true => self.plan(&columns, &rows) <= TOLERATED_SPREAD,
                false => !self.has_next() || scaled.log2_scale() + n as f64 >= self.rival,
            };
            if will_do {
                return Ok(Attempt { panels, submitted, scaled });
            }
            panels.stop.store(true, Relaxed);
        }
    }

    /// Finds the candidates from the pass without scales: the rows scaled before the columns, and after them. In
    /// a sparse matrix, only the right order undoes the units. Returns how far the rows differed in that pass.
    fn plan(&mut self, columns: &[ColumnSurvey], rows: &[RowSurvey]) -> f64 {
        let [before, after] = [0, 1].map(|k| {
            let sizes = rows.iter().map(|row| {
                if row.largest[0] == 0.0 { 0.0 } else { row.largest[k].max(f64::MIN_POSITIVE) }
            });
            let (least, most) = sizes
                .clone()
                .filter(|&size| size > 0.0)
                .fold((f64::INFINITY, 0.0), |(least, most), size| {
                    (size.min(least), size.max(most))
                });
            // No row is scaled down, which could cost its small elements their digits.
            let scale =
                |size| (scale_for(size) / scale_for(most)).clamp(1.0, scale_for(f64::MIN_POSITIVE));
            (Vec::from_iter(sizes.map(scale)), most / least)
        });
        let (spread, least) =
            (after.1, columns.iter().map(|column| column.scale).fold(f64::INFINITY, f64::min));
        self.rival = log2_product(after.0.iter().chain(columns.iter().map(|column| &column.scale)));
        self.candidates.extend(
            [before, after]
                .into_iter()
                .filter(|(_, spread)| *spread > NEGLIGIBLE_SPREAD)
                .map(|(scales, _)| Some(scales)),
        );
        let squares = columns.iter().map(|column| column.squares * (least / column.scale).powi(2));
        self.log2_norm = squares.sum::<f64>().log2() / 2.0 - least.log2();
        spread
    }
}

fn summarise(
    form: Form,
    row_scales: Vec<f64>,
    columns: &[ColumnSurvey],
    rows: &[RowSurvey],
) -> Scaled {
    let vector = norm2(&Vec::from_iter(columns.iter().map(|column| column.product)));
    let image = norm2(&Vec::from_iter(rows.iter().map(|row| row.product)));
    let squares = columns.iter().map(|column| column.squares);
    Scaled {
        form,
        scales: [row_scales, columns.iter().map(|column| column.scale).collect()],
        // `max` passes over the NaN of a vector of zeros.
        norm: squares.clone().fold(1.0, f64::max).sqrt().max(image / vector),
        frobenius_norm: squares.sum::<f64>().sqrt(),
    }
}

fn log2_product<'s>(scales: impl Iterator<Item = &'s f64>) -> f64 {
    scales.map(|scale| (scale.to_bits() >> 52) as f64 - 1023.0).sum()
}
