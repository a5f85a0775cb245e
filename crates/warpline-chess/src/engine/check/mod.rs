//! Comparing a recording with the engine that it was made from.

mod batch;
mod findings;
mod unused;

use warpline::Runtime;

use self::batch::{BatchFindings, Evaluations, Side};
pub use self::findings::{Asymmetry, Comparison, Findings};
use super::batches::{BatchProgress, in_batches};
use super::recording::{Interval, Recording};
use super::spec::EngineSpec;
use super::{Program, Recorded, Recorder, Result, TermsModel};
use crate::{Labelled, Position};

/// Compares a recording with the engine's own evaluation, tests it for colour symmetry, and finds
/// the weights that it never uses.
///
/// ```
/// # use warpline_eval::{Engine, Number, View, weights};
/// # weights! { static WEIGHTS: Weights { pawn: i32 = 100; } }
/// # struct Mine;
/// # impl Engine for Mine {
/// #     const NAME: &str = "mine";
/// #     const VIEW: View = View::White;
/// #     type Weights = Weights;
/// #     type Board = i32;
/// #     type Error = String;
/// #     fn board(fen: &str) -> Result<i32, String> {
/// #         Ok(fen.matches('P').count() as i32 - fen.matches('p').count() as i32)
/// #     }
/// #     fn evaluate<N: Number>(weights: &Weights<N>, lead: &i32) -> N { weights.pawn * *lead }
/// # }
/// use warpline_chess::{Check, LinkedEngine};
///
/// let (rt, engine) = (warpline::Runtime::new()?, LinkedEngine::new::<Mine>()?);
/// let positions = ["4k3/8/8/8/8/8/P7/4K3 w - - 0 1 [1.0]".parse()?];
/// let findings = Check::new().engine(&rt, &engine, &positions, |_, _| ())?;
/// assert_eq!((findings.mismatches, findings.asymmetric), (0, Some(0)));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Check {
    tolerance: f64,
    player: Option<Program>,
    sample: Option<usize>,
    k: Option<f64>,
}

impl Check {
    /// A check of every position, which allows what rounding each product and quotient can come to.
    pub fn new() -> Self {
        Self::default()
    }

    /// Allows this much more than rounding can come to.
    pub fn tolerance(self, tolerance: impl Into<Option<f64>>) -> Self {
        Self { tolerance: tolerance.into().unwrap_or(0.0), ..self }
    }

    /// Takes an [engine](Self::engine)'s own evaluations from a program that prints one number for
    /// each FEN.
    pub fn player(self, player: impl Into<Option<Program>>) -> Self {
        Self { player: player.into(), ..self }
    }

    /// Looks at no more than this many positions, evenly spread.
    pub fn sample(self, positions: usize) -> Self {
        Self { sample: Some(positions.max(1)), ..self }
    }

    /// The K of the loss. By default it is found as for a fit.
    pub fn k(self, k: impl Into<Option<f64>>) -> Self {
        Self { k: k.into(), ..self }
    }

    /// Checks an engine on these positions and their mirror images. `progress` is told how many are
    /// done, and out of how many, from any thread.
    pub fn engine(
        &self,
        rt: &Runtime,
        engine: &dyn Recorder,
        positions: &[Position],
        progress: impl Fn(u64, u64) + Sync,
    ) -> Result<Findings> {
        let (spec, sample) = (engine.spec(), self.sample_of(positions));
        let perturbed = perturbed(spec.parameters.values());
        let batches = in_batches(rt, "check", &sample, &progress, |batch, batch_progress| {
            self.with_mirrors(engine, batch, &perturbed, batch_progress)
        })?;
        let findings = self.findings(spec, batches);
        Ok(Findings { asymmetric: findings.asymmetric.or(Some(0)), ..findings })
    }

    /// Checks what files of terms hold.
    pub fn terms(
        &self,
        rt: &Runtime,
        model: &TermsModel,
        positions: &[Recorded],
    ) -> Result<Findings> {
        let (spec, sample) = (&*model.0, self.sample_of(positions));
        let batches = in_batches(rt, "check", &sample, &|_, _| (), |batch, _| {
            let mut found = BatchFindings::new(spec.parameters.len());
            for position in batch {
                let recording = position.recording(spec);
                let evaluations = self.evaluate(recording, position.own());
                found.position(recording, evaluations, position.labels().result(), || {
                    position.place()
                });
            }
            Ok(found)
        })?;
        Ok(self.findings(spec, batches))
    }

    fn sample_of<'a, P>(&self, positions: &'a [P]) -> Vec<&'a P> {
        let step = self.sample.map_or(1, |sample| positions.len().div_ceil(sample).max(1));
        positions.iter().step_by(step).collect()
    }

    fn with_mirrors(
        &self,
        engine: &dyn Recorder,
        batch: &[&Position],
        perturbed: &[f64],
        mut batch_progress: BatchProgress<'_>,
    ) -> Result<BatchFindings> {
        let both =
            Vec::from_iter(batch.iter().flat_map(|&position| [*position, position.mirrored()]));
        let played = self.player.as_ref().map(|player| player.evaluations(&both)).transpose()?;
        let (mut found, mut first, mut at) = (BatchFindings::new(perturbed.len()), None, 0);
        engine.record_each(&both, &mut |recording, own| {
            let evaluations =
                self.evaluate(recording, played.as_ref().map(|played| played[at]).or(own));
            let side = Side {
                evaluations,
                perturbed: evaluations.sign * recording.interval(perturbed).value,
            };
            let position = batch[at / 2];
            at += 1;
            if let Some(first) = first.take() {
                found.mirror([first, side], || position.fen());
                return batch_progress.step();
            }
            found.position(recording, evaluations, position.result(), || position.fen());
            first = Some(side);
            std::ops::ControlFlow::Continue(())
        })?;
        Ok(found)
    }

    fn evaluate(&self, recording: Recording<'_>, own: Option<f64>) -> Evaluations {
        let Interval { value, low, high } = recording.interval(recording.spec.parameters.values());
        let interval = Interval { value, low: low - self.tolerance, high: high + self.tolerance };
        Evaluations { own, interval, sign: if recording.is_flipped { -1.0 } else { 1.0 } }
    }

    fn findings(&self, spec: &EngineSpec, batches: Vec<BatchFindings>) -> Findings {
        let found = batches
            .into_iter()
            .fold(BatchFindings::new(spec.parameters.len()), BatchFindings::merge);
        let (k, loss) = crate::tune::squared_error(&found.points, self.k);
        let unused = unused::names(&spec.parameters, &found.is_used);
        let unused_weights = found.is_used.iter().filter(|&&is_used| !is_used).count();
        Findings { unused, unused_weights, k, loss, ..found.counts() }
    }
}

/// The weights, each shifted by 0.25 to 0.75, so that a term whose weights are still zero shows an
/// asymmetry too.
fn perturbed(weights: &[f64]) -> Vec<f64> {
    // The fractions of the square roots of integers have no simple sums in common.
    let shift = |index: usize| 0.25 + (1e3 * (index as f64 + 2.5).sqrt()).fract() / 2.0;
    weights.iter().enumerate().map(|(index, weight)| weight + shift(index)).collect()
}
