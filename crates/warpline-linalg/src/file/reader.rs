//! Recognises a file's format and reads it in two steps: the shape, then the values.

use std::fmt;
use std::path::{Path, PathBuf};

use warpline::Runtime;

use super::conversion::{Precision, Target, Underflows};
use super::destination::Destination;
use super::error::{Cause, Error, PathlessError};
use super::rewind::Rewind;
use super::source::{Progress, Source};
use super::{DealtError, market, npy, text};
use crate::dealt::{self, Deal};
use crate::{Dense, Layout, Matrix, Scalar, Tiling};

/// Files that users mistake for a matrix file: the offset of a signature, and what it marks.
const CONTAINERS: [(usize, &[u8], &str); 9] = [
    (0, b"PK\x03\x04", "a .npz, .xlsx or zip archive"),
    (0, b"PK\x05\x06", "a .npz, .xlsx or zip archive"),
    (257, b"ustar\0", "a tar archive"),
    (257, b"ustar  \0", "a tar archive"),
    (0, b"\xd0\xcf\x11\xe0", "an .xls workbook"),
    (0, b"BZh", "a bzip2 file"),
    (0, b"\xfd7zXZ", "an xz file"),
    (0, b"\x89HDF", "an HDF5 file"),
    (0, b"MATLAB ", "a MATLAB file"),
];

/// A matrix file whose shape is known.
///
/// ```
/// use warpline_linalg::file::Reader;
///
/// # let folder = tempfile::tempdir()?;
/// let path = folder.path().join("a.mtx");
/// std::fs::write(&path, "%%MatrixMarket matrix coordinate real symmetric\n3 3 1\n2 1 0.5\n")?;
///
/// let reader = Reader::open(&path)?;
/// assert_eq!((reader.rows(), reader.cols()), (3, 3));
/// let a = reader.read::<f32>(|done, total| println!("{done} of {total:?} bytes"))?;
/// assert_eq!(a[(0, 1)], 0.5);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Reader {
    path: PathBuf,
    position: Progress,
    body: Body,
    is_vector: bool,
}

enum Body {
    Npy(npy::Body),
    Market(market::Body),
    Text(text::Body),
}

