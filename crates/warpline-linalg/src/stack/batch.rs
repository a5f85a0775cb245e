//! One operation on each matrix of a stack, as a task for each chunk of them.

use std::ops::Range;
use std::sync::Arc;

use faer::MatMut;
use faer::reborrow::ReborrowMut;
use warpline::{Data, Place, Runtime};

use super::device::{DeviceStack, Queue};
use crate::kernels::cpu::{View, input, output};
use crate::kernels::cuda::BodyResult;
use crate::kernels::operation::Form;
use crate::tiling::{Job, flops_per_term};
use crate::{Result, Scalar, Stack, Tiling, memory};

/// What became of a matrix. `kernels.cu` has the same numbers.
pub(crate) mod verdict {
    pub const DONE: i32 = 0;
    /// It has to be done again alone, by a more careful algorithm.
    pub const DOUBTFUL: i32 = 1;
    pub const NOT_FINITE: i32 = 2;
    pub const OVERFLOW: i32 = 3;
    pub const ASYMMETRIC: i32 = 4;
    pub const NO_CONVERGENCE: i32 = 5;
    /// Plus the column.
    pub const NOT_DEFINITE: i32 = 6;
}

/// A matrix up to this side is always for one core, or one block of a GPU's threads.
const SMALL: f64 = 128.0;
/// So is one up to this side, if there are enough of them.
const MEDIUM: f64 = 1024.0;
/// The bytes of a chunk that crosses the bus: enough for its full speed, and few enough to overlap.
const TRANSFERRED_BYTES: Range<f64> = 8e6..64e6;
/// The most that a chunk takes on a device, with its workspace.
const MAX_CHUNK_BYTES: f64 = 1e9;
/// This many chunks fit the budget together.
const CHUNKS_IN_FLIGHT: f64 = 4.0;
/// cuSOLVER's batched routines refuse much more.
const MAX_LIBRARY_BATCH: usize = 1 << 15;
/// The least work that is worth a task on the CPU.
const MIN_TASK_FLOPS: f64 = 2e6;

/// The operands of an operation. Real outputs are single rows.
pub(crate) struct Operands<I, O, R> {
    pub inputs: Vec<I>,
    pub outputs: Vec<O>,
    pub reals: Vec<R>,
}

pub(crate) type OnCpu<'a, T> =
    Operands<View<'a, T>, MatMut<'a, T>, MatMut<'a, <T as Scalar>::Real>>;
pub(crate) type OnGpu = Operands<DeviceStack, DeviceStack, DeviceStack>;
pub(crate) type Stacks<'a, T> =
    Operands<Stack<'a, T>, Stack<'a, T>, Stack<'a, <T as Scalar>::Real>>;

/// An operation that gives a [`verdict`] on each matrix.
pub(crate) trait Batched<T: Scalar>: Send + Sync {
    fn name(&self) -> &'static str;
    /// For one matrix.
    fn on_cpu(&self, operands: OnCpu<'_, T>) -> i32;
    /// For a chunk, whose verdicts start as `DONE` at this address.
    fn on_gpu(&self, _queue: &mut Queue<'_, '_, T>, _chunk: &OnGpu, _verdicts: u64) -> BodyResult {
        Err("this is planned only for the CPU".into())
    }
}

/// The work on each matrix, and where it is done.
#[derive(Clone, Copy)]
pub(crate) struct Plan {
    pub tiling: Tiling,
    /// Whether a core or a block of threads for each matrix does better than all for one.
    pub is_batched: bool,
    /// What a matrix costs a core, in the operations that it would do on large tiles in that time.
    flops: f64,
    bytes: f64,
}

impl Plan {
    /// `terms` are the products for one matrix.
    pub fn new<T: Scalar>(stacks: &Stacks<'_, T>, terms: f64) -> Self {
        let (first, all) = (&stacks.inputs[0], stacks.inputs.iter().chain(&stacks.outputs));
        let (rt, count) = (first.runtime(), first.count.max(1) as f64);
        let bytes = all.map(Stack::bytes).sum::<usize>() as f64 / count;
        let elements = bytes / size_of::<T>() as f64;
        let flops = 4.0 * flops_per_term::<T>() * terms + 200.0 * elements + 2e4;
        let idle = (rt.threads() as f64 / count).max(1.0);
        let tiling = first.tiling(Job::of_size::<T>(idle * count * flops, count * bytes));
        let side = terms.cbrt().max(elements.sqrt() / 2.0);
        let is_small = side <= SMALL || side <= MEDIUM.min(16.0 * count);
        let is_batched = is_small && 2.0 * CHUNKS_IN_FLIGHT * bytes <= tiling.room(rt);
        Self { tiling, is_batched, flops, bytes }
    }

