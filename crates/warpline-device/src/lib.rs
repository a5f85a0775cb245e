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

mod backend;
mod cuda;
mod current;
mod device;
mod endpoint;
mod error;
mod event;
mod faults;
mod foreign;
mod graph;
mod host;
mod id;
mod kernel;
mod library;
mod locate;
mod location;
mod memory;
mod peer;
mod pinned;
mod range;
mod sim;
mod stats;
mod stream;
mod transfer;
mod units;
mod view;

pub use cuda::CudaInfo;
pub use current::{Current, ToDevice, run_on_device, spawn_on_device};
pub use device::Device;
pub use endpoint::{Completion, Endpoint, Part, Piece, Source, Target};
pub use error::DeviceError;
pub use event::Event;
pub use faults::{Call, Fault};
pub use graph::{Capture, DeviceGraph, Nodes};
#[doc(hidden)]
pub use host::available_host_memory;
pub use id::DeviceId;
pub use kernel::{CudaKernel, KernelArg, KernelArgs, Launch};
pub use library::Library;
pub use location::{Location, MemoryInfo, MemoryKind};
pub use memory::DeviceSlice;
pub use pinned::{Pinned, PinnedSlice};
pub use sim::{GraphNode, Hold, Holdings, KernelCall, Launched, Peers, Sim};
pub use stats::Stats;
pub use stream::Stream;
pub use transfer::{Direction, Extent, Pitched};
pub use units::{Bytes, ParseBytesError};
pub use view::{DeviceMut, DeviceRef, DeviceRegionMut, DeviceRegionRef};

type Result<T> = std::result::Result<T, DeviceError>;
