//! Recording a sequence of tasks once, and replaying it.
//!
//! `recording` collects the tasks, and `plan` finds their edges and cuts them into *segments*: as
//! many tasks of one place as need nothing from another place in between. To the rest of the runtime
//! a segment is one task, with the accesses of all its steps, so replays order and move data like any
//! tasks. Inside, it is a device's graph (`launcher/graphs.rs`) or a `schedule` for the workers.

mod graph;
mod plan;
mod recording;
mod schedule;
mod segment;

use std::sync::Arc;

pub use graph::Graph;
pub use recording::Recorder;
pub(crate) use recording::Recordings;
pub(crate) use schedule::{Schedule, Sequel, Step};

use crate::launcher::GraphKey;

/// What a segment's task runs.
#[derive(Clone)]
pub(crate) enum Replay {
    Host(Arc<Schedule>),
    Device(Arc<GraphKey>),
}
