//! One operation on many tiles of a GPU, in one launch.
//!
//! The tasks of a batch agree in all sizes and pitches, so the first stands for them all. Where no
//! batched call will do, they get a call each.

use warpline::device::Library;
use warpline::{BodyError, CudaKernel, Gpu, Launch};

use super::hopper::{self, Part};
use super::{Aligned, BodyResult, In, Out, cublas, is_known_to_blas, sizes, trans};
use crate::Scalar;
use crate::kernels::cuda as gpu;
use crate::kernels::operation::{Add, Form, Gemm, Herk, Trsm};
use crate::norms::is_f32;

const SOURCE: &str = include_str!("batch.cu");

/// For `f64`, and for `f32`.
static ADD: [CudaKernel; 2] = [
    CudaKernel::from_source("add_batched_f64", SOURCE),
    CudaKernel::from_source("add_batched_f32", SOURCE),
];
static SYRK: [CudaKernel; 2] = [
    CudaKernel::from_source("syrk_batched_f64", SOURCE),
    CudaKernel::from_source("syrk_batched_f32", SOURCE),
];

/// The side of the squares that the blocks of `batch.cu` work on.
const BLOCK: usize = 32;

/// Puts a table of pointers on the device for each operand. `None` if a tile starts off a multiple
/// of 16 bytes, which cuBLAS cannot see in a table, and may rely on.
fn tables<V, const N: usize>(
    gpu: &mut Gpu<'_>,
    batch: &[V],
    addresses: impl Fn(&V) -> [u64; N],
) -> Result<Option<[u64; N]>, BodyError> {
    let addresses: Vec<_> = batch.iter().map(addresses).collect();
    if addresses.as_flattened().iter().any(|address| address % 16 != 0) {
        return Ok(None);
    }
    let by_operand = (0..N).flat_map(|operand| addresses.iter().map(move |task| task[operand]));
    let start = gpu.table(by_operand)?.ptr();
    Ok(Some(std::array::from_fn(|operand| start.wrapping_add(operand * batch.len()) as u64)))
}

fn addresses<T>((a, b): &(In<'_, T>, Out<'_, T>)) -> [u64; 2] {
    [a.ptr() as u64, b.ptr() as u64]
}

/// The elements from one row to the next, and from one column to the next.
fn strides(pitch: usize, transposed: bool) -> [usize; 2] {
    if transposed { [pitch, 1] } else { [1, pitch] }
}

/// A block for each square of each task's result, if the kernels of `batch.cu` can be had.
fn custom_launch<T: Scalar>(gpu: &Gpu<'_>, batch: &[(In<'_, T>, Out<'_, T>)]) -> Option<Launch> {
    let [down, across] = [batch[0].1.rows(), batch[0].1.cols()].map(|len| len.div_ceil(BLOCK));
    let launch = Launch::new([down * across, batch.len(), 1], [8, 8, 1]);
    (!T::IS_COMPLEX && Library::Nvrtc.load_for(gpu.device()).is_ok()).then_some(launch)
}

pub(in crate::kernels) fn add<T: Scalar>(
    params: &Add,
    gpu: &mut Gpu<'_>,
    batch: &[(In<'_, T>, Out<'_, T>)],
) -> BodyResult {
    let Some(launch) = custom_launch(gpu, batch) else {
        return batch.iter().try_for_each(|task| gpu::add(params, gpu, task));
    };
    let (tiles, (a, b)) = (gpu.table(batch.iter().map(addresses))?, &batch[0]);
    let (from, to) = (strides(a.pitch(), params.a.transposed), strides(b.pitch(), false));
    let args = (tiles, from, to, b.rows(), b.cols(), i32::from(params.accumulate));
    // SAFETY: the kernel is for this type, and the sizes and steps are those of every task's views.
    unsafe { gpu.launch(&ADD[usize::from(is_f32::<T>())], launch, args) }
}

pub(in crate::kernels) fn herk<T: Scalar>(
    params: &Herk,
    gpu: &mut Gpu<'_>,
    batch: &[(In<'_, T>, Out<'_, T>)],
) -> BodyResult {
    let (transposed, form) =
        (params.transposed, Form { transposed: params.transposed, ..Form::PLAIN });
    let product = Gemm::subtracting(form, form.t());
    let part = if transposed { Part::Upper } else { Part::Lower };
    if hopper::multiply(gpu, (&product, part), batch.iter().map(|(a, c)| (a, a, c)))? {
        return Ok(());
    }
    let Some(launch) = custom_launch(gpu, batch) else {
        return batch.iter().try_for_each(|task| gpu::herk(params, gpu, task));
    };
    let (tiles, (a, c)) = (gpu.table(batch.iter().map(addresses))?, &batch[0]);
    let depth = if transposed { a.rows() } else { a.cols() };
    let args =
        (tiles, strides(a.pitch(), transposed), strides(c.pitch(), transposed), c.rows(), depth);
    // SAFETY: as for `add`.
    unsafe { gpu.launch(&SYRK[usize::from(is_f32::<T>())], launch, args) }
}

pub(in crate::kernels) fn gemm<T: Scalar>(
    params: &Gemm,
    gpu: &mut Gpu<'_>,
    batch: &[(In<'_, T>, In<'_, T>, Out<'_, T>)],
) -> BodyResult {
    if hopper::multiply(gpu, (params, Part::Whole), batch.iter().map(|(a, b, c)| (a, b, c)))? {
        return Ok(());
    }
    let ((a, b, c), count) = (&batch[0], i32::try_from(batch.len())?);
    let ((rows, cols, lda), (_, _, ldb), (m, n, ldc)) = (sizes!(a), sizes!(b), sizes!(c));
    let tables = tables(gpu, batch, |(a, b, c)| [a.ptr() as u64, b.ptr() as u64, c.ptr() as u64])?;
    let Some([a, b, c]) =
        tables.filter(|_| !a.is_empty() && [params.a, params.b].into_iter().all(is_known_to_blas))
    else {
        return batch.iter().try_for_each(|task| gpu::gemm(params, gpu, task));
    };
    let (ta, tb, k) =
        (trans(params.a), trans(params.b), if params.a.transposed { rows } else { cols });
    let ([alpha, beta], (a, b, c)) =
        ([params.alpha, params.beta].map(Aligned::<T>::new), (a as _, b as _, c as _));
    cublas!(gpu, gemm_batched(ta, tb, m, n, k, &alpha.0, a, lda, b, ldb, &beta.0, c, ldc, count))
}

pub(in crate::kernels) fn trsm<T: Scalar>(
    params: &Trsm,
    gpu: &mut Gpu<'_>,
    batch: &[(In<'_, T>, Out<'_, T>)],
) -> BodyResult {
    let ((a, b), count) = (&batch[0], i32::try_from(batch.len())?);
    let ((_, _, lda), (m, n, ldb)) = (sizes!(a), sizes!(b));
    let Some([a, b]) = tables(gpu, batch, addresses)?.filter(|_| is_known_to_blas(params.form()))
    else {
        return batch.iter().try_for_each(|task| gpu::trsm(params, gpu, task));
    };
    let (side, stored, op, diagonal) = params.for_blas(params.form());
    let (alpha, a, b) = (Aligned::<T>::new(params.alpha), a as _, b as _);
    cublas!(gpu, trsm_batched(side, stored, op, diagonal, m, n, &alpha.0, a, lda, b, ldb, count))
}
