//! Devices, memory, streams, events, copies and kernels.
//!
//! A [`Device`] is an NVIDIA GPU, reached through a driver that is loaded at run time, or a
//! simulator with the same asynchronous behaviour. Nothing is loaded or made before its first use,
//! and every call is counted in [`Stats`]. An [`Endpoint`] copies without the caller handling
//! streams or events. [`run_on_device`] makes a device current for code that calls CUDA itself.
//!
//! ```
//! use warpline_device::Device;
//!
//! let device = Device::sim(7);
//! let stream = device.stream()?;
//! let mut slice = device.alloc::<u32>(3)?;
//! slice.upload(&stream, &[1, 2, 3])?;
//! assert_eq!(slice.download(&stream)?, [1, 2, 3]);
//! assert_eq!(device.stats().bytes_to_device, 12);
//! # Ok::<(), warpline_device::DeviceError>(())
//! ```

// Handles that check their arguments, count their calls and own what they name.
mod device;
mod kernel;
mod memory;
mod stream;

// Copies with completions, built on those handles.
mod endpoint;

// The trait below the handles, and its two implementations.
mod backend;
mod cuda;
mod sim;

mod error;
mod stats;

pub use cuda::{CudaInfo, Library};
pub use device::{Current, Device, DeviceId, ToDevice, run_on_device, spawn_on_device};
pub use endpoint::{Completion, Endpoint, Part, Piece, Source, Target};
pub use error::DeviceError;
pub use kernel::{ByteArgs, CudaKernel, KernelArg, KernelArgs, Launch, RawArg};
#[doc(hidden)]
pub use memory::available_host_memory;
pub use memory::{
    Bytes, DeviceMut, DeviceRef, DeviceRegionMut, DeviceRegionRef, DeviceSlice, Location,
    MemoryInfo, MemoryKind, ParseBytesError, Pinned, PinnedSlice, UnsentLaunches,
};
pub use sim::{Call, Fault, GraphNode, Hold, Holdings, KernelCall, Launched, Peers, Sim};
pub use stats::Stats;
pub use stream::{
    Capture, DeferredLaunch, DeviceGraph, DeviceLoop, Direction, Event, Extent, KernelGraph,
    LaunchKind, LoopLimit, Nodes, Pitched, Stream,
};

type Result<T> = std::result::Result<T, DeviceError>;
