//! A model like an engine's, with samples whose right weights are known.

use fastrand::Rng;
use warpline::Runtime;
use warpline_fit::{Label, Loss, Mode, Model, Objective, Pair, Pairs, Parameters, Problem, Real};
use warpline_fit::{Scalars, Weights, predict};

pub const LOSS: Loss = Loss::SquaredSigmoid { scale: 0.5 };

#[derive(Clone)]
pub struct Sparse {
    pub parameters: Parameters,
    gate: Scalars,
    terms: Pairs,
    entries: usize,
    pub is_linear: bool,
    /// Whether the coefficients are arbitrary, in place of small integers.
    pub is_dense: bool,
}

#[derive(Clone)]
pub struct Sample {
    pub seed: u64,
    pub target: f32,
}

pub fn label(sample: &Sample) -> Label {
    Label::new(sample.target)
}

impl Sparse {
    pub fn new(entries: usize) -> Self {
        let mut parameters = Parameters::new();
        let gate = parameters.scalars("curve", "gate", &[3], |_| 0.5).unwrap();
        let terms = parameters.pairs("linear", "terms", &[entries], |_| [0.0; 2]).unwrap();
        Self { parameters, gate, terms, entries, is_linear: false, is_dense: false }
    }

    pub fn truth(&self) -> Vec<f64> {
        let mut rng = Rng::with_seed(5);
        let terms = (0..2 * self.entries).map(|_| rng.f64() - 0.5);
        [1.5, 0.8, -0.3].into_iter().chain(terms).collect()
    }

    /// With noise, the targets are 0 or 1.
    pub fn samples(&self, count: u64, has_noise: bool) -> Vec<Sample> {
        let (truth, mut rng) = (self.truth(), Rng::with_seed(9));
        let sample = |seed| {
            let prediction = predict(self, &truth, &Sample { seed, target: 0.0 }).unwrap();
            let chance = 1.0 / (1.0 + (-0.5 * prediction).exp()) as f32;
            Sample { seed, target: if has_noise { f32::from(rng.f32() < chance) } else { chance } }
        };
        (0..count).map(sample).collect()
    }

    pub fn folded(&self, rt: &Runtime, count: u64) -> Objective {
        Problem::new(LOSS).fold(rt, self.clone(), self.samples(count, false), label).unwrap()
    }

    pub fn taped(&self, rt: &Runtime, count: u64) -> Objective {
        Problem::new(LOSS).tape(rt, self.clone(), self.samples(count, false), label).unwrap()
    }
}

impl Model for Sparse {
    type Sample = Sample;

    fn parameters(&self) -> &Parameters {
        &self.parameters
    }

    fn predict<M: Mode>(&self, weights: Weights<'_, M>, sample: &Sample) -> Real<M> {
        let (mut rng, mut sum) = (Rng::with_seed(sample.seed), Pair::ZERO);
        for _ in 0..rng.usize(..12) {
            let count = if self.is_dense { 4.0 * rng.f64() - 2.0 } else { rng.i8(-2..=2).into() };
            sum += weights.pair(self.terms, rng.usize(..self.entries)) * count;
        }
        let linear = sum.blend(f64::from(rng.u8(..=8)) / 8.0);
        if self.is_linear {
            return linear;
        }
        let [height, slope, shift] = [0, 1, 2].map(|index| weights.scalar(self.gate, index));
        linear + height * (slope * f64::from(rng.i8(-4..=4)) + shift).sigmoid()
    }
}
