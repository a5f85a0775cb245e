//! Heat maps of the tables: on a board where a table is by square, and else in a grid of its shape.
//!
//! A cell has both its tuned value and its change, and the style sheet shows the one that is chosen.

use maud::{Markup, html};
use warpline_chess::Tuned;
use warpline_fit::{Parameters, Table};

/// The most cells on a page, and in a map.
const MOST_CELLS: usize = 16_384;
const LARGEST_MAP: usize = 256;
const WIDEST_MAP: usize = 16;

/// The first or second halves of neighbouring entries of a table.
struct Map {
    name: String,
    /// Indices of weights, in the table's order.
    cells: Vec<usize>,
    columns: usize,
    is_board: bool,
}

pub fn draw(start: &Parameters, tuned: &Tuned) -> Markup {
    let (mut tables, mut left_out, mut cells) = (Vec::new(), Vec::new(), 0);
    for table in start.tables() {
        match maps(table).filter(|_| cells + table.range.len() <= MOST_CELLS) {
            Some(maps) => {
                cells += table.range.len();
                tables.push(Vec::from_iter(maps));
            }
            None => left_out.push(&*table.name),
        }
    }
    let (boards, grids): (Vec<_>, Vec<_>) = tables.iter().flatten().partition(|map| map.is_board);
    let starts_at_a8 = starts_at_a8(&boards, &tuned.usage);
    html! {
        section.maps {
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
                div.figures { @for map in maps { (map.draw(start, tuned)) } }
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

/// Engines count squares from a1 or from a8. Men stand mostly in their own half, so the half of the
/// boards that more positions depend on is White's.
fn starts_at_a8(boards: &[&Map], usage: &[u64]) -> bool {
    let half = |first: usize| -> u64 {
        boards.iter().flat_map(|map| &map.cells[first..first + 32]).map(|&at| usage[at]).sum()
    };
    half(32) > half(0)
}

/// `None` if they would be too large to read.
fn maps(table: &Table) -> Option<impl Iterator<Item = Map>> {
    // The sides that are drawn, and the entries in one map.
    let (sides, size, is_board) = match table.shape[..] {
        [.., 64] => (1, 64, true),
        [.., 6, 8, 8] => (2, 64, true),
        [.., 384 | 768] => (1, 64, true),
        [.., rows, columns] if columns <= WIDEST_MAP => (2, rows * columns, false),
        [.., len] => (1, len, false),
        [] => (0, 1, false),
    };
    let (outer, inner) = table.shape.split_at(table.shape.len() - sides);
    let columns = if is_board { 8 } else { inner.last().map_or(1, |&len| len.min(WIDEST_MAP)) };
    let halves: &[&str] = if table.has_pairs { &[".mg", ".eg"] } else { &[""] };
    let (entries, span) = (table.range.len() / halves.len(), inner.iter().product::<usize>());
    let map = move |first: usize, half: usize| {
        let (mut name, mut stride) = (table.name.clone(), entries);
        for side in outer {
            stride /= side;
            name += &format!("[{}]", first / stride % side);
        }
        if size < span {
            name += &format!("[{}..{}]", first % span, first % span + size);
        }
        let weight = |entry: usize| table.range.start + entry * halves.len() + half;
        let cells = (first..first + size).map(weight).collect();
        Map { name: name + halves[half], cells, columns, is_board }
    };
    let both = move |first| (0..halves.len()).map(move |half| map(first, half));
    (1..=LARGEST_MAP).contains(&size).then(|| (0..entries).step_by(size).flat_map(both))
}

impl Map {
    fn draw(&self, start: &Parameters, tuned: &Tuned) -> Markup {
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
            let (name, value) = (start.name_of(at).unwrap_or_default(), weights[at]);
            let title =
                format!("{name}: {:.2} → {value:.2}, in {} positions", before[at], usage[at]);
            let [height, moved] = [height(at) / highest, change(at) / largest].map(colour);
            let colours = (usage[at] > 0).then(|| format!("--value:{height};--change:{moved}"));
            html! { div title=(title) style=[colours] { b { (short(value)) } i { (short(change(at))) } } }
        };
        html! {
            figure.map.board[self.is_board] {
                figcaption { (self.name) }
                div.rows {
                    @for (index, row) in self.cells.chunks(self.columns).enumerate() {
                        div.row {
                            @if self.is_board {
                                span.from-a1 { (index + 1) } span.from-a8 { (8 - index) }
                            }
                            @for at in row { (cell(at)) }
                        }
                    }
                }
                @if self.is_board {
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
