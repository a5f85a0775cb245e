//! The head of a text: the engine's name, its view, its tables and its formula.

use std::sync::Arc;

use warpline_eval::View;

use super::formula::ParsedFormula;
use super::tables::Tables;
use super::{MAX_RECORD_BYTES, TermsFlaw, words};
use crate::engine::spec::{EngineSpec, Entry, MAX_ENTRIES};
use crate::read::excerpt;

const SIGNATURE: &[u8] = b"warpline-terms";

pub struct Head {
    pub spec: Arc<EngineSpec>,
    pub tables: Tables,
    pub formula: Option<Arc<ParsedFormula>>,
    pub has_pairs: bool,
    /// What any further head must repeat.
    pub lines: Vec<Vec<u8>>,
}

pub struct HeadReader {
    spec: EngineSpec,
    tables: Tables,
    lines: Vec<Vec<u8>>,
    len: usize,
    formula: Option<Arc<ParsedFormula>>,
}

impl HeadReader {
    pub fn new() -> Self {
        let spec = EngineSpec::new("engine", View::White);
        Self { spec, tables: Tables::default(), lines: Vec::new(), len: 0, formula: None }
    }

    /// Returns whether the line lies beyond the head.
    pub fn line(&mut self, line: &[u8]) -> Result<bool, TermsFlaw> {
        let line = words::content(line);
        let (keyword, rest) = words::first(line);
        let is_repeated = || self.lines.iter().any(|line| words::first(line).0 == keyword);
        match (keyword, self.lines.is_empty()) {
            ([], _) => return Ok(false),
            (SIGNATURE, true) if rest == b"1" => {}
            (SIGNATURE, true) => return Err(TermsFlaw::Version(excerpt(rest))),
            (_, true) => return Err(TermsFlaw::NotTerms(excerpt(line))),
            (b"position" | SIGNATURE, _) => return Ok(true),
            (b"name" | b"view" | b"formula", _) if is_repeated() => {
                return Err(TermsFlaw::Twice(excerpt(keyword)));
            }
            (b"name", _) if !rest.is_empty() => self.spec.name = excerpt(rest),
            (b"name", _) => return Err(TermsFlaw::expected("a name", rest)),
            (b"view", _) if rest.eq_ignore_ascii_case(b"white") => {}
            (b"view", _) if rest.eq_ignore_ascii_case(b"mover") => self.spec.view = View::Mover,
            (b"view", _) => return Err(TermsFlaw::expected("`white` or `mover`", rest)),
            (b"group", _) => self.group(rest)?,
            (b"pairs" | b"numbers", _) => self.table(rest, keyword == b"pairs")?,
            (b"formula", _) => self.formula = Some(ParsedFormula::new(rest, &self.tables)?.into()),
            _ => {
                let known = "`name`, `view`, `group`, `pairs`, `numbers`, `formula` or `position`";
                return Err(TermsFlaw::expected(known, line));
            }
        }
        self.len += line.len();
        self.lines.push(line.into());
        if self.len > MAX_RECORD_BYTES { Err(TermsFlaw::TooLong) } else { Ok(false) }
    }

    fn group(&mut self, name: &[u8]) -> Result<(), TermsFlaw> {
        if !name.is_empty() && !matches!(words::name(name), Ok((_, []))) {
            return Err(TermsFlaw::expected("one name, for the tables that follow", name));
        }
        self.spec.begin_group(&String::from_utf8_lossy(name))
    }

    fn table(&mut self, text: &[u8], has_pairs: bool) -> Result<(), TermsFlaw> {
        let (word, values) = words::first(text);
        let (name, mut rest) = words::name(word)?;
        let mut shape = Vec::new();
        while let Some((side, after)) = words::bracketed(rest).filter(|_| shape.len() < 64) {
            shape.push(side);
            rest = after;
        }
        if !rest.is_empty() {
            return Err(TermsFlaw::expected("a table, such as `squares[6][64]`", word));
        }
        let is_gap = |byte: &u8| byte.is_ascii_whitespace() || b",[](){}".contains(byte);
        let values = values.split(is_gap).filter(|word| !word.is_empty()).map(words::number);
        let values = values.take(2 * MAX_ENTRIES + 1).collect::<Result<Vec<_>, _>>()?;
        if self.formula.as_ref().is_some_and(|formula| formula.input(name).is_some())
            && shape.is_empty()
        {
            return Err(TermsFlaw::LateTable(excerpt(name)));
        }
        self.spec.add(&String::from_utf8_lossy(name), &shape, has_pairs, &values)?;
        self.tables.add(name, shape, has_pairs);
        Ok(())
    }

    pub fn finish(self) -> Result<Head, TermsFlaw> {
        let Self { spec, tables, lines, formula, .. } = self;
        match (lines.is_empty(), spec.entries.is_empty()) {
            (true, _) => return Err(TermsFlaw::Empty),
            (_, true) => return Err(TermsFlaw::NoWeights),
            _ => {}
        }
        let has_pairs = spec.entries.iter().any(Entry::is_pair);
        Ok(Head { spec: spec.into(), tables, formula, has_pairs, lines })
    }
}
