//! Writes a matrix to an [`Output`], in the format that its name asks for.

use std::io;
use std::path::Path;

use warpline_io::{Kind, Output};

use super::conversion::Precision;
use super::error::{Cause, Error, PathlessError};
use super::values::Values;
use super::{market, npy, text};
use crate::{DenseRef, Layout, Scalar};

/// A path that a matrix can be written to.
///
/// Create it before a long computation, so that a mistyped path costs nothing.
///
/// ```
/// use warpline_linalg::file::{Reader, Writer};
/// use warpline_linalg::{DenseRef, Layout};
///
/// # let folder = tempfile::tempdir()?;
/// let path = folder.path().join("x.npy");
/// let writer = Writer::create(&path)?.as_vector(true);
///
/// let x = DenseRef::new(&[1.0, 2.0, 3.0], 3, 1, Layout::ColumnMajor)?;
/// writer.stage(x, |_, _| {})?.commit()?;
/// assert!(Reader::open(&path)?.is_vector());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug)]
pub struct Writer {
    output: Output,
    pub(super) format: Format,
    vector: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Format {
    Npy,
    Market,
    /// With this separator.
    Text(u8),
}

impl Format {
    /// The order in the file of the values of a matrix with this layout.
    pub fn order(self, layout: Layout) -> Layout {
        match self {
            Self::Npy => layout,
            Self::Market => Layout::ColumnMajor,
            Self::Text(_) => Layout::RowMajor,
        }
    }
}

impl Writer {
    /// A matrix file in any format. Delimited text counts only if it has nothing but numbers and
    /// comments: with a header it may be a table of anything.
    pub const KIND: Kind = Kind::new("a matrix file", |start| {
        start.starts_with(npy::MAGIC)
            || market::starts_with_banner(start)
            || text::is_only_numbers(start)
    });

    /// Checks that `path` ends in `.npy`, `.mtx`, `.csv`, `.tsv` or `.txt` and can be written.
    /// Changes nothing on disk.
    ///
    /// A [stream](warpline_io::is_stream) with any other name gets Matrix Market.
    pub fn create(path: impl AsRef<Path>) -> Result<Self, Error> {
        let path = path.as_ref();
        let output = Output::new(path)?;
        let format = match path.extension() {
            Some(name) if name.eq_ignore_ascii_case("npy") => Format::Npy,
            Some(name) if name.eq_ignore_ascii_case("mtx") => Format::Market,
            Some(name) if name.eq_ignore_ascii_case("csv") => Format::Text(b','),
            Some(name) if name.eq_ignore_ascii_case("tsv") => Format::Text(b'\t'),
            Some(name) if name.eq_ignore_ascii_case("txt") => Format::Text(b' '),
            _ if warpline_io::is_stream(path) => Format::Market,
            _ => return Err(PathlessError::from(Cause::UnknownExtension).in_file(path)),
        };
        Ok(Self { output, format, vector: false })
    }

    /// The path as the caller gave it.
    pub fn path(&self) -> &Path {
        self.output.path()
    }

    /// Whether to write a single column as a one-dimensional `.npy` array. This has no effect on
    /// other shapes or formats.
    #[must_use]
    pub fn as_vector(self, vector: bool) -> Self {
        Self { vector, ..self }
    }

    /// Writes `matrix` to a temporary file beside the target and flushes it to disk.
    ///
    /// `progress` gets the number of values written so far and their total.
    pub fn stage<T: Scalar>(
        self,
        matrix: DenseRef<'_, T>,
        mut progress: impl FnMut(u64, Option<u64>),
    ) -> Result<Staged, Error> {
        let total = (matrix.rows * matrix.cols) as u64;
        let mut draft = self.begin::<T>((matrix.rows, matrix.cols), matrix.layout)?;
        draft.append(matrix, &mut |done| progress(done, Some(total)))?;
        draft.finish().inspect(|_| progress(total, Some(total)))
    }

    pub(super) fn begin<T: Scalar>(
        self,
        shape: (usize, usize),
        layout: Layout,
    ) -> Result<Draft, Error> {
        if matches!(self.format, Format::Text(_)) && shape.0.min(shape.1) == 0 {
            return Err(PathlessError::from(Cause::NoValues).in_file(self.path()));
        }
        let mut out = self.output.begin()?;
        let written = match self.format {
            Format::Npy => npy::write_header::<T>(&mut out, shape, layout, self.vector),
            Format::Market => market::write_header(&mut out, shape, T::IS_COMPLEX),
            Format::Text(_) => Ok(()),
        };
        written.map_err(|error| self.failure(error))?;
        Ok(Draft { writer: self, out })
    }

    fn failure(&self, error: io::Error) -> Error {
        PathlessError::from(error).in_file(self.path())
    }
}

/// A temporary file that has its header.
pub(super) struct Draft {
    writer: Writer,
    out: warpline_io::Draft,
}

impl Draft {
    /// Takes the next rows or columns, as the format [orders](Format::order) them.
    pub fn append<T: Scalar>(
        &mut self,
        panel: DenseRef<'_, T>,
        report: &mut dyn FnMut(u64),
    ) -> Result<(), Error> {
        let values = Values {
            rows: panel.rows,
            cols: panel.cols,
            precision: Precision::of::<T>(),
            is_complex: T::IS_COMPLEX,
            at: &|row, col| panel[(row, col)].to_c64(),
        };
        let written = match self.writer.format {
            Format::Npy => npy::write_values(&mut self.out, panel, report),
            Format::Market => market::write_values(&mut self.out, &values, report),
            Format::Text(separator) => {
                text::write_values(&mut self.out, &values, separator, report)
            }
        };
        written.map_err(|error| self.writer.failure(error))
    }

    pub fn finish(self) -> Result<Staged, Error> {
        Ok(Staged(self.out.finish()?))
    }
}

/// A complete file under a temporary name. Dropping it removes the file.
///
/// ```
/// use warpline_linalg::file::Writer;
/// use warpline_linalg::{DenseRef, Layout};
///
/// # let folder = tempfile::tempdir()?;
/// let path = folder.path().join("a.npy");
/// let a = DenseRef::new(&[1.0], 1, 1, Layout::RowMajor)?;
/// let staged = Writer::create(&path)?.stage(a, |_, _| {})?;
/// assert!(!path.exists());
/// staged.commit()?;
/// assert!(path.exists());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug)]
#[must_use = "the file is removed unless it is committed"]
pub struct Staged(warpline_io::Staged);

impl Staged {
    /// Gives the file its name, replacing any file that had it.
    pub fn commit(self) -> Result<(), Error> {
        Ok(self.0.commit().map(drop)?)
    }
}
