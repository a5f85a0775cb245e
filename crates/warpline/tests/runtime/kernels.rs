//! Kernels for the tests of batches, reductions and replays.
//!
//! A batched body takes its sizes from its first task, so a batch of unlike tasks goes wrong.

use warpline::access::{Read, Write, WriteRegion};
use warpline::{CudaKernel, Kernel, Place, Reduction};

use crate::arithmetic::Vector;

const SOURCE: &str = include_str!("kernels.cu");
static MIX_ONE: CudaKernel = CudaKernel::from_source("mix", SOURCE);
static MIX_EACH: CudaKernel = CudaKernel::from_source("mix_each", SOURCE);
static BUMP_EACH: CudaKernel = CudaKernel::from_source("bump_each", SOURCE);
static LOWER_ONE: CudaKernel = CudaKernel::from_source("lower", SOURCE);
pub static RAISE_BY: CudaKernel = CudaKernel::from_source("raise_by", SOURCE);

pub type Pair = (Read<'static, u32>, Write<'static, u32>);
type Tile = (Read<'static, u32>, WriteRegion<'static, u32>);

/// `y = factor * y + x`, whose result shows the order of its tasks. `x` may be the longer.
pub static MIX: Kernel<u32, Pair> = Kernel::<u32, Pair>::new("mix")
    .cpu(|&factor, (x, y)| {
        y.iter_mut().zip(x).for_each(|(y, x)| *y = y.wrapping_mul(factor).wrapping_add(*x));
        Ok(())
    })
    .gpu(|&factor, gpu, (x, y)| {
        let n = x.len().min(y.len());
        // SAFETY: both vectors have `n` elements.
        unsafe { gpu.launch(&MIX_ONE, n, (factor, x, y, n)) }
    })
    .batched(|&factor, gpu, batch| {
        let (n, tasks) = (batch[0].0.len().min(batch[0].1.len()), batch.len());
        let xs = gpu.table(batch.iter().map(|(x, _)| x.ptr() as u64))?;
        let ys = gpu.table(batch.iter().map(|(_, y)| y.ptr() as u64))?;
        // SAFETY: all the vectors have `n` elements.
        unsafe { gpu.launch(&MIX_EACH, n * tasks, (factor, xs, ys, n, tasks)) }
    });

/// `y += 1`. The vector only orders the task. There is no GPU body for a single one.
pub static BUMP: Kernel<(), Tile> = Kernel::<(), Tile>::new("bump")
    .cpu(|(), (_, mut y)| {
        y.columns_mut().flatten().for_each(|y| *y += 1);
        Ok(())
    })
    .batched(|(), gpu, batch| {
        let (first, tasks) = (&batch[0].1, batch.len());
        let (rows, cols, pitch) = (first.rows(), first.cols(), first.pitch());
        let ys = gpu.table(batch.iter().map(|(_, y)| y.ptr() as u64))?;
        // SAFETY: all the regions have this shape.
        unsafe { gpu.launch(&BUMP_EACH, rows * cols * tasks, (ys, rows, cols, pitch, tasks)) }
    });

/// `y = min(y, x)`, which is never batched.
pub static LOWER: Kernel<(), Pair> = Kernel::<(), Pair>::new("lower")
    .cpu(|(), (x, y)| {
        keep_least(y, x);
        Ok(())
    })
    .gpu(|(), gpu, (x, y)| {
        let n = x.len().min(y.len());
        // SAFETY: both vectors have `n` elements.
        unsafe { gpu.launch(&LOWER_ONE, n, (x, y, n)) }
    });

pub fn keep_least(into: &mut [u32], from: &[u32]) {
    into.iter_mut().zip(from).for_each(|(into, &from)| *into = from.min(*into));
}

pub fn mix(factor: u32, x: &Vector<'_>, y: &Vector<'_>) {
    y.runtime().task((x.read(), y.update())).kernel(&MIX, factor).submit().unwrap();
}

pub fn mix_at(place: Place, factor: u32, x: &Vector<'_>, y: &Vector<'_>) {
    y.runtime().task((x.read(), y.update())).place(place).kernel(&MIX, factor).submit().unwrap();
}

/// `sum += x`, as a reduction.
pub fn contribute(place: Place, x: &Vector<'_>, sum: &Vector<'_>) {
    let task = sum.runtime().task((x.read(), sum.reduce(Reduction::sum())));
    task.place(place).kernel(&MIX, 1).submit().unwrap();
}
