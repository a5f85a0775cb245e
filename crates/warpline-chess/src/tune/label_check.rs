//! Refusing labels that cannot be meant: the side that is ahead should win more often than lose.
//!
//! The signs of the labels are compared with those of a [`Reference`]. The positions of a game
//! share its result, so each run of neighbours with one result casts one vote.

use std::collections::BTreeMap;
use std::fmt;

use cozy_chess::Color;
use warpline_fit::Branching;

use super::label::weight_of;
use super::sample::Sample;
use super::{Result, Tuning};
use crate::labels::WIN;
use crate::position::CLEAR_LEAD;
use crate::{Labelled, Labels};

/// A longer run of one result is taken for several games, as in a file that is sorted by result.
const MAX_GAME_POSITIONS: usize = 128;
/// Fewer positions may have one result by chance.
const MIN_FOR_ONE_RESULT: usize = 32;
/// The z-score from which a sign test is significant.
const CLEAR: f64 = 3.0;
/// Real results follow a lead far more often than this.
const WEAK_AGREEMENT: f64 = 0.7;
/// Any real evaluation explains more of the loss than this, given so many positions to show it.
const MIN_EXPLAINED: f64 = 0.01;
const MIN_FOR_BASELINE: usize = 200;

/// Labels that cannot be right, such as inverted results.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct BadLabels {
    /// The [file](crate::Position::file) at fault, unless it is all of them together.
    pub file: Option<usize>,
    labels: Kind,
    cause: Cause,
}

impl BadLabels {
    pub(super) const UNPREDICTABLE: Self =
        Self { file: None, labels: Kind::Results, cause: Cause::Unpredictable };
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Kind {
    Results,
    Scores,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Cause {
    AllTheSame,
    Opposed(Reference, SignTest),
    /// The votes are those with Black to move.
    Movers(Reference, SignTest),
    /// To the material.
    Unrelated(SignTest),
    Unpredictable,
}

/// What says which side is ahead.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Reference {
    Material,
    /// The model at its own weights.
    Evaluation,
    Results,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
struct SignTest {
    with: u32,
    against: u32,
}

impl SignTest {
    fn count(self) -> u32 {
        self.with + self.against
    }

    /// The z-score of the votes that agree, against this expected share.
    fn above(self, share: f64) -> f64 {
        let count = f64::from(self.count());
        (f64::from(self.with) - share * count) / (count.max(1.0).sqrt() / 2.0)
    }

    fn agree(self) -> bool {
        self.above(0.5) >= CLEAR
    }

    fn oppose(self) -> bool {
        self.above(0.5) <= -CLEAR
    }
}

/// The votes with White to move, with Black to move, and of all positions.
type SignTestsByMover = [SignTest; 3];

/// Fails if the labels that the tune would use cannot be right. Returns `false` if only a tune can
/// tell. All ranks get the same answer.
pub fn check<T: Branching<Sample: Labelled>>(
    tuning: &Tuning,
    model: &T,
    sample: &Sample<'_, T::Sample>,
) -> Result<bool> {
    let counts = |labels: &Labels| weight_of(*labels, &tuning.file_weights) > 0.0;
    let result = |labels: &Labels| {
        let is_used = counts(labels) && (tuning.blend < 1.0 || labels.score().is_none());
        is_used.then(|| i32::from(labels.result) - i32::from(WIN / 2))
    };
    let score = |labels: &Labels| {
        labels.score().filter(|_| counts(labels) && tuning.blend > 0.0).map(i32::from)
    };
    let lead = |labels: &Labels| {
        labels.board.map(|board| i32::from(board.lead)).filter(|lead| lead.abs() >= CLEAR_LEAD)
    };
    let material = Vec::from_iter(sample.labels.iter().map(|it| lead(it).map(f64::from)));
    let (mut evaluations, mut is_trusted) = (None, true);
    for (kind, label) in [(Kind::Results, &result as &dyn Fn(&_) -> _), (Kind::Scores, &score)] {
        let checker = LabelCheck { labels: &sample.labels, step: sample.step, kind, label };
        if sample.labels.iter().all(|labels| label(labels).is_none()) {
            continue;
        }
        if kind == Kind::Scores && tuning.blend < 1.0 {
            let results = Vec::from_iter(sample.labels.iter().map(|it| result(it).map(f64::from)));
            checker.check_against(Reference::Results, &results)?;
        }
        let by_material = checker.check_against(Reference::Material, &material)?;
        checker.refuse_all_the_same(&material)?;
        if by_material.values().all(|votes| votes.agree()) {
            continue;
        }
        // A model may know more than the material does, and terms need not have boards.
        let evaluations: &Vec<_> = match &mut evaluations {
            Some(known) => known,
            none => none.insert(clearest(sample.evaluate(model, model.declared().values())?)),
        };
        checker.refuse_all_the_same(evaluations)?;
        let by_model = checker.check_against(Reference::Evaluation, evaluations)?;
        for (&file, &votes) in &by_material {
            if votes.above(WEAK_AGREEMENT) <= -CLEAR && !votes.agree() && !by_model[&file].agree() {
                return Err(checker.error(file, Cause::Unrelated(votes)).into());
            }
        }
        // If the evaluation is the only reference, it may be the one that says nothing.
        is_trusted &= by_model[&None].agree() || sample.labels.iter().any(|it| it.board.is_some());
    }
    Ok(is_trusted)
}

/// A little under the loss of the best constant, if there are enough results to tell.
pub fn loss_to_beat(tuning: &Tuning, labels: &[Labels]) -> Option<f64> {
    let weighted = |it: &Labels| (it.result(), f64::from(weight_of(*it, &tuning.file_weights)));
    let mean = |of: &dyn Fn(f32) -> f64| {
        let sum = labels.iter().map(weighted).map(|(result, weight)| weight * of(result));
        sum.sum::<f64>() / labels.iter().map(|it| weighted(it).1).sum::<f64>()
    };
    let share = mean(&f64::from).clamp(1e-9, 1.0 - 1e-9);
    let (loss, constant) = (tuning.criterion.loss(400.0), (share / (1.0 - share)).ln());
    let can_tell = labels.len() >= MIN_FOR_BASELINE && tuning.blend == 0.0;
    can_tell.then(|| (1.0 - MIN_EXPLAINED) * mean(&|result| loss.of(constant, result)))
}

/// Keeps the quarter of the evaluations that are furthest from level.
fn clearest(evaluations: Vec<Option<f64>>) -> Vec<Option<f64>> {
    let mut sizes = Vec::from_iter(evaluations.iter().flatten().map(|it| it.abs()));
    sizes.sort_unstable_by(f64::total_cmp);
    let least = sizes.get(sizes.len() * 3 / 4).copied().unwrap_or(0.0);
    evaluations.into_iter().map(|it| it.filter(|it| it.abs() >= least)).collect()
}

/// The check of one kind of label.
struct LabelCheck<'a> {
    labels: &'a [Labels],
    step: usize,
    kind: Kind,
    /// Above 0 if it favours White, and `None` if it is not used.
    label: &'a dyn Fn(&Labels) -> Option<i32>,
}

impl LabelCheck<'_> {
    fn error(&self, file: Option<u16>, cause: Cause) -> BadLabels {
        BadLabels { file: file.map(usize::from), labels: self.kind, cause }
    }

