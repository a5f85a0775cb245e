//! A device's streams as timelines, and what is known about their progress.
//!
//! The work on each stream is numbered from 1, and the last work queued is the stream's *tail*. A
//! stream's vector clock holds, for every stream, the last work that this tail is ordered after. So
//! a wait that an earlier one implies is skipped. An event is recorded only where another stream or
//! the host needs that point. Once it has fired, all the work in its clock has run.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use warpline_device::{Device, DeviceError, Event, Stream};

use super::context::Gpu;
use super::resources::{StreamProgress, StreamResources};
use crate::Cause;
use crate::graph::Task;

/// Five ordinary streams, two urgent ones and one for uploads.
pub(crate) const STREAMS: usize = 8;

/// The position of one task on one stream. The default precedes all work.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct StreamPoint {
    pub stream_id: usize,
    pub seq: u64,
}

/// One point on each stream. It stands for all the work up to those points.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct VectorClock(pub [u64; STREAMS]);

impl VectorClock {
    pub fn include(&mut self, point: StreamPoint) {
        self.0[point.stream_id] = self.0[point.stream_id].max(point.seq);
    }

    pub fn merge(&mut self, other: &Self) {
        self.0.iter_mut().zip(other.0).for_each(|(own, other)| *own = other.max(*own));
    }

    pub fn has(&self, point: StreamPoint) -> bool {
        self.0[point.stream_id] >= point.seq
    }

    pub fn covers(&self, other: &Self) -> bool {
        self.0.iter().zip(other.0).all(|(&own, other)| own >= other)
    }
}

pub(crate) const ORDINARY: usize = 5;

/// The streams for priority 1 and for all higher priorities.
pub(crate) const URGENT: [usize; 2] = [5, 6];

pub(crate) const UPLOADS: usize = 7;

/// 0 for the ordinary streams, and 1 or 2 for an urgent one.
pub(crate) fn urgency(priority: i32) -> usize {
    priority.clamp(0, 2) as usize
}

/// The most launches between two events.
pub(super) const LAUNCHES_PER_EVENT: u64 = 128;

/// How far the launcher may run ahead on one stream. The driver blocks at about a thousand
/// launches, and what is queued can no longer make way for a task of higher priority.
const MAX_TASKS_AHEAD: u64 = 512;

const MAX_EVENTS_AHEAD: usize = 8;

const MAX_TIME_AHEAD: Duration = Duration::from_millis(2);

pub(super) struct Streams {
    device: Device,
    timelines: [StreamTimeline; STREAMS],
    /// What is known to have run.
    pub done: VectorClock,
    /// Set once the device has died. All work then counts as done.
    pub death: Option<DeviceError>,
    pub polled_at: Instant,
    spare_events: Vec<Event>,
    /// Counts the tasks that have been launched.
    launched: u64,
}

#[derive(Default)]
struct StreamTimeline {
    /// Dropped before the stream, which the user's handles in it may refer to.
    resources: StreamResources,
    stream: Option<Arc<Stream>>,
    clock: VectorClock,
    /// Whether a task that will go on another stream waits for this one's tail.
    is_tail_awaited: bool,
    events: VecDeque<PendingEvent>,
    /// Launched tasks, each with its number on the stream and its number among all the device's tasks.
    in_flight: VecDeque<(u64, u64, Task)>,
}

/// An event that has been recorded, and is not known to have fired.
struct PendingEvent {
    clock: VectorClock,
    event: Event,
    recorded_at: Instant,
}

impl Streams {
    pub fn new(device: Device) -> Self {
        let (timelines, done, death, spare_events) = Default::default();
        Self {
            device,
            timelines,
            done,
            death,
            polled_at: Instant::now(),
            spare_events,
            launched: 0,
        }
    }

    pub fn tail(&self, id: usize) -> u64 {
        self.timelines[id].clock.0[id]
    }

    pub fn tails(&self) -> VectorClock {
        VectorClock(std::array::from_fn(|id| self.tail(id)))
    }

    /// How much of the stream's work is not known to have run.
    pub fn backlog(&self, id: usize) -> u64 {
        self.tail(id) - self.done.0[id]
    }

