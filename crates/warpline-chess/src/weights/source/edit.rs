//! Putting values into their slots.

use std::collections::BTreeMap;
use std::ops::Range;

use warpline_fit::Parameters;

use super::columns::{self, Edit};
use super::error::MAX_FAULTS;
use super::limits::Limits;
use super::locate::Located;
use super::slots::{Slot, Written};
use super::token::Tokens;
use super::{Rewritten, Source, SourceError, SourceFault};

/// The changes to tokens whose columns are kept in line.
#[derive(Default)]
struct Region<'a> {
    tokens: Tokens<'a>,
    numbers: Vec<Range<usize>>,
    to_numbers: Vec<Edit>,
    to_implicit: Vec<Edit>,
}

pub fn rewrite(
    sources: &[Source],
    tables: &[Located<'_>],
    parameters: &Parameters,
    values: &[f64],
) -> Result<Vec<Rewritten>, SourceError> {
    let unchanged = |_| Rewritten { text: Vec::new(), tables: Vec::new(), changed: 0 };
    let mut files = Vec::from_iter(sources.iter().map(unchanged));
    let (mut regions, mut errors) = (BTreeMap::<_, Region<'_>>::new(), Vec::new());
    for Located { table, slots, .. } in tables {
        let most_errors = errors.len() + MAX_FAULTS;
        for slot in slots {
            let (source, file) = (&sources[slot.holder.file], &mut files[slot.holder.file]);
            if file.tables.last() != Some(&table.name) {
                file.tables.push(table.name.clone());
            }
            let new = match rounded(slot, parameters, values) {
                Ok(new) => new,
                Err(fault) => {
                    let error = || source.error((slot.written.span().start, fault));
                    errors.extend((errors.len() < most_errors).then(error));
                    continue;
                }
            };
            let both = slot.written.values().iter().zip(&new);
            let differing = both.filter(|&(&old, &new)| old != new as f64).count();
            file.changed += differing;
            let region = regions.entry((slot.holder.file, slot.region[0].at)).or_default();
            region.tokens = slot.region;
            let span = slot.written.span();
            match &slot.written {
                Written::Number(number) => {
                    region.numbers.push(span.clone());
                    let edit = || (span, number.spelling.spell(new[0]).into());
                    region.to_numbers.extend((differing > 0).then(edit));
                }
                Written::Implicit(implicit) if differing > 0 => {
                    let newline = newline_at(source.text(), span.start);
                    region.to_implicit.push((span, implicit.write_out(&new, &newline)));
                }
                Written::Implicit(_) => {}
            }
        }
    }
    SourceError::all(errors)?;
    let mut edits = vec![Vec::new(); sources.len()];
    for ((file, _), region) in regions {
        edits[file].extend(region.edits(sources[file].text()));
    }
    for ((file, source), edits) in files.iter_mut().zip(sources).zip(edits) {
        file.text = apply(source.text(), edits);
    }
    Ok(files)
}

/// The numbers to write there.
fn rounded(
    slot: &Slot<'_>,
    parameters: &Parameters,
    values: &[f64],
) -> Result<Vec<i64>, SourceFault> {
    let round = |&index: &usize| {
        let value = values[index];
        slot.limits.round(slot.sign * value).ok_or_else(|| {
            let Limits { least, most } =
                if slot.sign < 0.0 { slot.limits.mirrored() } else { slot.limits };
            let name = parameters.name_of(index).unwrap_or_default();
            SourceFault::Overflow { name, value, least, most }
        })
    };
    slot.weights.iter().map(round).collect()
}

impl Region<'_> {
    fn edits(mut self, text: &[u8]) -> Vec<Edit> {
        // A list that is written out has columns of its own.
        let mut padding = Vec::new();
        if self.to_implicit.iter().all(|(span, _)| span.is_empty()) {
            self.numbers.sort_by_key(|span| span.start);
            padding = columns::padding(text, self.tokens, &self.numbers, &self.to_numbers);
        }
        [self.to_numbers, self.to_implicit, padding].concat()
    }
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
