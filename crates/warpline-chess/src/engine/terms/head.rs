//! The head of a text: the engine's name, its view, its tables and its formula.

use std::sync::Arc;

use warpline_eval::View;

use super::formula::Parsed;
use super::tables::Tables;
use super::{LONGEST, TermsFlaw, words};
use crate::engine::declared::{Declared, Entry, MOST_ENTRIES};
use crate::read::excerpt;

const SIGNATURE: &[u8] = b"warpline-terms";

pub struct Head {
    pub declared: Arc<Declared>,
    pub tables: Tables,
    pub formula: Option<Arc<Parsed>>,
    pub has_pairs: bool,
    /// What any further head must repeat.
    pub lines: Vec<Vec<u8>>,
}

pub struct HeadReader {
    declared: Declared,
    tables: Tables,
    lines: Vec<Vec<u8>>,
    len: usize,
    formula: Option<Arc<Parsed>>,
}

impl HeadReader {
    pub fn new() -> Self {
        let declared = Declared::new("engine", View::White);
        Self { declared, tables: Tables::default(), lines: Vec::new(), len: 0, formula: None }
    }

    /// Returns whether the line lies beyond the head.
    pub fn line(&mut self, line: &[u8]) -> Result<bool, TermsFlaw> {
        let line = words::content(line);
        let (keyword, rest) = words::first(line);
        let is_again = || self.lines.iter().any(|line| words::first(line).0 == keyword);
        match (keyword, self.lines.is_empty()) {
            ([], _) => return Ok(false),
            (SIGNATURE, true) if rest == b"1" => {}
            (SIGNATURE, true) => return Err(TermsFlaw::Version(excerpt(rest))),
            (_, true) => return Err(TermsFlaw::NotTerms(excerpt(line))),
            (b"position" | SIGNATURE, _) => return Ok(true),
            (b"name" | b"view" | b"formula", _) if is_again() => {
                return Err(TermsFlaw::Twice(excerpt(keyword)));
            }
            (b"name", _) if !rest.is_empty() => self.declared.name = excerpt(rest),
            (b"name", _) => return Err(TermsFlaw::expected("a name", rest)),
            (b"view", _) if rest.eq_ignore_ascii_case(b"white") => {}
            (b"view", _) if rest.eq_ignore_ascii_case(b"mover") => self.declared.view = View::Mover,
            (b"view", _) => return Err(TermsFlaw::expected("`white` or `mover`", rest)),
            (b"group", _) => self.group(rest)?,
            (b"pairs" | b"numbers", _) => self.table(rest, keyword == b"pairs")?,
            (b"formula", _) => self.formula = Some(Parsed::new(rest, &self.tables)?.into()),
            _ => {
                let known = "`name`, `view`, `group`, `pairs`, `numbers`, `formula` or `position`";
                return Err(TermsFlaw::expected(known, line));
            }
        }
        self.len += line.len();
        self.lines.push(line.into());
        if self.len > LONGEST { Err(TermsFlaw::TooLong) } else { Ok(false) }
    }

    fn group(&mut self, name: &[u8]) -> Result<(), TermsFlaw> {
        if !name.is_empty() && !matches!(words::name(name), Ok((_, []))) {
            return Err(TermsFlaw::expected("one name, for the tables that follow", name));
        }
        self.declared.begin_group(&String::from_utf8_lossy(name))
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
        let values = values.take(2 * MOST_ENTRIES + 1).collect::<Result<Vec<_>, _>>()?;
        if self.formula.as_ref().is_some_and(|formula| formula.input(name).is_some())
            && shape.is_empty()
        {
            return Err(TermsFlaw::LateTable(excerpt(name)));
        }
        self.declared.add(&String::from_utf8_lossy(name), &shape, has_pairs, &values)?;
        self.tables.add(name, shape, has_pairs);
        Ok(())
    }

    pub fn finish(self) -> Result<Head, TermsFlaw> {
        let Self { declared, tables, lines, formula, .. } = self;
        match (lines.is_empty(), declared.entries.is_empty()) {
            (true, _) => return Err(TermsFlaw::Empty),
            (_, true) => return Err(TermsFlaw::NoWeights),
            _ => {}
        }
        let has_pairs = declared.entries.iter().any(Entry::is_pair);
        Ok(Head { declared: declared.into(), tables, formula, has_pairs, lines })
    }
}
