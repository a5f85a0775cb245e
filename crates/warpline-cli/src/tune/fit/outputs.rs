//! The files that a tune writes at its end: its weights, the author's sources and its page.

use std::path::{Path, PathBuf};

use warpline_chess::{SavedWeights, Schema, WeightsFormat};
use warpline_fit::Parameters;
use warpline_io::{Output, is_stream};

use super::Fit;
use super::sources::Change;
use crate::failure::{Result, name};
use crate::outputs::Outputs;
use crate::report::note;

pub fn parse(text: &str) -> Result<(PathBuf, WeightsFormat), &'static str> {
    let path = PathBuf::from(text);
    let format =
        WeightsFormat::of(&path).or_else(|| is_stream(&path).then_some(WeightsFormat::Json));
    Ok((path, format.ok_or("it must end in .json, .rs, .h, .hpp or .cpp")?))
}

/// Where the weights went.
#[derive(Default)]
pub struct Written {
    pub weights: Vec<PathBuf>,
    pub sources: Vec<Change>,
    /// Why the sources were left as they are.
    pub withheld: Option<String>,
    pub page: Option<PathBuf>,
}

impl Fit {
    pub(super) fn trains(&self) -> bool {
        self.settings.epochs != Some(0)
    }

    fn has_no_place(&self) -> bool {
        self.trains() && self.outputs.is_empty() && self.sources.paths.is_empty()
    }

    /// Whether the weights go to a file with a free name, since they would be lost otherwise.
    fn is_unnamed(&self) -> bool {
        self.has_no_place() && !self.options.json
    }

    pub(super) fn check_unnamed(&self, schema: &Schema) -> Result<()> {
        Ok(self.is_unnamed().then(|| Output::unnamed(model_file(schema))).transpose().map(drop)?)
    }

    /// The first file of `-o`, or else one that is named after the model.
    pub(super) fn weights_file(&self, schema: &Schema) -> PathBuf {
        let mut paths = self.outputs.iter().map(|(path, _)| path);
        paths.find(|path| !is_stream(path)).cloned().unwrap_or_else(|| model_file(schema))
    }

    /// Writes the weights first. If they were trained, miss one of their places and are not saved
    /// as JSON, they are saved as JSON under a free name. A `reason_to_withhold` keeps them out of
    /// the sources.
    pub(super) fn write(
        &self,
        outputs: &mut Outputs,
        schema: &Schema,
        (start, weights): (&Parameters, &SavedWeights),
        reason_to_withhold: Option<String>,
        page: impl FnOnce() -> String,
    ) -> Result<Written> {
        if !self.trains() {
            // There is no result to lose, so values that one file cannot take change none.
            for (path, format) in &self.outputs {
                schema.write(*format, weights).map_err(|it| it.of(path))?;
            }
            self.sources.rewrite(start, &weights.values)?;
        }
        let (mut written, mut has_json) = (Written::default(), false);
        let earlier_failures = outputs.failures();
        for (path, format) in &self.outputs {
            let path =
                outputs.write(|| write_weights(&Output::new(path)?, *format, schema, weights));
            has_json |= path.is_some() && *format == WeightsFormat::Json;
            written.weights.extend(path);
        }
        written.sources = match reason_to_withhold {
            Some(_) => self.sources.untouched(),
            None => self.sources.write(outputs, start, &weights.values),
        };
        let is_only_place = !self.sources.dry_run && !self.options.json && self.outputs.is_empty();
        let is_withheld =
            reason_to_withhold.is_some() && is_only_place && weights.values != start.values();
        written.withheld = reason_to_withhold;
        // A reader of stdout that has left is no failure, but has not got the weights either.
        let has_failed =
            outputs.failures() > earlier_failures || written.weights.len() < self.outputs.len();
        if self.is_unnamed() || is_withheld || self.trains() && has_failed && !has_json {
            written.weights.extend(write_fallback_weights(outputs, schema, weights));
        }
        if let Some(path) = &self.report {
            written.page = outputs.write(|| Ok(Output::new(path)?.write(page().as_ref())?));
        }
        Ok(written)
    }

    /// For a JSON result that could not be printed, and may have held the only copy of the weights.
    pub(super) fn save_unprinted(
        &self,
        outputs: &mut Outputs,
        schema: &Schema,
        weights: &SavedWeights,
    ) {
        if self.has_no_place()
            && let Some(path) = write_fallback_weights(outputs, schema, weights)
        {
            note(format_args!(
                "the result was not printed in full; the weights are in {}",
                name(&path)
            ));
        }
    }
}

fn write_weights(
    output: &Output,
    format: WeightsFormat,
    schema: &Schema,
    weights: &SavedWeights,
) -> Result<PathBuf> {
    let text = schema.write(format, weights).map_err(|it| it.of(output.path()))?;
    Ok(output.write(text.as_ref())?)
}

/// As JSON, under a free name like the model's.
fn write_fallback_weights(
    outputs: &mut Outputs,
    schema: &Schema,
    weights: &SavedWeights,
) -> Option<PathBuf> {
    let write = |output: &Output| write_weights(output, WeightsFormat::Json, schema, weights);
    write_fallback(outputs, &model_file(schema), write)
}

/// Writes under a free name like `preferred`: in its folder, the current one or that for temporary
/// files, whichever first takes it.
pub fn write_fallback(
    outputs: &mut Outputs,
    preferred: &Path,
    write: impl Fn(&Output) -> Result<PathBuf>,
) -> Option<PathBuf> {
    let name = preferred.file_name()?;
    let mut candidates = vec![preferred.into(), name.into(), std::env::temp_dir().join(name)];
    candidates.dedup();
    candidates.iter().find_map(|preferred| outputs.write(|| write(&Output::unnamed(preferred)?)))
}

/// An engine chooses its name, so only its plain words are taken.
fn model_file(schema: &Schema) -> PathBuf {
    let words = schema.model().split(|c: char| !c.is_alphanumeric() && c != '_');
    let stem = Vec::from_iter(words.filter(|word| !word.is_empty())).join("-");
    format!("{}.json", if stem.is_empty() { "engine" } else { &stem }).into()
}
