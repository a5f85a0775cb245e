//! Results and scores.

use crate::labels::WIN;
use crate::read::Flaw;
use crate::read::flaw::excerpt;

const DRAW: u16 = WIN / 2;

/// From here on a score is more likely centipawns than pawns.
const MANY_PAWNS: u64 = 20;

pub(super) struct Labels<'a> {
    pub result: u16,
    pub score: Option<Score<'a>>,
}

impl<'a> Labels<'a> {
    /// Either field may be empty.
    #[inline]
    pub fn new(result: &[u8], score: &'a [u8]) -> Result<Self, Flaw> {
        let result = self::result(result)?;
        Ok(Self { result, score: if score.is_empty() { None } else { Score::new(score)? } })
    }
}

/// White's result, out of [`WIN`].
#[inline]
pub fn result(field: &[u8]) -> Result<u16, Flaw> {
    tenths(field).map_or_else(|| unusual_result(field), Ok)
}

/// A result from `0.0` to `1.0`. Which it is cannot be predicted, so no branch depends on that.
#[inline]
pub(super) fn tenths(field: &[u8]) -> Option<u16> {
    let [units, b'.', tenths @ b'0'..=b'9'] = *field else { return None };
    let tenths = u16::from(units.wrapping_sub(b'0')) * 10 + u16::from(tenths - b'0');
    (tenths <= 10).then(|| tenths * (WIN / 10))
}

fn unusual_result(field: &[u8]) -> Result<u16, Flaw> {
    let text = match field {
        [] => return Err(Flaw::NoResult),
        [b'[', text @ .., b']'] => text.trim_ascii(),
        _ => field,
    };
    let Some(number) = Number::new(text) else {
        return word(text).ok_or_else(|| Flaw::Result(excerpt(field)));
    };
    match (number.is_negative, number.millionths) {
        (_, 0) => Ok(0),
        (false, part @ ..=ONE) => Ok(((part * u64::from(WIN) + ONE / 2) / ONE) as u16),
        (true, ONE) => Err(Flaw::Scale(excerpt(field))),
        (false, part) if part == 2 * ONE => Err(Flaw::Scale(excerpt(field))),
        _ => Err(Flaw::Result(excerpt(field))),
    }
}

/// A result that cannot be taken for a number.
pub(super) fn word(text: &[u8]) -> Option<u16> {
    let mut lower = [0; 8];
    let lower = lower.get_mut(..text.len())?;
    lower.iter_mut().zip(text).for_each(|(lower, byte)| *lower = byte.to_ascii_lowercase());
    match &*lower {
        b"w" | b"1-0" | b"1:0" | b"white" | b"win" => Some(WIN),
        b"b" | b"0-1" | b"0:1" | b"black" | b"l" | b"loss" | b"lose" => Some(0),
        b"d" | b"1/2-1/2" | b"1/2" | b"0.5-0.5" | b"draw" | b"=" => Some(DRAW),
        _ => (text == "½-½".as_bytes() || text == "½".as_bytes()).then_some(DRAW),
    }
}

/// A score whose unit is for its file to say.
pub(super) struct Score<'a> {
    text: &'a [u8],
    number: Number,
}

impl<'a> Score<'a> {
    /// `None` for the ways in which tables say that there is none.
    pub fn new(text: &'a [u8]) -> Result<Option<Self>, Flaw> {
        let is_it = |word: &str| word.as_bytes().eq_ignore_ascii_case(text);
        // A comma before three digits may group thousands.
        let is_grouped = matches!(text, [.., b',', _, _, _]);
        match Number::new(text) {
            Some(number) if !is_grouped => Ok(Some(Self { text, number })),
            _ if ["-", "na", "n/a", "nan", "none", "null"].into_iter().any(is_it) => Ok(None),
            _ => Err(Flaw::Score(excerpt(text))),
        }
    }

    pub fn negated(mut self) -> Self {
        self.number.is_negative ^= true;
        self
    }

    /// Whether it looks like pawns, unless it is zero.
    pub fn suggests_pawns(&self) -> Option<bool> {
        let Number { millionths, has_point, .. } = self.number;
        (millionths != 0).then_some(has_point && millionths < MANY_PAWNS * ONE)
    }

    /// Scores beyond the range, which stand for mates, become its ends.
    pub fn centipawns(&self, in_pawns: bool) -> Result<i16, Flaw> {
        let Number { is_negative, millionths, has_point } = self.number;
        // Spreadsheets write 2.00 as 2, and data frames write 35 as 35.0.
        let (fits, size, unit) = match in_pawns {
            true => (has_point || millionths < MANY_PAWNS * ONE, ONE / 100, "pawns"),
            false => (millionths % ONE == 0, ONE, "centipawns"),
        };
        if !fits {
            return Err(Flaw::Unit { found: excerpt(self.text), unit });
        }
        let magnitude = i16::try_from((millionths + size / 2) / size).unwrap_or(i16::MAX);
        Ok(if is_negative { -magnitude } else { magnitude })
    }
}

const ONE: u64 = 1_000_000;

/// A decimal number, with a point or a comma.
#[derive(Clone, Copy)]
struct Number {
    is_negative: bool,
    millionths: u64,
    has_point: bool,
}

impl Number {
    fn new(text: &[u8]) -> Option<Self> {
        let (is_negative, text) = match text {
            [sign @ (b'-' | b'+'), rest @ ..] => (*sign == b'-', rest),
            _ => (false, text),
        };
        let (whole, rest) = text.split_at(text.iter().take_while(|b| b.is_ascii_digit()).count());
        let fraction = match rest {
            [] if !whole.is_empty() => rest,
            // A trailing point is refused: it may be a truncated 0.5.
            [b'.' | b',', digits @ ..]
                if !digits.is_empty() && digits.iter().all(u8::is_ascii_digit) =>
            {
                digits
            }
            _ => return Self::scientific(is_negative, text),
        };
        let value = |digit: &u8| u64::from(digit - b'0');
        let whole = whole.iter().fold(0, |sum, digit| (sum * 10 + value(digit)).min(ONE));
        let places = [100_000, 10_000, 1000, 100, 10, 1];
        let part: u64 =
            fraction.iter().zip(places).map(|(digit, place)| value(digit) * place).sum();
        Some(Self { is_negative, millionths: whole * ONE + part, has_point: !rest.is_empty() })
    }

    /// As in `5.000e-01`, which NumPy writes.
    fn scientific(is_negative: bool, text: &[u8]) -> Option<Self> {
        if !text.first()?.is_ascii_digit() || !text.iter().any(|byte| matches!(byte, b'e' | b'E')) {
            return None;
        }
        let value: f64 = str::from_utf8(text).ok()?.parse().ok()?;
        let millionths = (value.min(ONE as f64) * ONE as f64).round() as u64;
        Some(Self { is_negative, millionths, has_point: true })
    }
}
