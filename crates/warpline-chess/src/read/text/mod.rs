//! The text forms. A file's first lines settle its [`Layout`], by which every line is then read.

mod columns;
mod detect;
mod fen;
mod header;
mod label;
mod lines;
mod marks;
mod rows;

use std::str::FromStr;

use self::columns::Columns;
use self::label::Labels;
pub use self::label::result;
pub use self::lines::{BOM, lines, plain, whole_lines};
pub(super) use self::lines::{count, line_start};
pub(super) use self::rows::{may_span, whole_rows};
use super::flaw::{MAX_LINE_BYTES, excerpt};
use super::stats::Sink;
use super::{Flaw, Form};
use crate::Position;

/// What is needed to parse a file's lines, and cannot be told from one line.
pub(super) struct Layout {
    pub form: Form,
    pub in_pawns: bool,
    /// `None` where each line marks its own result.
    columns: Option<Columns>,
    /// The number of the header's line, or 0. The lines up to it are not positions.
    header: u64,
    /// Whether the first lines have results. If not, a number that looks like one is a score.
    is_labelled: bool,
}

impl Layout {
    /// The separator, if a header names a column that is not read. That may hold quoted line breaks.
    pub fn free_text_separator(&self) -> Option<u8> {
        let Columns { separator, count, score, .. } = self.columns?;
        (self.header > 0 && count > 2 + usize::from(score.is_some())).then_some(separator)
    }

    /// The file has `before` lines before `text`.
    pub fn parse_lines(&self, text: &[u8], before: u64, sink: &mut Sink) {
        let Some(separator) = self.free_text_separator().filter(|&it| may_span(text, it)) else {
            let numbered = lines::lines(text).zip(before + 1..);
            return numbered.for_each(|(line, number)| self.parse_line(line, number, sink));
        };
        let mut number = before + 1;
        for row in rows::rows(text, separator) {
            match row.lines {
                1 => self.parse_line(row.text, number, sink),
                _ if number <= self.header => sink.pass(),
                _ => self.parse_row(row.text, number, sink),
            }
            number += row.lines;
        }
    }

    #[inline(always)]
    fn parse_line(&self, line: &[u8], number: u64, sink: &mut Sink) {
        let Some(line) = lines::content(line) else { return };
        if number <= self.header {
            return sink.pass();
        }
        match self.parse(line) {
            Ok(position) => sink.push(position),
            Err(flaw) => self.parse_line_slow(line, number, flaw, sink),
        }
    }

    /// Reads a row of several lines.
    fn parse_row(&self, row: &[u8], number: u64, sink: &mut Sink) {
        let columns = self.columns.expect("only a file with a header has such rows");
        let parse = |row: &[u8]| self.label(columns.split(row)?);
        match parse(row).or_else(|_| parse(&lines::plain(row))) {
            Ok(position) => sink.push(position),
            Err(flaw) => sink.reject(number, flaw, 1),
        }
    }

    /// The slow path, for a line that did not parse: normalises it, and recognises headers and
    /// comments.
    #[cold]
    fn parse_line_slow(&self, line: &[u8], number: u64, flaw: Flaw, sink: &mut Sink) {
        if flaw == Flaw::LongLine {
            return sink.reject(number, flaw, 1);
        }
        let line = lines::tidy(line);
        match (self.parse(&line), header::parse(&line)) {
            (Ok(position), _) => sink.push(position),
            _ if lines::content(&line).is_none() => sink.pass(),
            // This tells Excel the separator.
            _ if number == 1 && matches!(*line, [b's', b'e', b'p', b'=', _]) => sink.pass(),
            // Files that were joined repeat their header.
            (_, Some(Ok(columns))) if Some(columns) == self.columns => sink.pass(),
            (_, Some(Ok(_))) => sink.reject(number, Flaw::SecondHeader(excerpt(&line)), 1),
            (Err(flaw), _) => sink.reject(number, flaw, 1),
        }
    }

    #[inline]
    fn parse(&self, line: &[u8]) -> Result<Position, Flaw> {
        self.label(self.split(line)?)
    }

    #[inline(always)]
    fn label(&self, (mut position, labels): (Position, Labels)) -> Result<Position, Flaw> {
        position.result = labels.result;
        if let Some(score) = labels.score {
            position.score = score.centipawns(self.in_pawns)?;
        }
        Ok(position)
    }

