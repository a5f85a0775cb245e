//! Outputs that go to standard output, a descriptor or a device.

use std::fs::File;

use super::rule::with_inputs;
use crate::folder::{finish, result};

/// Each is followed by the output, and gives the same as in a file with this ending.
const COMMANDS: [(&str, &str); 9] = [
    ("solve a.npy b.npy --device cpu -o", "mtx"),
    ("inv a.npy --device cpu -o", "mtx"),
    ("matmul a.npy b.npy --device cpu -o", "mtx"),
    ("lstsq a.npy b.npy --device cpu -o", "mtx"),
    ("eigh a.npy --device cpu -o", "mtx"),
    ("svd b.npy --device cpu --u", "mtx"),
    ("tune extract a.pgn -o", "book"),
    ("tune fit b.txt --epochs 1 -o", "json"),
    ("tune fit b.txt --epochs 1 --report", "html"),
];

#[test]
fn a_dash_is_standard_output_and_the_report_then_goes_to_stderr() {
    let folder = with_inputs();
    for (command, ending) in COMMANDS {
        folder.json(&format!("{command} file.{ending}"));
        let (names, output) =
            (folder.names(), finish(folder.command(&format!("{command} - --json"))));
        assert!(
            output.status.success() && output.stdout == folder.bytes(&format!("file.{ending}"))
        );
        result(&String::from_utf8(output.stderr).unwrap());
        assert_eq!(folder.names(), names);
    }
    let output = finish(folder.command("solve a.npy --trace -"));
    let trace: serde_json::Value = serde_json::from_slice(&output.stdout).unwrap();
    assert!(trace["traceEvents"].is_array() && output.stderr.starts_with(b"n "));
}

#[test]
fn dev_stdout_is_appended_to() {
    let folder = with_inputs();
    for (command, ending) in COMMANDS {
        folder.write("log", "earlier\n").json(&format!("{command} file.{ending}"));
        let log = File::options().append(true).open(folder.path("log")).unwrap();
        let output = folder.command(&format!("{command} /dev/stdout --json")).stdout(log).output();
        assert!(output.unwrap().status.success());
        let expected = ["earlier\n".into(), folder.bytes(&format!("file.{ending}"))].concat();
        assert!(folder.bytes("log") == expected, "{command}");
    }
}

#[test]
fn standard_output_is_held_to_the_rule_too() {
    let folder = with_inputs();
    let (before, input) =
        (folder.contents(), File::options().append(true).open(folder.path("a.pgn")));
    let output = folder.command("tune extract a.pgn -o -").stdout(input.unwrap()).output().unwrap();
    assert!(output.status.code() == Some(2) && folder.contents() == before, "{output:?}");
    folder.is_misused("solve a.npy -o - --factor /dev/stdout", &["the same file"]);
    folder.is_misused("tune fit b.txt --checkpoint -", &["--checkpoint", "regular file"]);
}

#[test]
fn the_null_device_takes_any_output() {
    assert_eq!(with_inputs().json("solve a.npy -o /dev/null --factor /dev/null")["n"], 3);
}

#[test]
fn a_reader_that_has_left_is_no_failure() {
    let folder = with_inputs();
    for (command, _) in COMMANDS {
        let (_, writer) = std::io::pipe().unwrap();
        let output =
            folder.command(&format!("{command} - --json")).stdout(writer).output().unwrap();
        assert!(output.status.success(), "{output:?}");
    }
}

#[test]
fn weights_that_standard_output_does_not_take_are_rescued() {
    for flags in ["-o -", "--json"] {
        let (folder, (_, writer)) = (with_inputs(), std::io::pipe().unwrap());
        let mut command = folder.command(&format!("tune fit b.txt --epochs 1 {flags}"));
        let output = command.stdout(writer).output().unwrap();
        assert!(String::from_utf8(output.stderr).unwrap().contains("psqt.json"), "{flags}");
        folder.json("tune fit b.txt --epochs 0 --init psqt.json");
    }
}
