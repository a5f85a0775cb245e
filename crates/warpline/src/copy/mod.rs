//! Moving data between the host and a device.
//!
//! Every copy of data goes through the device's copy [`engine`], as a batch of [`request`]s. The
//! small ones that tasks need are first merged by [`coalesce`]. [`download`] brings a cell to the
//! host when a task needs it, or when the device needs the room.

mod coalesce;
mod download;
mod engine;
mod request;
mod thread;

pub(crate) use coalesce::{CellRefs, Outbox};
pub(crate) use download::{fetch, write_back};
pub(crate) use engine::{CopyBatch, CopyEngine, CopyKind, CopyResult};
pub(crate) use request::{CopyRequest, HostSide, StoredIo};
