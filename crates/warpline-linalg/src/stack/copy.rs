//! Copies of parts of matrices, which measure what they copy.

use std::ops::Range;

use bytemuck::{Pod, Zeroable};
use faer::MatMut;
use faer::reborrow::{Reborrow, ReborrowMut};
use warpline::access::ReadRegion;
use warpline::{Data, Launch, Place, Runtime};

use super::device::{DeviceStack, Queue, kernel};
use crate::kernels::cpu::{self, View, column, input, output};
use crate::kernels::cuda::BodyResult;
use crate::scalar::Arithmetic;
use crate::simd::vectorised;
use crate::{Error, Result, Scalar, Stack};

/// Which elements a copy reads. It writes zeros for the rest.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Part {
    All,
    /// Those on and above the diagonal that starts in this row.
    Upper(isize),
    Lower,
    /// The lower triangle, with only the real parts of its diagonal.
    Hermitian,
    /// The same of the mean of the matrix and its adjoint.
    Mean,
    /// None: it writes ones on the diagonal that starts in this row.
    Ones(isize),
}

impl Part {
    pub const ZEROS: Self = Self::Ones(isize::MIN / 2);

    /// The rows of a column that are read, of `rows` in all.
    fn rows(self, col: usize, rows: usize) -> Range<usize> {
        match self {
            Self::All | Self::Mean => 0..rows,
            Self::Upper(top) => 0..(col + 1).saturating_add_signed(top).min(rows),
            Self::Lower | Self::Hermitian => col.min(rows)..rows,
            Self::Ones(_) => 0..0,
        }
    }

    /// As in `kernels.cuh`.
    fn encoded(self) -> [isize; 2] {
        match self {
            Self::All => [0, 0],
            Self::Upper(top) => [1, top],
            Self::Lower => [2, 0],
            Self::Hermitian => [3, 0],
            Self::Mean => [4, 0],
            Self::Ones(top) => [5, top],
        }
    }
}

/// What a copy has found. If a value is not finite, `largest` is infinite, and zeros replace it.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Survey {
    /// The largest [size](Arithmetic::size).
    pub largest: f64,
    /// For [`Part::Mean`], the largest size of a difference between the triangles.
    pub asymmetry: f64,
}

/// `to = from`, for a row- or column-major `to`.
#[inline(never)]
pub(crate) fn on_cpu<T: Scalar>(from: View<'_, T>, part: Part, mut to: MatMut<'_, T>) -> Survey {
    let (mut survey, (rows, cols)) = (Survey::default(), to.shape());
    cpu::copy_any(from, to.rb_mut());
    for col in (0..cols).filter(|_| part != Part::All) {
        for row in (col..rows).filter(|_| part == Part::Mean) {
            let (own, mirrored) = (to[(row, col)], to[(col, row)].conjugate());
            survey.asymmetry = survey.asymmetry.max((own - mirrored).size());
            to[(row, col)] = own + (mirrored - own).times(0.5);
        }
        let kept = if part == Part::Mean { col..rows } else { part.rows(col, rows) };
        (0..kept.start).chain(kept.end..rows).for_each(|row| to[(row, col)] = T::zeroed());
        if matches!(part, Part::Hermitian | Part::Mean) {
            to[(col, col)] = T::from_f64(to[(col, col)].real());
        }
    }
    let lines = if to.row_stride() == 1 { to.rb() } else { to.rb().transpose() };
    vectorised(
        #[inline(always)]
        || {
            for line in 0..lines.ncols() {
                survey.largest = survey.largest.max(cpu::largest(column(lines, line)));
            }
        },
    );
    if survey.largest == f64::INFINITY {
        cpu::map(to, |_| T::zeroed());
    }
    survey
}

impl<T: Scalar> Queue<'_, '_, T> {
    /// `to = from`. Either address may be 0. It raises the surveys at the first, and scales each
    /// matrix to a size of about 1 by those at the second.
    pub fn copy(
        &mut self,
        (from, part): (DeviceStack, Part),
        to: DeviceStack,
        [raised, scaling]: [u64; 2],
    ) -> BodyResult {
        const SIDE: usize = 16;
        let squares = to.rows.div_ceil(SIDE) * to.cols.div_ceil(SIDE);
        let blocks = squares.min((4096 / to.count).max(1));
        if blocks == 0 {
            return Ok(());
        }
        let launch = Launch::new([to.count, blocks, 1], [SIDE as u32, SIDE as u32, 1]);
        // SAFETY: see the top of `device.rs`.
        unsafe { self.launch(kernel!("copy"), launch, (from, to, part.encoded(), raised, scaling)) }
    }
}

/// A block of one matrix, which unlike [`Stack::block`] does not cut its region.
#[derive(Clone)]
pub(crate) struct Window<'a, T> {
    pub of: Stack<'a, T>,
    pub rows: Range<usize>,
    pub cols: Range<usize>,
    pub part: Part,
    /// The row and the column of the target at which its copy starts.
    pub corner: (usize, usize),
}

