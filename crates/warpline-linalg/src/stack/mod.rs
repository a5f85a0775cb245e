//! Many matrices of one shape, on the host or on a device.
//!
//! Small matrices are worked on in [batches](batch). A large one, or one that a batch leaves in
//! doubt, goes alone through the tiled algorithms.

pub(crate) mod batch;
mod cholesky;
pub(crate) mod copy;
pub(crate) mod cusolver;
pub(crate) mod device;
pub(crate) mod plan;
mod product;
mod solve;
pub(crate) mod tiles;

use std::ops::Range;

use warpline::{Place, Region, Runtime, Scope};

pub(crate) use device::DeviceStack;

use crate::error::{check_shape, check_square};
use crate::kernels::operation::Form;
use crate::tiling::Job;
use crate::{DenseMut, DenseRef, Error, Layout, Result, Scalar, Tiling};

/// Matrices of one shape that follow each other in memory. It may also be a single large one.
///
/// An operation takes further stacks for its results, in any layout, and waits for what it must
/// check. The results are in borrowed memory once the scope has ended. Of several matrices that
/// fail, the first is named by [`Error::InStack`].
///
/// ```
/// use warpline_linalg::{DenseMut, DenseRef, Error, Layout::RowMajor, Stack};
///
/// let (a, mut inverses) = ([0.0, 2.0, 1.0, 0.0, 4.0, 0.0, 0.0, 8.0], [0.0; 8]);
/// let a = DenseRef::new(&a, 4, 2, RowMajor)?;
/// let x = DenseMut::new(&mut inverses, 4, 2, RowMajor)?;
/// warpline::Runtime::new()?.scope(|scope| -> Result<(), Error> {
///     Stack::borrow(scope, a, 2)?.solve(None, &Stack::borrow_mut(scope, x, 2)?, false)
/// })?;
/// assert_eq!(inverses, [0.0, 1.0, 0.5, 0.0, 0.25, 0.0, 0.0, 0.125]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
pub struct Stack<'a, T> {
    /// The matrices as they are stored, side by side.
    pub(crate) region: Region<'a, T>,
    pub(crate) count: usize,
    pub(crate) form: Form,
    /// Where the memory is.
    pub(crate) home: Place,
}

impl<'a, T: Scalar> Stack<'a, T> {
    /// The `count` matrices that lie side by side in a region, or their transposes if they are
    /// row-major. `home` is where its memory is: work on a device's memory stays on that device.
    pub fn new(region: Region<'a, T>, count: usize, layout: Layout, home: Place) -> Result<Self> {
        if !region.cols().is_multiple_of(count) {
            return Err(Error::Uneven { lines: region.cols(), count });
        }
        let form = Form { transposed: layout == Layout::RowMajor, conjugated: false };
        Ok(Self { region, count, form, home })
    }

    /// The user's matrices, to read: `count` blocks of the rows of a row-major matrix, or of the
    /// columns of a column-major one.
    pub fn borrow(scope: &'a Scope<'a, '_>, all: DenseRef<'a, T>, count: usize) -> Result<Self> {
        let (len, lines, pitch, layout) = storage(all, count);
        Self::new(scope.borrow_region(all.values, len, lines, pitch)?, count, layout, Place::Cpu)
    }

    /// The same, to write.
    pub fn borrow_mut(
        scope: &'a Scope<'a, '_>,
        all: DenseMut<'a, T>,
        count: usize,
    ) -> Result<Self> {
        let (len, lines, pitch, layout) = storage(all.view(), count);
        let region = scope.borrow_region_mut(all.values, len, lines, pitch)?;
        Self::new(region, count, layout, Place::Cpu)
    }

    /// One column-major matrix for intermediate results.
    pub(crate) fn temporary(rt: &Runtime, shape: (usize, usize), home: Place) -> Result<Self> {
        Self::new(rt.zeros_region(shape.0, shape.1)?, 1, Layout::ColumnMajor, home)
    }

