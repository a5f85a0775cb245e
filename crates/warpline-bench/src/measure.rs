//! Timing a case against its baseline.

use std::time::Instant;

use warpline::{Runtime, Stats};

use crate::Result;

#[derive(Clone, Copy)]
pub enum Effort {
    Quick,
    Full,
    /// In full, for a case that is too long for more repeats than this.
    AtMost(usize),
}

impl Effort {
    pub fn at_most(self, repeats: usize) -> Self {
        Self::AtMost(self.repeats(repeats))
    }

    fn repeats(self, in_full: usize) -> usize {
        match self {
            Self::Quick => 1,
            Self::Full => in_full,
            Self::AtMost(repeats) => repeats.min(in_full),
        }
    }
}

pub struct Measurement {
    pub seconds: f64,
    pub baseline_seconds: f64,
    /// The runtime's counters for our last run.
    pub stats: Stats,
    /// Further figures that the case reports, each with its JSON key.
    pub extra: Vec<(&'static str, f64)>,
}

/// Runs the two in turn, and gives the median of each. Each returns the seconds of its timed part.
pub fn compare(
    rt: &Runtime,
    effort: Effort,
    ours: impl FnMut() -> Result<f64>,
    baseline: impl FnMut() -> Result<f64>,
) -> Result<Measurement> {
    let (mut pairs, stats) = alternate(rt, effort.repeats(7), ours, baseline)?;
    let seconds = median_by(&mut pairs, |(ours, _)| ours).0;
    let baseline_seconds = median_by(&mut pairs, |(_, theirs)| theirs).1;
    Ok(Measurement { seconds, baseline_seconds, stats, extra: Vec::new() })
}

/// Like [`compare`], but gives the pair of runs whose ratio is the median. The speed of shared
/// cores drifts, and does so alike for two runs in a row.
pub fn compare_pairs(
    rt: &Runtime,
    effort: Effort,
    ours: impl FnMut() -> Result<f64>,
    baseline: impl FnMut() -> Result<f64>,
) -> Result<Measurement> {
    let (mut pairs, stats) = alternate(rt, effort.repeats(11), ours, baseline)?;
    let (seconds, baseline_seconds) = median_by(&mut pairs, |(ours, theirs)| ours / theirs);
    Ok(Measurement { seconds, baseline_seconds, stats, extra: Vec::new() })
}

/// Our seconds, and the baseline's.
type Pair = (f64, f64);

/// The pairs after one that warms up, and the counts of our last run.
fn alternate(
    rt: &Runtime,
    repeats: usize,
    mut ours: impl FnMut() -> Result<f64>,
    mut baseline: impl FnMut() -> Result<f64>,
) -> Result<(Vec<Pair>, Stats)> {
    let (mut pairs, mut stats) = (Vec::new(), Stats::default());
    for _ in 0..=repeats {
        let (theirs, before) = (baseline()?, rt.stats());
        pairs.push((ours()?, theirs));
        stats = rt.stats().since(&before);
    }
    Ok((pairs.split_off(1), stats))
}

fn median_by(pairs: &mut [Pair], key: fn(Pair) -> f64) -> Pair {
    pairs.sort_by(|a, b| key(*a).total_cmp(&key(*b)));
    pairs[pairs.len() / 2]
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

pub fn check_count(found: u64, expected: usize) -> Result<()> {
    if found == expected as u64 {
        Ok(())
    } else {
        Err(format!("{found} tasks were counted, and there should be {expected}").into())
    }
}
