//! A device's streams as timelines, and what is known about their progress.
//!
//! The work on each stream is numbered from 1, and the last work queued is the stream's *tail*. A
//! stream's vector clock holds, for every stream, the last work that this tail is ordered after. So
//! a wait that an earlier one implies is skipped. An event is recorded only where another stream or
//! the host needs that point. Once it has fired, all the work in its clock has run.
//!
//! The latest work may not have reached the driver yet: see [`short`].

mod clock;
mod short;

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use warpline_device::{Device, DeviceError, DeviceSlice, Event, Stream};

use super::deferred::LaunchList;
use super::resources::StreamResources;
use crate::graph::{Scheduler, Task};
use crate::{Builder, Cause};
pub(crate) use clock::{StreamPoint, VectorClock};

/// Five ordinary streams, two urgent ones and one for uploads.
pub(crate) const STREAMS: usize = 8;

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
    pub list: LaunchList,
    /// Whether bodies get the list. A trace needs events around each task, so it gets none.
    defers: bool,
    /// Whether the times of kernels are real.
    checks_pace: bool,
    timelines: [StreamTimeline; STREAMS],
    /// What is known to have run.
    pub done: VectorClock,
    /// Set once the device has died. All work then counts as done.
    pub death: Option<DeviceError>,
    pub polled_at: Instant,
    spare_events: Vec<Arc<Event>>,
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
    /// The last work that is long, or waits for long work elsewhere.
    long: u64,
    /// The same, if the tail turns out to be short.
    long_before_tail: u64,
    /// Whether short work has been queued in place of an event. Long work must not be.
    owes_event: bool,
    /// What was known to have run when the stream was first seen to be stuck at short work, and when.
    stuck_at: Option<(u64, Instant)>,
    events: VecDeque<PendingEvent>,
    /// Launched tasks, each with its number on the stream and its number among all the device's tasks.
    in_flight: VecDeque<(u64, u64, Task)>,
}

/// When a task may share an event with unrelated work before it.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Sharing {
    Never,
    /// If both are short. Its body may still show that it is not.
    IfShort,
    Always,
}

/// An event that has been recorded, and is not known to have fired.
struct PendingEvent {
    clock: VectorClock,
    event: Arc<Event>,
    recorded_at: Instant,
}

impl StreamTimeline {
    fn stream(&self) -> &Stream {
        self.stream.as_ref().expect("a stream is opened before it gets work")
    }

    #[inline]
    fn advance(&mut self, stream_id: usize) -> StreamPoint {
        self.clock.0[stream_id] += 1;
        let seq = self.clock.0[stream_id];
        self.long_before_tail = std::mem::replace(&mut self.long, seq);
        StreamPoint { stream_id, seq }
    }

    fn add_event(&mut self, event: Arc<Event>, clock: VectorClock) {
        self.events.push_back(PendingEvent { clock, event, recorded_at: Instant::now() });
        self.owes_event = false;
    }
}

