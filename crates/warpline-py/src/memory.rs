//! A tensor's bytes, on the host or on a device.

use std::sync::Arc;

use pyo3::exceptions::PyMemoryError;
use warpline::Buffer;
use warpline::device::{Device, Direction, Extent};
use warpline_weights::Mapped;

use crate::capture;
use crate::error::Result;
use crate::fork::ProcessLocal;

/// What JAX asks of host memory that it is to take without a copy.
const HOST_ALIGNMENT: usize = 64;

type Owner = Box<dyn Send + Sync>;

pub struct Memory {
    /// The address is 0 if there are no bytes.
    address: u64,
    pub bytes: usize,
    place: Place,
}

enum Place {
    Host { _owner: Owner },
    Device(ProcessLocal<(Device, Owner)>),
}

impl Drop for Memory {
    fn drop(&mut self) {
        if matches!(self.locate(), Ok((_, Some(device))) if device.cuda_info().is_some()) {
            let nowhere = Place::Host { _owner: Box::new(()) };
            capture::drop_after_capture(Box::new(std::mem::replace(&mut self.place, nowhere)));
        }
    }
}

impl Memory {
    pub fn from_buffer(buffer: Buffer, device: Option<&Device>) -> Arc<Self> {
        Self::new(buffer.address(), buffer.bytes(), device, Box::new(buffer))
    }

    pub fn from_mapped(mapped: Mapped, bytes: usize) -> Arc<Self> {
        Self::new(mapped.address(), bytes, None, Box::new(mapped))
    }

    fn new(address: u64, bytes: usize, device: Option<&Device>, owner: Owner) -> Arc<Self> {
        let place = match device {
            Some(device) => Place::Device(ProcessLocal::new((device.clone(), owner))),
            None => Place::Host { _owner: owner },
        };
        Arc::new(Self { address: if bytes == 0 { 0 } else { address }, bytes, place })
    }

    /// The address, and the device unless it is the host.
    pub fn locate(&self) -> Result<(u64, Option<&Device>)> {
        match &self.place {
            Place::Host { .. } => Ok((self.address, None)),
            Place::Device(resident) => Ok((self.address, Some(&resident.get()?.0))),
        }
    }

    /// A copy on the host, or else where this is.
    pub fn copy(&self, is_for_host: bool) -> Result<Arc<Self>> {
        let copy = match self.locate()?.1.filter(|_| !is_for_host) {
            Some(device) => Self::on_device(device, self.bytes)?,
            None => Self::on_host(self.bytes)?,
        };
        // SAFETY: the copy has as many bytes, and nobody else has it.
        unsafe { self.copy_to(copy.address, is_for_host) }.map(|()| copy)
    }

    /// # Safety
    ///
    /// The caller may write as many bytes at `to`, which is on the host or else where this is.
    pub unsafe fn copy_to(&self, to: u64, is_on_host: bool) -> Result<()> {
        let ((from, device), extent) = (self.locate()?, Extent { width: self.bytes, runs: 1 });
        let (from, to) = (extent.packed_at(from), extent.packed_at(to));
        match device {
            _ if self.bytes == 0 => {}
            // SAFETY: the caller's promise.
            None => unsafe { extent.copy_on_host(from, to) },
            Some(device) => {
                let direction = if is_on_host { Direction::Download } else { Direction::Within };
                let stream = if device.is_cuda() {
                    // SAFETY: the default stream always exists. Consumers write on it unless they
                    // are told otherwise, so the copy sees what they have queued.
                    unsafe { device.borrow_stream(std::ptr::null_mut()) }?
                } else {
                    device.stream()?
                };
                // SAFETY: the caller's promise, and the copy is over before this returns.
                unsafe { stream.copy(direction, from, to, extent) }?;
                stream.synchronize()?;
            }
        }
        Ok(())
    }

    /// Its contents are arbitrary.
    pub fn on_device(device: &Device, bytes: usize) -> Result<Arc<Self>> {
        let slice = device.alloc_workspace::<u8>(bytes)?.lent();
        Ok(Self::new(slice.address(), bytes, Some(device), Box::new(slice)))
    }

    fn on_host(bytes: usize) -> Result<Arc<Self>> {
        let mut memory = bytemuck::try_zeroed_vec::<u8>(bytes + HOST_ALIGNMENT)
            .map_err(|()| PyMemoryError::new_err(format!("no room for a copy of {bytes} bytes")))?;
        let address = (memory.as_mut_ptr() as u64).next_multiple_of(HOST_ALIGNMENT as u64);
        Ok(Self::new(address, bytes, None, Box::new(memory)))
    }
}
