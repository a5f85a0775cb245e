//! The few operations that each way of running a model provides.

use std::cell::RefCell;
use std::thread::LocalKey;

use bytemuck::{Pod, Zeroable};

use super::Op;

/// A way to run a model: recording it to be folded, or [on a tape](crate::Taped). The trait is
/// sealed, and only a bound to be generic over.
pub trait Mode: Primitives {}

impl<M: Primitives> Mode for M {}

#[doc(hidden)]
pub trait Primitives: Copy {
    type Scalar: Copy;
    type Pair: Copy;

    /// An empty sum.
    const ZERO: Self::Scalar;
    const PAIR_ZERO: Self::Pair;

    fn constant(value: f64) -> Self::Scalar;
    fn weight(key: Key, value: f64) -> Self::Scalar;
    fn add(a: Self::Scalar, b: Self::Scalar) -> Self::Scalar;
    fn scale(a: Self::Scalar, factor: f64) -> Self::Scalar;
    /// An operation of one operand gets it twice.
    fn apply(op: Op, a: Self::Scalar, b: Self::Scalar) -> Self::Scalar;

    fn pair_weight(key: Key, value: [f64; 2]) -> Self::Pair;
    fn pair_add(a: Self::Pair, b: Self::Pair) -> Self::Pair;
    fn pair_scale(a: Self::Pair, factor: f64) -> Self::Pair;
    fn join(mg: Self::Scalar, eg: Self::Scalar) -> Self::Pair;
    fn half(a: Self::Pair, which: usize) -> Self::Scalar;
    fn blend(a: Self::Pair, phase: f64) -> Self::Scalar;
}

/// `with_borrow_mut` for a mode's arena. The compiler would not inline that, and a call costs more
/// than a node.
#[inline(always)]
pub fn in_arena<T, R>(arena: &'static LocalKey<RefCell<T>>, work: impl FnOnce(&mut T) -> R) -> R {
    let cell = arena.try_with(std::ptr::from_ref).expect("no model runs while its thread ends");
    // SAFETY: the value was alive just now, and is not dropped before this thread leaves this call.
    work(&mut unsafe { &*cell }.borrow_mut())
}

/// A weight, or a pair of them: twice its index, plus one for a pair.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Pod, Zeroable)]
#[repr(transparent)]
pub struct Key(pub u32);

impl Key {
    #[inline]
    pub fn scalar(index: usize) -> Self {
        Self(2 * index as u32)
    }

    #[inline]
    pub fn pair(index: usize) -> Self {
        Self(2 * index as u32 + 1)
    }

    #[inline]
    pub fn index(self) -> usize {
        self.0 as usize / 2
    }

    #[inline]
    pub fn is_pair(self) -> bool {
        self.0 % 2 == 1
    }

    /// Its one or two weights.
    #[inline]
    pub fn indices(self) -> std::ops::RangeInclusive<usize> {
        self.index()..=self.index() + usize::from(self.is_pair())
    }
}
