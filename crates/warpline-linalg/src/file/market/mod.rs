//! The Matrix Market text format: a banner, a size line, then one entry a line.

mod header;
mod read;
mod words;
mod write;

pub(super) use header::{has_banner, starts_with_banner};
pub(super) use read::Body;
pub(super) use write::{write_header, write_values};
