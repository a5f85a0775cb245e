//! Running a test in a process of its own, for what is settled once for each process.

use std::process::{Command, Output};

const MARKER: &str = "WARPLINE_TEST_CHILD";

/// Whether [`command`] started this process.
pub fn is_child() -> bool {
    std::env::var_os(MARKER).is_some()
}

/// A command that runs the calling test again, alone. The harness names a test's thread after it.
pub fn command() -> Command {
    let thread = std::thread::current();
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args([thread.name().unwrap(), "--exact", "--include-ignored", "--nocapture"]);
    command.env(MARKER, "1");
    command
}

/// What a child printed. Panics unless it ran one test, which passed.
pub fn passed(output: Output) -> String {
    let [out, err] = [output.stdout, output.stderr].map(|text| String::from_utf8(text).unwrap());
    assert!(output.status.success() && out.contains(" 1 passed"), "{}\n{out}{err}", output.status);
    out
}
