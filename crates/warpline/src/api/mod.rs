//! The public types. They check their arguments and pass the work to [`graph`](crate::graph), or to
//! a feature's module.
//!
//! - [`runtime`] and its [`builder`]; [`scope`] and [`interrupt`].
//! - [`data`] has vectors and regions, [`make`] their constructors, and [`handle`] what they share.
//! - [`access`] has `read`, `write` and `update`, and [`view`] what a CPU body gets for a region.
//! - [`task`] is the task builder, [`slot`] its typestate, and [`kernel`] named bodies.
//! - [`host`] and [`lease`] give data to the user's own code, on the host and on a device.
//! - [`bulk`] and [`cluster`] have the runtime's methods for the features of those names.

mod access;
mod builder;
mod bulk;
mod cluster;
mod data;
mod handle;
mod host;
mod interrupt;
mod kernel;
mod lease;
mod make;
mod runtime;
mod scope;
mod slot;
mod task;
mod view;

pub use access::{Access, InBytes, Read, ReadRegion, Reduce, Write, WriteRegion};
pub(crate) use access::{Claims, sealed};
pub use builder::{Builder, Devices, Place};
pub use data::{AnyData, Data, Region};
pub(crate) use handle::{Handle, Owner};
pub use interrupt::Interrupt;
pub(crate) use interrupt::Interrupts;
pub use kernel::Kernel;
pub use lease::Lease;
pub use runtime::Runtime;
pub use scope::Scope;
pub(crate) use slot::Recorded;
pub use task::TaskBuilder;
pub use view::{RegionMut, RegionRef};
