//! Telling a file's form from its first bytes.

use std::fmt;
use std::path::Path;

use super::text::{self, Layout};
use super::{BadEntry, Entry, FileFault, ReadError, binary};

/// How a file writes its positions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Form {
    /// `FEN [1.0]`, with or without a score after it.
    Brackets,
    /// `FEN c9 "1-0";`.
    Epd,
    /// `FEN;w`, with semicolons between the fields.
    Semicolons,
    /// `FEN | score | result`.
    Bars,
    /// `FEN 1-0`, with spaces between the fields.
    Spaces,
    /// Commas or tabs between the fields, or any separator under a header.
    Csv,
    /// Records of 32 bytes in which the mover is always White.
    Bullet,
    /// Records of 32 bytes.
    Marlin,
    /// Games: a marlinformat record, and moves with scores.
    Viri,
}

impl fmt::Display for Form {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Brackets => "FEN [result]",
            Self::Epd => "EPD",
            Self::Semicolons => "FEN;result",
            Self::Bars => "FEN | score | result",
            Self::Spaces => "FEN result",
            Self::Csv => "CSV",
            Self::Bullet => "bulletformat",
            Self::Marlin => "marlinformat",
            Self::Viri => "viriformat",
        })
    }
}

/// A form, with all that its parser needs to know.
pub(super) enum Format {
    Text(Layout),
    Bullet,
    Marlin,
    Viri,
}

const UNPACK: &str = "unpack it first, or compress it with zstd instead";

/// Signatures, what they are of, and what to do.
const FOREIGN: [(&[u8], &str, &str); 8] = [
    (b"\x1f\x8b\x08", "a gzip file", "unpack it first, or pass it as <(zcat FILE)"),
    (b"\xfd7zXZ\0", "an xz file", UNPACK),
    (b"BZh", "a bzip2 file", UNPACK),
    (b"7z\xbc\xaf", "a 7z archive", UNPACK),
    (b"PK\x03\x04", "a zip archive or a spreadsheet", "unpack it, or save it as CSV"),
    (b"BINP", "a Stockfish binpack", "convert it to text or bulletformat"),
    (b"[Event ", "a PGN file", "turn its games into positions with warpline tune extract"),
    (b"version https://git-lfs", "a Git LFS pointer", "fetch the file with git lfs pull"),
];

/// What is wrong with a file that starts with `sample`, if it is of a known kind that is not read.
pub fn foreign(sample: &[u8]) -> Option<FileFault> {
    let is_tar = sample.get(257..).is_some_and(|rest| rest.starts_with(b"ustar"));
    let known = FOREIGN.into_iter().find(|(signature, ..)| sample.starts_with(signature));
    let (_, kind, fix) = known.or(is_tar.then_some((b"", "a tar archive", UNPACK)))?;
    Some(FileFault::Foreign { kind, fix })
}

impl Format {
    /// `sample` is the start of the decoded file, or all of it if `is_whole`.
    pub fn detect(path: &Path, sample: &[u8], is_whole: bool) -> Result<Self, ReadError> {
        if let Some(format) = binary::detect(path, sample) {
            return Ok(format);
        }
        if let Some(fault) = foreign(sample) {
            return Err(fault.of(path));
        }
        if !text::is_text(sample) {
            return Err(FileFault::Unknown.of(path));
        }
        let lines = if is_whole { sample } else { &sample[..text::whole_lines(sample)] };
        Layout::detect(lines).map(Self::Text).map_err(|(line, flaw)| {
            let bad = BadEntry { path: path.into(), entry: Entry::Line(line), flaw };
            if bad.flaw.is_unlabelled() {
                ReadError::NoResults(bad)
            } else {
                ReadError::Ambiguous(bad)
            }
        })
    }

    pub fn form(&self) -> Form {
        match self {
            Self::Text(layout) => layout.form,
            Self::Bullet => Form::Bullet,
            Self::Marlin => Form::Marlin,
            Self::Viri => Form::Viri,
        }
    }

    pub fn entry(&self, number: u64) -> Entry {
        match self {
            Self::Text(_) => Entry::Line(number),
            Self::Bullet | Self::Marlin => Entry::Record(number),
            Self::Viri => Entry::Game(number),
        }
    }

    /// The fault of a file that has `whole` entries and then part of one.
    pub fn cut_off(&self, whole: u64) -> FileFault {
        FileFault::CutOff { form: self.form(), entry: self.entry(whole + 1) }
    }
}
