//! The findings of one batch of a check.

use super::findings::{Asymmetry, Comparison, Findings, are_opposite, excess};
use crate::engine::recording::{Interval, Recording};

/// How many of the worst positions are kept.
const WORST_KEPT: usize = 5;

pub struct BatchFindings {
    findings: Findings,
    pub is_used: Vec<bool>,
    /// White's evaluation and result.
    pub points: Vec<[f32; 2]>,
}

/// A position's evaluations, in the engine's view.
#[derive(Clone, Copy)]
pub struct Evaluations {
    pub own: Option<f64>,
    pub interval: Interval,
    /// The factor that turns them into White's.
    pub sign: f64,
}

/// A position's evaluations for White, as far as symmetry goes.
#[derive(Clone, Copy)]
pub struct Side {
    pub evaluations: Evaluations,
    /// The recording's, at weights of which none is zero or equal to another.
    pub perturbed: f64,
}

impl BatchFindings {
    pub fn new(weights: usize) -> Self {
        Self { findings: Findings::default(), is_used: vec![false; weights], points: Vec::new() }
    }

    pub fn position(
        &mut self,
        recording: Recording<'_>,
        Evaluations { own, interval, sign }: Evaluations,
        result: f32,
        name: impl FnOnce() -> String,
    ) {
        let (findings, Interval { value: recorded, low, high }) = (&mut self.findings, interval);
        findings.positions += 1;
        recording.mark_used(&mut self.is_used);
        self.points.push([(sign * recorded) as f32, result]);
        findings.compared += u64::from(own.is_some());
        let Some(own) = own.or((!recorded.is_finite()).then_some(f64::NAN)) else { return };
        let mut comparison =
            Comparison { position: String::new(), own, recorded, allowed: [low, high] };
        findings.mismatches += u64::from(comparison.is_mismatch());
        findings.widest_allowance =
            findings.widest_allowance.max(recorded - low).max(high - recorded);
        if is_among_worst(&findings.worst, &comparison, badness) {
            comparison.position = name();
            insert(&mut findings.worst, [comparison], badness);
        }
    }

    pub fn mirror(&mut self, sides: [Side; 2], name: impl FnOnce() -> String) {
        let [a, b] = sides.map(|side| side.evaluations);
        let recorded = [a, b].map(|it| it.sign * it.interval.value);
        let own = a.own.zip(b.own).map(|(first, second)| [a.sign * first, b.sign * second]);
        let rounding = (a.interval.high - a.interval.low) + (b.interval.high - b.interval.low);
        let evaluations = match own {
            Some(own) if (own[0] + own[1]).abs() > rounding && !are_opposite(own) => own,
            _ if are_opposite(recorded) && are_opposite(sides.map(|side| side.perturbed)) => return,
            _ => recorded,
        };
        *self.findings.asymmetric.get_or_insert(0) += 1;
        let mut asymmetry = Asymmetry { position: String::new(), evaluations };
        if is_among_worst(&self.findings.least_symmetric, &asymmetry, gap) {
            asymmetry.position = name();
            insert(&mut self.findings.least_symmetric, [asymmetry], gap);
        }
    }

    /// Merges the batch that follows this one.
    pub fn merge(mut self, other: Self) -> Self {
        let (ours, theirs) = (&mut self.findings, other.findings);
        ours.positions += theirs.positions;
        ours.compared += theirs.compared;
        ours.mismatches += theirs.mismatches;
        ours.widest_allowance = ours.widest_allowance.max(theirs.widest_allowance);
        ours.asymmetric =
            [ours.asymmetric, theirs.asymmetric].into_iter().flatten().reduce(|a, b| a + b);
        insert(&mut ours.worst, theirs.worst, badness);
        insert(&mut ours.least_symmetric, theirs.least_symmetric, gap);
        self.is_used.iter_mut().zip(other.is_used).for_each(|(ours, theirs)| *ours |= theirs);
        self.points.extend(other.points);
        self
    }

    /// Without the unused weights and the loss.
    pub fn counts(&self) -> Findings {
        self.findings.clone()
    }
}

/// A sort key. Floats that are not negative have the order of their bits.
fn badness(&Comparison { own, recorded, allowed, .. }: &Comparison) -> [u64; 2] {
    [excess(own, recorded, allowed), own - recorded].map(|size| size.abs().to_bits())
}

fn gap(asymmetry: &Asymmetry) -> [u64; 2] {
    [asymmetry.evaluations.iter().sum::<f64>().abs().to_bits(), 0]
}

fn is_among_worst<T>(worst: &[T], new: &T, size: fn(&T) -> [u64; 2]) -> bool {
    worst.get(WORST_KEPT - 1).is_none_or(|last| size(new) > size(last))
}

/// Keeps the largest few. Of equal ones, the earlier stays.
fn insert<T>(worst: &mut Vec<T>, new: impl IntoIterator<Item = T>, size: fn(&T) -> [u64; 2]) {
    worst.extend(new);
    worst.sort_by_key(|item| std::cmp::Reverse(size(item)));
    worst.truncate(WORST_KEPT);
}
