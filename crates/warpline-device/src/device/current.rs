//! The thread's current device.
//!
//! Warpline's own calls never depend on it, since each knows its device. It is for code that calls
//! CUDA itself, and for code that wants to be told where to work.

use std::cell::RefCell;
use std::collections::btree_map::{BTreeMap, Entry};
use std::marker::PhantomData;
use std::thread::JoinHandle;

use parking_lot::Mutex;

use crate::backend::AnyBackend;
use crate::cuda::SavedContext;
use crate::{Device, DeviceError, Result};

thread_local! {
    /// One for each of this thread's guards, oldest first.
    static SCOPES: RefCell<Vec<Scope>> = const { RefCell::new(Vec::new()) };
}

struct Scope {
    /// Higher than those of the scopes before it.
    number: u64,
    device: Device,
    /// `None` on a simulated device, which leaves CUDA alone.
    saved: Option<SavedContext>,
}

/// Keeps a device current on this thread, and restores the previous one when dropped. If guards are
/// dropped out of order, the newest that is left counts.
///
/// It cannot cross threads, and nor can a future that holds it over an `await`:
///
/// ```compile_fail,E0277
/// let current = warpline_device::Device::sim(7).enter().unwrap();
/// std::thread::spawn(move || drop(current));
/// ```
///
/// ```compile_fail
/// fn spawn(_: impl Future + Send) {}
/// spawn(async {
///     let _current = warpline_device::Device::sim(7).enter().unwrap();
///     std::future::ready(()).await;
/// });
/// ```
///
/// ```
/// fn spawn(_: impl Future + Send) {}
/// spawn(async {
///     warpline_device::run_on_device(warpline_device::Device::sim(7), |_| ()).unwrap();
///     std::future::ready(()).await;
/// });
/// ```
#[derive(Debug)]
#[must_use]
pub struct Current {
    number: u64,
    on_this_thread: PhantomData<*const ()>,
}

impl Device {
    /// Makes this device current on the calling thread, as [`run_on_device`] does, until the result
    /// is dropped. Opens the context.
    pub fn enter(&self) -> Result<Current> {
        let enter = |scopes: &RefCell<Vec<Scope>>| {
            let saved = match self.backend() {
                AnyBackend::Cuda(cuda) => Some(cuda.bind()?),
                AnyBackend::Sim(_) => None,
            };
            let mut scopes = scopes.borrow_mut();
            let number = scopes.last().map_or(0, |scope| scope.number + 1);
            scopes.push(Scope { number, device: self.clone(), saved });
            Ok(Current { number, on_this_thread: PhantomData })
        };
        let what = "on a thread that is ending";
        SCOPES.try_with(enter).unwrap_or(Err(DeviceError::Unsupported { device: self.id(), what }))
    }

    /// The device of the innermost [`run_on_device`] or [`enter`](Self::enter) on this thread. Makes
    /// no driver call, so it does not see a context that other code has made current.
    pub fn current() -> Option<Self> {
        SCOPES.try_with(|scopes| Some(scopes.borrow().last()?.device.clone())).ok()?
    }
}

impl Drop for Current {
    fn drop(&mut self) {
        // The device is dropped last: after the borrow, and when its context is no longer current.
        let _device = SCOPES.try_with(|scopes| {
            let mut scopes = scopes.borrow_mut();
            let at = scopes.iter().rposition(|scope| scope.number == self.number)?;
            let Scope { device, saved, .. } = scopes.remove(at);
            match (saved, scopes[at..].iter_mut().find_map(|newer| newer.saved.as_mut())) {
                // A newer context stays current, and its guard restores what this one would have.
                (Some(saved), Some(newer)) => *newer = saved,
                (Some(saved), None) => saved.restore(),
                (None, _) => {}
            }
            Some(device)
        });
    }
}

/// What names a device: a [`Device`], a reference to one, or a GPU's ordinal.
///
/// An ordinal stands for one [`Device::cuda`] that lasts as long as the process. So the GPU's
/// primary context, and what other code has made in it, outlives the call that opened it.
pub trait ToDevice {
    /// The device, or why there is none.
    fn to_device(&self) -> Result<Device>;
}

impl ToDevice for Device {
    fn to_device(&self) -> Result<Device> {
        Ok(self.clone())
    }
}

impl ToDevice for &Device {
    fn to_device(&self) -> Result<Device> {
        Ok(Device::clone(self))
    }
}

impl ToDevice for usize {
    fn to_device(&self) -> Result<Device> {
        static BY_ORDINAL: Mutex<BTreeMap<usize, Device>> = Mutex::new(BTreeMap::new());
        Ok(match BY_ORDINAL.lock().entry(*self) {
            Entry::Occupied(known) => known.get().clone(),
            Entry::Vacant(new) => new.insert(Device::cuda(*self)?).clone(),
        })
    }
}

/// Runs `f` with `device` current on this thread, and returns its result. The previous device is
/// restored afterwards, also if `f` panics or makes another context current. On an error, such as
/// an ordinal that no GPU has, `f` does not run.
///
/// Code that calls CUDA inside `f` finds the device's context. Other threads are not affected, so
/// a job that `f` hands to a thread pool needs a call of its own.
///
/// ```
/// use warpline_device::{Device, run_on_device};
///
/// let current = || Device::current().map(|device| device.id());
/// let (outer, inner) = (Device::sim(7), Device::sim(8));
/// let seen = run_on_device(&outer, |_| (run_on_device(&inner, |_| current()), current()))?;
/// assert_eq!(seen, (Ok(Some(inner.id())), Some(outer.id())));
/// assert_eq!(current(), None);
/// assert!(run_on_device(9999, |_| ()).is_err());
/// # Ok::<(), warpline_device::DeviceError>(())
/// ```
pub fn run_on_device<R>(device: impl ToDevice, f: impl FnOnce(&Device) -> R) -> Result<R> {
    let device = device.to_device()?;
    let _current = device.enter()?;
    Ok(f(&device))
}

/// [`run_on_device`] on a new thread. A bad ordinal is an error here; a context that does not open
/// is the thread's result.
///
/// ```
/// use warpline_device::{Device, spawn_on_device};
///
/// let device = Device::sim(7);
/// let thread = spawn_on_device(&device, |device| device.alloc::<u8>(3))?;
/// let slice = thread.join().unwrap()??;
/// assert_eq!(slice.device().id(), device.id());
/// # Ok::<(), warpline_device::DeviceError>(())
/// ```
pub fn spawn_on_device<R: Send + 'static>(
    device: impl ToDevice,
    f: impl FnOnce(&Device) -> R + Send + 'static,
) -> Result<JoinHandle<Result<R>>> {
    let device = device.to_device()?;
    let thread = std::thread::Builder::new().name(device.id().to_string());
    thread.spawn(move || run_on_device(device, f)).map_err(DeviceError::no_thread)
}
