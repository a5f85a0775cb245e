//! Data that is made from other code's memory: by a copy, or by a loan that has no scope.

use std::slice;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicUsize};

use parking_lot::Mutex;
use warpline_device::Stream;

use super::{AnyRegion, Memory, Mode, element_of};
use crate::api::handle::Handle;
use crate::api::scope::return_borrowed;
use crate::graph::{Part, Rect};
use crate::memory::Storage;
use crate::{Error, Result, Runtime};

/// The state of a datum whose memory other code has lent.
pub(crate) struct Loan {
    pub whole: Part,
    /// The device on which it was adopted, or `None` if it is the host's.
    device: Option<usize>,
    /// How many accesses of graphs use it. Their replays are not checked, so they must end first.
    pub recorded_uses: AtomicUsize,
    /// Whether new tasks are refused. It is set under the submission lock.
    pub is_over: AtomicBool,
    /// Whether the last task has finished too.
    is_back: AtomicBool,
    giving_back: Mutex<()>,
}

impl Loan {
    pub fn new(whole: Part, device: Option<usize>) -> Self {
        let (recorded_uses, is_over, is_back, giving_back) = Default::default();
        Self { whole, device, recorded_uses, is_over, is_back, giving_back }
    }

    /// For a datum that has no handle left.
    pub fn device_to_return_to(&self) -> Option<usize> {
        self.device.filter(|_| !self.is_over.load(Relaxed))
    }
}

impl AnyRegion<'static> {
    /// A region with its own copy of the elements.
    ///
    /// # Safety
    ///
    /// `memory` is on the host, and may be read.
    pub unsafe fn copy_of(rt: &Runtime, memory: Memory) -> Result<Self> {
        let (element, (_, extent, from)) = (element_of(memory.element_size)?, memory.checked()?);
        // SAFETY: the caller's promise.
        let storage = unsafe { Storage::copy_of(element, memory.rows, extent, from) }?;
        Ok(Self::new(Handle::new(rt, storage, Rect::of_size(memory.rows, memory.cols))))
    }

    /// [`Scope::borrow_region`](crate::Scope::borrow_region) and its `_mut` form, with
    /// [`give_back`](Self::give_back) in place of the end of a scope.
    ///
    /// ```
    /// use warpline::{AnyRegion, Memory, Runtime};
    ///
    /// let (rt, mut values) = (Runtime::new()?, [1u8, 2, 3]);
    /// let memory = Memory { first: values.as_mut_ptr(), element_size: 1, rows: 3, cols: 1, pitch: 3 };
    /// // SAFETY: the values are left alone until they are given back.
    /// let region = unsafe { AnyRegion::borrow(&rt, memory, true) }?;
    /// rt.task(region.typed_vector::<u8>().unwrap().update()).cpu(|x| x.reverse()).submit()?;
    /// region.give_back()?;
    /// assert_eq!(values, [3, 2, 1]);
    /// # Ok::<(), warpline::Error>(())
    /// ```
    ///
    /// # Safety
    ///
    /// `memory` is on the host, and stays allocated until it [has been given back](Self::is_given_back). Until
    /// then other code does not write it, nor read it if it `is_writable`. Afterwards no
    /// [`Collection`](crate::Collection) that has it is used.
    pub unsafe fn borrow(rt: &Runtime, memory: Memory, is_writable: bool) -> Result<Self> {
        let (element, _, at) = memory.checked()?;
        // SAFETY: the caller's promise, and no task is accepted once the loan is over.
        let storage = unsafe { Storage::borrowed(element, at, !is_writable) };
        let mut handle = Handle::new(rt, storage, Rect::of_size(memory.rows, memory.cols));
        handle.lend(None);
        Ok(Self::new(handle))
    }

    /// [`Runtime::adopt_region`], which [`give_back`](Self::give_back) can end early. The columns must have no
    /// gaps between them.
    ///
    /// # Safety
    ///
    /// As for [`Runtime::adopt`], or until it [has been given back](Self::is_given_back). Afterwards no
    /// [`Collection`](crate::Collection) that has it is used.
    pub unsafe fn adopt(rt: &Runtime, memory: Memory, stream: &Stream) -> Result<Self> {
        let (element, extent, at) = memory.checked()?;
        if at.pitch != extent.width {
            let (setting, expected) = ("the pitch of adopted memory", "the number of rows");
            return Err(Error::Setting { setting, expected });
        }
        let rect = Rect::of_size(memory.rows, memory.cols);
        // SAFETY: the caller's promise.
        unsafe { rt.adopt_handle(at.address, element, rect, stream) }.map(Self::new)
    }
}

impl AnyRegion<'_> {
    /// Ends the loan of [borrowed](Self::borrow) or [adopted](Self::adopt) memory, all of it, even if this is
    /// a part. It waits for the tasks on the data, and leaves their results in that memory. Later tasks are
    /// refused. For other data it does nothing.
    ///
    /// If the data is poisoned, the memory is given back with arbitrary values, and the failure is returned.
    /// Nothing is given back where a wait is refused, or while a [`Graph`](crate::Graph) uses the data.
    pub fn give_back(&self) -> Result<()> {
        let Some(loan) = self.handle.owner.loan.as_deref() else { return Ok(()) };
        let scheduler = self.runtime().scheduler();
        if loan.is_back.load(Acquire) {
            return Ok(());
        }
        scheduler.allow_wait()?;
        let _alone = loan.giving_back.lock();
        if loan.is_back.load(Acquire) {
            return Ok(());
        }
        let unrecorded =
            || if loan.recorded_uses.load(Relaxed) > 0 { Err(Error::InGraph) } else { Ok(()) };
        unrecorded()?;
        let (whole, _flush) = (Self::new(self.handle.whole(loan)), scheduler.flush());
        let stream = loan.device.map(|index| scheduler.devices()[index].device.stream());
        let stream = stream.transpose()?;
        let bring_back = || match &stream {
            Some(stream) => whole.return_to(stream),
            None => return_borrowed(scheduler, slice::from_ref(&whole.handle)),
        };
        // Bodies may submit children until their tasks have finished. A second wait covers what else has come.
        let first = bring_back();
        scheduler
            .with_submit_guard(|_| unrecorded().map(|()| loan.is_over.store(true, Relaxed)))?;
        let second = bring_back();
        loan.is_back.store(true, Release);
        first.and(second)
    }

    /// Whether [`give_back`](Self::give_back) has ended a loan.
    pub fn is_given_back(&self) -> bool {
        self.handle.owner.loan.as_ref().is_some_and(|loan| loan.is_back.load(Acquire))
    }

    fn return_to(&self, stream: &Stream) -> Result<()> {
        let acquire = |mode| {
            drop(self.runtime().lease(self.access(mode), stream)?);
            Ok(stream.synchronize()?)
        };
        // A lease that finds poison does not wait for the earlier readers.
        acquire(Mode::Update).inspect_err(|_| _ = acquire(Mode::Write))
    }
}
