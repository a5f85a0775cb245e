//! The report of a decomposition.

use std::time::Duration;

use serde_json::{Map, Value};
use warpline::Runtime;
use warpline_linalg::Real;

use crate::failure::Result;
use crate::report::Report;

/// How many values the table shows from each end.
const SHOWN: usize = 4;

pub struct Figures {
    /// The shapes, and the rank if there is one.
    counts: Vec<(&'static str, usize)>,
    pub residual: Option<f64>,
    /// The eigenvalues or singular values, ascending.
    values: Vec<f64>,
    precision: &'static str,
    time: Duration,
}

impl Figures {
    pub fn new<R: Real>(counts: Vec<(&'static str, usize)>, values: &[R], time: Duration) -> Self {
        // The sum has no negative zero.
        let mut values = Vec::from_iter(values.iter().map(|value| value.to_f64() + 0.0));
        values.sort_by(f64::total_cmp);
        Self { counts, residual: None, values, precision: R::NAME, time }
    }

    pub fn print_json(&self, rt: &Runtime) -> Result<()> {
        let counts = self.counts.iter().map(|&(key, count)| (key, Value::from(count)));
        let keys = counts.chain(self.residual.map(|norm| ("residual", norm.into()))).chain([
            ("smallest", self.values.first().copied().into()),
            ("largest", self.values.last().copied().into()),
            ("precision", self.precision.into()),
        ]);
        Report::of_used_devices(rt, self.time)
            .print_json(Map::from_iter(keys.map(|(key, value)| (key.into(), value))))
    }

    pub fn print_table(&self, rt: &Runtime) -> Result<()> {
        let mut rows =
            Vec::from_iter(self.counts.iter().map(|&(key, count)| (key, count.to_string())));
        rows.extend(self.residual.map(|norm| ("residual", rounded(norm))));
        if !self.values.is_empty() {
            rows.push(("smallest", first_few(self.values.iter())));
            rows.push(("largest", first_few(self.values.iter().rev())));
        }
        Report::of_used_devices(rt, self.time).print_table(&rows)
    }
}

fn first_few<'a>(values: impl Iterator<Item = &'a f64>) -> String {
    Vec::from_iter(values.take(SHOWN).copied().map(rounded)).join("  ")
}

/// To the six digits that `f32` has too, with an exponent in place of many zeros.
fn rounded(value: f64) -> String {
    let value: f64 = format!("{value:.5e}").parse().unwrap_or(value);
    if value.abs() < 1e6 { format!("{value:?}") } else { format!("{value:e}") }
}
