//! A GPU's properties, which the driver gives without a context.

use std::ffi::CStr;

use cudarc::driver::sys::{CUdevice, CUdevice_attribute};

use super::call::call;
use crate::Result;

/// A GPU's properties.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct CudaInfo {
    /// The product name.
    pub name: String,
    /// Its memory, in bytes.
    pub memory: usize,
    /// Its L2 cache, in bytes.
    pub l2_cache: usize,
    /// Its compute capability, as major and minor.
    pub capability: (u32, u32),
    /// Whether its memory is the host's.
    pub(crate) is_integrated: bool,
    /// Its peak rate of `f32` operations a second, without tensor cores.
    pub f32_flops: f64,
    /// The same for `f64`, which on most cards is a 32nd or a 64th of that.
    pub f64_flops: f64,
}

impl CudaInfo {
    pub(super) fn of(device: CUdevice) -> Result<Self> {
        use CUdevice_attribute::*;
        let (mut memory, mut name) = (0, [0u8; 256]);
        // SAFETY: the driver is started, and each result has room. The name keeps its last NUL.
        unsafe {
            call!(cuDeviceGetName(name.as_mut_ptr().cast(), 255, device))?;
            call!(cuDeviceTotalMem_v2(&mut memory, device))?;
        }
        let name = CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy().into();
        let ask = |which| attribute(device, which);
        let capability = (
            ask(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?,
            ask(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?,
        );
        let cores = ask(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)? * f32_cores(capability);
        let hertz = 1e3 * f64::from(ask(CU_DEVICE_ATTRIBUTE_CLOCK_RATE)?);
        // A core multiplies and adds in each cycle.
        let f32_flops = 2.0 * f64::from(cores) * hertz;
        let ratio = ask(CU_DEVICE_ATTRIBUTE_SINGLE_TO_DOUBLE_PRECISION_PERF_RATIO)?;
        let f64_flops = f32_flops / f64::from(ratio.max(1));
        let is_integrated = ask(CU_DEVICE_ATTRIBUTE_INTEGRATED)? != 0;
        let l2_cache = ask(CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE)? as usize;
        Ok(Self { name, memory, l2_cache, capability, is_integrated, f32_flops, f64_flops })
    }
}

/// The `f32` cores of one multiprocessor, for which the driver has no attribute.
fn f32_cores(capability: (u32, u32)) -> u32 {
    if matches!(capability, (6, 0) | (7, _) | (8, 0)) { 64 } else { 128 }
}

pub(super) fn attribute(device: CUdevice, which: CUdevice_attribute) -> Result<u32> {
    let mut answer = 0;
    // SAFETY: `answer` is writable, and the device came from the driver.
    unsafe { call!(cuDeviceGetAttribute(&mut answer, which, device)) }?;
    Ok(answer.cast_unsigned())
}
