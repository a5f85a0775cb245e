//! What a GPU body gets.

use std::cell::Cell;
use std::ffi::c_void;

use bytemuck::Pod;
use warpline_device::{
    CudaKernel, DeferredLaunch, Device, DeviceError, DeviceMut, DeviceRef, Direction, Extent,
    KernelArgs, Launch, LaunchKind, RawArg, Stream,
};

use super::deferred::LaunchList;
use super::resources::{CaptureStream, MirroredBuffer, StreamProgress, StreamResources};
use super::status::{StatusCheck, StatusWord};
use crate::error::KernelFault;
use crate::kernel::Program;
use crate::{BodyError, Cause};

const WORD: Extent = Extent { width: size_of::<i32>(), runs: 1 };

/// The stream that a GPU body queues its work on, and what comes with it.
///
/// The device's context is current, the stream is ordered after all that the task depends on, and
/// the task ends with the last work that the body queues on it. Work that the body puts on other
/// streams must be joined back before it returns.
///
/// In a [recording](crate::Runtime::record) the stream is being captured, so the body must not wait
/// for it or query it.
pub struct Gpu<'a> {
    stream: &'a Stream,
    resources: &'a mut StreamResources,
    progress: StreamProgress,
    /// Where launches may wait, until the body gets hold of the stream.
    list: Cell<Option<&'a mut LaunchList>>,
    /// Set in a recording.
    capture_stream: Option<&'a CaptureStream<'a>>,
    status: Option<StatusWord>,
    /// The status words of the bodies that have returned.
    words: Vec<StatusWord>,
    /// The check of a [kernel](mod@crate::kernel), which then has no status word.
    fault: Option<StatusCheck>,
}

impl<'a> Gpu<'a> {
    pub(crate) fn new(
        stream: &'a Stream,
        resources: &'a mut StreamResources,
        progress: StreamProgress,
        list: Option<&'a mut LaunchList>,
    ) -> Self {
        let (list, words, fault) = (Cell::new(list), Vec::new(), None);
        Self { stream, resources, progress, list, capture_stream: None, status: None, words, fault }
    }

    pub(crate) fn capturing(
        capture_stream: &'a CaptureStream<'a>,
        resources: &'a mut StreamResources,
    ) -> Self {
        let never_retires = StreamProgress { now: 1, retired: 0 };
        Self {
            capture_stream: Some(capture_stream),
            ..Self::new(capture_stream.stream(), resources, never_retires, None)
        }
    }

