//! The tasks on an image. A simulated device runs their CPU bodies.

use std::sync::Arc;

use bytemuck::{Pod, Zeroable};
use warpline::access::{Read, Write, WriteRegion};
use warpline::{CudaKernel, Kernel, Launch};

use super::ROUND;
use super::image::Window;
use super::source::{limb_words, source};
use crate::fold::{LANES, Rows, Term};
use crate::lanes;
use crate::samples::{Slope, Sums, Totals};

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
pub struct Generated {
    pub rows: Arc<Rows>,
    sum: CudaKernel,
    slopes: CudaKernel,
    sizes: Sizes,
    limb_words: usize,
    /// 0 if the tables are too large to be staged.
    shared_bytes: u32,
}

impl Generated {
    pub fn new(rows: Arc<Rows>, most_shared_bytes: usize) -> Self {
        let (codes, longest) =
            (if rows.is_wide { 0 } else { rows.dictionary.len() }, rows.longest_block());
        let limb_words = limb_words(&rows);
        let words = ROUND * longest + 2 * codes + rows.weights + limb_words;
        let is_staged = 4 * words <= most_shared_bytes;
        let kernel =
            |name, entry| CudaKernel::from_owned_source(name, source(&rows, is_staged, entry));
        Self {
            sum: kernel("sum", include_str!("sum.cuh")),
            slopes: kernel("slopes", include_str!("slopes.cuh")),
            sizes: Sizes {
                weights: rows.weights as u32,
                codes: codes as u32,
                longest_block: longest as u32,
                scale: rows.loss.scale() as f32,
                largest_coefficient: rows.largest_coefficient,
            },
            limb_words,
            shared_bytes: if is_staged { 4 * words as u32 } else { 0 },
            rows,
        }
    }

    fn shape(&self, rounds: usize) -> Launch {
        Launch::new([rounds, 1, 1], THREADS).shared_bytes(self.shared_bytes)
    }
}

pub struct Job {
    pub generated: Arc<Generated>,
    pub window: Window,
    pub with_gradient: bool,
}

/// The image, the dictionary and the weights.
type Given = (Read<'static, u32>, Read<'static, Term>, Read<'static, f64>);
type OfSum = (Given, Read<'static, u64>, Write<'static, f64>);
type OfSlopes = (Given, WriteRegion<'static, f64>);

/// Sets the shards' buffers at a batch's first piece, and adds to them at later ones.
pub static SUM: Kernel<Job, OfSum> = Kernel::<Job, OfSum>::new("gradient")
    .cpu(|job, ((image, _, weights), key, buffers)| {
        if job.window.done == 0 {
            buffers.fill(0.0);
        }
        let rows = &job.generated.rows;
        let sums = Sums::in_buffer(&mut buffers[..Totals::LEN + weights.len()], job.with_gradient);
        lanes::sum(rows, &mut job.window.blocks(rows, image, key[0]), weights, sums);
        Ok(())
    })
    .gpu(|job, gpu, ((image, dictionary, weights), key, buffers)| {
        let Generated { rows, sum, sizes, limb_words, shared_bytes, .. } = &*job.generated;
        let shards = buffers.len() / (Totals::LEN + rows.weights);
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
        unsafe { gpu.launch(sum, job.generated.shape(shards), arguments) }
    });

/// Takes the selection's key beside the job. The matrix has columns for whole rounds, and at least for the window.
pub static SLOPES: Kernel<(Job, u64), OfSlopes> = Kernel::<(Job, u64), OfSlopes>::new("slopes")
    .cpu(|(job, key), ((image, _, weights), mut matrix)| {
        matrix.columns_mut().for_each(|column| column.fill(0.0));
        let (rows, mut columns) = (&job.generated.rows, matrix.columns_mut());
        lanes::slopes(
            rows,
            &mut job.window.blocks(rows, image, *key),
            weights,
            &mut |slopes, curvature| {
                let column = columns.next().expect("each sample has a column");
                Slope::each(slopes)
                    .for_each(|(at, by)| column[at] += f64::from(by * curvature.sqrt()));
            },
        );
        Ok(())
    })
    .gpu(|(job, key), gpu, ((image, dictionary, weights), matrix)| {
        let Generated { slopes, sizes, .. } = &*job.generated;
        let (shape, pitch) = (job.generated.shape(matrix.cols() / (ROUND * LANES)), matrix.pitch());
        // SAFETY: as above, and the matrix has a row for each weight and a column for each lane.
        unsafe {
            gpu.launch(
                slopes,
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
            let rows = Rows {
                loss: losses[case % 3],
                weights: 1,
                programs: vec![program; 2],
                is_wide: case % 2 == 1,
                dictionary: vec![],
                largest_coefficient: 1.0,
                directory: Default::default(),
                held: vec![],
                piles: vec![],
            };
            let Generated { sum, slopes, .. } =
                Generated::new(rows.into(), if case < 2 { 1000 } else { 0 });
            for (kernel, capability) in [(&sum, (9, 0)), (&sum, (7, 5)), (&slopes, (9, 0))] {
                let cubin = kernel.compile(capability).unwrap_or_else(|error| panic!("{error}"));
                assert!(cubin.starts_with(b"\x7fELF"));
            }
        }
    }
}
