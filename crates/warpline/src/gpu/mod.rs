//! Running tasks on a device, from one [`launcher`] thread for each.
//!
//! A task reaches its launcher when its predecessors on that device are *launched* and all others
//! have *finished*, so the device never waits for the host. It waits in the [`ready`] queue, and
//! then goes through three phases:
//!
//! 1. [`stage`] gives its data memory on the device, and parks it until its uploads are queued.
//! 2. [`launch`] picks one of the [`streams`], orders that after the data's earlier uses, and runs
//!    the body, which gets a [`context`].
//! 3. [`retire`] finishes it, once polling has shown that it ran.
//!
//! A [`batch`] goes through the same phases with several tasks at once. A task that gets no memory
//! in staging waits in [`MemoryPressure`](crate::memory::MemoryPressure).

mod allocate;
mod backoff;
mod batch;
mod chooser;
mod context;
mod device;
mod groups;
mod launch;
mod launcher;
mod ready;
mod resources;
mod retire;
mod stage;
mod status;
mod streams;

pub(crate) use backoff::{Backoff, wait_for_event};
pub(crate) use batch::call_by_pitch;
pub use context::Gpu;
pub(crate) use device::{DeviceState, Message};
pub(crate) use launch::Gather;
pub(crate) use resources::{CaptureStream, StreamResources};
pub(crate) use status::{SimulatedKernel, StatusCheck};
pub(crate) use streams::{ORDINARY, StreamPoint, VectorClock, urgency};
