//! The sums and constants that a record gives, until its end says which formula they are for.

use std::ops::Range;

use super::formula::ParsedFormula;
use super::tables::Tables;
use super::{TermsFlaw, words};
use crate::engine::recording::{Input, Term};
use crate::read::excerpt;

/// The implied formulas, indexed by whether a scale and an offset are given. An absent one then
/// costs nothing in an epoch.
const TAPERED: [&[u8]; 4] = [
    b"score.mg * phase + score.eg * (1 - phase)",
    b"score.mg * phase + score.eg * scale * (1 - phase)",
    b"score.mg * phase + score.eg * (1 - phase) + offset",
    b"score.mg * phase + score.eg * scale * (1 - phase) + offset",
];
const UNTAPERED: [&[u8]; 2] = [b"score", b"score + offset"];

#[derive(Default)]
pub struct RecordInputs {
    lines: Vec<Line>,
    names: Vec<u8>,
    terms: Vec<u32>,
    /// Reused, to avoid allocations.
    joined: Vec<u32>,
}

struct Line {
    name: Range<usize>,
    /// `None` for a sum.
    constant: Option<f32>,
    terms: Range<usize>,
    has_pairs: bool,
    /// The formula's number for it.
    input: usize,
}

impl RecordInputs {
    pub fn clear(&mut self) {
        self.lines.clear();
        self.names.clear();
        self.terms.clear();
    }

    /// `text` is what follows the keyword.
    pub fn sum(&mut self, text: &[u8], tables: &Tables) -> Result<(), TermsFlaw> {
        let (name, mut text) = words::first(text);
        let (first, mut has_pairs) = (self.terms.len(), false);
        while !text.is_empty() {
            let (weight, rest) = tables.weight(text)?;
            let (suffix, rest) = words::first(rest);
            let coefficient = match suffix {
                [] => 1.0,
                [b':', number @ ..] => words::number(number)? as f32,
                _ => {
                    let expected = "a term, such as `squares[1][18]:-1`";
                    return Err(TermsFlaw::expected(expected, words::first(text).0));
                }
            };
            Term { entry: weight.entry, part: weight.part, coefficient }.write(&mut self.terms);
            (has_pairs, text) = (has_pairs | weight.is_pair, rest);
        }
        self.push(name, None, first, has_pairs)
    }

    pub fn constant(&mut self, text: &[u8]) -> Result<(), TermsFlaw> {
        let (name, value) = words::first(text);
        self.push(name, Some(words::number(value)? as f32), self.terms.len(), false)
    }

    fn push(
        &mut self,
        word: &[u8],
        constant: Option<f32>,
        first_term: usize,
        has_pairs: bool,
    ) -> Result<(), TermsFlaw> {
        let (_, []) = words::name(word)? else { return Err(TermsFlaw::expected("a name", word)) };
        let name = self.names.len()..self.names.len() + word.len();
        self.names.extend_from_slice(word);
        let terms = first_term..self.terms.len();
        self.lines.push(Line { name, constant, terms, has_pairs, input: 0 });
        Ok(())
    }

    /// The formula of a record that has none.
    pub fn linear_formula(&self, has_pairs: bool) -> Result<&'static [u8], TermsFlaw> {
        let (mut has_scale, mut has_offset, mut is_tapered) = (false, false, has_pairs);
        for line in &self.lines {
            match (&self.names[line.name.clone()], line.constant) {
                (b"phase", Some(0.0..=1.0)) => is_tapered = true,
                (b"phase", Some(phase)) => return Err(TermsFlaw::Phase(phase)),
                (b"scale", Some(_)) => (has_scale, is_tapered) = (true, true),
                (b"offset", _) => has_offset = true,
                (b"score", None) => {}
                (name, _) => return Err(TermsFlaw::NotLinear(excerpt(name))),
            }
        }
        let [scale, offset] = [has_scale, has_offset].map(usize::from);
        Ok(if is_tapered { TAPERED[scale + 2 * offset] } else { UNTAPERED[offset] })
    }

    /// Replaces `words` by the formula's inputs.
    pub fn pack(&mut self, formula: &ParsedFormula, words: &mut Vec<u32>) -> Result<(), TermsFlaw> {
        for line in &mut self.lines {
            let name = &self.names[line.name.clone()];
            line.input =
                formula.input(name).ok_or_else(|| TermsFlaw::UnknownInput(excerpt(name)))?;
        }
        self.lines.sort_by_key(|line| line.input);
        let mut groups = self.lines.chunk_by(|a, b| a.input == b.input);
        words.clear();
        for (number, (name, is_pair)) in formula.inputs.iter().enumerate() {
            let lines = groups.next().filter(|lines| lines[0].input == number);
            let lines = lines.ok_or_else(|| TermsFlaw::MissingInput(excerpt(name)))?;
            if let [Line { constant: Some(value), .. }] = lines {
                Input::Constant(*value).write(words);
                continue;
            }
            self.joined.clear();
            for line in lines {
                if line.constant.is_some() {
                    return Err(TermsFlaw::Twice(excerpt(name)));
                } else if line.has_pairs && !is_pair {
                    return Err(TermsFlaw::NeedsHalf(excerpt(name)));
                }
                self.joined.extend_from_slice(&self.terms[line.terms.clone()]);
            }
            (if *is_pair { Input::Pairs } else { Input::Numbers })(&self.joined).write(words);
        }
        Ok(())
    }
}
