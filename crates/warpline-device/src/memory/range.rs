//! Ranges of slices and views. Each is a view that keeps the device of the whole.

use std::ops::{Bound, RangeBounds};

use crate::{
    DeviceError, DeviceMut, DeviceRef, DeviceRegionMut, DeviceRegionRef, DeviceSlice, Result,
};

/// The start and the length of `range`, if it is within `len` elements.
fn within(range: impl RangeBounds<usize>, len: usize) -> Result<(usize, usize)> {
    let start = match range.start_bound() {
        Bound::Included(&first) => Some(first),
        Bound::Excluded(&before) => before.checked_add(1),
        Bound::Unbounded => Some(0),
    };
    let end = match range.end_bound() {
        Bound::Included(&last) => last.checked_add(1),
        Bound::Excluded(&end) => Some(end),
        Bound::Unbounded => Some(len),
    };
    match (start, end) {
        (Some(start), Some(end)) if start <= end && end <= len => Ok((start, end - start)),
        _ => {
            let [start, end] = [start, end].map(|bound| bound.unwrap_or(usize::MAX));
            Err(DeviceError::OutOfRange { start, end, len })
        }
    }
}

impl<T> DeviceSlice<T> {
    /// These elements, as a kernel's input.
    ///
    /// ```
    /// let device = warpline_device::Device::sim(7);
    /// let values = device.alloc::<f32>(8)?;
    /// let tail = values.slice(2..)?.slice(4..)?;
    /// assert_eq!((tail.len(), tail.device()), (2, device.id()));
    /// assert!(values.slice(..9).is_err());
    /// # Ok::<(), warpline_device::DeviceError>(())
    /// ```
    pub fn slice(&self, range: impl RangeBounds<usize>) -> Result<DeviceRef<'_, T>> {
        self.view().slice(range)
    }

    /// These elements, as a kernel's output.
    pub fn slice_mut(&mut self, range: impl RangeBounds<usize>) -> Result<DeviceMut<'_, T>> {
        self.slice(range).map(DeviceRef::writable)
    }
}

impl<'a, T> DeviceRef<'a, T> {
    /// These of its elements.
    pub fn slice(self, range: impl RangeBounds<usize>) -> Result<Self> {
        let (start, len) = within(range, self.len())?;
        Ok(Self::new(self.device(), self.ptr().wrapping_add(start) as u64, len))
    }

    /// For a caller that holds the elements exclusively.
    fn writable(self) -> DeviceMut<'a, T> {
        DeviceMut::new(self.device(), self.ptr() as u64, self.len())
    }
}

impl<T> DeviceMut<'_, T> {
    /// The same elements, to read.
    pub fn view(&self) -> DeviceRef<'_, T> {
        DeviceRef::new(self.device(), self.ptr() as u64, self.len())
    }

    /// These of its elements.
    pub fn slice_mut(&mut self, range: impl RangeBounds<usize>) -> Result<DeviceMut<'_, T>> {
        self.view().slice(range).map(DeviceRef::writable)
    }

    /// The first `len` elements, and the rest.
    ///
    /// ```
    /// let mut values = warpline_device::Device::sim(7).alloc::<f32>(8)?;
    /// let mut whole = values.view_mut();
    /// let (front, back) = whole.split_at_mut(3)?;
    /// assert_eq!((front.len(), back.len()), (3, 5));
    /// # Ok::<(), warpline_device::DeviceError>(())
    /// ```
    pub fn split_at_mut(&mut self, len: usize) -> Result<(DeviceMut<'_, T>, DeviceMut<'_, T>)> {
        Ok((self.view().slice(..len)?.writable(), self.view().slice(len..)?.writable()))
    }
}

impl<T> DeviceRegionRef<'_, T> {
    /// These of its rows and columns.
    ///
    /// ```
    /// use warpline_device::{Device, DeviceRegionRef};
    ///
    /// let device = Device::sim(7);
    /// let values = device.alloc::<u8>(12)?;
    /// let matrix = DeviceRegionRef::<u8>::new(device.id(), values.address(), 4, 3, 4);
    /// let corner = matrix.block(1.., 2..)?;
    /// assert_eq!((corner.rows(), corner.cols()), (3, 1));
    /// assert_eq!(corner.ptr() as u64, values.address() + 9);
    /// # Ok::<(), warpline_device::DeviceError>(())
    /// ```
    pub fn block(
        self,
        rows: impl RangeBounds<usize>,
        cols: impl RangeBounds<usize>,
    ) -> Result<Self> {
        let ((row, rows), (col, cols)) = (within(rows, self.rows())?, within(cols, self.cols())?);
        let first = self.ptr().wrapping_add(col.wrapping_mul(self.pitch())).wrapping_add(row);
        Ok(Self::new(self.device(), first as u64, rows, cols, self.pitch()))
    }
}

impl<T> DeviceRegionMut<'_, T> {
    /// The same elements, to read.
    pub fn view(&self) -> DeviceRegionRef<'_, T> {
        let address = self.ptr() as u64;
        DeviceRegionRef::new(self.device(), address, self.rows(), self.cols(), self.pitch())
    }

    /// These of its rows and columns.
    pub fn block_mut(
        &mut self,
        rows: impl RangeBounds<usize>,
        cols: impl RangeBounds<usize>,
    ) -> Result<DeviceRegionMut<'_, T>> {
        let block = self.view().block(rows, cols)?;
        let address = block.ptr() as u64;
        Ok(DeviceRegionMut::new(self.device(), address, block.rows(), block.cols(), self.pitch()))
    }
}
