//! `--report`: a tune as one page of HTML, which has no script and loads nothing.
//!
//! `html!` escapes whatever it is given, so names stay text. Only the style sheet goes in as it is.

mod curves;
mod lists;
mod maps;
mod squares;

use std::path::PathBuf;

use maud::{DOCTYPE, Markup, PreEscaped, html};
use warpline_fit::Progress;
use warpline_io::{Kind, is_stream};

pub use self::squares::Squares;
use super::summary::Summary;

const STYLE: &str = include_str!("style.css");
const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'";

/// A report page, which is recognised by its policy and its title.
pub const KIND: Kind = Kind::new("the page of a tune", |start| {
    let text = String::from_utf8_lossy(start);
    text.starts_with(DOCTYPE.0) && text.contains(POLICY) && text.contains("<title>Tuning ")
});

pub fn parse(text: &str) -> Result<PathBuf, &'static str> {
    let path = PathBuf::from(text);
    let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
    (extension == "html" || extension == "htm" || is_stream(&path))
        .then_some(path)
        .ok_or("it must end in .html")
}

pub struct Page<'a> {
    pub summary: &'a Summary<'a>,
    /// The names of the position files.
    pub inputs: String,
    /// The epochs of this run, without those before a checkpoint.
    pub history: &'a [Progress],
}

impl Page<'_> {
    pub fn html(&self) -> String {
        let (model, tuned) = (self.summary.schema.model(), self.summary.tuned);
        let squares = &Squares::new(self.summary.start, &tuned.usage);
        let page = html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    meta http-equiv="Content-Security-Policy" content=(POLICY);
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    title { "Tuning " (model) }
                    style { (PreEscaped(STYLE)) }
                }
                body {
                    h1 { "Tuning " (model) }
                    table.facts {
                        tr { th { "files" } td { (self.inputs) } }
                        @for (key, value) in self.summary.facts() {
                            tr { th { (key) } td { (value) } }
                        }
                    }
                    h2 { "Warnings" }
                    (self.warnings(squares))
                    h2 { "Loss" }
                    (curves::draw(self.history, tuned))
                    h2 { "Largest changes" }
                    (self.changes(squares))
                    h2 { "Tables" }
                    (maps::draw(self.summary.start, tuned, squares))
                }
            }
        };
        page.into_string()
    }

    fn warnings(&self, squares: &Squares<'_>) -> Markup {
        let Summary { warnings, tuned, .. } = self.summary;
        let weight_warnings = self.summary.weight_warnings(0);
        let rare = tuned
            .rare
            .iter()
            .map(|rare| self.summary.start.find(&rare.name).map_or(0, |all| all[0]));
        html! {
            @if warnings.is_empty() && weight_warnings.is_empty() {
                p { "None." }
            } @else {
                ul.warnings {
                    @for warning in warnings { li { (warning) } }
                    @for (key, warning) in weight_warnings { li { b { (key) " weights:" } " " (warning) } }
                }
            }
            @if !tuned.rare.is_empty() {
                (self.list("rare weight", rare, squares))
            }
        }
    }

    fn changes(&self, squares: &Squares<'_>) -> Markup {
        let (start, tuned) = (self.summary.start.values(), self.summary.tuned);
        let distance = |&at: &usize| (tuned.weights[at] - start[at]).abs();
        let mut moved = Vec::from_iter((0..start.len()).filter(|at| distance(at) > 0.0));
        moved.sort_by(|a, b| distance(b).total_cmp(&distance(a)));
        html! {
            @if moved.is_empty() { p { "No weight moved." } }
            @else { (self.list("weight", moved.into_iter(), squares)) }
        }
    }
}

/// What shows if the boards start at a1, and what if they start at a8.
fn by_orientation([near, far]: [Markup; 2]) -> Markup {
    html! { span.from-a1 { (near) } span.from-a8 { (far) } }
}
