//! What a tune reports, for people and as JSON.

use std::time::Duration;

use serde_json::{Value, json};
use warpline_chess::{Fit, RareWeight, SavedWeights, Schema, Tuned, WeightsFormat};
use warpline_fit::{Gain, Optimizer, Parameters};

use super::outputs::Written;
use super::page::Squares;
use super::sources::Change;
use crate::failure::{Result, name, names};
use crate::report::{self, Report};

/// The rare weights that the table names.
const NAMED: usize = 5;
const UNCHANGED: &str = "no epoch beat the starting weights beyond the error; try more games";

type Row = (&'static str, String);

pub struct Summary<'a> {
    pub schema: &'a Schema,
    pub skipped: u64,
    /// What has been said on stderr.
    pub warnings: Vec<String>,
    pub fit: &'a Fit,
    pub start: &'a Parameters,
    pub tuned: &'a Tuned,
    pub written: Written,
    /// Whether K is that of `--init FILE`.
    pub is_k_saved: bool,
}

impl Summary<'_> {
    /// `stages` are the times of reading, preparing and training.
    pub fn json(&self, weights: &SavedWeights, stages: [Duration; 3]) -> Result<Value> {
        let Tuned { before, after, rounded, gain, rare, .. } = self.tuned;
        let [reading, preparing, training] = stages.map(|time| time.as_secs_f64());
        let mut result = json!({
            "model": self.schema.model(),
            "positions": self.positions(),
            "holdout_positions": self.fit.objective().holdout_samples(),
            "skipped": self.skipped,
            "parameters": weights.values.len(),
            "k": self.fit.k().0,
            "k_source": self.k_source().0,
            "ridge": self.fit.ridge(),
            "optimizer": self.tuned.optimizer,
            "epochs": self.tuned.epochs,
            "loss": after.training,
            "holdout_loss": after.holdout,
            "start_loss": before.training,
            "start_holdout_loss": before.holdout,
            "rounded_loss": rounded.training,
            "rounded_holdout_loss": rounded.holdout,
            "holdout_gain": gain.map(|gain| gain.mean),
            "holdout_gain_error": gain.map(|gain| gain.error),
            "holdout_by_pawns": self.fit.objective().has_scattered_groups(),
            "pull": self.tuned.pull,
            "rare": Vec::from_iter(rare.iter().map(rare_as_json)),
            "unseen": self.tuned.unseen,
            "idle": self.tuned.idle,
            "dead": self.tuned.dead,
            "saturated": self.tuned.saturated,
            "warnings": self.warnings,
            "sources": self.written.sources,
            "withheld": self.written.withheld,
            "stage_seconds": {"reading": reading, "preparing": preparing, "training": training},
        });
        if self.written.weights.is_empty() {
            let text = self.schema.write(WeightsFormat::Json, weights);
            let text = text.map_err(|fault| fault.of("stdout".as_ref()))?;
            result["weights"] = serde_json::from_str(&text).expect("weights are written as JSON");
        }
        Ok(result)
    }

    /// The table, after the diff of a dry run.
    pub fn print(&self, report: &Report<'_>) -> Result<()> {
        let diffs = self.written.sources.iter().filter_map(|source| source.diff.as_deref());
        report::print(&diffs.collect::<String>())?;
        report.print_table(&self.table())
    }

    fn table(&self) -> Vec<Row> {
        let written = names(&self.written.weights);
        let sources = match &self.written.withheld {
            Some(why) => vec![format!("not changed, since {why}; --force writes them anyway")],
            None => Vec::from_iter(self.written.sources.iter().map(change_in_words)),
        };
        let outputs = present([
            ("weights", (!written.is_empty()).then_some(written)),
            ("sources", (!sources.is_empty()).then(|| sources.join(&format!("\n{:10}", "")))),
            ("report", self.written.page.as_deref().map(name)),
        ]);
        [self.facts(), self.weight_warnings(NAMED), outputs].concat()
    }

    /// What was tuned, and how well.
    pub fn facts(&self) -> Vec<Row> {
        let Tuned { weights, epochs, before, after, rounded, pull, .. } = self.tuned;
        let held = self.fit.objective().holdout_samples();
        let mut positions = format!("{}, {held} of them held out", self.positions());
        if self.fit.objective().has_scattered_groups() {
            positions += " by pawn structure, as the games are shuffled";
        }
        if let skipped @ 1.. = self.skipped {
            positions += &format!("; {skipped} skipped");
        }
        let optimizer =
            if self.tuned.optimizer == Optimizer::Newton { "Gauss-Newton" } else { "Adam" };
        let losses = |before: f64, after: f64, rounded: f64| {
            format!("{before:.8} -> {after:.8}, rounded {rounded:.8}")
        };
        let holdout = || Some(losses(before.holdout?, after.holdout?, rounded.holdout?));
        present([
            ("model", Some(format!("{}, {} weights", self.schema.model(), weights.len()))),
            ("positions", Some(positions)),
            ("k", Some(format!("{}, {}", self.fit.k().0, self.k_source().1))),
            ("epochs", Some(format!("{epochs} of {optimizer}"))),
            ("loss", Some(losses(before.training, after.training, rounded.training))),
            ("held out", holdout()),
            ("gain", (held > 0 && before != after).then(|| self.gain())),
            (
                "pull",
                pull.filter(|pull| pull.is_normal())
                    .map(|pull| format!("{pull:.0} positions for each weight, toward its start")),
            ),
        ])
    }

    fn gain(&self) -> String {
        let Some(gain @ Gain { mean, error, .. }) = self.tuned.gain else {
            return "unknown, since no whole game is held out".into();
        };
        if !gain.has_enough_groups() {
            return format!("{mean:.8}, on too few games to tell");
        }
        let verdict = if gain.is_real() { "real" } else { "no real gain" };
        format!("{mean:.8} with a standard error of {error:.8}: {verdict}")
    }

    /// Which weights to distrust. It names so many of the rare ones.
    pub fn weight_warnings(&self, named: usize) -> Vec<Row> {
        let Tuned { epochs, before, after, unseen, idle, dead, saturated, .. } = self.tuned;
        let flat =
            || format!("{}: their sigmoid is flat, so they learn nothing", saturated.join(", "));
        present([
            ("unchanged", (*epochs > 0 && before == after).then(|| UNCHANGED.into())),
            ("rare", self.rare(named)),
            ("unseen", (*unseen > 0).then(|| format!("{unseen} in no position"))),
            (
                "idle",
                (*idle > 0).then(|| format!("{idle} change no training position's evaluation")),
            ),
            (
                "dead",
                dead.first()
                    .map(|first| format!("{} without a gradient, first {first}", dead.len())),
            ),
            ("saturated", (!saturated.is_empty()).then(flat)),
        ])
    }

    fn rare(&self, named: usize) -> Option<String> {
        let (rare, enough) = (&self.tuned.rare, RareWeight::ENOUGH);
        let squares = Squares::new(self.start, &self.tuned.usage);
        let line = |RareWeight { name, positions, start, value, .. }: &RareWeight| {
            let name = squares.with_square(name);
            format!("\n{:12}{name} in {positions}: {start:.0} -> {value:.0}", "")
        };
        let moved = rare.iter().filter(|it| it.value.round() != it.start.round());
        let lines: String = moved.take(named).map(line).collect();
        let (count, which) =
            (rare.len(), if lines.is_empty() { "" } else { "; these moved most:" });
        (count > 0).then(|| format!("{count} in under {enough} positions{which}{lines}"))
    }

    /// As a word, and in words.
    fn k_source(&self) -> (&'static str, String) {
        match self.fit.k().1 {
            _ if self.is_k_saved => ("init", "from the file of the starting weights".into()),
            source => (source.name(), source.to_string()),
        }
    }

    fn positions(&self) -> usize {
        self.fit.objective().training_samples() + self.fit.objective().holdout_samples()
    }
}

fn present<const N: usize>(rows: [(&'static str, Option<String>); N]) -> Vec<Row> {
    rows.into_iter().filter_map(|(key, value)| Some((key, value?))).collect()
}

fn change_in_words(Change { file, tables, changed, diff }: &Change) -> String {
    let counted = |count, noun| format!("{count} {noun}{}", if count == 1 { "" } else { "s" });
    let verb = if diff.is_some() { "would change" } else { "changed" };
    format!(
        "{}: {verb} {} in {}",
        name(file.as_ref()),
        counted(*changed, "number"),
        counted(tables.len(), "table")
    )
}

fn rare_as_json(RareWeight { name, positions, start, value, .. }: &RareWeight) -> Value {
    json!({"name": name, "positions": positions, "start": start, "value": value})
}
