//! The operators of a CPU body. They take only types that a GPU has too, and do not depend on the build or
//! on the processor. `cuda/operators.cuh` has the same functions.

use std::iter::StepBy;
use std::marker::PhantomData;
use std::ops::{BitAnd, BitOr, BitXor, Not};

use super::portable::Portable;

#[diagnostic::on_unimplemented(
    message = "a kernel cannot compare or cast `{Self}`",
    note = "use a number or a `bool`, and compare arrays and structs part by part"
)]
pub trait Scalar: Portable + PartialOrd {
    const IS_INTEGER: bool;
}

#[diagnostic::on_unimplemented(
    message = "a kernel cannot do arithmetic on `{Self}`",
    note = "use integers of up to 64 bits or floats, and a `#[warpline::function]` for a struct's operations"
)]
pub trait Numeric: Scalar {
    const ZERO: Self;

    fn plus(self, other: Self) -> Self;
    fn minus(self, other: Self) -> Self;
    fn times(self, other: Self) -> Self;
    fn quotient(self, other: Self) -> Self;
    fn remainder(self, other: Self) -> Self;
    fn euclidean_quotient(self, other: Self) -> Self;
    fn euclidean_remainder(self, other: Self) -> Self;
}

#[diagnostic::on_unimplemented(message = "this needs a signed integer or a float, not `{Self}`")]
pub trait Signed: Numeric {
    fn negated(self) -> Self;
    fn magnitude(self) -> Self;
    fn sign(self) -> Self;
}

#[diagnostic::on_unimplemented(message = "this needs an integer of up to 64 bits, not `{Self}`")]
pub trait Integer: Numeric {
    const ONE: Self;

    fn low_bits(self) -> u32;
    fn shifted_left(self, bits: u32) -> Self;
    fn shifted_right(self, bits: u32) -> Self;
    fn power(self, exponent: u32) -> Self;
    fn highest_bit(self) -> u32;
}

#[diagnostic::on_unimplemented(message = "this needs an unsigned integer, not `{Self}`")]
pub trait Unsigned: Integer {}

#[diagnostic::on_unimplemented(message = "this needs `f32` or `f64`, not `{Self}`")]
pub trait Float: Signed + From<u8> {}

#[diagnostic::on_unimplemented(message = "this needs an integer or a `bool`, not `{Self}`")]
pub trait Bits:
    Scalar + BitAnd<Output = Self> + BitOr<Output = Self> + BitXor<Output = Self> + Not<Output = Self>
{
}

/// Defines functions that are always inlined.
macro_rules! inlined {
    ($($vis:vis fn $name:ident $(<$($generic:ident: $bound:path),*>)? ($($input:tt)*) -> $output:ty = $body:expr;)*) => {$(
        #[inline(always)]
        $vis fn $name $(<$($generic: $bound),*>)? ($($input)*) -> $output {
            $body
        }
    )*};
}

macro_rules! integers {
    ($($unsigned:ident $signed:ident),*) => {$(
        integers!(@both $unsigned);
        integers!(@both $signed);

        impl Unsigned for $unsigned {}

        impl Signed for $signed {
            inlined! {
                fn negated(self) -> Self = self.wrapping_neg();
                fn magnitude(self) -> Self = self.wrapping_abs();
                fn sign(self) -> Self = self.signum();
            }
        }
    )*};
    (@both $type:ident) => {
        impl Bits for $type {}

        impl Scalar for $type {
            const IS_INTEGER: bool = true;
        }

        impl Numeric for $type {
            const ZERO: Self = 0;

            inlined! {
                fn plus(self, other: Self) -> Self = self.wrapping_add(other);
                fn minus(self, other: Self) -> Self = self.wrapping_sub(other);
                fn times(self, other: Self) -> Self = self.wrapping_mul(other);
                fn quotient(self, other: Self) -> Self = self.wrapping_div(other);
                fn remainder(self, other: Self) -> Self = self.wrapping_rem(other);
                fn euclidean_quotient(self, other: Self) -> Self = self.wrapping_div_euclid(other);
                fn euclidean_remainder(self, other: Self) -> Self = self.wrapping_rem_euclid(other);
            }
        }

        impl Integer for $type {
            const ONE: Self = 1;

            inlined! {
                fn low_bits(self) -> u32 = self as u32;
                fn shifted_left(self, bits: u32) -> Self = self.wrapping_shl(bits);
                fn shifted_right(self, bits: u32) -> Self = self.wrapping_shr(bits);
                fn power(self, exponent: u32) -> Self = self.wrapping_pow(exponent);
                fn highest_bit(self) -> u32 = self.ilog2();
            }
        }
    };
}

integers!(u8 i8, u16 i16, u32 i32, u64 i64, usize isize);

macro_rules! floats {
    ($($type:ident)*) => {$(
        impl Float for $type {}

        impl Scalar for $type {
            const IS_INTEGER: bool = false;
        }

        impl Numeric for $type {
            const ZERO: Self = 0.0;

            inlined! {
                fn plus(self, other: Self) -> Self = self + other;
                fn minus(self, other: Self) -> Self = self - other;
                fn times(self, other: Self) -> Self = self * other;
                fn quotient(self, other: Self) -> Self = self / other;
                fn remainder(self, other: Self) -> Self = self % other;
                fn euclidean_quotient(self, other: Self) -> Self = self.div_euclid(other);
                fn euclidean_remainder(self, other: Self) -> Self = self.rem_euclid(other);
            }
        }

        impl Signed for $type {
            inlined! {
                fn negated(self) -> Self = -self;
                fn magnitude(self) -> Self = self.abs();
                fn sign(self) -> Self = self.signum();
            }
        }
    )*};
}

