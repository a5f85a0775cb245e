//! Loss functions and labels.

use serde::{Deserialize, Serialize};

use crate::model::sigmoid;

/// The cost of one prediction. `s` stands for `1 / (1 + exp(−scale × prediction))`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
#[allow(missing_docs, reason = "the formula says what the field is")]
pub enum Loss {
    /// `(target − prediction)²`.
    Squared,
    /// `(target − s)²`, for targets from 0 to 1.
    SquaredSigmoid { scale: f64 },
    /// `−target ln s − (1 − target) ln (1 − s)`, for targets from 0 to 1.
    CrossEntropy { scale: f64 },
}

/// What a sample's prediction should be, and how much that counts.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Label {
    pub(crate) target: f32,
    pub(crate) weight: f32,
    pub(crate) group: Option<u32>,
}

impl Label {
    /// A target with a weight of 1.
    #[inline]
    pub fn new(target: f32) -> Self {
        Self { target, weight: 1.0, group: None }
    }

    /// The same, counting as this many samples.
    #[must_use]
    #[inline]
    pub fn weighted(self, weight: f32) -> Self {
        Self { weight, ..self }
    }

    /// The same, in one group with its neighbours that have this key: the positions of a game, say.
    /// Their errors are alike, so a held-out sample counts only if none of its group is trained on.
    #[must_use]
    #[inline]
    pub fn grouped(self, key: u32) -> Self {
        Self { group: Some(key), ..self }
    }
}

pub struct LossDerivatives {
    pub loss: f64,
    pub slope: f64,
    /// Gauss-Newton's second derivative, which is never negative.
    pub curvature: f64,
}

impl Loss {
    /// The cost of this prediction.
    pub fn of(self, prediction: f64, target: f32) -> f64 {
        self.at(prediction, target).loss
    }

    #[inline]
    pub(crate) fn at(self, prediction: f64, target: f32) -> LossDerivatives {
        let target = f64::from(target);
        let squared = |error: f64, slope: f64| LossDerivatives {
            loss: error * error,
            slope: 2.0 * error * slope,
            curvature: 2.0 * slope * slope,
        };
        match self {
            Self::Squared => squared(prediction - target, 1.0),
            Self::SquaredSigmoid { scale } => {
                let s = sigmoid(scale * prediction);
                squared(s - target, scale * s * (1.0 - s))
            }
            Self::CrossEntropy { scale } => {
                let (z, s) = (scale * prediction, sigmoid(scale * prediction));
                let loss = z.max(0.0) + (-z.abs()).exp().ln_1p() - target * z;
                LossDerivatives {
                    loss,
                    slope: scale * (s - target),
                    curvature: scale * scale * s * (1.0 - s),
                }
            }
        }
    }

    pub(crate) fn scale(self) -> f64 {
        match self {
            Self::Squared => 1.0,
            Self::SquaredSigmoid { scale } | Self::CrossEntropy { scale } => scale,
        }
    }

    #[inline]
    pub(crate) fn takes(self, Label { target, weight, .. }: Label) -> bool {
        let is_in_range = self == Self::Squared || (0.0..=1.0).contains(&target);
        target.is_finite() && is_in_range && (0.0..f32::INFINITY).contains(&weight)
    }
}
