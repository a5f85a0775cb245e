//! `warpline._core`, the compiled half of the Python package.
//!
//! The half in `python/` has the public functions. It converts their arguments and picks a runtime.

#![cfg(feature = "python")]

mod capture;
mod dlpack;
mod dtype;
mod error;
mod fork;
mod linalg;
mod matrix;
mod memory;
mod runtime;
mod tasks;
mod tensor;
mod weights;

#[pyo3::pymodule]
mod _core {
    #[pymodule_export]
    use crate::capture::drop_kept;
    #[pymodule_export]
    use crate::linalg::{
        convert::{convert, widen},
        factor::{Factor, factor},
        host_factor::{apply_cholesky, examine, substitute},
        product::{check_exact_product, matmul},
        solve::{determinant, inverse, solve, solve_small},
        stack::{
            stack_cholesky, stack_eigh, stack_lstsq, stack_matmul, stack_qr, stack_slogdet,
            stack_solve, stack_svd,
        },
    };
    #[pymodule_export]
    use crate::runtime::{Runtime, cuda_libraries, gpus, prefer_wheels};
    #[pymodule_export]
    use crate::tasks::{
        body::in_body,
        function::submit_function,
        graph::TaskGraph,
        interpreter::{fail_at_exit, forget_bodies, stop_bodies},
        kernel::{KernelCode, KernelTask},
        loan::{adopt_array, borrow_array, copy_from_gpu, give_back},
        region::Region,
        runtime::TaskRuntime,
    };
    #[pymodule_export]
    use crate::tensor::{Tensor, empty};
    #[pymodule_export]
    use crate::weights::{model::Model, save::save, upload::upload};

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");

    #[pymodule_init]
    fn init(_module: &pyo3::Bound<'_, pyo3::types::PyModule>) -> pyo3::PyResult<()> {
        Ok(crate::fork::count_forks()?)
    }
}
