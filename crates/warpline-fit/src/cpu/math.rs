//! The operations and losses in `f32`, written without branches or calls so that they vectorise.

use std::f32::consts::{LOG2_E, SQRT_2};

use super::{Lanes, WIDTH};
use crate::Loss;

use crate::model::Op;

/// ln 2 in two parts, the first of which has few bits, so that its multiples are exact.
const LN_2: [f32; 2] = [355.0 / 512.0, -2.121_944_4e-4];
/// Adding this rounds to an integer, which then stands in the low bits.
const ROUNDER: f32 = 12_582_912.0;

#[inline(always)]
fn select(condition: bool, yes: f32, no: f32) -> f32 {
    if condition { yes } else { no }
}

#[inline(always)]
fn flag(condition: bool) -> f32 {
    select(condition, 1.0, 0.0)
}

#[inline(always)]
fn exp(x: f32) -> f32 {
    let x = select(x < -104.0, -104.0, select(x > 89.0, 89.0, x));
    let shifted = x * LOG2_E + ROUNDER;
    let (whole, exponent) =
        (shifted - ROUNDER, shifted.to_bits().wrapping_sub(ROUNDER.to_bits()) as i32);
    let r = x - whole * LN_2[0] - whole * LN_2[1];
    let r2 = r * r;
    // Taylor's series, grouped for short chains.
    let high = (1.0 / 24.0 + r * (1.0 / 120.0)) + r2 * (1.0 / 720.0 + r * (1.0 / 5040.0));
    let series = 1.0 + (r + r2 * ((0.5 + r * (1.0 / 6.0)) + r2 * high));
    // Scaling in two steps makes subnormal results and infinity come out right.
    let power = |exponent: i32| f32::from_bits((exponent.wrapping_add(127) as u32) << 23);
    series * power(exponent >> 1) * power(exponent.wrapping_sub(exponent >> 1))
}

/// ln ((1 + s) / (1 − s)), for |s| up to a third.
#[inline(always)]
fn ln_of_ratio(s: f32) -> f32 {
    let s2 = s * s;
    let high = 1.0 / 7.0 + s2 * (1.0 / 9.0 + s2 * (1.0 / 11.0 + s2 * (1.0 / 13.0)));
    2.0 * (s + s * s2 * (1.0 / 3.0 + s2 * (0.2 + s2 * high)))
}

#[inline(always)]
fn ln(x: f32) -> f32 {
    let is_subnormal = x < f32::MIN_POSITIVE;
    let bits = select(is_subnormal, x * 16_777_216.0, x).to_bits();
    let mantissa = f32::from_bits(bits & 0x007f_ffff | 0x3f80_0000);
    let exponent = ((bits >> 23) as i32 - 127) as f32 - select(is_subnormal, 24.0, 0.0);
    let (mantissa, exponent) =
        (mantissa * select(mantissa > SQRT_2, 0.5, 1.0), exponent + flag(mantissa > SQRT_2));
    let ordinary = exponent * LN_2[0]
        + (exponent * LN_2[1] + ln_of_ratio((mantissa - 1.0) / (mantissa + 1.0)));
    let special = select(x == 0.0, f32::NEG_INFINITY, select(x > 0.0, x, f32::NAN));
    select((x > 0.0) & (x < f32::INFINITY), ordinary, special)
}

#[inline(always)]
fn sigmoid(x: f32) -> f32 {
    1.0 / (1.0 + exp(-x))
}

/// The chain rule's product, in which a zero adjoint gives zero even if the partial is not finite.
#[inline(always)]
pub fn chain(adjoint: f32, partial: f32) -> f32 {
    select(adjoint == 0.0, 0.0, adjoint * partial)
}

#[inline(always)]
pub fn add_chained(sums: &mut Lanes, adjoints: &Lanes, partials: &Lanes) {
    for lane in 0..WIDTH {
        sums[lane] += chain(adjoints[lane], partials[lane]);
    }
}

