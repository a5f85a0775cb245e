//! Turns UTF-16, which PowerShell and Notepad write, into UTF-8.

use std::io::{self, Cursor, Read};

use crate::file::source::{Stream, fill};

/// Wraps `stream` in a decoder if its first bytes, `start`, are UTF-16. Without a byte-order
/// mark, the zero half of the first character gives it away.
pub(super) fn decode_if_needed(start: &[u8], stream: Stream) -> Stream {
    let unit = match start {
        [0xff, 0xfe, ..] | [1..=0x7f, 0, ..] => u16::from_le_bytes,
        [0xfe, 0xff, ..] | [0, 1..=0x7f, ..] => u16::from_be_bytes,
        _ => return stream,
    };
    Box::new(Utf16 { stream, unit, decoded: Cursor::default() })
}

struct Utf16 {
    stream: Stream,
    unit: fn([u8; 2]) -> u16,
    decoded: Cursor<String>,
}

impl Read for Utf16 {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.decoded.position() == self.decoded.get_ref().len() as u64 {
            let mut raw = [0; 1 << 13];
            let len = fill(&mut self.stream, &mut raw)?;
            let (units, odd) = raw[..len].as_chunks();
            // Surrogates are not joined: outside comments they are an error either way.
            let text = units
                .iter()
                .map(|&bytes| char::from_u32((self.unit)(bytes).into()))
                .chain(odd.iter().map(|_| None))
                .map(|decoded| decoded.unwrap_or(char::REPLACEMENT_CHARACTER));
            self.decoded = Cursor::new(text.collect());
        }
        self.decoded.read(buffer)
    }
}
