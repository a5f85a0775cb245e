//! What a GPU calls for each element type: cuBLAS and cuSOLVER.

use cudarc::cublas::sys::{
    cublasDiagType_t as Diag, cublasFillMode_t as Fill, cublasHandle_t as Blas,
    cublasOperation_t as Trans, cublasSideMode_t as Side,
};
use cudarc::cusolver::sys::{cublasFillMode_t as SolverFill, cusolverDnHandle_t as Solver};

use crate::{c32, c64};

/// A library's function is looked up by its first call, which may come only once that is loaded.
/// `A` points to what is read, and `C` to what is written.
#[rustfmt::skip]
#[allow(clippy::type_complexity, reason = "these are BLAS's signatures")]
pub struct Functions<T, A = *const T, C = *mut T> {
    pub(super) copy: fn() -> unsafe extern "C" fn(Blas, i32, A, i32, C, i32) -> u32,
    pub(super) geam: fn() -> unsafe extern "C" fn(Blas, Trans, Trans, i32, i32, A, A, i32, A, A, i32, C, i32) -> u32,
    pub(super) gemm: fn() -> unsafe extern "C" fn(Blas, Trans, Trans, i32, i32, i32, A, A, i32, A, i32, A, C, i32) -> u32,
    pub(super) gemm_batched: fn() -> unsafe extern "C" fn(Blas, Trans, Trans, i32, i32, i32, A, *const A, i32, *const A, i32, A, *const C, i32, i32) -> u32,
    pub(super) gemm_strided: fn() -> unsafe extern "C" fn(Blas, Trans, Trans, i32, i32, i32, A, A, i32, i64, A, i32, i64, A, C, i32, i64, i32) -> u32,
    pub(super) gemv: fn() -> unsafe extern "C" fn(Blas, Trans, i32, i32, A, A, i32, A, i32, A, C, i32) -> u32,
    /// For a real type, `syrk`. Its two factors are real.
    pub(super) herk: fn() -> unsafe extern "C" fn(Blas, Fill, Trans, i32, i32, A, A, i32, A, C, i32) -> u32,
    /// The same for `syr2k`, of which only the second factor is real.
    pub(super) her2k: fn() -> unsafe extern "C" fn(Blas, Fill, Trans, i32, i32, A, A, i32, A, i32, A, C, i32) -> u32,
    pub(super) trmm: fn() -> unsafe extern "C" fn(Blas, Side, Fill, Trans, Diag, i32, i32, A, A, i32, A, i32, C, i32) -> u32,
    pub(super) trmv: fn() -> unsafe extern "C" fn(Blas, Fill, Trans, Diag, i32, A, i32, C, i32) -> u32,
    pub(super) trsm: fn() -> unsafe extern "C" fn(Blas, Side, Fill, Trans, Diag, i32, i32, A, A, i32, C, i32) -> u32,
    pub(super) trsm_batched: fn() -> unsafe extern "C" fn(Blas, Side, Fill, Trans, Diag, i32, i32, A, *const A, i32, *const C, i32, i32) -> u32,
    pub(super) trsv: fn() -> unsafe extern "C" fn(Blas, Fill, Trans, Diag, i32, A, i32, C, i32) -> u32,
    pub(super) potrf_buffer_size: fn() -> unsafe extern "C" fn(Solver, SolverFill, i32, *mut T, i32, *mut i32) -> u32,
    pub(super) potrf: fn() -> unsafe extern "C" fn(Solver, SolverFill, i32, C, i32, C, i32, *mut i32) -> u32,
    pub(super) getrf_buffer_size: fn() -> unsafe extern "C" fn(Solver, i32, i32, C, i32, *mut i32) -> u32,
    pub(super) getrf: fn() -> unsafe extern "C" fn(Solver, i32, i32, C, i32, C, *mut i32, *mut i32) -> u32,
}

#[doc(hidden)]
pub trait CudaKernels: Sized + 'static {
    const GPU: Functions<Self>;
}

/// A library's function, whose name is these literals joined.
macro_rules! function {
    ($library:ident, $($name:literal),+) => {
        || {
            static ADDRESS: std::sync::LazyLock<usize> = std::sync::LazyLock::new(|| {
                let function = warpline::device::Library::$library.function(concat!($($name),+));
                function.expect("loading it probes for this") as usize
            });
            // SAFETY: each use has the signature of the library's header.
            unsafe { std::mem::transmute_copy(&(*ADDRESS as *const ())) }
        }
    };
}

pub(crate) use function;

macro_rules! functions {
    ($($scalar:ty: $letter:literal $her:literal),*) => {$(
        impl CudaKernels for $scalar {
            const GPU: Functions<Self> = Functions {
                copy: function!(Cublas, "cublas", $letter, "copy_v2"),
                geam: function!(Cublas, "cublas", $letter, "geam"),
                gemm: function!(Cublas, "cublas", $letter, "gemm_v2"),
                gemm_batched: function!(Cublas, "cublas", $letter, "gemmBatched"),
                gemm_strided: function!(Cublas, "cublas", $letter, "gemmStridedBatched"),
                gemv: function!(Cublas, "cublas", $letter, "gemv_v2"),
                herk: function!(Cublas, "cublas", $letter, $her, "k_v2"),
                her2k: function!(Cublas, "cublas", $letter, $her, "2k_v2"),
                trmm: function!(Cublas, "cublas", $letter, "trmm_v2"),
                trmv: function!(Cublas, "cublas", $letter, "trmv_v2"),
                trsm: function!(Cublas, "cublas", $letter, "trsm_v2"),
                trsm_batched: function!(Cublas, "cublas", $letter, "trsmBatched"),
                trsv: function!(Cublas, "cublas", $letter, "trsv_v2"),
                potrf_buffer_size: function!(Cusolver, "cusolverDn", $letter, "potrf_bufferSize"),
                potrf: function!(Cusolver, "cusolverDn", $letter, "potrf"),
                getrf_buffer_size: function!(Cusolver, "cusolverDn", $letter, "getrf_bufferSize"),
                getrf: function!(Cusolver, "cusolverDn", $letter, "getrf"),
            };
        }
    )*};
}

functions!(f32: "S" "syr", f64: "D" "syr", c32: "C" "her", c64: "Z" "her");
