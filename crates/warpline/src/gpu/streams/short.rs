//! Short work on the streams, and its way through the launch list.
//!
//! Work is *short* if all its kernels could be deferred, and otherwise *long*. Short work may be queued
//! behind unrelated short work, since that delays it little. The latest may still be in the list, which is
//! sent before anything else touches its stream.

use std::time::{Duration, Instant};

use super::{ORDINARY, STREAMS, StreamPoint, StreamTimeline, Streams, UPLOADS, VectorClock};
use crate::gpu::context::Gpu;
use crate::gpu::deferred::Pace;
use crate::gpu::resources::StreamProgress;

/// No list of short work takes this long, unless its kernels have changed their pace.
const TOO_SLOW: Duration = Duration::from_millis(5);

impl Streams {
    pub fn is_tail_short(&self, id: usize) -> bool {
        self.timelines[id].long < self.tail(id)
    }

    /// Whether a task that follows `needs` can go on this stream without waiting for other long work,
    /// and without making the stream wait for any.
    #[inline]
    pub fn is_clear(&self, id: usize, needs: &VectorClock) -> bool {
        let own = &self.timelines[id];
        let is_met = |other: usize| needs.0[other] <= own.clock.0[other].max(self.done.0[other]);
        own.long <= needs.0[id].max(self.done.0[id])
            && (0..STREAMS).all(|other| is_met(other) || !self.has_long_work(other))
    }

    /// An open stream that [is clear](Self::is_clear), and if possible has the work of `needs`.
    pub fn clear_for(&self, needs: &VectorClock, preferred: usize) -> Option<usize> {
        let own = (0..UPLOADS).filter(|&id| needs.0[id] > self.done.0[id]);
        let mut candidates = own.chain([preferred]).chain(0..ORDINARY);
        candidates.find(|&id| self.timelines[id].stream.is_some() && self.is_clear(id, needs))
    }

    pub(super) fn has_long_work(&self, id: usize) -> bool {
        self.timelines[id].long > self.done.0[id]
    }

    /// Makes the tail count as long, whatever its body does.
    pub fn keep_tail_long(&mut self, id: usize) {
        self.timelines[id].long_before_tail = self.timelines[id].long;
    }

    /// Has the kernels timed again if the stream is stuck at work that was taken to be short.
    pub(super) fn check_pace(&mut self, id: usize) {
        let (done, now) = (self.done.0[id], self.polled_at);
        let is_at_short_work = self.backlog(id) > 0 && !self.has_long_work(id);
        let timeline = &mut self.timelines[id];
        let stuck = timeline.stuck_at.filter(|&(at, _)| at == done).or(Some((done, now)));
        timeline.stuck_at = stuck.filter(|_| is_at_short_work);
        if timeline.stuck_at.is_some_and(|(_, since)| now - since > TOO_SLOW) {
            timeline.long = timeline.clock.0[id];
            self.list.measure_again();
        }
    }

    /// What the work at `point` gets, if it defers nothing.
    pub fn gpu(&mut self, point: StreamPoint) -> Gpu<'_> {
        self.send_list();
        self.context(point, false)
    }

    #[inline]
    fn context(&mut self, point: StreamPoint, defers: bool) -> Gpu<'_> {
        let progress = StreamProgress { now: point.seq, retired: self.done.0[point.stream_id] };
        let StreamTimeline { stream, resources, .. } = &mut self.timelines[point.stream_id];
        let list = defers.then_some(&mut self.list);
        Gpu::new(stream.as_ref().expect("the stream is open"), resources, progress, list)
    }

    /// What the body of `task` gets. `has_company` says that many other tasks are ready.
    #[inline]
    pub fn begin_body(&mut self, point: StreamPoint, task: u64, has_company: bool) -> Gpu<'_> {
        if self.defers {
            let owed = self.timelines[point.stream_id].owes_event.then(|| self.new_event().ok());
            self.list.begin_body(task, has_company, owed.flatten());
        }
        self.context(point, self.defers)
    }

    /// Returns the pace of the body's slowest kernel.
    #[inline]
    pub fn end_body(&mut self, point: StreamPoint) -> Pace {
        if !self.defers {
            return Pace::Long;
        }
        let (body, timeline) = (self.list.end_body(), &mut self.timelines[point.stream_id]);
        match body.owed_event {
            Some(event) if body.has_recorded => {
                let mut clock = timeline.clock;
                clock.0[point.stream_id] -= 1;
                timeline.add_event(event, clock);
            }
            unused => self.spare_events.extend(unused),
        }
        if !body.is_direct {
            timeline.long = timeline.long_before_tail;
        }
        body.pace
    }

    #[inline]
    pub fn send_list(&mut self) {
        if !self.list.is_sent() {
            self.stream(self.list.stream_id());
        }
    }

    /// Whether the list may wait for more tasks, none of which is ready `now`.
    pub fn may_list_wait(&mut self, now: Instant) -> bool {
        let id = self.list.stream_id();
        self.list.is_open_on(id)
            && !self.timelines[id].is_tail_awaited
            && !self.list.is_overdue(now)
    }

    /// Sends the list from another thread if that pays, with an event after it. Returns whether it has.
    pub fn send_list_ahead(&mut self) -> bool {
        let event = self.list.can_send_ahead(&self.device).then(|| self.new_event().ok());
        let timeline = &mut self.timelines[self.list.stream_id()];
        let Some((event, stream)) = event.flatten().zip(timeline.stream.clone()) else {
            return false;
        };
        self.list.send_ahead(stream, event.clone());
        timeline.add_event(event, timeline.clock);
        true
    }
}
