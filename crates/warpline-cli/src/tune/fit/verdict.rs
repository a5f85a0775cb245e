//! Whether tuned weights deserve to replace those in the author's source.

use warpline_chess::{Fit, Tuned};

/// Why they do not, if so.
pub fn objection(fit: &Fit, tuned: &Tuned) -> Option<String> {
    if fit.objective().holdout_samples() == 0 {
        // The author has asked for no evidence but the training loss.
        if tuned.after.training > tuned.before.training {
            return Some("the loss rose".into());
        }
    } else {
        match tuned.gain.zip(tuned.rounded_gain).filter(|(gain, _)| gain.has_enough_groups()) {
            None => return Some("too few whole games are held out to show a gain".into()),
            Some((gain, _)) if gain.mean < 0.0 => return Some("the held-out loss rose".into()),
            Some((gain, _)) if !gain.is_real() => {
                return Some("there is no held-out gain of over two standard errors".into());
            }
            Some((_, rounded)) if !rounded.is_real() => {
                return Some("the held-out gain is lost when the weights are rounded".into());
            }
            Some(_) => {}
        }
    }
    tuned.killed.first().map(|name| format!("{name} is left without a gradient"))
}
