//! Numbers as C, Python and Fortran print them.

use crate::Real;
use crate::file::Cause;

/// A size or an index. `expected` describes it for the error.
pub(super) fn whole(word: &[u8], expected: &'static str) -> Result<usize, Cause> {
    let parsed = str::from_utf8(word).ok().and_then(|text| text.parse().ok());
    parsed.ok_or_else(|| Cause::syntax(expected, word))
}

/// The nearest value of `T`, or `None` if `word` is finite and too large for it.
pub(super) fn real<T: Real>(word: &[u8]) -> Result<Option<T>, Cause> {
    let parsed = str::from_utf8(word)
        .ok()
        .and_then(|text| nearest::<T>(text).or_else(|| nearest::<T>(&respell(text)?)));
    match parsed {
        Some(value) if value.is_infinite() && word.iter().any(u8::is_ascii_digit) => Ok(None),
        Some(value) => Ok(Some(T::from_f64(value))),
        None if word.contains(&b',') => {
            Err(Cause::syntax("a number with a decimal point and no commas", word))
        }
        None => Err(Cause::syntax("a number", word)),
    }
}

/// Going through `f64` would round twice, and bring some `f32` values back one bit off.
fn nearest<T: Real>(text: &str) -> Option<f64> {
    match size_of::<T>() {
        4 => text.parse::<f32>().ok().map(f64::from),
        _ => text.parse().ok(),
    }
}

/// Rewrites Fortran's exponents: `1.5D+03`, and `1.5-300`, where a third digit displaces the
/// letter.
fn respell(text: &str) -> Option<String> {
    if let Some((mantissa, exponent)) = text.split_once(['d', 'D']) {
        return Some(format!("{mantissa}e{exponent}"));
    }
    let (mantissa, exponent) = text.split_at(text.rfind(['+', '-'])?);
    (mantissa.contains('.') && exponent.len() == 4).then(|| format!("{mantissa}e{exponent}"))
}
