//! The one computation of random programs: every output depends on every input and its position.

use fastrand::Rng;
use warpline::access::{Access, Read, ReadRegion, Reduce, Write, WriteRegion};
use warpline::device::{DeviceError, Stream};
use warpline::{BodyError, CudaKernel, Gpu, Launch};

use super::folds::Fold;

static STEP: CudaKernel = CudaKernel::from_source("step", include_str!("step.cu"));
static STEPS: CudaKernel = CudaKernel::from_source("steps", include_str!("step.cu"));

pub const MAX_OPERANDS: usize = 6;

pub type Accesses<'h> = (
    Vec<Read<'h, u32>>,
    Vec<ReadRegion<'h, u32>>,
    Vec<Write<'h, u32>>,
    Vec<WriteRegion<'h, u32>>,
    Vec<Reduce<Write<'h, u32>, u32>>,
    Vec<Reduce<WriteRegion<'h, u32>, u32>>,
);
pub type OnCpu<'v> = <Accesses<'static> as Access>::Cpu<'v>;
pub type OnGpu<'v> = <Accesses<'static> as Access>::Gpu<'v>;

/// An address, rows, columns, pitch and mode, as the kernel takes them.
type Operand = [u64; 5];

/// What a step does to one of its outputs.
#[derive(Clone, Copy, PartialEq)]
pub enum Output {
    Write,
    Update,
    Reduce(Fold),
}

impl Output {
    /// Never a reduction without a `habit`.
    pub fn draw(habit: Option<usize>, rng: &mut Rng) -> Self {
        match habit {
            Some(habit) if rng.u8(..3) == 0 => Self::reduce(habit, rng),
            _ if rng.u8(..3) == 0 => Self::Write,
            _ => Self::Update,
        }
    }

    /// Mostly the same for one `habit`, since only like reductions share their buffers.
    pub fn reduce(habit: usize, rng: &mut Rng) -> Self {
        let choice = if rng.u8(..4) == 0 { rng.usize(..Fold::ALL.len()) } else { habit };
        Self::Reduce(Fold::ALL[choice % Fold::ALL.len()])
    }

    pub fn reduces(self) -> bool {
        matches!(self, Self::Reduce(_))
    }

    fn store(self, old: u32, seed: u32) -> u32 {
        match self {
            Self::Write => mix(seed),
            Self::Update => mix(seed.wrapping_add(old)),
            Self::Reduce(fold) => fold.contribute(old, mix(seed)),
        }
    }

    fn mode(self) -> usize {
        match self {
            Self::Write => 2,
            Self::Update => 3,
            Self::Reduce(fold) => 4 + fold as usize,
        }
    }
}

#[derive(Clone, PartialEq)]
pub struct Step {
    pub salt: u32,
    pub outputs: Vec<Output>,
    /// How long the kernel dawdles on a GPU.
    pub cycles: i64,
}

fn mix(x: u32) -> u32 {
    let x = (x ^ (x >> 16)).wrapping_mul(0x45d9f3b);
    x ^ (x >> 16)
}

impl Step {
    pub fn apply(&self, inputs: &[Vec<u32>], outputs: Vec<Vec<&mut u32>>) {
        let position = |operand: usize, index: usize| mix((operand << 16 | index) as u32);
        let mut digest = self.salt;
        for (operand, input) in inputs.iter().enumerate() {
            for (index, value) in input.iter().enumerate() {
                digest = digest.wrapping_add(mix(value.wrapping_add(position(operand, index))));
            }
        }
        for ((operand, output), kind) in (inputs.len()..).zip(outputs).zip(&self.outputs) {
            for (index, value) in output.into_iter().enumerate() {
                *value = kind.store(*value, digest.wrapping_add(position(operand, index)));
            }
        }
    }

    pub fn on_cpu(&self, views: OnCpu<'_>) {
        let (vectors, regions, out_vectors, mut out_regions, sum_vectors, mut sum_regions) = views;
        let regions = regions.iter().map(|region| region.columns().flatten().copied().collect());
        let inputs: Vec<_> = vectors.iter().map(|vector| vector.to_vec()).chain(regions).collect();
        let mut outputs: Vec<Vec<&mut u32>> = Vec::new();
        outputs.extend(out_vectors.into_iter().map(|out| out.iter_mut().collect()));
        outputs.extend(out_regions.iter_mut().map(|out| out.columns_mut().flatten().collect()));
        outputs.extend(sum_vectors.into_iter().map(|out| out.iter_mut().collect()));
        outputs.extend(sum_regions.iter_mut().map(|out| out.columns_mut().flatten().collect()));
        self.apply(&inputs, outputs);
    }

