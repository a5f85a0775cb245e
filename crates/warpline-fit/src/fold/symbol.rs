//! The mode that records a model for folding. Its numbers have no values.
//!
//! A weight, a constant and a multiple of anything are only symbols, so a term of a sum costs one
//! node. What is recorded depends on how the model is written and not on its constants' values, which
//! keeps the samples' programs alike.

use std::cell::RefCell;

use crate::model::{Key, Op, Primitives, in_arena};

#[derive(Clone, Copy)]
pub struct Recorded;

/// `scale` times something.
#[derive(Clone, Copy)]
pub struct Symbol {
    bits: u32,
    pub scale: f32,
}

pub enum Referent {
    Node(usize),
    Weight(Key),
    One,
    EmptySum,
}

const SCALED: u32 = 1 << 31;
const WEIGHT: u32 = 1 << 29;
const ONE: u32 = 2 << 29;
const EMPTY_SUM: u32 = 3 << 29;
const PAYLOAD: u32 = WEIGHT - 1;

impl Symbol {
    #[inline(always)]
    const fn new(bits: u32) -> Self {
        Self { bits, scale: 1.0 }
    }

    #[inline(always)]
    pub fn referent(self) -> Referent {
        match self.bits & EMPTY_SUM {
            0 => Referent::Node((self.bits & PAYLOAD) as usize),
            WEIGHT => Referent::Weight(Key(self.bits & PAYLOAD)),
            ONE => Referent::One,
            _ => Referent::EmptySum,
        }
    }

    /// Whether it was multiplied, if only by 1.
    #[inline(always)]
    pub fn is_scaled(self) -> bool {
        self.bits & SCALED != 0
    }

    #[inline(always)]
    pub fn times(self, factor: f32, is_scaled: bool) -> Self {
        Self { bits: self.bits | (SCALED * u32::from(is_scaled)), scale: self.scale * factor }
    }

    #[inline(always)]
    pub fn unscaled(self) -> Self {
        Self::new(self.bits & !SCALED)
    }

    /// The node, if this is one that was not multiplied.
    #[inline(always)]
    pub fn as_plain_node(self) -> Option<usize> {
        (self.bits <= PAYLOAD).then_some(self.bits as usize)
    }

    #[inline(always)]
    fn as_constant(self) -> Option<f64> {
        matches!(self.referent(), Referent::One).then_some(self.scale.into())
    }
}

#[derive(Clone, Copy)]
pub enum Kind {
    Sum,
    Join,
    Op(Op),
    Half(u8),
    /// The second operand is the phase.
    Blend,
}

#[derive(Clone, Copy)]
pub struct Node {
    pub kind: Kind,
    pub operands: [Symbol; 2],
}

pub struct Recording {
    pub nodes: Vec<Node>,
    /// The nodes that are neither sums nor joins.
    pub steps: Vec<usize>,
}

thread_local! {
    static RECORDING: RefCell<Recording> =
        const { RefCell::new(Recording { nodes: Vec::new(), steps: Vec::new() }) };
}

/// Runs `model` on an empty recording, and calls `then` with the recording and the output.
#[inline]
pub fn record(model: impl FnOnce() -> Symbol, then: impl FnOnce(&Recording, Symbol)) {
    RECORDING.with_borrow_mut(|recording| {
        recording.nodes.clear();
        recording.steps.clear();
    });
    let output = model();
    RECORDING.with_borrow(|recording| then(recording, output));
}

#[inline(always)]
fn push(kind: Kind, a: Symbol, b: Symbol) -> Symbol {
    in_arena(
        &RECORDING,
        #[inline(always)]
        |recording| {
            let index = recording.nodes.len();
            recording.nodes.push(Node { kind, operands: [a, b] });
            if !matches!(kind, Kind::Sum | Kind::Join) {
                recording.steps.push(index);
            }
            Symbol::new(index as u32)
        },
    )
}

impl Primitives for Recorded {
    type Scalar = Symbol;
    type Pair = Symbol;

    const ZERO: Symbol = Symbol::new(EMPTY_SUM);
    const PAIR_ZERO: Symbol = Self::ZERO;

    #[inline(always)]
    fn constant(value: f64) -> Symbol {
        Symbol { bits: ONE, scale: value as f32 }
    }

    #[inline(always)]
    fn weight(key: Key, _: f64) -> Symbol {
        Symbol::new(WEIGHT | key.0)
    }

    #[inline(always)]
    fn add(a: Symbol, b: Symbol) -> Symbol {
        push(Kind::Sum, a, b)
    }

    #[inline(always)]
    fn scale(a: Symbol, factor: f64) -> Symbol {
        a.times(factor as f32, true)
    }

    #[inline]
    fn apply(op: Op, a: Symbol, b: Symbol) -> Symbol {
        match (op, a.as_constant(), b.as_constant()) {
            (_, Some(a), Some(b)) => Self::constant(op.evaluate(a, b).0),
            (Op::Then | Op::Else, Some(condition), _) if op.evaluate(condition, 1.0).0 == 0.0 => {
                Self::constant(0.0)
            }
            (Op::Mul, Some(factor), _) => Self::scale(b, factor),
            (Op::Mul, _, Some(factor)) => Self::scale(a, factor),
            (Op::Div, _, Some(divisor)) => Self::scale(a, divisor.recip()),
            _ => push(Kind::Op(op), a, b),
        }
    }

    #[inline(always)]
    fn pair_weight(key: Key, _: [f64; 2]) -> Symbol {
        Self::weight(key, 0.0)
    }

    #[inline(always)]
    fn pair_add(a: Symbol, b: Symbol) -> Symbol {
        Self::add(a, b)
    }

    #[inline(always)]
    fn pair_scale(a: Symbol, factor: f64) -> Symbol {
        Self::scale(a, factor)
    }

    #[inline]
    fn join(mg: Symbol, eg: Symbol) -> Symbol {
        push(Kind::Join, mg, eg)
    }

    #[inline]
    fn half(a: Symbol, which: usize) -> Symbol {
        match a.referent() {
            Referent::Weight(key) => {
                Symbol { bits: WEIGHT | Key::scalar(key.index() + which).0, ..a }
            }
            _ => push(Kind::Half(which as u8), a, a),
        }
    }

    #[inline]
    fn blend(a: Symbol, phase: f64) -> Symbol {
        let half = |which, share| Self::scale(Self::half(a, which), share);
        match a.referent() {
            Referent::Weight(_) => Self::add(half(0, phase), half(1, 1.0 - phase)),
            _ => push(Kind::Blend, a, Self::constant(phase)),
        }
    }
}
