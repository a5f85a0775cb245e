//! Which files a command's outputs may replace.

use std::path::{Path, PathBuf};

use super::destination::{Destination, STDOUT};
use super::identity::FileId;
use super::{Cause, Output, Result, is_stdout};
use crate::Input;

/// What an output holds, and how to know a file that holds the same.
#[derive(Clone, Copy, Debug)]
pub struct Kind {
    name: &'static str,
    recognises: fn(&[u8]) -> bool,
}

impl Kind {
    /// `name` tells kinds apart, and ends the sentence "this file is not". `recognises` gets the
    /// decoded [start](Input::start) of a file.
    pub const fn new(name: &'static str, recognises: fn(&[u8]) -> bool) -> Self {
        Self { name, recognises }
    }

    /// Whether the path is free, or its file is empty or of this kind. A file that cannot be read
    /// counts as another kind.
    fn may_replace(self, path: &Path) -> bool {
        let is_ours = |text: Input<'_>| (self.recognises)(text.start());
        !path.metadata().is_ok_and(|found| found.len() > 0)
            || Input::open(path).and_then(Input::decode).is_ok_and(is_ours)
    }
}

/// All the files of a command, and the rule for them:
///
/// - An output is never the same file as an input or as another output, by any name or link. The one
///   exception is an input that is declared as [updated](Self::updated).
/// - An output replaces a file of another [`Kind`] only by force.
///
/// ```
/// use warpline_io::{Cause, Files, Kind};
///
/// const TABLE: Kind = Kind::new("a table", |start| start.starts_with(b"row,"));
///
/// # let folder = tempfile::tempdir()?;
/// let [data, notes] = ["data", "notes"].map(|name| folder.path().join(name));
/// std::fs::write(&notes, "mine")?;
/// let to = |output| Files::new().reads([&data]).writes([output], TABLE);
/// assert!(matches!(to(&data).check(true).unwrap_err().cause, Cause::IsInput(_)));
/// assert!(matches!(to(&notes).check(false).unwrap_err().cause, Cause::OtherKind(_)));
/// to(&notes).check(true)?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Files {
    /// Each with the kind of output that may replace it.
    inputs: Vec<(PathBuf, Option<Kind>)>,
    outputs: Vec<(PathBuf, Kind)>,
}

impl Files {
    /// No files.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds inputs.
    pub fn reads(mut self, paths: impl IntoIterator<Item: AsRef<Path>>) -> Self {
        self.inputs.extend(paths.into_iter().map(|path| (path.as_ref().into(), None)));
        self
    }

    /// Adds inputs that hold an earlier state of an output of this kind, such as a checkpoint that is
    /// resumed. That output may replace them, and no other.
    pub fn updated(mut self, paths: impl IntoIterator<Item: AsRef<Path>>, kind: Kind) -> Self {
        self.inputs.extend(paths.into_iter().map(|path| (path.as_ref().into(), Some(kind))));
        self
    }

    /// Adds outputs.
    pub fn writes(mut self, paths: impl IntoIterator<Item: AsRef<Path>>, kind: Kind) -> Self {
        self.outputs.extend(paths.into_iter().map(|path| (path.as_ref().into(), kind)));
        self
    }

    /// The inputs, in the order that they were added.
    pub fn inputs(&self) -> impl Iterator<Item = &Path> {
        self.inputs.iter().map(|(path, _)| path.as_path())
    }

    /// The outputs, in the order that they were added.
    pub fn outputs(&self) -> impl Iterator<Item = &Path> {
        self.outputs.iter().map(|(path, _)| path.as_path())
    }

    /// Fails unless each output keeps to the rule and is [writable](Output::new). Changes no file.
    pub fn check(&self, force: bool) -> Result<()> {
        // Errors that `force` does not override come first, so that no message suggests it in vain.
        let distinct = (0..self.outputs.len()).map(|index| self.check_distinct(index));
        let updates = distinct.collect::<Result<Vec<_>>>()?;
        let outputs = self.outputs().map(Output::new).collect::<Result<Vec<_>>>()?;
        for ((output, (_, kind)), is_update) in outputs.iter().zip(&self.outputs).zip(updates) {
            let Destination::File(target) = &output.destination else { continue };
            if !(force || is_update || kind.may_replace(target)) {
                return Err(Cause::OtherKind(kind.name).of(output.path()));
            }
        }
        Ok(())
    }

    /// Fails if this output is the same file as an input or an earlier output. Returns whether it
    /// updates an input.
    fn check_distinct(&self, index: usize) -> Result<bool> {
        let (path, kind) = &self.outputs[index];
        let written =
            |path: &Path| FileId::of_contents(if is_stdout(path) { STDOUT.as_ref() } else { path });
        let own = written(path);
        let mut is_update = false;
        for (input, updater) in &self.inputs {
            if own.is_some() && own == FileId::of_contents(input) {
                // To append to a file is not to update it.
                is_update =
                    updater.is_some_and(|it| it.name == kind.name) && !super::is_stream(path);
                if !is_update {
                    return Err(Cause::IsInput(input.clone()).of(path));
                }
            }
        }
        let is_shared = |other: &&Path| {
            own.is_some() && own == written(other) || is_stdout(path) && is_stdout(other)
        };
        match self.outputs().take(index).find(is_shared) {
            Some(other) => Err(Cause::IsOutput(other.into()).of(path)),
            None => Ok(is_update),
        }
    }
}
