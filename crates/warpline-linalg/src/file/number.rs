//! Numbers as C, Python and Fortran print them.

use super::Cause;
use super::conversion::{ConversionError, Precision};
use crate::norms::EXACT_INTEGER_LIMIT;

/// Parses the nearest value of that precision, and says if that has overflowed or underflowed.
pub(super) fn real(
    word: &[u8],
    precision: Precision,
) -> Result<(f64, Option<ConversionError>), Cause> {
    let parsed = str::from_utf8(word).ok().and_then(|text| {
        nearest(text, precision).or_else(|| nearest(&fortran_exponent(text)?, precision))
    });
    match parsed {
        Some(value) => Ok((value, loss(word, value, precision))),
        None if word.contains(&b',') => {
            Err(Cause::syntax("a number with a decimal point and no commas", word))
        }
        None => Err(Cause::syntax("a number", word)),
    }
}

fn loss(word: &[u8], value: f64, precision: Precision) -> Option<ConversionError> {
    if value.is_infinite() {
        return word.iter().any(u8::is_ascii_digit).then_some(ConversionError::Overflow);
    }
    let is_zero = || {
        let mut digits = word.iter().skip_while(|byte| b"+-".contains(byte));
        !digits.find(|byte| !b"0.".contains(byte)).is_some_and(u8::is_ascii_digit)
    };
    ((value == 0.0 || precision.underflows(value)) && !is_zero())
        .then_some(ConversionError::Underflow)
}

/// Whether `word` is an integer that `value` does not equal exactly.
pub(super) fn is_rounded(word: &[u8], value: f64) -> bool {
    let exact = || str::from_utf8(word).ok()?.parse::<i128>().ok();
    value.abs() >= EXACT_INTEGER_LIMIT && exact().is_some_and(|exact| exact != value as i128)
}

/// Going through `f64` would round twice, and bring some `f32` values back one bit off.
fn nearest(text: &str, precision: Precision) -> Option<f64> {
    match precision {
        Precision::Single => text.parse::<f32>().ok().map(f64::from),
        Precision::Double => text.parse().ok(),
    }
}

/// Rewrites Fortran's exponents: `1.5D+03`, and `1.5-300`, where a third digit displaces the
/// letter.
fn fortran_exponent(text: &str) -> Option<String> {
    if let Some((mantissa, exponent)) = text.split_once(['d', 'D']) {
        return Some(format!("{mantissa}e{exponent}"));
    }
    let (mantissa, exponent) = text.split_at(text.rfind(['+', '-'])?);
    (mantissa.contains('.') && exponent.len() == 4).then(|| format!("{mantissa}e{exponent}"))
}
