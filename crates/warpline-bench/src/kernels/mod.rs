//! Large kernels that are written once, against the same loops by hand.

pub mod stencil;
pub mod vectors;

use warpline::device::DeviceSlice;

use crate::Result;
use crate::measure::timed;
use crate::small_tasks::driver::Driver;

const BY_HAND: &str = include_str!("by_hand.cu");

/// A timed run is this many passes over the data.
const PASSES: usize = 10;

/// The seconds from the first pass to the end of `wait`.
fn timed_passes(
    mut pass: impl FnMut() -> Result<()>,
    wait: impl FnOnce() -> Result<()>,
) -> Result<f64> {
    timed(|| (0..PASSES).try_for_each(|_| pass()).and_then(|()| wait()))
        .map(|((), seconds)| seconds)
}

fn on_device(driver: &Driver, values: &[f32]) -> Result<DeviceSlice<f32>> {
    let memory = driver.device.alloc(values.len())?;
    driver.write(&memory, values).map(|()| memory)
}

/// Small whole numbers, on which the cases' arithmetic is exact.
fn pattern(len: usize) -> Vec<f32> {
    (0..len as u32).map(|at| (at.wrapping_mul(0x9e37_79b9) >> 26) as f32).collect()
}

fn check(whose: &str, is_right: bool) -> Result<()> {
    if is_right { Ok(()) } else { Err(format!("{whose} result is wrong").into()) }
}
