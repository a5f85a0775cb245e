//! A region as a CPU body sees it. Two tiles of a matrix interleave in memory, so neither can be
//! a slice.

use std::marker::PhantomData;
use std::ops::{Index, IndexMut};
use std::{fmt, slice};

/// A column-major region to read, indexed by `(row, column)`.
pub struct RegionRef<'a, T> {
    first: *const T,
    rows: usize,
    cols: usize,
    pitch: usize,
    borrow: PhantomData<&'a [T]>,
}

/// A column-major region to write, indexed by `(row, column)`.
pub struct RegionMut<'a, T> {
    region: RegionRef<'a, T>,
    borrow: PhantomData<&'a mut [T]>,
}

// SAFETY: it is a shared borrow of `T`s.
unsafe impl<T: Sync> Send for RegionRef<'_, T> {}

// SAFETY: as above.
unsafe impl<T: Sync> Sync for RegionRef<'_, T> {}

impl<'a, T> RegionRef<'a, T> {
    /// # Safety
    ///
    /// `first` is aligned, and each column is valid to read for `'a`.
    pub(crate) unsafe fn from_raw(first: *const T, rows: usize, cols: usize, pitch: usize) -> Self {
        Self { first, rows, cols, pitch, borrow: PhantomData }
    }

    /// The number of rows.
    pub fn rows(&self) -> usize {
        self.rows
    }

    /// The number of columns.
    pub fn cols(&self) -> usize {
        self.cols
    }

    /// The number of elements from the start of one column to the start of the next.
    pub fn pitch(&self) -> usize {
        self.pitch
    }

    /// The first element. The gaps between the columns may belong to other tasks.
    pub fn ptr(&self) -> *const T {
        self.first
    }

    /// One column. Panics if there is no such column.
    pub fn col(&self, col: usize) -> &'a [T] {
        // SAFETY: the caller of `from_raw` guaranteed this column.
        unsafe { slice::from_raw_parts(self.start_of(col), self.rows) }
    }

    /// The columns, in order.
    pub fn columns(self) -> impl ExactSizeIterator<Item = &'a [T]> {
        (0..self.cols).map(move |col| self.col(col))
    }

    fn start_of(&self, col: usize) -> *const T {
        assert!(col < self.cols, "column {col} of a region that has {}", self.cols);
        self.first.wrapping_add(if self.rows == 0 { 0 } else { col * self.pitch })
    }
}

impl<'a, T> RegionMut<'a, T> {
    /// # Safety
    ///
    /// `first` is aligned, and the columns are disjoint and exclusively borrowed for `'a`.
    pub(crate) unsafe fn from_raw(first: *mut T, rows: usize, cols: usize, pitch: usize) -> Self {
        // SAFETY: this function's contract is the stronger one.
        let region = unsafe { RegionRef::from_raw(first, rows, cols, pitch) };
        Self { region, borrow: PhantomData }
    }

    /// The same region, to read.
    pub fn view(&self) -> RegionRef<'_, T> {
        self.region
    }

    /// The number of rows.
    pub fn rows(&self) -> usize {
        self.region.rows
    }

    /// The number of columns.
    pub fn cols(&self) -> usize {
        self.region.cols
    }

    /// The number of elements from the start of one column to the start of the next.
    pub fn pitch(&self) -> usize {
        self.region.pitch
    }

    /// The first element. The gaps between the columns may belong to other tasks.
    pub fn ptr(&mut self) -> *mut T {
        self.region.first.cast_mut()
    }

    /// One column. Panics if there is no such column.
    pub fn col_mut(&mut self, col: usize) -> &mut [T] {
        // SAFETY: the caller of `from_raw` guaranteed this column, and `self` stays borrowed.
        unsafe { slice::from_raw_parts_mut(self.region.start_of(col).cast_mut(), self.rows()) }
    }

    /// The columns, in order.
    pub fn columns_mut(&mut self) -> impl ExactSizeIterator<Item = &mut [T]> {
        let region = self.region;
        // SAFETY: as in `col_mut`, and each column is yielded once.
        (0..region.cols).map(move |col| unsafe {
            slice::from_raw_parts_mut(region.start_of(col).cast_mut(), region.rows)
        })
    }
}

impl<T> Copy for RegionRef<'_, T> {}

impl<T> Clone for RegionRef<'_, T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Index<(usize, usize)> for RegionRef<'_, T> {
    type Output = T;

    fn index(&self, (row, col): (usize, usize)) -> &T {
        &self.col(col)[row]
    }
}

impl<T> Index<(usize, usize)> for RegionMut<'_, T> {
    type Output = T;

    fn index(&self, at: (usize, usize)) -> &T {
        &self.region[at]
    }
}

impl<T> IndexMut<(usize, usize)> for RegionMut<'_, T> {
    fn index_mut(&mut self, (row, col): (usize, usize)) -> &mut T {
        &mut self.col_mut(col)[row]
    }
}

impl<T> fmt::Debug for RegionRef<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RegionRef")
            .field("rows", &self.rows)
            .field("cols", &self.cols)
            .finish_non_exhaustive()
    }
}

impl<T> fmt::Debug for RegionMut<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("RegionMut").field(&self.region).finish()
    }
}