    /// The rows and columns of each matrix. They mean nothing if there is none.
    pub fn shape(&self) -> (usize, usize) {
        let (len, lines) = (self.region.rows(), self.region.cols() / self.count.max(1));
        if self.form.transposed { (lines, len) } else { (len, lines) }
    }

    /// The stack of these matrices.
    pub fn slice(&self, range: Range<usize>) -> Result<Self> {
        if range == (0..self.count) {
            return Ok(self.clone());
        }
        let lines = self.region.cols() / self.count.max(1);
        let region = self.region.part(.., range.start * lines..range.end * lines)?;
        Ok(Self { region, count: range.len(), ..*self })
    }

    pub(crate) fn get(&self, index: usize) -> Result<Self> {
        self.slice(index..index + 1)
    }

    /// A block of the only matrix.
    pub(crate) fn block(&self, rows: Range<usize>, cols: Range<usize>) -> Result<Self> {
        if (rows.len(), cols.len()) == self.shape() {
            return Ok(self.clone());
        }
        let (rows, cols) = if self.form.transposed { (cols, rows) } else { (rows, cols) };
        Ok(Self { region: self.region.part(rows, cols)?, ..*self })
    }

    pub(crate) fn t(&self) -> Self {
        Self { form: self.form.t(), ..self.clone() }
    }

    pub(crate) fn adjoint(&self) -> Self {
        let adjoint = Form { transposed: true, conjugated: T::IS_COMPLEX };
        Self { form: self.form.after(adjoint), ..self.clone() }
    }

    pub(crate) fn runtime(&self) -> &Runtime {
        self.region.runtime()
    }

    /// Of all the matrices.
    pub(crate) fn bytes(&self) -> usize {
        self.region.rows() * self.region.cols() * size_of::<T>()
    }

    /// Fails unless `other` has as many matrices, of this shape.
    pub(crate) fn check<U: Scalar>(
        &self,
        what: &'static str,
        other: &Stack<'_, U>,
        shape: (usize, usize),
    ) -> Result<()> {
        match other.count {
            count if count != self.count => Err(Error::Counts { counts: (self.count, count) }),
            0 => Ok(()),
            _ => check_shape(what, other.shape(), shape),
        }
    }

    pub(crate) fn check_square(&self) -> Result<()> {
        if self.count == 0 { Ok(()) } else { check_square(self.shape()) }
    }

    /// Where a job on these matrices runs.
    pub(crate) fn tiling(&self, job: Job) -> Tiling {
        match self.home {
            Place::Device(device) => job.tiling_on(self.runtime(), device..device + 1),
            _ => job.tiling(self.runtime(), self.runtime().is_auto()),
        }
    }

    /// Calls `work` for each matrix until one fails.
    pub(crate) fn each(&self, work: &mut dyn FnMut(usize) -> Result<()>) -> Result<()> {
        (0..self.count).try_for_each(|index| {
            work(index).map_err(|cause| match cause {
                cause if self.count == 1 || matches!(cause, Error::Runtime(_)) => cause,
                cause => Error::InStack { index, cause: Box::new(cause) },
            })
        })
    }

    /// Starts the download of a result, which would otherwise wait for the end of the scope.
    pub(crate) fn fetch_from(&self, place: Place) -> Result<()> {
        if self.home == Place::Cpu && place != Place::Cpu {
            self.runtime().task(self.region.read()).name("fetch").cpu(|_| ()).submit()?;
        }
        Ok(())
    }
}

/// The length, the number and the pitch of the lines, and their layout. A vector is better taken as
/// one line than as many of one element.
fn storage<T>(all: DenseRef<'_, T>, count: usize) -> (usize, usize, usize, Layout) {
    let (lines, len) = all.layout.major_minor(all.rows, all.cols);
    match lines.checked_div(count) {
        Some(each) if len == 1 && all.pitch == 1 && each * count == lines => {
            (each, count, each, all.t().layout)
        }
        _ => (len, lines, all.pitch, all.layout),
    }
}
