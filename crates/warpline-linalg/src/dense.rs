//! Plain matrices in host memory.
//!
//! A *line* is a column of a column-major matrix or a row of a row-major one. The constructors
//! prove that the last line ends inside the slice, so no offset of an element can overflow.

use std::ops::{Index, IndexMut};

use crate::Scalar;
use crate::memory::{self, TooLarge};

/// The order in which a matrix's elements lie in memory.
///
/// ```
/// use warpline_linalg::{DenseRef, Layout};
///
/// let values = [1.0, 2.0, 3.0, 4.0];
/// assert_eq!(DenseRef::new(&values, 2, 2, Layout::RowMajor)?[(0, 1)], 2.0);
/// assert_eq!(DenseRef::new(&values, 2, 2, Layout::ColumnMajor)?[(0, 1)], 3.0);
/// # Ok::<(), warpline_linalg::ShapeError>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Layout {
    /// Row after row, as in C and NumPy.
    RowMajor,
    /// Column after column, as in Fortran and BLAS.
    ColumnMajor,
}

impl Layout {
    /// Orders a row and a column as (which line, where in it), or a shape as (how many lines,
    /// how long each is).
    pub(crate) fn major_minor(self, row: usize, col: usize) -> (usize, usize) {
        match self {
            Layout::RowMajor => (row, col),
            Layout::ColumnMajor => (col, row),
        }
    }
}

/// The values given do not make a matrix of the shape given.
///
/// ```
/// use warpline_linalg::{Dense, Layout};
///
/// let error = Dense::new(vec![1.0; 5], 2, 3, Layout::RowMajor).unwrap_err();
/// assert_eq!(error.to_string(), "a 2 x 3 matrix takes 6 values, not 5");
/// ```
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ShapeError {
    /// There are too few values or, without a pitch, too many.
    #[error("a {rows} x {cols} matrix takes {needed} values, not {given}")]
    #[non_exhaustive]
    Length {
        /// The rows asked for.
        rows: usize,
        /// The columns asked for.
        cols: usize,
        /// The values from the first element to the last, gaps included.
        needed: u128,
        /// The length of the slice.
        given: usize,
    },
    /// Consecutive rows or columns would overlap.
    #[error("a pitch of {pitch} is too small: this shape and layout need at least {least}")]
    #[non_exhaustive]
    Pitch {
        /// The pitch asked for.
        pitch: usize,
        /// The length of a column if column-major, of a row if row-major.
        least: usize,
    },
}

/// A matrix in one `Vec`. Indices are `(row, column)`, from 0.
///
/// ```
/// use warpline_linalg::{Dense, Layout};
///
/// let mut a = Dense::<f64>::zeros(2, 3, Layout::ColumnMajor)?;
/// a[(0, 1)] = 7.0;
/// assert_eq!(a.as_slice(), [0.0, 0.0, 7.0, 0.0, 0.0, 0.0]);
/// # Ok::<(), warpline_linalg::TooLarge>(())
/// ```
#[derive(Clone, Debug)]
pub struct Dense<T> {
    pub(crate) values: Vec<T>,
    pub(crate) rows: usize,
    pub(crate) cols: usize,
    pub(crate) layout: Layout,
}

/// A borrowed matrix, which may be a block of a larger one.
///
/// ```
/// use warpline_linalg::{DenseRef, Layout};
///
/// let whole = [1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0, 8.0, 9.0];
/// let corner = DenseRef::pitched(&whole[4..], 2, 2, Layout::RowMajor, 3)?;
/// assert_eq!([corner[(0, 0)], corner[(1, 0)]], [5.0, 8.0]);
/// # Ok::<(), warpline_linalg::ShapeError>(())
/// ```
#[derive(Debug)]
pub struct DenseRef<'a, T> {
    /// Starts at the first element and ends at the last.
    pub(crate) values: &'a [T],
    pub(crate) rows: usize,
    pub(crate) cols: usize,
    pub(crate) layout: Layout,
    pub(crate) pitch: usize,
}

/// A mutably borrowed matrix, which may be a block of a larger one.
///
/// ```
/// use warpline_linalg::{DenseMut, Layout};
///
/// let mut whole = [0.0; 6];
/// let mut top = DenseMut::pitched(&mut whole, 2, 2, Layout::ColumnMajor, 3)?;
/// top[(1, 1)] = 1.0;
/// assert_eq!(whole, [0.0, 0.0, 0.0, 0.0, 1.0, 0.0]);
/// # Ok::<(), warpline_linalg::ShapeError>(())
/// ```
#[derive(Debug)]
pub struct DenseMut<'a, T> {
    /// Starts at the first element and ends at the last.
    pub(crate) values: &'a mut [T],
    pub(crate) rows: usize,
    pub(crate) cols: usize,
    pub(crate) layout: Layout,
    pub(crate) pitch: usize,
}

