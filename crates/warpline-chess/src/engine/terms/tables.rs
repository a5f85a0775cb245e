//! Finding a weight by the way that it is written.

use rustc_hash::FxHashMap;

use super::{TermsFlaw, words};
use crate::engine::recording::Part;
use crate::read::excerpt;

#[derive(Default)]
pub struct Tables {
    /// Each table's first entry, and its shape.
    places: FxHashMap<Vec<u8>, (usize, Vec<usize>)>,
    /// For each entry.
    is_pair: Vec<bool>,
}

#[derive(Clone, Copy)]
pub struct Weight {
    pub entry: u32,
    pub part: Part,
    /// Whether it is the whole of a pair.
    pub is_pair: bool,
}

impl Tables {
    pub fn add(&mut self, name: &[u8], shape: Vec<usize>, has_pairs: bool) {
        let first = self.is_pair.len();
        self.is_pair.resize(first + len_of(&shape), has_pairs);
        self.places.insert(name.into(), (first, shape));
    }

    /// Whether this is the name of a table that needs no index.
    pub fn is_single(&self, name: &[u8]) -> bool {
        self.places.get(name).is_some_and(|(_, shape)| shape.is_empty())
    }

    /// The weight that `text` starts with, and the rest.
    #[inline]
    pub fn weight<'t>(&self, text: &'t [u8]) -> Result<(Weight, &'t [u8]), TermsFlaw> {
        let (entry, rest) = words::digits(text).map_or_else(|| self.named(text), Ok)?;
        let written = || excerpt(&text[..text.len() - rest.len()]);
        let Some(&has_halves) = self.is_pair.get(entry) else {
            let table = format!("the tables, which have {}", self.is_pair.len());
            return Err(TermsFlaw::OutOfRange { weight: written(), table });
        };
        let (part, rest) = half(rest);
        if part != Part::Whole && !has_halves {
            return Err(TermsFlaw::NotAPair(written()));
        }
        Ok((Weight { entry: entry as u32, part, is_pair: has_halves && part == Part::Whole }, rest))
    }

    fn named<'t>(&self, text: &'t [u8]) -> Result<(usize, &'t [u8]), TermsFlaw> {
        let (name, after_name) = words::name(text)?;
        let unknown = || TermsFlaw::UnknownWeight(excerpt(name));
        let (first, shape) = self.places.get(name).ok_or_else(unknown)?;
        let (mut rest, mut count, mut flat, mut is_within) = (after_name, 0, 0usize, true);
        while let Some((index, after)) = words::bracketed(rest) {
            let side = shape.get(count).copied().unwrap_or(0);
            (flat, rest, count) = (flat.wrapping_mul(side).wrapping_add(index), after, count + 1);
            is_within &= index < side;
        }
        if (is_within && count == shape.len()) || (count == 1 && flat < len_of(shape)) {
            return Ok((first + flat, rest));
        }
        let sides: String = shape.iter().map(|side| format!("[{side}]")).collect();
        let (weight, table) = (excerpt(&text[..text.len() - rest.len()]), excerpt(name) + &sides);
        Err(TermsFlaw::OutOfRange { weight, table: format!("`{table}`") })
    }
}

/// The `.mg` or `.eg` that `text` may start with, and the rest.
#[inline]
pub fn half(text: &[u8]) -> (Part, &[u8]) {
    match text {
        [b'.', b'm', b'g', rest @ ..] => (Part::Mg, rest),
        [b'.', b'e', b'g', rest @ ..] => (Part::Eg, rest),
        _ => (Part::Whole, text),
    }
}

fn len_of(shape: &[usize]) -> usize {
    shape.iter().fold(1, |len, &side| len.saturating_mul(side))
}