    /// One label is right for positions that are all alike.
    fn refuse_all_the_same(&self, reference: &[Option<f64>]) -> Result<(), BadLabels> {
        let labels = Vec::from_iter(self.labels.iter().filter_map(self.label));
        let mut leads = reference.iter().flatten();
        let leads_differ = leads.next().is_some_and(|first| leads.any(|lead| lead != first));
        let is_flat =
            labels.len() >= MIN_FOR_ONE_RESULT && labels.iter().all(|&it| it == labels[0]);
        if is_flat && leads_differ { Err(self.error(None, Cause::AllTheSame)) } else { Ok(()) }
    }

    /// Fails if the labels of any file oppose the reference. Returns the votes of each file, and
    /// under `None` those of all.
    fn check_against(
        &self,
        reference: Reference,
        leads: &[Option<f64>],
    ) -> Result<BTreeMap<Option<u16>, SignTest>, BadLabels> {
        let (mut by_file, mut all) = (BTreeMap::new(), SignTest::default());
        for (file, [white, black, both]) in self.sign_tests(leads) {
            if black.oppose()
                && !white.oppose()
                && (white.agree() || white.count() < black.count() / 10)
            {
                return Err(self.error(Some(file), Cause::Movers(reference, black)));
            } else if both.oppose() {
                return Err(self.error(Some(file), Cause::Opposed(reference, both)));
            }
            all = SignTest { with: all.with + both.with, against: all.against + both.against };
            by_file.insert(Some(file), both);
        }
        by_file.insert(None, all);
        Ok(by_file)
    }

    fn sign_tests(&self, leads: &[Option<f64>]) -> BTreeMap<u16, SignTestsByMover> {
        let (mut sign_tests, mut leads) = (BTreeMap::<_, SignTestsByMover>::new(), leads.iter());
        let runs = self.labels.chunk_by(|a, b| a.game_key() == b.game_key());
        for game in runs.flat_map(|run| run.chunks(MAX_GAME_POSITIONS.div_ceil(self.step))) {
            let mut balances = [0.0; 3];
            for (labels, lead) in game.iter().zip(&mut leads) {
                let (Some(label), &Some(lead)) = ((self.label)(labels), lead) else { continue };
                let agreement = f64::from(label.signum()) * lead;
                balances[2] += agreement;
                if let Some(board) = labels.board {
                    balances[usize::from(board.mover == Color::Black)] += agreement;
                }
            }
            for (votes, balance) in
                sign_tests.entry(game[0].file).or_default().iter_mut().zip(balances)
            {
                votes.with += u32::from(balance > 0.0);
                votes.against += u32::from(balance < 0.0);
            }
        }
        sign_tests
    }
}

impl fmt::Display for BadLabels {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (one, many) = match self.labels {
            Kind::Results => ("result", "results"),
            Kind::Scores => ("score", "scores"),
        };
        match self.cause {
            Cause::AllTheSame => {
                write!(f, "the {many} say nothing: every position has the same {one}")
            }
            Cause::Opposed(reference, votes) => write!(
                f,
                "the {many} oppose {reference} in {} of {} sampled games: they seem to be inverted, and must be White's",
                votes.against,
                votes.count()
            ),
            Cause::Movers(reference, votes) => write!(
                f,
                "with Black to move, the {many} oppose {reference} in {} of {} sampled games: they seem to be the mover's, and must be White's",
                votes.against,
                votes.count()
            ),
            Cause::Unpredictable => write!(
                f,
                "the {many} say nothing: the tuned weights predict them no better than a constant does"
            ),
            Cause::Unrelated(votes) => write!(
                f,
                "the {many} say nothing: they follow the material in only {} of {} sampled games, as random ones would",
                votes.with,
                votes.count()
            ),
        }
    }
}

impl fmt::Display for Reference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Material => "the material",
            Self::Evaluation => "the evaluation at its own weights",
            Self::Results => "the results",
        })
    }
}

impl std::error::Error for BadLabels {}