impl<T> Dense<T> {
    /// Takes exactly `rows * cols` values.
    pub fn new(
        values: Vec<T>,
        rows: usize,
        cols: usize,
        layout: Layout,
    ) -> Result<Self, ShapeError> {
        packed_pitch(values.len(), rows, cols, layout)?;
        Ok(Self { values, rows, cols, layout })
    }

    /// A matrix of zeros. A large one takes up memory only as it is written to.
    pub fn zeros(rows: usize, cols: usize, layout: Layout) -> Result<Self, TooLarge>
    where
        T: Scalar,
    {
        let values = memory::zeroed(rows as u128 * cols as u128)?;
        Ok(Self { values, rows, cols, layout })
    }

    /// Borrows the whole matrix.
    pub fn view(&self) -> DenseRef<'_, T> {
        let Self { rows, cols, layout, .. } = *self;
        let (_, pitch) = layout.major_minor(rows, cols);
        DenseRef { values: &self.values, rows, cols, layout, pitch }
    }

    /// Borrows the whole matrix for writing.
    pub fn view_mut(&mut self) -> DenseMut<'_, T> {
        let Self { rows, cols, layout, .. } = *self;
        let (_, pitch) = layout.major_minor(rows, cols);
        DenseMut { values: &mut self.values, rows, cols, layout, pitch }
    }

    /// The elements, in the order of [`layout`](Self::layout).
    pub fn as_slice(&self) -> &[T] {
        &self.values
    }

    /// The elements for writing, in the order of [`layout`](Self::layout).
    pub fn as_mut_slice(&mut self) -> &mut [T] {
        &mut self.values
    }

    /// Gives up the elements, in the order of [`layout`](Self::layout).
    pub fn into_vec(self) -> Vec<T> {
        self.values
    }

    #[track_caller]
    fn offset(&self, at: (usize, usize)) -> usize {
        self.view().offset(at)
    }
}

impl<'a, T> DenseRef<'a, T> {
    /// Borrows exactly `rows * cols` values.
    pub fn new(
        values: &'a [T],
        rows: usize,
        cols: usize,
        layout: Layout,
    ) -> Result<Self, ShapeError> {
        let pitch = packed_pitch(values.len(), rows, cols, layout)?;
        Ok(Self { values, rows, cols, layout, pitch })
    }

    /// Borrows a matrix whose columns (column-major) or rows (row-major) start `pitch` elements
    /// apart: BLAS's leading dimension. `values` must reach the last element and may go on.
    pub fn pitched(
        values: &'a [T],
        rows: usize,
        cols: usize,
        layout: Layout,
        pitch: usize,
    ) -> Result<Self, ShapeError> {
        let values = &values[..pitched_span(values.len(), rows, cols, layout, pitch)?];
        Ok(Self { values, rows, cols, layout, pitch })
    }

    /// The transpose. Nothing moves.
    pub(crate) fn t(self) -> Self {
        let layout =
            if self.layout == Layout::RowMajor { Layout::ColumnMajor } else { Layout::RowMajor };
        Self { rows: self.cols, cols: self.rows, layout, ..self }
    }

    /// The same matrix, for a `T` that is known to be real.
    pub(crate) fn as_real(self) -> DenseRef<'a, T::Real>
    where
        T: Scalar,
    {
        let Self { values, rows, cols, layout, pitch } = self;
        DenseRef { values: crate::scalar::parts(values), rows, cols, layout, pitch }
    }

    /// Each line without the gap after it. An empty matrix has none, whatever its other side.
    pub(crate) fn lines(self) -> impl Iterator<Item = &'a [T]> {
        let (_, length) = self.layout.major_minor(self.rows, self.cols);
        self.values.chunks(self.pitch.max(1)).map(move |line| &line[..length])
    }

    #[track_caller]
    fn offset(&self, (row, col): (usize, usize)) -> usize {
        let Self { rows, cols, .. } = *self;
        assert!(row < rows && col < cols, "({row}, {col}) is outside a {rows} x {cols} matrix");
        let (line, within) = self.layout.major_minor(row, col);
        line * self.pitch + within
    }
}

// A derive would ask for `T: Copy`.
impl<T> Clone for DenseRef<'_, T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for DenseRef<'_, T> {}

impl<'a, T> DenseMut<'a, T> {
    /// Borrows exactly `rows * cols` values.
    pub fn new(
        values: &'a mut [T],
        rows: usize,
        cols: usize,
        layout: Layout,
    ) -> Result<Self, ShapeError> {
        let pitch = packed_pitch(values.len(), rows, cols, layout)?;
        Ok(Self { values, rows, cols, layout, pitch })
    }

    /// As [`DenseRef::pitched`]. The values in the gaps are never touched.
    pub fn pitched(
        values: &'a mut [T],
        rows: usize,
        cols: usize,
        layout: Layout,
        pitch: usize,
    ) -> Result<Self, ShapeError> {
        let span = pitched_span(values.len(), rows, cols, layout, pitch)?;
        Ok(Self { values: &mut values[..span], rows, cols, layout, pitch })
    }

