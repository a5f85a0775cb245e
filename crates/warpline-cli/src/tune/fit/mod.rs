//! `warpline tune fit`.

mod checkpoints;
mod evaluation;
mod outputs;
mod page;
mod samples;
mod settings;
mod sources;
mod start;
mod summary;
mod write_check;

use std::ops::ControlFlow;
use std::path::PathBuf;
use std::time::Instant;

use warpline::Runtime;
use warpline_chess::{
    Classic, LinkedEngine, Psqt, SavedWeights, Schema, TuneError, TuneOutcome, Tuning,
    WeightsFormat,
};
use warpline_fit::{Optimizer, Parameters, Progress};
use warpline_io::Files;

use self::checkpoints::Checkpoints;
use self::evaluation::Evaluation;
use self::outputs::Written;
use self::page::Page;
use self::samples::Samples;
use self::settings::{Mode, Settings};
use self::start::Start;
use self::summary::Summary;
use self::write_check::Baselines;
use super::inputs::{HEADING, Inputs, UserEngine};
use crate::failure::{Failure, Result, name};
use crate::options::Options;
use crate::outputs::Outputs;
use crate::progress::{self, Bar};
use crate::report::{self, Report};
use crate::{interrupt, ranks};

/// Tune an evaluation on labelled positions
#[derive(clap::Args)]
pub struct Fit {
    #[command(flatten)]
    inputs: Inputs,

    /// A built-in evaluation [default: your engine's, or else psqt]
    #[arg(long, conflicts_with_all = ["engine", "terms"])]
    model: Option<BuiltIn>,

    /// Do not first check a sample of the recording against the engine's own evaluation
    #[arg(long, help_heading = HEADING, conflicts_with_all = ["player", "tolerance"])]
    no_check: bool,

    /// Write the weights here: .json, .rs, .h, .hpp, .cpp, or - for JSON on standard output; may be
    /// repeated [default: MODEL.json under a name that is free, or with --json in the result]
    #[arg(short, long = "output", value_name = "FILE", value_parser = outputs::parse)]
    outputs: Vec<(PathBuf, WeightsFormat)>,

    #[command(flatten)]
    sources: sources::Sources,

    /// Write a page here with the loss curves, heat maps, largest changes and warnings
    #[arg(long, value_name = "FILE.html", value_parser = page::parse)]
    report: Option<PathBuf>,

    #[command(flatten)]
    checkpoints: Checkpoints,

    #[command(flatten)]
    start: Start,

    #[command(flatten)]
    settings: Settings,

    #[command(flatten)]
    options: Options,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum BuiltIn {
    /// Material and squares
    Psqt,
    /// Also mobility, threats, pawn structure, king safety and endgame scaling
    Classic,
}

/// Reads the samples, and makes a fit of them that starts at the given weights.
type Prepare<'a> = Box<dyn FnOnce(&Tuning, Parameters) -> Result<Prepared> + 'a>;

/// A fit, with what [`Samples`] said of its samples.
struct Prepared {
    fit: warpline_chess::Fit,
    skipped: u64,
    read: Instant,
    warnings: Vec<String>,
}

impl Fit {
    pub fn run(self, linked: Option<LinkedEngine>) -> Result<()> {
        let read_by_all = self.inputs.paths().into_iter().chain(self.start.file());
        read_by_all
            .chain(self.checkpoints.resume.as_deref())
            .try_for_each(ranks::check_readable_by_all)?;
        let own = self.inputs.own(linked.filter(|_| self.model.is_none()))?;
        self.options.run(self.files()?, |rt, outputs| match (own, self.model) {
            (Some(UserEngine::LinkedEngine(engine)), _) => {
                self.run_on(rt, outputs, engine.clone(), || self.checked(rt, &engine))
            }
            (Some(UserEngine::ProgramEngine(engine)), _) => {
                self.run_on(rt, outputs, engine.model(), || self.recorded(rt, &engine))
            }
            (Some(UserEngine::Terms(files)), _) => {
                self.run_on(rt, outputs, files.model(), || self.terms(rt, *files))
            }
            (None, Some(BuiltIn::Classic)) => {
                self.run_on(rt, outputs, Classic::new(), || self.positions(rt))
            }
            (None, _) => self.run_on(rt, outputs, Psqt::new(), || self.positions(rt)),
        })
    }

