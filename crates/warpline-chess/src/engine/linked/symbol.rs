//! The instance of an evaluation that records. Each operation is a step of this thread's formula.

use std::cell::RefCell;
use std::iter::Sum;
use std::ops::{Add, AddAssign, Div, DivAssign, Mul, MulAssign, Neg, Sub, SubAssign};

use warpline_eval::tables::Entries;
use warpline_eval::{Number, Pair, Score};

use crate::engine::recording::{Formula, Op, Operand};

#[derive(Clone, Copy)]
pub struct Symbol(Operand);

#[derive(Clone, Copy)]
pub struct SymbolPair(Operand);

thread_local! {
    static FORMULA: RefCell<Formula> = RefCell::default();
}

/// Empties the formula.
pub fn start() {
    FORMULA.with_borrow_mut(|formula| formula.steps.clear());
}

/// Calls `then` with the formula that led to `output`.
pub fn finish<R>(output: Symbol, then: impl FnOnce(&Formula) -> R) -> R {
    FORMULA.with_borrow_mut(|formula| {
        formula.output = output.0;
        then(formula)
    })
}

#[inline]
fn push<const N: usize>(op: Op, operands: [Operand; N]) -> Operand {
    FORMULA.with_borrow_mut(|formula| formula.push(op, operands))
}

/// Numbers the entries.
pub struct Counter(pub u32);

impl Entries<Symbol> for Counter {
    fn number(&mut self) -> Symbol {
        self.0 += 1;
        Symbol(Operand::Entry(self.0 - 1))
    }

    fn pair(&mut self) -> SymbolPair {
        SymbolPair(self.number().0)
    }
}

impl From<i32> for Symbol {
    #[inline]
    fn from(value: i32) -> Self {
        Self(Operand::Constant(value as f32))
    }
}

impl From<Score> for SymbolPair {
    fn from(score: Score) -> Self {
        Self::new(score.mg(), score.eg())
    }
}

impl Number for Symbol {
    type Pair = SymbolPair;

    const ZERO: Self = Self(Operand::EmptySum);

    fn at_least(self, floor: impl Into<Self>) -> Self {
        Self(push(Op::Max, [self.0, floor.into().0]))
    }

    fn at_most(self, ceiling: impl Into<Self>) -> Self {
        Self(push(Op::Min, [self.0, ceiling.into().0]))
    }

    fn abs(self) -> Self {
        Self(push(Op::Abs, [self.0]))
    }

    fn select(self, positive: impl Into<Self>, otherwise: impl Into<Self>) -> Self {
        Self(push(Op::Select, [self.0, positive.into().0, otherwise.into().0]))
    }

    fn sigmoid(self, width: i32, height: impl Into<Self>) -> Self {
        match (self.0, height.into()) {
            (Operand::Constant(x), Self(Operand::Constant(height))) => {
                (x as i32).sigmoid(width, height as i32).into()
            }
            (x, height) => Self(push(Op::Sigmoid, [x, Self::from(width).0])) * height,
        }
    }
}

impl Pair<Symbol> for SymbolPair {
    const ZERO: Self = Self(Operand::EmptyPairSum);

    fn new(mg: impl Into<Symbol>, eg: impl Into<Symbol>) -> Self {
        Self(push(Op::Join, [mg.into().0, eg.into().0]))
    }

    fn mg(self) -> Symbol {
        Symbol(push(Op::Mg, [self.0]))
    }

    fn eg(self) -> Symbol {
        Symbol(push(Op::Eg, [self.0]))
    }
}

/// Constants are worked out as in play, where a quotient is rounded.
#[inline]
fn arithmetic(op: Op, a: Operand, b: Operand) -> Operand {
    match (a, b) {
        (Operand::Constant(a), Operand::Constant(b)) => {
            Operand::Constant(op.evaluate([a.into(), b.into(), 0.0]).trunc() as f32)
        }
        _ => push(op, [a, b]),
    }
}

/// An operator, and its assigning form.
macro_rules! operators {
    ($($op:ident $method:ident $assign:ident $assign_method:ident {
        $($left:ident $right:ident => $operand:ident;)*
    })*) => {$($(
        impl $op<$right> for $left {
            type Output = Self;

            #[inline]
            fn $method(self, other: $right) -> Self {
                Self(arithmetic(Op::$op, self.0, $operand::from(other).0))
            }
        }

        impl $assign<$right> for $left {
            #[inline]
            fn $assign_method(&mut self, other: $right) {
                *self = self.$method(other);
            }
        }
    )*)*};
}

operators! {
    Add add AddAssign add_assign {
        Symbol Symbol => Symbol; Symbol i32 => Symbol; SymbolPair SymbolPair => SymbolPair;
    }
    Sub sub SubAssign sub_assign {
        Symbol Symbol => Symbol; Symbol i32 => Symbol; SymbolPair SymbolPair => SymbolPair;
    }
    Mul mul MulAssign mul_assign {
        Symbol Symbol => Symbol; Symbol i32 => Symbol;
        SymbolPair Symbol => Symbol; SymbolPair i32 => Symbol;
    }
    Div div DivAssign div_assign {
        Symbol Symbol => Symbol; Symbol i32 => Symbol; SymbolPair i32 => Symbol;
    }
}

macro_rules! summable {
    ($($symbol:ident)*) => {$(
        impl Neg for $symbol {
            type Output = Self;

            #[inline]
            fn neg(self) -> Self {
                self * -1
            }
        }

        impl Sum for $symbol {
            fn sum<I: Iterator<Item = Self>>(terms: I) -> Self {
                terms.fold(Self::ZERO, Add::add)
            }
        }
    )*};
}

summable!(Symbol SymbolPair);