    pub fn are_idle(&self) -> bool {
        self.done == self.tails()
    }

    /// How much of the backlog comes after the stream's last event.
    fn since_last_event(&self, id: usize) -> u64 {
        let covered = self.timelines[id].events.back().map_or(0, |last| last.clock.0[id]);
        self.tail(id) - covered.max(self.done.0[id])
    }

    /// The last upload that the stream's next task follows without a further wait.
    pub fn uploads_awaited(&self, id: usize) -> u64 {
        self.timelines[id].clock.0[UPLOADS].max(self.done.0[UPLOADS])
    }

    /// How long the stream's oldest event had been pending at the last poll.
    pub fn lag(&self, id: usize) -> Duration {
        let oldest = self.timelines[id].events.front();
        oldest.map_or(Duration::ZERO, |oldest| {
            self.polled_at.saturating_duration_since(oldest.recorded_at)
        })
    }

    pub fn is_full(&self, id: usize) -> bool {
        let events = self.timelines[id].events.len();
        self.backlog(id) >= MAX_TASKS_AHEAD
            || events >= MAX_EVENTS_AHEAD
            || events >= 2 && self.lag(id) > MAX_TIME_AHEAD
    }

    /// Creates the stream, unless it exists.
    pub fn open(&mut self, id: usize) -> Result<(), DeviceError> {
        if self.timelines[id].stream.is_none() {
            let create = if URGENT.contains(&id) { Device::urgent_stream } else { Device::stream };
            self.timelines[id].stream = Some(Arc::new(create(&self.device)?));
        }
        Ok(())
    }

    pub fn stream(&self, id: usize) -> &Stream {
        self.timelines[id].stream.as_ref().expect("a stream is opened before it gets work")
    }

