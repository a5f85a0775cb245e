//! Polling a device without burning a core.

use std::time::{Duration, Instant};

use warpline_device::{DeviceError, Event, Stream};

/// Spins through short waits. In a long wait it sleeps for a fraction of the time waited so far.
pub(crate) struct Backoff {
    began: Option<Instant>,
    spin: Duration,
}

const SPIN: Duration = Duration::from_micros(200);

/// A sleep and its wake-up take about 100 µs, which would show in a round trip that is shorter than this.
const ROUND_TRIP_SPIN: Duration = Duration::from_millis(2);

/// The driver takes a lock for each poll, which many threads that poll would keep from those that copy.
const SHARED_POLL_PERIOD: Duration = Duration::from_micros(15);

/// The end of a wait is seen late by at most its length divided by this.
const NAPS: u32 = 64;

const LONGEST_NAP: Duration = Duration::from_millis(1);

impl Backoff {
    pub fn new() -> Self {
        Self { began: None, spin: SPIN }
    }

    /// For a wait after which the host goes on with a device's result.
    pub fn for_round_trip() -> Self {
        Self { began: None, spin: ROUND_TRIP_SPIN }
    }

    /// How long to sleep before the next poll, if at all.
    pub fn nap(&mut self) -> Option<Duration> {
        let waited = self.began.get_or_insert_with(Instant::now).elapsed();
        (waited > self.spin).then(|| LONGEST_NAP.min(waited / NAPS))
    }

    /// Returns `false` if it is time to sleep before the condition has come true.
    pub fn spin_until(&mut self, condition: impl Fn() -> bool) -> bool {
        while self.nap().is_none() {
            // A yield is a system call, during which the condition is not seen.
            for _ in 0..32 {
                if condition() {
                    return true;
                }
                std::hint::spin_loop();
            }
            std::thread::yield_now();
        }
        false
    }

    /// [`snooze`](Self::snooze) for one of many threads that poll a device.
    pub fn snooze_among_many(&mut self) {
        let began = Instant::now();
        self.snooze();
        while began.elapsed() < SHARED_POLL_PERIOD {
            std::hint::spin_loop();
        }
    }

    pub fn snooze(&mut self) {
        self.nap().map_or_else(std::thread::yield_now, std::thread::sleep);
    }
}

/// Orders later work on `stream` after `event`. If the stream refuses the wait, this thread waits
/// instead. Fails only if the device is dead.
pub(crate) fn wait_for_event(stream: &Stream, event: &Event) -> Result<(), DeviceError> {
    if stream.wait(event).is_err() {
        let mut backoff = Backoff::new();
        while !event.is_done()? {
            backoff.snooze();
        }
    }
    Ok(())
}
