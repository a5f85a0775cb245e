//! A handle with its element type erased.

use std::alloc::Layout;
use std::marker::PhantomData;
use std::ops::RangeBounds;

use bytemuck::Pod;

use crate::api::handle::Handle;
use crate::graph::Rect;
use crate::memory::Storage;
use crate::{AnyData, Data, Error, Region, Result, Runtime};

/// That of the widest vector registers.
const MAX_ALIGNMENT: usize = 64;

/// An element of `size` bytes, aligned for any type of that size.
pub(crate) fn element_of(size: usize) -> Result<Layout> {
    if !(1..1 << 31).contains(&size) {
        let expected = "at least 1 byte, and less than 2 GiB";
        return Err(Error::Setting { setting: "the size of an element", expected });
    }
    let align = (1 << size.trailing_zeros()).min(MAX_ALIGNMENT);
    Ok(Layout::from_size_align(size, align).expect("the size is small"))
}

/// A [`Region`] whose elements are known only by their size. A vector is one column.
///
/// Its [accesses](Self::access) all have one type, so a task can take a slice of them that is built at run
/// time.
///
/// ```
/// use warpline::access::Mode;
/// use warpline::{AnyRegion, Runtime};
///
/// let rt = Runtime::new()?;
/// let (x, y) = (AnyRegion::from(&rt.data(vec![1.5f64, 2.0])), AnyRegion::zeros(&rt, 8, 2, 1)?);
/// let accesses = [x.access(Mode::Read), y.access(Mode::Write)];
/// rt.task(&accesses[..])
///     .cpu(|mut views| {
///         let [x, y] = &mut views[..] else { unreachable!() };
///         let (x, mut y) = (x.region::<f64>().unwrap(), y.region_mut::<f64>().unwrap());
///         y.col_mut(0).copy_from_slice(x.col(0));
///     })
///     .submit()?;
/// assert_eq!(y.typed::<f64>().unwrap().to_vec()?, [1.5, 2.0]);
/// # Ok::<(), warpline::Error>(())
/// ```
#[derive(Clone)]
pub struct AnyRegion<'a> {
    pub(super) handle: Handle,
    memory: PhantomData<&'a ()>,
}

impl AnyRegion<'static> {
    /// [`Runtime::zeros_region`], for elements of `element_size` bytes. They are aligned for any type of
    /// that size.
    pub fn zeros(rt: &Runtime, element_size: usize, rows: usize, cols: usize) -> Result<Self> {
        let storage = Storage::blank(element_of(element_size)?, rows, cols, None)?;
        Ok(Self::new(Handle::new(rt, storage, Rect::of_size(rows, cols))))
    }
}

impl<'a> AnyRegion<'a> {
    pub(super) fn new(handle: Handle) -> Self {
        Self { handle, memory: PhantomData }
    }

    /// The runtime that the region belongs to.
    pub fn runtime(&self) -> &Runtime {
        &self.handle.owner.runtime
    }

    /// The bytes of one element.
    pub fn element_size(&self) -> usize {
        self.handle.part.element.size()
    }

    /// The number of rows.
    pub fn rows(&self) -> usize {
        self.handle.rows()
    }

    /// The number of columns.
    pub fn cols(&self) -> usize {
        self.handle.cols()
    }

    /// See [`Region::part`].
    pub fn part(
        &self,
        rows: impl RangeBounds<usize>,
        cols: impl RangeBounds<usize>,
    ) -> Result<Self> {
        self.handle.part(rows, cols).map(Self::new)
    }

    /// See [`Region::tiles`].
    pub fn tiles(&self, rows: usize, cols: usize) -> Result<Vec<Self>> {
        Ok(self.handle.tiles(rows, cols)?.into_iter().map(Self::new).collect())
    }

    /// The same region as `T`s, if they have the size of its elements and need no more alignment.
    pub fn typed<T: Pod>(&self) -> Option<Region<'a, T>> {
        let (own, wanted) = (self.handle.part.element, Layout::new::<T>());
        (own.size() == wanted.size() && own.align() >= wanted.align()).then(|| {
            let mut handle = self.handle.clone();
            handle.part.element = wanted;
            Region::new(handle)
        })
    }

    /// The same as [`typed`](Self::typed), for a region of one column.
    pub fn typed_vector<T: Pod>(&self) -> Option<Data<'a, T>> {
        self.typed::<T>().filter(|_| self.cols() == 1).map(|region| Data::new(region.handle))
    }

    /// The region as a vector, if it has one column.
    pub fn vector(&self) -> Option<AnyData<'a>> {
        (self.cols() == 1).then(|| Data::<u8>::new(self.handle.clone()).into())
    }
}

impl<'a, T> From<&Data<'a, T>> for AnyRegion<'a> {
    fn from(data: &Data<'a, T>) -> Self {
        Self::new(data.handle.clone())
    }
}

impl<'a, T> From<&Region<'a, T>> for AnyRegion<'a> {
    fn from(region: &Region<'a, T>) -> Self {
        Self::new(region.handle.clone())
    }
}

impl<'a> From<&AnyData<'a>> for AnyRegion<'a> {
    fn from(data: &AnyData<'a>) -> Self {
        Self::new(data.handle.clone())
    }
}

impl std::fmt::Debug for AnyRegion<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("AnyRegion")
            .field("element_size", &self.element_size())
            .field("rows", &self.rows())
            .field("cols", &self.cols())
            .finish_non_exhaustive()
    }
}
