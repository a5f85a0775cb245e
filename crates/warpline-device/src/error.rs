//! What can go wrong on a device.

use crate::{Bytes, Call, DeviceId, Library};

/// A failure of a device, of one of NVIDIA's libraries, or of a call's arguments.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message says what its fields are")]
pub enum DeviceError {
    #[error("{library} was not found: {}", library.remedy())]
    LibraryMissing { library: Library },

    #[error("{library} at {path} is unusable: {reason}")]
    LibraryUnusable { library: Library, path: String, reason: String },

    #[error("the NVIDIA driver offers no device: {reason}")]
    NoDevice { reason: String },

    #[error("the NVIDIA driver does not start, as in a fork of a process that had used a GPU")]
    Forked,

    #[error("there is no device cuda:{ordinal}; the driver offers {count}")]
    NoSuchDevice { ordinal: usize, count: usize },

    #[error("{call} failed with {name} ({code})")]
    Call { call: &'static str, code: u32, name: String },

    #[error("{device} has no room for {}", Bytes(*bytes))]
    OutOfMemory { device: DeviceId, bytes: usize },

    #[error("kernel `{kernel}` does not compile:\n{log}")]
    Compile { kernel: String, log: String },

    #[error("kernel `{kernel}` does not load: {log}")]
    Load { kernel: String, log: String },

    #[error("kernel `{kernel}` takes arguments of {expected:?} bytes, and was given {given:?}")]
    Arguments { kernel: String, expected: Vec<usize>, given: Vec<usize> },

    #[error("kernel `{kernel}` cannot be launched over more than 2^31 - 1 blocks")]
    GridTooLarge { kernel: String },

    #[error("something that belongs to {owner} was used on {used_on}")]
    WrongDevice { owner: DeviceId, used_on: DeviceId },

    #[error("{to} cannot copy straight from {from}")]
    Unreachable { from: DeviceId, to: DeviceId },

    #[error("a slice of {expected} elements cannot be filled from {given}")]
    Length { expected: usize, given: usize },

    #[error("the range {start}..{end} is not within a buffer of length {len}")]
    OutOfRange { start: usize, end: usize, len: usize },

    #[error("the source and the target of a copy overlap")]
    Overlap,

    #[error("a null pointer was given for memory that is not empty")]
    NullPointer,

    #[error("the address {address:#x} is not in the memory of any device")]
    NotDeviceMemory { address: u64 },

    #[error("the address {address:#x} is not aligned to the {align} bytes that its elements need")]
    Misaligned { address: u64, align: usize },

    #[error("a thread could not be started: {reason}")]
    NoThread { reason: String },

    #[error("the target of a put and the source of a get must be on {device}, not on the host")]
    NotOnDevice { device: DeviceId },

    #[error("{device} cannot run {what}")]
    Unsupported { device: DeviceId, what: &'static str },

    #[error("only timing events that have been recorded and are done have a time")]
    NoTime,

    #[error("the capture was broken by a call that cannot be captured, such as a wait on the host")]
    CaptureBroken,

    #[error("nodes of one capture were used in another")]
    #[doc(hidden)]
    WrongCapture,

    #[error("the simulated device failed a call of kind {0:?}, as it was asked to")]
    Injected(Call),

    #[error("the simulated device is dead")]
    Killed,
}

impl DeviceError {
    /// The error for a thread that the system did not start.
    #[doc(hidden)]
    pub fn no_thread(refusal: std::io::Error) -> Self {
        Self::NoThread { reason: refusal.to_string() }
    }
}
