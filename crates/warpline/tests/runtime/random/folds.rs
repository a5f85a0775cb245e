//! The reductions of random programs.

use warpline::device::{DeviceRegionMut, DeviceRegionRef};
use warpline::{BodyError, CudaKernel, Gpu, Reduction};

static MULTIPLY: CudaKernel = CudaKernel::from_source("multiply", include_str!("step.cu"));

/// Its bytes all differ, so that a buffer filled bytewise shows.
const BIAS: u32 = 0x1234_5678;

/// In the order that `step.cu` numbers them.
#[derive(Clone, Copy, PartialEq)]
pub enum Fold {
    Sum,
    Min,
    Max,
    /// A user's, which a GPU can combine.
    Product,
    /// A user's, which only the host can combine.
    BiasedSum,
}

impl Fold {
    pub const ALL: [Self; 5] = [Self::Sum, Self::Min, Self::Max, Self::Product, Self::BiasedSum];

    pub fn reduction(self) -> Reduction<u32> {
        match self {
            Self::Sum => Reduction::sum(),
            Self::Min => Reduction::min(),
            Self::Max => Reduction::max(),
            Self::Product => Reduction::<u32>::new(1, multiply).gpu(multiply_on_gpu),
            Self::BiasedSum => Reduction::new(BIAS, add_with_bias),
        }
    }

    pub fn contribute(self, into: u32, value: u32) -> u32 {
        match self {
            Self::Sum => into.wrapping_add(value),
            Self::Min => into.min(value),
            Self::Max => into.max(value),
            // Even factors would soon leave only zeros.
            Self::Product => into.wrapping_mul(value | 1),
            Self::BiasedSum => into.wrapping_add(value).wrapping_sub(BIAS),
        }
    }
}

fn add_with_bias(into: &mut [u32], from: &[u32]) {
    for (into, &from) in into.iter_mut().zip(from) {
        *into = Fold::BiasedSum.contribute(*into, from);
    }
}

fn multiply(into: &mut [u32], from: &[u32]) {
    into.iter_mut().zip(from).for_each(|(into, &from)| *into = into.wrapping_mul(from));
}

fn multiply_on_gpu(
    gpu: &mut Gpu<'_>,
    into: DeviceRegionMut<'_, u32>,
    from: DeviceRegionRef<'_, u32>,
) -> Result<(), BodyError> {
    let (rows, count) = (into.rows(), into.rows() * into.cols());
    let args = (&into, into.pitch(), from, from.pitch(), rows, count);
    // SAFETY: both regions have this size, and the kernel keeps within it.
    unsafe { gpu.launch(&MULTIPLY, count, args) }
}
