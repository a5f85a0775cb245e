//! Any Rust value as data.
//!
//! To the rest of the runtime, a value is a datum without elements, whose storage owns it. Its
//! accesses carry its address to the body.

use std::cell::UnsafeCell;
use std::fmt;
use std::marker::PhantomData;
use std::mem::needs_drop;
use std::pin::Pin;
use std::ptr::NonNull;
use std::slice::Iter;
use std::sync::Arc;

use warpline_device::DeviceId;

use super::access::{Access, Claims, Commute, sealed};
use super::handle::Handle;
use super::host::{run_here, run_on_worker};
use super::runtime::Runtime;
use crate::cluster::RunOn;
use crate::error::MissingValue;
use crate::graph::{Arg, Body, Internal, Job, Mode, Rect, Report, Request};
use crate::memory::Storage;
use crate::{Error, Result};

/// What a value is taken to own on the heap, for the window.
const UNKNOWN_BYTES: usize = 512 << 10;

/// A value of any type that tasks work on. Clones refer to the same one.
///
/// It is ordered, checked and poisoned like a [`Data`](crate::Data), and stays on the host: a CPU
/// body gets a reference, and a GPU body gets `()`. [`Runtime::value`] makes one, and so does a task
/// that is [`returning`](crate::TaskBuilder::returning) it.
///
/// ```
/// let rt = warpline::Runtime::new()?;
/// let words = rt.value(vec![String::from("warp")]);
/// rt.task(words.update()).cpu(|words| words.push("line".into())).submit()?;
/// let joined = rt.task(words.read()).returning(|words| Ok(words.concat())).submit()?;
/// assert_eq!(joined.take()?, "warpline");
/// # Ok::<(), warpline::Error>(())
/// ```
pub struct Value<T> {
    pub(super) handle: Handle,
    pub(super) address: Address<T>,
}

/// Empty before a task has returned the value, and after it has been taken.
struct Contents<T>(UnsafeCell<Option<T>>);

// SAFETY: the accesses of tasks order all uses, as a lock would.
unsafe impl<T: Send + Sync> Sync for Contents<T> {}

pub struct Address<T>(NonNull<Contents<T>>, PhantomData<fn(T) -> T>);

// SAFETY: it stands for a `&Contents<T>`.
unsafe impl<T: Send + Sync> Send for Address<T> {}

// SAFETY: as above.
unsafe impl<T: Send + Sync> Sync for Address<T> {}

impl<T> Address<T> {
    /// # Safety
    ///
    /// A task has an access to the value for `'v`.
    unsafe fn get<'v>(self) -> Option<&'v T> {
        // SAFETY: a datum outlives its tasks, and no writer runs meanwhile.
        unsafe { &*self.0.as_ref().0.get() }.as_ref()
    }

    /// # Safety
    ///
    /// A task has an access that writes the value for `'v`.
    pub(super) unsafe fn get_mut<'v>(self) -> &'v mut Option<T> {
        // SAFETY: a datum outlives its tasks, and no other of them runs meanwhile.
        unsafe { &mut *self.0.as_ref().0.get() }
    }
}

impl Runtime {
    /// Takes ownership of any value. It is dropped after its last handle and its last task, perhaps
    /// on one of the runtime's threads.
    pub fn value<T: Send + Sync + 'static>(&self, value: T) -> Value<T> {
        Value::new(self, Some(value))
    }
}

impl<T: Send + Sync + 'static> Value<T> {
    pub(super) fn new(runtime: &Runtime, value: Option<T>) -> Self {
        let contents = Arc::new(Contents(UnsafeCell::new(value)));
        let address = Address(NonNull::from(&*contents), PhantomData);
        let mut handle = Handle::new(runtime, Storage::value(contents), Rect::of_size(0, 0));
        handle.count_as(size_of::<T>() + if needs_drop::<T>() { UNKNOWN_BYTES } else { 0 });
        Self { handle, address }
    }

    /// The runtime that the value belongs to.
    pub fn runtime(&self) -> &Runtime {
        &self.handle.owner.runtime
    }

    /// The task gets a `&T`.
    pub fn read(&self) -> ReadValue<'_, T> {
        ReadValue(self)
    }

    /// The task gets a `&mut T` to assign to, and poison from an earlier failure is ignored. It
    /// fails if the value was taken or never returned.
    pub fn write(&self) -> WriteValue<'_, T> {
        WriteValue(self, Mode::Write)
    }

    /// The task gets a `&mut T`.
    pub fn update(&self) -> WriteValue<'_, T> {
        WriteValue(self, Mode::Update)
    }

    /// As [`Data::commute`](crate::Data::commute).
    pub fn commute(&self) -> Commute<WriteValue<'_, T>> {
        Commute(self.update())
    }

    /// A clone of the value, once the tasks that write it have finished.
    pub fn get(&self) -> Result<T>
    where
        T: Clone,
    {
        // SAFETY: the access reads the value while the closure runs.
        self.on_host(Mode::Read, || unsafe { self.address.get() }.cloned())
    }

    /// Moves the value out, once its tasks have finished, or returns the failure that poisoned it.
    /// Later tasks on its other handles fail. `.await` does the same without blocking.
    pub fn take(self) -> Result<T> {
        // SAFETY: the access updates the value while the closure runs.
        let value = self.on_host(Mode::Update, || unsafe { self.address.get_mut() }.take())?;
        self.poison_for_others();
        Ok(value)
    }

    fn on_host(&self, mode: Mode, body: impl FnOnce() -> Option<T>) -> Result<T> {
        let claims = [(&self.handle, mode)];
        let found = run_here(self.runtime().scheduler(), RunOn::All, &claims, |_| body())?;
        found.flatten().ok_or(Error::NoValue)
    }

    /// Poisons the value if it has been taken by then.
    fn poison_for_others(&self) {
        if Arc::strong_count(&self.handle.owner) == 1 {
            return;
        }
        let address = self.address;
        // SAFETY: the task updates the value.
        let is_there = move || unsafe { address.get() }.is_some();
        let body =
            Body::repeatable(move |_, _| is_there().then_some(()).ok_or(Error::NoValue.into()));
        let (name, job, report) = ("take".into(), Job::Run(body), Report::Never);
        let (claims, request) = (
            [(self.handle.part.clone(), Mode::Update)],
            Request { name, job, report, ..Request::default() },
        );
        self.runtime()
            .scheduler()
            .with_submit_guard(|guard| guard.submit(Internal::Claims(&claims), request));
    }
}

