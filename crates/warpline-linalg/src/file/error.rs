//! What can be wrong with a matrix file.

use std::io;
use std::path::{Path, PathBuf};

use warpline_io::{Damage, escaped};

use super::conversion::Target;
use crate::TooLarge;

/// A file could not be read or written. The message gives the path, the line and the cause.
///
/// ```
/// use warpline_linalg::file;
///
/// # let folder = tempfile::tempdir()?;
/// let path = folder.path().join("a.mtx");
/// std::fs::write(&path, "%%MatrixMarket matrix array real general\n1 1\nten\n")?;
/// let error = file::read::<f64>(&path).unwrap_err();
/// assert_eq!(error.line(), Some(3));
/// assert!(error.to_string().ends_with(r#"a.mtx, line 3: expected a number, found "ten""#));
/// # Ok::<(), std::io::Error>(())
/// ```
#[derive(Debug, thiserror::Error)]
#[error("{}{}: {cause}", escaped(path), line.map(|n| format!(", line {n}")).unwrap_or_default())]
pub struct Error {
    path: PathBuf,
    line: Option<u64>,
    cause: Cause,
}

impl Error {
    /// The path as the caller gave it.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The line of a text file, from 1.
    pub fn line(&self) -> Option<u64> {
        self.line
    }

    /// What is wrong.
    pub fn cause(&self) -> &Cause {
        &self.cause
    }
}