    /// Weights may replace those that they start from.
    fn files(&self) -> Result<Files> {
        let mut files = self.inputs.files().updated(self.start.file(), WeightsFormat::Json.kind());
        for (path, format) in &self.outputs {
            files = files.writes([path], format.kind());
        }
        self.checkpoints.add_to(self.sources.add_to(files).writes(&self.report, page::KIND))
    }

    fn run_on<T: Evaluation>(
        &self,
        rt: &Runtime,
        outputs: &mut Outputs,
        model: T,
        load: impl FnOnce() -> Result<Samples<T::Sample>>,
    ) -> Result<()> {
        if warpline::address_space_left() == Some(0) {
            return Err(Failure::NoAddressSpace);
        }
        let (schema, declared) = (model.schema(), model.parameters().clone());
        let prepare: Prepare<'_> = Box::new(|tuning, start| {
            let Samples { all, skipped, read, warnings } = load()?;
            interrupt::defer();
            let fit = progress::with_task_count(rt, "preparing", 0, || match self.settings.mode {
                Mode::Folded => tuning.fold(rt, model, start, all),
                Mode::Tape => tuning.tape(rt, model, start, all),
            });
            Ok(Prepared { fit: fit.map_err(|cause| self.failure(cause))?, skipped, read, warnings })
        });
        self.tune(rt, outputs, (&schema, &declared), T::IS_BUILT_IN, prepare)
    }

    /// Apart from [`run_on`](Self::run_on), so that it is compiled once for all evaluations.
    fn tune(
        &self,
        rt: &Runtime,
        outputs: &mut Outputs,
        (schema, declared): (&Schema, &Parameters),
        is_built_in: bool,
        prepare: Prepare<'_>,
    ) -> Result<()> {
        let mut tuning = self
            .settings
            .tuning(&self.inputs.paths())?
            .force(self.options.force)
            .origin(self.start.origin(is_built_in));
        let mut warnings = Vec::new();
        let (start, saved_k) =
            self.start.parameters(declared, schema, self.settings.seed, &mut warnings)?;
        // An engine may load its weights from anywhere.
        #[cfg(feature = "mpi")]
        ranks::agree(rt, "the evaluation's weights", format!("{start:?}"))?;
        let saved_k = saved_k.filter(|_| self.settings.k.is_none());
        if saved_k.is_some() {
            tuning = tuning.k(saved_k);
        }
        let resume = self.checkpoints.resumed(self.settings.epochs)?;
        if let Some(checkpoint) = &resume {
            tuning = tuning.holdout_like(checkpoint);
        }
        if self.settings.optimizer() == Optimizer::Newton && tuning.is_for_adam() {
            let idle = "--lr, --schedule, --batch and --weight-decay do nothing for Gauss-Newton";
            warnings.push(warn(idle.into()));
        }

        if rt.rank() == 0 {
            self.check_unnamed(schema)?;
            let engines = (!is_built_in).then(|| declared.values());
            warnings.extend(self.sources.check(&start, engines)?.map(warn));
        }
        let first = start.clone();
        let own = if is_built_in { &first } else { declared }.values().to_vec();

        let began = Instant::now();
        let Prepared { fit, skipped, read, warnings: of_check } = prepare(&tuning, start)?;
        let prepared = Instant::now();
        warnings.extend(of_check);
        if !self.options.force {
            let first = || fit.first_checkpoint().map_err(|cause| self.failure(cause));
            self.checkpoints.check_replaced(rt, || resume.clone().map_or_else(first, Ok))?;
        }
        let (mut watch, mut history) = (watch(self.settings.epochs), Vec::new());
        let result =
            fit.run_saving(resume, self.checkpoints.saver(outputs, &mut warnings), |progress| {
                history.extend(self.report.is_some().then_some(progress));
                watch(progress)
            });
        drop(watch);
        let tuned = match result.map_err(|cause| self.failure(cause))? {
            TuneOutcome::Tuned(tuned) => tuned,
            TuneOutcome::Stopped(checkpoint) => {
                let save = || {
                    self.checkpoints.save_stopped(outputs, &checkpoint, self.weights_file(schema))
                };
                let saved = (rt.rank() == 0).then(save).flatten().as_deref().map(name);
                // If another rank exited before the checkpoint is saved, the launcher would kill
                // rank 0.
                rt.barrier()?;
                return Err(Failure::Paused { epochs: checkpoint.epochs(), checkpoint: saved });
            }
        };
        let report = Report { rt, place: fit.place(), spread: 1, time: read.elapsed() };
        let stages = [read - began, prepared - read, prepared.elapsed()];

        let weights = SavedWeights::new(tuned.weights.clone(), Some(fit.k().0));
        let is_judged = self.trains() && !self.options.force && !self.sources.paths.is_empty();
        let (baselines, wants_holdout) =
            (Baselines { start: first.values(), own: &own }, self.settings.holdout != Some(0.0));
        let judge =
            || write_check::reason_to_withhold(fit.objective(), &tuned, baselines, wants_holdout);
        let reason_to_withhold = is_judged.then(judge).transpose()?.flatten();
        let (written, is_k_saved) = (Written::default(), saved_k.is_some());
        let mut summary = Summary {
            schema,
            skipped,
            warnings,
            fit: &fit,
            start: &first,
            tuned: &tuned,
            written,
            is_k_saved,
        };
        let page = Page { summary: &summary, inputs: self.inputs.names(), history: &history };
        if rt.rank() == 0 {
            let html = || page.html();
            summary.written =
                self.write(outputs, schema, (&first, &weights), reason_to_withhold, html)?;
        }
        if !self.options.json {
            return summary.print(&report);
        }
        let printed = report.print_json(summary.json(&weights, stages)?);
        if report::is_truncated() {
            self.save_unprinted(outputs, schema, &weights);
        }
        printed
    }

    /// Names the file that is at fault, or else the position files.
    fn failure(&self, cause: TuneError) -> Failure {
        use warpline_fit::Error::{Checkpoint, DeadWeights, OtherRun};
        match (cause, &self.checkpoints.resume) {
            (TuneError::Fit(cause @ Checkpoint { .. }), _) => cause.into(),
            (TuneError::Fit(cause @ OtherRun { what }), Some(path)) if what.contains("samples") => {
                let cause = format!("{cause} (--skip-bad and --keep-noisy change them too)");
                Failure::Check { inputs: name(path), cause }
            }
            (cause @ TuneError::Fit(OtherRun { .. }), Some(path)) => {
                Failure::Tune { inputs: name(path), cause }
            }
            (TuneError::BadLabels(cause), _) => Failure::Check {
                inputs: cause
                    .file
                    .map_or_else(|| self.inputs.names(), |at| name(self.inputs.paths()[at])),
                cause: format!("{cause} (--force tunes on them anyway)"),
            },
            (TuneError::Fit(cause @ DeadWeights { .. }), _) => Failure::Check {
                inputs: self.inputs.names(),
                cause: format!(
                    "{cause} (start them elsewhere, --freeze them, or go on with --force)"
                ),
            },
            (cause, _) => Failure::Tune { inputs: self.inputs.names(), cause },
        }
    }
}

/// Shows the loss, and stops the run once it is interrupted.
fn watch(total: Option<u64>) -> impl FnMut(Progress) -> ControlFlow<()> {
    let (mut bar, mut held) = (Bar::new(String::new()), String::new());
    move |Progress { epochs, loss, holdout_loss, .. }| {
        if let Some(loss) = holdout_loss {
            held = format!(", held out {loss:.8}");
        }
        bar.set_labelled(format!("epoch {epochs}: loss {loss:.8}{held}"), epochs, total);
        if interrupt::is_requested() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    }
}

/// Prints a warning, and gives it back for the summary.
fn warn(message: String) -> String {
    report::note(format_args!("warning: {message}"));
    message
}
