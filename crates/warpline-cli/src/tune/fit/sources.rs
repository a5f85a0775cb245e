//! `--write`: the author's source files, which take the tuned numbers.

use std::path::PathBuf;
use std::sync::OnceLock;
use std::time::Duration;

use serde::Serialize;
use similar::TextDiff;
use warpline_chess::{Source, SourceError, SourceSurvey};
use warpline_fit::Parameters;
use warpline_io::{Files, Kind, Output, Staged};

use crate::failure::{Failure, Result, name};
use crate::outputs::Outputs;

/// After this long, a diff settles for more lines than the fewest.
const DIFF_TIMEOUT: Duration = Duration::from_secs(1);

/// Any file will do, since nothing is written unless its tables are found.
const KIND: Kind = Kind::new("a source", |_| true);

#[derive(clap::Args)]
pub struct Sources {
    /// Put the rounded weights into this Rust, C or C++ source, changing only the numbers of its
    /// tables and of the constants in them; may be repeated
    #[arg(long = "write", value_name = "FILE", value_parser = parse)]
    pub paths: Vec<PathBuf>,

    /// Show what --write would change, and leave the sources as they are
    #[arg(long, requires = "paths")]
    pub dry_run: bool,

    /// The parameters with the values of an author's engine, which show what its macros do.
    #[arg(skip)]
    as_built: OnceLock<Parameters>,
}

/// What happens to a source.
#[derive(Serialize)]
pub struct Change {
    pub file: String,
    pub tables: Vec<String>,
    pub changed: usize,
    /// For a dry run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub diff: Option<String>,
}

impl Sources {
    pub fn add_to(&self, files: Files) -> Files {
        if self.dry_run { files.reads(&self.paths) } else { files.writes(&self.paths, KIND) }
    }

    /// Fails unless the files have the tables of `start`, and returns warnings. `engines` are the
    /// values that an author's engine has.
    pub fn check(
        &self,
        start: &Parameters,
        engines: Option<&[f64]>,
    ) -> Result<impl Iterator<Item = String>> {
        let mut survey = SourceSurvey::default();
        if !self.paths.is_empty() {
            survey = Source::survey(&self.read()?, start, engines)?;
            if let Some(values) = engines {
                let mut as_built = start.clone();
                as_built.bound("*", f64::NEG_INFINITY..=f64::INFINITY)?;
                as_built.set_values(values)?;
                self.as_built.get_or_init(|| as_built);
            }
        }
        let warnings = [
            (
                "the source has other numbers than the engine in",
                survey.differing,
                "the engine was built before they changed, or these are not its tables",
            ),
            (
                "the source has other numbers than this tune in",
                survey.stale,
                "--write leaves frozen tables; to write them, give --init FILE --epochs 0 and freeze nothing",
            ),
            (
                "--write changes the constants",
                survey.constants,
                "code outside the tuned tables uses them too",
            ),
        ];
        let due = warnings.into_iter().filter(|(_, names, _)| !names.is_empty());
        Ok(due.map(|(what, names, why)| format!("{what} {}: {why}", names.join(", "))))
    }

    /// Each file's change and new text. It reads them anew, since they may have been edited meanwhile.
    pub fn rewrite(&self, start: &Parameters, values: &[f64]) -> Result<Vec<(Change, Vec<u8>)>> {
        if self.paths.is_empty() {
            return Ok(Vec::new());
        }
        let (sources, start) = (self.read()?, self.as_built.get().unwrap_or(start));
        let files = self.paths.iter().zip(&sources).zip(Source::rewrite(&sources, start, values)?);
        Ok(Vec::from_iter(files.map(|((path, old), new)| {
            let file = path.display().to_string();
            let diff = self.dry_run.then(|| diff(&name(path), old.text(), &new.text));
            (Change { file, tables: new.tables, changed: new.changed, diff }, new.text)
        })))
    }

    /// The sources hold one set of weights, so all are written in full before any takes its name.
    pub fn write(&self, outputs: &mut Outputs, start: &Parameters, values: &[f64]) -> Vec<Change> {
        let stage_all = || {
            let stage = |(path, (change, text)): (_, (Change, Vec<u8>))| {
                let is_due = !self.dry_run && change.changed > 0;
                Ok((change, is_due.then(|| Output::new(path)?.stage(&text)).transpose()?))
            };
            self.paths
                .iter()
                .zip(self.rewrite(start, values)?)
                .map(stage)
                .collect::<Result<Vec<_>>>()
        };
        let all = outputs.attempt(|| stage_all().map_err(|cause| Failure::Sources(cause.into())));
        let commit = |(change, staged): (Change, Option<Staged>)| match staged {
            Some(staged) => outputs.write(|| Ok(staged.commit()?)).map(|_| change),
            None => Some(change),
        };
        all.into_iter().flatten().filter_map(commit).collect()
    }

    pub fn untouched(&self) -> Vec<Change> {
        let change = |path: &PathBuf| {
            let (file, diff) = (path.display().to_string(), self.dry_run.then(String::new));
            Change { file, tables: Vec::new(), changed: 0, diff }
        };
        self.paths.iter().map(change).collect()
    }

    fn read(&self) -> Result<Vec<Source>, SourceError> {
        self.paths.iter().map(Source::read).collect()
    }
}

fn parse(text: &str) -> Result<PathBuf, String> {
    Source::new(text, "").map(|_| text.into()).map_err(|error| error.cause.to_string())
}

fn diff(file: &str, old: &[u8], new: &[u8]) -> String {
    let [old, new] = [old, new].map(String::from_utf8_lossy);
    let diff = TextDiff::configure().timeout(DIFF_TIMEOUT).diff_lines(&*old, &*new);
    diff.unified_diff().context_radius(1).header(file, file).to_string()
}
