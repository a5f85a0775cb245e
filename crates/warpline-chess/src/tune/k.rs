//! Finding the K at which an evaluation best predicts the results.

use std::fmt;

use warpline_fit::Branching;

use super::label::weight_of;
use super::sample::{Sample, sample_step};
use super::settings::DEFAULT_K;
use super::{Criterion, Origin, Result, Tuning};
use crate::{Labelled, Labels};

/// K is looked for where a typical evaluation comes to 2 to these powers inside the sigmoid.
const OCTAVES: std::ops::RangeInclusive<i32> = -6..=5;
const GOLDEN_STEPS: usize = 20;
/// Evaluations that explain less of the loss than this say nothing of their unit.
const MIN_GAIN: f64 = 0.005;

/// Where K came from. Unless it is given, it is the one at which the first of these that predicts
/// the results does so best, to four digits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum KSource {
    /// It was set.
    Given,
    /// The model at its starting weights.
    Start,
    /// The search's scores, if most positions have one.
    Scores,
    /// The model at its default weights.
    Defaults,
    /// None of them did, and K is 2.5.
    Usual,
}

impl KSource {
    /// The variant's name, in lower case.
    pub fn name(self) -> &'static str {
        match self {
            Self::Given => "given",
            Self::Start => "start",
            Self::Scores => "scores",
            Self::Defaults => "defaults",
            Self::Usual => "usual",
        }
    }
}

impl fmt::Display for KSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Given => "as given",
            Self::Start => "fitted to the starting weights",
            Self::Scores => "fitted to the scores, as the starting weights give none",
            Self::Defaults => "fitted to the default weights, as the starting ones give none",
            Self::Usual => "the usual one, as neither weights nor scores give any",
        })
    }
}

pub fn find<T: Branching<Sample: Labelled>>(
    tuning: &Tuning,
    model: &T,
    start: &[f64],
    sample: &Sample<'_, T::Sample>,
) -> Result<(f64, KSource)> {
    let best = |evaluations: Vec<Option<f64>>| {
        let point = |(evaluation, &labels): (Option<f64>, &Labels)| {
            let weight = weight_of(labels, &tuning.file_weights).into();
            Some(Point { evaluation: evaluation?, result: labels.result(), weight })
        };
        let points: Vec<_> =
            evaluations.into_iter().zip(&sample.labels).filter_map(point).collect();
        (2 * points.len() > sample.labels.len())
            .then(|| best_k(tuning.criterion, &points))
            .flatten()
    };
    if tuning.origin != Origin::Random
        && let Some(k) = best(sample.evaluate(model, start)?)
    {
        return Ok((k, KSource::Start));
    }
    if let Some(k) = best(sample.labels.iter().map(|it| it.score().map(f64::from)).collect()) {
        return Ok((k, KSource::Scores));
    }
    let k = best(sample.evaluate(model, model.declared().values())?);
    Ok(k.map_or((DEFAULT_K, KSource::Usual), |k| (k, KSource::Defaults)))
}

/// K, and the mean squared error with it, of White's evaluations and results.
pub fn squared_error(points: &[[f32; 2]], k: Option<f64>) -> (f64, f64) {
    let point = |&[evaluation, result]: &[f32; 2]| Point {
        evaluation: evaluation.into(),
        result,
        weight: 1.0,
    };
    let sample = points.iter().step_by(sample_step(points.len()));
    let best = || best_k(Criterion::Squared, &Vec::from_iter(sample.map(point)));
    let k = k.or_else(best).unwrap_or(DEFAULT_K);
    let loss = Criterion::Squared.loss(k);
    let losses = points.iter().map(|&[evaluation, result]| loss.of(evaluation.into(), result));
    (k, losses.sum::<f64>() / points.len() as f64)
}

struct Point {
    evaluation: f64,
    result: f32,
    weight: f64,
}

/// `None` if the evaluations predict next to nothing, or so well that a larger K is always better.
fn best_k(criterion: Criterion, points: &[Point]) -> Option<f64> {
    let sum = |of: &dyn Fn(&Point) -> f64| -> f64 {
        points.iter().map(|point| point.weight * of(point)).sum()
    };
    let unit = 400.0 * sum(&|_| 1.0) / sum(&|point| point.evaluation.abs());
    if !unit.is_normal() {
        return None;
    }
    let loss = |octave: f64| {
        let loss = criterion.loss(unit * octave.exp2());
        sum(&|point| loss.of(point.evaluation, point.result))
    };
    // Squared error need not have a single minimum, so a grid comes first.
    let grid = OCTAVES.rev().map(|octave| (octave, loss(octave.into())));
    let (octave, least) = grid.min_by(|a, b| a.1.total_cmp(&b.1))?;
    let is_inside = octave != *OCTAVES.start() && octave != *OCTAVES.end();
    if !is_inside || least > (1.0 - MIN_GAIN) * loss(f64::NEG_INFINITY) {
        return None;
    }
    let k = unit * golden_section(loss, [octave - 1, octave + 1].map(f64::from)).exp2();
    // The K that is printed can then be passed to another run.
    format!("{k:.3e}").parse().ok()
}

/// The minimum between the ends.
fn golden_section(loss: impl Fn(f64) -> f64, [mut near, mut far]: [f64; 2]) -> f64 {
    const SHARE: f64 = 0.381_966_011_250_105;
    let mut best = near + SHARE * (far - near);
    let mut least = loss(best);
    for _ in 0..GOLDEN_STEPS {
        let trial = best + SHARE * (far - best);
        match loss(trial) {
            lower if lower < least => (near, best, least) = (best, trial, lower),
            _ => (near, far) = (trial, near),
        }
    }
    best
}