    pub fn on_cpu(self) -> Self {
        Self { tiling: Tiling::new(self.tiling.size, Place::Cpu), ..self }
    }

    /// For an operation that needs whole matrices, with a workspace of this many times the size of one.
    /// `auto` leaves it to the CPU if no device has room.
    pub fn within_memory<T: Scalar>(self, stacks: &Stacks<'_, T>, copies: f64) -> Result<Self> {
        let first = &stacks.inputs[0];
        let (rt, workspace) = (first.runtime(), copies * (first.bytes() / first.count) as f64);
        let may_move = rt.is_auto() && first.home == Place::Cpu;
        if self.tiling.place != Place::Cpu
            && (!may_move || self.bytes + workspace < self.tiling.room(rt))
        {
            return Ok(self);
        }
        let widening = (size_of::<f64>() / size_of::<T::Real>()) as f64;
        let at_once = first.count.min(rt.threads()) as f64;
        memory::check_fits((2.0 * widening * workspace * at_once) as u128)?;
        Ok(self.on_cpu())
    }

    /// Submits the chunks, and waits for their verdicts.
    #[inline(never)]
    pub fn run<T: Scalar>(
        self,
        operation: Arc<dyn Batched<T>>,
        stacks: &Stacks<'_, T>,
    ) -> Result<Vec<i32>> {
        let first = &stacks.inputs[0];
        memory::check_scratch()?;
        let (each, workspace) = self.chunk_size(&operation, stacks)?;
        let submit = |(index, start): (usize, usize)| {
            let chunk = stacks.slice(start..first.count.min(start + each))?;
            submit(&operation, self.tiling.place_in_turn(index), &chunk, workspace)
        };
        let chunks = (0..first.count).step_by(each).enumerate().map(submit);
        let verdicts = chunks.collect::<Result<Vec<_>>>()?;
        let reads = Vec::from_iter(verdicts.iter().map(Data::read));
        Ok(first.runtime().host(reads, |verdicts| verdicts.concat())?)
    }

