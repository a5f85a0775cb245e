//! The copies of a stream.

use super::Stream;
use crate::{Device, DeviceError, Direction, Extent, Pitched, Result};

impl Stream {
    /// Queues a copy.
    ///
    /// # Safety
    ///
    /// Both places are memory of the kinds that `direction` names, valid over `extent`, and
    /// neither is freed or raced on until the copy has run. No two runs overlap.
    pub unsafe fn copy(
        &self,
        direction: Direction,
        from: Pitched,
        to: Pitched,
        extent: Extent,
    ) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.copy_padded(direction, from, to, extent, 0) }
    }

    /// A [`copy`](Self::copy) of which `padding` bytes are not data, such as the gaps between packed
    /// tensors or a launch's table of pointers. [`Stats`](crate::Stats) leave those bytes out.
    ///
    /// # Safety
    ///
    /// As for [`copy`](Self::copy).
    #[doc(hidden)]
    pub unsafe fn copy_padded(
        &self,
        direction: Direction,
        from: Pitched,
        to: Pitched,
        extent: Extent,
        padding: usize,
    ) -> Result<()> {
        if extent.bytes() == 0 {
            return Ok(());
        }
        // SAFETY: the caller's promise.
        unsafe {
            self.device.backend().copy(self.raw, direction, from, to, extent.merged(from, to))
        }?;
        let (counters, data) = (self.counters(), extent.bytes().saturating_sub(padding));
        counters.copies.add(1);
        match direction {
            Direction::Upload => counters.bytes_to_device.add(data),
            Direction::Download => counters.bytes_to_host.add(data),
            Direction::Within => {}
        }
        Ok(())
    }

    /// Queues a copy from the memory of `source` to this device's. It is refused unless this
    /// device [reaches](Device::reaches) `source`, and if that is known to be dead. Nothing orders
    /// it with the streams of `source`.
    ///
    /// ```
    /// use warpline_device::{Device, Extent};
    ///
    /// let (source, target) = (Device::sim(7), Device::sim(8));
    /// let (mut there, here) = (source.alloc::<u8>(2)?, target.alloc::<u8>(2)?);
    /// there.upload(&source.stream()?, &[4, 2])?;
    /// let (stream, extent) = (target.stream()?, Extent { width: 2, runs: 1 });
    /// let (from, to) = (extent.packed_at(there.address()), extent.packed_at(here.address()));
    /// // SAFETY: the upload is over, and both slices outlive the download, which follows the copy.
    /// unsafe { stream.copy_from_peer(&source, from, to, extent) }?;
    /// assert_eq!(here.download(&stream)?, [4, 2]);
    /// assert_eq!(target.stats().bytes_from_peers, 2);
    /// # Ok::<(), warpline_device::DeviceError>(())
    /// ```
    ///
    /// # Safety
    ///
    /// `from` is memory of `source` and `to` of this device, valid over `extent`, and neither is
    /// freed or raced on until the copy has run.
    pub unsafe fn copy_from_peer(
        &self,
        source: &Device,
        from: Pitched,
        to: Pitched,
        extent: Extent,
    ) -> Result<()> {
        if extent.bytes() == 0 || source.id() == self.device.id() {
            // SAFETY: the caller's promise.
            return unsafe { self.copy(Direction::Within, from, to, extent) };
        }
        self.refuse_in_capture("a copy between devices inside a capture")?;
        if !self.device.reaches(source) {
            return Err(DeviceError::Unreachable { from: source.id(), to: self.device.id() });
        }
        let (backend, merged) = (self.device.backend(), extent.merged(from, to));
        // SAFETY: the caller's promise, and peer access is enabled.
        unsafe { backend.copy_from_peer(self.raw, source.backend(), from, to, merged) }?;
        self.counters().copies.add(1);
        self.counters().bytes_from_peers.add(extent.bytes());
        Ok(())
    }

    /// Queues the zeroing of device memory.
    ///
    /// # Safety
    ///
    /// As for the target of a [`copy`](Self::copy).
    pub unsafe fn zero(&self, at: Pitched, extent: Extent) -> Result<()> {
        if extent.bytes() == 0 {
            return Ok(());
        }
        // SAFETY: the caller's promise.
        unsafe { self.device.backend().zero(self.raw, at, extent.merged(at, at)) }
    }
}
