//! Reads the header, letting `npyz` parse only what it parses safely.

use std::io::{self, Read};

use npyz::{NpyHeader, Order};

use super::MAGIC;
use super::element::Element;
use crate::Layout;
use crate::file::Cause;
use crate::file::source::fill;

/// A matrix's header takes about 128 bytes, but the length field can claim 4 GiB.
const MAX_HEADER_BYTES: usize = 1 << 20;
/// The limit on the header without its padding. The parser takes hundreds of bytes of memory for
/// each byte.
const MAX_UNPADDED_BYTES: usize = 1 << 10;

pub(in crate::file) struct Header {
    pub rows: usize,
    pub cols: usize,
    pub is_vector: bool,
    pub layout: Layout,
    pub element: Element,
    /// The bytes before the first element.
    pub len: u64,
    /// The bytes of all the elements.
    pub data_len: u64,
}

impl Header {
    pub fn read(stream: &mut impl Read) -> Result<Self, Cause> {
        let mut bytes = Vec::new();
        let width = match extend(&mut bytes, stream, MAGIC.len() + 2)? {
            [.., 1, _] => 2,
            [.., 2 | 3, _] => 4,
            _ => return Err(damaged("its version is not 1, 2 or 3")),
        };
        let mut text_len = [0; 4];
        text_len[..width].copy_from_slice(extend(&mut bytes, stream, width)?);
        let text_len = u32::from_le_bytes(text_len) as usize;
        if text_len > MAX_HEADER_BYTES {
            return Err(damaged("it claims to be longer than 1 MiB"));
        }
        let text = sanitize(extend(&mut bytes, stream, text_len)?)?;
        let len = bytes.len() as u64;
        // The same prefix, with the new text and its length.
        bytes.truncate(MAGIC.len() + 2);
        bytes.extend(&text.len().to_le_bytes()[..width]);
        bytes.extend(text);

        // The parser's own message may span several lines and speak of its grammar, or quote the file.
        let parsed = NpyHeader::from_reader(bytes.as_slice()).map_err(|error| {
            if error.to_string().contains(char::is_control) {
                not_a_dictionary()
            } else {
                Cause::NpyHeader(error)
            }
        })?;
        let element = Element::of(&parsed.dtype())?;
        let (rows, cols) = match *parsed.shape() {
            [] => (1, 1),
            [rows] => (rows, 1),
            [rows, cols] => (rows, cols),
            ref shape => return Err(Cause::Dimensions(shape.len())),
        };
        let is_vector = parsed.shape().len() == 1;
        Ok(Self {
            rows: rows.try_into().map_err(|_| impossible_shape())?,
            cols: cols.try_into().map_err(|_| impossible_shape())?,
            is_vector,
            layout: match parsed.order() {
                Order::C if !is_vector => Layout::RowMajor,
                _ => Layout::ColumnMajor,
            },
            element,
            len,
            data_len: parsed.len().checked_mul(element.size as u64).ok_or_else(impossible_shape)?,
        })
    }
}

/// Appends the next `count` bytes of `stream`, and returns them.
fn extend<'a>(
    bytes: &'a mut Vec<u8>,
    stream: &mut impl Read,
    count: usize,
) -> Result<&'a mut [u8], Cause> {
    let start = bytes.len();
    bytes.resize(start + count, 0);
    if fill(stream, &mut bytes[start..])? < count {
        return Err(damaged("the file is cut off inside it"));
    }
    Ok(&mut bytes[start..])
}

/// Refuses text that `npyz` mishandles: it takes time exponential in the depth of brackets,
/// and multiplies the shape without checking for overflow. What passes is a flat dictionary of
/// plain strings, booleans and decimal numbers.
///
/// Returns it without padding, and without what NumPy accepts and `npyz` does not: line breaks,
/// Python 2's `L` suffix, and `=` for this machine's byte order.
fn sanitize(text: &mut [u8]) -> Result<Vec<u8>, Cause> {
    let (mut depth, mut product, mut at, mut kept) = (0u8, 1u64, 0, Vec::new());
    while let Some(&byte) = text.get(at) {
        let rest = &mut text[at..];
        if byte.is_ascii_whitespace() {
            // One space keeps two numbers apart.
            kept.extend(kept.last().is_some_and(u8::is_ascii_digit).then_some(b' '));
            at += 1;
            continue;
        }
        if let [b'\'' | b'"', order @ b'=', ..] = rest {
            *order = if cfg!(target_endian = "big") { b'>' } else { b'<' };
        }
        let len = match byte {
            b'\'' | b'"' => match rest[1..].iter().position(|&b| b == byte || b == b'\\') {
                Some(len) if rest[1 + len] == byte => len + 2,
                _ => return Err(not_a_dictionary()),
            },
            b'0'..=b'9' => {
                let len = rest.iter().take_while(|b| b.is_ascii_digit()).count();
                product = String::from_utf8_lossy(&rest[..len])
                    .parse()
                    .ok()
                    .and_then(|side: u64| product.checked_mul(side.max(1)))
                    .ok_or_else(impossible_shape)?;
                if let Some(suffix @ b'L') = rest.get_mut(len) {
                    *suffix = b' ';
                }
                len
            }
            b'[' if rest[1..].trim_ascii_start().starts_with(b"(") => {
                return Err(Cause::Structured);
            }
            b'{' | b'(' | b'[' if depth < 2 => {
                depth += 1;
                1
            }
            b'}' | b')' | b']' if depth > 0 => {
                depth -= 1;
                1
            }
            b',' | b':' => 1,
            _ if rest.starts_with(b"True") => 4,
            _ if rest.starts_with(b"False") => 5,
            _ => return Err(not_a_dictionary()),
        };
        kept.extend_from_slice(&rest[..len]);
        if kept.len() > MAX_UNPADDED_BYTES {
            return Err(damaged("it holds more than 1 KiB besides its padding"));
        }
        at += len;
    }
    Ok(kept)
}

fn not_a_dictionary() -> Cause {
    damaged("it is not a dictionary of descr, fortran_order and shape")
}

fn impossible_shape() -> Cause {
    damaged("its shape is larger than any file or memory")
}

fn damaged(how: &'static str) -> Cause {
    Cause::NpyHeader(io::Error::new(io::ErrorKind::InvalidData, how))
}
