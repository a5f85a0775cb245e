//! NumPy's `.npy` format: a Python dictionary as the header, then the elements as in memory.

mod element;
mod header;
mod read;
mod write;

pub(super) use read::Body;
pub(super) use write::{write_header, write_values};

pub(super) const MAGIC: &[u8] = b"\x93NUMPY";

/// The elements moved between reports of progress: few enough to be converted within the cache.
const CHUNK: usize = 1 << 16;
