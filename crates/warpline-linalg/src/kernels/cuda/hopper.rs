//! Launching the batched `f64` products of `hopper.cu`.

use warpline::device::Library;
use warpline::{BodyError, CudaKernel, Gpu, Launch};

use super::{In, Out, sizes};
use crate::Scalar;
use crate::kernels::operation::Gemm;

const ROWS: usize = 128;
const COLS: usize = 64;
const DEPTH: usize = 16;
const STAGES: usize = 3;

const SOURCE: &str = include_str!("hopper.cu");

/// By whether the left factor is transposed, and then the right.
static KERNELS: [[CudaKernel; 2]; 2] = [
    [CudaKernel::from_source("product_nn", SOURCE), CudaKernel::from_source("product_nt", SOURCE)],
    [CudaKernel::from_source("product_tn", SOURCE), CudaKernel::from_source("product_tt", SOURCE)],
];

/// The elements of a result that change. A triangle needs a `beta` that is not zero.
#[derive(Clone, Copy)]
pub(super) enum Part {
    Whole,
    Lower,
    Upper,
}

/// Queues the products, unless the GPU, the type or the layout of the tiles rules that out. Says
/// whether it did.
pub(super) fn multiply<'v, T: Scalar>(
    gpu: &mut Gpu<'_>,
    (&Gemm { alpha, a, b, beta, .. }, part): (&Gemm, Part),
    tasks: impl Iterator<Item = (&'v In<'v, T>, &'v In<'v, T>, &'v Out<'v, T>)> + Clone,
) -> Result<bool, BodyError> {
    let (ta, tb, alpha, beta) = (a.transposed, b.transposed, alpha.re, beta.re);
    let Some((a, b, c)) = tasks.clone().next() else { return Ok(true) };
    let addresses = tasks.map(|(a, b, c)| [a.ptr() as u64, b.ptr() as u64, c.ptr() as u64]);
    let depth = if ta { a.rows() } else { a.cols() };
    let is_possible = !T::IS_COMPLEX
        && size_of::<T>() == size_of::<f64>()
        && [c.rows() % ROWS, c.cols() % COLS, depth % DEPTH] == [0; 3]
        && [a.pitch(), b.pitch(), c.pitch()].iter().all(|pitch| pitch % 2 == 0)
        && addresses.clone().flatten().all(|address| address % 16 == 0)
        && gpu.device().cuda_info().is_some_and(|info| info.capability == (9, 0))
        && Library::Nvrtc.load_for(gpu.device()).is_ok();
    if !is_possible {
        return Ok(false);
    }
    let ((_, _, lda), (_, _, ldb), (rows, _, ldc)) = (sizes!(a), sizes!(b), sizes!(c));
    let problem = [rows, i32::try_from(depth)?, lda, ldb, ldc, part as i32];
    let table = gpu.table(addresses)?;
    // A stage is largest when it holds both factors along their depth.
    let shared = STAGES * (ROWS + COLS) * (DEPTH + 4) * size_of::<f64>();
    let blocks = [c.rows() / ROWS * (c.cols() / COLS), table.len(), 1];
    let launch = Launch::new(blocks, [128, 1, 1]).shared_bytes(shared as u32);
    let kernel = &KERNELS[usize::from(ta)][usize::from(tb)];
    // SAFETY: the tiles are of `f64`, all have these sizes and pitches, and lie as the kernel needs.
    unsafe { gpu.launch(kernel, launch, (table, problem, alpha, beta)) }.map(|()| true)
}
