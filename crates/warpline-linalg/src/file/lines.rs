//! Splits text into numbered lines.
//!
//! Bytes that are not UTF-8 are no error, so a comment may be in any encoding that extends ASCII.

use std::io::{self, BufRead, BufReader, Read};

use super::error::{Cause, PathlessError};

/// Ends a text file from DOS.
pub(super) const CTRL_Z: u8 = 0x1a;

/// The most blank lines and comments in a row, and their bytes, so that an endless stream of them ends.
const MAX_SKIPPED_LINES: usize = 1_000_000;
const MAX_SKIPPED_BYTES: usize = 16 << 20;

/// What a format says about its lines.
#[derive(Clone, Copy)]
pub(super) struct LineRules {
    /// Keeps a file without line breaks from filling memory.
    pub max_bytes: usize,
    /// Tells a line with data from one that is blank or a comment.
    pub is_data: fn(&[u8]) -> bool,
}

pub(super) struct Lines<'a> {
    stream: BufReader<Box<dyn Read + Send + 'a>>,
    rules: LineRules,
    line: Vec<u8>,
    number: u64,
    /// The last line ended in CR, so an LF that comes next belongs to it.
    after_cr: bool,
    /// The lines since the last that had data, and their bytes.
    skipped_lines: usize,
    skipped_bytes: usize,
}

impl<'a> Lines<'a> {
    pub fn new(stream: Box<dyn Read + Send + 'a>, rules: LineRules) -> Self {
        Self {
            stream: BufReader::with_capacity(1 << 16, stream),
            rules,
            line: Vec::new(),
            number: 0,
            after_cr: false,
            skipped_lines: 0,
            skipped_bytes: 0,
        }
    }

    /// The current line, without its ending.
    pub fn text(&self) -> &[u8] {
        &self.line
    }

    /// The number of the current line, from 1.
    pub fn number(&self) -> u64 {
        self.number
    }

    /// Whether the current line is neither blank nor a comment.
    pub fn has_data(&self) -> bool {
        self.skipped_lines == 0
    }

    /// An error at the current line or, at the end of the file, at the last.
    pub fn error_at_line(&self, cause: Cause) -> PathlessError {
        cause.on_line(self.number)
    }

    /// Moves to the next line that is neither blank nor a comment. False at the end of the file.
    pub fn advance_to_data(&mut self) -> Result<bool, PathlessError> {
        while self.advance()? {
            if self.has_data() {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Moves to the next line, which may end in LF, CR LF, CR or nothing. False if there is none.
    pub fn advance(&mut self) -> Result<bool, PathlessError> {
        self.line.clear();
        loop {
            let buffer = match self.stream.fill_buf() {
                Ok(buffer) => buffer,
                Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
                Err(error) => return Err(error.into()),
            };
            match buffer.first() {
                None if self.line.is_empty() => return Ok(false),
                None => break,
                Some(&first) => {
                    if std::mem::take(&mut self.after_cr) && first == b'\n' {
                        self.stream.consume(1);
                        continue;
                    }
                }
            }
            let end = buffer.iter().position(|byte| matches!(byte, b'\n' | b'\r'));
            let len = end.unwrap_or(buffer.len());
            if self.line.len() + len > self.rules.max_bytes {
                return Err(Cause::LongLine(self.rules.max_bytes).on_line(self.number + 1));
            }
            self.line.extend_from_slice(&buffer[..len]);
            self.after_cr = buffer.get(len) == Some(&b'\r');
            self.stream.consume(len + usize::from(end.is_some()));
            if end.is_some() {
                break;
            }
        }
        let len = self.line.len();
        if !self.line.is_ascii() {
            self.line = normalize(&self.line);
        }
        self.number += 1;
        (self.skipped_lines, self.skipped_bytes) = if (self.rules.is_data)(&self.line) {
            (0, 0)
        } else {
            (self.skipped_lines + 1, self.skipped_bytes + len)
        };
        if self.skipped_lines > MAX_SKIPPED_LINES || self.skipped_bytes > MAX_SKIPPED_BYTES {
            return Err(self.error_at_line(Cause::NoData));
        }
        Ok(true)
    }
}

/// Drops a byte-order mark, and respells the no-break spaces and minus signs of pasted text.
fn normalize(line: &[u8]) -> Vec<u8> {
    String::from_utf8_lossy(line)
        .trim_start_matches('\u{feff}')
        .replace(char::is_whitespace, " ")
        .replace('\u{2212}', "-")
        .into_bytes()
}
