//! Draws a trace file as an SVG timeline, whole or between two times in milliseconds.
//!
//! ```sh
//! cargo run --example draw_trace -- trace.json [FROM TO] > trace.svg
//! ```

use std::collections::BTreeMap;
use std::error::Error;
use std::fmt::{self, Write};
use std::ops::Range;
use std::process::ExitCode;

use serde_json::Value;

const WIDTH: usize = 1000;
const PLOT: Range<f64> = 110.0..980.0;
const LINE: usize = 16;
const LEGEND_COLUMNS: usize = 4;

/// For the names that take the most time. The last is for all others.
const COLOURS: [&str; 12] = [
    "#4e79a7", "#f28e2b", "#59a14f", "#e15759", "#b07aa1", "#76b7b2", "#edc948", "#9c755f",
    "#ff9da7", "#2f4b7c", "#8cd17d", "#999999",
];

/// A process and a thread, which sort in the order of the rows.
type Row = (u64, u64);

struct Span<'a> {
    name: &'a str,
    row: Row,
    millis: Range<f64>,
}

struct Picture<'a> {
    events: &'a [Value],
    /// Cut to the window, and in order of their start.
    spans: Vec<Span<'a>>,
    window: Range<f64>,
}

fn main() -> ExitCode {
    let Err(error) = run() else { return ExitCode::SUCCESS };
    eprintln!("error: {error}");
    ExitCode::FAILURE
}

fn run() -> Result<(), Box<dyn Error>> {
    let args: Vec<_> = std::env::args().skip(1).collect();
    let (path, window) = match &args[..] {
        [path] => (path, 0.0..f64::INFINITY),
        [path, from, to] => (path, from.parse()?..to.parse()?),
        _ => return Err("usage: draw_trace TRACE.json [FROM_MS TO_MS] > OUT.svg".into()),
    };
    let trace: Value = serde_json::from_slice(&std::fs::read(path)?)?;
    let events = trace["traceEvents"].as_array().ok_or("this is not a trace")?;
    let svg = Picture::new(events, window).ok_or("there is no span to draw")?.draw()?;
    Ok(std::io::Write::write_all(&mut std::io::stdout(), svg.as_bytes())?)
}

