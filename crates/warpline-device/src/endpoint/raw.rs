//! Copies between addresses, for memory that other code owns.

use super::Endpoint;
use super::buffer::Span;
use super::route::{InFlight, Operation};
use super::streams::WaitMode;
use crate::{Device, Result};

impl Endpoint {
    /// A [`put`](Self::put) between addresses, which are [located](Device::locate) first. Managed
    /// memory counts as its device's. Null, overlap, and bytes beyond a known allocation are
    /// refused. A copy of no bytes succeeds with any addresses.
    ///
    /// ```
    /// let device = warpline_device::Device::sim(7);
    /// let (mut endpoint, slice, mut back) = (device.endpoint(), device.alloc::<u8>(4)?, [0; 2]);
    /// // SAFETY: each address has that many bytes, which nothing else uses.
    /// unsafe {
    ///     endpoint.put_raw(b"warp".as_ptr() as u64, slice.address(), 4)?;
    ///     endpoint.get_raw(slice.address() + 2, back.as_mut_ptr() as u64, 2)?;
    /// }
    /// assert_eq!(&back, b"rp");
    /// # Ok::<(), warpline_device::DeviceError>(())
    /// ```
    ///
    /// # Safety
    ///
    /// Unless the copy is refused, `from` is readable and `to` writable for `bytes` until it ends.
    /// Until then nothing writes the source or touches the target, except copies that are
    /// [ordered](Self#order) with this one. Work on other streams is not.
    pub unsafe fn put_raw(&mut self, from: u64, to: u64, bytes: usize) -> Result<()> {
        // SAFETY: the caller's promise.
        let copy = unsafe { self.start_raw(Operation::Put, from, to, bytes, WaitMode::Block) }?;
        self.router.wait(copy)
    }

    /// A [`get`](Self::get) between addresses. [`put_raw`](Self::put_raw) has an example.
    ///
    /// # Safety
    ///
    /// As for [`put_raw`](Self::put_raw).
    pub unsafe fn get_raw(&mut self, from: u64, to: u64, bytes: usize) -> Result<()> {
        // SAFETY: the caller's promise.
        let copy = unsafe { self.start_raw(Operation::Get, from, to, bytes, WaitMode::Block) }?;
        self.router.wait(copy)
    }

    /// A [`put_async`](Self::put_async) between addresses.
    ///
    /// ```
    /// let device = warpline_device::Device::sim(7);
    /// let (mut endpoint, slice) = (device.endpoint(), device.alloc::<u8>(4)?);
    /// let (from, to) = (b"warp".as_ptr() as u64, slice.address());
    /// // SAFETY: the source is static, and the completion keeps the target alive.
    /// unsafe { endpoint.put_raw_async(from, to, 4, move |_result| drop(slice)) };
    /// assert_eq!(endpoint.flush(), 1);
    /// # Ok::<(), warpline_device::DeviceError>(())
    /// ```
    ///
    /// # Safety
    ///
    /// As for [`put_raw`](Self::put_raw). The copy ends when `complete` is called.
    pub unsafe fn put_raw_async(
        &mut self,
        from: u64,
        to: u64,
        bytes: usize,
        complete: impl FnOnce(Result<()>) + Send + 'static,
    ) {
        // SAFETY: the caller's promise.
        let started = unsafe { self.start_raw(Operation::Put, from, to, bytes, WaitMode::Poll) };
        self.enqueue(started, complete);
    }

    /// A [`get_async`](Self::get_async) between addresses.
    ///
    /// ```
    /// let device = warpline_device::Device::sim(7);
    /// let (mut endpoint, mut slice, mut back) = (device.endpoint(), device.alloc(4)?, [0u8; 4]);
    /// endpoint.put(b"warp", &mut slice)?;
    /// let (from, to) = (slice.address(), back.as_mut_ptr() as u64);
    /// // SAFETY: neither buffer is touched until the flush has returned.
    /// unsafe { endpoint.get_raw_async(from, to, 4, Result::unwrap) };
    /// endpoint.flush();
    /// assert_eq!(&back, b"warp");
    /// # Ok::<(), warpline_device::DeviceError>(())
    /// ```
    ///
    /// # Safety
    ///
    /// As for [`put_raw_async`](Self::put_raw_async).
    pub unsafe fn get_raw_async(
        &mut self,
        from: u64,
        to: u64,
        bytes: usize,
        complete: impl FnOnce(Result<()>) + Send + 'static,
    ) {
        // SAFETY: the caller's promise.
        let started = unsafe { self.start_raw(Operation::Get, from, to, bytes, WaitMode::Poll) };
        self.enqueue(started, complete);
    }

    /// # Safety
    ///
    /// As for [`put_raw`](Self::put_raw).
    unsafe fn start_raw(
        &mut self,
        operation: Operation,
        from: u64,
        to: u64,
        bytes: usize,
        mode: WaitMode,
    ) -> Result<InFlight> {
        if bytes == 0 {
            return Ok(InFlight::Empty);
        }
        let (source, target) = (self.holder(from, bytes)?, self.holder(to, bytes)?);
        let from = Span { device: source.as_ref(), address: from, len: bytes };
        let to = Span { device: target.as_ref(), address: to, len: bytes };
        // SAFETY: the caller's promise.
        unsafe { self.router.start::<u8>(operation, from, to, mode) }
    }

    /// The device that holds these bytes, or `None` for the host.
    fn holder(&mut self, address: u64, bytes: usize) -> Result<Option<Device>> {
        let Some(id) = self.router.device.locate_bytes(address, bytes)?.holder() else {
            return Ok(None);
        };
        let mut known = std::iter::once(&self.router.device).chain(&self.peers);
        if let Some(device) = known.find(|device| device.id() == id) {
            return Ok(Some(device.clone()));
        }
        let device = Device::with_id(id)?;
        self.peers.extend(device.clone());
        Ok(device)
    }
}
