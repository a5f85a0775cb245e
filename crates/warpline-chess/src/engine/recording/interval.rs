//! A recording's value, and how far from it rounding can take an engine's integers.
//!
//! Each product and quotient may be rounded either way, and later steps carry that along. So the
//! bounds are a unit or two apart for most evaluations, whatever their size.

use super::run::{Algebra, Value};
use super::{Op, Recording};
use crate::engine::spec::Entry;

#[derive(Clone, Copy, Debug)]
pub struct Interval {
    pub value: f64,
    pub low: f64,
    pub high: f64,
}

impl Recording<'_> {
    /// In the engine's own view.
    pub fn interval(&self, weights: &[f64]) -> Interval {
        self.run(weights).rounded()
    }
}

impl Interval {
    const fn exact(value: f64) -> Self {
        Self { value, low: value, high: value }
    }

    fn rounded(self) -> Self {
        Self { low: self.low.floor(), high: self.high.ceil(), ..self }
    }

    /// Every operation is monotonic in each operand on either side of zero, so its extremes lie at
    /// these points.
    fn critical_points(self) -> impl Iterator<Item = f64> {
        let count = 1 + usize::from(self.low < self.high) + usize::from(self.low * self.high < 0.0);
        [self.low, self.high, 0.0].into_iter().take(count)
    }

    fn of(op: Op, [a, b, c]: [Self; 3]) -> Self {
        let value = op.evaluate([a.value, b.value, c.value]);
        let unbounded = Self { value, low: f64::NEG_INFINITY, high: f64::INFINITY };
        if op == Op::Div && b.low <= 0.0 && b.high >= 0.0 {
            return unbounded;
        }
        let mut bounds = Self::exact(value);
        for (a, b) in a.critical_points().flat_map(|a| b.critical_points().map(move |b| (a, b))) {
            for extreme in c.critical_points().map(|c| op.evaluate([a, b, c])) {
                if extreme.is_nan() {
                    return unbounded;
                }
                (bounds.low, bounds.high) = (bounds.low.min(extreme), bounds.high.max(extreme));
            }
        }
        bounds
    }
}

impl Algebra for &[f64] {
    type Number = Interval;
    type Pair = [Interval; 2];

    const EMPTY_SUM: Interval = Interval::exact(0.0);
    const EMPTY_PAIR_SUM: Self::Pair = [Self::EMPTY_SUM; 2];

    #[inline]
    fn weight(self, entry: &Entry) -> Value<Self> {
        let half = |half: usize| Interval::exact(self[entry.weight as usize + half]);
        if entry.is_pair() { Value::Pair([half(0), half(1)]) } else { Value::Number(half(0)) }
    }

    #[inline]
    fn constant(value: f64) -> Interval {
        Interval::exact(value)
    }

    #[inline]
    fn apply(op: Op, operands @ [a, b, _]: [Interval; 3]) -> Interval {
        match op {
            Op::Add => {
                Interval { value: a.value + b.value, low: a.low + b.low, high: a.high + b.high }
            }
            Op::Mul | Op::Div => Interval::of(op, operands).rounded(),
            _ => Interval::of(op, operands),
        }
    }

    #[inline]
    fn scale(a: Interval, factor: f64) -> Interval {
        let (low, high) = if factor < 0.0 { (a.high, a.low) } else { (a.low, a.high) };
        let scaled = Interval { value: a.value * factor, low: low * factor, high: high * factor };
        match factor {
            0.0 => Interval::exact(scaled.value),
            _ if f64::from(factor as i32) == factor => scaled,
            _ => scaled.rounded(),
        }
    }

    #[inline]
    fn add_pairs(a: Self::Pair, b: Self::Pair) -> Self::Pair {
        [0, 1].map(|half| Self::apply(Op::Add, [a[half], b[half], b[half]]))
    }

    #[inline]
    fn scale_pair(a: Self::Pair, factor: f64) -> Self::Pair {
        a.map(|half| Self::scale(half, factor))
    }

    #[inline]
    fn join(mg: Interval, eg: Interval) -> Self::Pair {
        [mg, eg]
    }

    #[inline]
    fn half(a: Self::Pair, is_eg: bool) -> Interval {
        a[usize::from(is_eg)]
    }
}
