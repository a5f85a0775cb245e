//! Owned memory on a device.

use std::fmt;
use std::marker::PhantomData;

use bytemuck::Pod;

use super::unsent::after_unsent_launches;
use crate::{Device, DeviceError, DeviceMut, DeviceRef, Direction, Extent, Result, Stream};

/// Device memory that holds `len` elements and knows its device.
pub struct DeviceSlice<T> {
    device: Device,
    address: u64,
    len: usize,
    role: Role,
    when_dropped: WhenDropped,
    element: PhantomData<T>,
}

#[derive(Clone, Copy, PartialEq)]
enum WhenDropped {
    NoLaunchIsUnsent,
    /// So the owner has promised. If not, the driver mostly waits, which must cover unsent launches too.
    WorkHasRun,
    WorkMayRun,
}

#[derive(PartialEq)]
enum Role {
    /// Counted in [`Device::data_bytes`].
    Data,
    /// Owned, but not counted as data.
    Workspace,
    /// Other code owns the memory.
    Foreign,
}

impl Device {
    /// Memory for `len` elements of data, with arbitrary contents, aligned to 256 bytes.
    pub fn alloc<T: Pod>(&self, len: usize) -> Result<DeviceSlice<T>> {
        self.alloc_workspace(len).map(DeviceSlice::into_data)
    }

    /// Like [`alloc`](Self::alloc), but left out of [`Stats::peak_device_bytes`](crate::Stats).
    pub fn alloc_workspace<T: Pod>(&self, len: usize) -> Result<DeviceSlice<T>> {
        self.alloc_with(len, |bytes| self.backend().alloc(bytes))
    }

    /// Like [`alloc`](Self::alloc), but the host can use the memory too, by the same address: the
    /// driver moves each page to whoever touches it. More than the device has free is refused,
    /// where the driver would grant it and thrash.
    pub fn alloc_managed<T: Pod>(&self, len: usize) -> Result<DeviceSlice<T>> {
        let alloc = |bytes| {
            if bytes > self.memory()?.free { Ok(None) } else { self.backend().alloc_managed(bytes) }
        };
        self.alloc_with(len, alloc).map(DeviceSlice::into_data)
    }

    fn alloc_with<T: Pod>(
        &self,
        len: usize,
        alloc: impl FnOnce(usize) -> Result<Option<u64>>,
    ) -> Result<DeviceSlice<T>> {
        let bytes = len.saturating_mul(size_of::<T>());
        // The driver refuses to allocate nothing.
        let mut address = align_of::<T>() as u64;
        if bytes > 0 {
            address = alloc(bytes)?.ok_or(DeviceError::OutOfMemory { device: self.id(), bytes })?;
            self.counters().device_allocations.add(1);
        }
        Ok(DeviceSlice {
            device: self.clone(),
            address,
            len,
            role: Role::Workspace,
            when_dropped: WhenDropped::WorkHasRun,
            element: PhantomData,
        })
    }
}

impl<T> DeviceSlice<T> {
    /// The device that holds the slice.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// The address of the first element.
    pub fn address(&self) -> u64 {
        self.address
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether there are no elements.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The slice as a kernel's input.
    pub fn view(&self) -> DeviceRef<'_, T> {
        DeviceRef::new(self.device.id(), self.address, self.len)
    }

    /// The slice as a kernel's output.
    pub fn view_mut(&mut self) -> DeviceMut<'_, T> {
        DeviceMut::new(self.device.id(), self.address, self.len)
    }

    /// The same memory, for code that may drop it while its work is still queued, as a framework
    /// drops a tensor. It is freed only once all work in the device's context has run.
    ///
    /// CUDA forbids that wait during a graph capture. If the capture is Warpline's, the memory is
    /// freed after it. If it is other code's, the drop breaks it, and the memory stays allocated.
    ///
    /// ```
    /// let device = warpline_device::Device::sim(7);
    /// let tensor = device.alloc::<f32>(4)?.lent();
    /// assert_eq!(tensor.len(), 4);
    /// # Ok::<(), warpline_device::DeviceError>(())
    /// ```
    #[must_use]
    pub fn lent(mut self) -> Self {
        self.when_dropped = WhenDropped::WorkMayRun;
        self
    }

    /// For an owner that knows of all launches on the slice, and needs its memory back at once.
    #[doc(hidden)]
    #[must_use]
    pub fn freed_at_once(mut self) -> Self {
        self.when_dropped = WhenDropped::NoLaunchIsUnsent;
        self
    }

    fn foreign(device: &Device, address: u64, len: usize) -> Self {
        let (device, role) = (device.clone(), Role::Foreign);
        Self {
            device,
            address,
            len,
            role,
            when_dropped: WhenDropped::WorkHasRun,
            element: PhantomData,
        }
    }

    fn into_data(mut self) -> Self {
        self.role = Role::Data;
        self.device.note_data_allocated(self.bytes());
        self
    }

    fn bytes(&self) -> usize {
        self.len * size_of::<T>()
    }
}