/// Why a file could not be read or written. Rows and columns count from 1.
///
/// ```
/// use warpline_linalg::file::{Cause, Writer};
///
/// let error = Writer::create("x.xlsx").unwrap_err();
/// assert!(matches!(error.cause(), Cause::UnknownExtension));
/// ```
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Cause {
    /// The system reported an error.
    #[error(transparent)]
    Io(io::Error),
    /// The matrix does not fit in memory.
    #[error(transparent)]
    TooLarge(#[from] TooLarge),
    /// The path names a folder or, for writing, a block device or a socket.
    #[error("this is a folder or a special file, where a regular file is needed")]
    NotAFile,
    /// The file holds nothing.
    #[error("the file is empty")]
    Empty,
    /// The file starts like none of the formats.
    #[error(
        "not a matrix file: expected .npy, Matrix Market, or rows of numbers as text (in UTF-16, \
         after a byte-order mark)"
    )]
    UnknownFormat,
    /// The file is a container of the kind named.
    #[error("this is {0}; take the matrix out of it as a .npy, .mtx or .csv file")]
    Container(&'static str),
    /// The file was read twice, and differed.
    #[error("the file changed while it was being read")]
    Changed,
    /// The compression is damaged.
    #[error("the gzip data is damaged or cut off: {0}")]
    Gzip(io::Error),
    /// The matrix is complex, and the type asked for is real.
    #[error("the file holds complex values, where real ones are needed")]
    Complex,
    /// A finite value, or a sum of repeated entries, would become infinite.
    #[error("the value at row {row}, column {col} is too large for {target}")]
    #[non_exhaustive]
    Overflow {
        /// The value's row.
        row: usize,
        /// The value's column.
        col: usize,
        /// The type asked for.
        target: &'static str,
    },

    /// No value of a row or a column is large enough for the type asked for.
    #[error("the values in {line} {index} are too small for {target}")]
    #[non_exhaustive]
    Underflow {
        /// `row` or `column`.
        line: &'static str,
        /// Which one.
        index: usize,
        /// The type asked for.
        target: &'static str,
    },

    /// An integer beyond 2⁵³ is no `f64`.
    #[error(
        "f64 would round the integer at row {row}, column {col}; to accept that, save it as a float"
    )]
    #[non_exhaustive]
    Inexact {
        /// The value's row.
        row: usize,
        /// The value's column.
        col: usize,
    },

    /// The `.npy` header cannot be parsed.
    #[error("the .npy header is damaged: {0}")]
    NpyHeader(io::Error),
    /// The array holds pickled Python objects.
    #[error("the array holds Python objects; save it with a numeric dtype")]
    Objects,
    /// The array has named fields.
    #[error("the array is structured; save one field, with a numeric dtype")]
    Structured,
    /// The array has this type string, which is not that of a supported number.
    #[error(
        "dtype '{0}' is not supported; use float16, float32, float64, complex64, complex128, an \
         integer type or bool"
    )]
    Dtype(String),
    /// The array has this many dimensions.
    #[error("the array has {0} dimensions; a matrix has 2 and a vector 1")]
    Dimensions(usize),
    /// The array's data ends early.
    #[error(
        "the file is cut off: its header calls for {expected} bytes of data, but {found} follow"
    )]
    #[non_exhaustive]
    MissingBytes {
        /// The bytes that the shape and the type call for.
        expected: u64,
        /// The bytes after the header.
        found: u64,
    },
    /// The file goes on after the array.
    #[error("there are trailing bytes after the array; a file must hold exactly one")]
    TrailingBytes,

    /// A word or a line is not what the format has in that place.
    #[error("expected {expected}, found {found:?}")]
    #[non_exhaustive]
    Syntax {
        /// What belongs there.
        expected: &'static str,
        /// The start of what is there.
        found: String,
    },
    /// A line is longer than this many bytes.
    #[error("the line is longer than {0} bytes")]
    LongLine(usize),
    /// Blank lines and comments go on and on.
    #[error("more than a million blank lines and comments in a row, or more than 16 MiB of them")]
    NoData,
    /// The file ends after its banner.
    #[error("the file is cut off before the line that gives the matrix's size")]
    MissingSize,
    /// The banner declares a symmetry that the shape cannot have.
    #[error("a symmetric or skew-symmetric matrix must be square, not {rows} x {cols}")]
    #[non_exhaustive]
    NotSquare {
        /// The rows declared.
        rows: usize,
        /// The columns declared.
        cols: usize,
    },
    /// The file's length alone shows that entries are missing.
    #[error("the file is cut off: its {bytes} bytes cannot hold the {expected} entries declared")]
    #[non_exhaustive]
    TooShort {
        /// The entries declared.
        expected: u64,
        /// The length of the file.
        bytes: u64,
    },
    /// The entries end early.
    #[error("the file is cut off after {found} of {expected} entries")]
    #[non_exhaustive]
    MissingEntries {
        /// The entries declared.
        expected: u64,
        /// The entries read.
        found: u64,
    },
    /// The file goes on after this many entries.
    #[error("more entries than the {0} declared")]
    ExtraEntries(u64),
    /// An entry lies outside the matrix.
    #[error("entry ({row}, {col}) is outside the {rows} x {cols} matrix; indices start at 1")]
    #[non_exhaustive]
    OutOfRange {
        /// The entry's row.
        row: usize,
        /// The entry's column.
        col: usize,
        /// The rows declared.
        rows: usize,
        /// The columns declared.
        cols: usize,
    },
    /// A file with a symmetry gives an entry and its mirror image, which could mean either
    /// their sum or one value said twice.
    #[error(
        "both ({row}, {col}) and ({col}, {row}) are given; \
         keep one triangle, or declare the matrix general"
    )]
    #[non_exhaustive]
    BothTriangles {
        /// The later entry's row.
        row: usize,
        /// The later entry's column.
        col: usize,
    },
    /// A skew-symmetric file has a value other than zero on the diagonal, in this row.
    #[error("entry ({0}, {0}) must be zero in a skew-symmetric matrix")]
    SkewDiagonal(usize),

    /// A row of delimited text is not as long as the first.
    #[error("expected {expected} column{}, as on line {first}, found {found}", if *expected == 1 { "" } else { "s" })]
    #[non_exhaustive]
    Ragged {
        /// The columns of the header or the first row.
        expected: usize,
        /// The line of that row.
        first: u64,
        /// The columns of this row.
        found: usize,
    },
    /// The cell in this column is empty.
    #[error("the cell in column {0} is empty; write 0 or nan there")]
    EmptyCell(usize),
    /// Delimited text can be read in two ways that give different matrices.
    #[error("{found:?} may be {readings}")]
    #[non_exhaustive]
    Ambiguous {
        /// The start of the text in question.
        found: String,
        /// The two readings, and how to choose one.
        readings: &'static str,
    },

    /// The name to write to does not say which format is wanted.
    #[error("the name must end in .npy, .mtx, .csv, .tsv or .txt")]
    UnknownExtension,
    /// Delimited text has no way to give the shape of a matrix without elements.
    #[error("delimited text cannot hold an empty matrix; write a .npy or .mtx file")]
    NoValues,
    /// The folder to write in is missing.
    #[error("there is no folder {}", escaped(.0))]
    NoFolder(PathBuf),
    /// The folder, or the file to be replaced, may not be written.
    #[error("cannot write to {}: {reason}", escaped(path))]
    #[non_exhaustive]
    NotWritable {
        /// The folder or the file, with symbolic links followed.
        path: PathBuf,
        /// The system's answer.
        reason: io::Error,
    },
    /// The output is refused for another reason, such as an owner that cannot be kept.
    #[error(transparent)]
    Output(warpline_io::Cause),
    /// This is what the other ranks are told.
    #[error("rank 0 could not write it")]
    OnRankZero,
}

