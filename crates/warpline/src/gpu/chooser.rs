//! Which stream a task goes on.
//!
//! Spreading tasks over streams lets them overlap, but each edge between two streams costs an event
//! and a wait. That is worth it when the device is the bottleneck. So after short work, the next task
//! stays on the same stream, unless it would then wait for long work that it does not need.
//!
//! Other work, such as calls into a library, is not timed. When the device has kept up with a long burst
//! of it, the launcher is the bottleneck, and keeps to a single stream until the device falls behind or
//! the burst ends.

use std::time::Duration;

use super::streams::{ORDINARY, Streams, UPLOADS, URGENT, VectorClock, urgency};

/// A stream whose oldest event is older than this is behind.
const BEHIND: Duration = Duration::from_millis(1);

const INITIAL_THRESHOLD: u32 = 256;

const MAX_THRESHOLD: u32 = 1 << 14;

pub(super) struct StreamChooser {
    /// Launches in this burst since the device was last behind.
    streak: u32,
    /// The streak at which to switch to a single stream. It doubles each time that the device then
    /// falls behind.
    threshold: u32,
    last_stream: usize,
}

impl StreamChooser {
    pub fn new() -> Self {
        Self { streak: 0, threshold: INITIAL_THRESHOLD, last_stream: 0 }
    }

    pub fn is_on_single_stream(&self) -> bool {
        self.streak >= self.threshold
    }

    pub fn last_stream(&self) -> usize {
        self.last_stream
    }

    pub fn end_burst(&mut self) {
        (self.streak, self.threshold) = (0, INITIAL_THRESHOLD);
    }

    /// Call after each poll.
    pub fn observe(&mut self, streams: &Streams) {
        if (0..ORDINARY).any(|stream_id| streams.lag(stream_id) > BEHIND) {
            self.spread_out();
        }
    }

    fn spread_out(&mut self) {
        if self.is_on_single_stream() {
            self.threshold = MAX_THRESHOLD.min(2 * self.threshold);
        }
        self.streak = 0;
    }

    /// Returns `None` if the task has to wait for room. An urgent task gets here only when its
    /// stream has room.
    pub fn choose(
        &mut self,
        streams: &Streams,
        needs: &VectorClock,
        priority: i32,
    ) -> Option<usize> {
        if let Some(level) = urgency(priority).checked_sub(1) {
            return Some(URGENT[level]);
        }
        let last = self.last_stream;
        if streams.is_tail_short(last) && streams.is_clear(last, needs) {
            self.streak = 0;
            return (streams.list.is_open_on(last) || !streams.is_full(last)).then_some(last);
        }
        let awaits_upload = needs.0[UPLOADS] > streams.done.0[UPLOADS];
        // Whether a stream waits for an upload that this task does not need.
        let stalled = |stream_id| {
            streams.uploads_awaited(stream_id) > streams.done.0[UPLOADS].max(needs.0[UPLOADS])
        };
        if self.is_on_single_stream() && !awaits_upload && !stalled(self.last_stream) {
            if !streams.is_full(self.last_stream) {
                return Some(self.last_stream);
            }
            self.spread_out();
        }
        let inherited = (0..ORDINARY).find(|&stream_id| {
            streams.backlog(stream_id) > 0 && needs.0[stream_id] == streams.tail(stream_id)
        });
        self.last_stream = match inherited {
            Some(stream_id) => Some(stream_id).filter(|&stream_id| !streams.is_full(stream_id))?,
            None => {
                // One stream is kept clear of uploads, for tasks on resident data.
                let candidates = (0..ORDINARY - usize::from(awaits_upload))
                    .filter(|&stream_id| !streams.is_full(stream_id));
                candidates
                    .min_by_key(|&stream_id| (stalled(stream_id), streams.backlog(stream_id)))?
            }
        };
        self.streak += 1;
        Some(self.last_stream)
    }
}
