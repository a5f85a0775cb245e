//! Running the command in a folder of its own, and holding it to what every run promises.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::PathBuf;
use std::process::{Command, Output};

use serde_json::Value;
use tempfile::TempDir;

use crate::patience::patience;

/// Makes a test of each function for `--device cpu`, `sim:1` and `cuda`.
macro_rules! test_on_each_device {
    ($($test:ident),+ $(,)?) => {$(
        mod $test {
            #[test]
            fn cpu() {
                super::$test("cpu");
            }

            #[test]
            fn sim() {
                super::$test("sim:1");
            }

            #[test]
            #[ignore = "needs a GPU"]
            fn cuda() {
                super::$test("cuda:0");
            }
        }
    )+};
}

const STATS: [&str; 14] = [
    "tasks",
    "launches",
    "kernels",
    "contexts_created",
    "streams_created",
    "events_recorded",
    "stream_waits",
    "device_allocations",
    "copies",
    "bytes_to_device",
    "bytes_to_host",
    "bytes_from_peers",
    "evictions",
    "peak_device_bytes",
];

pub fn binary() -> PathBuf {
    let path = std::env::var_os("WARPLINE_BIN").unwrap_or(env!("CARGO_BIN_EXE_warpline").into());
    std::path::absolute(path).unwrap()
}

/// Its methods take a command line whose words are separated by spaces.
pub struct Folder {
    root: TempDir,
    hides_gpus: bool,
}

impl Folder {
    pub fn new() -> Self {
        Self { root: TempDir::new().unwrap(), hides_gpus: false }
    }

    /// Commands see no GPU, whatever the machine has.
    pub fn without_gpus() -> Self {
        Self { hides_gpus: true, ..Self::new() }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.root.path().join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> &Self {
        std::fs::write(self.path(name), contents).unwrap();
        self
    }

    pub fn bytes(&self, name: &str) -> Vec<u8> {
        std::fs::read(self.path(name)).unwrap()
    }

    /// Every entry, hidden ones too, with its contents if it is a file.
    pub fn contents(&self) -> BTreeMap<OsString, Option<Vec<u8>>> {
        let entries = self.root.path().read_dir().unwrap().map(Result::unwrap);
        entries.map(|entry| (entry.file_name(), std::fs::read(entry.path()).ok())).collect()
    }

    pub fn names(&self) -> Vec<OsString> {
        self.contents().into_keys().collect()
    }

    pub fn command(&self, line: &str) -> Command {
        let mut command = Command::new(binary());
        command.args(line.split_whitespace()).current_dir(&self.root).env_remove("CLICOLOR_FORCE");
        if self.hides_gpus {
            command.env("CUDA_VISIBLE_DEVICES", "");
        }
        command
    }

    /// The stdout of a run that succeeds, with nothing on stderr.
    #[track_caller]
    pub fn text(&self, line: &str) -> String {
        succeeded(finish(self.command(line)))
    }

    /// The result of a run with `--json`.
    #[track_caller]
    pub fn json(&self, line: &str) -> Value {
        result(&self.text(&format!("{line} --json")))
    }

    /// Panics unless the job fails with one line that has all these words, and changes no file.
    #[track_caller]
    pub fn fails(&self, line: &str, words: &[&str]) {
        let message = self.refuses(self.command(line), 1, words);
        assert_eq!(message.lines().count(), 1, "{message}");
    }

    /// The same for wrong usage, where hints may follow.
    #[track_caller]
    pub fn is_misused(&self, line: &str, words: &[&str]) {
        self.refuses(self.command(line), 2, words);
    }

    #[track_caller]
    pub fn refuses(&self, command: Command, status: i32, words: &[&str]) -> String {
        let (before, line) = (self.contents(), format!("{command:?}"));
        let output = finish(command);
        let message = String::from_utf8(output.stderr).unwrap();
        assert_eq!(output.status.code(), Some(status), "{line}: {}, {message}", output.status);
        assert!(message.starts_with("error: ") && !message.contains("panic"), "{line}: {message}");
        for word in words {
            assert!(message.contains(word), "{line}: {message:?} lacks {word:?}");
        }
        assert_eq!(String::from_utf8_lossy(&output.stdout), "", "{line}");
        assert!(self.contents() == before, "{line} changed a file of {:?}", self.names());
        message
    }
}

/// Ends a command that hangs.
pub fn finish(command: Command) -> Output {
    assert_cmd::Command::from_std(command).timeout(patience()).output().unwrap()
}

#[track_caller]
pub fn succeeded(output: Output) -> String {
    let stderr = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success() && stderr.is_empty(), "{}: {stderr}", output.status);
    String::from_utf8(output.stdout).unwrap()
}

/// Panics unless `stdout` is one JSON object with the keys that every result has.
#[track_caller]
pub fn result(stdout: &str) -> Value {
    let result: Value = serde_json::from_str(stdout).unwrap();
    assert!(result["device"].is_string() && number(&result["seconds"]) >= 0.0, "{result}");
    assert!(STATS.iter().all(|key| result["stats"][key].is_u64()), "{result}");
    result
}

#[track_caller]
pub fn number(value: &Value) -> f64 {
    value.as_f64().unwrap_or_else(|| panic!("{value} is not a number"))
}
