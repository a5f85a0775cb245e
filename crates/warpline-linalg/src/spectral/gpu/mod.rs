//! The decompositions of a chunk of matrices on a GPU.
//!
//! cuSOLVER's `syevd` and `syevBatched` (12.0) report success with vectors that are far from
//! orthogonal if the squares of a column underflow during the reduction, as they do for a matrix of
//! ones. So eigenvalues are found by our own kernels, and cuSOLVER's SVDs are checked.

mod divide;
mod svd;
mod tridiagonal;

use warpline::{BodyError, Launch};

pub(super) use svd::{Method, svd};

use super::tolerance;
use crate::Scalar;
use crate::kernels::cuda::BodyResult;
use crate::stack::batch::OnGpu;
use crate::stack::copy::{Part, Survey};
use crate::stack::device::{DeviceStack, Queue, kernel, sources};
use tridiagonal::Reduction;

static SOURCES: [&str; 4] =
    sources!(include_str!("check.cuh"), include_str!("tridiagonal.cuh"), include_str!("merge.cuh"));

pub(super) fn eigh<T: Scalar>(
    queue: &mut Queue<'_, '_, T>,
    part: Part,
    chunk: &OnGpu,
    verdicts: u64,
) -> BodyResult {
    let all = Scaled::new(queue, (chunk.inputs[0], part))?;
    let reduction = Reduction::new(queue, all.a)?;
    let to = chunk.outputs.first();
    let vectors = divide::solve(queue, &reduction, all.values, to.is_some())?;
    if let Some(&to) = to {
        reduction.transform_back(queue, vectors, all.infos)?;
        queue.copy((vectors, Part::All), to, [0, 0])?;
    }
    all.finish(queue, chunk.reals[0], verdicts)
}

/// The matrices, each scaled to a size of about 1, in the task's workspace.
struct Scaled {
    a: DeviceStack,
    surveys: u64,
    /// The addresses for their values, and of their statuses.
    values: u64,
    infos: u64,
}

impl Scaled {
    fn new<T: Scalar>(
        queue: &mut Queue<'_, '_, T>,
        from: (DeviceStack, Part),
    ) -> Result<Self, BodyError> {
        let DeviceStack { count, rows, cols, .. } = from.0;
        let a = queue.reserve_stack(count, (rows, cols));
        let (surveys, infos) =
            (queue.reserve_zeros::<Survey>(count)?, queue.reserve_zeros::<i32>(count)?);
        queue.copy(from, a, [surveys, 0])?;
        queue.copy((a, Part::All), a, [0, surveys])?;
        Ok(Self { a, surveys, values: queue.reserve::<T::Real>(count * cols), infos })
    }

    fn warp_for_each(&self) -> Launch {
        Launch::new([self.a.count, 1, 1], [32, 1, 1])
    }

    /// Writes the values and the verdicts.
    fn finish<T: Scalar>(
        &self,
        queue: &mut Queue<'_, '_, T>,
        to: DeviceStack,
        verdicts: u64,
    ) -> BodyResult {
        let args = (self.values, to, self.surveys, self.infos, tolerance::<T>(), verdicts);
        // SAFETY: see the top of `stack/device.rs`.
        unsafe { queue.launch(kernel!("finish_spectrum" in SOURCES), self.warp_for_each(), args) }
    }
}

#[cfg(test)]
mod nvrtc {
    #[test]
    #[ignore = "needs NVRTC"]
    fn the_kernels_of_stacks_and_spectra_compile_with_nvrtc() {
        for (source, capability) in super::SOURCES.into_iter().zip([(7, 5), (9, 0)].repeat(2)) {
            let kernel = warpline::CudaKernel::from_source("copy", source);
            assert!(kernel.compile(capability).unwrap().starts_with(b"\x7fELF"));
        }
    }
}
