//! Memory: owned on a device or pinned on the host, borrowed as views, and found by address.

mod bytes;
mod host;
mod locate;
mod pinned;
mod range;
mod slice;
mod unsent;
mod view;

pub use bytes::{Bytes, ParseBytesError};
pub use host::available_host_memory;
pub use locate::{Location, MemoryKind};
pub use pinned::{Pinned, PinnedSlice};
pub use slice::DeviceSlice;
pub use unsent::UnsentLaunches;
pub use view::{DeviceMut, DeviceRef, DeviceRegionMut, DeviceRegionRef};

/// How much memory a device has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct MemoryInfo {
    /// Bytes that no process holds. On an integrated GPU, they include the page cache.
    pub free: usize,
    /// Bytes in all.
    pub total: usize,
}
