//! Sizes as people write them.

use std::fmt;
use std::str::FromStr;

/// A number of bytes, shown and parsed with units.
///
/// ```
/// use warpline_device::Bytes;
///
/// assert_eq!("1.5GiB".parse(), Ok(Bytes(3 << 29)));
/// assert_eq!(Bytes(3 << 29).to_string(), "1.5 GiB");
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Bytes(pub usize);

/// A text is not a number of [`Bytes`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("expected a size such as 512KiB or 4GiB")]
#[non_exhaustive]
pub struct ParseBytesError;

const UNITS: [&str; 7] = ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"];

impl fmt::Display for Bytes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let power = self.0.max(1).ilog(1024);
        let value = self.0 as f64 / 1024f64.powi(power as i32);
        let rounded = (value * 100.0).round() / 100.0;
        write!(f, "{rounded} {}", UNITS[power as usize])
    }
}

impl FromStr for Bytes {
    type Err = ParseBytesError;

    /// `KiB` and a bare `K` are 1024 bytes, `KB` is 1000, and so on up. Case does not matter.
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let text = text.trim().to_ascii_lowercase();
        let number = text.trim_end_matches(char::is_alphabetic);
        let scale = match &text.as_bytes()[number.len()..] {
            [] | [b'b'] => 1.0,
            [prefix, rest @ ..] => {
                let power = b"kmgtp".iter().position(|p| p == prefix).ok_or(ParseBytesError)?;
                let base: f64 = match rest {
                    b"" | b"ib" => 1024.0,
                    b"b" => 1000.0,
                    _ => return Err(ParseBytesError),
                };
                base.powi(power as i32 + 1)
            }
        };
        let bytes = number.trim().parse::<f64>().map_err(|_| ParseBytesError)? * scale;
        if (0.0..usize::MAX as f64).contains(&bytes) {
            Ok(Self(bytes as usize))
        } else {
            Err(ParseBytesError)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Bytes;

    #[test]
    fn sizes_parse_with_binary_decimal_or_no_units() {
        for (text, bytes) in [("512KiB", 512 << 10), ("4 g", 4 << 30), ("2MB", 2_000_000), ("9", 9)]
        {
            assert_eq!(text.parse(), Ok(Bytes(bytes)));
        }
        for text in ["", "GiB", "-1", "1XB", "1 KiBs", "nan", "1e30", "4 é"] {
            assert!(text.parse::<Bytes>().is_err(), "{text}");
        }
    }
}
