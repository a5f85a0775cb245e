//! How much better some weights are than others on the held-out samples, and how sure that is.

use super::Objective;
use crate::model::check_count;
use crate::samples::{Part, Totals};
use crate::{Error, Result};

/// The held-out samples are summed in at most this many bins of neighbours.
const BINS: usize = 4096;
/// The standard errors from which a gain is real.
const SIGNIFICANT_ERRORS: f64 = 2.0;
/// Fewer groups say too little about their own spread.
const MIN_GROUPS: usize = 10;

/// The fall of the mean held-out loss from some weights to others.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Gain {
    /// Negative if the loss rose.
    pub mean: f64,
    /// Its standard error. Neighbours whose losses change alike count as one piece of evidence,
    /// whether or not their labels name a group.
    pub error: f64,
    /// At least how many [groups](crate::Label::grouped) of samples it was measured on.
    pub groups: usize,
}

impl Gain {
    /// Whether it is over two standard errors, on at least ten groups.
    pub fn is_real(self) -> bool {
        self.has_enough_groups() && self.mean > SIGNIFICANT_ERRORS * self.error
    }

    /// Whether there are enough groups for any gain to be [real](Self::is_real).
    pub fn has_enough_groups(self) -> bool {
        self.groups >= MIN_GROUPS
    }
}

impl Objective {
    /// What the weights `to` gain over the weights `from`, if any held-out sample counts.
    pub fn holdout_gain(&self, from: &[f64], to: &[f64]) -> Result<Option<Gain>> {
        [from, to].iter().try_for_each(|weights| check_count(weights, self.weights))?;
        if self.holdout_groups == 0 {
            return Ok(None);
        }
        let width = self.holdout_samples().div_ceil(BINS);
        let len = self.holdout_samples().div_ceil(width) * Totals::LEN;
        let binned = |weights| {
            self.sum_over_part("held losses", Part::Holdout, len, |shard, bins: &mut [f64]| {
                let bins: &mut [Totals] = bytemuck::cast_slice_mut(bins);
                let mut add =
                    |place: usize, own: Totals| bins[place / width].add(own.loss, own.weight);
                self.samples.holdout_losses(shard, weights, &mut add);
            })
        };
        let (from, to) = (binned(from)?, binned(to)?);
        let [from, to] = [&from, &to].map(|bins| bytemuck::cast_slice::<_, Totals>(bins).iter());
        let gains = from.zip(to).map(|(from, to)| Totals { loss: from.loss - to.loss, ..*from });
        let gains = Vec::from_iter(gains.filter(|bin| bin.weight > 0.0));

        let weight: f64 = gains.iter().map(|bin| bin.weight).sum();
        let mean = gains.iter().map(|bin| bin.loss).sum::<f64>() / weight;
        if !mean.is_finite() {
            return Err(Error::NotFinite);
        }
        let residuals = Vec::from_iter(gains.iter().map(|bin| bin.loss - mean * bin.weight));
        let error = variance_of_sum(&residuals).sqrt() / weight;
        Ok(Some(Gain { mean, error, groups: self.holdout_groups }))
    }
}

/// For a series with a mean of 0, whose neighbours may be correlated. This is Geyer's initial
/// positive sequence: it adds the autocovariances for as long as their pairs stay above 0.
fn variance_of_sum(series: &[f64]) -> f64 {
    let at_lag =
        |lag| -> f64 { series.iter().zip(series.iter().skip(lag)).map(|(a, b)| a * b).sum() };
    let pairs = (1..series.len()).step_by(2).map(|lag| at_lag(lag) + at_lag(lag + 1));
    let pairs = Vec::from_iter(pairs.take_while(|&pair| pair > 0.0));
    let variance = at_lag(0) + 2.0 * pairs.iter().sum::<f64>();
    // Corrects the bias from subtracting the mean, which lowers the term of each lag.
    let lags = (1 + 4 * pairs.len()) as f64;
    variance / (1.0 - lags / series.len() as f64).max(0.25)
}
