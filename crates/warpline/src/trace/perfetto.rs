//! Chrome's trace event format, which Perfetto opens. Each place is a process, and each row a
//! thread of it.

use std::collections::BTreeMap;
use std::io::{self, BufWriter, Write};
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use warpline_device::Direction;

use super::Timeline;
use super::span::Label;

pub(super) fn write(out: impl Write, origin: Instant, places: &[Timeline]) -> io::Result<()> {
    let mut out = BufWriter::new(out);
    let lost: u64 = places.iter().map(|place| place.lost).sum();
    write!(out, r#"{{"displayTimeUnit":"ns","otherData":{{"lost_spans":{lost}}},"traceEvents":["#)?;
    let mut separator = "\n";
    let mut emit = |event: Value| {
        out.write_all(std::mem::replace(&mut separator, ",\n").as_bytes())?;
        serde_json::to_writer(&mut out, &event).map_err(io::Error::from)
    };
    // Viewers treat id 0 specially, and take a thread whose id equals its pid for the main thread.
    let mut tids = places.len() + 1..;
    for (pid, place) in (1..).zip(places) {
        let metadata = |tid, kind: &str, args: Value| {
            json!({
                "ph": "M", "name": kind, "pid": pid, "tid": tid, "args": args,
            })
        };
        emit(metadata(pid, "process_name", json!({ "name": place.name })))?;
        emit(metadata(pid, "process_sort_index", json!({ "sort_index": pid })))?;
        let mut rows: BTreeMap<_, _> = place.spans.iter().map(|span| (span.row, 0)).collect();
        for ((row, tid), next) in rows.iter_mut().zip(&mut tids) {
            *tid = next;
            emit(metadata(next, "thread_name", json!({ "name": row.to_string() })))?;
            emit(metadata(next, "thread_sort_index", json!({ "sort_index": next })))?;
        }
        for span in &place.spans {
            let (name, category, args) = describe(&span.label);
            emit(json!({
                "ph": "X", "name": name, "cat": category, "pid": pid, "tid": rows[&span.row],
                "ts": micros(span.start - origin), "dur": micros(span.end - span.start),
                "args": args,
            }))?;
        }
    }
    writeln!(out, "\n]}}")?;
    out.flush()
}

fn describe(label: &Label) -> (&str, &'static str, Value) {
    match label {
        Label::Tasks { name, id, count } => {
            let id = id.map(|id| ("task", Value::from(id)));
            let count = (*count != 1).then(|| ("tasks", Value::from(*count)));
            (name, "task", id.into_iter().chain(count).collect())
        }
        Label::Copy { direction, bytes } => {
            let name = match direction {
                Direction::Upload => "upload",
                Direction::Download => "download",
                Direction::Within => "copy",
            };
            (name, "copy", json!({ "bytes": bytes }))
        }
    }
}

fn micros(time: Duration) -> f64 {
    time.as_nanos() as f64 / 1e3
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_span_may_stand_for_a_batch_or_lack_an_id() {
        let args = |id, count| describe(&Label::Tasks { name: "step".into(), id, count }).2;
        assert_eq!(args(Some(7), 1), json!({ "task": 7 }));
        assert_eq!(args(Some(7), 32), json!({ "task": 7, "tasks": 32 }));
        assert_eq!(args(None, 1), json!({}));
    }
}
