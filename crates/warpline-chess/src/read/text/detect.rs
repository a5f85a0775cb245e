//! Detecting a file's layout from its first lines. The majority decides, so a bad line cannot
//! mislead it.

use std::borrow::Cow;
use std::cmp::Reverse;

use super::columns::{self, Columns, SEPARATORS};
use super::label::{self, Score};
use super::lines::{self, is_filler, trim_end};
use super::{Layout, fen, header, marks, rows};
use crate::read::flaw::{MAX_LINE_BYTES, excerpt};
use crate::read::{Flaw, Form};

/// The number of a line, and why it leaves the layout open.
type Ambiguity = (u64, Flaw);

/// How a line with a FEN is built.
#[derive(Clone, Copy, PartialEq)]
enum Shape {
    Marked(Form),
    Fields { separator: u8, count: usize, fen: usize },
}

struct Row<'a> {
    number: u64,
    line: &'a [u8],
    shape: Shape,
    fields: Vec<&'a [u8]>,
}

impl Layout {
    /// `sample` is whole lines from the start of a file.
    pub fn detect(sample: &[u8]) -> Result<Self, Ambiguity> {
        let lines: Vec<(Cow<[u8]>, u64)> = (lines::lines(sample).zip(1..))
            .filter(|(line, _)| line.len() <= MAX_LINE_BYTES)
            .filter_map(|(line, number)| Some((lines::tidy(lines::content(line)?), number)))
            .collect();
        let mut layout = match Self::by_header(&lines)? {
            Some(layout) => layout,
            None => Self::by_rows(&lines)?,
        };
        let vote = |line: &[u8]| layout.split(line).ok()?.1.score?.suggests_pawns();
        let votes: Vec<_> = match layout.free_text_separator().zip(layout.columns) {
            Some((separator, columns)) if rows::may_span(sample, separator) => {
                let vote = |row: &[u8]| columns.split(row).ok()?.1.score?.suggests_pawns();
                rows::rows(sample, separator)
                    .filter_map(|row| vote(&lines::plain(row.text)))
                    .collect()
            }
            _ => lines.iter().filter_map(|(line, _)| vote(line)).collect(),
        };
        let for_pawns = votes.iter().filter(|&&is_pawns| is_pawns).count();
        layout.in_pawns = for_pawns > 0 && 2 * for_pawns >= votes.len();
        Ok(layout)
    }

    fn new(form: Form, columns: Option<Columns>) -> Self {
        Self { form, columns, in_pawns: false, header: 0, is_labelled: true }
    }

    /// A header may have a title above it, but nothing that could be a position.
    fn by_header(lines: &[(Cow<[u8]>, u64)]) -> Result<Option<Self>, Ambiguity> {
        let is_title = |line: &[u8]| line.iter().filter(|&&byte| byte == b'/').count() < 5;
        let top = lines.iter().take_while(|(line, _)| is_title(line));
        let mut last: Option<(Result<Columns, Flaw>, u64)> = None;
        for (line, number) in top {
            // What follows an open quote in the first row is a field's text.
            if matches!(&last, Some((Ok(it), _)) if rows::may_span(line, it.separator)) {
                break;
            }
            last = header::parse(line).map(|columns| (columns, *number)).or(last);
        }
        let Some((columns, header)) = last else { return Ok(None) };
        let columns = columns.map_err(|flaw| (header, flaw))?;
        Ok(Some(Self { header, ..Self::new(Form::Csv, Some(columns)) }))
    }

