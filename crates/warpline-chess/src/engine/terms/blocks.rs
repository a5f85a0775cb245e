//! Splitting a stream into blocks that can be parsed independently.

use std::io::{self, Read};

use super::{MAX_RECORD_BYTES, words};
use crate::read::whole_lines;

pub struct Blocks<R> {
    stream: R,
    /// What was read beyond the last block.
    rest: Vec<u8>,
    has_ended: bool,
}

pub enum Block {
    Text(Vec<u8>),
    /// No line or record ends within the limit.
    TooLong,
    End,
}

impl<R: Read> Blocks<R> {
    pub fn new(stream: R) -> Self {
        Self { stream, rest: Vec::new(), has_ended: false }
    }

    /// The whole lines that have come, as soon as there are any.
    pub fn lines(&mut self) -> io::Result<Block> {
        const PIPE: usize = 64 << 10;
        self.next(whole_lines, |stream, bytes| {
            let mut buffer = [0; PIPE];
            let len = loop {
                match stream.read(&mut buffer) {
                    Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                    result => break result?,
                }
            };
            bytes.extend_from_slice(&buffer[..len]);
            Ok(len)
        })
    }

    /// Whole records, enough for a task.
    pub fn records(&mut self) -> io::Result<Block> {
        const TASK: usize = 1 << 20;
        self.next(whole_records, |stream, bytes| {
            bytes.reserve(TASK);
            stream.take(TASK as u64).read_to_end(bytes)
        })
    }

    fn next(
        &mut self,
        whole: fn(&[u8]) -> usize,
        mut read: impl FnMut(&mut R, &mut Vec<u8>) -> io::Result<usize>,
    ) -> io::Result<Block> {
        let mut bytes = std::mem::take(&mut self.rest);
        while !self.has_ended {
            self.has_ended = read(&mut self.stream, &mut bytes)? == 0;
            match whole(&bytes) {
                0 if bytes.len() > MAX_RECORD_BYTES => return Ok(Block::TooLong),
                0 => {}
                len => {
                    self.rest = bytes.split_off(len);
                    break;
                }
            }
        }
        Ok(if bytes.is_empty() { Block::End } else { Block::Text(bytes) })
    }
}

/// The length up to and with the last line of `end` that is sure to be whole.
fn whole_records(text: &[u8]) -> usize {
    let mut len = whole_lines(text);
    while len > 0 {
        let line_end = len - if text[..len].ends_with(b"\r\n") { 2 } else { 1 };
        let start = memchr::memrchr2(b'\n', b'\r', &text[..line_end]).map_or(0, |end| end + 1);
        if words::content(&text[start..line_end]) == b"end" {
            break;
        }
        len = start;
    }
    len
}
