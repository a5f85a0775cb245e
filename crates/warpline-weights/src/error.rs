//! What can be wrong with a model.

use std::fmt;
use std::io;
use std::path::{Path, PathBuf};

use warpline_io::escaped;

use crate::Dtype;

/// A model could not be opened, loaded, used or saved. The message gives the file, the tensor and the
/// cause, on one line that is safe to print to a terminal.
///
/// ```
/// use warpline_weights::Model;
///
/// let error = Model::open("tests/tiny/model.safetensors")?.select(["gain"]).unwrap_err();
/// assert_eq!(error.tensor(), Some("gain"));
/// assert!(error.to_string().ends_with(r#"tensor "gain": there is no tensor of this name"#));
/// # Ok::<(), warpline_weights::Error>(())
/// ```
#[derive(Debug)]
pub struct Error {
    path: PathBuf,
    error: PathlessError,
}

impl Error {
    /// The file at fault, or the folder if none could be chosen.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The name of the tensor at fault, if it is one tensor.
    pub fn tensor(&self) -> Option<&str> {
        self.error.tensor.as_deref()
    }

    /// What is wrong.
    pub fn cause(&self) -> &Cause {
        &self.error.cause
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let tensor = self.tensor().map(|name| format!(", tensor {name:?}")).unwrap_or_default();
        write_escaped(f, &escaped(&self.path))?;
        write_escaped(f, &tensor)?;
        write_escaped(f, &format!(": {}", self.cause()))
    }
}

impl std::error::Error for Error {}

/// Any part of a message may quote the file, so this escapes controls and cuts a long middle out.
fn write_escaped(f: &mut fmt::Formatter<'_>, text: &str) -> fmt::Result {
    const EACH_END: usize = 250;
    let left_out = EACH_END..text.chars().count().saturating_sub(EACH_END);
    text.chars().enumerate().try_for_each(|(index, letter)| match letter {
        _ if left_out.contains(&index) => f.write_str(if index == EACH_END { "..." } else { "" }),
        _ => f.write_str(&escaped(letter.to_string())),
    })
}

