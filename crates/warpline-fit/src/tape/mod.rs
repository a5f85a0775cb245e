//! Reverse-mode differentiation of a model that runs anew for each sample.
//!
//! Each thread has one flat arena of nodes. A *slot* holds an adjoint: slot 0 stands for all
//! constants, then comes one for each [`Key`], and then one for each node. An adjoint always has two
//! halves. A scalar's is their sum, so that one kind of edge joins scalars and pairs in any way.

mod branching;
mod paths;
mod samples;
mod sweep;

use std::cell::RefCell;
use std::cmp::Ordering;
use std::marker::PhantomData;

pub use branching::{Branching, predict};
pub(crate) use paths::{GradientFlow, Paths};
pub(crate) use samples::TapedSamples;
pub(crate) use sweep::Sweep;

use crate::Real;
use crate::model::{Key, Op, Primitives, in_arena};

/// Beyond this input, a sigmoid has less than a hundredth of its greatest slope.
const SATURATION: f64 = 6.0;

/// The [mode](crate::Mode) in which numbers have values, and a model may branch on them.
///
/// ```
/// use warpline_fit::{Real, Taped};
///
/// fn leaky<'t>(x: Real<Taped<'t>>) -> Real<Taped<'t>> {
///     if x > 0.0 { x } else { x * 0.1 }
/// }
/// assert_eq!(leaky(Real::constant(-10.0)).value(), -1.0);
/// ```
///
/// Its numbers stay on their thread:
///
/// ```compile_fail,E0277
/// # use warpline_fit::{Real, Taped};
/// fn elsewhere<'t>(x: Real<Taped<'t>>) -> Real<Taped<'t>> {
///     std::thread::scope(|threads| threads.spawn(move || x * x).join().unwrap())
/// }
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Taped<'t>(PhantomData<*mut &'t ()>);

#[derive(Clone, Copy)]
pub struct Var<V> {
    value: V,
    slot: u32,
    /// The slot means nothing on another thread's tape.
    thread: PhantomData<*mut ()>,
}

impl<V> Var<V> {
    #[inline(always)]
    const fn new(value: V, slot: u32) -> Self {
        Self { value, slot, thread: PhantomData }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Pair,
    Scalar,
    /// A scalar whose partials may depend on its operands' values.
    Operation {
        op: Op,
        is_saturated: bool,
    },
}

#[derive(Clone, Copy)]
struct Node {
    kind: Kind,
    operands: [u32; 2],
    /// For each operand, the partial derivative for each half of its adjoint.
    partials: [[f64; 2]; 2],
}

struct Arena {
    nodes: Vec<Node>,
    /// The slot of the first node.
    base: u32,
}

thread_local! {
    static ARENA: RefCell<Arena> = const { RefCell::new(Arena { nodes: Vec::new(), base: 1 }) };
}

#[inline(always)]
fn push<V>(value: V, kind: Kind, operands: [u32; 2], partials: [[f64; 2]; 2]) -> Var<V> {
    let slot = in_arena(
        &ARENA,
        #[inline(always)]
        |arena| {
            arena.nodes.push(Node { kind, operands, partials });
            arena.base + arena.nodes.len() as u32 - 1
        },
    );
    Var::new(value, slot)
}

/// Runs `work`, and takes what it recorded off the tape.
pub fn without_recording<R>(work: impl FnOnce() -> R) -> R {
    let len = ARENA.with_borrow(|arena| arena.nodes.len());
    let result = work();
    ARENA.with_borrow_mut(|arena| arena.nodes.truncate(len));
    result
}

/// A multiple of 0 is a constant, as it is when folded.
#[inline(always)]
fn scaled_slot(slot: u32, factor: f64) -> u32 {
    if factor == 0.0 { 0 } else { slot }
}

const NONE: [f64; 2] = [0.0; 2];

impl Primitives for Taped<'_> {
    type Scalar = Var<f64>;
    type Pair = Var<[f64; 2]>;

    const ZERO: Var<f64> = Var::new(0.0, 0);
    const PAIR_ZERO: Self::Pair = Var::new(NONE, 0);

    #[inline]
    fn constant(value: f64) -> Var<f64> {
        Var::new(value, 0)
    }

    #[inline]
    fn weight(key: Key, value: f64) -> Var<f64> {
        Var::new(value, 1 + key.0)
    }

    #[inline(always)]
    fn add(a: Var<f64>, b: Var<f64>) -> Var<f64> {
        Self::apply(Op::Add, a, b)
    }

    #[inline(always)]
    fn scale(a: Var<f64>, factor: f64) -> Var<f64> {
        push(
            a.value * factor,
            Kind::Scalar,
            [scaled_slot(a.slot, factor), 0],
            [[factor, 0.0], NONE],
        )
    }

    #[inline(always)]
    fn apply(op: Op, a: Var<f64>, b: Var<f64>) -> Var<f64> {
        let (value, [by_a, by_b]) = op.evaluate(a.value, b.value);
        let is_saturated = op == Op::Sigmoid && a.value.abs() > SATURATION;
        let kind = Kind::Operation { op, is_saturated };
        push(value, kind, [a.slot, b.slot], [[by_a, 0.0], [by_b, 0.0]])
    }

    #[inline]
    fn pair_weight(key: Key, value: [f64; 2]) -> Self::Pair {
        Var::new(value, 1 + key.0)
    }

    #[inline(always)]
    fn pair_add(a: Self::Pair, b: Self::Pair) -> Self::Pair {
        let sum = [a.value[0] + b.value[0], a.value[1] + b.value[1]];
        push(sum, Kind::Pair, [a.slot, b.slot], [[1.0; 2]; 2])
    }

    #[inline(always)]
    fn pair_scale(a: Self::Pair, factor: f64) -> Self::Pair {
        push(
            a.value.map(|half| half * factor),
            Kind::Pair,
            [scaled_slot(a.slot, factor), 0],
            [[factor; 2], NONE],
        )
    }

    #[inline]
    fn join(mg: Var<f64>, eg: Var<f64>) -> Self::Pair {
        push([mg.value, eg.value], Kind::Pair, [mg.slot, eg.slot], [[1.0, 0.0], [0.0, 1.0]])
    }

    #[inline]
    fn half(a: Self::Pair, which: usize) -> Var<f64> {
        push(a.value[which], Kind::Scalar, [a.slot, 0], [[[1.0, 0.0], [0.0, 1.0]][which], NONE])
    }

    #[inline]
    fn blend(a: Self::Pair, phase: f64) -> Var<f64> {
        let value = a.value[0] * phase + a.value[1] * (1.0 - phase);
        push(value, Kind::Scalar, [a.slot, 0], [[phase, 1.0 - phase], NONE])
    }
}

impl Real<Taped<'_>> {
    /// What this is at the present weights. No derivative passes through it.
    #[inline]
    pub fn value(self) -> f64 {
        self.0.value
    }
}

impl<T: Copy + Into<Self>> PartialEq<T> for Real<Taped<'_>> {
    fn eq(&self, other: &T) -> bool {
        self.value() == (*other).into().value()
    }
}

impl<T: Copy + Into<Self>> PartialOrd<T> for Real<Taped<'_>> {
    fn partial_cmp(&self, other: &T) -> Option<Ordering> {
        self.value().partial_cmp(&(*other).into().value())
    }
}
