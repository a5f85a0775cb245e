//! Running a recording on any kind of number.

use super::formula::Step;
use super::{Input, Op, Operand, Part, Recording, Term};
use crate::engine::spec::Entry;

/// Weights, and the arithmetic on them.
pub trait Algebra: Copy {
    type Number: Copy;
    type Pair: Copy;

    const EMPTY_SUM: Self::Number;
    const EMPTY_PAIR_SUM: Self::Pair;

    fn weight(self, entry: &Entry) -> Value<Self>;
    fn constant(value: f64) -> Self::Number;
    fn apply(op: Op, operands: [Self::Number; 3]) -> Self::Number;
    fn scale(a: Self::Number, factor: f64) -> Self::Number;

    fn add_pairs(a: Self::Pair, b: Self::Pair) -> Self::Pair;
    fn scale_pair(a: Self::Pair, factor: f64) -> Self::Pair;
    fn join(mg: Self::Number, eg: Self::Number) -> Self::Pair;
    fn half(a: Self::Pair, is_eg: bool) -> Self::Number;
}

#[derive(Clone, Copy)]
pub enum Value<A: Algebra> {
    /// What does not depend on the weights is worked out at once.
    Constant(f64),
    Number(A::Number),
    Pair(A::Pair),
}

impl<A: Algebra> Value<A> {
    /// A number is both of its halves.
    #[inline(always)]
    fn half(self, is_eg: bool) -> A::Number {
        match self {
            Self::Constant(value) => A::constant(value),
            Self::Number(number) => number,
            Self::Pair(pair) => A::half(pair, is_eg),
        }
    }

    #[inline(always)]
    fn number(self) -> A::Number {
        self.half(false)
    }
}

impl Recording<'_> {
    /// In the engine's own view.
    #[inline]
    pub(super) fn run<A: Algebra>(&self, algebra: A) -> A::Number {
        let (formula, entries) = (self.formula, &self.spec.entries);
        let mut values = Vec::with_capacity(formula.inputs + formula.steps.len());
        values.extend(Input::read(self.inputs, formula.inputs).map(|input| match input {
            Input::Constant(value) => Value::Constant(value.into()),
            Input::Numbers(terms) => sum(algebra, entries, terms, false),
            Input::Pairs(terms) => sum(algebra, entries, terms, true),
        }));
        let value = |values: &[Value<A>], operand| match operand {
            Operand::EmptySum => Value::Number(A::EMPTY_SUM),
            Operand::EmptyPairSum => Value::Pair(A::EMPTY_PAIR_SUM),
            Operand::Constant(value) => Value::Constant(value.into()),
            Operand::Entry(index) => algebra.weight(&entries[index as usize]),
            Operand::Input(index) => values[index as usize],
            Operand::Step(index) => values[formula.inputs + index as usize],
        };
        for &Step { op, operands: [a, b, c] } in &formula.steps {
            let result = step(op, value(&values, a), value(&values, b), || value(&values, c));
            values.push(result);
        }
        value(&values, formula.output).number()
    }
}

#[inline(always)]
fn step<A: Algebra>(op: Op, a: Value<A>, b: Value<A>, c: impl Fn() -> Value<A>) -> Value<A> {
    use Value::{Constant, Number, Pair};
    match (op, a, b) {
        (Op::Add, Pair(a), Pair(b)) => Pair(A::add_pairs(a, b)),
        (Op::Sub, Pair(a), Pair(b)) => Pair(A::add_pairs(a, A::scale_pair(b, -1.0))),
        (Op::Mul, Pair(a), Constant(factor)) => Pair(A::scale_pair(a, factor)),
        (Op::Div, Pair(a), Constant(divisor)) => Pair(A::scale_pair(a, divisor.recip())),
        (Op::Mg | Op::Eg, Pair(a), _) => Number(A::half(a, op == Op::Eg)),
        (Op::Mg | Op::Eg, ..) => a,
        (Op::Join, ..) => Pair(A::join(a.number(), b.number())),
        (_, Pair(_), _) => {
            let half = |is_eg| A::apply(op, [a, b, b].map(|operand| operand.half(is_eg)));
            Pair(A::join(half(false), half(true)))
        }
        (Op::Select, Constant(condition), _) if condition > 0.0 => b,
        (Op::Select, Constant(_), _) => c(),
        (_, Constant(a), Constant(b)) => Constant(op.evaluate([a, b, 0.0])),
        _ => Number(A::apply(op, [a.number(), b.number(), c().number()])),
    }
}

#[inline(always)]
fn sum<A: Algebra>(algebra: A, entries: &[Entry], terms: &[u32], is_pair: bool) -> Value<A> {
    let (mut pairs, mut numbers, mut has_numbers) = (A::EMPTY_PAIR_SUM, A::EMPTY_SUM, false);
    for Term { entry, part, coefficient } in Term::read(terms) {
        match (algebra.weight(&entries[entry as usize]), part) {
            (Value::Pair(pair), Part::Whole) => {
                pairs = A::add_pairs(pairs, A::scale_pair(pair, coefficient.into()));
            }
            (weight, _) => {
                let term = A::scale(weight.half(part == Part::Eg), coefficient.into());
                (numbers, has_numbers) = (A::apply(Op::Add, [numbers, term, term]), true);
            }
        }
    }
    match (is_pair, has_numbers) {
        (false, _) => Value::Number(numbers),
        (true, false) => Value::Pair(pairs),
        (true, true) => Value::Pair(A::add_pairs(pairs, A::join(numbers, numbers))),
    }
}