    /// What the body at `point` gets.
    pub fn gpu(&mut self, point: StreamPoint) -> Gpu<'_> {
        let progress = StreamProgress { now: point.seq, retired: self.done.0[point.stream_id] };
        let StreamTimeline { stream, resources, .. } = &mut self.timelines[point.stream_id];
        Gpu::new(stream.as_ref().expect("the stream is open"), resources, progress)
    }

    /// The point of the work that is about to be queued on the stream.
    pub fn advance(&mut self, id: usize) -> StreamPoint {
        self.timelines[id].clock.0[id] += 1;
        StreamPoint { stream_id: id, seq: self.tail(id) }
    }

    /// Like `advance`, for uploads that have just been queued on the copy engine's `stream`.
    /// Returns `None` if nothing was queued, because there is no such stream or the device is dead.
    pub fn advance_uploads(
        &mut self,
        stream: impl FnOnce() -> Option<Arc<Stream>>,
    ) -> Option<StreamPoint> {
        let known = &mut self.timelines[UPLOADS].stream;
        *known = known.take().or_else(stream);
        (known.is_some() && self.death.is_none()).then(|| self.advance(UPLOADS))
    }

    /// Keeps the task at the stream's tail until it has run. `successors` is how many tasks are
    /// known to wait for it.
    pub fn keep_until_done(&mut self, point: StreamPoint, task: Task, is_awaited: bool) {
        let timeline = &mut self.timelines[point.stream_id];
        timeline.is_tail_awaited = is_awaited;
        self.launched += 1;
        timeline.in_flight.push_back((point.seq, self.launched, task));
    }

    /// Records an event at the stream's tail, unless the tail has one or has run.
    pub fn record_event(&mut self, id: usize) -> Result<(), DeviceError> {
        if self.since_last_event(id) > 0 {
            let event = self.spare_events.pop().map_or_else(|| self.device.event(), Ok)?;
            self.stream(id).record(&event)?;
            let timeline = &mut self.timelines[id];
            timeline.events.push_back(PendingEvent {
                clock: timeline.clock,
                event,
                recorded_at: Instant::now(),
            });
        }
        Ok(())
    }

    /// Records an event on each compute stream that has a backlog and no pending event.
    pub fn record_first_events(&mut self) {
        for id in 0..UPLOADS {
            if self.since_last_event(id) == self.backlog(id) {
                let _ = self.record_event(id);
            }
        }
    }

    /// Makes the stream ready for a task that must follow `needs`.
    ///
    /// An event covers all earlier work on its stream. So if the task is unrelated to the tail or
    /// needs an upload, the tail gets an event first. Otherwise, tasks that wait for the tail would
    /// wait for this task too.
    pub fn prepare(
        &mut self,
        id: usize,
        needs: &VectorClock,
        is_only_stream: bool,
    ) -> Result<(), DeviceError> {
        let continues_tail = needs.0[id] == self.tail(id) && !self.timelines[id].is_tail_awaited;
        let awaits_upload = needs.0[UPLOADS] > self.uploads_awaited(id);
        let shares_event = !awaits_upload && (continues_tail || is_only_stream);
        if !shares_event || self.since_last_event(id) >= LAUNCHES_PER_EVENT {
            self.record_event(id)?;
        }
        self.order_after(id, needs)
    }

    /// Orders what is queued on the stream from now on after `needs`.
    fn order_after(&mut self, id: usize, needs: &VectorClock) -> Result<(), DeviceError> {
        for (other, &seq) in needs.0.iter().enumerate() {
            let point = StreamPoint { stream_id: other, seq };
            if self.timelines[id].clock.has(point) || self.done.has(point) {
                continue;
            }
            if self.timelines[other].events.back().is_none_or(|last| !last.clock.has(point)) {
                self.record_event(other)?;
            }
            let pending = self.timelines[other].events.iter().find(|each| each.clock.has(point));
            let pending = pending.expect("the tail has an event");
            self.stream(id).wait(&pending.event)?;
            let learned = pending.clock;
            self.timelines[id].clock.merge(&learned);
        }
        Ok(())
    }

    /// Updates `done` from the events. With `whole_streams`, also queries the streams whose tail
    /// has no event.
    pub fn poll(&mut self, whole_streams: bool) {
        if let Err(error) = (0..STREAMS).try_for_each(|id| self.poll_one(id, whole_streams)) {
            self.die(error);
        }
        for (id, timeline) in self.timelines.iter_mut().enumerate() {
            let fired = timeline.events.partition_point(|each| each.clock.0[id] <= self.done.0[id]);
            self.spare_events.extend(timeline.events.drain(..fired).map(|each| each.event));
        }
        self.polled_at = Instant::now();
    }

    fn poll_one(&mut self, id: usize, whole_stream: bool) -> Result<(), DeviceError> {
        for pending in &self.timelines[id].events {
            if self.done.0[id] < pending.clock.0[id] {
                if !pending.event.is_done()? {
                    return Ok(());
                }
                self.done.merge(&pending.clock);
            }
        }
        if whole_stream && self.backlog(id) > 0 && self.stream(id).is_done()? {
            self.done.merge(&self.timelines[id].clock);
        }
        Ok(())
    }

    /// Waits on the host for all queued work. This is the fallback when the device cannot order it.
    pub fn drain(&mut self) {
        let mut streams = self.timelines.iter().filter_map(|timeline| timeline.stream.as_ref());
        match streams.try_for_each(|stream| stream.synchronize()) {
            Ok(()) => self.done = self.tails(),
            Err(error) => self.die(error),
        }
        self.poll(false);
    }

    fn die(&mut self, error: DeviceError) {
        for (timeline, done) in self.timelines.iter_mut().zip(self.done.0) {
            for (.., task) in timeline.in_flight.iter_mut().filter(|(seq, ..)| *seq > done) {
                task.fail(Cause::Device(error.clone()));
            }
        }
        self.done = self.tails();
        self.death.get_or_insert(error);
    }

    /// Moves the tasks that have run to `completed`, in the order of their launches.
    pub fn take_completed(&mut self, completed: &mut Vec<(u64, Task)>) {
        for (timeline, done) in self.timelines.iter_mut().zip(self.done.0) {
            let count = timeline.in_flight.partition_point(|(seq, ..)| *seq <= done);
            completed
                .extend(timeline.in_flight.drain(..count).map(|(_, number, task)| (number, task)));
        }
        completed.sort_unstable_by_key(|(number, _)| *number);
    }
}

impl Drop for Streams {
    fn drop(&mut self) {
        self.drain();
    }
}
