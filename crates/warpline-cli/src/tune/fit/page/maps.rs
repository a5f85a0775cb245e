//! Heat maps of the tables: on a board where a table is by square, and else in a grid of its shape.
//!
//! A cell has both its tuned value and its change, and the style sheet shows the one that is chosen.

use maud::{Markup, html};
use warpline_chess::Tuned;
use warpline_fit::{Parameters, Table};

use super::squares::{Boards, Squares};
use super::{by_orientation, lists};

/// The most cells on a page, and in a map.
const MAX_CELLS: usize = 16_384;
const LARGEST_MAP: usize = 256;
const WIDEST_MAP: usize = 16;

/// The first or second halves of neighbouring entries of a table.
struct Map {
    name: String,
    /// Indices of weights, in the table's order.
    cells: Vec<usize>,
    columns: usize,
    boards: Option<Boards>,
}

pub fn draw(start: &Parameters, tuned: &Tuned, squares: &Squares<'_>) -> Markup {
    let (mut all, mut singles, mut left_out, mut cells) = (Vec::new(), Vec::new(), Vec::new(), 0);
    for table in start.tables() {
        match maps(table).filter(|_| cells + table.range.len() <= MAX_CELLS) {
            Some(_) if table.shape.is_empty() => singles.push(table),
            Some(maps) => all.extend(maps),
            None => {
                left_out.push(&*table.name);
                continue;
            }
        }
        cells += table.range.len();
    }
    let (boards, grids): (Vec<_>, Vec<_>) = all.iter().partition(|map| map.boards.is_some());
    let starts_at_a8 = squares.starts_at_a8;
    html! {
        @if !singles.is_empty() { (lists::singles(&singles, start, tuned)) }
        section.maps hidden[all.is_empty() && left_out.is_empty()] {
            div.choices {
                span { "Show " (choice("show", "values", "tuned values", true))
                    (choice("show", "changes", "changes", false)) }
                @if !boards.is_empty() {
                    span { "A board's first entry is " (choice("first", "a1", "a1", !starts_at_a8))
                        (choice("first", "a8", "a8", starts_at_a8)) }
                }
            }
            p.note {
                "Blue is above a map's mean, or a rise; red is below it, or a fall. "
                "No position depends on a grey entry. Point at one for its numbers."
            }
            @for maps in [boards, grids] {
                div.figures { @for map in maps { (map.draw(start, tuned, squares)) } }
            }
            @if !left_out.is_empty() {
                p.note { "Too large to draw: " (left_out.join(", ")) }
            }
        }
    }
}

fn choice(group: &str, id: &str, text: &str, is_chosen: bool) -> Markup {
    html! { label { input type="radio" name=(group) id=(id) checked[is_chosen]; (text) } }
}

/// `None` if they would be too large to read.
fn maps(table: &Table) -> Option<impl Iterator<Item = Map>> {
    // The dimensions that are drawn, and the entries in one map.
    let boards = Boards::of(table);
    let (dims, size) = match (boards, &table.shape[..]) {
        (Some(Boards { dims, size }), _) => (dims, size),
        (_, &[.., rows, columns]) if columns <= WIDEST_MAP => (2, rows * columns),
        (_, &[.., len]) => (1, len),
        (_, []) => (0, 1),
    };
    let (outer, inner) = table.shape.split_at(table.shape.len() - dims);
    let columns =
        if boards.is_some() { 8 } else { inner.last().map_or(1, |&len| len.min(WIDEST_MAP)) };
    let halves: &[&str] = if table.has_pairs { &[".mg", ".eg"] } else { &[""] };
    let (entries, span) = (table.range.len() / halves.len(), inner.iter().product::<usize>());
    let map = move |first: usize, half: usize| {
        let (mut name, mut stride) = (table.name.clone(), entries);
        for dim in outer {
            stride /= dim;
            name += &format!("[{}]", first / stride % dim);
        }
        if size < span {
            name += &format!("[{}..{}]", first % span, first % span + size);
        }
        let weight = |entry: usize| table.range.start + entry * halves.len() + half;
        let cells = (first..first + size).map(weight).collect();
        Map { name: name + halves[half], cells, columns, boards }
    };
    let both = move |first| (0..halves.len()).map(move |half| map(first, half));
    (1..=LARGEST_MAP).contains(&size).then(|| (0..entries).step_by(size).flat_map(both))
}

impl Map {
    fn draw(&self, start: &Parameters, tuned: &Tuned, squares: &Squares<'_>) -> Markup {
        let (before, Tuned { weights, usage, .. }) = (start.values(), tuned);
        let seen = Vec::from_iter(self.cells.iter().copied().filter(|&at| usage[at] > 0));
        let mean = seen.iter().map(|&at| weights[at]).sum::<f64>() / seen.len().max(1) as f64;
        let [height, change]: [&dyn Fn(usize) -> f64; 2] =
            [&|at| weights[at] - mean, &|at| weights[at] - before[at]];
        let furthest = |of: &dyn Fn(usize) -> f64| {
            seen.iter().map(|&at| of(at).abs()).fold(f64::MIN_POSITIVE, f64::max)
        };
        let (highest, largest) = (furthest(height), furthest(change));
        let cell = |&at: &usize| {
            let (value, count) = (weights[at], usage[at]);
            let title = |from_a8| {
                let name = squares.name(at, from_a8);
                format!("{name}: {:.2} → {value:.2}, in {count} positions", before[at])
            };
            // A square's name covers its cell, so that the tooltip turns over with the board.
            let label = |from_a8| {
                html! { small title=(title(from_a8)) { (squares.square(at, from_a8).unwrap_or_default()) } }
            };
            let [height, moved] = [height(at) / highest, change(at) / largest].map(colour);
            let colours = (usage[at] > 0).then(|| format!("--value:{height};--change:{moved}"));
            html! {
                div title=[self.boards.is_none().then(|| title(false))] style=[colours] {
                    @if self.boards.is_some() { (by_orientation([false, true].map(label))) }
                    b { (short(value)) } i { (short(change(at))) }
                }
            }
        };
        html! {
            figure.map.board[self.boards.is_some()] {
                figcaption { (self.name) }
                div.rows {
                    @for (index, row) in self.cells.chunks(self.columns).enumerate() {
                        div.row {
                            @if let Some(row) = self.boards.map(|boards| boards.first_row() + index) {
                                (by_orientation([row + 1, 8 - row].map(|rank| html! { (rank) })))
                            }
                            @for at in row { (cell(at)) }
                        }
                    }
                }
                @if self.boards.is_some() {
                    div.row { span {} @for file in 'a'..='h' { span.file { (file) } } }
                }
            }
        }
    }
}

/// From red at -1 through white to blue at 1, always light enough for black text.
fn colour(share: f64) -> String {
    let full = if share < 0.0 { [235.0, 115.0, 90.0] } else { [90.0, 155.0, 225.0] };
    let [r, g, b] = full.map(|channel: f64| (255.0 + (channel - 255.0) * share.abs()) as u8);
    format!("#{r:02x}{g:02x}{b:02x}")
}

/// Rounded as `--write` rounds, unless that would not fit a cell.
fn short(value: f64) -> String {
    if value.abs() < 99_999.5 { (value.round() as i32).to_string() } else { format!("{value:.0e}") }
}
