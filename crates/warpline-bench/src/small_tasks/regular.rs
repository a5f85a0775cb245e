//! Chains and stencils of one 32-thread kernel a task, against a loop that only launches the same
//! kernels.

use warpline::device::DeviceMut;
use warpline::{CudaKernel, Data, Gpu, Graph, Runtime, kernel};

use super::driver::{Call, Driver};
use super::vectors::{ONE_RAW_WARP, ONE_WARP, Vector, Vectors, combine};
use crate::measure::{Measurement, compare, timed};
use crate::{Result, Settings};

const TASKS: usize = 100_000;
const RECORDED_TASKS: usize = 1024;
const REPLAYS: usize = 100;

pub(super) static CHAIN: CudaKernel = CudaKernel::from_source("chain", include_str!("regular.cu"));
static STENCIL: CudaKernel = CudaKernel::from_source("stencil", include_str!("regular.cu"));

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
    /// Submitted as kernels that are written once.
    WrittenOnce,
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
}

fn reference(x: &mut [Vector], (step, (target, inputs)): (u32, Step)) {
    x[target] = match inputs {
        None => combine(&[(3, x[target])], step),
        Some([left, middle, right]) => {
            combine(&[(3, x[target]), (5, x[left]), (7, x[middle]), (11, x[right])], 1)
        }
    };
}

pub fn run(shape: Shape, submission: Submission, settings: Settings) -> Result<Measurement> {
    let (rt, driver) = (settings.gpu_runtime()?, Driver::new()?);
    let (tasks, rounds) =
        if submission == Submission::Replayed { (RECORDED_TASKS, REPLAYS) } else { (TASKS, 1) };
    let steps = shape.steps(tasks);
    let vectors = Vectors::new(&driver, shape.vectors(), |x| {
        numbered(&steps, rounds).for_each(|step| reference(x, step));
    })?;

    let ours = |data: &[Data<'static, u32>]| {
        let graph =
            (submission == Submission::Replayed).then(|| record(&rt, data, &steps)).transpose()?;
        let ((), seconds) = timed(|| {
            match &graph {
                Some(graph) => (0..rounds).for_each(|_| graph.replay()),
                None if submission == Submission::WrittenOnce => for_each(&rt, data, &steps)?,
                None => submit(&rt, data, &steps)?,
            }
            Ok(rt.wait()?)
        })?;
        Ok(seconds)
    };

    let function = driver.load(if let Shape::Chains(_) = shape { &CHAIN } else { &STENCIL })?;
    let baseline = || {
        numbered(&steps, rounds).try_for_each(|(step, (target, inputs))| {
            let [left, middle, right] =
                inputs.map_or([step.into(); 3], |inputs| inputs.map(|x| vectors.address(x)));
            let args = [vectors.address(target), left, middle, right];
            // SAFETY: the kernel takes these arguments or the first two, and stays within them.
            driver.launch(&unsafe { Call::new(function, ONE_RAW_WARP, &args) })
        })
    };
    compare(&rt, settings.effort, || vectors.run_ours(&rt, ours), || vectors.run_baseline(baseline))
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

#[kernel]
fn stencil(i: usize, left: &[u32], middle: &[u32], right: &[u32], x: &mut u32) {
    *x = 3 * *x + 5 * left[i] + 7 * middle[i] + 11 * right[i] + 1;
}

fn for_each(rt: &Runtime, x: &[Data<'_, u32>], steps: &[Step]) -> warpline::Result<()> {
    steps.iter().try_for_each(|&(target, inputs)| {
        let [left, middle, right] = inputs.expect("the steps are those of a stencil");
        rt.for_each(stencil(&x[left], &x[middle], &x[right], &x[target]))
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

pub(super) fn chain(gpu: &mut Gpu<'_>, x: DeviceMut<'_, u32>, step: u32) -> Result<()> {
    // SAFETY: the kernel takes these arguments, and the vector has a warp's elements.
    unsafe { gpu.launch(&CHAIN, ONE_WARP, (x, step)) }
}
