//! The command among pipes.

use std::io::Write;
use std::process::Stdio;
use std::time::Duration;

use crate::folder::{Folder, result, succeeded};
use crate::matrices::Rows;

/// The input stalls for longer than a bar waits before it appears.
#[test]
fn slow_work_shows_no_progress_where_stderr_is_not_a_terminal() {
    let (folder, text) = (Folder::new(), Rows::new(600, 600, |i, j| f64::from(i == j)).market());
    let mut command = folder.command("solve /dev/stdin --json");
    command.env("TERM", "xterm").stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut child = command.stderr(Stdio::piped()).spawn().unwrap();
    let (mut stdin, (first, rest)) = (child.stdin.take().unwrap(), text.split_at(text.len() / 2));
    stdin.write_all(first.as_bytes()).unwrap();
    std::thread::sleep(Duration::from_millis(500));
    stdin.write_all(rest.as_bytes()).unwrap();
    drop(stdin);
    assert_eq!(result(&succeeded(child.wait_with_output().unwrap()))["n"], 600);
}

#[test]
fn a_reader_that_has_left_is_no_failure() {
    let (folder, (_, writer)) = (Folder::new(), std::io::pipe().unwrap());
    succeeded(folder.command("solve --random 4 -o x.npy").stdout(writer).output().unwrap());
    assert_eq!(folder.names(), ["x.npy"]);
}

#[test]
#[cfg(target_os = "linux")]
fn a_result_that_cannot_be_printed_is_a_failure() {
    let full = || std::fs::File::options().write(true).open("/dev/full").unwrap();
    let folder = Folder::new();
    let output = folder.command("solve --random 4 --json").stdout(full()).output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert!(output.stderr.starts_with(b"error: cannot write the result"), "{output:?}");

    let unheard = folder.command("solve absent.npy").stderr(full()).status().unwrap();
    assert_eq!(unheard.code(), Some(1));
}