    /// The matrices of a chunk, and the bytes of its workspace.
    fn chunk_size<T: Scalar>(
        self,
        operation: &Arc<dyn Batched<T>>,
        stacks: &Stacks<'_, T>,
    ) -> Result<(usize, usize)> {
        let first = &stacks.inputs[0];
        let (rt, count) = (first.runtime(), first.count.max(1));
        if self.tiling.place == Place::Cpu {
            let least = (MIN_TASK_FLOPS / self.flops).ceil() as usize;
            return Ok((count.div_ceil(4 * rt.threads()).max(least), 0));
        }
        let most = MAX_CHUNK_BYTES.min(self.tiling.room(rt) / CHUNKS_IN_FLIGHT);
        let Range { start, end } = TRANSFERRED_BYTES;
        let wanted = match first.home {
            Place::Cpu => (count as f64 * self.bytes / CHUNKS_IN_FLIGHT).clamp(start, end),
            _ => most,
        };
        let mut each = ((wanted / self.bytes) as usize).clamp(1, MAX_LIBRARY_BATCH);
        loop {
            each = count.div_ceil(count.div_ceil(each));
            let workspace = workspace(rt, operation, self.tiling.place, stacks.outline(each))?;
            let share = most / (each as f64 * self.bytes + workspace as f64);
            if each == 1 || share >= 1.0 {
                return Ok((each, workspace));
            }
            each = ((each as f64 * share) as usize).max(1);
        }
    }
}

impl<'a, T: Scalar> Stacks<'a, T> {
    pub fn of(
        inputs: &[&Stack<'a, T>],
        outputs: &[&Stack<'a, T>],
        reals: &[&Stack<'a, T::Real>],
    ) -> Self {
        fn cloned<S: Clone>(stacks: &[&S]) -> Vec<S> {
            stacks.iter().copied().cloned().collect()
        }
        Self { inputs: cloned(inputs), outputs: cloned(outputs), reals: cloned(reals) }
    }

    pub fn slice(&self, range: Range<usize>) -> Result<Self> {
        fn sliced<'a, T: Scalar>(
            stacks: &[Stack<'a, T>],
            range: &Range<usize>,
        ) -> Result<Vec<Stack<'a, T>>> {
            stacks.iter().map(|stack| stack.slice(range.clone())).collect()
        }
        let (inputs, outputs) = (sliced(&self.inputs, &range)?, sliced(&self.outputs, &range)?);
        Ok(Self { inputs, outputs, reals: sliced(&self.reals, &range)? })
    }

    /// The shapes of a chunk of `count`.
    fn outline(&self, count: usize) -> OnGpu {
        fn outlined<T: Scalar>(stacks: &[Stack<'_, T>], count: usize) -> Vec<DeviceStack> {
            stacks.iter().map(|stack| DeviceStack { count, ..DeviceStack::like(stack) }).collect()
        }
        let (inputs, outputs) = (outlined(&self.inputs, count), outlined(&self.outputs, count));
        Operands { inputs, outputs, reals: outlined(&self.reals, count) }
    }
}

/// Asks the device's libraries, so that the workspace can be data, and count against the budget.
fn workspace<T: Scalar>(
    rt: &Runtime,
    operation: &Arc<dyn Batched<T>>,
    place: Place,
    outline: OnGpu,
) -> Result<usize> {
    let (operation, mut bytes) = (operation.clone(), 0);
    rt.scope(|scope| {
        let task = scope.task(()).name("workspace").place(place).cpu(|()| ());
        task.gpu(|gpu, ()| {
            let mut queue = Queue::measuring(gpu);
            operation.on_gpu(&mut queue, &outline, 0).map(|()| bytes = queue.needed())
        })
        .submit()
    })?;
    Ok(bytes)
}

fn submit<T: Scalar>(
    operation: &Arc<dyn Batched<T>>,
    place: Place,
    chunk: &Stacks<'_, T>,
    workspace: usize,
) -> Result<Data<'static, i32>> {
    let (rt, count) = (chunk.inputs[0].runtime(), chunk.inputs[0].count);
    let (verdicts, workspace) = (rt.zeros::<i32>(count)?, rt.zeros::<u8>(workspace)?);
    let accesses = (
        Vec::from_iter(chunk.inputs.iter().map(|stack| stack.read_at(place))),
        Vec::from_iter(chunk.outputs.iter().map(|stack| stack.region.write())),
        Vec::from_iter(chunk.reals.iter().map(|stack| stack.region.write())),
        (verdicts.update(), workspace.write()),
    );
    let (for_cpu, for_gpu) = (operation.clone(), operation.clone());
    let (shapes, mut on_gpu) = (chunk.outline(count), chunk.outline(count));
    let task = rt.task(accesses).name(operation.name()).place(place);
    let task = task.cpu(move |(inputs, outputs, reals, (verdicts, _))| {
        let inputs = Vec::from_iter(inputs.into_iter().map(|all| input(all, Form::PLAIN)));
        let mut outputs = Vec::from_iter(outputs.into_iter().map(|all| output(all, false)));
        let mut reals = Vec::from_iter(reals.into_iter().map(|all| output(all, false)));
        for (index, verdict) in verdicts.iter_mut().enumerate() {
            let inputs = inputs.iter().zip(&shapes.inputs).map(|(all, shape)| {
                let (len, lines) = shape.stored();
                all.block((0, index * lines), (len, lines)).in_form(shape.form())
            });
            *verdict = for_cpu.on_cpu(Operands {
                inputs: inputs.collect(),
                outputs: each_at(index, &mut outputs, &shapes.outputs),
                reals: each_at(index, &mut reals, &shapes.reals),
            });
        }
    });
    let task = task.gpu(move |gpu, (inputs, outputs, reals, (verdicts, workspace))| {
        let views = inputs.iter().map(|view| (view.ptr() as u64, view.pitch()));
        let views = views.chain(outputs.iter().map(|view| (view.ptr() as u64, view.pitch())));
        let views = views.chain(reals.iter().map(|view| (view.ptr() as u64, view.pitch())));
        let stacks = on_gpu.inputs.iter_mut().chain(&mut on_gpu.outputs).chain(&mut on_gpu.reals);
        stacks.zip(views).for_each(|(stack, (address, pitch))| *stack = stack.at(address, pitch));
        let mut queue = Queue::new(gpu, workspace.ptr() as u64, workspace.len());
        for_gpu.on_gpu(&mut queue, &on_gpu, verdicts.ptr() as u64)
    });
    task.submit()?;
    chunk.outputs.iter().try_for_each(|stack| stack.fetch_from(place))?;
    chunk.reals.iter().try_for_each(|stack| stack.fetch_from(place))?;
    Ok(verdicts)
}

/// One matrix of each output.
fn each_at<'a, T>(
    index: usize,
    outputs: &'a mut [MatMut<'_, T>],
    shapes: &[DeviceStack],
) -> Vec<MatMut<'a, T>> {
    let each = outputs.iter_mut().zip(shapes).map(|(all, shape)| {
        let stored = all.rb_mut().subcols_mut(index * shape.stored().1, shape.stored().1);
        if shape.form().transposed { stored.transpose_mut() } else { stored }
    });
    each.collect()
}
