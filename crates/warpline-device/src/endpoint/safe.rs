//! Copies of buffers that are borrowed for the call, or owned until the completion.

use super::route::Operation;
use super::streams::WaitMode;
use super::{Endpoint, Source, Target};
use crate::Result;

/// The end of an asynchronous copy, which gives its buffers back.
///
/// ```
/// use warpline_device::{Completion, Device};
///
/// let device = Device::sim(7);
/// let mut endpoint = device.endpoint();
/// endpoint.put_async(vec![1u8, 2], device.alloc(3)?, |Completion { result, from, to, .. }| {
///     assert!(result.is_err());
///     assert_eq!((from.len(), to.len()), (2, 3));
/// });
/// assert_eq!(endpoint.flush(), 1);
/// # Ok::<(), warpline_device::DeviceError>(())
/// ```
#[derive(Debug)]
#[non_exhaustive]
pub struct Completion<S, T> {
    /// Whether all the data arrived.
    pub result: Result<()>,
    /// The source.
    pub from: S,
    /// The target.
    pub to: T,
}

impl Endpoint {
    /// Copies `from` to `to`, which is as long and is on the endpoint's device, and waits for that.
    ///
    /// ```
    /// let (device, other) = (warpline_device::Device::sim(7), warpline_device::Device::sim(8));
    /// let (mut here, mut there) = (device.alloc::<u8>(2)?, other.alloc(2)?);
    /// device.endpoint().put(&[1, 2], &mut here)?;
    /// other.endpoint().put(&here, &mut there)?;
    /// assert_eq!(there.download(&other.stream()?)?, [1, 2]);
    /// # Ok::<(), warpline_device::DeviceError>(())
    /// ```
    pub fn put<S: Source, T: Target<Element = S::Element>>(
        &mut self,
        from: S,
        to: T,
    ) -> Result<()> {
        self.copy(Operation::Put, from, to)
    }

    /// Copies `from`, which is on the endpoint's device, to `to`, and waits for that.
    ///
    /// ```
    /// let device = warpline_device::Device::sim(7);
    /// let (mut endpoint, mut slice, mut values) = (device.endpoint(), device.alloc(2)?, [0u8; 2]);
    /// endpoint.put(&[1, 2], &mut slice)?;
    /// endpoint.get(&slice, &mut values)?;
    /// assert_eq!(values, [1, 2]);
    /// # Ok::<(), warpline_device::DeviceError>(())
    /// ```
    pub fn get<S: Source, T: Target<Element = S::Element>>(
        &mut self,
        from: S,
        to: T,
    ) -> Result<()> {
        self.copy(Operation::Get, from, to)
    }

    /// Starts a [`put`](Self::put). `complete` gets its result, whatever that is, and both buffers.
    ///
    /// From pageable memory, such as a `Vec`, the driver may block this call until the copy has
    /// run. Use a [`PinnedSlice`](crate::PinnedSlice) to avoid that.
    ///
    /// ```
    /// # let device = warpline_device::Device::sim(7);
    /// # let (mut endpoint, slice) = (device.endpoint(), device.alloc::<u8>(2)?);
    /// let values = vec![1, 2];
    /// endpoint.put_async(values, slice, |done| assert_eq!(done.from, [1, 2]));
    /// # Ok::<(), warpline_device::DeviceError>(())
    /// ```
    ///
    /// A borrow could end under the copy, if the endpoint were forgotten:
    ///
    /// ```compile_fail,E0597
    /// # let device = warpline_device::Device::sim(7);
    /// # let (mut endpoint, slice) = (device.endpoint(), device.alloc::<u8>(2)?);
    /// let values = vec![1, 2];
    /// endpoint.put_async(&values, slice, |done| assert_eq!(*done.from, [1, 2]));
    /// # Ok::<(), warpline_device::DeviceError>(())
    /// ```
    pub fn put_async<S, T>(
        &mut self,
        from: S,
        to: T,
        complete: impl FnOnce(Completion<S, T>) + Send + 'static,
    ) where
        S: Source + Send + 'static,
        T: Target<Element = S::Element> + Send + 'static,
    {
        self.copy_async(Operation::Put, from, to, complete);
    }

    /// Starts a [`get`](Self::get). `complete` gets its result, whatever that is, and both buffers.
    ///
    /// To pageable memory, such as a `Vec`, expect the driver to block this call until the copy
    /// has run. Use a [`PinnedSlice`](crate::PinnedSlice) to avoid that.
    ///
    /// ```
    /// # let device = warpline_device::Device::sim(7);
    /// # let (mut endpoint, mut slice) = (device.endpoint(), device.alloc::<u8>(2)?);
    /// endpoint.put(&[1, 2], &mut slice)?;
    /// let pinned = device.alloc_pinned_slice(2)?;
    /// endpoint.get_async(slice, pinned, |done| assert_eq!(*done.to, [1, 2]));
    /// endpoint.flush();
    /// # Ok::<(), warpline_device::DeviceError>(())
    /// ```
    pub fn get_async<S, T>(
        &mut self,
        from: S,
        to: T,
        complete: impl FnOnce(Completion<S, T>) + Send + 'static,
    ) where
        S: Source + Send + 'static,
        T: Target<Element = S::Element> + Send + 'static,
    {
        self.copy_async(Operation::Get, from, to, complete);
    }

    fn copy<S: Source>(
        &mut self,
        operation: Operation,
        from: S,
        mut to: impl Target,
    ) -> Result<()> {
        let (from, to) = (from.span()?, to.span_mut()?);
        // SAFETY: this call holds both buffers until the copy's end.
        let copy =
            unsafe { self.router.start::<S::Element>(operation, from, to, WaitMode::Block) }?;
        self.router.wait(copy)
    }

    fn copy_async<S: Source + Send + 'static, T: Target + Send + 'static>(
        &mut self,
        operation: Operation,
        from: S,
        to: T,
        complete: impl FnOnce(Completion<S, T>) + Send + 'static,
    ) {
        // Moving a `&mut` claims its memory anew, so the buffers stay put while they are copied.
        let mut buffers = Box::new((from, to));
        let (from, to) = &mut *buffers;
        let started = S::span(from).and_then(|from| {
            let to = T::span_mut(to)?;
            // SAFETY: the queue holds both buffers until the copy's end, or leaks them. They
            // borrow nothing that could end.
            unsafe { self.router.start::<S::Element>(operation, from, to, WaitMode::Poll) }
        });
        self.enqueue(started, move |result| {
            let (from, to) = *buffers;
            complete(Completion { result, from, to });
        });
    }
}
