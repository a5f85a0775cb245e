//! All that a run carries from one epoch to the next, which is what a checkpoint saves.

use serde::{Deserialize, Serialize};

use super::newton::MIN_DAMPING;
use super::pull::Search;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct State {
    pub epochs: u64,
    pub steps: u64,
    /// While Adam runs, this and the moments are stale: they are the runtime's data.
    pub weights: Vec<f64>,
    pub moments: Vec<[f64; 2]>,
    pub damping: f64,
    pub best: Option<Best>,
    pub verdicts: u64,
    /// The verdicts without a gain. Unless they lower the rate, a gain resets them.
    pub stalls: u32,
    /// Whether the run has converged with its ridge alone.
    pub is_finished: bool,
    /// Empty until they are first [measured](super::effects).
    #[serde(default)]
    pub effects: Vec<f64>,
    /// The weights that the next step must not kill, in order.
    #[serde(default)]
    pub guarded: Vec<usize>,
    /// Adam's last weights at which those were alive. Empty like the effects.
    #[serde(default)]
    pub alive: Vec<f64>,
    #[serde(default)]
    pub search: Option<Search>,
    /// The weights whose curvature Gauss-Newton goes on using.
    #[serde(default)]
    pub anchor: Option<Vec<f64>>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Best {
    pub loss: f64,
    pub weights: Vec<f64>,
}

impl State {
    pub fn is_valid(&self) -> bool {
        let stage = self.search.as_ref().map_or(0, |search| search.steps);
        let moments =
            self.moments.iter().all(|&[m, v]| m.is_finite() && (0.0..f64::INFINITY).contains(&v));
        moments
            && self.damping >= MIN_DAMPING
            && [self.epochs, self.steps, self.verdicts, stage].iter().all(|&count| count < 1 << 62)
            && self.effects.iter().all(|&effect| effect > 0.0 && effect.is_finite())
            && self
                .search
                .as_ref()
                .is_none_or(|search| search.pull > 0.0 && !self.effects.is_empty())
    }

    /// Whether it is that of a model with so many weights.
    pub fn has_len(&self, weights: usize) -> bool {
        let measured = [self.effects.len(), self.alive.len()];
        let mut lens = vec![self.weights.len(), self.moments.len()];
        lens.extend(if measured == [0; 2] { &[][..] } else { &measured });
        lens.extend(self.best.iter().map(|best| &best.weights).chain(&self.anchor).map(Vec::len));
        lens.extend(self.search.iter().flat_map(Search::lens));
        lens.into_iter().all(|len| len == weights)
    }
}
