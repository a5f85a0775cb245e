//! Timelines and task graphs.

use std::collections::BTreeSet;
use std::sync::{Arc, Barrier};

use serde_json::Value;
use warpline::device::Call;
use warpline::{Error, Place, Runtime, Trace};

use crate::arithmetic::{add, fill, increment};
use crate::target::{Target, gate};

test_on!([cpu, sim, cuda]:
    each_task_is_one_span_after_those_it_depends_on,
    edges_are_the_same_whether_or_not_tasks_had_finished,
    a_trace_holds_what_happened_since_the_last,
);
test_on!([sim, cuda]:
    copies_add_up_to_the_bytes_that_were_counted,
    urgent_tasks_have_rows_of_their_own,
    only_tracing_records_timing_events,
);
test_on!([cpu]:
    workers_and_the_users_threads_have_a_row_each,
    parts_inherit_the_edges_of_the_whole_and_new_data_has_none,
    names_stay_text,
    taking_a_trace_leaves_failures_to_the_wait,
    a_trace_is_refused_when_off_and_inside_a_task,
);
test_on!([sim]:
    a_span_that_cannot_be_timed_is_lost_and_its_task_runs,
    a_dead_device_still_gives_a_trace,
);

#[derive(Debug)]
pub struct Span {
    pub name: String,
    pub place: String,
    pub row: String,
    /// In nanoseconds.
    start: u64,
    end: u64,
    pub args: Value,
}

pub fn traced(target: &Target) -> Runtime {
    target.builder().trace(true).build().unwrap()
}

fn json(trace: &Trace) -> Value {
    let mut text = Vec::new();
    trace.write_perfetto(&mut text).unwrap();
    serde_json::from_slice(&text).unwrap()
}

/// In order of their start. Panics if two overlap on a row.
pub fn spans(trace: &Trace) -> Vec<Span> {
    let json = json(trace);
    let events = json["traceEvents"].as_array().unwrap();
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let nanos = |value: &Value| (value.as_f64().unwrap() * 1e3).round() as u64;
    let named = |kind: &str, key: &str, span: &Value| {
        let about = events.iter().find(|event| event["name"] == kind && event[key] == span[key]);
        text(&about.unwrap()["args"]["name"])
    };
    let span = |event: &Value| Span {
        name: text(&event["name"]),
        place: named("process_name", "pid", event),
        row: named("thread_name", "tid", event),
        start: nanos(&event["ts"]),
        end: nanos(&event["ts"]) + nanos(&event["dur"]),
        args: event["args"].clone(),
    };
    let mut spans: Vec<_> = events.iter().filter(|event| event["ph"] == "X").map(span).collect();
    spans.sort_by_key(|span| (span.start, span.end));
    for (index, span) in spans.iter().enumerate() {
        let next = spans[index + 1..].iter().find(|next| next.row == span.row);
        assert!(next.is_none_or(|next| span.end <= next.start), "{span:?} overlaps {next:?}");
    }
    spans
}

fn dot(trace: &Trace) -> String {
    let mut text = Vec::new();
    trace.write_dot(&mut text).unwrap();
    String::from_utf8(text).unwrap()
}

pub fn edges(trace: &Trace) -> Vec<(u64, u64)> {
    let edge = |line: &str| {
        let (from, to) = line.trim().strip_suffix(';')?.split_once(" -> ")?;
        from.parse().ok().zip(to.parse().ok())
    };
    dot(trace).lines().filter_map(edge).collect()
}

fn each_task_is_one_span_after_those_it_depends_on(target: &Target) {
    let rt = traced(target);
    let (x, y) = (rt.data(vec![1; 100]), rt.data(vec![0; 100]));
    // More spans than wait to be read, so that events are used again.
    for _ in 0..100 {
        rt.task(x.update()).name("prepare").place(Place::Cpu).cpu(|x| x[0] += 1).submit().unwrap();
        add(&x, &y);
        increment(&x);
    }
    assert_eq!(y.to_vec().unwrap()[1], 5050);
    let trace = rt.take_trace().unwrap();
    let spans = spans(&trace);
    let of = |task: u64| {
        let found: Vec<_> = spans.iter().filter(|span| span.args["task"] == task).collect();
        assert_eq!(found.len(), 1, "task {task}");
        found[0]
    };
    // A GPU's timestamps are rounded.
    let slack = 2000;
    for (from, to) in edges(&trace).into_iter().map(|(from, to)| (of(from), of(to))) {
        assert!(from.end <= to.start + slack, "{from:?} ends after the start of {to:?}");
    }
    let (place, row) =
        if target.devices.is_empty() { ("CPU", "worker ") } else { ("device 0 (", "stream ") };
    let adds = spans.iter().filter(|span| span.name == "add");
    assert_eq!(
        adds.filter(|add| add.place.starts_with(place) && add.row.starts_with(row)).count(),
        100
    );
    assert_eq!(json(&trace)["otherData"]["lost_spans"], 0);
}

