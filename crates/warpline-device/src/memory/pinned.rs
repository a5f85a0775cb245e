//! Owned memory that is pinned on the host.

use std::fmt;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};

use bytemuck::Pod;

use crate::{Device, DeviceError, Result};

/// Page-locked host memory. Queued copies write to it, so it is reached by address only.
#[doc(hidden)]
pub struct Pinned {
    device: Device,
    address: u64,
}

impl Pinned {
    /// The host address of the first byte.
    pub fn address(&self) -> u64 {
        self.address
    }
}

impl Drop for Pinned {
    fn drop(&mut self) {
        // SAFETY: this owns the address. Whoever queued a copy on it promised that it has run.
        unsafe { self.device.backend().free_pinned(self.address) };
    }
}

/// Page-locked host memory that holds elements, and is used as a slice of them.
pub struct PinnedSlice<T> {
    memory: Pinned,
    len: usize,
    element: PhantomData<T>,
}

impl Device {
    /// Page-locked host memory, which copies reach without blocking. Its contents are arbitrary.
    #[doc(hidden)]
    pub fn alloc_pinned(&self, bytes: usize) -> Result<Pinned> {
        let address = self.backend().alloc_pinned(bytes.max(1))?;
        Ok(Pinned { address, device: self.clone() })
    }

    /// Page-locked host memory for `len` elements, all zero. Making and dropping it are slow and
    /// may wait for the device, so keep it for many copies.
    ///
    /// ```
    /// let mut values = warpline_device::Device::sim(7).alloc_pinned_slice::<u32>(3)?;
    /// values[1] = 5;
    /// assert_eq!(*values, [0, 5, 0]);
    /// # Ok::<(), warpline_device::DeviceError>(())
    /// ```
    pub fn alloc_pinned_slice<T: Pod>(&self, len: usize) -> Result<PinnedSlice<T>> {
        const { assert!(align_of::<T>() <= 256, "allocations are aligned to 256 bytes") };
        let bytes = len.saturating_mul(size_of::<T>());
        if bytes > isize::MAX as usize {
            return Err(DeviceError::OutOfMemory { device: self.id(), bytes });
        }
        let memory = self.alloc_pinned(bytes)?;
        // SAFETY: these are the bytes just allocated.
        unsafe { (memory.address() as *mut u8).write_bytes(0, bytes) };
        Ok(PinnedSlice { memory, len, element: PhantomData })
    }
}

impl<T> Deref for PinnedSlice<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        // SAFETY: the memory is aligned and initialised, and any bytes are a `T`. A copy that
        // writes it holds `self` exclusively.
        unsafe { std::slice::from_raw_parts(self.memory.address() as _, self.len) }
    }
}

impl<T> DerefMut for PinnedSlice<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        // SAFETY: as in `deref`, and no copy holds `self` now.
        unsafe { std::slice::from_raw_parts_mut(self.memory.address() as _, self.len) }
    }
}

impl<T> fmt::Debug for PinnedSlice<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PinnedSlice")
            .field("device", &self.memory.device)
            .field("len", &self.len)
            .finish_non_exhaustive()
    }
}
