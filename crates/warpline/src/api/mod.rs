//! The public types. They check their arguments and pass the work to [`graph`](crate::graph), or to
//! a feature's module.
//!
//! - [`runtime`] and its [`builder`]; [`scope`] and [`interrupt`].
//! - [`data`] has vectors and regions, [`make`] their constructors, [`value`] all other types, and
//!   [`handle`] what they share.
//! - [`access`] has `read`, `write` and `update`, and [`view`] what a CPU body gets for a region.
//! - [`any`] has the same for types and modes that are chosen at run time.
//! - [`task`] is the task builder, [`slot`] its typestate, and [`kernel`] named bodies.
//! - [`host`] and [`lease`] give data to the user's own code, on the host and on a device.
//! - [`bulk`], [`cluster`] and [`nested`] have the runtime's methods for the features of those names.

mod access;
mod any;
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
mod nested;
mod runtime;
mod scope;
mod slot;
mod task;
mod value;
mod view;

pub use access::{Access, Commute, InBytes, Read, ReadRegion, Reduce, Write, WriteRegion};
pub(crate) use access::{Claims, sealed};
pub use any::{AnyAccess, AnyRegion, AnyView, Memory, Mode, Views};
pub(crate) use any::{Loan, element_of};
pub use builder::{Builder, Devices, Place};
pub use data::{AnyData, Data, Region};
pub(crate) use handle::Handle;
pub use interrupt::Interrupt;
pub(crate) use interrupt::Interrupts;
pub use kernel::Kernel;
pub use lease::Lease;
pub use nested::CurrentTask;
pub use runtime::Runtime;
pub use scope::Scope;
pub(crate) use slot::{Plain, Recorded, Slot};
pub use task::{Submitter, TaskBuilder};
pub use value::{ReadValue, Value, WriteValue};
pub use view::{RegionMut, RegionRef};