impl Streams {
    pub fn new(scheduler: &Scheduler, device: Device) -> Self {
        let Builder { trace, threads, .. } = scheduler.settings;
        let is_assumed = device.assumed_kernel_time().is_some();
        let (timelines, done, death, spare_events) = Default::default();
        Self {
            defers: !trace && (device.is_cuda() || is_assumed),
            checks_pace: device.is_cuda() && !is_assumed,
            // The submitter and the launcher take two cores.
            list: LaunchList::new((threads > 2).then_some(scheduler.id)),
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

    /// The stream, with all of its work so far queued.
    pub fn stream(&mut self, id: usize) -> &Stream {
        let stream = self.timelines[id].stream();
        if self.list.stream_id() == id {
            self.list.send(stream);
        }
        stream
    }

    /// The point of the work that is about to be queued on a compute stream.
    #[inline]
    pub fn advance(&mut self, id: usize) -> StreamPoint {
        if self.list.stream_id() != id || !self.list.is_empty() && !self.list.is_open_on(id) {
            self.send_list();
        }
        let point = self.timelines[id].advance(id);
        self.list.begin_task(point);
        point
    }

    /// Like `advance`, for uploads that have just been queued on the copy engine's `stream`.
    /// Returns `None` if nothing was queued, because there is no such stream or the device is dead.
    pub fn advance_uploads(
        &mut self,
        stream: impl FnOnce() -> Option<Arc<Stream>>,
    ) -> Option<StreamPoint> {
        let known = &mut self.timelines[UPLOADS].stream;
        *known = known.take().or_else(stream);
        (known.is_some() && self.death.is_none()).then(|| self.timelines[UPLOADS].advance(UPLOADS))
    }

    /// Keeps the task at the stream's tail until it has run.
    pub fn keep_until_done(&mut self, point: StreamPoint, task: Task, is_awaited: bool) {
        let timeline = &mut self.timelines[point.stream_id];
        timeline.is_tail_awaited = is_awaited;
        self.launched += 1;
        timeline.in_flight.push_back((point.seq, self.launched, task));
    }

    /// Records an event at the stream's tail, unless the tail has one or has run.
    pub fn record_event(&mut self, id: usize) -> Result<(), DeviceError> {
        if self.since_last_event(id) > 0 {
            let event = self.new_event()?;
            self.stream(id).record(&event)?;
            let timeline = &mut self.timelines[id];
            timeline.add_event(event, timeline.clock);
        }
        Ok(())
    }

    fn new_event(&mut self) -> Result<Arc<Event>, DeviceError> {
        self.spare_events.pop().map_or_else(|| self.device.event().map(Arc::new), Ok)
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
    /// wait for this task too. `sharing` says when that is accepted.
    #[inline]
    pub fn prepare(
        &mut self,
        id: usize,
        needs: &VectorClock,
        sharing: Sharing,
    ) -> Result<(), DeviceError> {
        let (unmarked, timeline) = (self.since_last_event(id), &self.timelines[id]);
        let continues_tail = needs.0[id] == self.tail(id) && !timeline.is_tail_awaited;
        let wants_event = unmarked > 0 && (!continues_tail || timeline.owes_event);
        let awaits_upload = needs.0[UPLOADS] > self.uploads_awaited(id);
        let is_put_off =
            sharing == Sharing::IfShort && self.is_tail_short(id) && self.is_clear(id, needs);
        // An event would cut the list short, and with it a shape that may recur.
        let is_overdue = !self.list.is_open_on(id)
            && (unmarked >= LAUNCHES_PER_EVENT
                || self.list.is_full() && self.list.stream_id() == id);
        self.timelines[id].owes_event = wants_event && is_put_off;
        if awaits_upload || is_overdue || wants_event && !is_put_off && sharing != Sharing::Always {
            let is_sent = is_put_off && self.list.stream_id() == id && self.send_list_ahead();
            if !is_sent {
                self.record_event(id)?;
            }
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
            self.send_list();
            let pending = self.timelines[other].events.iter().find(|each| each.clock.has(point));
            let pending = pending.expect("the tail has an event");
            self.timelines[id].stream().wait(&pending.event)?;
            let learned = pending.clock;
            self.timelines[id].clock.merge(&learned);
            if self.has_long_work(other) {
                self.timelines[id].long = self.tail(id) + 1;
            }
        }
        Ok(())
    }

    /// Updates `done` from the events. With `whole_streams`, also queries the streams whose tail
    /// has no event, for which the list must have been sent.
    pub fn poll(&mut self, whole_streams: bool) {
        if let Err(error) = (0..STREAMS).try_for_each(|id| self.poll_one(id, whole_streams)) {
            self.die(error);
        }
        for (id, timeline) in self.timelines.iter_mut().enumerate() {
            let fired = timeline.events.partition_point(|each| each.clock.0[id] <= self.done.0[id]);
            self.spare_events.extend(timeline.events.drain(..fired).map(|each| each.event));
        }
        self.polled_at = Instant::now();
        self.list.note_done(self.done);
        if self.checks_pace {
            self.check_pace(self.list.stream_id());
        }
    }

    fn poll_one(&mut self, id: usize, whole_stream: bool) -> Result<(), DeviceError> {
        let (events, is_sending) =
            (&self.timelines[id].events, self.list.stream_id() == id && self.list.is_sending());
        for pending in events.range(..events.len() - usize::from(is_sending)) {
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
        self.send_list();
        let mut streams = self.timelines.iter().filter_map(|timeline| timeline.stream.as_ref());
        match streams.try_for_each(|stream| stream.synchronize()) {
            Ok(()) => self.done = self.tails(),
            Err(error) => self.die(error),
        }
        self.poll(false);
    }

    fn die(&mut self, error: DeviceError) {
        self.list.discard();
        for (timeline, done) in self.timelines.iter_mut().zip(self.done.0) {
            for (.., task) in timeline.in_flight.iter_mut().filter(|(seq, ..)| *seq > done) {
                task.fail(Cause::Device(error.clone()));
            }
        }
        self.done = self.tails();
        self.death.get_or_insert(error);
    }

    /// Those of the streams that have no work.
    pub fn take_workspaces(&mut self) -> Vec<DeviceSlice<u8>> {
        let all = self.timelines.iter_mut().zip(self.done.0).enumerate();
        all.filter(|(id, (timeline, done))| timeline.clock.0[*id] == *done)
            .flat_map(|(_, (timeline, _))| timeline.resources.workspaces.drain(..))
            .collect()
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
