//! Telling from an address what memory it is.

use std::ops::Range;

use crate::{Device, DeviceError, DeviceId, Result, cuda, sim};

/// A kind of memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum MemoryKind {
    /// Ordinary host memory, and any address that no device knows.
    Pageable,
    /// Page-locked host memory.
    Pinned,
    /// A device's own memory.
    Device,
    /// Memory that the host and devices use by the same address.
    Managed,
}

/// What [`Device::locate`] finds at an address.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Location {
    /// The kind of memory.
    pub kind: MemoryKind,
    /// The device that allocated or pinned it.
    pub device: Option<DeviceId>,
    /// The addresses of the whole allocation, if known. For memory from a pool, such as a PyTorch
    /// tensor, this is the pool's block.
    pub allocation: Option<Range<u64>>,
}

impl Location {
    /// The device that holds the memory, or `None` for the host.
    pub(crate) fn holder(&self) -> Option<DeviceId> {
        self.device.filter(|_| matches!(self.kind, MemoryKind::Device | MemoryKind::Managed))
    }
}

fn locate(address: u64) -> Result<Location> {
    const PAGEABLE: Location =
        Location { kind: MemoryKind::Pageable, device: None, allocation: None };
    match sim::locate(address) {
        Some(location) => Ok(location),
        None => Ok(cuda::locate(address)?.unwrap_or(PAGEABLE)),
    }
}

impl Device {
    /// What memory `address` points into, on this device or any other, whoever allocated it. Opens
    /// no context. A simulated device sees a GPU's memory once the process has made a
    /// [`Device::cuda`].
    ///
    /// ```
    /// use warpline_device::{Device, MemoryKind};
    ///
    /// let (device, other) = (Device::sim(7), Device::sim(8));
    /// let slice = other.alloc::<u8>(64)?;
    /// let found = device.locate(slice.address() + 9)?;
    /// assert_eq!((found.kind, found.device), (MemoryKind::Device, Some(other.id())));
    /// assert_eq!(device.locate(b"host".as_ptr() as u64)?.kind, MemoryKind::Pageable);
    /// # Ok::<(), warpline_device::DeviceError>(())
    /// ```
    pub fn locate(&self, address: u64) -> Result<Location> {
        locate(address)
    }

    /// Like [`locate`](Self::locate), but refuses null, and `bytes` that run past a known allocation.
    pub(crate) fn locate_bytes(&self, address: u64, bytes: usize) -> Result<Location> {
        if address == 0 {
            return Err(DeviceError::NullPointer);
        }
        let location = self.locate(address)?;
        let unknown = address..address.saturating_add(isize::MAX as u64);
        let whole = location.allocation.as_ref().unwrap_or(&unknown);
        let (start, len) = ((address - whole.start) as usize, (whole.end - whole.start) as usize);
        if bytes > len - start {
            return Err(DeviceError::OutOfRange { start, end: start.saturating_add(bytes), len });
        }
        Ok(location)
    }

    /// The device whose own or managed memory `address` points into, whoever allocated it. Loads the
    /// driver if need be, but opens no context.
    ///
    /// ```
    /// use warpline_device::Device;
    ///
    /// let slice = Device::sim(7).alloc::<u8>(64)?;
    /// assert_eq!(Device::holding(slice.address() + 9)?.id(), slice.device().id());
    /// assert!(Device::holding(b"host".as_ptr() as u64).is_err());
    /// # Ok::<(), warpline_device::DeviceError>(())
    /// ```
    pub fn holding(address: u64) -> Result<Self> {
        if sim::locate(address).is_none() {
            // Without a driver, no address is a GPU's.
            let _ = cuda::device_count();
        }
        let device = locate(address)?.holder().map(Self::with_id).transpose()?;
        device.flatten().ok_or(DeviceError::NotDeviceMemory { address })
    }

    /// Fails unless `pointer` is aligned, and has `len` elements in one of this device's allocations.
    ///
    /// ```
    /// let device = warpline_device::Device::sim(7);
    /// let slice = device.alloc::<u32>(4)?;
    /// assert!(device.check_holds(slice.view().ptr(), 4).is_ok());
    /// assert!(device.check_holds(slice.view().ptr(), 5).is_err());
    /// # Ok::<(), warpline_device::DeviceError>(())
    /// ```
    pub fn check_holds<T>(&self, pointer: *const T, len: usize) -> Result<()> {
        let address = pointer as u64;
        let location = self.locate_bytes(address, len.saturating_mul(size_of::<T>()))?;
        self.check_owns(location.holder().ok_or(DeviceError::NotDeviceMemory { address })?)?;
        if pointer.is_aligned() {
            Ok(())
        } else {
            Err(DeviceError::Misaligned { address, align: align_of::<T>() })
        }
    }
}
