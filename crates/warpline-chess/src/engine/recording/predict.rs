//! A recording as a model's prediction.

use warpline_eval::View;
use warpline_fit::{Mode, Pair, Real, Weights};

use super::run::{Algebra, Value};
use super::{Op, Recording};
use crate::engine::spec::{Entry, Handle};

impl Recording<'_> {
    /// For White.
    #[inline]
    pub fn predict<M: Mode>(&self, weights: Weights<'_, M>) -> Real<M> {
        match self.spec.view {
            View::White => self.run(weights),
            // Both colours multiply, so that they fold into one program.
            View::Mover => self.run(weights) * if self.is_flipped { -1.0 } else { 1.0 },
        }
    }
}

impl<M: Mode> Algebra for Weights<'_, M> {
    type Number = Real<M>;
    type Pair = Pair<M>;

    const EMPTY_SUM: Real<M> = Real::ZERO;
    const EMPTY_PAIR_SUM: Pair<M> = Pair::ZERO;

    #[inline(always)]
    fn weight(self, entry: &Entry) -> Value<Self> {
        match entry.table {
            Handle::Numbers(table) => Value::Number(self.scalar(table, entry.index as usize)),
            Handle::Pairs(table) => Value::Pair(self.pair(table, entry.index as usize)),
        }
    }

    #[inline(always)]
    fn constant(value: f64) -> Real<M> {
        Real::constant(value)
    }

    #[inline(always)]
    fn apply(op: Op, [a, b, c]: [Real<M>; 3]) -> Real<M> {
        match op {
            Op::Add => a + b,
            Op::Sub => a - b,
            Op::Mul => a * b,
            Op::Div => a / b,
            Op::Min => a.min(b),
            Op::Max => a.max(b),
            Op::Pow => a.pow(b),
            Op::Abs => a.abs(),
            Op::Sign => a.sign(),
            Op::Exp => a.exp(),
            Op::Ln => a.ln(),
            Op::Sigmoid => (a / b).sigmoid(),
            Op::Select => a.select(b, c),
            Op::Join | Op::Mg | Op::Eg => a,
        }
    }

    #[inline(always)]
    fn scale(a: Real<M>, factor: f64) -> Real<M> {
        a * factor
    }

    #[inline(always)]
    fn add_pairs(a: Pair<M>, b: Pair<M>) -> Pair<M> {
        a + b
    }

    #[inline(always)]
    fn scale_pair(a: Pair<M>, factor: f64) -> Pair<M> {
        a * factor
    }

    #[inline(always)]
    fn join(mg: Real<M>, eg: Real<M>) -> Pair<M> {
        Pair::new(mg, eg)
    }

    #[inline(always)]
    fn half(a: Pair<M>, is_eg: bool) -> Real<M> {
        if is_eg { a.eg() } else { a.mg() }
    }
}
