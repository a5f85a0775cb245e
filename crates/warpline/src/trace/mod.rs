//! Recording what ran where and when, and which tasks depend on which.
//!
//! A scheduler has a [`Tracer`], and each device a [`Timer`], only if tracing is on. Neither can
//! fail a task: a span that cannot be timed is counted as lost.

mod align;
mod dot;
mod perfetto;
mod span;
mod timer;
mod tracer;

use std::io::{self, Write};
use std::time::Instant;

use warpline_device::Device;

pub(crate) use dot::{DotNode, write_dot};
use span::TimedSpan;
pub(crate) use span::{Label, Row};
pub(crate) use timer::{Timer, TimingEvent};
pub(crate) use tracer::{Tracer, span};

/// What a runtime did over some time. See [`Runtime::take_trace`](crate::Runtime::take_trace).
pub struct Trace {
    /// When the runtime was made.
    origin: Instant,
    /// The CPU, and then each device.
    places: Vec<Timeline>,
    tasks: Vec<DotNode<'static>>,
    edges: Vec<(u64, u64)>,
}

/// The rows of one place.
struct Timeline {
    name: String,
    spans: Vec<TimedSpan>,
    lost: u64,
}

impl Trace {
    /// What has been recorded since the last call.
    pub(crate) fn take<'a>(
        tracer: &Tracer,
        devices: impl Iterator<Item = (&'a Device, Option<&'a Timer>)>,
    ) -> Self {
        let mut places = vec![Timeline { name: "CPU".into(), spans: tracer.take_spans(), lost: 0 }];
        for (index, (device, timer)) in devices.enumerate() {
            let (spans, lost) = timer.map(Timer::take).unwrap_or_default();
            let model = device.cuda_info().map_or("simulated", |info| &info.name);
            places.push(Timeline { name: format!("device {index} ({model})"), spans, lost });
        }
        let (tasks, edges) = tracer.lineage().take();
        Self { origin: tracer.origin, places, tasks, edges }
    }

    /// Writes the timeline as JSON that Perfetto and `chrome://tracing` open: a row for each
    /// worker and each stream. `out` needs no buffer.
    pub fn write_perfetto(&self, out: impl Write) -> io::Result<()> {
        perfetto::write(out, self.origin, &self.places)
    }

    /// Writes the tasks and their dependencies for Graphviz. `out` needs no buffer.
    pub fn write_dot(&self, out: impl Write) -> io::Result<()> {
        write_dot(out, self.tasks.iter().cloned(), self.edges.iter().copied())
    }
}

impl std::fmt::Debug for Trace {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let spans: usize = self.places.iter().map(|place| place.spans.len()).sum();
        f.debug_struct("Trace").field("tasks", &self.tasks.len()).field("spans", &spans).finish()
    }
}
