//! Splits a record into cells.

use std::ops::Range;

use csv_core::{ReadRecordResult, ReaderBuilder};

use crate::file::Cause;

/// The cells of one record, without their quotes and padding, and without empty ones at the end.
pub(super) struct Cells {
    separator: u8,
    /// Built for the first record with a quote.
    parser: Option<Box<csv_core::Reader>>,
    text: Vec<u8>,
    ends: Vec<usize>,
    cells: Vec<Range<usize>>,
}

impl Cells {
    /// A space stands for any run of spaces and tabs.
    pub fn new(separator: u8) -> Self {
        Self { separator, parser: None, text: Vec::new(), ends: Vec::new(), cells: Vec::new() }
    }

    pub fn split(&mut self, record: &[u8]) -> Result<(), Cause> {
        let separator = self.separator;
        self.cells.clear();
        self.text.clear();
        self.text.extend(record.iter().map(|&byte| match byte {
            b'\t' if separator == b' ' => b' ',
            _ => byte,
        }));
        if record.contains(&b'"') {
            self.unquote().ok_or_else(|| Cause::syntax("a closing quote on this line", record))?;
        } else {
            let mut start = 0;
            for cell in self.text.split(|&byte| byte == separator) {
                self.cells.push(start..start + cell.len());
                start += cell.len() + 1;
            }
        }
        for cell in &mut self.cells {
            let text = &self.text[cell.clone()];
            // The parser leaves the quotes of a cell that starts with a space.
            let (inner, quotes) = match text.trim_ascii() {
                [b'"', inner @ .., b'"'] => (inner, 1),
                trimmed => (trimmed, 0),
            };
            let start = cell.end - text.trim_ascii_start().len() + quotes;
            *cell = start..start + inner.len();
        }
        if separator == b' ' {
            self.cells.retain(|cell| !cell.is_empty());
        }
        while self.cells.pop_if(|cell| cell.start == cell.end).is_some() {}
        Ok(())
    }

    fn unquote(&mut self) -> Option<()> {
        let build = || Box::new(ReaderBuilder::new().delimiter(self.separator).build());
        let parser = self.parser.get_or_insert_with(build);
        self.text.push(b'\n');
        let mut unquoted = vec![0; self.text.len()];
        self.ends.resize(self.text.len() + 1, 0);
        parser.reset();
        let (result, _, _, count) = parser.read_record(&self.text, &mut unquoted, &mut self.ends);
        self.text = unquoted;
        let mut start = 0;
        self.cells
            .extend(self.ends[..count].iter().map(|&end| std::mem::replace(&mut start, end)..end));
        (result == ReadRecordResult::Record).then_some(())
    }

    pub fn len(&self) -> usize {
        self.cells.len()
    }

    pub fn iter(&self) -> impl Iterator<Item = &[u8]> {
        self.cells.iter().map(|cell| &self.text[cell.clone()])
    }

    /// The first cell, which is empty if there is none.
    pub fn first(&self) -> &[u8] {
        self.iter().next().unwrap_or_default()
    }
}