    fn by_rows(lines: &[(Cow<[u8]>, u64)]) -> Result<Self, Ambiguity> {
        let mut rows: Vec<_> = lines.iter().filter_map(|(line, n)| Row::new(line, *n)).collect();
        let mut shapes: Vec<(Shape, usize)> = Vec::new();
        for row in &rows {
            match shapes.iter_mut().find(|(shape, _)| *shape == row.shape) {
                Some((_, count)) => *count += 1,
                None => shapes.push((row.shape, 1)),
            }
        }
        let unlabelled = Self { is_labelled: false, ..Self::new(Form::Brackets, None) };
        let Some(&(shape, _)) = shapes.iter().min_by_key(|(_, count)| Reverse(*count)) else {
            return Ok(unlabelled);
        };
        let (separator, count, fen) = match shape {
            Shape::Marked(form) => return Ok(Self::new(form, None)),
            Shape::Fields { separator, count, fen } => (separator, count, fen),
        };
        rows.retain(|row| row.shape == shape);
        let form = match separator {
            b';' => Form::Semicolons,
            b'|' => Form::Bars,
            b' ' => Form::Spaces,
            _ => Form::Csv,
        };
        let is_used = |&column: &usize| rows.iter().any(|row| !row.fields[column].is_empty());
        let others: Vec<_> = (0..count).filter(|&column| column != fen).collect();
        let others =
            if others.len() > 2 { others.into_iter().filter(is_used).collect() } else { others };
        let fits: Vec<_> = others.iter().map(|&column| fit(&rows, column)).collect();
        let (result, score) = match (&others[..], &fits[..]) {
            _ if fits.iter().all(Option::is_none) => return Ok(unlabelled),
            (&[result], _) => (result, None),
            (&[one, other], [_, Some(_)]) if form == Form::Bars && fen == 0 => (other, Some(one)),
            (&[one, other], [a, b]) if a > b => (one, Some(other)),
            // A number that starts the line is more likely that of the row than a score.
            (&[one, other], [a, b]) if a < b && one > 0 => (other, Some(one)),
            _ => return Err((rows[0].number, Flaw::Columns(excerpt(rows[0].labels())))),
        };
        Ok(Self::new(form, Some(Columns { separator, count, fen, result, score })))
    }
}

/// How well a column would do for the results. Earlier fields weigh more.
#[derive(PartialEq, PartialOrd)]
struct Fit {
    is_in_words: bool,
    /// Several zeros and nothing else stand in for scores that were never taken.
    is_filled_in: bool,
    has_no_other_numbers: bool,
}

/// `None` if the column has no results, or so many other numbers that it must be something else.
fn fit(rows: &[Row], column: usize) -> Option<Fit> {
    let (mut results, mut zeros, mut words, mut numbers) = (0, 0, 0, 0);
    for field in rows.iter().map(|row| row.fields[column]) {
        let result = label::result(field);
        match result {
            Ok(_) | Err(Flaw::Scale(_)) => results += 1,
            Err(_) => numbers += usize::from(matches!(Score::new(field), Ok(Some(_)))),
        }
        zeros += usize::from(result == Ok(0));
        words += usize::from(label::word(field).is_some() || field.starts_with(b"["));
    }
    (results > 0 && numbers <= 1 + results / 10).then_some(Fit {
        is_in_words: 2 * words > results,
        is_filled_in: zeros < 3 || zeros < rows.len(),
        has_no_other_numbers: numbers == 0,
    })
}

impl<'a> Row<'a> {
    /// `None` unless the line has a FEN and something else.
    fn new(line: &'a [u8], number: u64) -> Option<Self> {
        let row = |separator, fields: Vec<_>, fen| {
            let shape = Shape::Fields { separator, count: fields.len(), fen };
            (fields.len() > 1).then_some(Self { number, line, shape, fields })
        };
        let Ok(fen) = fen::parse(line) else {
            return SEPARATORS.into_iter().find_map(|separator| {
                let fields: Vec<_> =
                    columns::fields(trim_end(line, is_filler), separator).collect();
                let fen = fields.iter().position(|field| fen::parse(field).is_ok())?;
                row(separator, fields, fen)
            });
        };
        if let Some(form) = marks::form(&fen) {
            return Some(Self { number, line, shape: Shape::Marked(form), fields: Vec::new() });
        }
        let (separator, rest) = columns::separator(fen.rest);
        row(separator, [line].into_iter().chain(columns::fields(rest, separator)).collect(), 0)
    }

    /// The part of the line that a message should show.
    fn labels(&self) -> &[u8] {
        fen::parse(self.line).map_or(self.line, |fen| columns::separator(fen.rest).1)
    }
}
