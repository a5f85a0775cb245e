//! What the driver knows of an address.

use std::ffi::c_void;
use std::ptr::null_mut;

use cudarc::driver::sys::{CUctx_st, CUmemorytype, CUpointer_attribute};

use super::call::call;
use super::context::separate_device;
use super::driver::driver_is_started;
use crate::{DeviceId, Location, MemoryKind, Result};

const HOST: u32 = CUmemorytype::CU_MEMORYTYPE_HOST as u32;
const DEVICE: u32 = CUmemorytype::CU_MEMORYTYPE_DEVICE as u32;

/// `None` for memory that the driver does not know. Needs no context, and never loads the driver.
pub(crate) fn locate(address: u64) -> Result<Option<Location>> {
    use CUpointer_attribute::*;
    if !driver_is_started() {
        return Ok(None);
    }
    // The type is 0 for pageable memory, which is no `CUmemorytype`.
    let (mut memory, mut managed, mut ordinal) = (0u32, 0u32, -1i32);
    let (mut start, mut bytes, mut context) = (0u64, 0usize, null_mut::<CUctx_st>());
    let mut attributes = [
        CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
        CU_POINTER_ATTRIBUTE_IS_MANAGED,
        CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL,
        CU_POINTER_ATTRIBUTE_RANGE_START_ADDR,
        CU_POINTER_ATTRIBUTE_RANGE_SIZE,
        CU_POINTER_ATTRIBUTE_CONTEXT,
    ];
    let mut values: [*mut c_void; 6] = [
        (&raw mut memory).cast(),
        (&raw mut managed).cast(),
        (&raw mut ordinal).cast(),
        (&raw mut start).cast(),
        (&raw mut bytes).cast(),
        (&raw mut context).cast(),
    ];
    let (count, attributes) = (attributes.len() as u32, attributes.as_mut_ptr());
    // SAFETY: the driver is started, and each value has room for its attribute.
    unsafe { call!(cuPointerGetAttributes(count, attributes, values.as_mut_ptr(), address)) }?;
    let kind = match memory {
        _ if managed != 0 => MemoryKind::Managed,
        DEVICE => MemoryKind::Device,
        HOST => MemoryKind::Pinned,
        _ => return Ok(None),
    };
    // Memory from a stream-ordered pool has no context, and so counts as the primary one's.
    let device = separate_device(context).or(u32::try_from(ordinal).ok().map(DeviceId::Cuda));
    // The range is in the device's addresses, which for registered memory may not be the host's.
    let range = start..start.saturating_add(bytes as u64);
    Ok(Some(Location { kind, device, allocation: range.contains(&address).then_some(range) }))
}
