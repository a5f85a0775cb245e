//! What a GPU calls for each element type: cuBLAS, cuSOLVER, and the kernels of `batch.cu`.

use std::sync::LazyLock;

use cudarc::cublas::sys::{
    cublasDiagType_t as Diag, cublasFillMode_t as Fill, cublasHandle_t as Blas,
    cublasMath_t as Math, cublasOperation_t as Trans, cublasSideMode_t as Side,
};
use cudarc::cusolver::sys::{cublasFillMode_t as SolverFill, cusolverDnHandle_t as Solver};
use warpline::CudaKernel;
use warpline::device::Library;

/// A library's function is looked up by its first call, which may come only once that is loaded.
/// `A` points to what is read, and `C` to what is written.
#[rustfmt::skip]
#[allow(clippy::type_complexity, reason = "these are BLAS's signatures")]
pub struct Functions<T, A = *const T, C = *mut T> {
    pub(super) copy: fn() -> unsafe extern "C" fn(Blas, i32, A, i32, C, i32) -> u32,
    pub(super) geam: fn() -> unsafe extern "C" fn(Blas, Trans, Trans, i32, i32, A, A, i32, A, A, i32, C, i32) -> u32,
    pub(super) gemm: fn() -> unsafe extern "C" fn(Blas, Trans, Trans, i32, i32, i32, A, A, i32, A, i32, A, C, i32) -> u32,
    pub(super) gemm_batched: fn() -> unsafe extern "C" fn(Blas, Trans, Trans, i32, i32, i32, A, *const A, i32, *const A, i32, A, *const C, i32, i32) -> u32,
    pub(super) gemv: fn() -> unsafe extern "C" fn(Blas, Trans, i32, i32, A, A, i32, A, i32, A, C, i32) -> u32,
    pub(super) set_math: fn() -> unsafe extern "C" fn(Blas, Math) -> u32,
    pub(super) symm: fn() -> unsafe extern "C" fn(Blas, Side, Fill, i32, i32, A, A, i32, A, i32, A, C, i32) -> u32,
    pub(super) syrk: fn() -> unsafe extern "C" fn(Blas, Fill, Trans, i32, i32, A, A, i32, A, C, i32) -> u32,
    pub(super) trmv: fn() -> unsafe extern "C" fn(Blas, Fill, Trans, Diag, i32, A, i32, C, i32) -> u32,
    pub(super) trsm: fn() -> unsafe extern "C" fn(Blas, Side, Fill, Trans, Diag, i32, i32, A, A, i32, C, i32) -> u32,
    pub(super) trsm_batched: fn() -> unsafe extern "C" fn(Blas, Side, Fill, Trans, Diag, i32, i32, A, *const A, i32, *const C, i32, i32) -> u32,
    pub(super) trsv: fn() -> unsafe extern "C" fn(Blas, Fill, Trans, Diag, i32, A, i32, C, i32) -> u32,
    pub(super) potrf_buffer_size: fn() -> unsafe extern "C" fn(Solver, SolverFill, i32, *mut T, i32, *mut i32) -> u32,
    pub(super) potrf: fn() -> unsafe extern "C" fn(Solver, SolverFill, i32, C, i32, C, i32, *mut i32) -> u32,
    pub(super) add_batched: &'static CudaKernel,
    pub(super) syrk_batched: &'static CudaKernel,
}

#[doc(hidden)]
pub trait GpuKernels: Sized + 'static {
    const GPU: Functions<Self>;
}

macro_rules! function {
    ($library:ident, $name:literal) => {
        || {
            static ADDRESS: LazyLock<usize> = LazyLock::new(|| {
                Library::$library.function($name).expect("loading it probes for this") as usize
            });
            // SAFETY: each field has the signature of the library's header.
            unsafe { std::mem::transmute_copy(&(*ADDRESS as *const ())) }
        }
    };
}

macro_rules! custom_kernel {
    ($name:literal) => {{
        static KERNEL: CudaKernel = CudaKernel::from_source($name, include_str!("batch.cu"));
        &KERNEL
    }};
}

impl GpuKernels for f32 {
    const GPU: Functions<Self> = Functions {
        copy: function!(Cublas, "cublasScopy_v2"),
        geam: function!(Cublas, "cublasSgeam"),
        gemm: function!(Cublas, "cublasSgemm_v2"),
        gemm_batched: function!(Cublas, "cublasSgemmBatched"),
        gemv: function!(Cublas, "cublasSgemv_v2"),
        set_math: function!(Cublas, "cublasSetMathMode"),
        symm: function!(Cublas, "cublasSsymm_v2"),
        syrk: function!(Cublas, "cublasSsyrk_v2"),
        trmv: function!(Cublas, "cublasStrmv_v2"),
        trsm: function!(Cublas, "cublasStrsm_v2"),
        trsm_batched: function!(Cublas, "cublasStrsmBatched"),
        trsv: function!(Cublas, "cublasStrsv_v2"),
        potrf_buffer_size: function!(Cusolver, "cusolverDnSpotrf_bufferSize"),
        potrf: function!(Cusolver, "cusolverDnSpotrf"),
        add_batched: custom_kernel!("add_batched_f32"),
        syrk_batched: custom_kernel!("syrk_batched_f32"),
    };
}

impl GpuKernels for f64 {
    const GPU: Functions<Self> = Functions {
        copy: function!(Cublas, "cublasDcopy_v2"),
        geam: function!(Cublas, "cublasDgeam"),
        gemm: function!(Cublas, "cublasDgemm_v2"),
        gemm_batched: function!(Cublas, "cublasDgemmBatched"),
        gemv: function!(Cublas, "cublasDgemv_v2"),
        set_math: function!(Cublas, "cublasSetMathMode"),
        symm: function!(Cublas, "cublasDsymm_v2"),
        syrk: function!(Cublas, "cublasDsyrk_v2"),
        trmv: function!(Cublas, "cublasDtrmv_v2"),
        trsm: function!(Cublas, "cublasDtrsm_v2"),
        trsm_batched: function!(Cublas, "cublasDtrsmBatched"),
        trsv: function!(Cublas, "cublasDtrsv_v2"),
        potrf_buffer_size: function!(Cusolver, "cusolverDnDpotrf_bufferSize"),
        potrf: function!(Cusolver, "cusolverDnDpotrf"),
        add_batched: custom_kernel!("add_batched_f64"),
        syrk_batched: custom_kernel!("syrk_batched_f64"),
    };
}
