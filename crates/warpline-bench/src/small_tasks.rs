//! Tasks of one 32-thread kernel each, against a loop that only launches the same kernels.

use std::ffi::{CString, c_void};
use std::ptr::null_mut;

use cudarc::driver::sys;
use warpline::device::{Device, DeviceMut};
use warpline::{CudaKernel, Data, Gpu, Graph, Launch, Runtime};

use crate::measure::{Measurement, compare, timed};
use crate::{Result, Settings};

const TASKS: usize = 100_000;
const RECORDED_TASKS: usize = 1024;
const REPLAYS: usize = 100;
const WARP: usize = 32;
const ONE_WARP: Launch = Launch::new([1, 1, 1], [WARP as u32, 1, 1]);

static CHAIN: CudaKernel = CudaKernel::from_source("chain", include_str!("small_tasks.cu"));
static STENCIL: CudaKernel = CudaKernel::from_source("stencil", include_str!("small_tasks.cu"));

#[derive(Clone, Copy)]
pub enum Shape {
    /// This many independent chains of updates.
    Chains(usize),
    /// Two rows of this width, in a ring. Each is updated from three neighbours in the other.
    Stencil(usize),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Submission {
    Submitted,
    /// Recorded before the clock starts.
    Replayed,
}

/// The vector that a task updates, and those that it reads.
type Step = (usize, Option<[usize; 3]>);

fn numbered(steps: &[Step], rounds: usize) -> impl Iterator<Item = (u32, Step)> {
    (0..rounds).flat_map(|_| (0..).zip(steps.iter().copied()))
}

impl Shape {
    fn vectors(self) -> usize {
        match self {
            Self::Chains(width) => width,
            Self::Stencil(width) => 2 * width,
        }
    }

    fn steps(self, tasks: usize) -> Vec<Step> {
        let step = |task: usize| match self {
            Self::Chains(width) => (task % width, None),
            Self::Stencil(width) => {
                let other_row = (task / width + 1) % 2 * width;
                (
                    task % (2 * width),
                    Some([width - 1, 0, 1].map(|shift| other_row + (task + shift) % width)),
                )
            }
        };
        (0..tasks).map(step).collect()
    }

