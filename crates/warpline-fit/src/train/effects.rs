//! A weight's *effect*: how far a change of 1 in it moves a prediction. Steps and the pull are sized
//! by it, so that the unit in which a weight happens to be written does not matter.

use std::ops::Range;

/// No effect is taken to be under this share of the median. A weight behind a factor that is still
/// near 0 would otherwise take huge steps.
const MIN_SHARE: f64 = 0.25;

/// Merges the effects that were just measured. None ever falls, so that a run converges.
///
/// A weight's effect is at least the median of its table. That covers one that few samples have,
/// and one whose samples happen to give it small derivatives.
pub fn raise(effects: &mut Vec<f64>, measured: &[f64], tables: &[Range<usize>]) {
    let overall = median(measured).unwrap_or(1.0);
    effects.resize(measured.len(), 0.0);
    for table in tables {
        let least = median(&measured[table.clone()]).unwrap_or(overall).max(MIN_SHARE * overall);
        for index in table.clone() {
            effects[index] = effects[index].max(measured[index]).max(least);
        }
    }
}

/// The median of the effects above 0.
pub fn median(effects: &[f64]) -> Option<f64> {
    let mut known = Vec::from_iter(effects.iter().copied().filter(|&effect| effect > 0.0));
    let middle = known.len().saturating_sub(1) / 2;
    (!known.is_empty()).then(|| *known.select_nth_unstable_by(middle, f64::total_cmp).1)
}
