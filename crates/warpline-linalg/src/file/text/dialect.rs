//! Finds a file's separator, its header and its row names.

use super::cells::Cells;
use super::records::Records;
use super::value::{count_from_zero, is_name, is_number};
use super::{decimal, separator};
use crate::file::error::{Cause, PathlessError};
use crate::file::rewind::Rewind;

/// The first row of values is among this many records.
const SAMPLED: usize = 16;
/// Long records are rows of values, and a few of them are enough.
const SAMPLED_BYTES: usize = 1 << 20;
/// Splits no cell of a single column.
const NO_SEPARATOR: u8 = b';';

#[derive(Clone, Copy)]
pub(super) struct Dialect {
    pub separator: u8,
    /// Whether the file itself has semicolons, or declares them.
    pub has_semicolons: bool,
    /// The records before the first row of values.
    pub preamble: usize,
    /// The line of the header and its number of columns, row names included.
    pub header: Option<(u64, usize)>,
    pub row_names: RowNames,
}

/// Whether the first column names the rows, and so holds no values.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum RowNames {
    Absent,
    Any,
    /// Words, or numbers that count up from this. Any other number may be a value after all.
    CountingFrom(usize),
}

struct Record {
    line: u64,
    text: Vec<u8>,
}

impl Dialect {
    pub fn detect(text: &mut Rewind) -> Result<Self, PathlessError> {
        let sample = sample(text)?;
        let declared = sample.first().and_then(|first| separator::declared(&first.text));
        let records = &sample[usize::from(declared.is_some())..];
        let found = declared.or_else(|| separator::of_records(records.iter().map(|it| &*it.text)));
        let mut dialect = Self {
            separator: found.unwrap_or(NO_SEPARATOR),
            has_semicolons: found == Some(b';'),
            preamble: sample.len() - records.len(),
            header: None,
            row_names: RowNames::Absent,
        };
        let header = dialect.find_header(records)?;
        if declared.is_none()
            && matches!(found, None | Some(b','))
            && dialect.row_names == RowNames::Absent
        {
            let mut rest = Records::new(text.pass()?, None);
            for _ in 0..dialect.preamble {
                rest.advance()?;
            }
            // With a space, the line may be a title, or one name such as `Force, N`.
            let header = header.filter(|it| {
                it.text.starts_with(b"\"") || !it.text.windows(2).any(|it| it == b", ")
            });
            let named = header.and(dialect.header).map(|(_, cols)| cols);
            if decimal::is_one_column(&mut rest, named)? {
                (dialect.separator, dialect.header) = (NO_SEPARATOR, None);
            }
        }
        Ok(dialect)
    }

    /// Passes over titles and the header, and returns the last of those lines.
    fn find_header<'r>(
        &mut self,
        records: &'r [Record],
    ) -> Result<Option<&'r Record>, PathlessError> {
        let split = |record: &Record| {
            let mut cells = Cells::new(self.separator);
            cells.split(&record.text).map(|()| cells).map_err(|cause| cause.on_line(record.line))
        };
        let has_number = |it: &Record| split(it).is_ok_and(|cells| cells.iter().any(is_number));
        if !records.iter().any(|it| has_number(it) || starts_like_a_number(&it.text)) {
            return Err(Cause::UnknownFormat.into());
        }
        let (mut header, mut skipped) = (None::<(&Record, Cells)>, 0);
        let mut is_stacked = false;
        for (index, pair) in records.windows(2).enumerate() {
            let (record, cells) = (&pair[0], split(&pair[0])?);
            if cells.len() == 0 {
                continue;
            }
            let Some(row_names) = self.as_header(&cells, record, &pair[1]) else { break };
            is_stacked = header.is_some_and(|(above, names)| {
                above.line + 1 == record.line && names.len() == 1 && cells.len() == 1
            });
            (header, skipped, self.row_names) = (Some((record, cells)), index + 1, row_names);
            if row_names != RowNames::Absent {
                break;
            }
        }
        self.preamble += skipped;
        let (first, cells) = (&records[skipped], split(&records[skipped])?);
        let mut named = header.as_ref().map(|(_, names)| names.len());
        if self.row_names == RowNames::Absent && is_r_row(&first.text, self.separator) {
            // R's `write.table` gives the row names no cell in the header.
            if named == Some(cells.len().saturating_sub(1)) {
                (self.row_names, named) = (RowNames::Any, Some(cells.len()));
            } else if named.is_none() && cells.first() == b"1" {
                self.row_names = RowNames::CountingFrom(1);
            }
        }
        let (Some((record, names)), Some(named)) = (header, named) else { return Ok(None) };
        if is_stacked {
            // A word right under the name of a column stands where its first value belongs.
            return Err(Cause::syntax("a number", &record.text).on_line(record.line));
        }
        let is_title = match self.separator {
            b' ' => named + 1 != cells.len(),
            _ => named == 1 && names.first().contains(&b' '),
        };
        self.header = (!is_title).then_some((record.line, named));
        Ok(Some(record))
    }

    /// What `record` says about the first column, if it is a header or a title.
    fn as_header(&self, cells: &Cells, record: &Record, next: &Record) -> Option<RowNames> {
        let has_corner = matches!(cells.first(), b"" | b"Unnamed: 0") && cells.len() > 1;
        let is_from_r = record.text.starts_with(b"\"\"") && is_r_row(&next.text, self.separator);
        if cells.iter().all(|it| it.is_empty() || is_name(it)) {
            Some(if has_corner { RowNames::Any } else { RowNames::Absent })
        } else if has_corner && is_from_r {
            Some(RowNames::Any)
        } else {
            (has_corner && count_from_zero(cells.iter().skip(1)))
                .then_some(RowNames::CountingFrom(0))
        }
    }
}

fn sample(text: &mut Rewind) -> Result<Vec<Record>, PathlessError> {
    let (mut records, mut sample) = (Records::new(text.pass()?, None), Vec::new());
    let mut bytes = 0;
    while sample.len() < SAMPLED
        && (sample.len() < 3 || bytes < SAMPLED_BYTES)
        && records.advance()?
    {
        if sample.is_empty() && records.text().contains(&0) {
            return Err(Cause::UnknownFormat.into());
        }
        bytes += records.text().len();
        sample.push(Record { line: records.line(), text: records.text().to_vec() });
    }
    Ok(sample)
}

fn starts_like_a_number(record: &[u8]) -> bool {
    record.iter().find(|byte| !b" \t\"+-.(".contains(byte)).is_some_and(u8::is_ascii_digit)
}

/// Whether the first cell is quoted and the second is not, which is how R writes a row's name.
fn is_r_row(record: &[u8], separator: u8) -> bool {
    let mut pieces = record.split(|&byte| byte == b'"');
    match (pieces.next(), pieces.next(), pieces.next()) {
        (Some([]), Some(_), Some([after, _, ..])) => *after == separator,
        _ => false,
    }
}
