//! Polling a device without burning a core.

use std::time::{Duration, Instant};

/// Spins through short waits. In a long one it sleeps for a small share of the time so far.
pub(crate) struct Backoff {
    began: Option<Instant>,
}

const SPIN: Duration = Duration::from_micros(200);
const LONGEST_NAP: Duration = Duration::from_millis(1);

impl Backoff {
    pub fn new() -> Self {
        Self { began: None }
    }

    /// How long to sleep before the next poll, if at all.
    pub fn nap(&mut self) -> Option<Duration> {
        let waited = self.began.get_or_insert_with(Instant::now).elapsed();
        (waited > SPIN).then(|| LONGEST_NAP.min(waited / 8))
    }

    pub fn snooze(&mut self) {
        self.nap().map_or_else(std::thread::yield_now, std::thread::sleep);
    }
}
