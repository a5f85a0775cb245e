//! Tile operations on a GPU, by cuBLAS and cuSOLVER.
//!
//! Every call gets the pointers, sizes and pitches of the task's own views, whose shapes agree
//! because the matrices' do; and a stream hands out a handle only once its library is loaded.

use cudarc::cublas::sys::cublasDiagType_t::CUBLAS_DIAG_NON_UNIT;
use cudarc::cublas::sys::{
    self as blas, cublasDiagType_t as Diag, cublasFillMode_t as Fill, cublasHandle_t as Blas,
    cublasOperation_t as Trans, cublasSideMode_t as Side, cublasStatus_t as Status,
};
use cudarc::cusolver::sys::{
    self as solver, cublasFillMode_t as SolverFill, cusolverDnHandle_t as Solver,
    cusolverStatus_t as SolverStatus,
};
use warpline::device::{DeviceMut, DeviceRegionMut, DeviceRegionRef, Direction, Extent, Pitched};
use warpline::{BodyError, Gpu};

use super::Op;
use crate::Real;

type In<'a, T> = DeviceRegionRef<'a, T>;
type Out<'a, T> = DeviceRegionMut<'a, T>;
type Outcome = Result<(), BodyError>;

/// The libraries' functions for one element type.
#[allow(clippy::type_complexity, reason = "these are BLAS's signatures")]
pub struct Functions<T> {
    copy: unsafe fn(Blas, i32, *const T, i32, *mut T, i32) -> Status,
    geam: unsafe fn(
        Blas,
        Trans,
        Trans,
        i32,
        i32,
        *const T,
        *const T,
        i32,
        *const T,
        *const T,
        i32,
        *mut T,
        i32,
    ) -> Status,
    gemm: unsafe fn(
        Blas,
        Trans,
        Trans,
        i32,
        i32,
        i32,
        *const T,
        *const T,
        i32,
        *const T,
        i32,
        *const T,
        *mut T,
        i32,
    ) -> Status,
    gemv: unsafe fn(
        Blas,
        Trans,
        i32,
        i32,
        *const T,
        *const T,
        i32,
        *const T,
        i32,
        *const T,
        *mut T,
        i32,
    ) -> Status,
    syrk: unsafe fn(
        Blas,
        Fill,
        Trans,
        i32,
        i32,
        *const T,
        *const T,
        i32,
        *const T,
        *mut T,
        i32,
    ) -> Status,
    trsm: unsafe fn(
        Blas,
        Side,
        Fill,
        Trans,
        Diag,
        i32,
        i32,
        *const T,
        *const T,
        i32,
        *mut T,
        i32,
    ) -> Status,
    trsv: unsafe fn(Blas, Fill, Trans, Diag, i32, *const T, i32, *mut T, i32) -> Status,
    potrf_room: unsafe fn(Solver, SolverFill, i32, *mut T, i32, *mut i32) -> SolverStatus,
    potrf: unsafe fn(Solver, SolverFill, i32, *mut T, i32, *mut T, i32, *mut i32) -> SolverStatus,
}

pub trait GpuKernels: Sized {
    const GPU: Functions<Self>;
}

impl GpuKernels for f32 {
    const GPU: Functions<Self> = Functions {
        copy: blas::cublasScopy_v2,
        geam: blas::cublasSgeam,
        gemm: blas::cublasSgemm_v2,
        gemv: blas::cublasSgemv_v2,
        syrk: blas::cublasSsyrk_v2,
        trsm: blas::cublasStrsm_v2,
        trsv: blas::cublasStrsv_v2,
        potrf_room: solver::cusolverDnSpotrf_bufferSize,
        potrf: solver::cusolverDnSpotrf,
    };
}

impl GpuKernels for f64 {
    const GPU: Functions<Self> = Functions {
        copy: blas::cublasDcopy_v2,
        geam: blas::cublasDgeam,
        gemm: blas::cublasDgemm_v2,
        gemv: blas::cublasDgemv_v2,
        syrk: blas::cublasDsyrk_v2,
        trsm: blas::cublasDtrsm_v2,
        trsv: blas::cublasDtrsv_v2,
        potrf_room: solver::cusolverDnDpotrf_bufferSize,
        potrf: solver::cusolverDnDpotrf,
    };
}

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
        let call = |handle: *mut _| unsafe { (T::GPU.$function)(handle as Blas, $($arg),*) as u32 };
        Ok($gpu.stream().cublas(concat!("cuBLAS ", stringify!($function)), call)?)
    }};
}

fn trans(transposed: bool) -> Trans {
    if transposed { Trans::CUBLAS_OP_T } else { Trans::CUBLAS_OP_N }
}

fn fill(lower: bool) -> Fill {
    if lower { Fill::CUBLAS_FILL_MODE_LOWER } else { Fill::CUBLAS_FILL_MODE_UPPER }
}

pub(super) fn copy<T: Real>(gpu: &mut Gpu<'_>, (a, ta): Op<In<'_, T>>, b: Out<'_, T>) -> Outcome {
    let ((_, _, lda), (m, n, ldb), [one, zero]) =
        (sizes!(a), sizes!(b), [1.0, 0.0].map(T::from_f64));
    // With a factor of zero, the second term is not read.
    cublas!(
        gpu,
        geam(trans(ta), trans(false), m, n, &one, a.ptr(), lda, &zero, b.ptr(), ldb, b.ptr(), ldb)
    )
}

