//! cuSOLVER's factorisation, in one call, of a matrix that is on the GPU already.

use bytemuck::Pod;
use cudarc::cusolver::sys::{self, cublasFillMode_t::CUBLAS_FILL_MODE_LOWER};
use warpline::device::{Device, DeviceSlice, Direction, Extent, Pitched, Stream};
use warpline_linalg::Dense;

use crate::Result;
use crate::measure::timed;

/// The baseline, with its workspace made beforehand.
pub struct ResidentPotrf {
    n: usize,
    stream: Stream,
    original: DeviceSlice<f64>,
    factor: DeviceSlice<f64>,

    workspace: DeviceSlice<f64>,
    info: DeviceSlice<i32>,
}

impl ResidentPotrf {
    pub fn new(a: &Dense<f64>) -> Result<Self> {
        let (n, device) = (a.rows(), Device::cuda(0)?);
        let (stream, mut original, factor) =
            (device.stream()?, device.alloc(n * n)?, device.alloc(n * n)?);
        original.upload(&stream, a.as_slice())?;
        let (side, mut workspace_len) = (i32::try_from(n)?, 0);
        // SAFETY: the matrix has this size, and `workspace_len` is writable.
        stream.cusolver("potrf_bufferSize", |handle| unsafe {
            sys::cusolverDnDpotrf_bufferSize(
                handle.cast(),
                CUBLAS_FILL_MODE_LOWER,
                side,
                factor.address() as _,
                side,
                &mut workspace_len,
            ) as u32
        })?;
        let (workspace, info) = (device.alloc(usize::try_from(workspace_len)?)?, device.alloc(1)?);
        Ok(Self { n, stream, original, factor, workspace, info })
    }

    /// The log-determinant, and the seconds that the factorisation took.
    pub fn factor(&mut self) -> Result<(f64, f64)> {
        let n = self.n;
        copy(&self.stream, &self.original, &mut self.factor)?;
        let ((), seconds) = timed(|| {
            let (side, workspace_len) = (n as i32, self.workspace.len() as i32);
            let (a, workspace, info) =
                (self.factor.address(), self.workspace.address(), self.info.address());
            // SAFETY: the sizes are those that the workspace was made for.
            self.stream.cusolver("potrf", |handle| unsafe {
                sys::cusolverDnDpotrf(
                    handle.cast(),
                    CUBLAS_FILL_MODE_LOWER,
                    side,
                    a as _,
                    side,
                    workspace as _,
                    workspace_len,
                    info as _,
                ) as u32
            })?;
            Ok(self.stream.synchronize()?)
        })?;
        if self.info.download(&self.stream)? != [0] {
            return Err("cuSOLVER finds the matrix not positive definite".into());
        }

        Ok((
            diagonal(&self.stream, &self.factor)?.iter().map(|pivot| 2.0 * pivot.ln()).sum(),
            seconds,
        ))
    }
}

/// Copies a slice to another of its length, and waits for that.
pub fn copy<T: Pod>(stream: &Stream, from: &DeviceSlice<T>, to: &mut DeviceSlice<T>) -> Result<()> {
    assert_eq!(from.len(), to.len());
    let whole = Extent { width: from.len() * size_of::<T>(), runs: 1 };
    // SAFETY: both slices have this size, and outlive the wait.
    unsafe {
        stream.copy(
            Direction::Within,
            whole.packed_at(from.address()),
            whole.packed_at(to.address()),
            whole,
        )
    }?;
    Ok(stream.synchronize()?)
}

/// The diagonal of a square matrix.
pub fn diagonal<T: Pod>(stream: &Stream, matrix: &DeviceSlice<T>) -> Result<Vec<T>> {
    let (n, word) = (matrix.len().isqrt(), size_of::<T>());
    let (diagonal, pivots) = (stream.device().alloc::<T>(n)?, Extent { width: word, runs: n });
    let from = Pitched { address: matrix.address(), pitch: (n + 1) * word };
    // SAFETY: the matrix's diagonal, and a slice of as many elements. The download waits for it.
    unsafe { stream.copy(Direction::Within, from, pivots.packed_at(diagonal.address()), pivots) }?;
    Ok(diagonal.download(stream)?)
}
