//! A middlegame and an endgame score, packed for play.

use std::fmt;
use std::iter::Sum;
use std::ops::{Add, AddAssign, Div, DivAssign, Mul, MulAssign, Neg, Sub, SubAssign};

/// Two 16-bit numbers in one `i32`, so that one instruction adds or multiplies both. A half that
/// leaves the range of `i16` spoils the other, which the tuner's check reports.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
#[repr(transparent)]
pub struct Score(i32);

/// A [`Score`] of a middlegame's and an endgame's value.
///
/// ```
/// use warpline_eval::{Pair, S};
///
/// assert_eq!((S(-3, 7).mg(), S(-3, 7).eg()), (-3, 7));
/// ```
#[allow(non_snake_case, reason = "engines write their tables so")]
#[inline]
pub const fn S(mg: i16, eg: i16) -> Score {
    Score::pack(mg as i32, eg as i32)
}

impl Score {
    #[inline]
    pub(crate) const fn pack(mg: i32, eg: i32) -> Self {
        Self((eg << 16).wrapping_add(mg))
    }

    #[inline]
    pub(crate) fn low(self) -> i32 {
        (self.0 as i16).into()
    }

    #[inline]
    pub(crate) fn high(self) -> i32 {
        // A negative low half has borrowed one from this.
        self.0.wrapping_add(0x8000) >> 16
    }
}

/// An operator, and its assigning form.
macro_rules! operators {
    ($($trait:ident $method:ident $assign:ident $assign_method:ident
        |$a:ident, $b:ident: $right:ty| $body:expr;)*) => {$(
        impl $trait<$right> for Score {
            type Output = Self;

            #[inline]
            fn $method(self, $b: $right) -> Self {
                let $a = self;
                $body
            }
        }

        impl $assign<$right> for Score {
            #[inline]
            fn $assign_method(&mut self, other: $right) {
                *self = self.$method(other);
            }
        }
    )*};
}

operators! {
    Add add AddAssign add_assign |a, b: Score| Score(a.0.wrapping_add(b.0));
    Sub sub SubAssign sub_assign |a, b: Score| Score(a.0.wrapping_sub(b.0));
    Mul mul MulAssign mul_assign |a, b: i32| Score(a.0.wrapping_mul(b));
    Div div DivAssign div_assign |a, b: i32| Score::pack(a.low() / b, a.high() / b);
}

impl Neg for Score {
    type Output = Self;

    #[inline]
    fn neg(self) -> Self {
        Self(self.0.wrapping_neg())
    }
}

impl Sum for Score {
    #[inline]
    fn sum<I: Iterator<Item = Self>>(terms: I) -> Self {
        terms.fold(Self(0), Add::add)
    }
}

impl fmt::Debug for Score {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "S({}, {})", self.low(), self.high())
    }
}
