//! The handle to one device, its id, and its relation to threads and to other devices.

mod current;
mod peer;

use std::fmt;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Weak};

pub use current::{Current, ToDevice, run_on_device, spawn_on_device};
use std::time::Duration;

use parking_lot::Mutex;
use peer::PeerAccess;

use crate::backend::AnyBackend;
use crate::cuda::{self, Cuda};
use crate::sim::{Sim, Simulator};
use crate::stats::Counters;
use crate::{DeviceError, MemoryInfo, Result, Stats};

/// Which device something lives on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum DeviceId {
    /// The GPU with this ordinal, in its primary context.
    Cuda(u32),
    /// A GPU in a context of its own, from [`Device::cuda_separate`].
    CudaSeparate {
        /// The GPU's ordinal.
        ordinal: u16,
        /// They are numbered from 1, in the order in which the process makes them.
        number: u32,
    },
    /// A simulated device. They are numbered in the order in which the process makes them.
    Sim(u32),
}

impl fmt::Display for DeviceId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Cuda(ordinal) => write!(f, "cuda:{ordinal}"),
            Self::CudaSeparate { ordinal, number } => {
                write!(f, "cuda:{ordinal} (context {number})")
            }
            Self::Sim(number) => write!(f, "simulated device {number}"),
        }
    }
}

/// A GPU or a simulated one. Clones are the same device.
#[derive(Clone)]
pub struct Device(Arc<Shared>);

struct Shared {
    id: DeviceId,
    backend: AnyBackend,
    counters: Counters,
    data_bytes: AtomicUsize,
    peer_access: PeerAccess,
    kernel_time: Mutex<Option<Duration>>,
}

/// Simulated devices and separate contexts, which cannot be opened again from their id.
static REGISTERED: Mutex<Vec<(DeviceId, Weak<Shared>)>> = Mutex::new(Vec::new());

#[cfg(test)]
thread_local! {
    /// How many calls into a back end this thread has made.
    pub(crate) static BACKEND_USES: std::cell::Cell<usize> = const { std::cell::Cell::new(0) };
}

impl Device {
    /// The GPU with this ordinal. Loads the driver, but opens no context yet.
    pub fn cuda(ordinal: usize) -> Result<Self> {
        let id = DeviceId::Cuda(ordinal as u32);
        Ok(Self::new(id, AnyBackend::Cuda(Cuda::new(ordinal, id)?.into())))
    }

    /// The GPU with this ordinal as a new device, with a context of its own. So one GPU can stand
    /// in for several in tests; they take turns on it, and gain no speed. The context is made on
    /// first use, and destroyed with the device and all that was made from it.
    ///
    /// ```
    /// use warpline_device::Device;
    ///
    /// if let (Ok(one), Ok(other)) = (Device::cuda_separate(0), Device::cuda_separate(0)) {
    ///     assert_ne!(one.id(), other.id());
    /// }
    /// ```
    pub fn cuda_separate(ordinal: usize) -> Result<Self> {
        static NEXT: AtomicUsize = AtomicUsize::new(1);
        let number = NEXT.fetch_add(1, Relaxed) as u32;
        let id = DeviceId::CudaSeparate { ordinal: ordinal as u16, number };
        Ok(Self::new(id, AnyBackend::Cuda(Cuda::new(ordinal, id)?.into())).register())
    }

    /// Every GPU that the driver offers, or the reason why there is none.
    pub fn all_cuda() -> Result<Vec<Self>> {
        (0..cuda::device_count()?).map(Self::cuda).collect()
    }

    /// The GPUs whose primary context is open in this process, by Warpline or by other code such as
    /// PyTorch. Neither loads nor starts the driver.
    ///
    /// ```
    /// assert!(warpline_device::Device::live_cuda().is_empty());
    /// ```
    pub fn live_cuda() -> Vec<DeviceId> {
        cuda::live_devices()
    }

    /// A simulated device, whose streams interleave in a hostile order drawn from `seed`.
    pub fn sim(seed: u64) -> Self {
        static MADE: AtomicUsize = AtomicUsize::new(0);
        let id = DeviceId::Sim(MADE.fetch_add(1, Relaxed) as u32);
        Self::new(id, AnyBackend::Sim(Simulator::new(id, seed))).register()
    }

    fn new(id: DeviceId, backend: AnyBackend) -> Self {
        let (counters, data_bytes, peer_access, kernel_time) = Default::default();
        Self(Arc::new(Shared { id, backend, counters, data_bytes, peer_access, kernel_time }))
    }

    fn register(self) -> Self {
        let mut registered = REGISTERED.lock();
        registered.retain(|(_, device)| device.strong_count() > 0);
        registered.push((self.id(), Arc::downgrade(&self.0)));
        self
    }