impl Cause {
    pub(super) fn syntax(expected: &'static str, found: &[u8]) -> Self {
        Cause::Syntax { expected, found: excerpt(found) }
    }

    pub(super) fn ambiguous(found: &[u8], readings: &'static str) -> Self {
        Cause::Ambiguous { found: excerpt(found), readings }
    }

    /// `row` and `col` count from 0.
    pub(super) fn overflow(row: usize, col: usize, target: Target) -> Self {
        Cause::Overflow { row: row + 1, col: col + 1, target: target.name }
    }

    pub(super) fn on_line(self, line: u64) -> PathlessError {
        PathlessError { line: Some(line), cause: self }
    }
}

fn excerpt(text: &[u8]) -> String {
    const SHOWN: usize = 60;
    let text = text.trim_ascii();
    let start = String::from_utf8_lossy(&text[..text.len().min(SHOWN)]);
    let more = if text.len() > SHOWN { "..." } else { "" };
    format!("{start}{more}")
}

impl From<io::Error> for Cause {
    fn from(error: io::Error) -> Self {
        match error.downcast() {
            Ok(Damage::Gzip(error)) => Self::Gzip(error),
            Ok(damage) => Self::Io(io::Error::other(damage)),
            Err(error) if error.kind() == io::ErrorKind::IsADirectory => Self::NotAFile,
            Err(error) => error.downcast().map_or_else(Self::Io, Self::TooLarge),
        }
    }
}

impl From<warpline_io::Error> for Error {
    fn from(error: warpline_io::Error) -> Self {
        let cause = match error.cause {
            warpline_io::Cause::Io(error) => Cause::Io(error),
            warpline_io::Cause::NotAFile => Cause::NotAFile,
            warpline_io::Cause::NoFolder(folder) => Cause::NoFolder(folder),
            warpline_io::Cause::NotWritable { path, reason } => Cause::NotWritable { path, reason },
            other => Cause::Output(other),
        };
        Self { path: error.path, line: None, cause }
    }
}

/// An [`Error`] in code that does not know the path.
pub(super) struct PathlessError {
    line: Option<u64>,
    cause: Cause,
}

impl PathlessError {
    pub(super) fn in_file(self, path: &Path) -> Error {
        Error { path: path.to_owned(), line: self.line, cause: self.cause }
    }
}

impl<C: Into<Cause>> From<C> for PathlessError {
    fn from(cause: C) -> Self {
        PathlessError { line: None, cause: cause.into() }
    }
}
