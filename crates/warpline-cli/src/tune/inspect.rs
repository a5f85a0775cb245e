//! `warpline tune inspect`.

use std::time::Instant;

use serde::Serialize;
use warpline::{Place, Runtime};
use warpline_chess::{FileSummary, Form};
use warpline_io::Files;

use super::positions::PositionFiles;
use crate::failure::{Result, name};
use crate::options::Options;
use crate::report::{self, Report};

/// Say what position files hold
#[derive(clap::Args)]
pub struct Inspect {
    #[command(flatten)]
    inputs: PositionFiles,

    #[command(flatten)]
    options: Options,
}

impl Inspect {
    pub fn run(self) -> Result<()> {
        self.options.run(Files::new().reads(self.inputs.paths()), |rt, _| self.run_on(rt))
    }

    fn run_on(&self, rt: &Runtime) -> Result<()> {
        let began = Instant::now();
        let summaries = self.inputs.read(rt)?.files;
        let report = Report { rt, place: Place::Cpu, spread: 1, time: began.elapsed() };

        let counts = Counts::of(&summaries);
        if self.options.json {
            let files = summaries.iter().map(File::new).collect();
            return report.print_json(Inspected { counts, files });
        }
        report::print(&summaries.iter().map(describe).collect::<String>())?;
        let Counts { positions, wins, draws, losses, scored, skipped } = counts;
        let rows = [
            ("positions", positions),
            ("wins", wins),
            ("draws", draws),
            ("losses", losses),
            ("scored", scored),
            ("skipped", skipped),
        ];
        report.print_table(&rows.map(|(key, count)| (key, count.to_string())))
    }
}

/// A paragraph on one file.
fn describe(file: &FileSummary) -> String {
    let FileSummary { form, positions, wins, draws, losses, scored, skipped, .. } = file;
    let side = if *form == Form::Bullet { "the mover" } else { "White" };
    let mut text = format!("{}: {form}\n", name(&file.path));
    text +=
        &format!("  {positions} positions: {wins} won, {draws} drawn, {losses} lost by {side}\n");
    if *scored > 0 {
        let unit = if file.scores_in_pawns { "pawns" } else { "centipawns" };
        let side = if file.scores_for_mover { "the mover" } else { side };
        text += &format!("  {scored} with a score, written in {unit} for {side}\n");
    }
    if file.noisy > 0 {
        text += &format!("  {} more left out as not quiet; --keep-noisy keeps them\n", file.noisy);
    }
    if let Some(first) = &file.first_skipped {
        text += &format!("  {skipped} skipped, first {}: {}\n", first.entry, first.flaw);
    }
    text + "\n"
}

#[derive(Serialize)]
struct Inspected {
    #[serde(flatten)]
    counts: Counts,
    files: Vec<File>,
}

#[derive(Serialize)]
struct Counts {
    positions: u64,
    wins: u64,
    draws: u64,
    losses: u64,
    scored: u64,
    skipped: u64,
}

impl Counts {
    fn of(files: &[FileSummary]) -> Self {
        let sum = |count: fn(&FileSummary) -> u64| files.iter().map(count).sum();
        Self {
            positions: sum(|file| file.positions),
            wins: sum(|file| file.wins),
            draws: sum(|file| file.draws),
            losses: sum(|file| file.losses),
            scored: sum(|file| file.scored),
            skipped: sum(|file| file.skipped),
        }
    }
}

#[derive(Serialize)]
struct File {
    path: String,
    form: String,
    #[serde(flatten)]
    counts: Counts,
    noisy: u64,
    scores_in_pawns: bool,
    scores_for_mover: bool,
    first_skipped: Option<String>,
}

impl File {
    fn new(file: &FileSummary) -> Self {
        Self {
            path: file.path.display().to_string(),
            form: file.form.to_string(),
            counts: Counts::of(std::slice::from_ref(file)),
            noisy: file.noisy,
            scores_in_pawns: file.scores_in_pawns,
            scores_for_mover: file.scores_for_mover,
            first_skipped: file.first_skipped.as_ref().map(ToString::to_string),
        }
    }
}
