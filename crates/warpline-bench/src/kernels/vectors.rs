//! An axpy and a dot product of `f32`s that are on the GPU.

use cudarc::cublas::sys;
use warpline::kernel::Sum;
use warpline::{CudaKernel, kernel};

use super::{BY_HAND, PASSES, check, on_device, pattern, timed_passes};
use crate::measure::{Measurement, compare};
use crate::small_tasks::driver::{Call, Driver};
use crate::{Result, Settings};

const LEN: usize = 1 << 28;

static AXPY: CudaKernel = CudaKernel::from_source("axpy", BY_HAND);

#[kernel]
fn add_scaled(i: usize, a: f32, x: &[f32], y: &mut f32) {
    *y += a * x[i];
}

#[kernel]
fn add_products(i: usize, x: &[f32], y: &[f32], sum: &mut Sum<f32>) {
    sum.add(x[i] * y[i]);
}

pub fn axpy(settings: Settings) -> Result<Measurement> {
    let (rt, driver, values) = (settings.gpu_runtime()?, Driver::new()?, pattern(LEN));
    let ([x, y], mut runs) = ([(); 2].map(|()| rt.data(values.clone())), 0);
    let (raw_x, raw_y, a) = (on_device(&driver, &values)?, on_device(&driver, &values)?, 0.5f32);
    let args = [a.to_bits().into(), raw_x.address(), raw_y.address()];
    // SAFETY: the kernel takes these arguments, and has a thread for every four elements.
    let call = unsafe { Call::new(driver.load(&AXPY)?, (LEN as u32 / 1024, 256), &args) };
    let ours = || {
        runs += 1;
        timed_passes(|| Ok(rt.for_each(add_scaled(a, &x, &y))?), || Ok(rt.wait()?))
    };
    let measured = compare(&rt, settings.effort, ours, || {
        timed_passes(|| driver.launch(&call), || driver.synchronize())
    })?;
    let factor = 1.0 + a * (runs * PASSES) as f32;
    let is_right = |found: &[f32]| found.iter().zip(&values).all(|(y, x)| *y == factor * x);
    check("our", rt.host(y.read(), is_right)?)?;
    check("the baseline's", is_right(&raw_y.download(&driver.stream)?)).map(|()| measured)
}

/// The host waits for the result of each pass.
pub fn dot(settings: Settings) -> Result<Measurement> {
    let (rt, driver, values) = (settings.gpu_runtime()?, Driver::new()?, pattern(LEN));
    let [x, y] = [(); 2].map(|()| rt.data(values.clone()));
    let raw = [on_device(&driver, &values)?, on_device(&driver, &values)?];
    let exact: f64 = values.iter().map(|value| f64::from(value * value)).sum();
    let is_right = |found: f32| (f64::from(found) / exact - 1.0).abs() < 1e-4;
    let ours = || {
        let sum = rt.zeros(1)?;
        rt.for_each(add_products(&x, &y, &sum))?;
        check("our", is_right(sum.to_vec()?[0]))
    };
    let baseline = || {
        let ([x, y], mut sum) = (raw.each_ref().map(|it| it.address() as *const f32), 0.0);
        // SAFETY: the vectors have this length, and the call returns once it has written the sum.
        driver.stream.cublas("dot", |handle| unsafe {
            sys::cublasSdot_v2(handle.cast(), LEN as i32, x, 1, y, 1, &mut sum) as u32
        })?;
        check("the baseline's", is_right(sum))
    };
    compare(
        &rt,
        settings.effort,
        || timed_passes(ours, || Ok(())),
        || timed_passes(baseline, || Ok(())),
    )
}
