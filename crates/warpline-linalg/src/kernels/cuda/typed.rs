//! Kernels that exist for each element type.

use warpline::CudaKernel;

use crate::Scalar;
use crate::norms::is_f32;

/// For `f32`, `f64`, `c32` and `c64`.
pub(crate) struct Typed(pub [CudaKernel; 4]);

impl Typed {
    pub fn of<T: Scalar>(&self) -> &CudaKernel {
        &self.0[2 * usize::from(T::IS_COMPLEX) + usize::from(!is_f32::<T>())]
    }
}
