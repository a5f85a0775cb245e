//! Tile operations on a GPU, by cuBLAS and cuSOLVER.
//!
//! Every call gets the pointers, sizes and pitches of the task's own views, whose shapes agree
//! because the matrices' do; and a stream hands out a handle only once its library is loaded.

use cudarc::cublas::sys::cublasDiagType_t::CUBLAS_DIAG_NON_UNIT;
use cudarc::cublas::sys::{
    cublasFillMode_t as Fill, cublasMath_t as Math, cublasOperation_t as Trans,
    cublasSideMode_t as Side,
};
use cudarc::cusolver::sys::cublasFillMode_t as SolverFill;
use warpline::device::{DeviceMut, DeviceRegionMut, DeviceRegionRef, Direction, Extent, Pitched};
use warpline::{BodyError, Gpu};

use super::functions::GpuKernels;
use super::operation::{Add, Gemm, Op, Syrk, Trsm};
use crate::Real;

pub(super) type In<'a, T> = DeviceRegionRef<'a, T>;
pub(super) type Out<'a, T> = DeviceRegionMut<'a, T>;
pub(super) type BodyResult = Result<(), BodyError>;

/// A view's rows, columns and pitch, in the 32 bits that the libraries take.
macro_rules! sizes {
    ($view:expr) => {
        (i32::try_from($view.rows())?, i32::try_from($view.cols())?, i32::try_from($view.pitch())?)
    };
}

/// Calls a cuBLAS function on the task's stream.
macro_rules! cublas {
    ($gpu:expr, $function:ident($($arg:expr),*)) => {{
        // SAFETY: see the top of the file.
        let call = |handle: *mut std::ffi::c_void| unsafe { (T::GPU.$function)()(handle.cast(), $($arg),*) };
        Ok($gpu.stream().cublas(concat!("cuBLAS ", stringify!($function)), call)?)
    }};
}

pub(super) use {cublas, sizes};

pub(super) fn trans(transposed: bool) -> Trans {
    if transposed { Trans::CUBLAS_OP_T } else { Trans::CUBLAS_OP_N }
}

fn fill_mode(lower: bool) -> Fill {
    if lower { Fill::CUBLAS_FILL_MODE_LOWER } else { Fill::CUBLAS_FILL_MODE_UPPER }
}

impl Trsm {
    /// A·Xᵀ = Bᵀ is X·Aᵀ = B.
    pub(super) fn for_blas(&self) -> (Side, Fill, Trans) {
        let side = if self.tb { Side::CUBLAS_SIDE_RIGHT } else { Side::CUBLAS_SIDE_LEFT };
        (side, fill_mode(self.lower != self.ta), trans(self.ta != self.tb))
    }
}

pub(super) fn add<T: Real>(
    &Add { ta, accumulate }: &Add,
    gpu: &mut Gpu<'_>,
    (a, b): &(In<'_, T>, Out<'_, T>),
) -> BodyResult {
    let ((_, _, lda), (m, n, ldb), (a, b)) = (sizes!(a), sizes!(b), (a.ptr(), b.ptr()));
    let [one, beta] = [1.0, accumulate.into()].map(T::from_f64);
    cublas!(gpu, geam(trans(ta), trans(false), m, n, &one, a, lda, &beta, b, ldb, b, ldb))
}

pub(super) fn copy_columns<T>(
    gpu: &mut Gpu<'_>,
    strip: In<'_, T>,
    tile: Out<'_, T>,
    first: usize,
) -> BodyResult {
    let at =
        |first: *const T, pitch| Pitched { address: first as u64, pitch: pitch * size_of::<T>() };
    let (from, to) =
        (at(strip.ptr(), strip.pitch()), at(tile.ptr(), tile.pitch()).offset(0, first));
    let extent = Extent { width: strip.rows() * size_of::<T>(), runs: strip.cols() };
    // SAFETY: see the top of the file.
    Ok(unsafe { gpu.stream().copy(Direction::Within, from, to, extent) }?)
}

