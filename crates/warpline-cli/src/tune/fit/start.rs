//! The flags that say where the weights start, and how far they may go.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

use warpline_chess::{Origin, SavedWeights, Schema};
use warpline_fit::{Parameters, Table};

use crate::failure::{Failure, Result, name};

#[derive(clap::Args)]
#[command(next_help_heading = "Weights")]
pub struct Start {
    /// The starting weights: default, zero, random (by --seed), or a .json file that -o wrote. zero
    /// and random leave frozen weights at their defaults
    #[arg(long, value_name = "default|zero|random|FILE", default_value = "default")]
    init: PathBuf,

    /// Tune only this group, table, part or pattern, such as '*_mobility' or 'squares[*][8..16]', and
    /// freeze all else; may be repeated
    #[arg(long, value_name = "NAME")]
    only: Vec<String>,

    /// Keep such weights as they start; may be repeated
    #[arg(long, value_name = "NAME")]
    freeze: Vec<String>,

    /// Keep such weights within bounds, of which one may be left out; may be repeated
    #[arg(long = "bound", value_name = "NAME=LOW..HIGH", value_parser = bound)]
    bounds: Vec<(String, RangeInclusive<f64>)>,
}

impl Start {
    pub fn file(&self) -> Option<&Path> {
        let is_word =
            ["default", "zero", "random"].iter().any(|word| self.init.as_os_str() == *word);
        (!is_word).then_some(&self.init)
    }

    pub fn origin(&self, is_built_in: bool) -> Origin {
        match self.init.to_str() {
            Some("random") => Origin::Random,
            Some("default" | "zero") if is_built_in => Origin::Guess,
            _ => Origin::Engine,
        }
    }

    /// The parameters to begin with, and the K that their file has.
    pub fn parameters(
        &self,
        defaults: &Parameters,
        schema: &Schema,
        seed: u64,
        warnings: &mut Vec<String>,
    ) -> Result<(Parameters, Option<f64>)> {
        let misused = |flag, cause| {
            let tables = Vec::from_iter(defaults.tables().iter().map(|table| &*table.name));
            let mut cause = format!("{cause}; the tables are {}", tables.join(", "));
            // An engine's ungrouped tables are in one that has no plain name.
            let groups = defaults.tables().iter().map(|table| &*table.group);
            let groups = BTreeSet::from_iter(groups.filter(|group| !group.contains(' ')));
            if !groups.is_empty() {
                cause += &format!("; the groups are {}", Vec::from_iter(groups).join(", "));
            }
            Failure::Flag { flag, cause }
        };
        // The bounds come first, since they replace the model's own.
        let mut start = defaults.clone();
        for (name, bounds) in &self.bounds {
            start.bound(name, bounds.clone()).map_err(|cause| misused("--bound", cause))?;
        }
        for name in &self.freeze {
            start.freeze(name).map_err(|cause| misused("--freeze", cause))?;
        }
        if !self.only.is_empty() {
            start.freeze_except(&self.only).map_err(|cause| misused("--only", cause))?;
            if (0..start.len()).all(|at| start.is_frozen(at)) {
                return Err(Failure::Flag {
                    flag: "--only",
                    cause: "--freeze covers all that it names".into(),
                });
            }
        }
        let Some(path) = self.file() else {
            let mut values = match self.init.to_str() {
                Some("zero") => vec![0.0; defaults.len()],
                Some("random") => random(defaults, &start, seed),
                _ => defaults.values().into(),
            };
            for at in (0..values.len()).filter(|&at| start.is_frozen(at)) {
                values[at] = defaults.values()[at];
            }
            start.set_values(&values)?;
            return Ok((start, None));
        };
        let SavedWeights { values, k, .. } = schema.read(path)?;
        start.set_values(&values)?;
        if let Some(at) = (0..values.len()).find(|&at| values[at] != start.values()[at]) {
            let (file, weight) = (name(path), start.name_of(at).unwrap_or_default());
            let moved =
                format!("{file}: weights beyond their bounds start at them, first {weight}");
            warnings.push(super::warn(moved));
        }
        Ok((start, k))
    }
}

/// Values of about half the size of each table's defaults, so that sums stay where a sigmoid is steep.
/// `limited` has the bounds.
fn random(defaults: &Parameters, limited: &Parameters, seed: u64) -> Vec<f64> {
    let (mut values, mut random) = (defaults.values().to_vec(), fastrand::Rng::with_seed(seed));
    for Table { range, has_pairs, .. } in defaults.tables() {
        // A zero among other numbers is mostly an entry that nothing uses, and would stay as drawn.
        let is_blank = values[range.clone()].iter().all(|&value| value == 0.0);
        let width = 1 + usize::from(*has_pairs);
        for half in 0..width {
            let weights = range.clone().skip(half).step_by(width);
            let weights = Vec::from_iter(weights.filter(|&at| is_blank || values[at] != 0.0));
            let (middle, reach) = spread(weights.iter().map(|&at| values[at]).collect());
            for at in weights {
                let [least, most] = limited.limits(at);
                let middle = middle.clamp(least, most);
                let (low, high) = ((middle - reach).max(least), (middle + reach).min(most));
                values[at] = low + (high - low) * random.f64();
            }
        }
    }
    values
}

/// The middle of what is drawn in place of these, and how far that reaches to each side. A sign that
/// all have is kept, and zero avoided: they may be factors or divisors.
fn spread(mut defaults: Vec<f64>) -> (f64, f64) {
    defaults.sort_by(|a, b| a.abs().total_cmp(&b.abs()));
    match defaults.get(defaults.len().saturating_sub(1) / 2) {
        None | Some(0.0) => (0.0, 0.5),
        Some(&median) if defaults.iter().all(|value| value.signum() == median.signum()) => {
            (median / 2.0, median.abs() / 4.0)
        }
        Some(&median) => (0.0, median.abs() / 2.0),
    }
}

fn bound(text: &str) -> Result<(String, RangeInclusive<f64>), &'static str> {
    let end = |text: &str, open: f64| match text {
        "" => Some(open),
        _ => text.parse().ok().filter(|&end: &f64| end.is_finite() || end == open),
    };
    let parse = || {
        let (name, range) = text.rsplit_once('=')?;
        let (low, high) = range.split_once("..").filter(|_| !range.contains("..."))?;
        Some((name.to_owned(), end(low, f64::NEG_INFINITY)?..=end(high, f64::INFINITY)?))
    };
    match parse() {
        Some((_, bounds)) if bounds.is_empty() => Err("LOW must be at most HIGH"),
        parsed => parsed.ok_or("it must be like material=0..2000, or material=0.."),
    }
}
