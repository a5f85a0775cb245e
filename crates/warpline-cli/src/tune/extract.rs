//! `warpline tune extract`.

use std::num::NonZeroUsize;
use std::ops::ControlFlow;
use std::path::PathBuf;
use std::time::Instant;

use serde_json::{Map, Value};
use warpline::{Place, Runtime};
use warpline_chess::{ExtractError, Extracted, Extraction, Viewpoint};
use warpline_io::{Cause, Files, Output, Staged};

use crate::failure::{Failure, Result};
use crate::interrupt;
use crate::options::Options;
use crate::progress::Bar;
use crate::report::{self, Report};

/// Turn games into quiet, labelled positions
#[derive(clap::Args)]
pub struct Extract {
    /// PGN files, with or without zstd or gzip
    #[arg(required = true, value_name = "GAMES.pgn")]
    games: Vec<PathBuf>,

    /// Write the positions here, as text; - is standard output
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

    /// Whose side all scores are from [default: what the games show; where they do not, scores are
    /// left out]
    #[arg(long, value_name = "SIDE")]
    scores_for: Option<Side>,

    /// Write a position only the first time that it comes
    #[arg(long)]
    unique: bool,

    /// Use games that were lost on time, by an illegal move or by a disconnection, or from a winning
    /// score
    #[arg(long)]
    keep_forfeits: bool,

    /// Count and skip bad games, instead of failing on the first
    #[arg(long)]
    skip_bad: bool,

    #[command(flatten)]
    options: Options,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Side {
    White,
    Mover,
}

impl Extract {
    pub fn run(self) -> Result<()> {
        let files = Files::new().reads(&self.games).writes([&self.output], Extraction::KIND);
        self.options.run(files, |rt, outputs| {
            let began = Instant::now();
            let (staged, extracted) = match self.stage(rt) {
                Err(failure) if failure.is_closed_stdout() => return Ok(()),
                result => result?,
            };
            outputs.write(|| Ok(staged.commit()?));
            self.print(
                &Report { rt, place: Place::Cpu, spread: 1, time: began.elapsed() },
                extracted,
            )
        })
    }

    fn stage(&self, rt: &Runtime) -> Result<(Staged, Extracted)> {
        let settings = Extraction::new()
            .skip_plies(self.skip_plies)
            .per_game(self.per_game)
            .max_score(self.max_score)
            .scores_for(self.scores_for.map(|side| match side {
                Side::White => Viewpoint::White,
                Side::Mover => Viewpoint::Mover,
            }))
            .unique(self.unique)
            .keep_forfeits(self.keep_forfeits)
            .skip_bad(self.skip_bad);
        let mut bar = Bar::new("extracting".into());
        let watch = |done, total| {
            bar.set_labelled("extracting".into(), done, Some(total).filter(|&total| total > 0));
            ControlFlow::Continue(())
        };
        interrupt::prepare_to_write();
        let mut draft = Output::new(&self.output)?.begin()?;
        let result = settings.run_watched(rt, &self.games, &mut draft, watch);
        let result = match result {
            Ok(extracted) => draft.finish().map(|staged| (staged, extracted)).map_err(Into::into),
            Err(ExtractError::Write(error)) => Err(Cause::from(error).of(&self.output).into()),
            Err(error) => Err(Failure::from(error)),
        };
        // An interrupt also ends what feeds a pipe, which then looks finished, or cut off.
        if interrupt::is_requested() {
            interrupt::end();
        }
        result
    }

    fn print(&self, report: &Report, extracted: Extracted) -> Result<()> {
        let Extracted { counts, positions, scored, unclear, unread, repeats, .. } = extracted;
        let Extracted { first_unread, first_skipped, .. } = extracted;
        if unclear > 0 {
            report::note(format_args!(
                "warning: the games do not show whose side some scores are from, so those were left out ({unclear} \
                 in all); if you know, say --scores-for white or --scores-for mover"
            ));
        }
        if let Some(first) = &first_unread {
            report::note(format_args!(
                "warning: some comments look like scores and were not read ({unread} in all); the first is {{{first}}}"
            ));
        }
        let written = [
            ("positions", positions),
            ("scored", scored),
            ("unclear", unclear),
            ("unread", unread),
            ("repeats", repeats),
        ];
        let rows = counts.named().chain(written);
        let first_skipped = first_skipped.map(|bad| bad.to_string());
        if self.options.json {
            let mut keys: Map<_, _> = rows.map(|(key, count)| (key.into(), count.into())).collect();
            keys.insert("first_skipped".into(), Value::from(first_skipped));
            keys.insert("first_unread".into(), Value::from(first_unread));
            return report.print_json(keys);
        }
        if let Some(first) = first_skipped {
            report::print(&format!("first skipped: {first}\n\n"))?;
        }
        report.print_table(&rows.map(|(key, count)| (key, count.to_string())).collect::<Vec<_>>())
    }
}
