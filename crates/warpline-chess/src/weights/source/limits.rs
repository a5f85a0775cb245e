//! The values that a type can hold.

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Limits {
    pub least: i64,
    pub most: i64,
}

impl Limits {
    /// Half of a packed score.
    pub const HALF: Self = Self::of(16, true);
    pub const INT: Self = Self::of(32, true);

    const fn of(bits: u32, is_signed: bool) -> Self {
        // Weights are `f64`, which has no exact integers beyond this.
        let bits = if bits < 53 { bits } else { 53 };
        match is_signed {
            true => Self { least: -(1 << (bits - 1)), most: (1 << (bits - 1)) - 1 },
            false => Self { least: 0, most: (1 << bits) - 1 },
        }
    }

    /// Of the narrowest primitive type among these words, in either language.
    pub fn named(words: &[&[u8]]) -> Option<Self> {
        let count = |word: &str| words.iter().filter(|&&other| other == word.as_bytes()).count();
        let sizes = [("char", 8), ("short", 16), ("long", 32 * count("long").min(2) as u32)];
        let plain = ["int", "signed", "unsigned"].map(|word| (word, 32));
        let spelled_out = sizes.into_iter().chain(plain).find(|&(word, _)| count(word) > 0);
        let spelled_out = spelled_out.map(|(_, bits)| Self::of(bits, count("unsigned") == 0));
        let sized = words.iter().filter_map(|word| Self::sized(str::from_utf8(word).ok()?));
        sized.chain(spelled_out).reduce(Self::within)
    }

    /// Such as `i16` and `uint8_t`.
    fn sized(word: &str) -> Option<Self> {
        let word = match word {
            "f32" | "f64" | "float" | "double" => "i64",
            "isize" => "i32",
            "usize" | "size_t" => "u32",
            _ => word,
        };
        let stem = word.trim_end_matches("_t");
        let (name, bits) = stem.split_at(stem.find(|c: char| c.is_ascii_digit())?);
        let is_signed = match name.trim_end_matches("_fast").trim_end_matches("_least") {
            "i" | "int" => true,
            "u" | "uint" => false,
            _ => return None,
        };
        let bits = bits.parse().ok().filter(|bits| [8, 16, 32, 64, 128].contains(bits))?;
        Some(Self::of(bits, is_signed))
    }

    pub fn within(self, other: Self) -> Self {
        Self { least: self.least.max(other.least), most: self.most.min(other.most) }
    }

    /// The limits of a number whose negative must fit.
    pub fn mirrored(self) -> Self {
        Self { least: -self.most, most: -self.least }
    }

    /// The nearest integer, if that fits.
    pub fn round(self, value: f64) -> Option<i64> {
        let whole = value.round();
        (self.least as f64..=self.most as f64).contains(&whole).then_some(whole as i64)
    }
}
