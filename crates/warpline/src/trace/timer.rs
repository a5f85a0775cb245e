//! Spans on one device, timed by its own clock.
//!
//! A span is a timing event before some work and one after it. Nothing ever waits for them: they
//! are read, and reused, once they happen to be done.

use std::collections::{BTreeMap, VecDeque};
use std::time::Instant;

use parking_lot::Mutex;
use warpline_device::{Device, DeviceError, Event, Stream};

use super::align::{Reading, to_host};
use super::span::{Label, Row, TimedSpan};

/// Spans are read once this many are pending. The oldest is then likely to be done.
const BACKLOG: usize = 64;

/// The driver gives the time between two events as an `f32` of milliseconds, which is accurate to
/// 0.06 µs up to this many.
const ANCHOR_REACH: f32 = 1000.0;

pub(crate) struct Timer {
    device: Device,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    spare: Vec<Event>,
    /// In the order in which they were queued, so that the anchor moves on with them.
    pending: VecDeque<Pending>,
    read: Vec<(Row, Label, [Reading; 2])>,
    /// The event that others are measured from, and its own time in seconds.
    anchor: Option<(Event, f64)>,
    lost: u64,
}

type Pending = (Row, Label, [TimingEvent; 2]);

/// A timing event on a stream.
pub(crate) struct TimingEvent {
    event: Event,
    queued: Instant,
}

impl Timer {
    pub fn new(device: Device) -> Self {
        Self { device, state: Mutex::default() }
    }

    /// Begins a span with the stream's next work. `None` if the device cannot time it.
    #[cold]
    pub fn begin(&self, stream: &Stream) -> Option<TimingEvent> {
        self.record_event(stream).inspect_err(|_| self.state.lock().lost += 1).ok()
    }

    /// Ends a span, on the stream on which it began.
    #[cold]
    pub fn end(&self, start: TimingEvent, stream: &Stream, row: Row, label: Label) {
        let end = self.record_event(stream);
        let mut state = self.state.lock();
        match end {
            Ok(end) => state.pending.push_back((row, label, [start, end])),
            Err(_) => state.lost += 1,
        }
        while state.pending.len() > BACKLOG
            && let Some(span) = state.pending.pop_front()
        {
            if let Some(unfinished) = state.read_span(span) {
                return state.pending.push_front(unfinished);
            }
        }
    }

    fn record_event(&self, stream: &Stream) -> Result<TimingEvent, DeviceError> {
        let spare = self.state.lock().spare.pop();
        let event = spare.map_or_else(|| self.device.timing_event(), Ok)?;
        let queued = Instant::now();
        stream.record(&event).map(|()| TimingEvent { event, queued })
    }

    /// The spans that have run since the last call, and how many were lost.
    pub(super) fn take(&self) -> (Vec<TimedSpan>, u64) {
        let mut state = self.state.lock();
        let pending = std::mem::take(&mut state.pending);
        state.pending = pending.into_iter().filter_map(|span| state.read_span(span)).collect();
        let (read, lost) = (std::mem::take(&mut state.read), std::mem::take(&mut state.lost));
        drop(state);

        let times = to_host(&Vec::from_iter(read.iter().flat_map(|(_, _, readings)| *readings)));
        let mut free_from = BTreeMap::new();
        let span = |((row, label, _), times): (_, &[Instant])| {
            // Rounding must not make neighbours overlap, which a viewer would take for nesting.
            let free_from = free_from.entry(row).or_insert(times[0]);
            let start = times[0].max(*free_from);
            *free_from = times[1].max(start);
            TimedSpan { row, label, start, end: *free_from }
        };
        (read.into_iter().zip(times.chunks(2)).map(span).collect(), lost)
    }
}

impl State {
    /// Gives the span back if it has not run yet.
    fn read_span(&mut self, (row, label, events): Pending) -> Option<Pending> {
        if events[1].event.is_done() == Ok(false) {
            return Some((row, label, events));
        }
        match events.map(|event| self.read_event(event)) {
            [Ok(start), Ok(end)] => self.read.push((row, label, [start, end])),
            _ => self.lost += 1,
        }
        None
    }

    fn read_event(
        &mut self,
        TimingEvent { event, queued }: TimingEvent,
    ) -> Result<Reading, DeviceError> {
        let Some((anchor, anchor_time)) = &mut self.anchor else {
            self.anchor = Some((event, 0.0));
            return Ok(Reading { queued, seconds: 0.0 });
        };
        let millis = event.millis_since(anchor)?;
        let seconds = *anchor_time + f64::from(millis) / 1e3;
        if millis.abs() > ANCHOR_REACH {
            *anchor_time = seconds;
            self.spare.push(std::mem::replace(anchor, event));
        } else {
            self.spare.push(event);
        }
        Ok(Reading { queued, seconds })
    }
}
