//! `--trace`.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::folder::Folder;
use crate::matrices::Rows;

test_on_each_device!(
    a_trace_shows_the_tasks_and_the_bytes_of_a_solve,
    a_job_that_fails_in_a_task_leaves_its_trace_and_no_other_file,
);

const COMMANDS: [&str; 7] = [
    "devices",
    "solve a.npy -o x.npy",
    "inv a.npy -o x.npy",
    "matmul a.npy a.npy -o x.npy",
    "lstsq a.npy a.npy -o x.npy",
    "eigh a.npy",
    "svd a.npy",
];
const EARLIER: &str = r#"{"traceEvents": []}"#;

fn spans(folder: &Folder) -> Vec<Value> {
    let trace: Value = serde_json::from_slice(&folder.bytes("t.json")).unwrap();
    let events = trace["traceEvents"].as_array().unwrap();
    events.iter().filter(|event| event["ph"] == "X").cloned().collect()
}

fn a_trace_shows_the_tasks_and_the_bytes_of_a_solve(device: &str) {
    let folder = Folder::new();
    let result =
        folder.json(&format!("solve --random 40 --tile 8 --device {device} --trace t.json"));
    let spans = spans(&folder);
    let named = |name: &'static str| spans.iter().filter(move |span| span["name"] == name);
    let bytes = |name| named(name).map(|span| span["args"]["bytes"].as_u64().unwrap()).sum::<u64>();
    assert_eq!(named("potrf").count(), 5);
    assert_eq!(result["stats"]["bytes_to_device"], bytes("upload"));
    // On a GPU, each `potrf` returns a status word within its own span.
    let words = if device.starts_with("cuda") { 5 * 4 } else { 0 };
    assert_eq!(result["stats"]["bytes_to_host"], bytes("download") + words);
    assert_eq!(folder.names(), ["t.json"]);
}

fn a_job_that_fails_in_a_task_leaves_its_trace_and_no_other_file(device: &str) {
    let folder = Folder::new();
    folder.write("a.npy", Rows::definite(3).with(1, 1, -1.0).npy());
    let line = format!("solve a.npy -o x.npy --assume pos --device {device} --trace t.json");
    let output = crate::folder::finish(folder.command(&line));
    assert_eq!(output.status.code(), Some(1));
    assert!(String::from_utf8_lossy(&output.stderr).contains("positive definite"), "{output:?}");
    assert!(spans(&folder).iter().any(|span| span["name"] == "potrf"));
    assert_eq!(folder.names(), ["a.npy", "t.json"]);
}

#[test]
fn every_command_replaces_an_earlier_trace_whole() {
    for command in COMMANDS {
        let folder = Folder::new();
        folder.write("a.npy", Rows::definite(3).npy()).write("t.json", format!("{EARLIER:60000}"));
        folder.json(&format!("{command} --device cpu --trace t.json"));
        assert_eq!(spans(&folder).is_empty(), command == "devices");
    }
}

#[test]
fn a_job_that_fails_before_any_task_writes_no_trace() {
    Folder::new().write("t.json", EARLIER).fails("solve a.npy --trace t.json", &["a.npy"]);
}

#[test]
fn a_trace_that_cannot_be_written_is_refused_before_the_work() {
    let folder = Folder::new();
    folder.write("a.npy", Rows::definite(3).with(1, 1, -1.0).npy());
    std::fs::create_dir(folder.path("inner")).unwrap();
    for (path, cause) in [
        ("absent/t.json", "no folder absent"),
        ("a.npy/t.json", "no folder a.npy"),
        ("inner", "a folder"),
        ("absent/", "a folder"),
    ] {
        for command in COMMANDS {
            folder.fails(&format!("{command} --trace {path}"), &[path, cause]);
        }
    }
}

#[test]
fn a_trace_cannot_take_the_place_of_an_input_or_an_output() {
    let folder = Folder::new();
    folder.write("a.npy", Rows::definite(3).npy()).write("b.npy", Rows::definite(3).npy());
    for path in ["a.npy", "./b.npy", "x.npy"] {
        for command in ["solve", "matmul"] {
            folder.is_misused(&format!("{command} a.npy b.npy -o x.npy --trace {path}"), &[path]);
        }
    }
    folder.is_misused("solve a.npy --factor l.npy --trace l.npy", &["same file"]);
}

#[cfg(unix)]
#[test]
fn a_trace_is_written_through_a_link() {
    let folder = Folder::new();
    std::os::unix::fs::symlink("t.json", folder.path("link.json")).unwrap();
    folder.text("solve --random 4 --trace link.json");
    assert!(folder.path("link.json").is_symlink() && !spans(&folder).is_empty());
}

#[test]
fn each_of_four_devices_runs_at_least_15_percent_of_all_the_tasks_of_a_solve() {
    let folder = Folder::new();
    let result = folder.json("solve --random 768 --tile 32 --device sim:4 --trace t.json");
    let mut by_place = BTreeMap::new();
    for span in spans(&folder).iter().filter(|span| span["args"]["task"].is_u64()) {
        let tasks = span["args"]["tasks"].as_u64().unwrap_or(1);
        *by_place.entry(span["pid"].as_u64().unwrap()).or_insert(0) += tasks;
    }
    // The host comes first. Its share is the checks and the command's residual.
    let (all, devices) = (result["stats"]["tasks"].as_u64().unwrap(), by_place.values().skip(1));
    assert_eq!(
        devices.filter(|&tasks| 100 * tasks >= 15 * all).count(),
        4,
        "{by_place:?} of {all}"
    );
}
