//! The errors of calls and of tasks.

use std::any::Any;
use std::borrow::Cow;
use std::fmt;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use warpline_device::{Bytes, DeviceError};

use crate::Place;

/// What a task's body returns when it fails. `?` converts any error to it.
pub type BodyError = Box<dyn std::error::Error + Send + Sync>;

pub(crate) type BodyResult = Result<(), BodyError>;

/// Why a call failed.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message says what its fields are")]
pub enum Error {
    /// The task that was waited for failed, or one that it depends on did.
    #[error(transparent)]
    Task(#[from] TaskError),

    #[error(transparent)]
    Device(#[from] DeviceError),

    #[error(transparent)]
    Aborted(#[from] Abort),

    #[error("task `{task}` has overlapping accesses, and they are not all reads")]
    Overlap { task: String },

    #[error("task `{task}` writes data that was borrowed for reading only")]
    ReadOnly { task: String },

    #[error("task `{task}` uses data of another runtime")]
    ForeignData { task: String },

    #[error("task `{task}` uses memory that has been given back to its owner")]
    GivenBack { task: String },

    #[error("a graph still uses the memory: drop the graph before the memory is given back")]
    InGraph,

    #[error("task `{task}` has no body that can run on {place}")]
    NoBody { task: String, place: Place },

    #[error("the runtime has no {place}: it has {devices} devices")]
    NoSuchPlace { place: Place, devices: usize },

    #[error("the runtime has no rank {rank}: it has {ranks}")]
    NoSuchRank { rank: usize, ranks: usize },

    #[error("task `{task}` takes private data only, and this is owned by a rank")]
    OwnedData { task: String },

    #[error("a task's body cannot use owned data, since only one rank runs it")]
    OwnedInsideTask,

    #[error("the stream's device is not one of the runtime's")]
    ForeignStream,

    #[error("a task's body cannot wait for its own runtime: submit a dependent task instead")]
    WaitInsideTask,

    #[error("task `{task}` cannot be a child of `{parent}`: {cause}")]
    Nested { task: String, parent: Box<str>, cause: Nested },

    #[error("the value has been taken, or was never returned here")]
    NoValue,

    #[error("the window of unfinished tasks is full")]
    WindowFull,

    #[error("the work was interrupted")]
    Interrupted,

    #[error(transparent)]
    Unrecordable(#[from] Unrecordable),

    #[error("{len} elements cannot hold {rows} x {cols} with a pitch of {pitch}")]
    Shape { len: usize, rows: usize, cols: usize, pitch: usize },

    #[error("{rows} x {cols} elements are more than an address can reach")]
    TooLarge { rows: usize, cols: usize },

    #[error("the range {range:?} is not within 0..{len}")]
    OutOfBounds { range: Range<usize>, len: usize },

    #[error("the range {range:?} is not within the array's {bounds:?}")]
    OutsideArray { range: Range<usize>, bounds: Range<usize> },

    #[error("{len} elements cannot have the shape {shape:?}")]
    Reshape { len: usize, shape: Box<[usize]> },

    #[error("kernel `{kernel}` cannot run: {cause}")]
    Kernel { kernel: &'static str, cause: Box<Refusal> },

    #[error("{setting} must be {expected}")]
    Setting { setting: &'static str, expected: &'static str },
}

/// Why a [kernel](mod@crate::kernel) cannot run, or not with these arguments.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message says what its fields are")]
pub enum Refusal {
    #[error(
        "`{}` has the indices {}, and `{}` has {}: pass equal parts, or choose with `over`",
        first.0, first.1, second.0, second.1
    )]
    Differ { first: (&'static str, String), second: (&'static str, String) },

    #[error("it is to run over {needs}, and its output `{parameter}` has only {has}")]
    Outside { parameter: &'static str, has: String, needs: String },

    #[error("no argument has its indices: give them with `over`")]
    NoIndices,

    #[error("its indices, and their number, must be less than 2^63")]
    TooManyIndices,

    #[error("`{parameter}` must have one element, and has {len}")]
    NotOneElement { parameter: &'static str, len: usize },

    #[error("`{function}` calls itself through other functions: write a loop")]
    Recursion { function: &'static str },

    #[error("another item hides the function `{function}`: rename one of them")]
    Shadowed { function: &'static str },

    #[error("it stores a `{name}`, which has no size")]
    NoSize { name: &'static str },
}

/// Why a body may not submit a task on its own task's data. [`Runtime::detached`] submits it all the
/// same, to the end of the order.
///
/// [`Runtime::detached`]: crate::Runtime::detached
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message says what its fields are")]
pub enum Nested {
    #[error(
        "the parent must declare `{}` of the data of its access {access} ({elements}), or submit it \
         within `Runtime::detached`",
        if *writes { "update" } else { "read" }
    )]
    Undeclared { access: u32, elements: Box<str>, writes: bool },

    #[error("they share tensors, so both must declare the same collection at the same place")]
    ThroughCollection,

    #[error("the parent's body has returned")]
    TooLate,

    #[error(
        "the parent is recorded, batched or blocking, or a simulated device has launched ahead of it"
    )]
    Unsupported,
}

/// What a [recording](crate::Runtime::record) cannot contain.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message says what its fields are")]
pub enum Unrecordable {
    #[error("task `{task}` can run only once: begin it with the recorder, or give it a kernel")]
    RunsOnce { task: String },

    #[error("task `{task}` uses borrowed data, which a graph could outlive")]
    Borrowed { task: String },

    #[error("task `{task}` involves other ranks, which a graph cannot")]
    Shared { task: String },

    #[error("a recording cannot wait: its tasks run only when they are replayed")]
    Wait,

    #[error("this thread is recording already")]
    Nested,
}

/// The failure of one task. It also poisons what that task writes, and what is computed from it.
#[derive(Clone, Debug)]
pub struct TaskError(pub(crate) Arc<Failed>);

#[derive(Debug)]
pub(crate) struct Failed {
    id: u64,
    task: Cow<'static, str>,
    cause: Cause,
    /// When the user was last given this error, on the clock of the
    /// [failure log](crate::graph::FailureLog).
    pub reported_at: AtomicU64,
}

/// Why a task failed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Cause {
    /// Its body returned this error, or reported it through its status word.
    #[error(transparent)]
    Body(BodyError),

    /// Its body panicked with this message, or its [kernel](mod@crate::kernel) failed on a GPU where it would
    /// have.
    #[error("it panicked: {0}")]
    Panic(String),

    /// A launch or a copy failed, or the device died.
    #[error(transparent)]
    Device(DeviceError),

    /// Its data does not fit the device.
    #[error(
        "it needs {} of device memory, and the budget is {}, with {} in use",
        Bytes(*needed), Bytes(*budget), Bytes(*in_use)
    )]
    DeviceMemory {
        /// The bytes of the task's data.
        needed: usize,
        /// The bytes that data may take on the device.
        budget: usize,
        /// The bytes that data occupied there.
        in_use: usize,
    },

    /// Data that was declared by its size alone could not be allocated this many bytes on the host.
    #[error("the host has no room for {}", Bytes(*.0))]
    HostMemory(usize),

    /// Its [`Interrupt`](crate::Interrupt) was raised before it started.
    #[error("it was interrupted")]
    Interrupted,

    /// The program was aborted on all ranks. Reads and waits give this as [`Error::Aborted`].
    #[error(transparent)]
    Aborted(Abort),
}

impl TaskError {
    pub(crate) fn new(id: u64, task: Cow<'static, str>, cause: Cause) -> Self {
        Self(Arc::new(Failed { id, task, cause, reported_at: AtomicU64::new(0) }))
    }