fn edges_are_the_same_whether_or_not_tasks_had_finished(target: &Target) {
    for waits in [false, true] {
        let rt = traced(target);
        let [x, y, z] = [(); 3].map(|()| rt.data(vec![0; 4]));
        let mut held = Some(gate(&x));
        let steps: [&dyn Fn(); 5] =
            [&|| add(&x, &y), &|| add(&x, &z), &|| fill(&x, 1), &|| add(&y, &z), &|| increment(&x)];
        for step in steps {
            if waits {
                held = None;
                rt.wait().unwrap();
            }
            step();
        }
        drop(held);
        let expected = [(1, 2), (1, 3), (2, 4), (3, 4), (2, 5), (3, 5), (4, 6)];
        assert_eq!(edges(&rt.take_trace().unwrap()), expected);
    }
}

fn a_trace_holds_what_happened_since_the_last(target: &Target) {
    let rt = traced(target);
    let x = rt.zeros(4).unwrap();
    fill(&x, 1);
    let first = rt.take_trace().unwrap();
    increment(&x);
    let (second, third) = (rt.take_trace().unwrap(), rt.take_trace().unwrap());
    let names = |trace| Vec::from_iter(spans(trace).into_iter().map(|span| span.name));
    assert_eq!([&first, &second, &third].map(names), [&["fill"][..], &["increment"], &[]]);
    assert!(spans(&first)[0].end <= spans(&second)[0].start);
    assert!(edges(&second).is_empty() && !dot(&second).contains("\"fill\""));
}

fn copies_add_up_to_the_bytes_that_were_counted(target: &Target) {
    let rt = traced(target);
    let (large, pinned) = (rt.data(vec![1; 1_300_000]), rt.staging(10, Place::Device(0)).unwrap());
    rt.host(pinned.write(), |values| values.fill(2)).unwrap();
    add(&pinned, &large);
    assert_eq!(large.to_vec().unwrap()[9..11], [3, 1]);
    let (spans, stats) = (spans(&rt.take_trace().unwrap()), rt.stats());
    let sizes = |name: &str, row: &str| -> Vec<_> {
        let copies = spans.iter().filter(|span| span.name == name && span.row == row);
        copies.map(|span| span.args["bytes"].as_u64().unwrap()).collect()
    };
    let (up, down) = (sizes("upload", "uploads"), sizes("download", "downloads"));
    assert_eq!((up.len(), down.len(), stats.copies), (4, 3, 7));
    assert_eq!((up.iter().sum(), down.iter().sum()), (stats.bytes_to_device, stats.bytes_to_host));
    assert!(up.contains(&40));
}

fn urgent_tasks_have_rows_of_their_own(target: &Target) {
    let rt = traced(target);
    for priority in 0..3 {
        rt.task(()).priority(priority).cpu(|()| ()).gpu(|_, ()| Ok(())).submit().unwrap();
    }
    let rows: BTreeSet<_> = spans(&rt.take_trace().unwrap()).into_iter().map(|s| s.row).collect();
    assert_eq!(Vec::from_iter(rows), ["stream 0", "urgent 1", "urgent 2"]);
}

fn only_tracing_records_timing_events(target: &Target) {
    for (trace, events) in [(false, 0), (true, 16)] {
        let rt = target.builder().trace(trace).build().unwrap();
        let (x, before) = (rt.zeros(4).unwrap(), rt.stats());
        // A kernel that comes more often is timed, to see if it is short.
        for _ in 0..8 {
            increment(&x);
            rt.wait().unwrap();
        }
        let stats = rt.stats().since(&before);
        assert_eq!((stats.events_recorded, stats.streams_created), (events, 1));
    }
}

fn workers_and_the_users_threads_have_a_row_each(target: &Target) {
    let (rt, together) = (traced(target), Arc::new(Barrier::new(3)));
    for together in vec![together; 3] {
        rt.task(()).cpu(move |()| _ = together.wait()).submit().unwrap();
    }
    let x = rt.data(vec![1]);
    x.to_vec().unwrap();
    std::thread::scope(|scope| _ = scope.spawn(|| x.to_vec().unwrap()));
    let rows: BTreeSet<_> = spans(&rt.take_trace().unwrap()).into_iter().map(|s| s.row).collect();
    let expected = ["user thread 0", "user thread 1", "worker 0", "worker 1", "worker 2"];
    assert_eq!(Vec::from_iter(rows), expected);
}

