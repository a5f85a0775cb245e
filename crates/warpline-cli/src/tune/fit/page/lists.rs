//! Weights as the rows of a table.

use maud::{Markup, html};
use warpline_chess::Tuned;
use warpline_fit::{Parameters, Table};

use super::squares::Squares;
use super::{Page, by_orientation};

/// The most rows in a list of the weights that moved most.
const LISTED: usize = 25;

impl Page<'_> {
    /// The first of these weights, which are in the order of how far they moved.
    pub(super) fn list(
        &self,
        heading: &str,
        weights: impl ExactSizeIterator<Item = usize>,
        squares: &Squares<'_>,
    ) -> Markup {
        let more = weights.len().saturating_sub(LISTED);
        let row = |weight: usize| {
            let square = |from_a8| squares.square(weight, from_a8).map(|square| html! { (square) });
            let name = html! {
                (self.summary.start.name_of(weight).unwrap_or_default())
                @if let (Some(near), Some(far)) = (square(false), square(true)) {
                    " (" (by_orientation([near, far])) ")"
                }
            };
            row(name, &[weight], self.summary.start, self.summary.tuned)
        };
        html! {
            (table(heading, weights.take(LISTED).map(row)))
            @if more > 0 { p.note { (more) " more moved less." } }
        }
    }
}

/// Tables of one entry each.
pub fn singles(tables: &[&Table], start: &Parameters, tuned: &Tuned) -> Markup {
    let row = |table: &&Table| {
        row(html! { (table.name) }, &Vec::from_iter(table.range.clone()), start, tuned)
    };
    let has_pairs = tables.iter().any(|table| table.has_pairs);
    table(
        if has_pairs { "single weight (mg, eg)" } else { "single weight" },
        tables.iter().map(row),
    )
}

fn table(heading: &str, rows: impl Iterator<Item = Markup>) -> Markup {
    html! {
        table.list {
            tr { @for title in [heading, "start", "tuned", "change", "positions"] { th { (title) } } }
            @for row in rows { (row) }
        }
    }
}

/// For a number, or the halves of a pair.
fn row(name: Markup, weights: &[usize], start: &Parameters, tuned: &Tuned) -> Markup {
    let (before, after) = (start.values(), &tuned.weights);
    let columns: [&dyn Fn(usize) -> String; 4] = [
        &|at| format!("{:.1}", before[at]),
        &|at| format!("{:.1}", after[at]),
        &|at| {
            if start.is_frozen(at) {
                "frozen".into()
            } else {
                format!("{:+.1}", after[at] - before[at])
            }
        },
        &|at| tuned.usage[at].to_string(),
    ];
    let cell = |column: &dyn Fn(usize) -> String| {
        Vec::from_iter(weights.iter().map(|&at| column(at))).join(", ")
    };
    html! { tr { td { (name) } @for column in columns { td { (cell(column)) } } } }
}
