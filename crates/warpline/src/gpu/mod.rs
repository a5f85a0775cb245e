//! Running tasks on a device, from one [`launcher`] thread for each. Other threads know only the
//! [`device`]'s state and its inbox.
//!
//! A task reaches its launcher when its predecessors on that device are *launched* and all others
//! have *finished*, so the device never waits for the host. It waits in the [`ready`] queue, and
//! then goes through three phases:
//!
//! 1. [`stage`] has [`allocate`] give its data memory, and parks it until its uploads are queued.
//!    If there is no memory, see [`pressure`], and for cells that lie apart, [`gather`].
//! 2. [`launch`] has the [`chooser`] pick one of the [`streams`], orders that after the data's
//!    earlier uses, and runs the body, which gets a [`context`] with the stream's [`resources`].
//! 3. [`retire`] reads its [`status`] and finishes it, once polling has shown that it ran.
//!
//! Ready tasks of one kernel gather in [`groups`], and go through the same phases as a [`batch`].
//! Short kernels are [`deferred`], and go out together through graphs. A [`fetch`] brings a few bytes
//! back to a waiting host. Bodies that are [`blocking`] run on another thread. A [`call`] is a body
//! that is only data.

mod allocate;
mod backoff;
mod batch;
mod blocking;
mod call;
mod chooser;
mod context;
mod deferred;
mod device;
mod fetch;
mod gather;
mod groups;
mod launch;
mod launcher;
mod pressure;
mod ready;
mod resources;
mod retire;
mod stage;
mod status;
mod streams;

pub(crate) use backoff::{Backoff, wait_for_event};
pub(crate) use batch::call_by_pitch;
pub(crate) use blocking::BlockingThread;
pub(crate) use call::CallBody;
pub use call::{Argument, CudaCall};
pub use context::Gpu;
pub(crate) use deferred::TaskSet;
pub(crate) use device::{DeviceState, Message};
pub(crate) use fetch::{Fetch, before_host_access};
pub(crate) use gather::{Gather, GatherBuffer};
pub(crate) use resources::{CaptureStream, StreamResources};
pub(crate) use status::{SimulatedKernel, StatusCheck};
pub(crate) use streams::{ORDINARY, StreamPoint, VectorClock, urgency};