pub(super) fn gemm<T: Real>(
    &Gemm { alpha, ta, tb, beta, .. }: &Gemm,
    gpu: &mut Gpu<'_>,
    (a, b, c): &(In<'_, T>, In<'_, T>, Out<'_, T>),
) -> BodyResult {
    let ((rows, cols, lda), (_, _, ldb), (m, n, ldc)) = (sizes!(a), sizes!(b), sizes!(c));
    let (k, [alpha, beta]) = (if ta { rows } else { cols }, [alpha, beta].map(T::from_f64));
    let (a, b, c) = (a.ptr(), b.ptr(), c.ptr());
    if n == 1 && k > 0 {
        let step = if tb { ldb } else { 1 };
        cublas!(gpu, gemv(trans(ta), rows, cols, &alpha, a, lda, b, step, &beta, c, 1))
    } else {
        cublas!(gpu, gemm(trans(ta), trans(tb), m, n, k, &alpha, a, lda, b, ldb, &beta, c, ldc))
    }
}

/// Runs `body`, whose `f32` products may use TF32 if that is `allowed`. No later task's may.
pub(super) fn with_tf32(
    gpu: &mut Gpu<'_>,
    allowed: bool,
    body: impl FnOnce(&mut Gpu<'_>) -> BodyResult,
) -> BodyResult {
    if !allowed {
        return body(gpu);
    }
    let stream = gpu.stream();
    let set = |mode| {
        // SAFETY: see the top of the file.
        stream.cublas("cublasSetMathMode", |handle| unsafe {
            (f32::GPU.set_math)()(handle.cast(), mode)
        })
    };
    set(Math::CUBLAS_TF32_TENSOR_OP_MATH)?;
    let result = body(gpu);
    set(Math::CUBLAS_DEFAULT_MATH)?;
    result
}

pub(super) fn symm<T: Real>(
    gpu: &mut Gpu<'_>,
    (a, ta): Op<In<'_, T>>,
    b: In<'_, T>,
    c: Out<'_, T>,
) -> BodyResult {
    let ((_, _, lda), (_, _, ldb), (m, n, ldc)) = (sizes!(a), sizes!(b), sizes!(c));
    let (left, one, (a, b, c)) =
        (Side::CUBLAS_SIDE_LEFT, T::from_f64(1.0), (a.ptr(), b.ptr(), c.ptr()));
    cublas!(gpu, symm(left, fill_mode(!ta), m, n, &one, a, lda, b, ldb, &one, c, ldc))
}

pub(super) fn syrk<T: Real>(
    &Syrk { ta, tc }: &Syrk,
    gpu: &mut Gpu<'_>,
    (a, c): &(In<'_, T>, Out<'_, T>),
) -> BodyResult {
    let ((rows, cols, lda), (n, _, ldc)) = (sizes!(a), sizes!(c));
    let (k, [alpha, beta]) = (if ta { rows } else { cols }, [-1.0, 1.0].map(T::from_f64));
    cublas!(gpu, syrk(fill_mode(!tc), trans(ta), n, k, &alpha, a.ptr(), lda, &beta, c.ptr(), ldc))
}

pub(super) fn trsm<T: Real>(
    params: &Trsm,
    gpu: &mut Gpu<'_>,
    (a, b): &(In<'_, T>, Out<'_, T>),
) -> BodyResult {
    let ((_, _, lda), (m, n, ldb), (a, b)) = (sizes!(a), sizes!(b), (a.ptr(), b.ptr()));
    let ((side, stored, op), alpha) = (params.for_blas(), T::from_f64(params.alpha));
    if n == 1 && !params.tb && params.alpha == 1.0 {
        cublas!(gpu, trsv(stored, op, CUBLAS_DIAG_NON_UNIT, m, a, lda, b, 1))
    } else {
        cublas!(gpu, trsm(side, stored, op, CUBLAS_DIAG_NON_UNIT, m, n, &alpha, a, lda, b, ldb))
    }
}

pub(super) fn trmv<T: Real>(
    gpu: &mut Gpu<'_>,
    lower: bool,
    (a, ta): Op<In<'_, T>>,
    x: Out<'_, T>,
) -> BodyResult {
    let ((n, _, lda), stored) = (sizes!(a), fill_mode(lower != ta));
    cublas!(gpu, trmv(stored, trans(ta), CUBLAS_DIAG_NON_UNIT, n, a.ptr(), lda, x.ptr(), 1))
}

pub(super) fn diagonal<T: Real>(
    gpu: &mut Gpu<'_>,
    a: In<'_, T>,
    diagonal: DeviceMut<'_, T>,
) -> BodyResult {
    let (n, _, lda) = sizes!(a);
    cublas!(gpu, copy(n, a.ptr(), lda + 1, diagonal.ptr(), 1))
}

pub(super) fn potrf<T: Real>(
    gpu: &mut Gpu<'_>,
    (a, ta): Op<Out<'_, T>>,
    diagonal: DeviceMut<'_, T>,
    failed: impl Fn(usize) -> BodyError + Send + Sync + 'static,
) -> BodyResult {
    let ((n, _, lda), stream, mut workspace_len) = (sizes!(a), gpu.stream(), 0);
    let stored =
        if ta { SolverFill::CUBLAS_FILL_MODE_UPPER } else { SolverFill::CUBLAS_FILL_MODE_LOWER };
    // SAFETY: see the top of the file.
    stream.cusolver("cuSOLVER potrf_bufferSize", |handle| unsafe {
        (T::GPU.potrf_buffer_size)()(handle.cast(), stored, n, a.ptr(), lda, &mut workspace_len)
    })?;
    let workspace = gpu.workspace(usize::try_from(workspace_len)? * size_of::<T>())?.cast();
    let info = gpu.status(move |info| match info {
        1.. => failed(info as usize - 1),
        _ => format!("cuSOLVER refused argument {} of potrf", info.unsigned_abs()).into(),
    })?;
    // SAFETY: as above, and the workspace is as large as was asked for.
    stream.cusolver("cuSOLVER potrf", |handle| unsafe {
        (T::GPU.potrf)()(
            handle.cast(),
            stored,
            n,
            a.ptr(),
            lda,
            workspace,
            workspace_len,
            info.ptr(),
        )
    })?;
    cublas!(gpu, copy(n, a.ptr(), lda + 1, diagonal.ptr(), 1))
}