pub(super) fn place_columns<T>(
    gpu: &mut Gpu<'_>,
    strip: In<'_, T>,
    tile: Out<'_, T>,
    first: usize,
) -> Outcome {
    let at =
        |first: *const T, pitch| Pitched { address: first as u64, pitch: pitch * size_of::<T>() };
    let (from, to) =
        (at(strip.ptr(), strip.pitch()), at(tile.ptr(), tile.pitch()).offset(0, first));
    let extent = Extent { width: strip.rows() * size_of::<T>(), runs: strip.cols() };
    // SAFETY: see the top of the file.
    Ok(unsafe { gpu.stream().copy(Direction::Within, from, to, extent) }?)
}

pub(super) fn gemm<T: Real>(
    gpu: &mut Gpu<'_>,
    alpha: f64,
    (a, ta): Op<In<'_, T>>,
    (b, tb): Op<In<'_, T>>,
    beta: f64,
    c: Out<'_, T>,
) -> Outcome {
    let ((rows, cols, lda), (_, _, ldb), (m, n, ldc)) = (sizes!(a), sizes!(b), sizes!(c));
    let (k, [alpha, beta]) = (if ta { rows } else { cols }, [alpha, beta].map(T::from_f64));
    if n == 1 && k > 0 {
        let step = if tb { ldb } else { 1 };
        cublas!(
            gpu,
            gemv(trans(ta), rows, cols, &alpha, a.ptr(), lda, b.ptr(), step, &beta, c.ptr(), 1)
        )
    } else {
        cublas!(
            gpu,
            gemm(
                trans(ta),
                trans(tb),
                m,
                n,
                k,
                &alpha,
                a.ptr(),
                lda,
                b.ptr(),
                ldb,
                &beta,
                c.ptr(),
                ldc
            )
        )
    }
}

pub(super) fn syrk<T: Real>(
    gpu: &mut Gpu<'_>,
    (a, ta): Op<In<'_, T>>,
    (c, tc): Op<Out<'_, T>>,
) -> Outcome {
    let ((rows, cols, lda), (n, _, ldc)) = (sizes!(a), sizes!(c));
    let (k, [alpha, beta]) = (if ta { rows } else { cols }, [-1.0, 1.0].map(T::from_f64));
    cublas!(gpu, syrk(fill(!tc), trans(ta), n, k, &alpha, a.ptr(), lda, &beta, c.ptr(), ldc))
}

pub(super) fn trsm<T: Real>(
    gpu: &mut Gpu<'_>,
    lower: bool,
    alpha: f64,
    (a, ta): Op<In<'_, T>>,
    (b, tb): Op<Out<'_, T>>,
) -> Outcome {
    let ((_, _, lda), (m, n, ldb), stored) = (sizes!(a), sizes!(b), fill(lower != ta));
    if n == 1 && !tb && alpha == 1.0 {
        return cublas!(
            gpu,
            trsv(stored, trans(ta), CUBLAS_DIAG_NON_UNIT, m, a.ptr(), lda, b.ptr(), 1)
        );
    }
    // A·Xᵀ = Bᵀ is X·Aᵀ = B.
    let (side, alpha) =
        (if tb { Side::CUBLAS_SIDE_RIGHT } else { Side::CUBLAS_SIDE_LEFT }, T::from_f64(alpha));
    cublas!(
        gpu,
        trsm(
            side,
            stored,
            trans(ta != tb),
            CUBLAS_DIAG_NON_UNIT,
            m,
            n,
            &alpha,
            a.ptr(),
            lda,
            b.ptr(),
            ldb
        )
    )
}

pub(super) fn potrf<T: Real>(
    gpu: &mut Gpu<'_>,
    (a, ta): Op<Out<'_, T>>,
    diagonal: DeviceMut<'_, T>,
    failed: impl FnOnce(usize) -> BodyError + Send + 'static,
) -> Outcome {
    let ((n, _, lda), stream, mut room) = (sizes!(a), gpu.stream(), 0);
    let stored =
        if ta { SolverFill::CUBLAS_FILL_MODE_UPPER } else { SolverFill::CUBLAS_FILL_MODE_LOWER };
    // SAFETY: see the top of the file.
    stream.cusolver("cuSOLVER potrf_bufferSize", |handle| unsafe {
        (T::GPU.potrf_room)(handle.cast(), stored, n, a.ptr(), lda, &mut room) as u32
    })?;
    let workspace = gpu.workspace(usize::try_from(room)? * size_of::<T>())?.cast();
    let info = gpu.status(move |info| match info {
        1.. => failed(info as usize - 1),
        _ => format!("cuSOLVER refused argument {} of potrf", info.unsigned_abs()).into(),
    })?;
    // SAFETY: as above, and the workspace is as large as was asked for.
    stream.cusolver("cuSOLVER potrf", |handle| unsafe {
        (T::GPU.potrf)(handle.cast(), stored, n, a.ptr(), lda, workspace, room, info.ptr()) as u32
    })?;
    cublas!(gpu, copy(n, a.ptr(), lda + 1, diagonal.ptr(), 1))
}
