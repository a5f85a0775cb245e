//! Telling a file's form from its first bytes.

use std::path::Path;

use super::binary::{self, Binary};
use super::text::{self, Layout};
use super::{BadEntry, Entry, FileFault, Form, ReadError, unsupported};

/// A form, with all that its parser needs to know.
pub(super) enum Format {
    Text(Layout),
    Bullet,
    Marlin,
    Viri,
}

impl Format {
    /// `sample` is the start of the decoded file, or all of it if `is_whole`.
    pub fn detect(path: &Path, sample: &[u8], is_whole: bool) -> Result<Self, ReadError> {
        match binary::detect(path, sample) {
            Some(Binary::Bullet) => return Ok(Self::Bullet),
            Some(Binary::Marlin) => return Ok(Self::Marlin),
            Some(Binary::Viri) => return Ok(Self::Viri),
            None => {}
        }
        if let Some(fault) = unsupported(sample) {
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
