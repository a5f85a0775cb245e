//! The symbols that Warpline calls in each library.

use crate::Library;

pub(super) fn of(library: Library) -> impl Iterator<Item = &'static str> {
    let symbols = match library {
        Library::Driver => include_str!("driver.symbols"),
        Library::Nvrtc => {
            "nvrtcVersion nvrtcCreateProgram nvrtcDestroyProgram nvrtcCompileProgram
             nvrtcGetProgramLogSize nvrtcGetProgramLog nvrtcGetCUBINSize nvrtcGetCUBIN
             nvrtcGetNumSupportedArchs nvrtcGetSupportedArchs"
        }
        Library::Cublas => {
            "cublasCreate_v2 cublasDestroy_v2 cublasSetStream_v2 cublasSetWorkspace_v2 cublasSetMathMode
             cublasDsymm_v2 cublasGemmEx cublasSsyr2k_v2 cublasDsyr2k_v2 cublasCher2k_v2 cublasZher2k_v2
             cublasSgemmStridedBatched cublasDgemmStridedBatched cublasCgemmStridedBatched cublasZgemmStridedBatched
             cublasScopy_v2 cublasSgeam cublasSgemm_v2 cublasSgemmBatched cublasSgemv_v2 cublasSsyrk_v2
             cublasStrmm_v2 cublasStrmv_v2 cublasStrsm_v2 cublasStrsmBatched cublasStrsv_v2
             cublasDcopy_v2 cublasDgeam cublasDgemm_v2 cublasDgemmBatched cublasDgemv_v2 cublasDsyrk_v2
             cublasDtrmm_v2 cublasDtrmv_v2 cublasDtrsm_v2 cublasDtrsmBatched cublasDtrsv_v2
             cublasCcopy_v2 cublasCgeam cublasCgemm_v2 cublasCgemmBatched cublasCgemv_v2 cublasCherk_v2
             cublasCtrmm_v2 cublasCtrmv_v2 cublasCtrsm_v2 cublasCtrsmBatched cublasCtrsv_v2
             cublasZcopy_v2 cublasZgeam cublasZgemm_v2 cublasZgemmBatched cublasZgemv_v2 cublasZherk_v2
             cublasZtrmm_v2 cublasZtrmv_v2 cublasZtrsm_v2 cublasZtrsmBatched cublasZtrsv_v2"
        }
        Library::Cusolver => {
            "cusolverDnCreate cusolverDnDestroy cusolverDnSetStream
             cusolverDnSpotrf cusolverDnSpotrf_bufferSize cusolverDnSgetrf cusolverDnSgetrf_bufferSize
             cusolverDnDpotrf cusolverDnDpotrf_bufferSize cusolverDnDgetrf cusolverDnDgetrf_bufferSize
             cusolverDnCpotrf cusolverDnCpotrf_bufferSize cusolverDnCgetrf cusolverDnCgetrf_bufferSize
             cusolverDnZpotrf cusolverDnZpotrf_bufferSize cusolverDnZgetrf cusolverDnZgetrf_bufferSize"
        }
    };
    symbols.split_whitespace()
}