    /// The vectors, end to end, before and after all steps.
    fn reference(self, steps: &[Step], rounds: usize) -> (Vec<u32>, Vec<u32>) {
        let start: Vec<_> =
            (0..self.vectors() * WARP).map(|i| (i as u32).wrapping_mul(0x9e37_79b9)).collect();
        let mut x: Vec<_> = start.iter().map(|&value| std::num::Wrapping(value)).collect();
        let number = std::num::Wrapping;
        for (step, (target, inputs)) in numbered(steps, rounds) {
            for i in 0..WARP {
                let weighted = |[left, middle, right]: [usize; 3]| {
                    number(5) * x[left * WARP + i]
                        + number(7) * x[middle * WARP + i]
                        + number(11) * x[right * WARP + i]
                        + number(1)
                };
                x[target * WARP + i] =
                    number(3) * x[target * WARP + i] + inputs.map_or(number(step), weighted);
            }
        }
        (start, x.into_iter().map(|value| value.0).collect())
    }
}

pub fn run(shape: Shape, submission: Submission, settings: Settings) -> Result<Measurement> {
    let rt = settings.gpu_runtime()?;
    let (tasks, rounds) =
        if submission == Submission::Replayed { (RECORDED_TASKS, REPLAYS) } else { (TASKS, 1) };
    let steps = shape.steps(tasks);
    let (start, expected) = shape.reference(&steps, rounds);
    let check = |result: Vec<u32>, seconds| {
        if result == expected { Ok(seconds) } else { Err("the result is wrong".into()) }
    };

    let ours = || {
        let vectors: Vec<_> = start.chunks(WARP).map(|values| rt.data(values.to_vec())).collect();
        // Resident before the clock starts, as the baseline's are.
        rt.task(vectors.iter().map(Data::read).collect::<Vec<_>>()).gpu(|_, _| Ok(())).submit()?;
        rt.wait()?;
        let graph = (submission == Submission::Replayed)
            .then(|| record(&rt, &vectors, &steps))
            .transpose()?;
        let ((), seconds) = timed(|| {
            match &graph {
                Some(graph) => (0..rounds).for_each(|_| graph.replay()),
                None => submit(&rt, &vectors, &steps)?,
            }
            Ok(rt.wait()?)
        })?;
        check(
            vectors.iter().map(Data::to_vec).collect::<warpline::Result<Vec<_>>>()?.concat(),
            seconds,
        )
    };

    let device = Device::cuda(0)?;
    let (_current, stream) = (device.enter()?, device.stream()?);
    let function = load(&device, if let Shape::Chains(_) = shape { &CHAIN } else { &STENCIL })?;
    let mut memory = device.alloc::<u32>(start.len())?;
    let baseline = || {
        memory.upload(&stream, &start)?;
        let address = |vector: usize| memory.address() + (vector * WARP * size_of::<u32>()) as u64;
        let ((), seconds) = timed(|| {
            for (step, (target, inputs)) in numbered(&steps, rounds) {
                // The low half of `step`'s word is the chain's 32-bit argument.
                let [left, middle, right] =
                    inputs.map_or([step.into(); 3], |inputs| inputs.map(address));
                let values = [address(target), left, middle, right];
                let mut args =
                    values.each_ref().map(|value| std::ptr::from_ref(value) as *mut c_void);
                // SAFETY: the kernel takes these arguments or the first two, and stays within them.
                unsafe {
                    sys::cuLaunchKernel(
                        function,
                        1,
                        1,
                        1,
                        WARP as u32,
                        1,
                        1,
                        0,
                        stream.raw().cast(),
                        args.as_mut_ptr(),
                        null_mut(),
                    )
                }
                .result()?;
            }
            Ok(stream.synchronize()?)
        })?;
        check(memory.download(&stream)?, seconds)
    };
    compare(&rt, settings.effort, ours, baseline)
}

fn submit(rt: &Runtime, vectors: &[Data<'_, u32>], steps: &[Step]) -> warpline::Result<()> {
    numbered(steps, 1).try_for_each(|(step, (target, inputs))| {
        let x = vectors[target].update();
        match inputs.map(|inputs| inputs.map(|input| vectors[input].read())) {
            None => rt.task(x).gpu(move |gpu, x| chain(gpu, x, step)).submit(),
            Some([left, middle, right]) => {
                let task = rt.task((x, left, middle, right));
                // SAFETY: the kernel takes these arguments, and each has a warp's elements.
                task.gpu(|gpu, args| unsafe { gpu.launch(&STENCIL, ONE_WARP, args) }).submit()
            }
        }
    })
}

/// The steps are those of chains.
fn record(rt: &Runtime, vectors: &[Data<'_, u32>], steps: &[Step]) -> warpline::Result<Graph> {
    rt.record(|recorder| {
        numbered(steps, 1).try_for_each(|(step, (target, _))| {
            recorder.task(vectors[target].update()).gpu(move |gpu, x| chain(gpu, x, step)).submit()
        })
    })
}

fn chain(gpu: &mut Gpu<'_>, x: DeviceMut<'_, u32>, step: u32) -> Result<()> {
    // SAFETY: the kernel takes these arguments, and the vector has a warp's elements.
    unsafe { gpu.launch(&CHAIN, ONE_WARP, (x, step)) }
}

/// Loads a kernel with the driver alone. It stays until the context goes.
fn load(device: &Device, kernel: &CudaKernel) -> Result<sys::CUfunction> {
    let cubin = kernel.compile(device.cuda_info().ok_or("not a GPU")?.capability)?;
    let (name, mut module, mut function) = (CString::new(kernel.name())?, null_mut(), null_mut());
    // SAFETY: the context is current, and the image is a whole cubin.
    unsafe {
        sys::cuModuleLoadData(&mut module, cubin.as_ptr().cast()).result()?;
        sys::cuModuleGetFunction(&mut function, module, name.as_ptr()).result()?;
    }
    Ok(function)
}
