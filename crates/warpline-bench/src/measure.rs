//! Timing a case against its baseline.

use std::time::Instant;

use warpline::{Runtime, Stats};

use crate::Result;

#[derive(Clone, Copy)]
pub enum Effort {
    Quick,
    Full,
}

pub struct Measurement {
    pub seconds: f64,
    pub baseline_seconds: f64,
    /// Those of our last run.
    pub stats: Stats,
}

/// Runs the two in turn, once to warm up and then for the medians. Each returns the seconds of
/// its timed part.
pub fn compare(
    rt: &Runtime,
    effort: Effort,
    mut ours: impl FnMut() -> Result<f64>,
    mut baseline: impl FnMut() -> Result<f64>,
) -> Result<Measurement> {
    let repeats = match effort {
        Effort::Quick => 1,
        Effort::Full => 7,
    };
    let (mut our_times, mut their_times, mut stats) = (Vec::new(), Vec::new(), Stats::default());
    for _ in 0..=repeats {
        their_times.push(baseline()?);
        let before = rt.stats();
        our_times.push(ours()?);
        stats = rt.stats().since(&before);
    }
    Ok(Measurement {
        seconds: median(&mut our_times[1..]),
        baseline_seconds: median(&mut their_times[1..]),
        stats,
    })
}

fn median(times: &mut [f64]) -> f64 {
    times.sort_by(f64::total_cmp);
    times[times.len() / 2]
}

pub fn timed<R>(work: impl FnOnce() -> Result<R>) -> Result<(R, f64)> {
    let began = Instant::now();
    let result = work()?;
    Ok((result, began.elapsed().as_secs_f64()))
}

/// Fails unless two log-determinants agree to rounding.
pub fn check_logdet(ours: f64, baseline: f64) -> Result<()> {
    let agree = (ours - baseline).abs() <= 1e-10 * baseline.abs();
    if agree {
        Ok(())
    } else {
        Err(format!("the log-determinant is {ours}, and the baseline's is {baseline}").into())
    }
}
