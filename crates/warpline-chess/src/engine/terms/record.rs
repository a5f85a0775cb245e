//! Reading the records that follow a head, line by line.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::formula::ParsedFormula;
use super::head::Head;
use super::inputs::RecordInputs;
use super::{MAX_RECORD_BYTES, TermsFlaw, words};
use crate::Position;
use crate::read::excerpt;

pub struct RecordReader<'h> {
    head: &'h Head,
    place: Place,
    /// Every formula that has been met, by its text.
    formulas: FxHashMap<Vec<u8>, Arc<ParsedFormula>>,
    /// Of the record that has begun: its own formula, its inputs and its length so far.
    formula: Option<Arc<ParsedFormula>>,
    inputs: RecordInputs,
    len: usize,
    record: Record,
}

#[derive(Clone, Copy, PartialEq)]
enum Place {
    /// Before this line of a head.
    Head(usize),
    Between,
    Within,
}

#[derive(Default)]
pub struct Record {
    pub inputs: Vec<u32>,
    /// What follows `position`.
    pub fen: Vec<u8>,
    pub result: Option<u16>,
    pub own: Option<f64>,
}

impl<'h> RecordReader<'h> {
    /// A text starts with its head, and repeats it where files were joined.
    pub fn new(head: &'h Head, is_at_start: bool) -> Self {
        let place = if is_at_start { Place::Head(0) } else { Place::Between };
        let (formulas, inputs, record) = Default::default();
        Self { head, place, formulas, formula: None, inputs, len: 0, record }
    }

    /// Forgets the record that has begun, and returns whether there was one.
    pub fn abandon(&mut self) -> bool {
        let is_within = self.place == Place::Within;
        if is_within {
            self.place = Place::Between;
        }
        is_within
    }

    /// Returns the record that the line ends, if any, with its formula.
    pub fn line(
        &mut self,
        line: &[u8],
    ) -> Result<Option<(Arc<ParsedFormula>, &Record)>, TermsFlaw> {
        let line = words::content(line);
        let (keyword, rest) = words::first(line);
        match (self.place, keyword) {
            (_, []) => {}
            (Place::Within, b"end") if rest.is_empty() => return self.end().map(Some),
            (Place::Within, _) => self.part(line, keyword, rest)?,
            (Place::Between, b"position") => self.begin(rest),
            (Place::Between, b"warpline-terms") => self.repeat_head(0, line)?,
            (Place::Between, b"name" | b"view" | b"pairs" | b"numbers" | b"formula") => {
                return Err(TermsFlaw::OtherHead(String::new()));
            }
            (Place::Between, _) => return Err(TermsFlaw::expected("`position`", line)),
            (Place::Head(at), _) => self.repeat_head(at, line)?,
        }
        Ok(None)
    }

    /// To be called at the end of the text.
    pub fn finish(&self) -> Result<(), TermsFlaw> {
        match self.place {
            Place::Between => Ok(()),
            Place::Within => Err(TermsFlaw::Unended),
            Place::Head(0) => Err(TermsFlaw::Empty),
            Place::Head(at) => Err(TermsFlaw::OtherHead(excerpt(&self.head.lines[at]))),
        }
    }

    fn repeat_head(&mut self, at: usize, line: &[u8]) -> Result<(), TermsFlaw> {
        let lines = &self.head.lines;
        if !words::all(line).eq(words::all(&lines[at])) {
            return Err(TermsFlaw::OtherHead(excerpt(&lines[at])));
        }
        self.place = if at + 1 < lines.len() { Place::Head(at + 1) } else { Place::Between };
        Ok(())
    }

    fn begin(&mut self, fen: &[u8]) {
        let record = &mut self.record;
        (self.place, self.len) = (Place::Within, 0);
        (self.formula, record.result, record.own) = (None, None, None);
        fen.clone_into(&mut record.fen);
        self.inputs.clear();
    }

    fn part(&mut self, line: &[u8], keyword: &[u8], rest: &[u8]) -> Result<(), TermsFlaw> {
        self.len += line.len();
        let is_repeated = match keyword {
            _ if self.len > MAX_RECORD_BYTES => return Err(TermsFlaw::TooLong),
            b"sum" => return self.inputs.sum(rest, &self.head.tables),
            b"const" => return self.inputs.constant(rest),
            b"eval" => self.record.own.replace(words::number(rest)?).is_some(),
            b"result" => self.record.result.replace(crate::read::result(rest)?).is_some(),
            b"formula" => {
                let formula = self.parse(rest)?;
                self.formula.replace(formula).is_some()
            }
            _ => {
                let known = "`sum`, `const`, `formula`, `eval`, `result` or `end`";
                return Err(TermsFlaw::expected(known, line));
            }
        };
        if is_repeated { Err(TermsFlaw::Twice(excerpt(keyword))) } else { Ok(()) }
    }

    fn parse(&mut self, text: &[u8]) -> Result<Arc<ParsedFormula>, TermsFlaw> {
        if let Some(known) = self.formulas.get(text) {
            return Ok(known.clone());
        }
        let parsed = Arc::new(ParsedFormula::new(text, &self.head.tables)?);
        self.formulas.insert(text.into(), parsed.clone());
        Ok(parsed)
    }

    fn end(&mut self) -> Result<(Arc<ParsedFormula>, &Record), TermsFlaw> {
        self.place = Place::Between;
        let formula = match self.formula.take().or_else(|| self.head.formula.clone()) {
            Some(formula) => formula,
            None => self.parse(self.inputs.linear_formula(self.head.has_pairs)?)?,
        };
        self.inputs.pack(&formula, &mut self.record.inputs)?;
        Ok((formula, &self.record))
    }
}

impl Record {
    /// The position, if there is a FEN, and whether that has a label.
    pub fn position(&self) -> Result<Option<(Position, bool)>, TermsFlaw> {
        let read = || crate::read::maybe_labelled(&self.fen);
        Ok((!self.fen.is_empty()).then(read).transpose()?)
    }
}
