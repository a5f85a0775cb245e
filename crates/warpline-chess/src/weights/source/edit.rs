//! Putting values into their slots.

use warpline_fit::{Parameters, Table};

use super::columns::{self, Edit};
use super::limits::Limits;
use super::slots::Slot;
use super::token::Tokens;
use super::{Rewritten, Source, SourceError, SourceFault};

/// A table that a source defines.
pub struct Located<'a> {
    pub table: &'a Table,
    /// Those of its initialiser.
    pub tokens: Tokens<'a>,
    pub slots: Vec<Slot>,
}

impl Located<'_> {
    /// The numbers that it has.
    pub fn numbers(&self) -> Vec<f64> {
        let mut numbers = Vec::new();
        for slot in &self.slots {
            match slot {
                Slot::Number(number, _) => numbers.push(number.value),
                Slot::Blank(blank) => numbers.extend(&blank.values),
            }
        }
        numbers
    }
}

pub fn rewrite(
    source: &Source,
    tables: &[Located<'_>],
    parameters: &Parameters,
    values: &[f64],
) -> Result<Rewritten, SourceError> {
    let (text, mut edits, mut changed) = (source.text(), Vec::new(), 0);
    for Located { table, tokens, slots } in tables {
        let (first, mut indices, mut numbers) = (edits.len(), table.range.clone(), Vec::new());
        for slot in slots {
            let (span, old, limits) = match slot {
                Slot::Number(number, limits) => (&number.span, &[number.value][..], *limits),
                Slot::Blank(blank) => (&blank.span, &blank.values[..], blank.limits),
            };
            let round = |index: usize| {
                limits.round(values[index]).ok_or_else(|| {
                    let (Limits { least, most }, value) = (limits, values[index]);
                    let name = parameters.name_of(index).unwrap_or_default();
                    source.error((span.start, SourceFault::Overflow { name, value, least, most }))
                })
            };
            let new = indices.by_ref().take(old.len()).map(round).collect::<Result<Vec<_>, _>>()?;
            let differing = old.iter().zip(&new).filter(|&(&old, &new)| old != new as f64).count();
            changed += differing;
            numbers.push(span.clone());
            edits.extend((differing > 0).then(|| match slot {
                Slot::Number(number, _) => (span.clone(), number.spelling.spell(new[0]).into()),
                Slot::Blank(blank) => {
                    (span.clone(), blank.write_out(&new, &newline_at(text, span.start)))
                }
            }));
        }
        if slots.iter().all(|slot| matches!(slot, Slot::Number(..))) {
            edits.extend(columns::padding(text, tokens, &numbers, &edits[first..]));
        }
    }
    let tables = tables.iter().map(|located| located.table.name.clone()).collect();
    Ok(Rewritten { text: apply(text, edits), tables, changed })
}

/// The file's line ending, and the indentation of the line that has this byte.
fn newline_at(text: &[u8], at: usize) -> String {
    let line = &text[memchr::memrchr(b'\n', &text[..at]).map_or(0, |end| end + 1)..];
    let indentation = line.iter().take_while(|byte| matches!(byte, b' ' | b'\t'));
    let is_crlf = memchr::memchr(b'\n', text).is_some_and(|end| text[..end].ends_with(b"\r"));
    let ending = if is_crlf { "\r\n" } else { "\n" };
    ending.chars().chain(indentation.map(|&byte| char::from(byte))).collect()
}

/// No two edits may overlap.
fn apply(text: &[u8], mut edits: Vec<Edit>) -> Vec<u8> {
    edits.sort_by_key(|(span, _)| (span.start, span.end));
    let (mut edited, mut done) = (Vec::with_capacity(text.len()), 0);
    for (span, new) in edits {
        edited.extend([&text[done..span.start], &new].into_iter().flatten());
        done = span.end;
    }
    edited.extend(&text[done..]);
    edited
}
