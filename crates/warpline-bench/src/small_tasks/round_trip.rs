//! One tiny task and a read of its result on the host, again and again. The baseline launches,
//! copies into pinned memory and synchronises.

use warpline::Data;

use super::driver::{Call, Driver};
use super::regular::{CHAIN, chain};
use super::vectors::{ONE_RAW_WARP, Vectors, WARP, combine};
use crate::measure::{Measurement, compare, timed};
use crate::{Result, Settings};

const TRIPS: u32 = 2000;

pub fn run(settings: Settings) -> Result<Measurement> {
    let (rt, driver) = (settings.gpu_runtime()?, Driver::new()?);
    let mut expected = Vec::new();
    let vectors = Vectors::new(&driver, 1, |x| {
        for step in 0..TRIPS {
            x[0] = combine(&[(3, x[0])], step);
            expected.push(x[0].map(|value| value.0));
        }
    })?;
    let check = |step: u32, read: &[u32], who: &str| match read == expected[step as usize] {
        true => Ok(()),
        false => Err(format!("{who} read a wrong result in trip {step}").into()),
    };

    let ours = |data: &[Data<'static, u32>]| {
        let trip = |step| {
            rt.task(data[0].update()).gpu(move |gpu, x| chain(gpu, x, step)).submit()?;
            check(step, &data[0].to_vec()?, "we")
        };
        Ok(timed(|| (0..TRIPS).try_for_each(trip))?.1)
    };

    let (function, x) = (driver.load(&CHAIN)?, vectors.address(0));
    let mut pinned = driver.device.alloc_pinned_slice(WARP)?;
    let mut trip = |step: u32| {
        // SAFETY: the kernel takes these arguments, and the vector has a warp's elements.
        unsafe {
            driver.launch(&Call::new(function, ONE_RAW_WARP, &[x, step.into()]))?;
            driver.read_back(x, &mut pinned)?;
        }
        check(step, &pinned, "the baseline")
    };
    let baseline = || vectors.run_baseline(|| (0..TRIPS).try_for_each(&mut trip));
    compare(&rt, settings.effort, || vectors.run_ours(&rt, ours), baseline)
}