impl<'a, T: Scalar> Stack<'a, T> {
    pub(crate) fn window(&self) -> Window<'a, T> {
        let (rows, cols) = self.shape();
        Window { of: self.clone(), rows: 0..rows, cols: 0..cols, part: Part::All, corner: (0, 0) }
    }

    /// A device does not keep its copy of the host's memory.
    pub(crate) fn read_at(&self, place: Place) -> ReadRegion<'_, T> {
        let is_passing = self.home == Place::Cpu && place != Place::Cpu;
        if is_passing { self.region.read_once() } else { self.region.read() }
    }

    /// Submits the task that fills the only matrix from these windows, on a background of
    /// [`Part::Ones`].
    #[inline(never)]
    pub(crate) fn assemble(
        &self,
        place: Place,
        windows: &[Window<'_, T>],
        background: Part,
    ) -> Result<Data<'static, Survey>> {
        let (rt, target) = (self.runtime(), DeviceStack::like(self));
        let area: usize = windows.iter().map(|each| each.rows.len() * each.cols.len()).sum();
        let background = (area < target.rows * target.cols).then_some(background);
        let sources = Vec::from_iter(windows.iter().map(|window| window.of.read_at(place)));
        let for_cpu = Vec::from_iter(windows.iter().map(|each| {
            let (top, left) = each.corner;
            let span = (top..top + each.rows.len(), left..left + each.cols.len());
            (DeviceStack::like(&each.of), (each.rows.clone(), each.cols.clone()), each.part, span)
        }));
        let (for_gpu, survey) = (for_cpu.clone(), rt.zeros::<Survey>(1)?);
        let task = rt.task((sources, self.region.write(), survey.update())).name("copy");
        let task = task.place(place).cpu(move |(sources, to, survey)| {
            let mut to = output(to, target.form().transposed);
            if let Some(Part::Ones(top)) = background {
                fill(to.rb_mut(), top);
            }
            for (from, (like, (rows, cols), part, span)) in sources.into_iter().zip(for_cpu) {
                let shape = (rows.len(), cols.len());
                let from = input(from, like.form()).block((rows.start, cols.start), shape);
                let to = to.rb_mut().submatrix_mut(span.0.start, span.1.start, shape.0, shape.1);
                survey[0].largest = survey[0].largest.max(on_cpu(from, part, to).largest);
            }
        });
        let task = task.gpu(move |gpu, (sources, to, survey)| {
            let (mut queue, to) =
                (Queue::<T>::new(gpu, 0, 0), target.at(to.ptr() as u64, to.pitch()));
            background.map(|part| queue.copy((to, part), to, [0, 0])).transpose()?;
            sources.iter().zip(for_gpu).try_for_each(|(from, (like, (rows, cols), part, span))| {
                let from = like.at(from.ptr() as u64, from.pitch()).block::<T>(rows, cols);
                queue.copy((from, part), to.block::<T>(span.0, span.1), [survey.ptr() as u64, 0])
            })
        });
        task.submit()?;
        self.fetch_from(place).map(|()| survey)
    }

    /// Fails with the first NaN or infinity.
    pub fn check_finite(&self) -> Result<()> {
        self.each(&mut |index| self.get(index)?.check_part(Part::All))
    }

    /// The same for what a copy reads of the only matrix.
    pub(crate) fn check_part(&self, part: Part) -> Result<()> {
        let (rows, cols) = self.shape();
        let found = self.runtime().host(self.region.read(), |a| {
            let a = input(a, self.form).values;
            let mut all = (0..cols).flat_map(|col| part.rows(col, rows).map(move |row| (row, col)));
            all.find_map(|(row, col)| Some((row, col, a[(row, col)].non_finite()?)))
        })?;
        found.map_or(Ok(()), |(row, col, value)| Err(Error::NotFinite { row, col, value }))
    }
}

/// Zeros, with ones on the diagonal that starts in row `top`.
pub(crate) fn fill<T: Scalar>(mut a: MatMut<'_, T>, top: isize) {
    cpu::map(a.rb_mut(), |_| T::zeroed());
    for col in 0..a.ncols() {
        if let Some(row) = col.checked_add_signed(top).filter(|&row| row < a.nrows()) {
            a[(row, col)] = T::from_f64(1.0);
        }
    }
}

/// Waits for these copies, and gives the largest size that they have found.
pub(crate) fn largest(rt: &Runtime, surveys: &[Data<'_, Survey>]) -> Result<f64> {
    let reads = Vec::from_iter(surveys.iter().map(Data::read));
    Ok(rt.host(reads, |all| all.iter().map(|survey| survey[0].largest).fold(0.0, f64::max))?)
}
