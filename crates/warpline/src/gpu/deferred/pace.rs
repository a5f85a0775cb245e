//! How long each kind of launch takes on the device.
//!
//! A graph gives up the overlap that streams have, so only kernels that are known to be short may wait
//! for one. Now and then one launch of a kind is a *probe*: it goes straight to the driver, between two
//! timing events. That also shows that the driver accepts the kind, so an illegal launch is never deferred.

use std::time::{Duration, Instant};

use rustc_hash::FxHashMap;
use warpline_device::{DeviceError, Event, LaunchKind, Stream};

/// The longest kernel of each pace, in microseconds.
const LIMITS: [(f32, Pace); 3] = [(2.5, Pace::Tiny), (7.0, Pace::Small), (50.0, Pace::Brief)];

/// How far apart the events of an empty kernel are, in microseconds.
const EMPTY_PROBE: f32 = 3.0;

/// An idle device passes a probe's first event while the host is still launching, so that time is taken
/// off. If it is more than this, the probe says nothing.
const LONGEST_LAUNCH: Duration = Duration::from_micros(40);

/// The least and the most launches of a kind between two probes. Fewer than the least need no graph.
const MIN_INTERVAL: u32 = 8;
const MAX_INTERVAL: u32 = 1 << 13;

/// How many launches pass before a probe is asked for its time, and between two tries.
const READ_INTERVAL: u32 = 2;

const MAX_KINDS: usize = 4096;

/// After this many launches, an earlier surprise no longer counts.
const FORGIVEN_AFTER: u64 = 1 << 16;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Pace {
    /// Shorter than a launch, so it loses nothing if it runs alone.
    #[default]
    Tiny,
    /// About as long as a launch. It gains from running beside many others.
    Small,
    /// It must overlap with others, but these may all wait for each other's end.
    Brief,
    /// It needs a stream. A kind that has not been timed counts as this.
    Long,
}

pub(super) struct Paces {
    kinds: FxHashMap<LaunchKind, Timings>,
    /// The launches of a new kind before its first probe.
    warm_up: u32,
    /// Launches since the last surprise.
    launches: u64,
}

struct Timings {
    /// The shorter of the last two probes, since a busy host can only make one look longer.
    pace: Pace,
    latest: Pace,
    /// Launches until the next probe, or until `probe` is read.
    countdown: u32,
    interval: u32,
    probe: Option<Probe>,
}

/// The timing of one launch. If the device refuses any part of it, a later probe makes up for that.
pub(super) struct Probe {
    start: Event,
    end: Event,
    began_at: Instant,
    launching: Duration,
    assumed: Option<Duration>,
}

impl Probe {
    #[cold]
    pub fn begin(stream: &Stream) -> Option<Self> {
        let (start, end) =
            (stream.device().timing_event().ok()?, stream.device().timing_event().ok()?);
        let assumed = stream.device().assumed_kernel_time();
        stream.record(&start).ok()?;
        let began_at = Instant::now();
        Some(Self { start, end, began_at, launching: Duration::ZERO, assumed })
    }

    fn end(mut self, stream: &Stream) -> Option<Self> {
        let launching = self.began_at.elapsed();
        stream.record(&self.end).ok()?;
        if self.assumed.is_none() && self.start.is_done().ok()? {
            self.launching = launching;
        }
        (self.launching <= LONGEST_LAUNCH).then_some(self)
    }

    fn read(&self) -> Result<Pace, DeviceError> {
        let between = 1e3 * self.end.millis_since(&self.start)?;
        let measured = between - EMPTY_PROBE.max(1e6 * self.launching.as_secs_f32());
        let micros = self.assumed.map_or(measured, |time| 1e6 * time.as_secs_f32());

        Ok(LIMITS.iter().find(|(most, _)| micros <= *most).map_or(Pace::Long, |(_, pace)| *pace))
    }
}

impl Default for Paces {
    fn default() -> Self {
        Self { kinds: FxHashMap::default(), warm_up: MIN_INTERVAL, launches: FORGIVEN_AFTER }
    }
}

impl Paces {
    /// Counts a launch. Returns its pace, and whether it is to be a probe.
    #[inline]
    pub fn look_up(&mut self, kind: &LaunchKind) -> (Pace, bool) {
        self.launches += 1;
        let Some(timings) = self.kinds.get_mut(kind) else { return self.add(kind) };
        timings.countdown -= 1;
        let is_probe_due = timings.countdown == 0 && timings.restart_countdown();
        (timings.pace, is_probe_due)
    }

    #[cold]
    fn add(&mut self, kind: &LaunchKind) -> (Pace, bool) {
        if self.kinds.len() == MAX_KINDS {
            self.kinds.clear();
        }
        let (pace, countdown, interval) = (Pace::Long, self.warm_up, MIN_INTERVAL);
        self.kinds.insert(*kind, Timings { pace, latest: pace, countdown, interval, probe: None });
        (pace, false)
    }

    /// Call once the driver has accepted the probe's launch.
    #[cold]
    pub fn end_probe(&mut self, kind: &LaunchKind, probe: Probe, stream: &Stream) {
        let probe = probe.end(stream);
        let Some(timings) = self.kinds.get_mut(kind) else { return };
        (timings.probe, timings.countdown) = match probe {
            None => (None, MIN_INTERVAL),
            Some(_) if kind.suits_graphs(stream.device()) => (probe, READ_INTERVAL),
            Some(_) => (None, u32::MAX),
        };
    }

    /// Starts afresh after a surprise. If those come in a row, each makes the next probes later, so a
    /// kernel whose time depends on its arguments ends up on streams.
    pub fn forget(&mut self) {
        let is_repeated = std::mem::take(&mut self.launches) < FORGIVEN_AFTER;
        self.warm_up = if is_repeated { (8 * self.warm_up).min(1 << 20) } else { MIN_INTERVAL };
        self.kinds.clear();
    }
}

impl Timings {
    /// Returns whether a probe is due. If one is under way, this reads it instead.
    #[cold]
    fn restart_countdown(&mut self) -> bool {
        let read = self.probe.as_ref().map(Probe::read);
        match read {
            Some(Err(DeviceError::NoTime)) => {
                self.countdown = READ_INTERVAL.max(self.interval / 64)
            }
            Some(Ok(pace)) => {
                let is_settled = pace.max(Pace::Small) == self.latest.max(Pace::Small);
                self.interval =
                    if is_settled { MAX_INTERVAL.min(16 * self.interval) } else { MIN_INTERVAL };
                (self.pace, self.latest) = (pace.min(self.latest), pace);
                (self.probe, self.countdown) = (None, self.interval);
            }
            None | Some(Err(_)) => (self.probe, self.countdown) = (None, self.interval),
        }
        read.is_none()
    }
}
