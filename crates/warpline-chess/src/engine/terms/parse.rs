//! One block of a file: its records with their labels, and what is skipped.

use std::path::Path;
use std::sync::Arc;

use warpline_eval::View;

use super::head::Head;
use super::record::{Record, RecordReader};
use super::store::Store;
use super::{Recorded, TermsFlaw, words};
use crate::Labelled;
use crate::Labels;
use crate::engine::{EngineError, Result};
use crate::read::lines;

pub struct Parser<'a> {
    pub head: &'a Head,
    pub path: &'a Arc<Path>,
    pub file: u16,
    pub skip_bad: bool,
}

#[derive(Default)]
pub struct Skipped {
    pub count: u64,
    pub first: Option<EngineError>,
}

/// For `map_err`.
pub fn at(path: &Path, line: u64) -> impl Fn(TermsFlaw) -> EngineError {
    move |flaw| EngineError::Terms { path: path.into(), line, flaw }
}

impl Parser<'_> {
    /// The file has `before` lines before `block`.
    pub fn parse(&self, before: u64, block: &[u8]) -> Result<(Vec<Recorded>, Skipped)> {
        let mut reader = RecordReader::new(self.head, before == 0);
        let mut store = Store::for_file(self.path.clone(), before);
        let (mut skipped, mut is_skipping, mut start) = (Skipped::default(), false, 0);
        let error = |line: u32, flaw| at(self.path, before + u64::from(line))(flaw);
        for (line, number) in lines(block).zip(1..) {
            let keyword = words::first(words::content(line)).0;
            let is_start = matches!(keyword, b"position" | b"warpline-terms");
            if is_skipping && !is_start {
                continue;
            }
            let mut skip = |line, flaw| {
                if !self.skip_bad || matches!(flaw, TermsFlaw::OtherHead(_)) {
                    return Err(error(line, flaw));
                }
                skipped.count += 1;
                skipped.first.get_or_insert_with(|| error(line, flaw));
                Ok(())
            };
            if is_start {
                if reader.abandon() && !is_skipping {
                    skip(start, TermsFlaw::Unended)?;
                }
                (start, is_skipping) = (number, false);
            }
            let stored = reader.line(line).and_then(|ended| {
                let Some((formula, record)) = ended else { return Ok(()) };
                let (labels, is_flipped) = self.labels(record)?;
                store.push((formula, record), labels, is_flipped, start);
                Ok(())
            });
            if let Err(flaw) = stored {
                // What shows only at the end is a flaw of the whole record.
                skip(if keyword == b"end" { start.max(1) } else { number }, flaw)?;
                is_skipping = true;
            }
        }
        if !is_skipping {
            reader.finish().map_err(|flaw| error(start.max(1), flaw))?;
        }
        Ok((store.finish(), skipped))
    }

    /// A record's labels, and whether it scores for Black.
    fn labels(&self, record: &Record) -> Result<(Labels, bool), TermsFlaw> {
        let spec = &self.head.spec;
        let position = record.position()?;
        let board = position.and_then(|(position, _)| position.labels_with_board().board);
        let (of_fen, is_flipped) = match position {
            Some((position, has_label)) => {
                (has_label.then(|| position.labels()), spec.is_flipped(&position))
            }
            None if spec.view == View::Mover => return Err(TermsFlaw::NoFen),
            None => (None, false),
        };
        let labels = match (of_fen, record.result) {
            (Some(labels), Some(result)) if labels.result != result => {
                return Err(TermsFlaw::TwoResults);
            }
            (Some(labels), _) => labels,
            (None, result) => Labels::of_result(result.ok_or(TermsFlaw::NoResult)?),
        };
        Ok((Labels { file: self.file, board, ..labels }, is_flipped))
    }
}