    /// The device that the body queues its work on.
    pub fn device(&self) -> &'a Device {
        self.stream.device()
    }

    /// The stream, for short work that is queued before the next launch, and uses none of its handles,
    /// workspace or states.
    pub(crate) fn bare_stream(&mut self) -> &'a Stream {
        self.list.get_mut().iter_mut().for_each(|list| list.send(self.stream));
        self.stream
    }

    /// The same for work that may take long. Later launches go straight to the stream.
    pub(crate) fn direct_stream(&self) -> &'a Stream {
        self.list.take().into_iter().for_each(|list| list.give_way(self.stream));
        self.stream
    }

    /// The stream, with its [raw handle](Stream::raw) and its [cuBLAS](Stream::cublas) and
    /// [cuSOLVER](Stream::cusolver) handles. All earlier launches are queued on it, and this body's later
    /// ones go straight to it.
    pub fn stream(&self) -> &'a Stream {
        self.capture_stream.inspect(|capture_stream| capture_stream.claim_resources());
        self.direct_stream()
    }

    /// Queues a kernel, over a number of threads or a [`Launch`]. A view among `args` is passed as
    /// its pointer.
    ///
    /// A short kernel may reach the driver a little later, in a graph with those of other tasks.
    ///
    /// # Safety
    ///
    /// The kernel is valid code that takes arguments of these types, stays within them, and writes
    /// only what the task may write.
    pub unsafe fn launch(
        &mut self,
        kernel: &CudaKernel,
        shape: impl Into<Launch>,
        args: impl KernelArgs,
    ) -> Result<(), BodyError> {
        let (stream, shape) = (self.stream, shape.into());
        // SAFETY: the caller vouches for the kernel, and the runtime for the task's memory.
        let direct = |args| unsafe { stream.launch(kernel, shape, args) };
        let Some(list) = self.list.get_mut() else { return Ok(direct(args)?) };
        // These launches do nothing, or fail.
        let Some(kind) = LaunchKind::of(stream.device(), kernel, shape, &args) else {
            list.send(stream);
            return Ok(direct(args)?);
        };
        // SAFETY: the list defers only kinds that its device has accepted.
        let deferred = |args| unsafe { DeferredLaunch::new(kernel, shape, &args) };
        Ok(list.launch((stream, kind), args, deferred, direct)?)
    }

    /// [`launch`](Self::launch) for a small task of a kernel, which may share its launch with others.
    ///
    /// # Safety
    ///
    /// As for `launch`, with the program's small entry. The task makes no other launch.
    #[inline]
    pub(crate) unsafe fn launch_mergeable(
        &mut self,
        program: &'static Program,
        frame: &[u64],
        blocks: usize,
    ) -> Result<(), BodyError> {
        let (stream, (kernel, shape), args) =
            (self.stream, program.alone(blocks), (RawArg(frame),));
        // SAFETY: the caller's promise.
        let direct = || unsafe { stream.launch(kernel, shape, args) };
        match self.list.get_mut().as_mut().zip(LaunchKind::of(
            stream.device(),
            kernel,
            shape,
            &args,
        )) {
            // SAFETY: as above.
            Some((list, kind)) => unsafe {
                list.launch_mergeable((stream, kind), (program, frame, blocks), direct)?
            },
            None => direct()?,
        }
        Ok(())
    }

    /// [`launch`](Self::launch) for host code, on a simulated device.
    pub(crate) fn simulate(
        &mut self,
        code: impl FnMut() + Send + 'static,
    ) -> Result<(), DeviceError> {
        let (stream, kind) = (self.stream, LaunchKind::SIMULATED);
        match self.list.get_mut() {
            Some(list) => list.launch((stream, kind), code, DeferredLaunch::simulated, |code| {
                stream.simulate(code)
            }),
            None => stream.simulate(code),
        }
    }

    /// This stream's value of type `S`, such as a library's handle. `make` is called once for each
    /// stream, and the value is dropped with the runtime or the graph, when the stream is idle.
    pub fn state<S: 'static>(
        &mut self,
        make: impl FnOnce(&Stream) -> Result<S, BodyError>,
    ) -> Result<&mut S, BodyError> {
        let (stream, states) = (self.stream(), &mut self.resources.states);
        if !states.iter().any(|state| state.is::<S>()) {
            states.push(Box::new(make(stream)?));
        }
        Ok(states.iter_mut().find_map(|state| state.downcast_mut()).expect("it was just added"))
    }

    /// Scratch memory for the work that this body queues next. It is shared by all bodies on the
    /// stream, and a later call may replace it.
    pub fn workspace(&mut self, bytes: usize) -> Result<*mut c_void, BodyError> {
        let (stream, workspaces) = (self.stream(), &mut self.resources.workspaces);
        if workspaces.last().is_none_or(|workspace| workspace.len() < bytes) {
            if self.capture_stream.is_none() && !workspaces.is_empty() {
                stream.synchronize()?;
                workspaces.clear();
            }
            workspaces.push(stream.device().alloc_workspace(bytes.max(1 << 20))?);
        }
        Ok(workspaces[workspaces.len() - 1].address() as _)
    }

    /// Puts values on the device for the work that this body queues next, such as the pointers of a
    /// [batch](crate::Kernel::batched).
    pub fn table<T: Pod>(
        &mut self,
        values: impl IntoIterator<Item = T>,
    ) -> Result<DeviceRef<'a, T>, BodyError> {
        let values: Vec<T> = values.into_iter().collect();
        let extent = Extent { width: size_of_val(&values[..]), runs: 1 };
        let mirrored = self.mirrored(extent.width, align_of::<T>())?;
        let on_host = extent.packed_at(mirrored.on_host);
        // SAFETY: both sides of the mirrored buffer have this size, and are the task's until it
        // retires.
        unsafe {
            extent.copy_on_host(extent.packed_at(values.as_ptr() as u64), on_host);
            // A graph's tables are uploaded once, after the capture.
            if self.capture_stream.is_none() {
                mirrored.upload(self.stream, extent.width)?;
            }
        }
        Ok(DeviceRef::new(self.device().id(), mirrored.on_device, values.len()))
    }

    /// No deferred launch uses it, so it may be filled ahead of those.
    pub(super) fn mirrored(
        &mut self,
        bytes: usize,
        align: usize,
    ) -> Result<MirroredBuffer, DeviceError> {
        self.resources.mirrored(self.device(), (bytes, align), self.progress)
    }

    /// The address of memory on the device that is the task's until it retires.
    pub(crate) fn scratch(&mut self, bytes: usize) -> Result<u64, DeviceError> {
        Ok(self.mirrored(bytes, 1)?.on_device)
    }

    /// The address of a zeroed word, in which a kernel leaves the code of a fault.
    ///
    /// It lies in pinned memory, which a GPU reaches by the host's address, so it costs no work on the stream.
    /// Only a graph needs a status word, since it runs many times.
    #[inline]
    pub(crate) fn fault_word(&mut self, program: &'static Program) -> Result<u64, BodyError> {
        if self.capture_stream.is_some() {
            let explain =
                |code: i32| KernelFault(program.fault(code as u32).unwrap_or_default()).into();
            let word = self.status.as_ref().map(|status| Ok(status.word.on_device));
            return word.unwrap_or_else(|| Ok(self.status(explain)?.ptr() as u64));
        }
        let word = self.mirrored(WORD.width, WORD.width)?.on_host;
        // SAFETY: the word is the task's until it retires.
        unsafe { (word as *mut u32).write_volatile(0) };
        self.fault = Some(StatusCheck::Fault(word, program));
        Ok(word)
    }

    /// A word on the device that starts at zero. If the task leaves anything else in it, the task
    /// fails with `explain` of that value. Dependents that were launched by then are poisoned too.
    ///
    /// A task has one such word. A second call returns it again, and replaces `explain`.
    pub fn status(
        &mut self,
        explain: impl Fn(i32) -> BodyError + Send + Sync + 'static,
    ) -> Result<DeviceMut<'a, i32>, BodyError> {
        let word = match self.status.take() {
            Some(status) => status.word,
            None => {
                let word = self.mirrored(WORD.width, WORD.width)?;
                // SAFETY: the word is the task's until it retires.
                unsafe { self.stream.zero(WORD.packed_at(word.on_device), WORD) }?;
                word
            }
        };
        self.status = Some(StatusWord { word, explain: Some(Box::new(explain)) });
        Ok(DeviceMut::new(self.device().id(), word.on_device, 1))
    }

    /// Ends a body's work by sending its status word, if any, to the host.
    pub(crate) fn end_body(&mut self) -> Result<(), DeviceError> {
        let Some(status) = self.status.take() else { return Ok(()) };
        let [from, to] = [status.word.on_device, status.word.on_host].map(|at| WORD.packed_at(at));
        self.words.push(status);
        // SAFETY: both words are this task's until it retires.
        unsafe { self.bare_stream().copy(Direction::Download, from, to, WORD) }
    }

    #[inline]
    pub(crate) fn finish(self) -> Result<Option<StatusCheck>, Cause> {
        if self.status.is_none() && self.words.is_empty() {
            Ok(self.fault)
        } else {
            self.finish_words()
        }
    }

    #[cold]
    fn finish_words(mut self) -> Result<Option<StatusCheck>, Cause> {
        self.end_body().map_err(Cause::Device)?;
        Ok(Some(StatusCheck::Words(self.words.into())))
    }
}
