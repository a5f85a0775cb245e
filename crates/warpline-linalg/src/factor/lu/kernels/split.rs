//! Updates in `f32` at the speed of the tensor cores.
//!
//! TF32 keeps 11 bits of a factor. That serves Cholesky, but with the growth in LU the factor of a large
//! matrix would be too far from it to refine. So each value is split into two `f16`, and
//! `L U ≈ [Lˡᵒ Lʰⁱ Lʰⁱ] [Uʰⁱ; Uˡᵒ; Uʰⁱ]` is one product with 22 bits of each. Pivoting and the scaling
//! keep both factors within the range of `f16`, short of a growth that refinement could not mend either.

use std::ffi::c_void;
use std::ops::Range;

use cudarc::cublas::sys::{
    cublasComputeType_t as Compute, cublasGemmAlgo_t as Algorithm, cublasHandle_t as Blas,
    cublasOperation_t as Trans, cudaDataType_t as Type,
};
use warpline::{CudaKernel, Gpu, Launch, Region};

use super::{Block, SOURCE, THREADS};
use crate::kernels::TileTasks;
use crate::kernels::cuda::{BodyResult, In, function};
use crate::{Result, Scalar};

static SPLIT: CudaKernel = CudaKernel::from_source("split", SOURCE);

type Read = *const c_void;
#[rustfmt::skip]
type GemmEx = unsafe extern "C" fn(Blas, Trans, Trans, i32, i32, i32, *const f32, Read, Type, i32, Read, Type, i32, *const f32, *mut c_void, Type, i32, Compute, Algorithm) -> u32;
const GEMM_EX: fn() -> GemmEx = function!(Cublas, "cublasGemmEx");

/// `L` is split at this scale, which keeps its smaller halves out of the subnormal numbers.
const L_SCALE: f32 = 4096.0;
/// The tensor cores need pitches in multiples of this.
const ALIGNMENT: usize = 8;

/// Splits these rows of a panel of `f32`, on a GPU.
pub fn split_panel<T: Scalar>(
    tasks: TileTasks,
    panel: &Region<'_, T>,
    rows: Range<usize>,
) -> Result<Region<'static, u16>> {
    let halves = panel
        .runtime()
        .zeros_region::<u16>(rows.len().next_multiple_of(ALIGNMENT), 3 * panel.cols())?;
    let task = tasks.begin(panel, (panel.read(), halves.write())).name("split").gpu(
        move |gpu, (panel, halves)| {
            let third =
                |index: usize| halves.ptr().wrapping_add(index * panel.cols() * halves.pitch());
            split(gpu, panel.block(rows, ..)?, L_SCALE, [0, 1, 2].map(third), halves.pitch())
        },
    );
    task.submit()?;
    Ok(halves)
}

/// [`subtract`](super::subtract) for the rows `below`, with the result of [`split_panel`] for them.
pub fn subtract_split<T: Scalar>(
    b: Block<'_, T>,
    halves: &Region<'_, u16>,
    below: Range<usize>,
) -> Result<()> {
    let task = b.tasks.begin(b.region, (halves.read(), b.region.update())).name("gemm");
    let task = task.gpu(move |gpu, (left, b)| -> BodyResult {
        let (width, pitch) = (left.cols() / 3, left.cols().next_multiple_of(ALIGNMENT));
        let right = gpu.workspace(pitch * b.cols() * size_of::<u16>())?.cast::<u16>();
        let own = b.view().block(below.start - width..below.start, ..)?;
        split(gpu, own, 1.0, [1, 0, 2].map(|third| right.wrapping_add(third * width)), pitch)?;
        let size = i32::try_from;
        let (m, n, k) = (size(below.len())?, size(b.cols())?, size(left.cols())?);
        let (lda, ldb, ldc, c) = (
            size(left.pitch())?,
            size(pitch)?,
            size(b.pitch())?,
            b.ptr().wrapping_add(below.start),
        );
        let (plain, half, alpha) = (Trans::CUBLAS_OP_N, Type::CUDA_R_16F, -1.0 / L_SCALE);
        // SAFETY: the three operands have these types, sizes and pitches.
        Ok(gpu.stream().cublas("cublasGemmEx", |handle| unsafe {
            GEMM_EX()(
                handle.cast(),
                plain,
                plain,
                m,
                n,
                k,
                &alpha,
                left.ptr().cast(),
                half,
                lda,
                right.cast(),
                half,
                ldb,
                &1.0,
                c.cast(),
                Type::CUDA_R_32F,
                ldc,
                Compute::CUBLAS_COMPUTE_32F,
                Algorithm::CUBLAS_GEMM_DEFAULT,
            )
        })?)
    });
    Ok(task.submit()?)
}

/// The smaller halves go to the first of the three places.
fn split<T: Scalar>(
    gpu: &mut Gpu<'_>,
    from: In<'_, T>,
    scale: f32,
    to: [*mut u16; 3],
    pitch: usize,
) -> BodyResult {
    assert!(size_of::<T>() == size_of::<f32>());
    let (shape, [low, high, again]) =
        ([from.rows(), from.cols(), from.pitch()], to.map(<*mut u16>::addr));
    let launch =
        Launch::new([from.rows().div_ceil(THREADS as usize), from.cols(), 1], [THREADS, 1, 1]);
    // SAFETY: the values are `f32`, and each place has room for as many at this pitch.
    unsafe { gpu.launch(&SPLIT, launch, (from, shape, scale, low, high, again, pitch)) }
}
