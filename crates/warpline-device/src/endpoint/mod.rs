//! Copies for code that wants no task graph.
//!
//! This file holds the queue of completions. `safe` and `raw` turn their arguments into spans,
//! `route` checks those and picks direct or staged, and `streams` and `staging` carry the bytes.

mod buffer;
mod part;
mod raw;
mod route;
mod safe;
mod staging;
mod streams;
#[cfg(test)]
mod tests;

use std::collections::VecDeque;
use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

pub use buffer::{Source, Target};
pub use part::{Part, Piece};
use route::{InFlight, Router};
pub use safe::Completion;
use streams::WaitMode;

use crate::{Device, Result};

/// Copies to and from one device: a *put* writes its memory, and a *get* reads it. The other side
/// is on the host, on the same device or on another. A copy between devices is direct if the
/// target [reaches](Device::reaches) the source, and otherwise passes through the host.
///
/// ```
/// use std::sync::mpsc::channel;
///
/// let (device, (sender, completions)) = (warpline_device::Device::sim(7), channel());
/// let (mut endpoint, mut slice) = (device.endpoint(), device.alloc::<u32>(3)?);
/// endpoint.put(&[1, 2, 3], &mut slice)?;
///
/// let pinned = device.alloc_pinned_slice(3)?;
/// endpoint.get_async(slice, pinned, move |done| sender.send(done).unwrap());
/// while endpoint.progress() == 0 {}
/// let done = completions.recv().unwrap();
/// done.result?;
/// assert_eq!(*done.to, [1, 2, 3]);
/// # Ok::<(), warpline_device::DeviceError>(())
/// ```
///
/// # Order
///
/// - Each asynchronous copy has its completion called once, in the order of submission over all
///   directions, even if it was refused or failed. Only [`progress`](Self::progress),
///   [`flush`](Self::flush) and dropping the endpoint call completions.
/// - Copies of one direction (from the host, to the host, or within the device) run in the order
///   of submission, blocking or not. Any other two copies in flight are unordered, as is each copy
///   between devices, and as is work on other streams.
/// - A blocking copy has arrived when it returns.
///
/// # Failure
///
/// When a device dies, each copy that has not been seen to end gets its error, as does each later
/// one that is not empty. A copy that has failed touches neither buffer again, and may have
/// written part of its target.
///
/// Dropping an endpoint flushes it. Forgetting one leaks the buffers of its copies.
pub struct Endpoint {
    router: Router,
    pending: VecDeque<Pending>,
    /// Other devices that raw addresses have led to.
    peers: Vec<Device>,
}

struct Pending {
    started: Result<InFlight>,
    /// Owns the buffers, so it is neither called nor dropped before the copy's end.
    complete: Box<dyn FnOnce(Result<()>) + Send>,
}

impl Device {
    /// A new endpoint. It makes no call until its first copy.
    pub fn endpoint(&self) -> Endpoint {
        Endpoint { router: Router::new(self.clone()), pending: VecDeque::new(), peers: Vec::new() }
    }
}

impl Endpoint {
    /// The number of completions that have not been called yet.
    pub fn pending(&self) -> usize {
        self.pending.len()
    }

    /// Calls the completions that are due, and returns how many. Waits for no copy, and makes no
    /// driver call if none is pending. Copies that pass through the host need this or a
    /// [`flush`](Self::flush) to move on.
    ///
    /// A completion's panic passes through, and leaves later completions pending.
    ///
    /// ```
    /// let device = warpline_device::Device::sim(7);
    /// let mut endpoint = device.endpoint();
    /// endpoint.put_async(vec![1u8], device.alloc(1)?, |done| done.result.unwrap());
    /// while endpoint.pending() > 0 {
    ///     endpoint.progress();
    /// }
    /// # Ok::<(), warpline_device::DeviceError>(())
    /// ```
    pub fn progress(&mut self) -> usize {
        self.router.advance();
        std::iter::from_fn(|| self.complete_next(WaitMode::Poll)).count()
    }

    /// Like [`progress`](Self::progress), but blocks until no completion is pending.
    ///
    /// ```
    /// let device = warpline_device::Device::sim(7);
    /// let mut endpoint = device.endpoint();
    /// endpoint.put_async(vec![1u8], device.alloc(1)?, |done| done.result.unwrap());
    /// assert_eq!((endpoint.flush(), endpoint.pending()), (1, 0));
    /// # Ok::<(), warpline_device::DeviceError>(())
    /// ```
    pub fn flush(&mut self) -> usize {
        std::iter::from_fn(|| self.complete_next(WaitMode::Block)).count()
    }

    fn enqueue(
        &mut self,
        started: Result<InFlight>,
        complete: impl FnOnce(Result<()>) + Send + 'static,
    ) {
        self.pending.push_back(Pending { started, complete: Box::new(complete) });
    }

    fn complete_next(&mut self, mode: WaitMode) -> Option<()> {
        let result = match &self.pending.front()?.started {
            Ok(copy) => self.router.result(*copy, mode)?,
            Err(refusal) => Err(refusal.clone()),
        };
        (self.pending.pop_front()?.complete)(result);
        Some(())
    }
}

impl Drop for Endpoint {
    fn drop(&mut self) {
        // Unwinding from here would free the buffers of later copies, so a panic waits for them.
        let mut panics = Vec::new();
        while let Err(panic) = catch_unwind(AssertUnwindSafe(|| self.flush())) {
            panics.push(panic);
        }
        if let Some(panic) = panics.into_iter().next().filter(|_| !std::thread::panicking()) {
            resume_unwind(panic);
        }
    }
}

impl fmt::Debug for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Endpoint")
            .field("device", &self.router.device)
            .field("pending", &self.pending())
            .finish_non_exhaustive()
    }
}
