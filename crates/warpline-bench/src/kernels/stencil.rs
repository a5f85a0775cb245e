//! Seven points on a cube of `f32`s, whose faces stay zero in the result.

use rayon::ThreadPoolBuilder;
use rayon::prelude::*;
use warpline::kernel::View;
use warpline::{Array, CudaKernel, Devices, Runtime, kernel};

use super::{BY_HAND, check, on_device, pattern, timed_passes};
use crate::measure::{Measurement, compare, compare_pairs};
use crate::small_tasks::driver::{Call, Driver};
use crate::{Result, Settings};

/// Each with its blocks.
static VARIANTS: [(CudaKernel, u32); 2] = [
    (CudaKernel::from_source("stencil", BY_HAND), 1024 * 32),
    (CudaKernel::from_source("stencil_by_fours", BY_HAND), 256 * 32),
];

#[kernel]
fn stencil([z, y, x]: [usize; 3], u: &View<f32, 3>, next: &mut f32) {
    let in_plane = u[[z, y, x - 1]] + u[[z, y, x + 1]] + u[[z, y - 1, x]] + u[[z, y + 1, x]];
    *next = 0.25 * u[[z, y, x]] + 0.125 * (in_plane + u[[z - 1, y, x]] + u[[z + 1, y, x]]);
}

/// The slices have one length, so the inner loop has no checks and is vectorised.
fn by_rayon(side: usize, u: &[f32], next: &mut [f32]) {
    let (plane, len) = (side * side, side - 2);
    next.par_chunks_mut(plane).enumerate().take(side - 1).skip(1).for_each(|(z, next)| {
        for y in 1..side - 1 {
            let at = z * plane + y * side + 1;
            let [centre, left, right, north, south, below, above] =
                [at, at - 1, at + 1, at - side, at + side, at - plane, at + plane];
            let row = |start: usize| &u[start..][..len];
            let (centre, left, right, north) = (row(centre), row(left), row(right), row(north));
            let (south, below, above) = (row(south), row(below), row(above));
            let next = &mut next[y * side + 1..][..len];
            for x in 0..len {
                next[x] = 0.25 * centre[x]
                    + 0.125 * (left[x] + right[x] + north[x] + south[x] + below[x] + above[x]);
            }
        }
    });
}

struct Cubes {
    u: Array<'static, f32, 3>,
    next: Array<'static, f32, 3>,
}

impl Cubes {
    fn new(rt: &Runtime, side: usize, values: &[f32]) -> Result<Self> {
        let cube = |values: Vec<f32>| rt.data(values).reshape([side; 3]);
        Ok(Self { u: cube(values.into())?, next: cube(vec![0.0; values.len()])? })
    }

    fn run(&self) -> Result<f64> {
        let (rt, inside) = (self.u.runtime(), self.u.shape().map(|side| 1..side - 1));
        timed_passes(
            || Ok(rt.for_each(stencil(&self.u, &self.next).over(inside.clone()))?),
            || Ok(rt.wait()?),
        )
    }
}

/// The baseline is the faster of the variants in each run.
pub fn on_gpu(settings: Settings) -> Result<Measurement> {
    const SIDE: usize = 512;
    let (rt, driver, values) = (settings.gpu_runtime()?, Driver::new()?, pattern(SIDE.pow(3)));
    let (cubes, mut expected) = (Cubes::new(&rt, SIDE, &values)?, vec![0.0; values.len()]);
    let (u, mut variants) = (on_device(&driver, &values)?, Vec::new());
    for (kernel, blocks) in &VARIANTS {
        let next = on_device(&driver, &expected)?;
        // SAFETY: the kernel takes these arguments, and is written for this side and these blocks.
        variants.push((
            unsafe {
                Call::new(driver.load(kernel)?, (*blocks, 256), &[u.address(), next.address()])
            },
            next,
        ));
    }
    let baseline = || {
        let seconds = |call| timed_passes(|| driver.launch(call), || driver.synchronize());
        variants.iter().try_fold(f64::INFINITY, |least, (call, _)| Ok(least.min(seconds(call)?)))
    };
    let measured = compare(&rt, settings.effort, || cubes.run(), baseline)?;
    by_rayon(SIDE, &values, &mut expected);
    for (_, next) in &variants {
        check("the baseline's", next.download(&driver.stream)? == expected)?;
    }
    check("our", cubes.next.to_vec()? == expected).map(|()| measured)
}

pub fn on_cpu(Settings { effort, threads, .. }: Settings) -> Result<Measurement> {
    const SIDE: usize = 256;
    let rt = Runtime::builder().devices(Devices::Cpu).threads(threads).build()?;
    let (pool, values) =
        (ThreadPoolBuilder::new().num_threads(threads).build()?, pattern(SIDE.pow(3)));
    let (cubes, mut next) = (Cubes::new(&rt, SIDE, &values)?, vec![0.0; values.len()]);
    let mut pass = || {
        by_rayon(SIDE, &values, &mut next);
        Ok(())
    };
    let baseline = || pool.install(|| timed_passes(&mut pass, || Ok(())));
    let measured = compare_pairs(&rt, effort, || cubes.run(), baseline)?;
    check("our", cubes.next.to_vec()? == next).map(|()| measured)
}
