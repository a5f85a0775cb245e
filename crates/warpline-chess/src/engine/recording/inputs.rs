//! A position's sums and constants, packed into words.
//!
//! An input is a word with its kind and its length, and then its constant or its terms. A term is
//! one word if its coefficient is a small integer, and two otherwise.

use crate::engine::spec::MAX_ENTRIES;

const PART_SHIFT: u32 = MAX_ENTRIES.ilog2();
const COEFFICIENT_SHIFT: u32 = PART_SHIFT + 2;
const LARGEST_PACKED: i32 = i32::MAX >> COEFFICIENT_SHIFT;

#[derive(Clone, Copy)]
pub enum Input<'a> {
    Constant(f32),
    Numbers(&'a [u32]),
    /// It may have numbers too, which count in both halves.
    Pairs(&'a [u32]),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Term {
    pub entry: u32,
    pub part: Part,
    pub coefficient: f32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part {
    Whole,
    Mg,
    Eg,
}

impl<'a> Input<'a> {
    pub fn write(self, words: &mut Vec<u32>) {
        let (kind, body) = match self {
            Self::Constant(value) => (0, &[value.to_bits()][..]),
            Self::Numbers(terms) => (1, terms),
            Self::Pairs(terms) => (2, terms),
        };
        words.push((body.len() as u32) << 2 | kind);
        words.extend_from_slice(body);
    }

    #[inline]
    pub fn read(mut words: &'a [u32], count: usize) -> impl Iterator<Item = Self> {
        (0..count).map(move |_| {
            let (kind, body);
            (kind, (body, words)) = (words[0] & 3, words[1..].split_at(words[0] as usize >> 2));
            match kind {
                0 => Self::Constant(f32::from_bits(body[0])),
                1 => Self::Numbers(body),
                _ => Self::Pairs(body),
            }
        })
    }
}

impl Term {
    /// A term with a coefficient of zero is left out.
    #[inline]
    pub fn write(self, words: &mut Vec<u32>) {
        let (weight, whole) =
            (self.entry | (self.part as u32) << PART_SHIFT, self.coefficient as i32);
        if whole as f32 != self.coefficient || !(-LARGEST_PACKED..=LARGEST_PACKED).contains(&whole)
        {
            words.extend([weight, self.coefficient.to_bits()]);
        } else if whole != 0 {
            words.push(weight | (whole as u32) << COEFFICIENT_SHIFT);
        }
    }

    #[inline]
    pub fn read(words: &[u32]) -> impl Iterator<Item = Self> {
        let mut words = words.iter().copied();
        std::iter::from_fn(move || {
            let word = words.next()?;
            let coefficient = match word as i32 >> COEFFICIENT_SHIFT {
                0 => f32::from_bits(words.next()?),
                whole => whole as f32,
            };
            let part = [Part::Whole, Part::Mg, Part::Eg, Part::Eg][word as usize >> PART_SHIFT & 3];
            Some(Self { entry: word % MAX_ENTRIES as u32, part, coefficient })
        })
    }
}