    /// A handle to the device `id`, unless that is gone.
    ///
    /// ```
    /// use warpline_device::Device;
    ///
    /// let id = Device::sim(7).id();
    /// assert!(Device::with_id(id)?.is_none());
    /// # Ok::<(), warpline_device::DeviceError>(())
    /// ```
    pub fn with_id(id: DeviceId) -> Result<Option<Self>> {
        if let DeviceId::Cuda(ordinal) = id {
            return Self::cuda(ordinal as usize).map(Some);
        }
        let registered = REGISTERED.lock();
        Ok(registered
            .iter()
            .find(|known| known.0 == id)
            .and_then(|known| known.1.upgrade())
            .map(Self))
    }

    /// Which device this is.
    #[inline]
    pub fn id(&self) -> DeviceId {
        self.0.id
    }

    /// Whether this is a GPU, which runs CUDA kernels and NVIDIA's libraries.
    #[inline]
    pub fn is_cuda(&self) -> bool {
        matches!(self.0.backend, AnyBackend::Cuda(_))
    }

    /// The controls of a simulated device.
    #[inline]
    pub fn as_sim(&self) -> Option<&Sim> {
        match self.backend() {
            AnyBackend::Sim(simulator) => Some(simulator.controls()),
            AnyBackend::Cuda(_) => None,
        }
    }

    /// The name, memory, architecture and speed of a GPU. Opens no context.
    pub fn cuda_info(&self) -> Option<&cuda::CudaInfo> {
        match self.backend() {
            AnyBackend::Cuda(cuda) => Some(cuda.info()),
            AnyBackend::Sim(_) => None,
        }
    }

    /// The device's free and total memory. Opens the context.
    pub fn memory(&self) -> Result<MemoryInfo> {
        self.backend().memory()
    }

    /// The calls made through this handle and its clones.
    pub fn stats(&self) -> Stats {
        Stats { contexts_created: self.backend().has_context().into(), ..self.counters().read() }
    }

    /// The bytes that data from [`alloc`](Self::alloc) takes now, through this handle and its clones.
    pub fn data_bytes(&self) -> usize {
        self.0.data_bytes.load(Relaxed)
    }

    /// Makes a runtime take this as the duration of every kernel that it times, and so decides whether they
    /// go through graphs. It is for tests where real times mean nothing: under a sanitizer, and on a simulated
    /// device, which gets no such graphs unless this is set before its first task.
    pub fn assume_kernel_time(&self, time: Duration) {
        *self.0.kernel_time.lock() = Some(time);
    }

    /// What [`assume_kernel_time`](Self::assume_kernel_time) has set.
    pub fn assumed_kernel_time(&self) -> Option<Duration> {
        *self.0.kernel_time.lock()
    }

    /// Counts one of [`Stats::evictions`], for code that keeps copies of data on the device.
    #[doc(hidden)]
    pub fn count_eviction(&self) {
        self.counters().evictions.add(1);
    }

    /// Counts a copy to the host that a kernel makes.
    #[doc(hidden)]
    pub fn count_download(&self, bytes: usize) {
        self.counters().copies.add(1);
        self.counters().bytes_to_host.add(bytes);
    }

    #[inline]
    pub(crate) fn backend(&self) -> &AnyBackend {
        #[cfg(test)]
        BACKEND_USES.set(BACKEND_USES.get() + 1);
        &self.0.backend
    }

    #[inline]
    pub(crate) fn counters(&self) -> &Counters {
        &self.0.counters
    }

    /// The CUDA back end, or an error that says that this device cannot run `what`.
    #[inline]
    pub(crate) fn require_cuda(&self, what: &'static str) -> Result<&Cuda> {
        match self.backend() {
            AnyBackend::Cuda(cuda) => Ok(cuda),
            AnyBackend::Sim(_) => Err(DeviceError::Unsupported { device: self.id(), what }),
        }
    }

    /// Fails with [`DeviceError::WrongDevice`] unless `owner` is this device. Makes no driver call.
    ///
    /// Every check that a slice, an event or a graph is used on its own device goes through this. Call
    /// it before a view's pointer goes to another library, which cannot tell.
    ///
    /// ```
    /// let [device, other] = [7, 8].map(warpline_device::Device::sim);
    /// let slice = device.alloc::<u8>(4)?;
    /// assert!(device.check_owns(slice.view().device()).is_ok());
    /// assert!(other.check_owns(slice.view().device()).is_err());
    /// # Ok::<(), warpline_device::DeviceError>(())
    /// ```
    #[inline]
    pub fn check_owns(&self, owner: DeviceId) -> Result<()> {
        if owner == self.id() {
            Ok(())
        } else {
            Err(DeviceError::WrongDevice { owner, used_on: self.id() })
        }
    }

    pub(crate) fn note_data_allocated(&self, bytes: usize) {
        let held = self.0.data_bytes.fetch_add(bytes, Relaxed) + bytes;
        self.counters().peak_device_bytes.raise_to(held);
    }

    pub(crate) fn note_data_freed(&self, bytes: usize) {
        self.0.data_bytes.fetch_sub(bytes, Relaxed);
    }
}

impl fmt::Debug for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.id().fmt(f)
    }
}
