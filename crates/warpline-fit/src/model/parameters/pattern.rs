//! Names that cover several weights: `*_mobility`, `squares[*][8..16].eg`.

use std::ops::Range;

use wildmatch::WildMatch;

use super::{HALVES, Table};

/// A name, taken apart.
pub struct Pattern<'a> {
    /// For tables and groups, with `*` and `?`.
    stem: &'a str,
    /// For the first sides, the ranges of indices that are meant.
    indices: Vec<Vec<Range<usize>>>,
    /// Empty for all numbers.
    half: &'a str,
}

impl<'a> Pattern<'a> {
    /// `None` if it is malformed.
    pub fn parse(name: &'a str) -> Option<Self> {
        let (stem, mut rest) = name.split_at(name.find(['[', '.']).unwrap_or(name.len()));
        let mut indices = Vec::new();
        while let Some(opened) = rest.strip_prefix('[') {
            let (side, after) = opened.split_once(']')?;
            indices.push(side.split(',').map(|text| range(text.trim())).collect::<Option<_>>()?);
            rest = after;
        }
        Some(Self { stem, indices, half: rest })
    }

    /// The weights of a table that it covers.
    pub fn weights_in(&self, table: &Table) -> impl Iterator<Item = usize> {
        let is_wild = self.stem.contains(['*', '?']);
        // A group has no entries to index. An index beyond a side is a mistake, unless the name is for
        // tables of several sizes.
        let is_named = matches(self.stem, &table.name)
            || (self.indices.is_empty() && matches(self.stem, &table.group));
        let is_within = |(ranges, &side): (&Vec<Range<usize>>, &usize)| {
            ranges.iter().all(|it| it.start < side && (it.end <= side || it.end == usize::MAX))
        };
        let fits = self.indices.len() <= table.shape.len()
            && (is_wild || self.indices.iter().zip(&table.shape).all(is_within));
        let weights = if is_named && fits { table.range.clone() } else { 0..0 };
        weights.filter(move |&weight| {
            let (indices, half) = table.locate(weight);
            let has = |(ranges, index): (&Vec<Range<usize>>, _)| {
                ranges.iter().any(|it| it.contains(index))
            };
            self.indices.iter().zip(&indices).all(has)
                && (self.half.is_empty()
                    || half.is_some_and(|half| matches(self.half, HALVES[half])))
        })
    }
}

/// `3`, `*`, `8..16`, `8:16`, `8..`, `..16`, and with its end `8..=15` or `8-15`.
fn range(text: &str) -> Option<Range<usize>> {
    let or = |text: &str, open| if text.is_empty() { Some(open) } else { text.parse().ok() };
    let after =
        |last: &str| last.parse::<usize>().ok()?.checked_add(1).filter(|&end| end < usize::MAX);
    let range = if text == "*" {
        0..usize::MAX
    } else if let Some((first, last)) = text.split_once("..=") {
        or(first, 0)?..after(last)?
    } else if let Some((first, end)) = text.split_once("..").or(text.split_once(':')) {
        or(first, 0)?..or(end, usize::MAX)?
    } else {
        let (first, last) = text.split_once('-').unwrap_or((text, text));
        first.parse().ok()?..after(last)?
    };
    (!range.is_empty()).then_some(range)
}

/// `*` is any run of characters, and `?` is one.
fn matches(pattern: &str, name: &str) -> bool {
    WildMatch::new(pattern).matches(name)
}
