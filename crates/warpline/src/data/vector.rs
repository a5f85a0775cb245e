//! Handles to vectors.

use std::marker::PhantomData;
use std::ops::RangeBounds;

use bytemuck::Pod;

use super::Handle;
use crate::{Result, Runtime};

/// A vector that tasks work on. Clones name the same elements.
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
    /// A cut at a new place takes its turn like a write: tasks on the new parts follow all earlier
    /// tasks on what was cut.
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
