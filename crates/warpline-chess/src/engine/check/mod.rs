//! Holding a recording against the engine that it was made from.

mod findings;
mod tally;
mod unused;

use warpline::Runtime;

pub use self::findings::{Asymmetry, Comparison, Findings};
use self::tally::{Seen, Side, Tally};
use super::batches::{Pace, in_batches};
use super::declared::Declared;
use super::recording::{Estimate, Recording};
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
/// use warpline_chess::{Check, Linked};
///
/// let (rt, engine) = (warpline::Runtime::new()?, Linked::new::<Mine>()?);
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
        let (declared, sample) = (engine.declaration(), self.sample_of(positions));
        let shaken = shaken(declared.parameters.values());
        let tallies = in_batches(rt, "check", &sample, &progress, |batch, pace| {
            self.with_mirrors(engine, batch, &shaken, pace)
        })?;
        let findings = self.findings(declared, tallies);
        Ok(Findings { asymmetric: findings.asymmetric.or(Some(0)), ..findings })
    }

    /// Checks what files of terms hold.
    pub fn terms(
        &self,
        rt: &Runtime,
        model: &TermsModel,
        positions: &[Recorded],
    ) -> Result<Findings> {
        let (declared, sample) = (&*model.0, self.sample_of(positions));
        let tallies = in_batches(rt, "check", &sample, &|_, _| (), |batch, _| {
            let mut tally = Tally::new(declared.parameters.len());
            for position in batch {
                let recording = position.recording(declared);
                let seen = self.see(recording, position.own());
                tally.position(recording, seen, position.labels().result(), || position.place());
            }
            Ok(tally)
        })?;
        Ok(self.findings(declared, tallies))
    }

    fn sample_of<'a, P>(&self, positions: &'a [P]) -> Vec<&'a P> {
        let step = self.sample.map_or(1, |sample| positions.len().div_ceil(sample).max(1));
        positions.iter().step_by(step).collect()
    }

    fn with_mirrors(
        &self,
        engine: &dyn Recorder,
        batch: &[&Position],
        shaken: &[f64],
        mut pace: Pace<'_>,
    ) -> Result<Tally> {
        let both =
            Vec::from_iter(batch.iter().flat_map(|&position| [*position, position.mirrored()]));
        let played = self.player.as_ref().map(|player| player.evaluations(&both)).transpose()?;
        let (mut tally, mut first, mut at) = (Tally::new(shaken.len()), None, 0);
        engine.record_each(&both, &mut |recording, own| {
            let seen = self.see(recording, played.as_ref().map(|played| played[at]).or(own));
            let side = Side { seen, shaken: seen.sign * recording.estimate(shaken).value };
            let position = batch[at / 2];
            at += 1;
            if let Some(first) = first.take() {
                tally.mirror([first, side], || position.fen());
                return pace.step();
            }
            tally.position(recording, seen, position.result(), || position.fen());
            first = Some(side);
            std::ops::ControlFlow::Continue(())
        })?;
        Ok(tally)
    }

    fn see(&self, recording: Recording<'_>, own: Option<f64>) -> Seen {
        let Estimate { value, low, high } =
            recording.estimate(recording.declared.parameters.values());
        let estimate = Estimate { value, low: low - self.tolerance, high: high + self.tolerance };
        Seen { own, estimate, sign: if recording.is_flipped { -1.0 } else { 1.0 } }
    }

    fn findings(&self, declared: &Declared, tallies: Vec<Tally>) -> Findings {
        let tally = tallies.into_iter().fold(Tally::new(declared.parameters.len()), Tally::merge);
        let (k, loss) = crate::tune::squared_error(&tally.points, self.k);
        let unused = unused::names(&declared.parameters, &tally.is_used);
        let unused_weights = tally.is_used.iter().filter(|&&is_used| !is_used).count();
        Findings { unused, unused_weights, k, loss, ..tally.counts() }
    }
}

/// Each moves by a quarter to three quarters, so that a term whose weights are still zero shows too.
fn shaken(weights: &[f64]) -> Vec<f64> {
    // The fractions of the square roots of integers have no simple sums in common.
    let shift = |index: usize| 0.25 + (1e3 * (index as f64 + 2.5).sqrt()).fract() / 2.0;
    weights.iter().enumerate().map(|(index, weight)| weight + shift(index)).collect()
}
