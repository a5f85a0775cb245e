//! What a check finds.

/// What a [`Check`](super::Check) finds.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Findings {
    /// The positions that were looked at.
    pub positions: u64,
    /// Those that have the engine's own evaluation to compare with.
    pub compared: u64,
    /// Those whose own evaluation is further from the recorded one than is allowed, or whose
    /// recorded one is not finite.
    pub mismatches: u64,
    /// The few that differ most, with the mismatches first.
    pub worst: Vec<Comparison>,
    /// The largest difference that would have been allowed in any position.
    pub widest_allowance: f64,
    /// The positions that do not score the opposite of their mirror image. It is `None` for files,
    /// which hold no mirror images.
    pub asymmetric: Option<u64>,
    /// The few of those that differ most.
    pub least_symmetric: Vec<Asymmetry>,
    /// The weights that no position uses, as names that cover just them, such as `tempo`,
    /// `squares[0][3]` or `passed[6].mg`.
    pub unused: Vec<String>,
    /// How many numbers those are.
    pub unused_weights: usize,
    /// The K that was given, or else the best one.
    pub k: f64,
    /// The recording's mean squared error at the engine's weights, over these positions.
    pub loss: f64,
}

/// One position's two evaluations, for the side that the engine scores for.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Comparison {
    /// Its FEN, or its file and line.
    pub position: String,
    /// The engine's own.
    pub own: f64,
    /// The recording's.
    pub recorded: f64,
    /// The least and the most that the engine's own may be.
    pub allowed: [f64; 2],
}

/// A position that does not score the opposite of its mirror image.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Asymmetry {
    /// Its FEN.
    pub position: String,
    /// For White, in it and in its mirror image. They are opposite if it takes other weights to
    /// show the difference.
    pub evaluations: [f64; 2],
}

impl Comparison {
    /// Whether the engine's own evaluation is beyond what is allowed.
    pub fn is_mismatch(&self) -> bool {
        excess(self.own, self.recorded, self.allowed) > 0.0
    }
}

impl Asymmetry {
    /// Whether it takes other weights to show the difference.
    pub fn is_latent(&self) -> bool {
        are_opposite(self.evaluations)
    }
}

/// How far `own` is beyond what is allowed.
pub fn excess(own: f64, recorded: f64, [low, high]: [f64; 2]) -> f64 {
    let slack = 1e-3 + 1e-6 * recorded.abs();
    if recorded.is_finite() {
        ((low - own).max(own - high) - slack).max(0.0)
    } else {
        f64::INFINITY
    }
}

/// Whether two evaluations are opposite, to within rounding. NaN counts as opposite, since it shows
/// no asymmetry.
pub fn are_opposite([a, b]: [f64; 2]) -> bool {
    (a + b).abs().partial_cmp(&(1e-3 + 1e-6 * a.abs())) != Some(std::cmp::Ordering::Greater)
}
