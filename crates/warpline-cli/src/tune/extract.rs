//! `warpline tune extract`.

use std::num::NonZeroUsize;
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use serde_json::{Map, Value};
use warpline::{Place, Runtime};
use warpline_chess::{ExtractError, Extracted, Extraction};

use crate::failure::{Failure, Result, name};
use crate::options::Options;
use crate::progress::Bar;
use crate::report::{self, Report};
use crate::trace::{StagedTrace, TraceFile};
use crate::{files, target};

/// Turn games into quiet, labelled positions
#[derive(clap::Args)]
pub struct Extract {
    /// PGN files, with or without zstd or gzip
    #[arg(required = true, value_name = "GAMES.pgn")]
    games: Vec<PathBuf>,

    /// Write the positions here, as text
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,

    /// Take no position from the first N half-moves of a game
    #[arg(long, value_name = "N", default_value_t = 0)]
    skip_plies: usize,

    /// Take at most N positions from a game, evenly spread [default: all]
    #[arg(long, value_name = "N")]
    per_game: Option<NonZeroUsize>,

    /// Leave out positions that are scored beyond CP centipawns for either side
    #[arg(long, value_name = "CP")]
    max_score: Option<u32>,

    /// Write a position only the first time that it comes
    #[arg(long)]
    unique: bool,

    /// Use games that were lost on time, by an illegal move or by a disconnection
    #[arg(long)]
    keep_forfeits: bool,

    /// Count and skip bad games, instead of failing on the first
    #[arg(long)]
    skip_bad: bool,

    #[command(flatten)]
    options: Options,
}

impl Extract {
    pub fn run(self) -> Result<()> {
        if self.games.iter().any(|input| files::are_same(input, &self.output)) {
            return Err(Failure::OutputOverFile(name(&self.output)));
        }
        let paths: Vec<_> = self.games.iter().chain([&self.output]).map(PathBuf::as_path).collect();
        self.options.run(&paths, |rt, trace| {
            let target = target::check(&self.output).map_err(|cause| self.unwritten(cause))?;
            let began = Instant::now();
            let extracted = self.write(rt, &target, trace)?;
            self.print(
                &Report { rt, place: Place::Cpu, spread: 1, time: began.elapsed() },
                extracted,
            )
        })
    }

    /// Writes the positions and the trace in full before either takes its name.
    fn write(
        &self,
        rt: &Runtime,
        target: &Path,
        trace: &mut Option<TraceFile>,
    ) -> Result<Extracted> {
        let Self { skip_plies, per_game, max_score, unique, keep_forfeits, skip_bad, .. } = *self;
        let settings =
            Extraction { skip_plies, per_game, max_score, unique, keep_forfeits, skip_bad };
        let interrupted = files::defer_interrupts();
        let temporary = target::temporary_beside(target).map_err(|error| self.unwritten(error))?;
        let mut bar = Bar::new("extracting".into());
        let watch = |done, total| {
            bar.tell("extracting".into(), done, Some(total).filter(|&total| total > 0));
            if interrupted.load(Relaxed) {
                ControlFlow::Break(())
            } else {
                ControlFlow::Continue(())
            }
        };
        let extracted = match settings.run_watched(rt, &self.games, temporary.as_file(), watch) {
            // An interrupt also ends what feeds a pipe, which may show as a file that is cut off.
            _ if interrupted.load(Relaxed) => return Err(Failure::Interrupted),
            Err(ExtractError::Write(error)) => return Err(self.unwritten(error)),
            outcome => outcome?,
        };
        temporary.as_file().sync_all().map_err(|error| self.unwritten(error))?;
        let trace = trace.take().map(TraceFile::stage).transpose()?;
        temporary.persist(target).map_err(|failed| self.unwritten(failed.error))?;
        trace.map_or(Ok(()), StagedTrace::commit)?;
        Ok(extracted)
    }

    fn unwritten(&self, cause: impl Into<warpline_linalg::file::Cause>) -> Failure {
        Failure::Output { file: name(&self.output), cause: cause.into() }
    }

    fn print(&self, report: &Report, extracted: Extracted) -> Result<()> {
        let Extracted { counts, positions, scored, repeats, first_skipped, .. } = extracted;
        let written = [("positions", positions), ("scored", scored), ("repeats", repeats)];
        let rows = counts.named().into_iter().chain(written);
        let first_skipped = first_skipped.map(|bad| bad.to_string());
        if self.options.json {
            let mut keys: Map<_, _> = rows.map(|(key, count)| (key.into(), count.into())).collect();
            keys.insert("first_skipped".into(), Value::from(first_skipped));
            return report.print_json(keys);
        }
        if let Some(first) = first_skipped {
            report::print(&format!("first skipped: {first}\n\n"))?;
        }
        report.print_table(&rows.map(|(key, count)| (key, count.to_string())).collect::<Vec<_>>())
    }
}