/// Why a model could not be opened, loaded, used or saved. Offsets count from the end of the header, as
/// those in it do.
///
/// ```
/// use warpline_weights::{Cause, Model};
///
/// let error = Model::open("src").unwrap_err();
/// assert!(matches!(error.cause(), Cause::NoModel));
/// ```
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message says what its fields are")]
pub enum Cause {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error(transparent)]
    Runtime(#[from] warpline::Error),

    #[error("the folder holds no .safetensors file or index; its subfolders are not searched")]
    NoModel,
    #[error("the folder holds more than one model; give the path of one of {}", .0.join(", "))]
    SeveralModels(Vec<String>),
    #[error("the folder holds the shard {0}, but no index of the shards")]
    NoIndex(String),

    #[error("this is a folder, a pipe or a device, where a regular file is needed")]
    NotAFile,
    #[error("the file is empty")]
    Empty,
    #[error("this is a Git LFS pointer, not the file itself; fetch that with `git lfs pull`")]
    LfsPointer,
    #[error("this is {0}, not a safetensors file")]
    OtherFormat(&'static str),
    #[error("the file changed after it was opened")]
    Changed,

    #[error(
        "the file is damaged, or not safetensors: its first 8 bytes call for a header of {0} \
         bytes, and the format allows 100000000"
    )]
    HeaderLength(u64),
    #[error("the file is cut off in its header, after {found} of {expected} bytes")]
    #[non_exhaustive]
    HeaderCutOff { expected: u64, found: u64 },
    #[error("the header is not UTF-8: {0}")]
    HeaderEncoding(std::str::Utf8Error),
    #[error("the header's JSON is damaged: {0}")]
    Header(String),
    #[error("the headers of the shards take more than 4 GiB together")]
    HeadersTooLong,

    #[error("the dtype {0:?} is unknown")]
    UnknownDtype(String),
    #[error("the shape {0:?} is more than an address can reach")]
    TooLarge(Vec<usize>),
    #[error("{dtype} values of shape {shape:?} do not fill a whole number of bytes")]
    #[non_exhaustive]
    PartialByte { dtype: Dtype, shape: Vec<usize> },
    #[error("its offsets run backwards, from {start} to {end}")]
    #[non_exhaustive]
    Backwards { start: u64, end: u64 },
    #[error(
        "{dtype} values of shape {shape:?} take {expected} bytes, but its offsets span {found}"
    )]
    #[non_exhaustive]
    Size { dtype: Dtype, shape: Vec<usize>, expected: u64, found: u64 },
    #[error("its data overlaps that of {0:?}")]
    Overlap(String),
    #[error("the {0} bytes before its data belong to no tensor")]
    Hole(u64),
    #[error("the file is cut off: the tensor ends at offset {end}, and the data at {found}")]
    #[non_exhaustive]
    CutOff { end: u64, found: u64 },
    #[error("{0} bytes that belong to no tensor follow at the end of the file")]
    TrailingBytes(u64),
    #[error("the name occurs twice")]
    Duplicate,
    #[error("the name also occurs in {}", escaped(.0))]
    AlsoIn(PathBuf),

    #[error("the index's JSON is damaged: {0}")]
    Index(String),
    #[error("the index is neither UTF-8 nor UTF-16 with a byte-order mark")]
    IndexEncoding,
    #[error("the file is too long to be an index: it has {0} bytes, and the limit is 100000000")]
    IndexLength(u64),
    #[error("this is not an index of shards: it lists no tensors in a \"weight_map\"")]
    NoWeightMap,
    #[error("its shard {0:?} is not a path within the index's folder")]
    OutsideFolder(String),
    #[error("the index puts it in this file, which does not hold it")]
    NotInShard,

    #[error("there is no tensor of this name")]
    NoSuchTensor,
    #[error("it is {dtype}, whose data is {}, not {asked}", dtype.element().1)]
    #[non_exhaustive]
    WrongType { dtype: Dtype, asked: &'static str },

    #[error("its shape {shape:?} has no axis {axis}")]
    #[non_exhaustive]
    NoSuchAxis { axis: usize, shape: Vec<usize> },
    #[error("axis {axis}, of length {len}, has no range {start}..{end} in steps of {step}")]
    #[non_exhaustive]
    Range { axis: usize, len: usize, start: usize, end: usize, step: usize },
    #[error("the slice splits a byte, which holds more than one {0} value")]
    WithinByte(Dtype),
    #[error("{from} cannot be cast to {to}: casts are among F16, BF16, F32 and F64")]
    #[non_exhaustive]
    Cast { from: Dtype, to: Dtype },
    #[error("it is a slice already; take slices of the model as it was opened")]
    SlicedTwice,
    #[error("there are {found} targets for {expected} tensors")]
    #[non_exhaustive]
    TargetCount { expected: usize, found: usize },
    #[error("it takes {expected} bytes, and the data given for it has {found}")]
    #[non_exhaustive]
    DataSize { expected: usize, found: usize },

    #[error("the format keeps this name for a file's metadata")]
    ReservedName,
    #[error("it has {0} axes, and the limit is 64")]
    TooManyAxes(usize),
    #[error("the header would take {0} bytes, and the format allows 100000000; save shards")]
    HeaderTooLong(u64),
    #[error("an index needs at least one tensor")]
    NoTensors,
}

impl Cause {
    pub(crate) fn in_tensor(self, tensor: &str) -> PathlessError {
        PathlessError { tensor: Some(tensor.into()), cause: Box::new(self) }
    }

    pub(crate) fn in_file(self, path: &Path) -> Error {
        PathlessError::from(self).in_file(path)
    }
}

/// An [`Error`] in code that does not know the path.
#[derive(Debug)]
pub(crate) struct PathlessError {
    tensor: Option<String>,
    cause: Box<Cause>,
}

impl PathlessError {
    /// Names `tensor`, unless one is named.
    pub fn or_tensor(self, tensor: Option<&str>) -> Self {
        Self { tensor: self.tensor.or_else(|| tensor.map(str::to_owned)), ..self }
    }

    pub fn in_file(self, path: &Path) -> Error {
        Error { path: path.to_owned(), error: self }
    }
}

impl<C: Into<Cause>> From<C> for PathlessError {
    fn from(cause: C) -> Self {
        PathlessError { tensor: None, cause: Box::new(cause.into()) }
    }
}

/// Why a load or a save ended. The runtime's own errors come without a path.
pub(crate) enum TransferError {
    File(Error),
    Runtime(warpline::Error),
}

impl TransferError {
    pub fn in_file(self, path: &Path) -> Error {
        match self {
            Self::File(error) => error,
            Self::Runtime(error) => Cause::from(error).in_file(path),
        }
    }
}

impl From<Error> for TransferError {
    fn from(error: Error) -> Self {
        Self::File(error)
    }
}

impl From<warpline::Error> for TransferError {
    fn from(error: warpline::Error) -> Self {
        Self::Runtime(error)
    }
}
