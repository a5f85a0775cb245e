//! Recording what ran where and when, and which tasks depend on which.
//!
//! An engine has a [`Tracer`], and each port a [`Timer`], only if tracing is on. Neither can fail
//! a task: a span that cannot be timed is counted as lost.

mod align;
mod dot;
mod lineage;
mod perfetto;
mod span;
mod timer;
mod tracer;

use std::io::{self, Write};
use std::time::Instant;

pub(crate) use dot::{DotNode, write_dot};
pub(crate) use span::{Label, Row};
pub(crate) use timer::{Stamp, Timer};
pub(crate) use tracer::Tracer;

use crate::{Builder, Error, Result, Runtime};
use span::Span;

/// What a runtime did over some time. See [`Runtime::take_trace`].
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
    spans: Vec<Span>,
    lost: u64,
}

impl Builder {
    /// Whether to record for [`Runtime::take_trace`]. The default is not to, which costs nothing.
    pub fn trace(self, trace: bool) -> Self {
        Self { trace, ..self }
    }
}

impl Runtime {
    /// Waits until no task is left, and returns what happened since the last call. Failures of
    /// tasks are left for [`wait`](Self::wait) and for reads. Needs [`Builder::trace`].
    ///
    /// ```
    /// let rt = warpline::Runtime::builder().trace(true).build()?;
    /// let x = rt.zeros::<u32>(4)?;
    /// rt.task(x.write()).name("fill").cpu(|x| x.fill(1)).submit()?;
    /// rt.task(x.update()).name("double").cpu(|x| x[0] *= 2).submit()?;
    ///
    /// let (trace, mut json, mut dot) = (rt.take_trace()?, Vec::new(), Vec::new());
    /// trace.write_perfetto(&mut json)?;
    /// trace.write_dot(&mut dot)?;
    /// assert!(String::from_utf8(json)?.contains(r#""name":"double""#));
    /// assert!(String::from_utf8(dot)?.contains("1 -> 2"));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn take_trace(&self) -> Result<Trace> {
        let engine = self.engine();
        let off = Error::Setting { setting: "tracing", expected: "switched on in the builder" };
        let tracer = engine.tracer.as_ref().ok_or(off)?;
        engine.allow_wait()?;
        let _impatience = engine.hold_nothing();
        engine.progress.wait_for_all();

        let mut places = vec![Timeline { name: "CPU".into(), spans: tracer.take_spans(), lost: 0 }];
        for (index, port) in engine.known_ports().iter().enumerate() {
            let (spans, lost) = port.timer.as_deref().map(Timer::take).unwrap_or_default();
            let model = port.device.cuda_info().map_or("simulated", |info| &info.name);
            places.push(Timeline { name: format!("device {index} ({model})"), spans, lost });
        }
        let (tasks, edges) = tracer.lineage().take();
        Ok(Trace { origin: tracer.origin, places, tasks, edges })
    }
}

impl Trace {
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
