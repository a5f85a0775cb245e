//! A time limit that stands still while this process is stopped, as by Ctrl-Z.

use std::time::{Duration, Instant};

const SLICE: Duration = Duration::from_millis(100);

pub struct Timer {
    left: Duration,
    last: Instant,
}

impl Timer {
    pub fn new(limit: Duration) -> Self {
        Self { left: limit, last: Instant::now() }
    }

    /// How long to wait before asking again, unless the time is up.
    pub fn slice(&mut self) -> Option<Duration> {
        let last = std::mem::replace(&mut self.last, Instant::now());
        self.left = self.left.saturating_sub((self.last - last).min(2 * SLICE));
        (!self.left.is_zero()).then(|| self.left.min(SLICE))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_pause_costs_little() {
        let mut timer = Timer::new(3 * SLICE);
        let mut after_a_pause = || {
            timer.last -= 5 * SLICE;
            timer.slice()
        };
        assert_eq!([after_a_pause(), after_a_pause()], [Some(SLICE), None]);
    }
}