/// Sets the three results of each lane.
macro_rules! each {
    ($results:ident = |$($operand:ident),*| $body:expr) => {
        for lane in 0..WIDTH {
            $(#[allow(unused_variables)] let $operand = $operand[lane];)*
            [$results[0][lane], $results[1][lane], $results[2][lane]] = $body;
        }
    };
}

/// The value, and its derivatives by `a` and `b`, as [`Op::evaluate`] defines them.
#[inline(always)]
pub fn evaluate(op: Op, a: &Lanes, b: &Lanes, results: &mut [Lanes; 3]) {
    let first_if = |is_first, a, b| [select(is_first, a, b), flag(is_first), flag(!is_first)];
    let second_if = |is_open, b| [select(is_open, b, 0.0), 0.0, flag(is_open)];
    let sign = |a: f32| flag(a > 0.0) - flag(a < 0.0);
    match op {
        Op::Add => each!(results = |a, b| [a + b, 1.0, 1.0]),
        Op::Sub => each!(results = |a, b| [a - b, 1.0, -1.0]),
        Op::Mul => each!(results = |a, b| [a * b, b, a]),
        Op::Div => each!(results = |a, b| [a / b, 1.0 / b, -(a / b) * (1.0 / b)]),
        Op::Pow => each!(
            results = |a, b| {
                let power = a.powf(b);
                let by_base = if power.is_normal() { b * power / a } else { b * a.powf(b - 1.0) };
                [power, select(b == 0.0, 0.0, by_base), select(a > 0.0, power * ln(a), 0.0)]
            }
        ),
        Op::Min => each!(results = |a, b| first_if((a <= b) | a.is_nan(), a, b)),
        Op::Max => each!(results = |a, b| first_if((a >= b) | a.is_nan(), a, b)),
        Op::Then => each!(results = |a, b| second_if(a > 0.0, b)),
        Op::Else => each!(results = |a, b| second_if((a <= 0.0) | a.is_nan(), b)),
        Op::Exp => each!(results = |a, b| [exp(a), exp(a), 0.0]),
        Op::Ln => each!(results = |a, b| [ln(a), 1.0 / a, 0.0]),
        Op::Sigmoid => each!(results = |a, b| [sigmoid(a), sigmoid(a) * (1.0 - sigmoid(a)), 0.0]),
        Op::Abs => each!(results = |a, b| [a.abs(), sign(a), 0.0]),
        Op::Sign => each!(results = |a, b| [sign(a), 0.0, 0.0]),
    }
}

/// The loss, its slope and its curvature, as [`Loss::at`] defines them, each times the weight.
#[inline(always)]
pub fn evaluate_loss(
    loss: Loss,
    prediction: &Lanes,
    target: &Lanes,
    weight: &Lanes,
    costs: &mut [Lanes; 3],
) {
    let scale = loss.scale() as f32;
    let squared =
        |error: f32, slope: f32| [error * error, 2.0 * error * slope, 2.0 * slope * slope];
    let times =
        |weight, [a, b, c]: [f32; 3]| [chain(weight, a), chain(weight, b), chain(weight, c)];
    match loss {
        Loss::Squared => each!(
            costs = |prediction, target, weight| times(weight, squared(prediction - target, 1.0))
        ),
        Loss::SquaredSigmoid { .. } => each!(
            costs = |prediction, target, weight| {
                let s = sigmoid(scale * prediction);
                times(weight, squared(s - target, scale * s * (1.0 - s)))
            }
        ),
        Loss::CrossEntropy { .. } => each!(
            costs = |prediction, target, weight| {
                let z = scale * prediction;
                let tail = exp(-z.abs());
                let s = select(z >= 0.0, 1.0, tail) / (1.0 + tail);
                let loss =
                    (select(z > 0.0, z, 0.0) - target * z) + ln_of_ratio(tail / (2.0 + tail));
                times(weight, [loss, scale * (s - target), scale * scale * s * (1.0 - s)])
            }
        ),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn exp_and_ln_are_right_to_two_units_over_all_of_f32() {
        let is_near = |ours: f32, exact: f64| {
            let error = (f64::from(ours) - exact).abs();
            let is_same = ours == exact as f32 || (ours.is_nan() && exact.is_nan());
            is_same || error <= 2.5e-7 * exact.abs() + 2e-45
        };
        let specials = [0.0, -0.0, 1.0, f32::INFINITY, f32::NEG_INFINITY, f32::NAN, f32::MAX];
        for x in (0..=u32::MAX).step_by(4099).map(f32::from_bits).chain(specials) {
            assert!(is_near(exp(x), f64::from(x).exp()), "exp({x:e}) is not {:e}", exp(x));
            assert!(is_near(ln(x), f64::from(x).ln()), "ln({x:e}) is not {:e}", ln(x));
        }
    }
}
