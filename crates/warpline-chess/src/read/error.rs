//! Why files could not be read.

use std::path::{Path, PathBuf};
use std::{fmt, io};

use warpline::device::Bytes;
use warpline_io::{Damage, escaped};

use super::{Flaw, Form};
use crate::Position;

/// Why files of positions could not be read.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ReadError {
    /// A file is at fault as a whole.
    #[error("{}: {cause}", escaped(path))]
    File {
        /// The file.
        path: PathBuf,
        /// What is wrong with it.
        cause: FileFault,
    },

    /// An entry is bad, and may be [skipped](crate::Reader::skip_bad).
    #[error(transparent)]
    Bad(BadEntry),

    /// An entry puts the meaning of others in doubt, so skipping it would not help.
    #[error(transparent)]
    Ambiguous(BadEntry),

    /// A file has positions without results. This is the first.
    #[error("{}: the file has no results; {}: {}", escaped(&.0.path), .0.entry, .0.flaw)]
    NoResults(BadEntry),

    /// Every entry of a file is bad. This is the first.
    #[error("{}: the file has no good position; {}: {}", escaped(&.0.path), .0.entry, .0.flaw)]
    AllBad(BadEntry),

    /// There are more files than a position can tell apart.
    #[error("{0} files are too many to read together; the most is 65536")]
    TooManyFiles(usize),

    /// There is no memory for this many positions.
    #[error(
        "not enough memory: {0} positions need {size}",
        size = Bytes(.0.saturating_mul(size_of::<Position>()))
    )]
    OutOfMemory(usize),

    /// The runtime failed.
    #[error(transparent)]
    Runtime(#[from] warpline::Error),
}

/// What is wrong with a file as a whole.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum FileFault {
    /// The system could not read it.
    #[error(transparent)]
    Io(io::Error),

    /// It is a folder.
    #[error("this is a folder; name the files in it")]
    Folder,

    /// It has nothing but blank lines, comments, a header, or games without moves.
    #[error("the file has no positions")]
    Empty,

    /// Its games have this many positions, and none is [quiet](crate::Reader::keep_noisy).
    #[error("the games have no quiet position among their {0}")]
    AllNoisy(u64),

    /// It cannot be shared out among ranks.
    #[error("ranks share a file out by its length, and this one is empty or a pipe")]
    NoLength,

    /// It is a known kind of file that is not read.
    #[error("this is {kind}; {fix}")]
    Foreign {
        /// What it is.
        kind: &'static str,
        /// What to do about it.
        fix: &'static str,
    },

    /// It is in no known form.
    #[error(
        "this is not text, bulletformat, marlinformat or viriformat; UTF-16 needs a byte-order mark"
    )]
    Unknown,

    /// It could not be decompressed.
    #[error("the zstd data is cut off or damaged: {0}")]
    Zstd(io::Error),

    /// It could not be decompressed.
    #[error("the gzip data is cut off or damaged: {0}")]
    Gzip(io::Error),

    /// It ends inside a record or a game.
    #[error("the {form} file is cut off or damaged: {entry} has no end")]
    CutOff {
        /// The file's form.
        form: Form,
        /// The entry that is not whole.
        entry: Entry,
    },

    /// A line of a pipe or of a compressed file is too long even to be skipped.
    #[error("{0} goes on for more than 64 MiB")]
    Endless(Entry),

    /// It has other entries than were counted.
    #[error("the file changed while it was read")]
    Changed,

    /// Its results follow the material when White is to move, and oppose it when Black is.
    #[error(
        "the results are the mover's: with Black to move, the side that is well ahead in material \
         loses {against} of {of} sampled games; write White's results"
    )]
    MoversResults {
        /// The sampled positions whose result opposes the material.
        against: u32,
        /// All sampled positions with Black to move, a winner and uneven material.
        of: u32,
    },
}

impl FileFault {
    pub(crate) fn of(self, path: &Path) -> ReadError {
        ReadError::File { path: path.into(), cause: self }
    }
}

impl From<io::Error> for FileFault {
    fn from(error: io::Error) -> Self {
        match error.downcast() {
            Ok(Damage::Gzip(error)) => Self::Gzip(error),
            Ok(Damage::Zstd(error)) => Self::Zstd(error),
            Err(error) if error.kind() == io::ErrorKind::IsADirectory => Self::Folder,
            Err(error) => Self::Io(error),
        }
    }
}

/// A line, record or game that cannot be read.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{}, {entry}: {flaw}", escaped(path))]
#[non_exhaustive]
pub struct BadEntry {
    /// The file.
    pub path: PathBuf,
    /// Where it is in the file.
    pub entry: Entry,
    /// What is wrong with it.
    pub flaw: Flaw,
}

/// A place in a file, counting from 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Entry {
    /// A line of text.
    Line(u64),
    /// A record of bulletformat or marlinformat.
    Record(u64),
    /// A game of viriformat.
    Game(u64),
}

impl fmt::Display for Entry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Line(number) => write!(f, "line {number}"),
            Self::Record(number) => write!(f, "record {number}"),
            Self::Game(number) => write!(f, "game {number}"),
        }
    }
}