impl<T: Pod> DeviceSlice<T> {
    /// A slice over `len` elements of device or managed memory that other code owns. Nothing is
    /// copied, and dropping the slice frees nothing.
    ///
    /// The memory's device is looked up from `pointer`, and must be that of `stream`. The call
    /// blocks until the work on `stream` has run, so every use of the slice, on any stream, comes
    /// after that. Null, host memory, a misaligned pointer and elements beyond the allocation are
    /// refused. An empty slice takes any pointer.
    ///
    /// ```
    /// use warpline_device::{Device, DeviceSlice};
    ///
    /// let device = Device::sim(7);
    /// let (stream, theirs) = (device.stream()?, device.alloc::<u32>(2)?);
    /// // SAFETY: the memory outlives the slice, and nothing else uses it meanwhile.
    /// let mut ours = unsafe { DeviceSlice::adopt(theirs.address() as *mut u32, 2, &stream) }?;
    /// ours.upload(&stream, &[4, 2])?;
    /// drop(ours);
    /// assert_eq!(theirs.download(&stream)?, [4, 2]);
    /// # Ok::<(), warpline_device::DeviceError>(())
    /// ```
    ///
    /// # Safety
    ///
    /// The memory stays allocated as long as the slice lives. Apart from the work on `stream` so
    /// far, other code does not write it while the slice is read, or touch it while that is written.
    pub unsafe fn adopt(pointer: *mut T, len: usize, stream: &Stream) -> Result<Self> {
        let (device, address) = (stream.device(), pointer as u64);
        let bytes = len.saturating_mul(size_of::<T>());
        if bytes == 0 {
            return Ok(Self::foreign(device, align_of::<T>() as u64, len));
        }
        device.check_holds(pointer, len)?;
        stream.synchronize()?;
        Ok(Self::foreign(device, address, len))
    }

    /// Fills the slice from `values` after the work queued on `stream`, and waits for that.
    pub fn upload(&mut self, stream: &Stream, values: &[T]) -> Result<()> {
        if values.len() != self.len() {
            return Err(DeviceError::Length { expected: self.len(), given: values.len() });
        }
        // SAFETY: both sides hold `len` elements.
        unsafe { self.copy(stream, Direction::Upload, values.as_ptr() as u64, self.address()) }
    }

    /// The slice's contents after the work queued on `stream`.
    pub fn download(&self, stream: &Stream) -> Result<Vec<T>> {
        let mut values = vec![T::zeroed(); self.len()];
        // SAFETY: both sides hold `len` elements.
        unsafe {
            self.copy(stream, Direction::Download, self.address(), values.as_mut_ptr() as u64)
        }?;
        Ok(values)
    }

    /// # Safety
    ///
    /// Both addresses are valid for the slice's length during this call.
    unsafe fn copy(&self, stream: &Stream, direction: Direction, from: u64, to: u64) -> Result<()> {
        stream.device().check_owns(self.device().id())?;
        let extent = Extent { width: self.bytes(), runs: 1 };
        // SAFETY: the copy is over, or the device dead, when `synchronize` returns.
        unsafe { stream.copy(direction, extent.packed_at(from), extent.packed_at(to), extent) }?;
        stream.synchronize()
    }
}

impl<T> Drop for DeviceSlice<T> {
    fn drop(&mut self) {
        if self.bytes() > 0 && self.role != Role::Foreign {
            let (device, address, when_dropped) =
                (self.device.clone(), self.address, self.when_dropped);
            // SAFETY: the slice owns the address. Unless it is lent, whoever queued work on it promised
            // that the work has run.
            let free = move || unsafe {
                match when_dropped {
                    WhenDropped::WorkMayRun => device.backend().free_when_idle(address),
                    _ => device.backend().free(address),
                }
            };
            match when_dropped {
                WhenDropped::NoLaunchIsUnsent => free(),
                _ => after_unsent_launches(self.device.id(), free),
            }
        }
        if self.role == Role::Data {
            self.device.note_data_freed(self.bytes());
        }
    }
}

impl<T> fmt::Debug for DeviceSlice<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("DeviceSlice")
            .field("device", &self.device)
            .field("len", &self.len)
            .finish_non_exhaustive()
    }
}
