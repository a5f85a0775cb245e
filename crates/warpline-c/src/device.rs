//! Devices, the thread's current one, and their memory.

use std::any::Any;
use std::cell::RefCell;
use std::ffi::c_void;
use std::mem::MaybeUninit;

use parking_lot::Mutex;
use warpline::device::{Current, Device, DeviceId, Stream, ToDevice};
use warpline_memory::*;

use crate::argument::{Choice, choice, output};
use crate::handle::Table;
use crate::status::warpline_status::{WARPLINE_DEVICE_FAILED, WARPLINE_NOT_ALLOWED};
use crate::status::{Failure, Result, guard, warpline_status};

/// A GPU's ordinal, or `-1 - n` for what messages call simulated device `n`.
pub type warpline_device = i32;

pub fn number_of(device: &Device) -> Result<warpline_device> {
    match device.id() {
        DeviceId::Cuda(ordinal) => Ok(ordinal as i32),
        DeviceId::Sim(number) => Ok(-1 - number as i32),
        other => Err(Failure::new(WARPLINE_DEVICE_FAILED, format!("{other} has no number"))),
    }
}

pub fn get(device: warpline_device) -> Result<Device> {
    if let Ok(ordinal) = usize::try_from(device) {
        return Ok(ordinal.to_device()?);
    }
    let id = DeviceId::Sim((-1 - device) as u32);
    Device::with_id(id)?
        .ok_or_else(|| Failure::new(WARPLINE_DEVICE_FAILED, format!("there is no {id}")))
}

/// The caller's stream. A simulated device has none of the caller's, and gets a new one.
///
/// # Safety
///
/// The crate's contract.
pub unsafe fn stream_on(device: &Device, stream: *mut c_void) -> Result<Stream> {
    if !device.is_cuda() && stream.is_null() {
        return Ok(device.stream()?);
    }
    // SAFETY: the crate's contract.
    Ok(unsafe { device.borrow_stream(stream) }?)
}

/// The number of GPUs, which is 0 without a driver.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn warpline_gpu_count(count: *mut usize) -> warpline_status {
    guard(|| {
        // SAFETY: the crate's contract.
        *unsafe { output(count) }? = Device::all_cuda().map_or(0, |all| all.len());
        Ok(())
    })
}

/// Makes a simulated device, for tests. It lasts as long as the process, and its addresses are the host's.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn warpline_device_simulate(device: *mut warpline_device) -> warpline_status {
    static KEPT: Mutex<Vec<Device>> = Mutex::new(Vec::new());
    guard(|| {
        // SAFETY: the crate's contract.
        let (number, mut kept) = (unsafe { output(device) }?, KEPT.lock());
        let device = Device::sim(kept.len() as u64);
        *number = number_of(&device)?;
        kept.push(device);
        Ok(())
    })
}

thread_local! {
    static ENTERED: RefCell<Vec<Current>> = const { RefCell::new(Vec::new()) };
}

/// Makes a device current on this thread, for code that calls CUDA itself. Calls nest. Warpline's own calls never
/// depend on it.
#[unsafe(no_mangle)]
pub extern "C" fn warpline_device_enter(device: warpline_device) -> warpline_status {
    guard(|| {
        let current = get(device)?.enter()?;
        ENTERED.with_borrow_mut(|entered| entered.push(current));
        Ok(())
    })
}

/// Restores what was current before this thread's last `warpline_device_enter`.
#[unsafe(no_mangle)]
pub extern "C" fn warpline_device_leave() -> warpline_status {
    let refusal = || Failure::new(WARPLINE_NOT_ALLOWED, "this thread has entered no device");
    guard(|| ENTERED.with_borrow_mut(Vec::pop).map(drop).ok_or_else(refusal))
}

/// Whether this thread has entered a device or is in a GPU body. If so, and `device` is not null, it gets that
/// device.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn warpline_device_current(device: *mut warpline_device) -> bool {
    let current = Device::current().and_then(|current| number_of(&current).ok());
    if let Some(current) = current.filter(|_| !device.is_null()) {
        // SAFETY: the crate's contract.
        unsafe { device.write(current) };
    }
    current.is_some()
}

/// The device that has this address in its memory, whoever allocated it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn warpline_device_holding(
    pointer: *const c_void,
    device: *mut warpline_device,
) -> warpline_status {
    guard(|| {
        // SAFETY: the crate's contract.
        *unsafe { output(device) }? = number_of(&Device::holding(pointer as u64)?)?;
        Ok(())
    })
}

/// Fails unless these bytes lie in one allocation of this device. For another device's, the message names both.
#[unsafe(no_mangle)]
pub extern "C" fn warpline_device_check_holds(
    device: warpline_device,
    pointer: *const c_void,
    bytes: usize,
) -> warpline_status {
    guard(|| Ok(get(device)?.check_holds(pointer.cast::<u8>(), bytes)?))
}

static BUFFERS: Table<Box<dyn Any + Send + Sync>> = Table::new("buffer");

/// Owns memory that no task knows of.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct warpline_buffer {
    pub id: u64,
}

#[repr(C)]
#[derive(Clone, Copy)]
#[allow(dead_code, reason = "C makes the values")]
pub enum warpline_memory {
    WARPLINE_DEVICE_MEMORY = 1,
    /// Host memory that asynchronous copies can use without waiting.
    WARPLINE_PINNED_MEMORY,
}
choice!(warpline_memory: WARPLINE_DEVICE_MEMORY..=WARPLINE_PINNED_MEMORY);

/// Allocates memory with arbitrary contents. `pointer` gets its address.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn warpline_buffer_create(
    device: warpline_device,
    kind: MaybeUninit<warpline_memory>,
    bytes: usize,
    pointer: *mut *mut c_void,
    buffer: *mut warpline_buffer,
) -> warpline_status {
    guard(|| {
        // SAFETY: the crate's contract.
        let (buffer, pointer, device) =
            unsafe { (output(buffer)?, output(pointer)?, get(device)?) };
        buffer.id = BUFFERS.insert(match warpline_memory::of(kind)? {
            WARPLINE_DEVICE_MEMORY => {
                let slice = device.alloc::<u8>(bytes)?.lent();
                *pointer = slice.address() as _;
                Box::new(slice)
            }
            WARPLINE_PINNED_MEMORY => {
                let mut slice = Box::new(device.alloc_pinned_slice::<u8>(bytes)?);
                *pointer = slice.as_mut_ptr().cast();
                slice
            }
        });
        Ok(())
    })
}

/// Device memory is freed once the work that is queued on its device has run.
#[unsafe(no_mangle)]
pub extern "C" fn warpline_buffer_release(buffer: warpline_buffer) -> warpline_status {
    guard(|| BUFFERS.release(buffer.id))
}