    /// The name of the task that failed.
    pub fn task(&self) -> &str {
        &self.0.task
    }

    /// Why it failed.
    pub fn cause(&self) -> &Cause {
        &self.0.cause
    }

    /// The body's own error, if it is an `E`.
    pub fn downcast_ref<E: std::error::Error + 'static>(&self) -> Option<&E> {
        match self.cause() {
            Cause::Body(error) => error.downcast_ref(),
            _ => None,
        }
    }

    /// The task's position in submission order.
    pub(crate) fn id(&self) -> u64 {
        self.0.id
    }

    /// Puts this in `slot` unless an earlier task's failure is there.
    pub(crate) fn keep_if_earliest(&self, slot: &mut Option<Self>) {
        if slot.as_ref().is_none_or(|kept| self.id() < kept.id()) {
            *slot = Some(self.clone());
        }
    }
}

impl fmt::Display for TaskError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "task `{}` failed: {}", self.task(), self.cause())
    }
}

impl std::error::Error for TaskError {}

/// What unwinds out of an access to a value that is not there. It is no panic to the user.
pub(crate) struct MissingValue;

/// What a status word makes of a kernel's fault. On the CPU that would have been a panic.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(crate) struct KernelFault(pub &'static str);

impl Cause {
    pub(crate) fn of_error(error: BodyError) -> Self {
        match error.downcast_ref() {
            Some(KernelFault(message)) => Self::Panic((*message).into()),
            None => error.downcast().map_or_else(Self::Body, |device| Self::Device(*device)),
        }
    }

    pub(crate) fn of_panic(payload: &(dyn Any + Send)) -> Self {
        if payload.is::<MissingValue>() {
            return Self::Body(Error::NoValue.into());
        }
        let text = payload.downcast_ref::<String>().map(String::as_str);
        Self::Panic(text.or(payload.downcast_ref().copied()).unwrap_or("no message").into())
    }
}

/// Why the program was aborted on all ranks.
///
/// From then on, tasks on owned data are skipped or refused, and waits fail. Private data can still
/// be used. On the rank where a task failed, the error is that task's own.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("rank {rank}: {cause}")]
#[non_exhaustive]
pub struct Abort {
    /// The rank that failed, or that detected that the ranks' programs differ.
    pub rank: usize,
    /// The message of its error.
    pub cause: String,
}

impl From<Abort> for TaskError {
    fn from(abort: Abort) -> Self {
        Self::new(u64::MAX, "transfer".into(), Cause::Aborted(abort))
    }
}
