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
use crate::{Result, Scalar, Stack};

/// What became of a matrix. `kernels.cuh` has the same numbers.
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
    pub(super) fn outline(&self, count: usize) -> OnGpu {
        pub(super) fn outlined<T: Scalar>(
            stacks: &[Stack<'_, T>],
            count: usize,
        ) -> Vec<DeviceStack> {
            stacks.iter().map(|stack| DeviceStack { count, ..DeviceStack::like(stack) }).collect()
        }
        let (inputs, outputs) = (outlined(&self.inputs, count), outlined(&self.outputs, count));
        Operands { inputs, outputs, reals: outlined(&self.reals, count) }
    }
}

/// Asks the device's libraries, so that the workspace can be data, and count against the budget.
pub(crate) fn workspace<T: Scalar>(
    rt: &Runtime,
    place: Place,
    body: &(dyn Fn(&mut Queue<'_, '_, T>) -> BodyResult + Sync),
) -> Result<usize> {
    let mut bytes = 0;
    rt.scope(|scope| {
        let task = scope.task(()).name("workspace").place(place).cpu(|()| ());
        task.gpu(|gpu, ()| {
            let mut queue = Queue::measuring(gpu);
            body(&mut queue).map(|()| bytes = queue.needed())
        })
        .submit()
    })?;
    Ok(bytes)
}

/// The task for one chunk. Returns its verdicts.
pub(super) fn submit<T: Scalar>(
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
