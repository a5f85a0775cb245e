//! Handles to two-dimensional regions.

use std::marker::PhantomData;
use std::ops::RangeBounds;

use bytemuck::Pod;

use super::Handle;
use crate::{Result, Runtime};

/// A column-major matrix that tasks work on, whose columns may have gaps between them. Row-major
/// memory is the region of its transpose. In all else it is like a [`Data`](crate::Data).
///
/// ```
/// let rt = warpline::Runtime::new()?;
/// let matrix = rt.region(vec![1, 2, 3, 4, 5, 6], 2, 3)?;
/// let last_row = matrix.part(1.., ..)?;
/// rt.task(last_row.update()).cpu(|mut row| row[(0, 2)] *= 10).submit()?;
/// assert_eq!(matrix.to_vec()?, [1, 2, 3, 4, 5, 60]);
/// # Ok::<(), warpline::Error>(())
/// ```
pub struct Region<'a, T> {
    pub(crate) handle: Handle,
    memory: PhantomData<&'a fn() -> T>,
}

impl<T> Region<'_, T> {
    pub(crate) fn new(handle: Handle) -> Self {
        Self { handle, memory: PhantomData }
    }

    /// The runtime that the region belongs to.
    pub fn runtime(&self) -> &Runtime {
        &self.handle.owner.runtime
    }

    /// The number of rows.
    pub fn rows(&self) -> usize {
        self.handle.rows()
    }

    /// The number of columns.
    pub fn cols(&self) -> usize {
        self.handle.cols()
    }

    /// A handle to a rectangle of the region. Tasks on parts that do not overlap are independent,
    /// and the whole stays usable. For many parts, [`tiles`](Self::tiles) is faster.
    pub fn part(
        &self,
        rows: impl RangeBounds<usize>,
        cols: impl RangeBounds<usize>,
    ) -> Result<Self> {
        self.handle.part(rows, cols).map(Self::new)
    }

    /// Parts of `rows` by `cols` elements, smaller at the far edges, column by column.
    pub fn tiles(&self, rows: usize, cols: usize) -> Result<Vec<Self>> {
        Ok(self.handle.tiles(rows, cols)?.into_iter().map(Self::new).collect())
    }

    /// The elements, column by column, once the tasks that write them have finished.
    pub fn to_vec(&self) -> Result<Vec<T>>
    where
        T: Pod,
    {
        self.runtime().host(self.read(), |region| region.columns().collect::<Vec<_>>().concat())
    }
}

impl<T> Clone for Region<'_, T> {
    fn clone(&self) -> Self {
        Self::new(self.handle.clone())
    }
}

impl<T> std::fmt::Debug for Region<'_, T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Region")
            .field("rows", &self.rows())
            .field("cols", &self.cols())
            .finish_non_exhaustive()
    }
}
