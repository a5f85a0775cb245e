//! The runtime, as the user holds it.

use std::alloc::Layout;
use std::sync::Arc;

use bytemuck::Pod;
use warpline_device::{Device, Stats};

use crate::access::{Access, Claims};
use crate::cluster::Link;
use crate::data::{Handle, Rect};
use crate::engine::Engine;
use crate::memory::Storage;
use crate::task::Inside;
use crate::{Builder, Data, Devices, Error, Place, Region, Result, TaskBuilder, failures};

/// Runs tasks. Clones are the same runtime, and any thread may submit.
///
/// Handles keep their runtime alive. Dropping the last of them all waits for the tasks that are
/// left, and for any other ranks, and ends the runtime's threads.
#[derive(Clone)]
pub struct Runtime(Arc<Lifetime>);

/// Held by the user's side only, while the runtime's threads hold the engine.
struct Lifetime(Arc<Engine>);

impl Drop for Lifetime {
    fn drop(&mut self) {
        let engine = self.0.clone();
        if std::thread::panicking() && !Inside::is(engine.id) {
            engine.abort("its program panicked");
        }
        if Inside::is(engine.id) {
            // A body owned the last handle, and cannot wait for itself.
            std::thread::spawn(move || engine.shut_down());
        } else {
            engine.shut_down();
        }
    }
}

impl Runtime {
    /// A runtime with a worker for each core and whatever GPUs there are. Touches no GPU.
    pub fn new() -> Result<Self> {
        Self::builder().build()
    }

    /// The settings of [`new`](Self::new), to change.
    pub fn builder() -> Builder {
        Builder::default()
    }

    pub(crate) fn start(settings: Builder, link: Option<Box<Link>>) -> Result<Self> {
        settings.check()?;
        Ok(Self(Arc::new(Lifetime(Arc::new(Engine::new(settings, link)?)))))
    }

    pub(crate) fn engine(&self) -> &Arc<Engine> {
        &self.0.0
    }

    /// Takes over a vector, without copying it.
    #[inline]
    pub fn data<T: Pod + Send + Sync>(&self, values: Vec<T>) -> Data<'static, T> {
        let len = values.len();
        Data::new(Handle::new(self, Storage::owned(values, len), Rect::of_size(len, 1)))
    }

    /// Takes over a column-major matrix of exactly this size, without copying it.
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

    /// [`zeros`](Self::zeros) that CPU tasks fill for tasks at `place`, again and again.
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
            Place::Device(index) => Some(self.engine().port(index)?.pinned.clone()),
        };
        let storage = Storage::blank(Layout::new::<T>(), rows, cols, pinned)?;
        Ok(Region::new(Handle::new(self, storage, Rect::of_size(rows, cols))))
    }

    /// Begins a task with these [accesses](crate::access).
    pub fn task<A: Access>(&self, accesses: A) -> TaskBuilder<'_, 'static, A> {
        // SAFETY: the bodies are `'static`.
        unsafe { TaskBuilder::new(self.engine(), None, accesses) }
    }

    /// Runs `body` on this thread as if it were the next task, and returns its result. This waits
    /// only for the tasks that the accesses conflict with.
    ///
    /// ```
    /// let rt = warpline::Runtime::new()?;
    /// let x = rt.data(vec![1, 2, 3]);
    /// rt.host(x.update(), |x| x[0] = 10)?;
    /// assert_eq!(rt.host(x.read(), |x| x.iter().sum::<i32>())?, 15);
    /// # Ok::<(), warpline::Error>(())
    /// ```
    pub fn host<A: Access, R>(
        &self,
        accesses: A,
        body: impl for<'v> FnOnce(A::Cpu<'v>) -> R,
    ) -> Result<R> {
        let mut claims = Claims::new();
        let shape = accesses.declare(&mut claims);
        // SAFETY: the arguments are those of the claims, which hold while the closure runs.
        self.engine().run_here(&claims, |args| body(unsafe { A::cpu(shape, &mut args.iter()) }))
    }

    /// Waits until no task is left. Returns the failure of the earliest task that failed or was
    /// skipped, unless a read or a wait had returned it before this call.
    pub fn wait(&self) -> Result<()> {
        let engine = self.engine();
        engine.allow_wait()?;
        let (began, _impatience) = (failures::now(), engine.hold_nothing());
        engine.progress.wait_for_all();
        engine.failures.verdict(began).and_then(|()| engine.check_not_aborted())
    }

    /// The devices, in the order of [`Place::Device`](crate::Place). Under [`Devices::Auto`], the
    /// first call loads the driver to look for them.
    pub fn devices(&self) -> Vec<Device> {
        self.engine().ports().iter().map(|port| port.device.clone()).collect()
    }

    /// Whether the devices are [`Devices::Auto`]: a library may then keep small jobs on the CPU.
    pub fn is_auto(&self) -> bool {
        matches!(self.engine().settings.devices, Devices::Auto)
    }

    /// The most CPU bodies that run at once.
    pub fn threads(&self) -> usize {
        self.engine().settings.threads
    }

    /// The budget for data on each device, if one was set.
    pub fn device_memory(&self) -> Option<usize> {
        self.engine().settings.device_memory
    }

    /// About how many tasks are submitted and not finished. The runtime's own chores count too,
    /// and a busy worker counts its tasks out up to 64 at a time.
    pub fn unfinished(&self) -> u64 {
        self.engine().progress.unfinished()
    }

    /// The tasks submitted so far, and the calls made on all devices.
    pub fn stats(&self) -> Stats {
        let devices = self.engine().known_ports().iter().map(|port| port.device.stats());
        let mut stats = devices.fold(Stats::default(), |sum, device| sum.plus(&device));
        stats.tasks = self.engine().order.lock().submitted;
        stats
    }
}

impl std::fmt::Debug for Runtime {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Runtime").field(&self.engine().settings).finish()
    }
}
