//! The tasks on an image. A simulated device runs their CPU bodies.

use std::sync::Arc;

use bytemuck::{Pod, Zeroable};
use warpline::access::{Read, Write, WriteRegion};
use warpline::{CudaKernel, Kernel, Launch};

use super::ROUND;
use super::image::Window;
use super::source::{limb_words, source};
use crate::cpu;
use crate::fold::{FoldedSamples, LANES, Term};
use crate::samples::{JacobianEntry, Sums, Totals};

/// As in the kernels.
const THREADS: [u32; 3] = [32 * ROUND as u32, 1, 1];

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Sizes {
    weights: u32,
    codes: u32,
    longest_block: u32,
    scale: f32,
    largest_coefficient: f32,
}

/// The kernels for one set of samples, which are compiled on first use.
pub struct Kernels {
    pub folded: Arc<FoldedSamples>,
    sum: CudaKernel,
    jacobian: CudaKernel,
    sizes: Sizes,
    limb_words: usize,
    /// 0 if the tables are too large to be staged.
    shared_bytes: u32,
}

impl Kernels {
    pub fn new(folded: Arc<FoldedSamples>, max_shared_bytes: usize) -> Self {
        let (codes, longest) =
            (if folded.is_wide { 0 } else { folded.dictionary.len() }, folded.longest_block());
        let limb_words = limb_words(&folded);
        let words = ROUND * longest + 2 * codes + folded.weights + limb_words;
        let is_staged = 4 * words <= max_shared_bytes;
        let kernel =
            |name, entry| CudaKernel::from_owned_source(name, source(&folded, is_staged, entry));
        Self {
            sum: kernel("sum", include_str!("sum.cuh")),
            jacobian: kernel("jacobian", include_str!("jacobian.cuh")),
            sizes: Sizes {
                weights: folded.weights as u32,
                codes: codes as u32,
                longest_block: longest as u32,
                scale: folded.loss.scale() as f32,
                largest_coefficient: folded.largest_coefficient,
            },
            limb_words,
            shared_bytes: if is_staged { 4 * words as u32 } else { 0 },
            folded,
        }
    }

    fn shape(&self, rounds: usize) -> Launch {
        Launch::new([rounds, 1, 1], THREADS).shared_bytes(self.shared_bytes)
    }
}

pub struct Job {
    pub kernels: Arc<Kernels>,
    pub window: Window,
    pub with_gradient: bool,
}

/// The image, the dictionary and the weights.
type SharedInputs = (Read<'static, u32>, Read<'static, Term>, Read<'static, f64>);
type SumAccesses = (SharedInputs, Read<'static, u64>, Write<'static, f64>);
type JacobianAccesses = (SharedInputs, WriteRegion<'static, f64>);

/// Sets the shards' buffers at a batch's first piece, and adds to them at later ones.
pub static SUM: Kernel<Job, SumAccesses> = Kernel::<Job, SumAccesses>::new("gradient")
    .cpu(|job, ((image, _, weights), key, buffers)| {
        if job.window.done == 0 {
            buffers.fill(0.0);
        }
        let folded = &job.kernels.folded;
        let sums = Sums::in_buffer(&mut buffers[..Totals::LEN + weights.len()], job.with_gradient);
        cpu::sum(folded, &mut job.window.blocks(folded, image, key[0]), weights, sums);
        Ok(())
    })
    .gpu(|job, gpu, ((image, dictionary, weights), key, buffers)| {
        let Kernels { folded, sum, sizes, limb_words, shared_bytes, .. } = &*job.kernels;
        let shards = buffers.len() / (Totals::LEN + folded.weights);
        let workspace = match shared_bytes {
            0 => gpu.workspace(shards * limb_words * size_of::<i32>())? as u64,
            _ => 0,
        };
        let with_gradient = u32::from(job.with_gradient);
        let arguments = (
            image,
            job.window,
            key,
            dictionary,
            weights,
            *sizes,
            buffers,
            with_gradient,
            workspace,
        );
        // SAFETY: the kernel takes these types. It was made for the image's programs and codes, and
        // has a buffer, and limbs in shared memory or the workspace, for each thread block.
        unsafe { gpu.launch(sum, job.kernels.shape(shards), arguments) }
    });

/// Takes the selection's key beside the job. The matrix has columns for whole rounds, and at least for the window.
pub static JACOBIAN: Kernel<(Job, u64), JacobianAccesses> =
    Kernel::<(Job, u64), JacobianAccesses>::new("slopes")
        .cpu(|(job, key), ((image, _, weights), mut matrix)| {
            matrix.columns_mut().for_each(|column| column.fill(0.0));
            let (folded, mut columns) = (&job.kernels.folded, matrix.columns_mut());
            cpu::jacobian(
                folded,
                &mut job.window.blocks(folded, image, *key),
                weights,
                &mut |jacobian, curvature| {
                    let column = columns.next().expect("each sample has a column");
                    JacobianEntry::each(jacobian)
                        .for_each(|(at, by)| column[at] += f64::from(by * curvature.sqrt()));
                },
            );
            Ok(())
        })
        .gpu(|(job, key), gpu, ((image, dictionary, weights), matrix)| {
            let Kernels { jacobian, sizes, .. } = &*job.kernels;
            let (shape, pitch) =
                (job.kernels.shape(matrix.cols() / (ROUND * LANES)), matrix.pitch());
            // SAFETY: as above, and the matrix has a row for each weight and a column for each lane.
            unsafe {
                gpu.launch(
                    jacobian,
                    shape,
                    (image, job.window, *key, dictionary, weights, *sizes, matrix, pitch),
                )
            }
        });

#[cfg(test)]
mod nvrtc {
    use super::*;
    use crate::Loss;
    use crate::fold::{Operand, Program, Step};
    use crate::model::Op::*;

    #[test]
    #[ignore = "needs NVRTC"]
    fn the_kernels_compile_with_every_operation_loss_and_layout() {
        let ops = [Add, Sub, Mul, Div, Pow, Min, Max, Then, Else, Exp, Ln, Sigmoid, Abs, Sign];
        let step = |(op, index): (_, u32)| {
            let last = index.checked_sub(1).map_or(Operand::Constant(2), Operand::Step);
            Step { op, operands: [last, Operand::Row(index % 2)] }
        };
        let steps = Vec::from_iter(ops.into_iter().zip(0..).map(step));
        let losses =
            [Loss::Squared, Loss::SquaredSigmoid { scale: 1.0 }, Loss::CrossEntropy { scale: 1.0 }];
        for case in 0..4 {
            let program = Program {
                rows: 1 + case,
                constants: 3,
                steps: steps.clone(),
                output: Operand::Step(13),
            };
            let folded = FoldedSamples {
                loss: losses[case % 3],
                weights: 1,
                programs: vec![program; 2],
                is_wide: case % 2 == 1,
                dictionary: vec![],
                largest_coefficient: 1.0,
                directory: Default::default(),
                held: vec![],
                segments: vec![],
            };
            let Kernels { sum, jacobian, .. } =
                Kernels::new(folded.into(), if case < 2 { 1000 } else { 0 });
            for (kernel, capability) in [(&sum, (9, 0)), (&sum, (7, 5)), (&jacobian, (9, 0))] {
                let cubin = kernel.compile(capability).unwrap_or_else(|error| panic!("{error}"));
                assert!(cubin.starts_with(b"\x7fELF"));
            }
        }
    }
}
