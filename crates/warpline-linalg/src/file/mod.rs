//! Matrices in NumPy's `.npy` files, Matrix Market's `.mtx` files, and delimited text such as CSV.
//!
//! [`read`] and [`write()`] do the whole job in one call. [`Reader`] gives the shape before the
//! values; [`Writer`] checks a path before there is anything to write. Both report progress.
//! `docs/linear-algebra/matrix-files.md` lists what each format may hold.
//!
//! ```
//! use warpline_linalg::{DenseRef, Layout, file};
//!
//! # let folder = tempfile::tempdir()?;
//! let path = folder.path().join("a.mtx");
//! file::write(&path, DenseRef::new(&[0.1, 0.2, 0.3, 0.4], 2, 2, Layout::RowMajor)?)?;
//! assert_eq!(file::read::<f64>(&path)?[(1, 0)], 0.3);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod conversion;
mod destination;
mod distributed;
mod error;
mod lines;
mod market;
mod npy;
mod number;
mod reader;
mod rewind;
mod source;
mod text;
mod values;
mod writer;

use std::path::Path;

pub use distributed::{DealtError, stage_dealt};
pub use error::{Cause, Error};
pub use reader::Reader;
pub use writer::{Staged, Writer};

use crate::{Dense, DenseRef, Scalar};

/// The values of a text file between reports of progress.
const REPORT_EVERY: u64 = 1 << 16;

/// Reads a matrix in any format, whatever the file's name.
pub fn read<T: Scalar>(path: impl AsRef<Path>) -> Result<Dense<T>, Error> {
    Reader::open(path)?.read(|_, _| {})
}

/// Writes a matrix in the format that the extension names. The file appears whole or not at all.
pub fn write<T: Scalar>(path: impl AsRef<Path>, matrix: DenseRef<'_, T>) -> Result<(), Error> {
    Writer::create(path)?.stage(matrix, |_, _| {})?.commit()
}