floats!(f32 f64);

impl Scalar for bool {
    const IS_INTEGER: bool = false;
}

impl Bits for bool {}

inlined! {
    pub fn scalar<T: Scalar>(value: T) -> T = value;
    pub fn float<T: Float>(value: T) -> T = value;
    pub fn integer<T: Integer>(value: T) -> T = value;
    pub fn is_zero<T: Numeric>(value: T) -> bool = value == T::ZERO;

    pub fn eq<T: Scalar>(a: T, b: T) -> bool = a == b;
    pub fn ne<T: Scalar>(a: T, b: T) -> bool = a != b;
    pub fn lt<T: Scalar>(a: T, b: T) -> bool = a < b;
    pub fn le<T: Scalar>(a: T, b: T) -> bool = a <= b;
    pub fn gt<T: Scalar>(a: T, b: T) -> bool = a > b;
    pub fn ge<T: Scalar>(a: T, b: T) -> bool = a >= b;

    pub fn bit_and<T: Bits>(a: T, b: T) -> T = a & b;
    pub fn bit_or<T: Bits>(a: T, b: T) -> T = a | b;
    pub fn bit_xor<T: Bits>(a: T, b: T) -> T = a ^ b;
    pub fn bit_not<T: Bits>(a: T) -> T = !a;
    pub fn shl<T: Integer, U: Integer>(a: T, bits: U) -> T = a.shifted_left(bits.low_bits());
    pub fn shr<T: Integer, U: Integer>(a: T, bits: U) -> T = a.shifted_right(bits.low_bits());

    pub fn add<T: Numeric>(a: T, b: T) -> T = a.plus(b);
    pub fn sub<T: Numeric>(a: T, b: T) -> T = a.minus(b);
    pub fn mul<T: Numeric>(a: T, b: T) -> T = a.times(b);
    pub fn neg<T: Signed>(a: T) -> T = a.negated();
    pub fn abs<T: Signed>(a: T) -> T = a.magnitude();
    pub fn signum<T: Signed>(a: T) -> T = a.sign();
    pub fn pow<T: Integer>(a: T, exponent: u32) -> T = a.power(exponent);

    pub fn div<T: Numeric>(a: T, b: T, message: &str) -> T = a.quotient(divisor(b, message));
    pub fn rem<T: Numeric>(a: T, b: T, message: &str) -> T = a.remainder(divisor(b, message));
    pub fn div_euclid<T: Numeric>(a: T, b: T, message: &str) -> T = a.euclidean_quotient(divisor(b, message));
    pub fn rem_euclid<T: Numeric>(a: T, b: T, message: &str) -> T = a.euclidean_remainder(divisor(b, message));
    fn divisor<T: Numeric>(b: T, message: &str) -> T = if T::IS_INTEGER && is_zero(b) { fail(message) } else { b };

    // Rust's own may give either of two zeros.
    pub fn min<T: Numeric>(a: T, b: T) -> T = if b < a || ne(a, a) { b } else { a };
    pub fn max<T: Numeric>(a: T, b: T) -> T = if b > a || ne(a, a) { b } else { a };
}

#[inline(always)]
pub fn div_ceil<T: Unsigned>(a: T, b: T, message: &str) -> T {
    add(div(a, b, message), if is_zero(a.remainder(b)) { T::ZERO } else { T::ONE })
}

#[inline(always)]
pub fn clamp<T: Numeric>(value: T, least: T, most: T, message: &str) -> T {
    check(least <= most, message);
    let raised = if value < least { least } else { value };
    if raised > most { most } else { raised }
}

#[inline(always)]
pub fn ilog2<T: Integer>(value: T, message: &str) -> u32 {
    check(value > T::ZERO, message);
    value.highest_bit()
}

/// Rust's own may round differently from one call to the next.
#[inline(always)]
pub fn powi<T: Float>(mut base: T, exponent: i32) -> T {
    let (mut power, mut left) = (T::from(1), exponent.unsigned_abs());
    while left > 0 {
        power = if left & 1 == 1 { mul(power, base) } else { power };
        (base, left) = (mul(base, base), left >> 1);
    }
    if exponent < 0 { T::from(1).quotient(power) } else { power }
}

#[inline(always)]
pub fn step_by<I: Iterator>(range: I, step: usize, message: &str) -> StepBy<I> {
    check(step > 0, message);
    range.step_by(step)
}

#[inline(always)]
pub fn check(condition: bool, message: &str) {
    if !condition {
        fail(message);
    }
}

#[cold]
#[inline(never)]
pub fn fail(message: &str) -> ! {
    panic!("{message}")
}

/// Learns a type from the values that pass through it.
pub struct Probe<T>(PhantomData<T>);

impl<T: Portable> Probe<T> {
    #[allow(clippy::new_without_default, reason = "only generated code makes one")]
    #[inline(always)]
    pub fn new() -> Self {
        Self(PhantomData)
    }

    #[inline(always)]
    pub fn pass(self, value: T) -> T {
        value
    }

    pub fn is_integer(self) -> bool
    where
        T: Scalar,
    {
        T::IS_INTEGER
    }
}

impl<T> Copy for Probe<T> {}

impl<T> Clone for Probe<T> {
    fn clone(&self) -> Self {
        *self
    }
}