impl<'a> Picture<'a> {
    fn new(events: &'a [Value], window: Range<f64>) -> Option<Self> {
        let span = |event: &'a Value| {
            let start = event["ts"].as_f64()? / 1e3;
            let end = start + event["dur"].as_f64()? / 1e3;
            let row = (event["pid"].as_u64()?, event["tid"].as_u64()?);
            let millis = start.max(window.start)..end.min(window.end);
            (millis.start <= millis.end).then_some(Span {
                name: event["name"].as_str()?,
                row,
                millis,
            })
        };
        let mut spans: Vec<_> = events.iter().filter_map(span).collect();
        spans.sort_by(|a, b| a.millis.start.total_cmp(&b.millis.start));
        let start = spans.first()?.millis.start;
        let end = spans.iter().fold(start + 1e-3, |end, span| span.millis.end.max(end));
        Some(Self { events, spans, window: start..end })
    }

    fn draw(&self) -> Result<String, fmt::Error> {
        let (mut labels, mut axis, mut bars) = (String::new(), String::new(), String::new());
        let rows = self.draw_rows(&mut labels)?;
        let bottom = rows.values().max().map_or(0, |last| last + LINE);
        self.draw_axis(&mut axis, bottom)?;
        let (colours, height) = self.draw_legend(&mut labels, bottom + 2 * LINE + 4)?;
        self.draw_bars(&mut bars, &rows, &colours)?;
        Ok(format!(
            "<svg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 {WIDTH} {height}' \
             font-family='sans-serif' font-size='11'>\n\
             <rect width='{WIDTH}' height='{height}' fill='white'/>\n{labels}{axis}{bars}</svg>\n"
        ))
    }

    fn x(&self, millis: f64) -> f64 {
        let share = (millis - self.window.start) / (self.window.end - self.window.start);
        PLOT.start + share * (PLOT.end - PLOT.start)
    }

    /// Returns the middle of each row.
    fn draw_rows(&self, svg: &mut String) -> Result<BTreeMap<Row, usize>, fmt::Error> {
        let name = |kind: &str, pid: u64, tid: Option<u64>| {
            let mut about = self.events.iter().filter(|it| it["ph"] == "M" && it["name"] == kind);
            let found = about.find(|it| it["pid"] == pid && tid.is_none_or(|tid| it["tid"] == tid));
            text(found.and_then(|it| it["args"]["name"].as_str()).unwrap_or("?"), 60)
        };
        let mut rows: BTreeMap<_, _> = self.spans.iter().map(|span| (span.row, 0)).collect();
        let (mut y, mut place) = (0, None);
        for (&(pid, tid), middle) in &mut rows {
            if place.replace(pid) != Some(pid) {
                y += LINE + 4;
                let name = name("process_name", pid, None);
                writeln!(svg, "<text x='8' y='{y}' font-weight='bold'>{name}</text>")?;
            }
            y += LINE;
            writeln!(svg, "<text x='16' y='{y}'>{}</text>", name("thread_name", pid, Some(tid)))?;
            *middle = y - 4;
        }
        Ok(rows)
    }

    /// Counts from the left edge, in steps of 1, 2 or 5 times a power of ten.
    fn draw_axis(&self, svg: &mut String, bottom: usize) -> fmt::Result {
        let length = self.window.end - self.window.start;
        let power = 10f64.powf((length / 10.0).log10().floor());
        let fits = |step: &f64| length / step <= 10.0;
        let step = [power, 2.0 * power, 5.0 * power].into_iter().find(fits).unwrap_or(10.0 * power);
        let decimals = (-step.log10()).ceil().max(0.0) as usize;
        for tick in (0..=10).map(|count| f64::from(count) * step).filter(|&tick| tick <= length) {
            let (x, y) = (self.x(self.window.start + tick), bottom + 10);
            writeln!(svg, "<path d='M{x:.1} 24V{}' stroke='#0002'/>", bottom - 2)?;
            writeln!(
                svg,
                "<text x='{x:.1}' y='{y}' text-anchor='middle'>{tick:.decimals$} ms</text>"
            )?;
        }
        Ok(())
    }

    /// Returns the colour of each name, and where the legend ends.
    fn draw_legend(
        &self,
        svg: &mut String,
        top: usize,
    ) -> Result<(BTreeMap<&'a str, usize>, usize), fmt::Error> {
        let mut totals = BTreeMap::<_, (usize, f64)>::new();
        for span in &self.spans {
            let (count, millis) = totals.entry(span.name).or_default();
            (*count, *millis) = (*count + 1, *millis + span.millis.end - span.millis.start);
        }
        let mut totals = Vec::from_iter(totals);
        totals.sort_by(|(_, (_, a)), (_, (_, b))| b.total_cmp(a));
        let (last, mut y) = (COLOURS.len() - 1, top);
        for (index, ((name, (count, millis)), colour)) in totals.iter().zip(COLOURS).enumerate() {
            let x = PLOT.start as usize + index % LEGEND_COLUMNS * 220;
            y = top + index / LEGEND_COLUMNS * LINE;
            let entry = if index == last && totals.len() > COLOURS.len() {
                "others".into()
            } else {
                format!("{} ({count}, {millis:.1} ms)", text(name, 16))
            };
            writeln!(svg, "<path d='M{x} {y}h10v-10h-10' fill='{colour}'/>")?;
            writeln!(svg, "<text x='{}' y='{}'>{entry}</text>", x + 15, y - 1)?;
        }
        let colours = totals.iter().enumerate().map(|(index, (name, _))| (*name, index.min(last)));
        Ok((colours.collect(), y + 10))
    }

    /// Each colour is one path of thick lines, which takes about 17 bytes for a span.
    fn draw_bars(
        &self,
        svg: &mut String,
        rows: &BTreeMap<Row, usize>,
        colours: &BTreeMap<&str, usize>,
    ) -> fmt::Result {
        let mut paths = vec![String::new(); COLOURS.len()];
        let mut painted_to = BTreeMap::new();
        for span in &self.spans {
            let (start, end) = (self.x(span.millis.start), self.x(span.millis.end));
            let (colour, y) = (colours[span.name], rows[&span.row]);
            // Spans that would hide behind their like are left out, which bounds the file's size.
            if painted_to.get(&(colour, y)).is_some_and(|&painted| end <= painted) {
                continue;
            }
            // A wide span leaves a gap to tell it from the next, and a narrow one stays visible.
            let width = if end - start > 3.0 { end - start - 0.5 } else { (end - start).max(0.5) };
            painted_to.insert((colour, y), start + width);
            write!(paths[colour], "M{start:.1} {y}h{width:.1}")?;
        }
        for (path, colour) in paths.iter().zip(COLOURS).filter(|(path, _)| !path.is_empty()) {
            writeln!(svg, "<path stroke='{colour}' stroke-width='{}' d='{path}'/>", LINE - 3)?;
        }
        Ok(())
    }
}

/// At most `most` letters of a name, as XML.
fn text(name: &str, most: usize) -> String {
    let escape = |letter: char| match letter {
        '<' | '>' | '&' => format!("&#{};", u32::from(letter)),
        _ if letter.is_control() => " ".into(),
        _ => letter.into(),
    };
    let cut = name.chars().nth(most).map(|_| "…".into());
    name.chars().take(most).map(escape).chain(cut).collect()
}
