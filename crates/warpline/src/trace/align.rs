//! Putting a device's times on the host's clock.
//!
//! No event is reached before it was queued, and one on an idle stream is reached within
//! microseconds. So each event gives a lower bound on the offset between the clocks, and the best
//! of them is close. The clocks drift, so a bound is loosened by its distance in time. This needs
//! no stream of its own and no waiting, keeps the order of the events, and errs only towards early:
//! work never seems to end after the host has seen it done.

use std::time::{Duration, Instant};

/// The most that the rates of two quartz clocks are taken to differ by.
const DRIFT: f64 = 1e-4;

/// One event on both clocks.
#[derive(Clone, Copy)]
pub(super) struct Reading {
    /// Just before it was recorded.
    pub queued: Instant,
    /// When the stream reached it, from any origin.
    pub seconds: f64,
}

/// When each event was reached.
pub(super) fn to_host(readings: &[Reading]) -> Vec<Instant> {
    let Some(origin) = readings.iter().map(|each| each.queued).min() else { return Vec::new() };
    let bound = |each: &Reading| (each.queued - origin).as_secs_f64() - each.seconds;
    let mut offsets: Vec<_> = readings.iter().map(bound).collect();
    let mut order = Vec::from_iter(0..readings.len());
    order.sort_by(|&a, &b| readings[a].seconds.total_cmp(&readings[b].seconds));
    for _forwards_and_backwards in 0..2 {
        for pair in order.windows(2) {
            let apart = (readings[pair[1]].seconds - readings[pair[0]].seconds).abs();
            offsets[pair[1]] = offsets[pair[1]].max(offsets[pair[0]] - DRIFT * apart);
        }
        order.reverse();
    }
    let reached = |(each, offset): (&Reading, f64)| {
        origin + Duration::try_from_secs_f64(each.seconds + offset).unwrap_or_default()
    };
    readings.iter().zip(offsets).map(reached).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// An hour in which only every tenth event finds its stream idle.
    #[test]
    fn drifting_clocks_stay_aligned_and_no_event_is_shown_late_or_before_it_was_queued() {
        let origin = Instant::now();
        let truth = |step: u32| origin + Duration::from_millis(10) * (step + 1);
        for rate in [1.0 - 5e-5, 1.0, 1.0 + 5e-5] {
            let reading = |step| Reading {
                queued: truth(step) - Duration::from_micros(if step % 10 == 3 { 3 } else { 5000 }),
                seconds: rate * (truth(step) - origin).as_secs_f64() - 77.0,
            };
            let readings: Vec<_> = (0..360_000).map(reading).collect();
            for (step, shown) in (0..).zip(to_host(&readings)) {
                assert!(shown <= truth(step) && truth(step) - shown < Duration::from_micros(15));
                assert!(shown + Duration::from_nanos(1) >= readings[step as usize].queued);
            }
        }
    }
}