impl<T: Send + Sync + 'static> IntoFuture for Value<T> {
    type Output = Result<T>;
    type IntoFuture = Pin<Box<dyn Future<Output = Result<T>> + Send>>;

    /// [`take`](Self::take), which is ordered among the tasks by this call.
    fn into_future(self) -> Self::IntoFuture {
        let (scheduler, access) = (self.runtime().scheduler(), self.update());
        let taken =
            run_on_worker(scheduler, &Claims::of(&access, None), self.address, |address, _| {
                // SAFETY: the job calls this while its task updates the value.
                unsafe { address.get_mut() }.take()
            });
        if scheduler.allow_wait().is_ok() {
            self.poison_for_others();
        }
        Box::pin(async move { taken.await?.ok_or(Error::NoValue) })
    }
}

/// A value to read.
pub struct ReadValue<'h, T>(&'h Value<T>);

/// A value to write or to update.
pub struct WriteValue<'h, T>(&'h Value<T>, Mode);

impl<T> sealed::Sealed for ReadValue<'_, T> {}

impl<T> sealed::Sealed for WriteValue<'_, T> {}

impl<T: Send + Sync + 'static> Access for ReadValue<'_, T> {
    type Cpu<'v> = &'v T;
    type Gpu<'v> = ();
    type Kind = ReadValue<'static, T>;
    type Shape = Address<T>;

    fn declare<'s>(&'s self, claims: &mut Claims<'s>) -> Address<T> {
        claims.push(&self.0.handle, Mode::Read);
        self.0.address
    }

    unsafe fn cpu<'v>(address: Address<T>, args: &mut Iter<'_, Arg>) -> &'v T {
        args.next();
        // SAFETY: the caller's promise.
        unsafe { address.get() }.unwrap_or_else(|| is_missing())
    }

    fn gpu<'v>(_: Address<T>, _: DeviceId, args: &mut Iter<'_, Arg>) -> Self::Gpu<'v> {
        args.next();
    }
}

impl<T: Send + Sync + 'static> Access for WriteValue<'_, T> {
    type Cpu<'v> = &'v mut T;
    type Gpu<'v> = ();
    type Kind = WriteValue<'static, T>;
    type Shape = Address<T>;

    fn declare<'s>(&'s self, claims: &mut Claims<'s>) -> Address<T> {
        claims.push(&self.0.handle, self.1);
        self.0.address
    }

    unsafe fn cpu<'v>(address: Address<T>, args: &mut Iter<'_, Arg>) -> &'v mut T {
        args.next();
        // SAFETY: the caller's promise.
        unsafe { address.get_mut() }.as_mut().unwrap_or_else(|| is_missing())
    }

    fn gpu<'v>(_: Address<T>, _: DeviceId, args: &mut Iter<'_, Arg>) -> Self::Gpu<'v> {
        args.next();
    }
}

/// Fails the task or the host access. An empty value is poisoned, so this is rare.
#[cold]
fn is_missing() -> ! {
    std::panic::resume_unwind(Box::new(MissingValue))
}

impl<T> Clone for Value<T> {
    fn clone(&self) -> Self {
        Self { handle: self.handle.clone(), address: self.address }
    }
}

impl<T> fmt::Debug for Value<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Value").finish_non_exhaustive()
    }
}

impl<T> Copy for Address<T> {}

impl<T> Clone for Address<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> PartialEq for Address<T> {
    fn eq(&self, other: &Self) -> bool {
        self.0 == other.0
    }
}
