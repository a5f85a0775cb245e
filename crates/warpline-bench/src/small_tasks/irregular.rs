//! Tasks that never repeat: kernels, launch shapes and operands are drawn at random. The baseline
//! only launches the same kernels.

use std::array;
use std::num::Wrapping;

use warpline::{CudaKernel, Data, Launch, Runtime};

use super::driver::{Call, Driver};
use super::vectors::{Vector, Vectors};
use crate::measure::{Measurement, compare, timed};
use crate::{Result, Settings};

const TASKS: u32 = 100_000;
const VECTORS: usize = 256;
/// Blocks, and the threads of each.
const SHAPES: [(u32, u32); 3] = [(1, 32), (2, 64), (3, 128)];

const SOURCE: &str = include_str!("irregular.cu");
static KERNELS: [CudaKernel; 3] = [
    CudaKernel::from_source("mix_sum", SOURCE),
    CudaKernel::from_source("mix_xor", SOURCE),
    CudaKernel::from_source("mix_shift", SOURCE),
];

#[derive(Clone, Copy)]
struct Step {
    number: u32,
    kernel: usize,
    shape: (u32, u32),
    target: usize,
    input: usize,
}

/// Drawn by a linear congruential generator, so that a peer in another language can draw the same.
fn steps() -> Vec<Step> {
    let mut state = 1u32;
    let mut draw = |choices: usize| {
        state = state.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
        (state >> 16) as usize % choices
    };
    let step = |number| {
        let (kernel, shape) = (draw(KERNELS.len()), SHAPES[draw(SHAPES.len())]);
        let target = draw(VECTORS);
        Step { number, kernel, shape, target, input: (target + 1 + draw(VECTORS - 1)) % VECTORS }
    };
    (0..TASKS).map(step).collect()
}

fn reference(vectors: &mut [Vector], step: &Step) {
    let (x, y, number) = (vectors[step.target], vectors[step.input], Wrapping(step.number));
    vectors[step.target] = array::from_fn(|i| match step.kernel {
        0 => Wrapping(3) * x[i] + Wrapping(5) * y[i] + number,
        1 => Wrapping(7) * x[i] + (y[i] ^ number),
        _ => Wrapping(11) * x[i] + (y[i] >> 3) + number,
    });
}

pub fn run(settings: Settings) -> Result<Measurement> {
    let (rt, driver, steps) = (settings.gpu_runtime()?, Driver::new()?, steps());
    let vectors = Vectors::new(&driver, VECTORS, |x| steps.iter().for_each(|s| reference(x, s)))?;
    let ours = |data: &[Data<'static, u32>]| Ok(timed(|| by_tasks(&rt, data, &steps))?.1);

    let functions = KERNELS.iter().map(|kernel| driver.load(kernel)).collect::<Result<Vec<_>>>()?;
    let baseline = || {
        steps.iter().try_for_each(|&Step { number, kernel, shape, target, input }| {
            let args = [vectors.address(target), vectors.address(input), number.into()];
            // SAFETY: each kernel takes these arguments, and stays within a warp's elements.
            driver.launch(&unsafe { Call::new(functions[kernel], shape, &args) })
        })
    };
    compare(&rt, settings.effort, || vectors.run_ours(&rt, ours), || vectors.run_baseline(baseline))
}

fn by_tasks(rt: &Runtime, vectors: &[Data<'_, u32>], steps: &[Step]) -> Result<()> {
    for &Step { number, kernel, shape: (blocks, threads), target, input } in steps {
        rt.task((vectors[target].update(), vectors[input].read()))
            .gpu(move |gpu, (x, y)| {
                let shape = Launch::new([blocks as usize, 1, 1], [threads, 1, 1]);
                // SAFETY: each kernel takes these arguments, and stays within a warp's elements.
                unsafe { gpu.launch(&KERNELS[kernel], shape, (x, y, number)) }
            })
            .submit()?;
    }
    Ok(rt.wait()?)
}
