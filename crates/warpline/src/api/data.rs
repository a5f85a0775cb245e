//! Handles to vectors and regions.

use std::alloc::Layout;
use std::marker::PhantomData;
use std::ops::RangeBounds;

use bytemuck::Pod;

use super::handle::Handle;
use super::runtime::Runtime;
use crate::Result;

/// A vector that tasks work on. Clones refer to the same elements.
///
/// It is freed when its last handle is gone and its last task has finished. `'a` is `'static`
/// unless the memory is borrowed in a [`Scope`](crate::Scope).
///
/// ```
/// let rt = warpline::Runtime::new()?;
/// let numbers = rt.zeros::<u32>(6)?;
/// for (index, chunk) in numbers.chunks(2)?.iter().enumerate() {
///     rt.task(chunk.write()).cpu(move |chunk| chunk.fill(index as u32)).submit()?;
/// }
/// assert_eq!(numbers.to_vec()?, [0, 0, 1, 1, 2, 2]);
/// assert_eq!(numbers.part(3..5)?.to_vec()?, [1, 2]);
/// # Ok::<(), warpline::Error>(())
/// ```
pub struct Data<'a, T> {
    pub(crate) handle: Handle,
    memory: PhantomData<&'a fn() -> T>,
}

impl<T> Data<'_, T> {
    pub(crate) fn new(handle: Handle) -> Self {
        Self { handle, memory: PhantomData }
    }

    /// The runtime that the vector belongs to.
    pub fn runtime(&self) -> &Runtime {
        &self.handle.owner.runtime
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.handle.rows()
    }

    /// Whether there are no elements.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// A handle to some of the elements. Tasks on parts that do not overlap are independent, and
    /// the whole stays usable. For many parts, [`chunks`](Self::chunks) is faster.
    ///
    /// Cutting at a new position is ordered like a write: tasks on the new parts follow all earlier
    /// tasks on the part that was cut. Once the part is dropped, the cut costs nothing more.
    pub fn part(&self, range: impl RangeBounds<usize>) -> Result<Self> {
        self.handle.part(range, ..).map(Self::new)
    }

    /// Parts of `len` elements each, and a shorter one for any that are left.
    pub fn chunks(&self, len: usize) -> Result<Vec<Self>> {
        Ok(self.handle.tiles(len, 1)?.into_iter().map(Self::new).collect())
    }

    /// The elements, once the tasks that write them have finished.
    pub fn to_vec(&self) -> Result<Vec<T>>
    where
        T: Pod,
    {
        self.runtime().host(self.read(), |elements| elements.to_vec())
    }
}

impl<T> Clone for Data<'_, T> {
    fn clone(&self) -> Self {
        Self::new(self.handle.clone())
    }
}

impl<T> std::fmt::Debug for Data<'_, T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Data").field("len", &self.len()).finish_non_exhaustive()
    }
}

/// A column-major matrix that tasks work on, whose columns may have gaps between them. Row-major
/// memory is the region of its transpose. Otherwise it is like a [`Data`](crate::Data).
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

/// A [`Data`] with its element type erased, so that vectors of several types fit one list. Its
/// accesses give bytes.
///
/// ```
/// let rt = warpline::Runtime::new()?;
/// let tensors = [rt.data(vec![1.5f32]).any(), rt.data(vec![1u8, 2, 3]).any()];
/// assert_eq!(tensors.each_ref().map(|tensor| tensor.bytes()), [4, 3]);
/// assert_eq!(tensors[0].typed::<f32>().unwrap().to_vec()?, [1.5]);
/// assert!(tensors[1].typed::<f32>().is_none());
/// assert_eq!(rt.host(tensors[1].read(), |bytes| bytes[2])?, 3);
/// # Ok::<(), warpline::Error>(())
/// ```
#[derive(Clone)]
#[repr(transparent)]
pub struct AnyData<'a> {
    pub(crate) handle: Handle,
    memory: PhantomData<&'a ()>,
}

impl<'a> AnyData<'a> {
    /// The handles must refer to vectors whose memory lives for `'a`.
    pub(crate) fn view(handles: &[Handle]) -> &[Self] {
        // SAFETY: the type is transparent.
        unsafe { std::slice::from_raw_parts(handles.as_ptr().cast(), handles.len()) }
    }

    /// The runtime that the vector belongs to.
    pub fn runtime(&self) -> &Runtime {
        &self.handle.owner.runtime
    }

    /// The size of all elements together.
    pub fn bytes(&self) -> usize {
        self.handle.bytes()
    }

    /// The same vector as `T`s, if they have the size and the alignment of its elements.
    pub fn typed<T: Pod>(&self) -> Option<Data<'a, T>> {
        (self.handle.part.element == Layout::new::<T>()).then(|| Data::new(self.handle.clone()))
    }
}

impl<'a, T> Data<'a, T> {
    /// Another handle to the vector, without its element type.
    pub fn any(&self) -> AnyData<'a> {
        self.clone().into()
    }
}

impl<'a, T> From<Data<'a, T>> for AnyData<'a> {
    fn from(data: Data<'a, T>) -> Self {
        Self { handle: data.handle, memory: PhantomData }
    }
}

impl<'a, T> From<&Data<'a, T>> for AnyData<'a> {
    fn from(data: &Data<'a, T>) -> Self {
        data.any()
    }
}

impl From<&Self> for AnyData<'_> {
    fn from(data: &Self) -> Self {
        data.clone()
    }
}

impl std::fmt::Debug for AnyData<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("AnyData").field("bytes", &self.bytes()).finish_non_exhaustive()
    }
}
