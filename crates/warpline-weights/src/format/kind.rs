//! Recognising a file's format from its first bytes.

use std::path::Path;

use warpline_io::Input;

use crate::Cause;
use crate::source::Source;

/// The bytes that give the header's length.
pub const PREFIX: u64 = 8;
pub const MAX_HEADER_BYTES: u64 = 100_000_000;

const LFS_POINTER: &[u8] = b"version https://git-lfs";
const PICKLE: &str = "a Python pickle, such as an old PyTorch checkpoint";
const OTHER_FORMATS: [(&[u8], &str); 11] = [
    (b"PK\x03\x04", "a zip archive, such as a PyTorch checkpoint"),
    (b"\x80\x02", PICKLE),
    (b"\x80\x03", PICKLE),
    (b"\x80\x04", PICKLE),
    (b"\x80\x05", PICKLE),
    (b"GGUF", "a GGUF file"),
    (b"\x93NUMPY", "a NumPy array"),
    (b"\x89HDF", "an HDF5 file"),
    (b"\x1f\x8b\x08", "compressed with gzip"),
    (b"<!doctype", "a web page"),
    (b"<html", "a web page"),
];

fn start(source: &Source) -> Result<Vec<u8>, Cause> {
    let start = source.to_vec(0, source.len().min(32))?;
    match &start[..] {
        [] => Err(Cause::Empty),
        start if start.starts_with(LFS_POINTER) => Err(Cause::LfsPointer),
        _ => Ok(start),
    }
}

/// The header's length may start with another format's signature, but its upper four bytes are
/// zero.
fn is_safetensors(start: &[u8]) -> bool {
    matches!(start, [_, _, _, _, 0, 0, 0, 0, b'{' | b' ' | b'\t' | b'\r' | b'\n', ..])
}

/// Whether the file is an index. The contents decide, and the extension if they are damaged.
pub fn is_index(path: &Path, source: &Source) -> Result<bool, Cause> {
    let start = start(source)?;
    let is_named = |as_| path.extension().is_some_and(|ending| ending.eq_ignore_ascii_case(as_));
    let is_object = Input::new(&start[..])?.decode()?.start().trim_ascii_start().starts_with(b"{");
    Ok(!is_safetensors(&start) && (is_named("json") || is_object && !is_named("safetensors")))
}

/// The length of the header, which the file holds in full.
pub fn header_length(source: &Source) -> Result<u64, Cause> {
    let (start, found) = (start(source)?, source.len());
    let is_marked =
        |mark: &[u8]| start.get(..mark.len()).is_some_and(|s| s.eq_ignore_ascii_case(mark));
    let other = OTHER_FORMATS.iter().find(|(mark, _)| is_marked(mark));
    if let Some((_, format)) = other.filter(|_| !is_safetensors(&start)) {
        return Err(Cause::OtherFormat(format));
    }
    match start.first_chunk().copied().map(u64::from_le_bytes) {
        None => Err(Cause::HeaderCutOff { expected: PREFIX, found }),
        Some(length) if length > MAX_HEADER_BYTES => Err(Cause::HeaderLength(length)),
        Some(length) if PREFIX + length > found => {
            Err(Cause::HeaderCutOff { expected: PREFIX + length, found })
        }
        Some(length) => Ok(length),
    }
}
