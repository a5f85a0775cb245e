//! A number as it is spelled.

use std::ops::Range;

use super::Language;
use super::limits::Limits;
use super::token::{Kind, Tokens};

#[derive(Clone, Debug)]
pub struct Literal {
    /// From its sign to its suffix.
    pub span: Range<usize>,
    pub value: f64,
    /// The limits that its suffix implies.
    pub limits: Option<Limits>,
    pub spelling: Spelling,
}

/// What a new value takes over from the old one.
#[derive(Clone, Debug, Default)]
pub struct Spelling {
    /// With any spaces after it.
    sign: String,
    /// Between thousands.
    separator: Option<char>,
    is_float: bool,
    suffix: String,
}

impl Literal {
    /// For a value that these bytes only name.
    pub fn named(span: Range<usize>, value: f64) -> Self {
        Self { span, value, limits: None, spelling: Spelling::default() }
    }

    /// `text` is the file's.
    pub fn parse(tokens: Tokens<'_>, text: &[u8], language: Language) -> Option<Self> {
        let (first, number) = match tokens {
            [number] => (number, number),
            [sign, number] if sign.is_any(&["-", "+"]) => (sign, number),
            _ => return None,
        };
        let sign = str::from_utf8(&text[first.at..number.at]).ok()?;
        if number.kind != Kind::Number || sign.trim_end_matches([' ', '\t']).len() > 1 {
            return None;
        }
        let word = str::from_utf8(number.text).ok()?;
        let (radix, body) = match word.split_at_checked(2) {
            Some(("0x" | "0X", body)) => (16, body),
            Some(("0b" | "0B", body)) => (2, body),
            Some(("0o", body)) => (8, body),
            _ => (10, word),
        };
        let is_digit = |c: char| c.is_digit(radix) || "_'.eE+-".contains(c);
        let digits =
            body[..body.find(|c| !is_digit(c)).unwrap_or(body.len())].trim_end_matches('_');
        let (suffix, plain) = (&body[digits.len()..], digits.replace(['_', '\''], ""));
        let is_float = radix == 10 && plain.contains(['.', 'e', 'E']);
        let is_octal = language == Language::Cpp && radix == 10 && plain.starts_with('0');
        let size = match is_float {
            true => plain.parse().ok()?,
            false => u64::from_str_radix(&plain, if is_octal { 8 } else { radix }).ok()? as f64,
        };
        let limits = match suffix.trim_start_matches('_').to_ascii_lowercase().as_str() {
            "" | "f" | "l" | "ll" => None,
            "u" | "ul" | "ull" => Limits::named(&[b"unsigned"]),
            name => Some(Limits::named(&[name.as_bytes()])?),
        };
        let separator = digits.chars().find(|&c| c == '_' || c == '\'');
        Some(Self {
            span: first.at..number.end(),
            value: if first.is("-") { -size } else { size },
            limits,
            spelling: Spelling { sign: sign.into(), separator, is_float, suffix: suffix.into() },
        })
    }
}

impl Spelling {
    pub fn spell(&self, value: i64) -> String {
        let sign = match (value < 0, self.sign.starts_with('-')) {
            (true, false) => "-",
            (false, true) => "",
            _ => &self.sign,
        };
        let mut digits = value.unsigned_abs().to_string();
        if let Some(separator) = self.separator {
            (1..digits.len()).rev().skip(2).step_by(3).for_each(|at| digits.insert(at, separator));
        }
        format!("{sign}{digits}{}{}", if self.is_float { ".0" } else { "" }, self.suffix)
    }
}