fn parts_inherit_the_edges_of_the_whole_and_new_data_has_none(target: &Target) {
    let rt = traced(target);
    let (x, y) = (rt.data(vec![0; 4]), rt.data(vec![0; 4]));
    fill(&x, 1);
    add(&x, &y);
    // With no task left, neither the split nor the release takes an id for a chore.
    rt.wait().unwrap();
    let halves = x.chunks(2).unwrap();
    increment(&halves[0]);
    add(&halves[1], &y);
    increment(&x);
    rt.wait().unwrap();
    drop((x, y, halves));
    let fresh = [(); 4].map(|()| rt.data(vec![0; 4]));
    fresh.iter().for_each(increment);
    let expected = [(1, 2), (2, 3), (1, 4), (2, 4), (2, 5), (3, 5), (4, 5)];
    assert_eq!(edges(&rt.take_trace().unwrap()), expected);
}

fn names_stay_text(target: &Target) {
    let long = "x".repeat(2001);
    let joined = format!(r#"{}" + "x"#, &long[1..]);
    let names = [
        (r#""]; 1 -> 1; //"#, r#"\"]; 1 -> 1; //"#),
        (r"ends in \", r"ends in \\"),
        (r"\N \G \l", r"\\N \\G \\l"),
        ("two\nlines", r"two\nlines"),
        ("\0\t\r\x1b", r"\\u{0}\\t\\r\\u{1b}"),
        ("<b>&amp;</b>", "<b>&amp;amp;</b>"),
        ("größe 解 {a|b}", "größe 解 {a|b}"),
        ("", ""),
        (&long, &joined),
    ];
    let rt = traced(target);
    for (name, label) in names {
        rt.task(()).name(name.to_owned()).cpu(|()| ()).submit().unwrap();
        let trace = rt.take_trace().unwrap();
        assert_eq!(spans(&trace)[0].name, name);
        let graph = rt.record(|rec| rec.task(()).name(name.to_owned()).cpu(|()| ()).submit());
        let mut recorded = Vec::new();
        graph.unwrap().write_dot(&mut recorded).unwrap();
        for dot in [dot(&trace), String::from_utf8(recorded).unwrap()] {
            assert!(
                dot.contains(&format!("[label=\"{label}\", ")) && dot.lines().count() == 4,
                "{dot}"
            );
        }
    }
}

fn taking_a_trace_leaves_failures_to_the_wait(target: &Target) {
    let rt = traced(target);
    let x = rt.data(vec![0]);
    rt.task(x.write()).name("fails").cpu(|_| Err("no".into())).submit().unwrap();
    increment(&x);
    let trace = rt.take_trace().unwrap();
    assert_eq!(Vec::from_iter(spans(&trace).into_iter().map(|span| span.name)), ["fails"]);
    assert_eq!(edges(&trace), [(1, 2)]);
    assert!(matches!(rt.wait(), Err(Error::Task(error)) if error.task() == "fails"));
}

fn a_trace_is_refused_when_off_and_inside_a_task(target: &Target) {
    assert!(matches!(target.runtime().take_trace(), Err(Error::Setting { .. })));
    let rt = traced(target);
    assert!(matches!(rt.host((), |()| rt.take_trace()), Ok(Err(Error::WaitInsideTask))));
}

fn a_span_that_cannot_be_timed_is_lost_and_its_task_runs(target: &Target) {
    for (call, after) in
        [(Call::CreateEvent, 0), (Call::CreateEvent, 1), (Call::Record, 0), (Call::Record, 1)]
    {
        let rt = traced(target);
        let x = rt.zeros(1).unwrap();
        target.simulator().unwrap().fail(call, after);
        fill(&x, 1);
        rt.wait().unwrap();
        increment(&x);
        let trace = rt.take_trace().unwrap();
        assert_eq!((spans(&trace).len(), x.to_vec().unwrap()), (1, vec![2]));
        assert_eq!(json(&trace)["otherData"]["lost_spans"], 1);
    }
}

fn a_dead_device_still_gives_a_trace(target: &Target) {
    let (rt, _hold) = (traced(target), target.hold(Call::Launch));
    let x = rt.zeros(1).unwrap();
    fill(&x, 1);
    crate::target::until(|| rt.stats().launches == 1);
    target.simulator().unwrap().kill();
    let trace = rt.take_trace().unwrap();
    assert!(spans(&trace).is_empty() && dot(&trace).contains("\"fill\""));
    assert_eq!(json(&trace)["otherData"]["lost_spans"], 1);
    assert!(rt.wait().is_err());
}
