//! Lists whose numbers are not written out: Rust's `[S(0, 0); 64]`, and C++'s `{}` and `{0}`.

use std::ops::Range;

use super::declared::Form as Side;
use super::error::Flaw;
use super::limits::Limits;
use super::literal::Spelling;
use super::slots::{Slot, Walk};
use super::token::{Token, span};
use super::value::{Form, Value};
use crate::weights::nest::list;

/// Those that a C++ file is searched for, to write pairs where a table shows none.
const MAKERS: [&str; 2] = ["S", "make_score"];

#[derive(Debug)]
pub struct Blank {
    pub span: Range<usize>,
    /// The values that it stands for.
    pub values: Vec<f64>,
    pub limits: Limits,
    shape: Vec<usize>,
    /// For each side.
    brackets: Vec<[&'static str; 2]>,
    pattern: Pattern,
    /// Those within it, which go before the list once it is written out.
    comments: Vec<u8>,
}

/// How an entry is written: the text before each number, and that after the last.
#[derive(Clone, Debug)]
pub struct Pattern {
    numbers: Vec<(String, Spelling)>,
    end: String,
}

impl Pattern {
    fn new(open: &str, close: &str, width: usize, spelling: &Spelling) -> Self {
        let numbers = [open, ", "].map(|before| (before.into(), spelling.clone()));
        Self { numbers: numbers[..width].into(), end: close.into() }
    }

    fn of(entry: &Value<'_>, text: &[u8]) -> Self {
        let (Range { start: mut at, end }, mut numbers) = (span(entry.tokens), Vec::new());
        let between = |bytes: Range<usize>| String::from_utf8_lossy(&text[bytes]).into_owned();
        for literal in entry.literals() {
            numbers.push((between(at..literal.span.start), literal.spelling.clone()));
            at = literal.span.end;
        }
        Self { numbers, end: between(at..end) }
    }
}

impl Blank {
    /// The list in full. `newline` ends a line and indents the next.
    pub fn write_out(&self, values: &[i64], newline: &str) -> Vec<u8> {
        let Pattern { numbers, end } = &self.pattern;
        let entry = |values: &[i64]| {
            let numbers = numbers.iter().zip(values);
            let text = numbers.map(|((before, spelling), &n)| before.clone() + &spelling.spell(n));
            text.collect::<String>() + end
        };
        let entries = Vec::from_iter(values.chunks(numbers.len()).map(entry));
        let text = list(&self.shape, &entries, &self.brackets, 0).replace('\n', newline);
        [&self.comments, text.as_bytes()].concat()
    }
}

impl Walk<'_, '_> {
    /// Whether C++ fills this list with zeros: it has at most one entry, which is zero.
    pub fn is_blank(&self, value: &Value<'_>, level: usize) -> bool {
        let is_open = self.declared.sides.get(level).is_some_and(|side| side.form == Side::Open);
        self.is_cpp() && !is_open && value.items().len() <= 1 && {
            let literals = value.literals();
            literals.len() <= self.width()
                && literals.len() < self.sides[level..].iter().product()
                && literals.iter().all(|literal| literal.value == 0.0)
        }
    }

    pub fn zeros(&mut self, value: &Value<'_>, level: usize) -> Result<(), Flaw> {
        let known = self.declared.sides.len();
        let (open, close, limits) = match self.maker() {
            _ if known < self.rank => return Err(Flaw::Unwritten { at: value.at() }),
            _ if self.width() == 1 && level < self.rank => (String::new(), "", self.limits()),
            _ if level > self.rank => return Err(Flaw::Unwritten { at: value.at() }),
            _ if known == self.sides.len() => ("{".into(), "}", self.limits()),
            // `Score tempo{}` needs its braces.
            Some(name) if self.rank == 0 => (format!("{{{name}("), ")}", Limits::HALF),
            Some(name) => (format!("{name}("), ")", Limits::HALF),
            None if self.declared.limits.is_none() => ("{".into(), "}", Limits::HALF),
            None => return Err(Flaw::Unwritten { at: value.at() }),
        };
        self.pattern = Some(Pattern::new(&open, close, self.width(), &Spelling::default()));
        self.blank(value, level, &[0.0], limits)
    }

    /// How the file calls one of [`MAKERS`], with its namespace.
    fn maker(&self) -> Option<String> {
        let tokens = self.file.tokens;
        let call = |name| tokens.windows(2).rposition(|two| two[0].is(name) && two[1].is("("));
        let last = MAKERS.into_iter().find_map(call)?;
        let is_scope = |two: &&[Token<'_>]| two[0].is_word() && two[1].is("::");
        let scopes = tokens[..last].rchunks_exact(2).take_while(is_scope).count();
        let path = tokens[last - 2 * scopes..=last].iter();
        Some(path.map(|token| String::from_utf8_lossy(token.text)).collect())
    }

    pub fn repeat(&mut self, all: &Value<'_>, item: &Value<'_>, level: usize) -> Result<(), Flaw> {
        let first = self.slots.len();
        self.pattern = None;
        self.value(item, level + 1)?;
        let (mut values, mut limits) = (Vec::new(), None::<Limits>);
        for slot in self.slots.drain(first..) {
            let (more, own) = match slot {
                Slot::Number(literal, limits) => (vec![literal.value], limits),
                Slot::Blank(blank) => (blank.values, blank.limits),
            };
            values.extend(more);
            limits = Some(limits.map_or(own, |limits| limits.within(own)));
        }
        if self.pattern.is_none() {
            let entry = (level + 1..self.rank).try_fold(item, |list, _| list.items().first());
            self.pattern = entry.map(|entry| match &entry.form {
                Form::Number(half) if level == self.rank => {
                    Pattern::new("[", "]", 2, &half.spelling)
                }
                _ => Pattern::of(entry, self.file.text),
            });
        }
        self.blank(all, level, &values, limits.unwrap_or(Limits::INT))
    }

    /// The numbers in an entry.
    fn width(&self) -> usize {
        self.sides[self.rank..].iter().product()
    }

    fn blank(
        &mut self,
        value: &Value<'_>,
        level: usize,
        period: &[f64],
        limits: Limits,
    ) -> Result<(), Flaw> {
        let pattern = self.pattern.clone().filter(|pattern| pattern.numbers.len() == self.width());
        let pattern = pattern.ok_or(Flaw::Unwritten { at: value.at() })?;
        let brackets = |level: usize| match self.declared.sides.get(level) {
            _ if !self.is_cpp() => ["[", "]"],
            Some(side) if side.form == Side::Wrapped => ["{{", "}}"],
            _ => ["{", "}"],
        };
        let gaps = value.tokens.windows(2).map(|two| &self.file.text[two[0].end()..two[1].at]);
        let count = self.sides[level..].iter().product();
        self.slots.push(Slot::Blank(Blank {
            span: span(value.tokens),
            values: period.iter().copied().cycle().take(count).collect(),
            limits,
            shape: self.sides[level..self.rank].into(),
            brackets: (level..self.rank).map(brackets).collect(),
            pattern,
            comments: gaps.flat_map(<[u8]>::trim_ascii_start).copied().collect(),
        }));
        Ok(())
    }
}
