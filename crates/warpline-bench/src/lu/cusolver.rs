//! cuSOLVER's LU, in one call, of a matrix that is on the GPU already.

use std::ptr::null_mut;

use cudarc::cusolver::sys::{self, cublasOperation_t::CUBLAS_OP_N, cudaDataType as Type};
use warpline::device::{Device, DeviceSlice, Stream};
use warpline_linalg::{Dense, Scalar};

use crate::Result;
use crate::cusolver::{copy, diagonal};
use crate::measure::timed;

/// The baseline, with its workspace made beforehand.
pub struct ResidentGetrf<T> {
    n: usize,
    stream: Stream,
    original: DeviceSlice<T>,
    factor: DeviceSlice<T>,
    /// For the inverse: the identity, and the matrix that `getrs` overwrites.
    solved: Option<[DeviceSlice<T>; 2]>,
    pivots: DeviceSlice<i64>,
    workspace: DeviceSlice<u8>,
    host_workspace: Vec<u8>,
    info: DeviceSlice<i32>,
}

impl<T: Scalar> ResidentGetrf<T> {
    const TYPE: Type = if T::IS_COMPLEX { Type::CUDA_C_64F } else { Type::CUDA_R_64F };

    /// `T` has double precision.
    pub fn new(a: &Dense<T>, inverts: bool) -> Result<Self> {
        let (n, device) = (a.rows(), Device::cuda(0)?);
        let (stream, factor) = (device.stream()?, device.alloc::<T>(n * n)?);
        let upload = |values: &[T]| -> Result<_> {
            let mut slice = device.alloc(n * n)?;
            slice.upload(&stream, values)?;
            Ok(slice)
        };
        let identity =
            || Vec::from_iter((0..n * n).map(|at| T::from_f64(f64::from(at % (n + 1) == 0))));
        let solved =
            if inverts { Some([upload(&identity())?, device.alloc(n * n)?]) } else { None };
        let (original, side, mut on_device, mut on_host) = (upload(a.as_slice())?, n as i64, 0, 0);
        // SAFETY: the matrix has this type and size, and the two results are writable.
        stream.cusolver("getrf_bufferSize", |handle| unsafe {
            let a = factor.address() as _;
            sys::cusolverDnXgetrf_bufferSize(
                handle.cast(),
                null_mut(),
                side,
                side,
                Self::TYPE,
                a,
                side,
                Self::TYPE,
                &mut on_device,
                &mut on_host,
            ) as u32
        })?;
        let (pivots, workspace, info) =
            (device.alloc(n)?, device.alloc(on_device)?, device.alloc(1)?);
        Ok(Self {
            n,
            stream,
            original,
            factor,
            solved,
            pivots,
            workspace,
            host_workspace: vec![0; on_host],
            info,
        })
    }

    /// The logarithm of the determinant's magnitude, and the seconds that the calls took.
    pub fn run(&mut self) -> Result<(f64, f64)> {
        copy(&self.stream, &self.original, &mut self.factor)?;
        self.solved
            .iter_mut()
            .try_for_each(|[identity, solved]| copy(&self.stream, identity, solved))?;
        let (n, kind, host) = (self.n as i64, Self::TYPE, &mut self.host_workspace);
        let (a, pivots, info) =
            (self.factor.address() as _, self.pivots.address() as _, self.info.address() as _);
        let ((), seconds) = timed(|| {
            let (workspace, len) = (self.workspace.address() as _, self.workspace.len());
            // SAFETY: the sizes are those that the workspaces were made for.
            self.stream.cusolver("getrf", |handle| unsafe {
                sys::cusolverDnXgetrf(
                    handle.cast(),
                    null_mut(),
                    n,
                    n,
                    kind,
                    a,
                    n,
                    pivots,
                    kind,
                    workspace,
                    len,
                    host.as_mut_ptr().cast(),
                    host.len(),
                    info,
                ) as u32
            })?;
            if let Some([_, solved]) = &self.solved {
                // SAFETY: the right-hand sides are as large as the matrix.
                self.stream.cusolver("getrs", |handle| unsafe {
                    sys::cusolverDnXgetrs(
                        handle.cast(),
                        null_mut(),
                        CUBLAS_OP_N,
                        n,
                        n,
                        kind,
                        a,
                        n,
                        pivots,
                        kind,
                        solved.address() as _,
                        n,
                        info,
                    ) as u32
                })?;
            }
            Ok(self.stream.synchronize()?)
        })?;
        if self.info.download(&self.stream)? != [0] {
            return Err("cuSOLVER finds the matrix singular".into());
        }
        Ok((
            diagonal(&self.stream, &self.factor)?.iter().map(|pivot| pivot.magnitude().ln()).sum(),
            seconds,
        ))
    }
}
