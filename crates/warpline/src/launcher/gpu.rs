//! What a GPU body gets.

use std::any::Any;
use std::ffi::c_void;

use warpline_device::{
    CudaKernel, DeviceError, DeviceMut, DeviceSlice, Direction, Extent, KernelArgs, Launch, Pinned,
    Stream,
};

use super::Check;
use super::lanes::MAX_TASKS_AHEAD;
use crate::task::contain;
use crate::{BodyError, Cause};

/// More than a lane has tasks in flight.
const STATUS_WORDS: usize = 2 * MAX_TASKS_AHEAD as usize;
const WORD: Extent = Extent { width: size_of::<i32>(), runs: 1 };

/// The stream that a GPU body queues its work on, and what comes with it.
///
/// The device's context is current, the stream is ordered after all that the task depends on, and
/// the task ends with the last work that the body queues on it. Work that the body puts on other
/// streams must be joined back before it returns.
pub struct Gpu<'a> {
    stream: &'a Stream,
    kit: &'a mut Kit,
    status: Option<Status>,
}

/// What bodies keep with one stream.
#[derive(Default)]
pub(super) struct Kit {
    states: Vec<Box<dyn Any>>,
    workspace: Option<DeviceSlice<u8>>,
    words: Option<(DeviceSlice<i32>, Pinned)>,
    words_used: usize,
}

pub(crate) struct Status {
    on_device: u64,
    on_host: u64,
    explain: Box<dyn FnOnce(i32) -> BodyError + Send>,
}

impl<'a> Gpu<'a> {
    pub(super) fn new(stream: &'a Stream, kit: &'a mut Kit) -> Self {
        Self { stream, kit, status: None }
    }

    /// The stream, with its [raw handle](Stream::raw) and its [cuBLAS](Stream::cublas) and
    /// [cuSOLVER](Stream::cusolver) handles.
    pub fn stream(&self) -> &'a Stream {
        self.stream
    }

    /// Queues a kernel, over a number of threads or a [`Launch`]. A view among `args` is passed as
    /// its pointer.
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
        // SAFETY: the caller vouches for the kernel, and the runtime for the task's memory.
        Ok(unsafe { self.stream.launch(kernel, shape, args) }?)
    }

    /// This stream's value of type `S`, such as a library's handle. `make` is called once for each
    /// stream, and the value is dropped with the runtime, when the stream is idle.
    pub fn state<S: 'static>(
        &mut self,
        make: impl FnOnce(&Stream) -> Result<S, BodyError>,
    ) -> Result<&mut S, BodyError> {
        let states = &mut self.kit.states;
        if !states.iter().any(|state| state.is::<S>()) {
            states.push(Box::new(make(self.stream)?));
        }
        Ok(states.iter_mut().find_map(|state| state.downcast_mut()).expect("it is there by now"))
    }

    /// Scratch memory for the work that this body queues next. It is shared by all bodies on the
    /// stream, and a later call may replace it.
    pub fn workspace(&mut self, bytes: usize) -> Result<*mut c_void, BodyError> {
        let workspace = &mut self.kit.workspace;
        if workspace.as_ref().is_some_and(|workspace| workspace.len() < bytes) {
            self.stream.synchronize()?;
            *workspace = None;
        }
        let workspace = match workspace {
            Some(workspace) => workspace,
            none => none.insert(self.stream.device().alloc_workspace(bytes.max(1 << 20))?),
        };
        Ok(workspace.address() as _)
    }

    /// A word on the device that starts at zero. If the task leaves anything else in it, the task
    /// fails with `explain` of that value. Dependents that were launched by then are poisoned too.
    ///
    /// A task has one such word. A second call returns it again, and replaces `explain`.
    pub fn status(
        &mut self,
        explain: impl FnOnce(i32) -> BodyError + Send + 'static,
    ) -> Result<DeviceMut<'a, i32>, BodyError> {
        let (on_device, on_host) = match self.status.take() {
            Some(status) => (status.on_device, status.on_host),
            None => self.new_word()?,
        };
        self.status = Some(Status { on_device, on_host, explain: Box::new(explain) });
        Ok(DeviceMut::new(self.stream.device().id(), on_device, 1))
    }

    fn new_word(&mut self) -> Result<(u64, u64), DeviceError> {
        let device = self.stream.device();
        let (on_device, on_host) = match &mut self.kit.words {
            Some(words) => words,
            none => none.insert((
                device.alloc_workspace(STATUS_WORDS)?,
                device.alloc_pinned(STATUS_WORDS * WORD.width)?,
            )),
        };
        self.kit.words_used += 1;
        let offset = (self.kit.words_used % STATUS_WORDS * WORD.width) as u64;
        // SAFETY: the word is the kit's, and its last task has retired.
        unsafe { self.stream.zero(WORD.packed_at(on_device.address() + offset), WORD) }?;
        Ok((on_device.address() + offset, on_host.address() + offset))
    }

    /// Ends the body's work by sending its status word, if any, to the host.
    pub(super) fn finish(self, body: Result<(), Cause>) -> Result<Option<Box<Check>>, Cause> {
        let Some(status) = self.status else { return body.map(|()| None) };
        let (from, to) = (WORD.packed_at(status.on_device), WORD.packed_at(status.on_host));
        // SAFETY: both words are this task's until it retires.
        let send = || unsafe { self.stream.copy(Direction::Download, from, to, WORD) };
        match body.and_then(|()| send().map_err(Cause::Device)) {
            Ok(()) => Ok(Some(Box::new(Check::Status(status)))),
            Err(cause) => {
                let _ = status.verdict(false);
                Err(cause)
            }
        }
    }
}

impl Status {
    /// The word is looked at only if the task `ran` to its end on sound inputs.
    pub(super) fn verdict(self, ran: bool) -> Result<(), Cause> {
        // SAFETY: the task has run, so the copy has arrived; the kit outlives its tasks.
        let code = if ran { unsafe { (self.on_host as *const i32).read_volatile() } } else { 0 };
        contain(move || if code == 0 { Ok(()) } else { Err((self.explain)(code)) })
    }
}
