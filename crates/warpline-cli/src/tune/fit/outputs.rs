//! The files that a tune writes: its weights, and its checkpoint.

use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use tempfile::TempPath;
use warpline_chess::{Format, SavedWeights, Schema};
use warpline_fit::Checkpoint;

use super::Fit;
use crate::failure::{Failure, Result, name};
use crate::trace::{StagedTrace, TraceFile};
use crate::{files, target};

pub fn parse(text: &str) -> Result<(PathBuf, Format), &'static str> {
    let format = Format::of(text.as_ref()).ok_or("it must end in .json, .rs, .h, .hpp or .cpp")?;
    Ok((text.into(), format))
}

/// Files that are known to be writable, and have not been touched.
pub struct Outputs<'a> {
    command: &'a Fit,
    schema: &'a Schema,
    /// The file that each `-o` leads to.
    targets: Vec<PathBuf>,
    /// Whether the weights go to a file with a free name, since they would be lost otherwise.
    is_unnamed: bool,
}

impl<'a> Outputs<'a> {
    /// Weights may replace those that they start from, and a checkpoint the one that is resumed.
    pub fn check(command: &'a Fit, schema: &'a Schema, trains: bool) -> Result<Self> {
        let mut taken = command.inputs.files();
        let mut claim = |path: &'a Path, also_taken: Option<&Path>| {
            if taken.iter().chain(&also_taken).any(|other| files::are_same(path, other)) {
                return Err(Failure::OutputOverFile(name(path)));
            }
            taken.push(path);
            target::check(path).map_err(|cause| Failure::Output { file: name(path), cause })
        };
        if let Some(path) = &command.checkpoint {
            claim(path, command.start.file())?;
        }
        let targets =
            command.outputs.iter().map(|(path, _)| claim(path, command.resume.as_deref()));
        let targets = targets.collect::<Result<Vec<_>>>()?;
        let is_unnamed = targets.is_empty() && trains && !command.options.json;
        if is_unnamed {
            tempfile::tempfile_in(".").map_err(about(&unnamed_weights(schema)))?;
        }
        Ok(Self { command, schema, targets, is_unnamed })
    }

    /// Writes every file in full before any takes its name. Returns the weights' paths.
    pub fn write(&self, weights: &SavedWeights, trace: Option<TraceFile>) -> Result<Vec<PathBuf>> {
        let stage = |path: &Path, target: &Path, format| {
            let text = self.schema.write(format, weights).map_err(|fault| fault.of(path))?;
            stage(target, &text).map_err(about(path))
        };
        let named = self.command.outputs.iter().zip(&self.targets);
        let staged = named.clone().map(|((path, format), target)| stage(path, target, *format));
        let staged = staged.collect::<Result<Vec<_>>>()?;
        let wish = unnamed_weights(self.schema);
        let unnamed = self.is_unnamed.then(|| stage(&wish, &wish, Format::Json)).transpose()?;
        let trace = trace.map(TraceFile::stage).transpose()?;

        let mut written = Vec::new();
        for (temporary, ((path, _), target)) in staged.into_iter().zip(named) {
            temporary.persist(target).map_err(|failed| about(path)(failed.error))?;
            written.push(path.clone());
        }
        written.extend(unnamed.map(|temporary| name_freely(temporary, &wish)).transpose()?);
        trace.map_or(Ok(()), StagedTrace::commit)?;
        Ok(written)
    }

    /// Without `--checkpoint`, it gets a free name beside the weights.
    pub fn save(&self, checkpoint: &Checkpoint) -> Result<PathBuf> {
        if let Some(path) = &self.command.checkpoint {
            checkpoint.save(path)?;
            return Ok(path.clone());
        }
        let weights = self.command.outputs.first().map(|(path, _)| path.clone());
        let wish = weights.unwrap_or(unnamed_weights(self.schema)).with_extension("checkpoint");
        let temporary = stage(&wish, "").map_err(about(&wish))?;
        checkpoint.save(&temporary)?;
        name_freely(temporary, &wish)
    }
}

/// An engine chooses its name, so only its plain words are taken.
fn unnamed_weights(schema: &Schema) -> PathBuf {
    let words = schema.model().split(|c: char| !c.is_alphanumeric() && c != '_');
    let stem = Vec::from_iter(words.filter(|word| !word.is_empty())).join("-");
    format!("{}.json", if stem.is_empty() { "engine" } else { &stem }).into()
}

fn stage(target: &Path, text: &str) -> io::Result<TempPath> {
    let mut temporary = target::temporary_beside(&std::path::absolute(target)?)?;
    temporary.write_all(text.as_bytes())?;
    temporary.as_file().sync_all()?;
    Ok(temporary.into_temp_path())
}

/// Takes the first of `name.ext`, `name-2.ext` and so on that no file has.
fn name_freely(mut temporary: TempPath, wish: &Path) -> Result<PathBuf> {
    let [stem, extension] = [wish.file_stem(), wish.extension()].map(Option::unwrap_or_default);
    let (mut path, mut number) = (wish.to_owned(), 1);
    while let Err(failed) = temporary.persist_noclobber(&path) {
        if failed.error.kind() != ErrorKind::AlreadyExists {
            return Err(about(&path)(failed.error));
        }
        (temporary, number) = (failed.path, number + 1);
        path.set_file_name(format!("{}-{number}.{}", stem.display(), extension.display()));
    }
    Ok(path)
}

/// For `map_err`.
fn about(path: &Path) -> impl Fn(io::Error) -> Failure {
    move |error| Failure::Output { file: name(path), cause: error.into() }
}