    /// Queues the step on a device. A GPU also stores `code` at `status`, unless that is 0.
    ///
    /// # Safety
    ///
    /// The views and the status word are the stream's to use, until the step has run.
    pub unsafe fn queue(
        &self,
        stream: &Stream,
        views: &OnGpu<'_>,
        (status, code): (u64, i32),
    ) -> Result<(), DeviceError> {
        let (operands, step) = (self.operands(views), self.clone());
        if stream.device().as_sim().is_some() {
            // SAFETY: the caller's promise.
            return stream.simulate(move || unsafe { step.simulate(&operands) });
        }
        let args = (operands, self.salt, self.cycles, status, code);
        // SAFETY: the caller's promise, and the kernel keeps within each operand's shape.
        unsafe { stream.launch(&STEP, Launch::new([1, 1, 1], [64, 1, 1]), args) }
    }

    /// Queues the step for each task of a batch, on a GPU. Sizes and pitches are taken from the
    /// first task alone, as a library's batched call takes them.
    ///
    /// # Safety
    ///
    /// As for [`queue`](Self::queue).
    pub unsafe fn queue_batch(
        &self,
        gpu: &mut Gpu<'_>,
        batch: &[OnGpu<'_>],
        (status, code): (u64, i32),
    ) -> Result<(), BodyError> {
        let firsts = batch.iter().flat_map(|views| self.operands(views).map(|[first, ..]| first));
        let firsts = gpu.table(firsts)?;
        let args = (self.operands(&batch[0]), firsts, self.salt, self.cycles, status, code);
        // SAFETY: the caller's promise, and the tasks of a batch have equal shapes.
        unsafe { gpu.launch(&STEPS, Launch::new([batch.len(), 1, 1], [64, 1, 1]), args) }
    }

    fn operands(&self, views: &OnGpu<'_>) -> [Operand; MAX_OPERANDS] {
        let mut shapes = Vec::new();
        shapes.extend(views.0.iter().map(|v| [v.ptr() as usize, v.len(), 1, v.len()]));
        shapes.extend(views.1.iter().map(|v| [v.ptr() as usize, v.rows(), v.cols(), v.pitch()]));
        let inputs = std::iter::repeat_n(1, shapes.len());
        shapes.extend(views.2.iter().map(|v| [v.ptr() as usize, v.len(), 1, v.len()]));
        shapes.extend(views.3.iter().map(|v| [v.ptr() as usize, v.rows(), v.cols(), v.pitch()]));
        shapes.extend(views.4.iter().map(|v| [v.ptr() as usize, v.len(), 1, v.len()]));
        shapes.extend(views.5.iter().map(|v| [v.ptr() as usize, v.rows(), v.cols(), v.pitch()]));
        let modes = inputs.chain(self.outputs.iter().map(|output| output.mode()));
        let mut operands = [[0; 5]; MAX_OPERANDS];
        for (index, ([first, rows, cols, pitch], mode)) in shapes.into_iter().zip(modes).enumerate()
        {
            operands[index] = [first, rows, cols, pitch, mode].map(|word| word as u64);
        }
        operands
    }

    /// # Safety
    ///
    /// The operands are host memory that nothing else uses, and no output overlaps another operand.
    unsafe fn simulate(&self, operands: &[Operand]) {
        let (mut inputs, mut outputs) = (Vec::new(), Vec::new());
        for &[first, rows, cols, pitch, mode] in operands {
            let at = |index| (first + 4 * (index / rows * pitch + index % rows)) as *mut u32;
            let elements = (0..rows * cols).map(at);
            match mode {
                0 => {}
                // SAFETY: the caller's promise.
                1 => inputs.push(elements.map(|element| unsafe { *element }).collect()),
                // SAFETY: the caller's promise.
                _ => outputs.push(elements.map(|element| unsafe { &mut *element }).collect()),
            }
        }
        self.apply(&inputs, outputs);
    }
}
