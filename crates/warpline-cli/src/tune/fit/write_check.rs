//! Whether tuned weights may replace those in the author's source.

use warpline_chess::Tuned;
use warpline_fit::{Objective, Result};

/// The weights that tuned ones are compared with.
pub struct Baselines<'a> {
    pub start: &'a [f64],
    /// The engine's own weights, which its source has. They need not be the start.
    pub own: &'a [f64],
}

/// Why they may not, if so. A source takes them rounded, so that is how they are judged. All ranks
/// call this. Without `wants_holdout`, the author has asked for no evidence but the training loss.
pub fn reason_to_withhold(
    objective: &Objective,
    tuned: &Tuned,
    Baselines { start, own }: Baselines<'_>,
    wants_holdout: bool,
) -> Result<Option<String>> {
    if let Some(name) = tuned.killed.first() {
        return Ok(Some(format!("{name} is left without a gradient")));
    }
    let round = |weights: &[f64]| Vec::from_iter(weights.iter().map(|weight| weight.round()));
    let (weights, start, own) = (round(&tuned.weights), round(start), round(own));
    if !wants_holdout {
        let has_risen = tuned.rounded.training > objective.loss(&own)?;
        return Ok(has_risen.then(|| "the loss is above that of the source's weights".into()));
    }
    let gains =
        objective.holdout_gain(&start, &weights)?.zip(objective.holdout_gain(&own, &weights)?);
    let why = match gains.filter(|(gain, _)| gain.has_enough_groups()) {
        None => "too few whole games are held out to show a gain",
        Some((_, over_own)) if over_own.mean < 0.0 => {
            "the held-out loss is above that of the source's weights"
        }
        Some((over_start, over_own)) if over_start.is_real() || over_own.is_real() => {
            return Ok(None);
        }
        Some(_) => "there is no held-out gain of over two standard errors",
    };
    Ok(Some(why.into()))
}