    /// Borrows the same matrix for reading.
    pub fn view(&self) -> DenseRef<'_, T> {
        let Self { rows, cols, layout, pitch, .. } = *self;
        DenseRef { values: self.values, rows, cols, layout, pitch }
    }

    #[track_caller]
    fn offset(&self, at: (usize, usize)) -> usize {
        self.view().offset(at)
    }
}

macro_rules! readable {
    ($($matrix:ty),*) => {$(
        impl<T> $matrix {
            /// The number of rows.
            pub fn rows(&self) -> usize {
                self.rows
            }

            /// The number of columns.
            pub fn cols(&self) -> usize {
                self.cols
            }

            /// The order of the elements in memory.
            pub fn layout(&self) -> Layout {
                self.layout
            }
        }

        impl<T> Index<(usize, usize)> for $matrix {
            type Output = T;

            #[track_caller]
            fn index(&self, at: (usize, usize)) -> &T {
                &self.values[self.offset(at)]
            }
        }
    )*};
}

readable!(Dense<T>, DenseRef<'_, T>, DenseMut<'_, T>);

impl<T> IndexMut<(usize, usize)> for Dense<T> {
    #[track_caller]
    fn index_mut(&mut self, at: (usize, usize)) -> &mut T {
        let offset = self.offset(at);
        &mut self.values[offset]
    }
}

impl<T> IndexMut<(usize, usize)> for DenseMut<'_, T> {
    #[track_caller]
    fn index_mut(&mut self, at: (usize, usize)) -> &mut T {
        &mut self.values[self.offset(at)]
    }
}

/// The pitch of a matrix that fills `given` values with no gaps.
fn packed_pitch(
    given: usize,
    rows: usize,
    cols: usize,
    layout: Layout,
) -> Result<usize, ShapeError> {
    let needed = rows as u128 * cols as u128;
    if needed != given as u128 {
        return Err(ShapeError::Length { rows, cols, needed, given });
    }
    Ok(layout.major_minor(rows, cols).1)
}

/// How many of the `given` values lie from the matrix's first element to its last.
fn pitched_span(
    given: usize,
    rows: usize,
    cols: usize,
    layout: Layout,
    pitch: usize,
) -> Result<usize, ShapeError> {
    let (lines, least) = layout.major_minor(rows, cols);
    if pitch < least {
        return Err(ShapeError::Pitch { pitch, least });
    }
    if rows == 0 || cols == 0 {
        return Ok(0);
    }
    let needed = (lines as u128 - 1) * pitch as u128 + least as u128;
    if needed > given as u128 {
        return Err(ShapeError::Length { rows, cols, needed, given });
    }
    Ok(needed as usize)
}

#[cfg(test)]
mod tests {
    use super::Layout::{ColumnMajor, RowMajor};
    use super::*;

    #[test]
    fn a_shape_whose_product_wraps_is_refused() {
        let half = 1 << (usize::BITS / 2);
        assert!(Dense::<f64>::new(vec![], half, half, RowMajor).is_err());
        assert!(DenseRef::pitched(&[0.0; 4], 3, 2, RowMajor, usize::MAX / 2 + 1).is_err());
        assert!(Dense::<f64>::zeros(usize::MAX, usize::MAX, RowMajor).is_err());
    }

    #[test]
    fn lines_may_not_overlap() {
        let error = DenseMut::pitched(&mut [0.0; 9], 3, 2, ColumnMajor, 2).unwrap_err();
        assert_eq!(error, ShapeError::Pitch { pitch: 2, least: 3 });
    }

    #[test]
    fn the_last_line_needs_no_gap_after_it() {
        let values = [1, 2, 0, 3, 4, 0, 0, 0];
        for given in 5..=8 {
            let a = DenseRef::pitched(&values[..given], 2, 2, RowMajor, 3).unwrap();
            assert_eq!(a.lines().collect::<Vec<_>>(), [[1, 2], [3, 4]]);
        }
        assert!(DenseRef::pitched(&values[..4], 2, 2, RowMajor, 3).is_err());
    }

    #[test]
    fn an_empty_matrix_has_no_lines() {
        for layout in [RowMajor, ColumnMajor] {
            let a = DenseRef::<f64>::new(&[], 0, usize::MAX, layout).unwrap();
            assert_eq!(a.lines().count(), 0);
        }
    }

    #[test]
    fn a_write_through_a_view_reaches_the_owner() {
        let mut a = Dense::<f32>::zeros(2, 3, RowMajor).unwrap();
        a.view_mut()[(1, 0)] = 5.0;
        assert_eq!(a.view()[(1, 0)], 5.0);
        assert_eq!(a.into_vec(), [0.0, 0.0, 0.0, 5.0, 0.0, 0.0]);
    }

    #[test]
    #[should_panic(expected = "(2, 0) is outside a 2 x 2 matrix")]
    fn an_index_does_not_run_into_the_next_line() {
        let _ = DenseRef::new(&[0.0; 4], 2, 2, ColumnMajor).unwrap()[(2, 0)];
    }
}
