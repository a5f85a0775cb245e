//! Scopes, in which tasks may use borrowed memory and closures.

use std::alloc::Layout;
use std::marker::PhantomData;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;

use bytemuck::Pod;
use parking_lot::Mutex;
use warpline_device::Pitched;

use super::access::Access;
use super::data::{Data, Region};
use super::handle::Handle;
use super::host::host_request;
use super::runtime::Runtime;
use super::task::TaskBuilder;
use crate::gpu::Backoff;
use crate::graph::{AcquireChannel, FailureLog, Mode, Rect, Scheduler, TaskGroup};
use crate::memory::Storage;
use crate::{Error, Result};

/// Lets tasks use memory and closures that are only borrowed. See [`Runtime::scope`].
pub struct Scope<'scope, 'env: 'scope> {
    runtime: Runtime,
    group: Arc<TaskGroup>,
    borrowed: Mutex<Vec<Handle>>,
    scope: PhantomData<&'scope mut &'scope ()>,
    env: PhantomData<&'env mut &'env ()>,
}

impl Runtime {
    /// Runs `f` with a scope, like [`std::thread::scope`].
    ///
    /// Before this returns or unwinds, it waits for the scope's tasks and for all tasks on its
    /// borrowed data, and brings what they wrote on a device back into the borrowed memory. It
    /// fails if `f` does, if one of the scope's tasks did, or if borrowed data is left poisoned;
    /// poisoned elements have arbitrary values.
    ///
    /// There is no future for the end of a scope. A future can be forgotten, which would end the
    /// borrows while tasks still use them. Asynchronous code gives its data to the runtime instead,
    /// with [`data`](Self::data).
    ///
    /// ```
    /// let rt = warpline::Runtime::new()?;
    /// let (mut squares, offset) = ([1, 2, 3], 100);
    /// rt.scope(|scope| {
    ///     let squares = scope.borrow_mut(&mut squares);
    ///     scope
    ///         .task(squares.update())
    ///         .cpu(|s| s.iter_mut().for_each(|s| *s = *s * *s + offset))
    ///         .submit()
    /// })?;
    /// assert_eq!(squares, [101, 104, 109]);
    /// # Ok::<(), warpline::Error>(())
    /// ```
    pub fn scope<'env, R, E: From<Error>>(
        &self,
        f: impl for<'scope> FnOnce(&'scope Scope<'scope, 'env>) -> Result<R, E>,
    ) -> Result<R, E> {
        self.scheduler().allow_wait()?;
        let (group, borrowed) = Default::default();
        let scope =
            Scope { runtime: self.clone(), group, borrowed, scope: PhantomData, env: PhantomData };
        let result = catch_unwind(AssertUnwindSafe(|| f(&scope)));
        let closed = scope.close();
        let value = result.unwrap_or_else(|panic| resume_unwind(panic))?;
        closed?;
        Ok(value)
    }
}

impl<'scope> Scope<'scope, '_> {
    /// The runtime that the scope belongs to.
    pub fn runtime(&self) -> &Runtime {
        &self.runtime
    }

    /// Begins a task whose bodies may borrow from outside the scope.
    pub fn task<A: Access>(&'scope self, accesses: A) -> TaskBuilder<'scope, 'scope, A> {
        // SAFETY: `close` waits for the group before `'scope` ends.
        unsafe { TaskBuilder::new(&self.runtime, Some(&self.group), accesses) }
    }

    /// A vector that tasks may read. A task that would write it is refused.
    pub fn borrow<T: Pod + Send + Sync>(&'scope self, values: &'scope [T]) -> Data<'scope, T> {
        Data::new(self.lend(values.as_ptr(), Rect::of_size(values.len(), 1), values.len(), true))
    }

    /// A vector that tasks may read and write.
    pub fn borrow_mut<T: Pod + Send + Sync>(
        &'scope self,
        values: &'scope mut [T],
    ) -> Data<'scope, T> {
        let len = values.len();
        Data::new(self.lend(values.as_mut_ptr(), Rect::of_size(len, 1), len, false))
    }

    /// A column-major region that tasks may read, whose columns start `pitch` elements apart.
    pub fn borrow_region<T: Pod + Send + Sync>(
        &'scope self,
        values: &'scope [T],
        rows: usize,
        cols: usize,
        pitch: usize,
    ) -> Result<Region<'scope, T>> {
        let rect = checked_rect(values.len(), rows, cols, pitch)?;
        Ok(Region::new(self.lend(values.as_ptr(), rect, pitch, true)))
    }

    /// The same as [`borrow_region`](Self::borrow_region), to read and write.
    pub fn borrow_region_mut<T: Pod + Send + Sync>(
        &'scope self,
        values: &'scope mut [T],
        rows: usize,
        cols: usize,
        pitch: usize,
    ) -> Result<Region<'scope, T>> {
        let rect = checked_rect(values.len(), rows, cols, pitch)?;
        Ok(Region::new(self.lend(values.as_mut_ptr(), rect, pitch, false)))
    }

    fn lend<T: Pod>(&self, first: *const T, rect: Rect, pitch: usize, read_only: bool) -> Handle {
        // The pitch of a single column may be anything, and must not overflow.
        let pitch = if rect.cols.len() > 1 { pitch } else { rect.rows.len() };
        let at = Pitched { address: first as u64, pitch: pitch.saturating_mul(size_of::<T>()) };
        // SAFETY: each caller borrowed the memory for `'scope`, which its handles cannot outlive,
        // and `close` waits for their tasks.
        let storage = unsafe { Storage::borrowed(Layout::new::<T>(), at, read_only) };
        let handle = Handle::new(&self.runtime, storage, rect);
        self.borrowed.lock().push(handle.clone());
        handle
    }

    fn close(&self) -> Result<()> {
        let (began, _flush) = (FailureLog::now(), self.runtime.scheduler().flush());
        self.group.progress.wait_for_all();
        let borrowed = std::mem::take(&mut *self.borrowed.lock());
        let returned = return_borrowed(self.runtime.scheduler(), &borrowed);
        self.group.failures.result_since(began).and(returned)
    }
}

fn checked_rect(len: usize, rows: usize, cols: usize, pitch: usize) -> Result<Rect> {
    let rect = Rect::of_size(rows, cols);
    let needed = || (cols - 1).checked_mul(pitch)?.checked_add(rows);
    if rect.is_empty() || pitch >= rows && needed().is_some_and(|needed| needed <= len) {
        Ok(rect)
    } else {
        Err(Error::Shape { len, rows, cols, pitch })
    }
}

/// Waits for every task on a scope's data, and leaves their results in the host's memory.
pub(super) fn return_borrowed(scheduler: &Arc<Scheduler>, borrowed: &[Handle]) -> Result<()> {
    // Readers must be waited for too, so even read-only data is claimed as if to write it.
    let claims: Vec<_> = borrowed.iter().map(|handle| (handle, Mode::Update)).collect();
    let channel = AcquireChannel::new();
    scheduler
        .submit_unchecked(&claims, host_request(channel.job()))
        .expect("separate borrows share no cell");
    let acquired = channel.wait_until_staged(scheduler);
    let Some(failure) = acquired.failure().cloned() else { return Ok(()) };
    // Some results may be only on a device. Poison keeps them from being written back later.
    acquired.task().poison_outputs();
    let mut backoff = Backoff::new();
    while acquired.task().uses.iter().any(|each| each.cell.lock().is_downloading()) {
        backoff.snooze();
    }
    Err(FailureLog::report(failure))
}