impl Reader {
    /// Reads the header, taking the format from the contents. `path` may name a pipe.
    ///
    /// Delimited text has no header that gives its shape, so all of it is checked here. From a pipe, it
    /// is kept in memory until it is read. An uncompressed regular file that is too short for its
    /// header is refused here.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, Error> {
        let path = path.as_ref();
        Self::recognise(path).map_err(|error| error.in_file(path))
    }

    fn recognise(path: &Path) -> Result<Self, PathlessError> {
        let Source { input, len, position, file } = Source::open(path)?;
        let body = if input.start().is_empty() {
            return Err(Cause::Empty.into());
        } else if input.start().starts_with(npy::MAGIC) {
            Body::Npy(npy::Body::open(Box::new(input), len, len.and(file))?)
        } else if let Some(name) = container(input.start()) {
            return Err(Cause::Container(name).into());
        } else {
            let mut text = Rewind::new(input, file, &position)?;
            if market::has_banner(&mut text, text::MAX_LINE_BYTES)? {
                Body::Market(market::Body::open(text.last_pass()?, len)?)
            } else {
                Body::Text(text::Body::open(text)?)
            }
        };
        let is_vector = match &body {
            Body::Npy(body) => body.header.is_vector,
            Body::Market(_) => false,
            Body::Text(body) => body.shape().1 == 1,
        };
        Ok(Self { path: path.to_owned(), position, body, is_vector })
    }

    /// Says how many rows the caller needs. In delimited text, that decides whether a first row of
    /// `0,1,2` holds values or the column numbers that pandas writes. While that is undecided, the row
    /// counts in [`rows`](Self::rows) and reading is an error.
    ///
    /// This has no effect on other files, nor if neither reading has that many rows.
    ///
    /// ```
    /// use warpline_linalg::file::Reader;
    ///
    /// # let folder = tempfile::tempdir()?;
    /// let path = folder.path().join("b.csv");
    /// std::fs::write(&path, "0\n1.5\n2.5\n")?;
    /// let b = Reader::open(&path)?.expect_rows(2).read::<f64>(|_, _| {})?;
    /// assert_eq!(b.as_slice(), [1.5, 2.5]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[must_use]
    pub fn expect_rows(mut self, rows: usize) -> Self {
        if let Body::Text(body) = &mut self.body {
            body.expect_rows(rows);
        }
        self
    }

    /// Takes a file of one row for a [vector](Self::is_vector), which is read as a column. This has no
    /// effect on other shapes.
    #[must_use]
    pub fn row_as_vector(mut self) -> Self {
        if self.rows() == 1 {
            self.is_vector = true;
            match &mut self.body {
                Body::Npy(body) => body.transpose_row(),
                Body::Market(body) => body.transpose_row(),
                Body::Text(body) => body.transpose_row(),
            }
        }
        self
    }

    /// The number of rows.
    pub fn rows(&self) -> usize {
        match &self.body {
            Body::Npy(body) => body.header.rows,
            Body::Market(body) => body.shape().0,
            Body::Text(body) => body.shape().0,
        }
    }

    /// The number of columns: 1 for a vector.
    pub fn cols(&self) -> usize {
        match &self.body {
            Body::Npy(body) => body.header.cols,
            Body::Market(body) => body.shape().1,
            Body::Text(body) => body.shape().1,
        }
    }

    /// Whether the file is a one-dimensional `.npy` array, one column of delimited text, or
    /// [a row](Self::row_as_vector).
    pub fn is_vector(&self) -> bool {
        self.is_vector
    }

    /// Whether the stored type is one of integers or booleans. In delimited text, every value is then
    /// written without a decimal mark or an exponent.
    pub fn holds_integers(&self) -> bool {
        match &self.body {
            Body::Npy(body) => body.header.element.is_integer(),
            Body::Market(body) => body.holds_integers(),
            Body::Text(body) => body.holds_integers(),
        }
    }

    /// Whether the values are stored as complex numbers, which only a complex type can read.
    pub fn is_complex(&self) -> bool {
        match &self.body {
            Body::Npy(body) => body.header.element.is_complex,
            Body::Market(body) => body.is_complex(),
            Body::Text(body) => body.is_complex(),
        }
    }

    /// The machine epsilon of the stored type: that of `f64` for text and integers.
    pub fn epsilon(&self) -> f64 {
        match &self.body {
            Body::Npy(body) => body.header.element.epsilon(),
            Body::Market(_) | Body::Text(_) => f64::EPSILON,
        }
    }

    /// Reads the values in the file's own layout, which is column-major for Matrix Market and for a
    /// vector, and row-major for other delimited text.
    ///
    /// A matrix too large for memory is refused before any are read. So, afterwards, is one with a
    /// row or column that is too small for `T` as a whole, or with an integer that `f64` would round.
    ///
    /// `progress` gets the bytes of the file read so far and, unless it is a pipe, its length.
    pub fn read<T: Scalar>(
        self,
        mut progress: impl FnMut(u64, Option<u64>),
    ) -> Result<Dense<T>, Error> {
        self.check_type(T::IS_COMPLEX).map_err(|error| error.in_file(&self.path))?;
        let (rows, cols, layout) = (self.rows(), self.cols(), self.layout());
        let mut report = || progress(self.position.done(), self.position.total);
        let matrix = match self.body {
            Body::Npy(body) => body.read(&mut report),
            Body::Market(body) => filled(rows, cols, layout, |to| body.read_into(to, &mut report)),
            Body::Text(body) => filled(rows, cols, layout, |to| body.read_into(to, &mut report)),
        };
        let matrix = matrix.and_then(|(matrix, underflows)| {
            if !underflows.is_empty() {
                underflows.check(
                    &matrix.view().t().column_max_abs(),
                    &matrix.view().column_max_abs(),
                    Target::of::<T>(),
                )?;
            }
            Ok(matrix)
        });
        matrix.inspect(|_| report()).map_err(|error| error.in_file(&self.path))
    }

    /// Reads a [distributed](crate::dealt) matrix, in the file's own layout. Every rank has opened
    /// the file.
    ///
    /// Of an uncompressed `.npy` file, a rank reads its own tiles and nothing else. It passes over the
    /// whole of any other, and keeps its own. A fault that one rank finds ends the others too.
    pub fn read_dealt<T: Scalar>(
        self,
        rt: &Runtime,
        tiling: Tiling,
        deal: Deal,
    ) -> Result<Matrix<'static, T>, DealtError> {
        let fail = |error: PathlessError| {
            let error = error.in_file(&self.path);
            rt.abort(&error);
            error
        };
        self.check_type(T::IS_COMPLEX).map_err(fail)?;
        let layout = self.layout();
        let can_underflow =
            Precision::of::<T>() == Precision::Single || !matches!(self.body, Body::Npy(_));
        let matrix = dealt::zeros(rt, (self.rows(), self.cols()), layout, tiling, deal)?;
        let outcome = matrix.update_local(|local| match self.body {
            Body::Npy(body) => body.read_local(local, matrix.layout()),
            Body::Market(body) => body.read_into(local, &mut || ()),
            Body::Text(body) => body.read_into(local, &mut || ()),
        })?;
        let underflows = outcome.map_err(fail)?;
        if can_underflow
            && rt
                .all_gather(u8::from(underflows.is_empty()))
                .map_err(crate::Error::from)?
                .contains(&0)
        {
            let (rows, cols) =
                (dealt::column_max_abs(&matrix.t())?, dealt::column_max_abs(&matrix)?);
            underflows
                .check(&rows, &cols, Target::of::<T>())
                .map_err(|cause| fail(cause.into()))?;
        }
        Ok(matrix)
    }

    fn layout(&self) -> Layout {
        match &self.body {
            Body::Npy(body) => body.header.layout,
            Body::Text(_) if !self.is_vector => Layout::RowMajor,
            Body::Market(_) | Body::Text(_) => Layout::ColumnMajor,
        }
    }

    fn check_type(&self, is_complex: bool) -> Result<(), PathlessError> {
        if self.is_complex() && !is_complex { Err(Cause::Complex.into()) } else { Ok(()) }
    }
}

fn filled<T: Scalar>(
    rows: usize,
    cols: usize,
    layout: Layout,
    fill: impl FnOnce(&mut dyn Destination) -> Result<Underflows, PathlessError>,
) -> Result<(Dense<T>, Underflows), PathlessError> {
    let mut matrix = Dense::zeros(rows, cols, layout)?;
    fill(&mut matrix).map(|underflows| (matrix, underflows))
}

impl fmt::Debug for Reader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Reader")
            .field("path", &self.path)
            .field("rows", &self.rows())
            .field("cols", &self.cols())
            .finish_non_exhaustive()
    }
}

fn container(start: &[u8]) -> Option<&'static str> {
    // A comment may spell a signature by chance.
    if start.starts_with(b"%") || start.starts_with(b"#") {
        return None;
    }
    CONTAINERS.iter().find_map(|&(offset, signature, name)| {
        start.get(offset..)?.starts_with(signature).then_some(name)
    })
}
