//! Numbers in flags.

use std::ops::Bound::{Excluded, Included};
use std::ops::RangeBounds;

/// Far beyond any use, and within what `f32` computes with.
pub const LARGEST: f64 = 1e9;

/// `None` for `auto`.
#[derive(Clone, Copy)]
pub struct K(pub Option<f64>);

pub fn number(text: &str, range: impl RangeBounds<f64>, allowed: &str) -> Result<f64, String> {
    let value = text.parse().ok().filter(|value| range.contains(value));
    value.ok_or_else(|| format!("it must be {allowed}"))
}

pub fn fraction(text: &str) -> Result<f64, String> {
    number(text, 0.0..=1.0, "a number from 0 to 1")
}

pub fn holdout(text: &str) -> Result<f64, String> {
    number(text, 0.0..1.0, "a number from 0 to under 1")
}

pub fn not_negative(text: &str) -> Result<f64, String> {
    number(text, 0.0..f64::INFINITY, "a finite number that is not negative")
}

pub fn positive(text: &str) -> Result<f64, String> {
    number(text, (Included(f64::MIN_POSITIVE), Excluded(f64::INFINITY)), "a finite number above 0")
}

pub fn k(text: &str) -> Result<K, String> {
    let given = || number(text, LARGEST.recip()..=LARGEST, "auto, or a number from 1e-9 to 1e9");
    (text != "auto").then(given).transpose().map(K)
}
