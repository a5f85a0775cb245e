//! Launches under the price of a launch.
//!
//! A kernel that is known to be short ([`pace`]) is not launched when its body asks, but joins the
//! [`LaunchList`]. The list goes out as a whole, through graphs whose nodes are aimed at its launches
//! ([`graphs`]). It goes to the [`sender`] when it is full, when no more tasks come, and before
//! anything else is queued on its stream.
//!
//! The list knows the edges between its tasks ([`shape`]). A shape that recurs gets a graph with exactly
//! those edges. Any other is cut into pieces that ready-made graphs can take. Before that,
//! independent tasks of one kernel [`merge`].

mod graphs;
mod merge;
mod pace;
mod sender;
mod shape;

use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{iter, ptr};

use rustc_hash::FxHashSet;
use warpline_device::{
    DeferredLaunch, Device, DeviceError, Event, LaunchKind, RawArg, Stream, UnsentLaunches,
};

use super::streams::{StreamPoint, VectorClock};
use crate::kernel::Program;
use crate::memory::push_ahead;
pub(crate) use pace::Pace;
use pace::{Paces, Probe};
use sender::{Launches, Sender};
use shape::MAX_TASKS;
pub(crate) use shape::TaskSet;

/// A list takes no further task once it has this many launches.
const ENOUGH_LAUNCHES: usize = 2 * MAX_TASKS;

/// A list with this many is sent in the middle of a body, which then counts as long.
const MAX_LAUNCHES: usize = 2 * ENOUGH_LAUNCHES;

/// Fewer launches than this are not worth passing to another thread.
const WORTH_A_THREAD: usize = 16;

/// How long slow bodies or a trickle of tasks can keep the list from being sent.
const MAX_AGE: Duration = Duration::from_millis(1);

/// The launches of consecutive tasks on one stream, which the driver has not been given yet.
pub(crate) struct LaunchList {
    /// The last task of its shape is the one that is being launched, or was last.
    launches: Launches,

    body: Body,
    waiting_since: Option<Instant>,

    paces: Paces,
    sender: Sender,
    /// The addresses of the programs whose entry for several tasks the device has accepted.
    merging: FxHashSet<usize>,
}

/// What is known of the body that is running.
#[derive(Default)]
pub(super) struct Body {
    task: u64,
    /// Whether so many tasks are ready that brief kernels gain from a graph.
    has_company: bool,
    /// That of its slowest kernel.
    pub pace: Pace,
    /// Whether it has queued work that may take long.
    pub is_direct: bool,
    /// An event for the tasks before this one, to be recorded ahead of such work.
    pub owed_event: Option<Arc<Event>>,
    pub has_recorded: bool,
}

impl LaunchList {
    /// `runtime` is given if the sender may have a thread of its own.
    pub(super) fn new(runtime: Option<u64>) -> Self {
        let (launches, body, paces, merging) = Default::default();
        let sender = Sender::new(runtime);
        Self { launches, body, waiting_since: None, paces, sender, merging }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.launches.len() == 0
    }

    /// Whether the driver has been given all launches, and the event after them.
    pub(super) fn is_sent(&self) -> bool {
        self.is_empty() && !self.sender.is_busy()
    }

    /// Whether there are launches for this stream, and room for another task's.
    pub(super) fn is_open_on(&self, stream_id: usize) -> bool {
        !self.is_empty() && self.launches.end.stream_id == stream_id && !self.is_full()
    }

    pub(super) fn is_full(&self) -> bool {
        self.launches.shape.tasks() == MAX_TASKS || self.launches.len() >= ENOUGH_LAUNCHES
    }

    pub(super) fn stream_id(&self) -> usize {
        self.launches.end.stream_id
    }

    /// Call for all work on the compute streams, after sending the list unless it
    /// [is open](Self::is_open_on) there.
    #[inline]
    pub(super) fn begin_task(&mut self, point: StreamPoint) {
        if self.is_empty() {
            self.launches.shape.clear();
        }
        self.launches.shape.add_task();
        self.launches.end = point;
    }

    /// The number on the stream of the list's first task.
    #[inline]
    pub(super) fn first(&self) -> u64 {
        self.launches.end.seq + 1 - self.launches.shape.tasks() as u64
    }

    /// Orders the current task after these. Those that are not in the list have been sent.
    #[inline]
    pub(super) fn follow(&mut self, tasks: TaskSet) {
        self.launches.shape.follow(tasks, self.first());
    }

    #[inline]
    pub(super) fn begin_body(
        &mut self,
        task: u64,
        has_company: bool,
        owed_event: Option<Arc<Event>>,
    ) {
        let has_company = has_company || self.launches.shape.has_brief();
        self.body = Body { task, has_company, owed_event, ..Body::default() };
    }

    #[inline]
    pub(super) fn end_body(&mut self) -> Body {
        std::mem::take(&mut self.body)
    }

    /// Makes one launch of the current body: later, as `deferred` describes it, or by `direct`.
    /// Both get `parts`.
    #[inline]
    pub(super) fn launch<P>(
        &mut self,
        (stream, kind): (&Stream, LaunchKind),
        parts: P,
        deferred: impl FnOnce(P) -> DeferredLaunch,
        direct: impl FnOnce(P) -> Result<(), DeviceError>,
    ) -> Result<(), DeviceError> {
        let defer = |list: &mut Self, parts| {
            push_ahead(&mut list.launches.each, (deferred(parts), list.body.task));
            Ok(())
        };
        self.defer_if_short((stream, kind), parts, defer, direct)
    }

