//! One safetensors file, laid out as the reference lays it out.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::path::Path;

use serde::ser::SerializeMap;
use serde::{Serialize, Serializer};
use warpline::Runtime;
use warpline_io::{Output, Staged};

use super::Named;
use super::sink::Sink;
use crate::error::TransferError;
use crate::format::{MAX_HEADER_BYTES, METADATA, PREFIX};
use crate::{Cause, Error, Result};

type Metadata = BTreeMap<String, String>;

/// Writes the whole file under a temporary name.
pub(super) fn stage(
    rt: &Runtime,
    path: &Path,
    tensors: &[Named<'_>],
    metadata: Option<&Metadata>,
) -> Result<Staged> {
    // With the widest types first, every tensor is aligned.
    let mut tensors = Vec::from_iter(tensors);
    tensors.sort_unstable_by_key(|tensor| (Reverse(tensor.dtype as u8), &tensor.name));
    let start =
        start_of_file(&Header { tensors: &tensors, metadata }).map_err(|why| why.in_file(path))?;
    let mut end = start.len() as u64;
    let placed = Vec::from_iter(tensors.iter().map(|tensor| {
        let next = end + tensor.data.bytes() as u64;
        (std::mem::replace(&mut end, next), tensor.data.clone())
    }));

    if warpline_io::is_stream(path) {
        return Err(Cause::NotAFile.in_file(path));
    }
    let draft = Output::replacing_link(path)?.begin()?;
    let file = draft.file().ok_or_else(|| Cause::NotAFile.in_file(path))?;
    let failed = |error: io::Error| Cause::from(error).in_file(path);
    let sink = Sink::new(file, end).map_err(failed)?;
    sink.write(0, &start).map_err(failed)?;
    let write = |offset, bytes: &[u8]| Ok(sink.write(offset, bytes).map_err(failed)?);
    rt.store(placed, write).map_err(|failure: TransferError| failure.in_file(path))?;
    drop(sink);
    Ok(draft.finish()?)
}

/// The header's length, and the header, padded so that the data is aligned.
fn start_of_file(header: &Header<'_>) -> Result<Vec<u8>, Cause> {
    let mut start = vec![0; PREFIX as usize];
    serde_json::to_writer(&mut start, header).map_err(io::Error::from)?;
    start.resize(start.len().next_multiple_of(8), b' ');
    let length = start.len() as u64 - PREFIX;
    if length > MAX_HEADER_BYTES {
        return Err(Cause::HeaderTooLong(length));
    }
    start[..PREFIX as usize].copy_from_slice(&length.to_le_bytes());
    Ok(start)
}

struct Header<'a> {
    tensors: &'a [&'a Named<'a>],
    metadata: Option<&'a Metadata>,
}

#[derive(Serialize)]
struct Fields<'a> {
    dtype: &'a str,
    shape: &'a [usize],
    data_offsets: [u64; 2],
}

impl Serialize for Header<'_> {
    fn serialize<S: Serializer>(&self, json: S) -> Result<S::Ok, S::Error> {
        let (mut map, mut end) = (json.serialize_map(None)?, 0);
        self.metadata.map(|metadata| map.serialize_entry(METADATA, metadata)).transpose()?;
        for Named { name, dtype, shape, data } in self.tensors {
            let data_offsets = [end, end + data.bytes() as u64];
            map.serialize_entry(name, &Fields { dtype: dtype.name(), shape, data_offsets })?;
            end = data_offsets[1];
        }
        map.end()
    }
}

impl From<warpline_io::Error> for Error {
    fn from(error: warpline_io::Error) -> Self {
        let kind = match error.cause {
            warpline_io::Cause::Io(cause) => return Cause::Io(cause).in_file(&error.path),
            warpline_io::Cause::NoFolder(_) => ErrorKind::NotFound,
            warpline_io::Cause::NotWritable { ref reason, .. } => reason.kind(),
            _ => ErrorKind::Other,
        };
        Cause::Io(io::Error::new(kind, error.cause)).in_file(&error.path)
    }
}
