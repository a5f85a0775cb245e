//! Creating data from the user's values, from zeros, or from device memory that other code owns.

use std::alloc::Layout;
use std::sync::Arc;

use bytemuck::Pod;
use warpline_device::{DeviceError, Extent, Stream};

use super::builder::Place;
use super::data::{Data, Region};
use super::handle::Handle;
use super::runtime::Runtime;
use crate::graph::{KeptLeaf, Rect};
use crate::memory::{Block, DeviceAllocation, DeviceCopy, Storage};
use crate::{Error, Result};

impl Runtime {
    /// Takes ownership of a vector, without copying it.
    #[inline]
    pub fn data<T: Pod + Send + Sync>(&self, values: Vec<T>) -> Data<'static, T> {
        let len = values.len();
        Data::new(Handle::new(self, Storage::owned(values, len), Rect::of_size(len, 1)))
    }

    /// Takes ownership of a column-major matrix of exactly this size, without copying it.
    pub fn region<T: Pod + Send + Sync>(
        &self,
        values: Vec<T>,
        rows: usize,
        cols: usize,
    ) -> Result<Region<'static, T>> {
        if rows.checked_mul(cols) != Some(values.len()) {
            return Err(Error::Shape { len: values.len(), rows, cols, pitch: rows });
        }
        Ok(Region::new(Handle::new(self, Storage::owned(values, rows), Rect::of_size(rows, cols))))
    }

    /// A vector that is declared by its size alone. It reads as zeros, and takes memory only where
    /// it is used: none on the host, if only a device ever touches it.
    pub fn zeros<T: Pod + Send + Sync>(&self, len: usize) -> Result<Data<'static, T>> {
        Ok(Data::new(self.zeros_region::<T>(len, 1)?.handle))
    }

    /// The same as [`zeros`](Self::zeros), for a region.
    pub fn zeros_region<T: Pod + Send + Sync>(
        &self,
        rows: usize,
        cols: usize,
    ) -> Result<Region<'static, T>> {
        self.staging_region(rows, cols, Place::Cpu)
    }

    /// [`zeros`](Self::zeros) that CPU tasks fill repeatedly for tasks at `place`.
    ///
    /// For a device, its host memory is page-locked, so an upload takes no CPU time and no pass
    /// over the memory. Such memory is scarce: rotate a few vectors of a few MiB.
    ///
    /// ```
    /// use warpline::{Place, Runtime};
    ///
    /// let rt = Runtime::builder().devices("sim:1".parse()?).build()?;
    /// let (batch, sum) = (rt.staging::<u32>(4, Place::Device(0))?, rt.zeros::<u32>(1)?);
    /// for round in 1..=3 {
    ///     rt.task(batch.write()).cpu(move |batch| batch.fill(round)).submit()?;
    ///     rt.task((batch.read(), sum.update()))
    ///         .place(Place::Device(0))
    ///         .cpu(|(batch, sum)| sum[0] += batch.iter().sum::<u32>())
    ///         .submit()?;
    /// }
    /// assert_eq!(sum.to_vec()?, [24]);
    /// # Ok::<(), warpline::Error>(())
    /// ```
    pub fn staging<T: Pod + Send + Sync>(
        &self,
        len: usize,
        place: Place,
    ) -> Result<Data<'static, T>> {
        Ok(Data::new(self.staging_region::<T>(len, 1, place)?.handle))
    }

    /// The same as [`staging`](Self::staging), for a region.
    pub fn staging_region<T: Pod + Send + Sync>(
        &self,
        rows: usize,
        cols: usize,
        place: Place,
    ) -> Result<Region<'static, T>> {
        let pinned = match place {
            Place::Cpu => None,
            Place::Device(index) => Some(self.scheduler().start_device(index)?.pinned.clone()),
        };
        let storage = Storage::blank(Layout::new::<T>(), rows, cols, pinned)?;
        Ok(Region::new(Handle::new(self, storage, Rect::of_size(rows, cols))))
    }

    /// Makes a vector from memory that cudarc, PyTorch or other code has on a device, with no copy.
    ///
    /// Its device is that of the pointer, and must be the stream's and one of the runtime's. Its
    /// tasks follow all that is queued on `stream` by now. It counts against no budget, and is
    /// never evicted or freed. Tasks anywhere may use it.
    ///
    /// A [lease](Self::lease) gives the same pointer back, with the latest contents. They are also
    /// written back when the last handle is dropped: the next [`wait`](Self::wait) returns only
    /// once they are there, unless they are poisoned.
    ///
    /// ```
    /// let rt = warpline::Runtime::builder().devices("sim:1".parse()?).build()?;
    /// let stream = rt.devices()[0].stream()?;
    /// let mut theirs = stream.device().alloc::<u32>(2)?;
    /// theirs.upload(&stream, &[1, 2])?;
    ///
    /// // SAFETY: `theirs` is left alone until the wait.
    /// let x = unsafe { rt.adopt(theirs.view_mut().ptr(), 2, &stream) }?;
    /// rt.task(x.update()).cpu(|x| x[0] = 7).submit()?;
    /// drop(x);
    /// rt.wait()?;
    /// assert_eq!(theirs.download(&stream)?, [7, 2]);
    /// # Ok::<(), warpline::Error>(())
    /// ```
    ///
    /// # Safety
    ///
    /// The `len` elements stay allocated, and other code uses them only under a lease, until the
    /// last handle has been dropped and a wait has returned. Graphs and collections keep handles
    /// too.
    pub unsafe fn adopt<T: Pod + Send + Sync>(
        &self,
        pointer: *mut T,
        len: usize,
        stream: &Stream,
    ) -> Result<Data<'static, T>> {
        // SAFETY: the caller's promise.
        unsafe { self.adopt_region(pointer, len, 1, stream) }.map(|region| Data::new(region.handle))
    }

    /// The same for a column-major region whose columns have no gaps between them.
    ///
    /// # Safety
    ///
    /// As for [`adopt`](Self::adopt), with `rows * cols` elements.
    pub unsafe fn adopt_region<T: Pod + Send + Sync>(
        &self,
        pointer: *mut T,
        rows: usize,
        cols: usize,
        stream: &Stream,
    ) -> Result<Region<'static, T>> {
        let (element, rect) = (Layout::new::<T>(), Rect::of_size(rows, cols));
        // SAFETY: the caller's promise.
        unsafe { self.adopt_handle(pointer as u64, element, rect, stream) }.map(Region::new)
    }

    /// # Safety
    ///
    /// As for [`adopt_region`](Self::adopt_region).
    pub(super) unsafe fn adopt_handle(
        &self,
        address: u64,
        element: Layout,
        rect: Rect,
        stream: &Stream,
    ) -> Result<Handle> {
        let (scheduler, rows, cols) = (self.scheduler(), rect.rows.len(), rect.cols.len());
        let (storage, device) =
            (Storage::blank(element, rows, cols, None)?, scheduler.device_of(stream)?);
        let extent = Extent { width: rows * element.size(), runs: cols };
        if extent.bytes() == 0 {
            return Ok(Handle::new(self, storage, rect));
        }
        scheduler.allow_wait()?;
        stream.device().check_holds(address as *const u8, extent.bytes())?;
        if !address.is_multiple_of(element.align() as u64) {
            return Err(DeviceError::Misaligned { address, align: element.align() }.into());
        }
        let block = Arc::new(Block::foreign(address, extent.bytes()));
        let allocation = DeviceAllocation { at: extent.packed_at(block.address), block, slack: 0 };
        let mut handle = Handle::new(self, storage, rect);
        let copy = DeviceCopy { allocation, device, is_only: true };
        scheduler.dependencies.lock().tree.add_copy(&KeptLeaf::Root(handle.part.root()), copy);
        handle.lend(Some(device));
        let region = Region::<u8>::new(handle);
        self.lease(region.update(), stream).map(drop).map(|()| region.handle)
    }
}
