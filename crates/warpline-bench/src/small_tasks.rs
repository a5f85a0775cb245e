//! Tasks of one 32-thread kernel each, against a loop that only launches the same kernels.

use std::ffi::{CString, c_void};
use std::ptr::null_mut;

use cudarc::driver::sys;
use warpline::device::Device;
use warpline::{CudaKernel, Data, Devices, Launch, Runtime};

use crate::Result;
use crate::measure::{Effort, Measurement, compare, timed};

const TASKS: usize = 100_000;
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

impl Shape {
    fn vectors(self) -> usize {
        match self {
            Self::Chains(width) => width,
            Self::Stencil(width) => 2 * width,
        }
    }

    /// For each task, the vector that it updates and those that it reads.
    fn steps(self) -> Vec<(usize, Option<[usize; 3]>)> {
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
        (0..TASKS).map(step).collect()
    }

    /// The vectors, end to end, before and after all steps.
    fn reference(self) -> (Vec<u32>, Vec<u32>) {
        let start: Vec<_> =
            (0..self.vectors() * WARP).map(|i| (i as u32).wrapping_mul(0x9e37_79b9)).collect();
        let mut x: Vec<_> = start.iter().map(|&value| std::num::Wrapping(value)).collect();
        let number = std::num::Wrapping;
        for (step, (target, inputs)) in (0..).zip(self.steps()) {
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

pub fn run(shape: Shape, effort: Effort) -> Result<Measurement> {
    let rt = Runtime::builder().devices(Devices::Cuda(vec![0])).build()?;
    let (steps, (start, expected)) = (shape.steps(), shape.reference());
    let check = |result: Vec<u32>, seconds| {
        if result == expected { Ok(seconds) } else { Err("the result is wrong".into()) }
    };

    let ours = || {
        let vectors: Vec<_> = start.chunks(WARP).map(|values| rt.data(values.to_vec())).collect();
        // Resident before the clock starts, as the baseline's are.
        rt.task(vectors.iter().map(Data::read).collect::<Vec<_>>()).gpu(|_, _| Ok(())).submit()?;
        rt.wait()?;
        let ((), seconds) = timed(|| as_tasks(&rt, &vectors, &steps))?;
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
            for (step, (target, inputs)) in (0..).zip(&steps) {
                // The low half of `step`'s word is the chain's 32-bit argument.
                let [left, middle, right] = inputs.map_or([step; 3], |inputs| inputs.map(address));
                let values = [address(*target), left, middle, right];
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
    compare(&rt, effort, ours, baseline)
}

fn as_tasks(
    rt: &Runtime,
    vectors: &[Data<'_, u32>],
    steps: &[(usize, Option<[usize; 3]>)],
) -> Result<()> {
    for (step, &(target, inputs)) in (0u32..).zip(steps) {
        let x = vectors[target].update();
        match inputs.map(|inputs| inputs.map(|input| vectors[input].read())) {
            None => {
                let task = rt.task(x);
                // SAFETY: the kernel takes these arguments, and each has a warp's elements.
                task.gpu(move |gpu, x| unsafe { gpu.launch(&CHAIN, ONE_WARP, (x, step)) })
                    .submit()?;
            }
            Some([left, middle, right]) => {
                let task = rt.task((x, left, middle, right));
                // SAFETY: as above.
                task.gpu(|gpu, args| unsafe { gpu.launch(&STENCIL, ONE_WARP, args) }).submit()?;
            }
        }
    }
    Ok(rt.wait()?)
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