    /// [`launch`](Self::launch) for a task of a kernel, given by its program, its frame and its blocks.
    ///
    /// # Safety
    ///
    /// That is a valid launch of the program's small entry, of this kind, and the body's only one.
    #[inline]
    pub(super) unsafe fn launch_mergeable(
        &mut self,
        (stream, kind): (&Stream, LaunchKind),
        launch: (&'static Program, &[u64], usize),
        direct: impl FnOnce() -> Result<(), DeviceError>,
    ) -> Result<(), DeviceError> {
        let defer = |list: &mut Self, ()| {
            if !list.merging.contains(&ptr::from_ref(launch.0).addr()) {
                list.prepare_to_merge(launch.0, stream)?;
            }
            let task = (list.launches.shape.tasks() - 1, list.body.task);
            // SAFETY: the caller's promise. A kind is deferred only once the device has accepted it.
            unsafe { list.launches.frames.push(launch, task) };
            Ok(())
        };
        self.defer_if_short((stream, kind), (), defer, |()| direct())
    }

    /// Loads the entry for several tasks, by a launch of none.
    #[cold]
    fn prepare_to_merge(&mut self, program: &Program, stream: &Stream) -> Result<(), DeviceError> {
        let mut table = Vec::new();
        let (kernel, shape) = program.together(iter::empty(), &mut table);
        // SAFETY: it touches no memory.
        unsafe { stream.launch(kernel, shape, (RawArg(&table),)) }?;
        self.merging.insert(ptr::from_ref(program).addr());
        Ok(())
    }

    #[inline(always)]
    fn defer_if_short<P>(
        &mut self,
        (stream, kind): (&Stream, LaunchKind),
        parts: P,
        defer: impl FnOnce(&mut Self, P) -> Result<(), DeviceError>,
        direct: impl FnOnce(P) -> Result<(), DeviceError>,
    ) -> Result<(), DeviceError> {
        let (pace, is_probe_due) = self.paces.look_up(&kind);
        self.body.pace = self.body.pace.max(pace);
        let is_short = pace <= Pace::Small || pace == Pace::Brief && self.body.has_company;
        if is_short && !is_probe_due {
            if self.launches.len() == MAX_LAUNCHES {
                self.give_way(stream);
            }
            defer(self, parts)?;
            self.launches.unsent.get_or_insert_with(|| UnsentLaunches::new(stream.device()));
            self.launches.shape.add_launch(pace);
            return Ok(());
        }
        if is_short {
            self.send(stream)
        } else {
            self.give_way(stream)
        }
        let probe = is_probe_due.then(|| Probe::begin(stream)).flatten();
        direct(parts)?;
        probe.into_iter().for_each(|probe| self.paces.end_probe(&kind, probe, stream));
        Ok(())
    }

    /// Call before the current body queues work that may take long.
    pub(super) fn give_way(&mut self, stream: &Stream) {
        self.send(stream);
        if !std::mem::replace(&mut self.body.is_direct, true) {
            self.body.has_recorded =
                self.body.owed_event.as_ref().is_some_and(|it| stream.record(it).is_ok());
        }
    }

    /// Queues all launches on their stream.
    #[inline]
    pub(super) fn send(&mut self, stream: &Stream) {
        if self.is_empty() {
            return self.sender.wait();
        }

        self.sender.send(&mut self.launches, stream);
        self.restart();
    }

    pub(super) fn can_send_ahead(&mut self, device: &Device) -> bool {
        self.launches.len() >= WORTH_A_THREAD && self.sender.has_thread(device)
    }

    /// Has another thread queue the launches, and record `event` after them. The event must not be used
    /// while the list [is sending](Self::is_sending).
    pub(super) fn send_ahead(&mut self, stream: Arc<Stream>, event: Arc<Event>) {
        self.sender.send_ahead(&mut self.launches, stream, event);
        self.restart();
    }

    pub(super) fn is_sending(&mut self) -> bool {
        self.sender.catch_up();
        self.sender.is_busy()
    }

    /// Forgets the launches that have not been sent.
    pub(super) fn discard(&mut self) {
        self.sender.wait();
        self.launches.clear();
        self.restart();
    }

    /// The current task may go on with more launches.
    fn restart(&mut self) {
        self.launches.shape.clear();
        self.launches.shape.add_task();
        self.waiting_since = None;
    }

    /// The age of the launches counts from the first call for them.
    pub(super) fn is_overdue(&mut self, now: Instant) -> bool {
        now - *self.waiting_since.get_or_insert(now) > MAX_AGE
    }

    pub(super) fn note_done(&mut self, done: VectorClock) {
        self.launches.done = done;
    }

    /// Call when deferred kernels have taken far longer than was measured.
    pub(super) fn measure_again(&mut self) {
        self.paces.forget();
    }

    pub(super) fn has_refusals(&self) -> bool {
        !self.sender.refusals.is_empty()
    }

    pub(super) fn take_refusal(&mut self, task: u64) -> Option<DeviceError> {
        if self.has_refusals() { self.sender.refusals.remove(&task) } else { None }
    }
}
