//! The launches of a stream: kernels, and calls into cuBLAS and cuSOLVER.

use std::ffi::c_void;

use super::Stream;
use crate::kernel::{Function, KernelLaunch};
use crate::{CudaKernel, KernelArgs, Launch, Result};

impl Stream {
    /// Queues a kernel. The number and the sizes of `args` are checked against its parameters, and
    /// the views among them against the stream's device. A simulated device refuses a kernel that
    /// it has not been told to [emulate](crate::Sim::emulate).
    ///
    /// # Safety
    ///
    /// The kernel is valid code that takes arguments of these types and stays within them, and
    /// the memory behind them is neither freed nor raced on until it has run.
    pub unsafe fn launch(
        &self,
        kernel: &CudaKernel,
        shape: impl Into<Launch>,
        args: impl KernelArgs,
    ) -> Result<()> {
        let shape = shape.into();
        args.with(|args| {
            let mut owners = args.iter().filter_map(|arg| arg.device);
            owners.try_for_each(|owner| self.device.check_owns(owner))?;
            if shape.grid.contains(&0) {
                return Ok(());
            }
            // SAFETY: the caller's promise.
            unsafe { self.queue(KernelLaunch { function: Function::Cuda(kernel), shape, args }) }
        })
    }

    /// Queues `kernel` on a simulated device, whose addresses are host addresses. If the device
    /// dies first, `kernel` is dropped before any call reports that. It runs once, unless it is
    /// captured: then the graph owns it, and runs it in each launch.
    pub fn simulate(&self, kernel: impl FnMut() + Send + 'static) -> Result<()> {
        let (function, shape) = (Function::Host(Box::new(kernel)), Launch::new([1; 3], [1; 3]));
        // SAFETY: the code is safe, and owns what it uses.
        unsafe { self.queue(KernelLaunch { function, shape, args: &[] }) }
    }

    /// # Safety
    ///
    /// As for [`launch`](Self::launch).
    #[inline]
    unsafe fn queue(&self, launch: KernelLaunch<'_>) -> Result<()> {
        // SAFETY: `self` keeps the handle alive, and the rest is the caller's promise.
        unsafe { self.device.backend().launch(self.raw, launch) }?;
        self.count_launch(1);
        Ok(())
    }

    /// Calls `call` with this stream's `cublasHandle_t`, and turns the `cublasStatus_t` that it
    /// returns into a result. Counts as one launch.
    pub fn cublas(&self, name: &'static str, call: impl FnOnce(*mut c_void) -> u32) -> Result<()> {
        let _current = self.device.require_cuda("cuBLAS")?.enter()?;
        self.handles.cublas(&self.device, self.raw, name, call)?;
        self.count_launch(1);
        Ok(())
    }

    /// The same as [`cublas`](Self::cublas), with a `cusolverDnHandle_t`.
    pub fn cusolver(
        &self,
        name: &'static str,
        call: impl FnOnce(*mut c_void) -> u32,
    ) -> Result<()> {
        let _current = self.device.require_cuda("cuSOLVER")?.enter()?;
        self.handles.cusolver(&self.device, self.raw, name, call)?;
        self.count_launch(1);
        Ok(())
    }
}
