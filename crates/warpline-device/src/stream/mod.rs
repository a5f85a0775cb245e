//! Streams.

mod copy;
mod handles;

use std::ffi::c_void;
use std::fmt;
use std::sync::Arc;

use handles::Handles;

use crate::backend::{AnyBackend, RawStream};
use crate::kernel::{Function, KernelLaunch};
use crate::stats::Counters;
use crate::{CudaKernel, Device, DeviceError, Event, KernelArgs, Launch, Result};

/// A queue of work that a device runs in order. Dropping it waits for that work.
///
/// An error from [`is_done`](Self::is_done) or [`synchronize`](Self::synchronize) means that the
/// device is dead, and that nothing queued on it will touch memory again. The exception is a stream
/// whose work is being captured as a graph: there the error breaks only that capture.
pub struct Stream {
    device: Device,
    raw: RawStream,
    owned: bool,
    handles: Handles,
    /// In a capture, calls are counted here: the device runs nothing yet.
    captured: Option<Arc<Counters>>,
}

impl Device {
    /// A new stream, which is not ordered with CUDA's default stream.
    pub fn stream(&self) -> Result<Stream> {
        self.new_stream(false)
    }

    /// A new stream whose kernels get free multiprocessors before those of ordinary streams.
    pub fn urgent_stream(&self) -> Result<Stream> {
        self.new_stream(true)
    }

    fn new_stream(&self, urgent: bool) -> Result<Stream> {
        let raw = self.backend().create_stream(urgent)?;
        self.counters().streams_created.add(1);
        Ok(Stream::new(self, raw, true))
    }

    /// A `CUstream` or `cudaStream_t` that other code owns. Null is the default stream.
    ///
    /// # Safety
    ///
    /// `raw` is a stream of this device's context, and outlives the result.
    pub unsafe fn borrow_stream(&self, raw: *mut c_void) -> Result<Stream> {
        self.need_cuda("a CUDA stream")?;
        Ok(Stream::new(self, RawStream(raw as usize), false))
    }
}

impl Stream {
    fn new(device: &Device, raw: RawStream, owned: bool) -> Self {
        Self { device: device.clone(), raw, owned, handles: Handles::default(), captured: None }
    }

    pub(crate) fn for_capture(mut self, captured: Arc<Counters>) -> Self {
        self.captured = Some(captured);
        self
    }

    pub(crate) fn handle(&self) -> RawStream {
        self.raw
    }

    #[inline]
    fn counters(&self) -> &Counters {
        self.captured.as_deref().unwrap_or(self.device.counters())
    }

    /// An event would draw other streams into the capture, where their queries fail.
    #[inline]
    pub(crate) fn refuse_in_capture(&self, what: &'static str) -> Result<()> {
        match self.captured {
            None => Ok(()),
            Some(_) => Err(DeviceError::Unsupported { device: self.device.id(), what }),
        }
    }

    /// The device that runs the stream.
    #[inline]
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// The `CUstream` of a GPU's stream.
    pub fn raw(&self) -> *mut c_void {
        self.raw.0 as _
    }

    /// Whether all that was queued has run.
    pub fn is_done(&self) -> Result<bool> {
        // SAFETY: `self` keeps the handle alive.
        unsafe { self.device.backend().stream_is_done(self.raw) }
    }

    /// Blocks until all that was queued has run.
    pub fn synchronize(&self) -> Result<()> {
        // SAFETY: `self` keeps the handle alive.
        unsafe { self.device.backend().synchronize(self.raw) }
    }

    /// Makes `event` stand for all that is queued so far.
    pub fn record(&self, event: &Event) -> Result<()> {
        self.device.check_owns(event.device.id())?;
        self.refuse_in_capture("an event inside a capture")?;
        self.counters().events_recorded.add(1);
        // SAFETY: both handles are alive and this device's.
        unsafe { self.device.backend().record(self.raw, event.raw) }
    }

    /// Holds later work back until what `event` stands for now has run. The event may be recorded
    /// again or dropped right away.
    pub fn wait(&self, event: &Event) -> Result<()> {
        self.device.check_owns(event.device.id())?;
        self.refuse_in_capture("an event inside a capture")?;
        self.counters().stream_waits.add(1);
        // SAFETY: both handles are alive and this device's.
        unsafe { self.device.backend().wait(self.raw, event.raw) }
    }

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

    /// Every kernel reaches its back end through here.
    ///
    /// # Safety
    ///
    /// As for [`launch`](Self::launch).
    #[inline]
    unsafe fn queue(&self, launch: KernelLaunch<'_>) -> Result<()> {
        // SAFETY: `self` keeps the handle alive, and the rest is the caller's promise.
        unsafe { self.device.backend().launch(self.raw, launch) }?;
        self.counters().launches.add(1);
        Ok(())
    }

    /// Calls `call` with this stream's `cublasHandle_t`, and turns the `cublasStatus_t` that it
    /// returns into a result. Counts as one launch.
    pub fn cublas(&self, name: &'static str, call: impl FnOnce(*mut c_void) -> u32) -> Result<()> {
        let _current = self.device.need_cuda("cuBLAS")?.enter()?;
        self.handles.cublas(&self.device, self.raw, name, call)?;
        self.counters().launches.add(1);
        Ok(())
    }

    /// The same as [`cublas`](Self::cublas), with a `cusolverDnHandle_t`.
    pub fn cusolver(
        &self,
        name: &'static str,
        call: impl FnOnce(*mut c_void) -> u32,
    ) -> Result<()> {
        let _current = self.device.need_cuda("cuSOLVER")?.enter()?;
        self.handles.cusolver(&self.device, self.raw, name, call)?;
        self.counters().launches.add(1);
        Ok(())
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        let has_handles = self.handles.any();
        if self.owned || has_handles {
            // A dead device has no work left to wait for.
            let _ = self.synchronize();
        }
        let (handles, device) = (std::mem::take(&mut self.handles), self.device.clone());
        let owned = self.owned.then_some(self.raw);
        let destroy = move || {
            drop(handles);
            if let Some(raw) = owned {
                // SAFETY: the stream is ours, and idle.
                unsafe { device.backend().destroy_stream(raw) };
            }
        };
        match self.device.backend() {
            AnyBackend::Cuda(cuda) if has_handles => cuda.outside_captures(destroy),
            _ => destroy(),
        }
    }
}

impl fmt::Debug for Stream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Stream").field("device", &self.device).finish_non_exhaustive()
    }
}