    #[inline(always)]
    fn split<'a>(&self, line: &'a [u8]) -> Result<(Position, Labels<'a>), Flaw> {
        if line.len() > MAX_LINE_BYTES {
            return Err(Flaw::LongLine);
        }
        if let Some(columns) = self.columns.filter(|columns| columns.fen > 0) {
            return columns.split(line);
        }
        let fen = fen::parse(line)?;
        let by_columns = self.columns.and_then(|columns| columns.after_fen(fen.rest));
        let labels = match by_columns {
            Some(Ok(labels)) => labels,
            Some(Err(flaw)) if self.header > 0 => return Err(flaw),
            Some(Err(flaw)) => marks::labels(&fen).and_then(Result::ok).ok_or(flaw)?,
            None => match marks::labels(&fen) {
                Some(labels) => labels?,
                None => self.parse_other_form(&fen)?,
            },
        };
        Ok((fen.position, labels))
    }

    /// Reads a line that is not in the file's form, if it is unambiguous by itself.
    #[cold]
    fn parse_other_form<'a>(&self, fen: &fen::Fen<'a>) -> Result<Labels<'a>, Flaw> {
        let (separator, rest) = columns::separator(fen.rest);
        let fields: Vec<_> = columns::fields(rest, separator).collect();
        let has_result = fields.iter().any(|field| label::result(field).is_ok());
        match (separator, &fields[..]) {
            (_, []) => Err(fen.doubtful_clock().map_or(Flaw::NoResult, Flaw::ClockOrResult)),
            _ if !has_result || !self.is_labelled => Err(Flaw::NoResultIn(excerpt(fen.rest))),
            (b'|', [score, result]) => Labels::new(result, score),
            (_, [result @ (b"1.0" | b"0.5" | b"0.0")]) => Labels::new(result, b""),
            _ => Err(Flaw::OtherForm(excerpt(fen.rest), self.form)),
        }
    }
}

/// Whether a file that starts with `sample` is text, if damaged in places.
pub fn is_text(sample: &[u8]) -> bool {
    let is_control = |byte: &&u8| byte.is_ascii_control() && !byte.is_ascii_whitespace();
    let has_board = |line: &[u8]| fen::parse(lines::content(line).unwrap_or(line)).is_ok();
    sample.iter().filter(is_control).count() <= 1 + sample.len() / 32
        || lines(sample).any(has_board)
}

/// Whether the first line with any content is a position with its result in brackets.
pub fn starts_with_brackets(text: &[u8]) -> bool {
    let Some(line) = lines(text).find_map(lines::content) else { return false };
    Layout::detect(line).is_ok_and(|it| it.form == Form::Brackets && it.parse(line).is_ok())
}

/// The position of the FEN that `text` starts with, without labels.
pub fn parse_fen(text: &[u8]) -> Result<Position, Flaw> {
    fen::parse(text).map(|fen| fen.position)
}

/// Reads one line in any text form, as if it were a whole file.
impl FromStr for Position {
    type Err = Flaw;

    fn from_str(line: &str) -> Result<Self, Flaw> {
        let mut lines = lines::lines(line.trim().as_bytes());
        let line = lines::tidy(lines.next().unwrap_or_default());
        if let Some(second) = lines.next() {
            return Err(Flaw::ExtraField(excerpt(second)));
        }
        Layout::detect(&line).map_err(|(_, flaw)| flaw)?.parse(&line)
    }
}

pub fn count_lines(text: &[u8]) -> u64 {
    count(text).entries
}

/// Reads a FEN that may stand alone, and says whether it has a label.
pub fn maybe_labelled(line: &[u8]) -> Result<(Position, bool), Flaw> {
    let fen = fen::parse(line)?;
    if fen.rest.is_empty() {
        return Ok((fen.position, false));
    }
    let labelled = match marks::labels(&fen) {
        Some(Ok(Labels { result, score: None })) => Ok(Position { result, ..fen.position }),
        _ => String::from_utf8_lossy(line).parse(),
    };
    match labelled {
        Err(flaw) if flaw.is_unlabelled() => Ok((fen.position, false)),
        labelled => Ok((labelled?, true)),
    }
}
