//! A position's target, how much it counts, and the group that it is held out with.

use warpline_fit::Label;

use super::Tuning;
use super::grouping::Grouping;
use crate::{Labelled, Labels};

pub struct Labeller {
    blend: f32,
    scale: f32,
    file_weights: Vec<f32>,
    grouping: Grouping,
}

impl Labeller {
    pub fn new(tuning: &Tuning, k: f64, grouping: Grouping) -> Self {
        let (blend, scale) = (tuning.blend as f32, (k / 400.0) as f32);
        Self { blend, scale, file_weights: tuning.file_weights.clone(), grouping }
    }

    #[inline]
    pub fn label(&self, position: &impl Labelled) -> Label {
        let labels = position.labels();
        let result = labels.result();
        let target = labels.score().filter(|_| self.blend > 0.0).map_or(result, |score| {
            let expected = 1.0 / (1.0 + (-self.scale * f32::from(score)).exp());
            (result + self.blend * (expected - result)).clamp(0.0, 1.0)
        });
        let label = Label::new(target).weighted(weight_of(labels, &self.file_weights));
        self.grouping.key(position).map_or(label, |key| label.grouped(key))
    }
}

#[inline]
pub fn weight_of(labels: Labels, file_weights: &[f32]) -> f32 {
    file_weights.get(usize::from(labels.file)).copied().unwrap_or(1.0)
}
