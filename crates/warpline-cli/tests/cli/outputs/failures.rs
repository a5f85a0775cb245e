//! An output that fails at the end costs no other result. `/dev/full` is a disk without room.

use serde_json::Value;

use super::rule::with_inputs;
use crate::folder::{Folder, finish, number, result};
use crate::matrices::Rows;

/// The report and the message of a command that fails for lack of room.
#[track_caller]
fn without_room(folder: &Folder, line: &str) -> (Value, String) {
    let output = finish(folder.command(&format!("{line} --json")));
    let message = String::from_utf8(output.stderr).unwrap();
    assert!(
        output.status.code() == Some(1) && message.contains("/dev/full: No space"),
        "{message}"
    );
    (result(&String::from_utf8(output.stdout).unwrap()), message)
}

#[test]
fn a_solve_keeps_its_report_and_whichever_file_has_room() {
    let folder = with_inputs();
    let (report, message) = without_room(&folder, "solve a.npy -o x.npy --factor /dev/full");
    assert!((number(&report["logdet"]) - Rows::logdet(3)).abs() < 1e-12);
    assert!(message.ends_with("written: x.npy\n"), "{message}");
    Rows::read(&folder, "x.npy").assert_within(1e-12, &Rows::new(3, 1, |_, _| 1.0));
    without_room(&folder, "solve a.npy -o /dev/full --factor l.npy");
    Rows::read(&folder, "l.npy").assert_within(1e-12, &Rows::factor(3));
}

#[test]
fn a_decomposition_keeps_its_report_and_whichever_files_have_room() {
    let (report, message) =
        without_room(&with_inputs(), "svd a.npy -o s.npy --u /dev/full --vt v.npy");
    assert!(report["rank"] == 3 && message.ends_with("written: s.npy, v.npy\n"), "{message}");
}

#[test]
fn a_trace_without_room_costs_nothing_else() {
    let folder = with_inputs();
    without_room(&folder, "matmul a.npy b.npy -o c.npy --trace /dev/full");
    assert_eq!(Rows::read(&folder, "c.npy"), Rows::definite(3).times(&Rows::integers(3, 2)));
    without_room(&folder, "tune extract a.pgn -o a.book --trace /dev/full");
    assert_eq!(without_room(&folder, "tune inspect a.book --trace /dev/full").0["positions"], 4);
}

#[test]
fn a_tune_writes_its_weights_first_and_rescues_them_if_need_be() {
    let (folder, tune) = (with_inputs(), "tune fit b.txt --epochs 2");
    folder.json(&format!("{tune} -o right.json"));
    for (flags, saved) in
        [("-o w.json --report /dev/full", "w.json"), ("-o /dev/full", "psqt.json")]
    {
        let (_, message) = without_room(&folder, &format!("{tune} {flags}"));
        assert!(message.ends_with(&format!("written: {saved}\n")), "{message}");
        assert!(folder.bytes(saved) == folder.bytes("right.json"));
    }
}

/// Runs a tune that finds its current folder gone once it has checked its outputs. Returns its message.
fn tune_that_loses_its_folder(folder: &Folder, flags: &str) -> String {
    use std::io::Write;

    std::fs::create_dir(folder.path("work")).unwrap();
    assert!(
        std::process::Command::new("mkfifo").arg(folder.path("pipe")).status().unwrap().success()
    );
    let (pipe, gone, positions) = (folder.path("pipe"), folder.path("work"), folder.bytes("b.txt"));
    let mut command = folder.command(&format!("tune fit --epochs 2 {flags}"));
    command.arg(&pipe).current_dir(&gone).env("TMPDIR", folder.path(""));
    std::thread::spawn(move || {
        let mut pipe = std::fs::File::options().write(true).open(pipe).unwrap();
        std::fs::remove_dir(gone).unwrap();
        pipe.write_all(&positions).unwrap();
    });
    let output = finish(command);
    std::fs::remove_file(folder.path("pipe")).unwrap();
    assert_eq!(output.status.code(), Some(1), "{output:?}");
    String::from_utf8(output.stderr).unwrap()
}

#[test]
fn weights_outlive_their_checkpoint_and_the_current_folder() {
    let folder = with_inputs();
    folder.json("tune fit b.txt --epochs 2 -o right.json");
    let message = tune_that_loses_its_folder(&folder, "-o w.json --checkpoint run");
    let rescued = folder.path("psqt.json");
    assert!(message.contains("run: ") && message.contains(rescued.to_str().unwrap()), "{message}");
    assert!(folder.bytes("psqt.json") == folder.bytes("right.json"));
}
