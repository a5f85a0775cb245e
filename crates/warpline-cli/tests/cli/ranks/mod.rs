//! The command under Open MPI's `mpirun`.

mod decompose;
mod fit;
mod general;
mod jobs;
#[path = "../../../../warpline-mpi/tests/ranks/mpirun.rs"]
mod mpirun;
mod solve;

use std::process::Command;

use serde_json::Value;

use crate::folder::{Folder, binary, finish, result, succeeded};

/// Runs commands in a folder, on this many ranks.
#[derive(Clone, Copy)]
pub struct Ranks<'a>(pub &'a Folder, pub usize);

impl Ranks<'_> {
    pub fn command(self, line: &str) -> Command {
        self.scripted(r#"exec "$@""#, line)
    }

    /// Each rank is a shell that has its number in `$rank`, and the command in `$@`.
    fn scripted(self, script: &str, line: &str) -> Command {
        let mut command = mpirun::mpirun(self.1, "sh");
        command.args(["-c", &format!("rank=$OMPI_COMM_WORLD_RANK; {script}"), "sh"]).arg(binary());
        // The launcher then adds no words of its own to a rank's.
        command.args(line.split_whitespace()).env("OMPI_MCA_orte_execute_quiet", "1");
        command.current_dir(self.0.path("."));
        command
    }

    #[track_caller]
    pub fn json(self, line: &str) -> Value {
        let result = result(&succeeded(finish(self.command(&format!("{line} --json")))));
        assert_eq!(result["ranks"].as_u64().unwrap_or(1), self.1 as u64);
        result
    }

    /// Panics unless the job ends with this status and one error, and changes no file.
    #[track_caller]
    fn fails(self, line: &str, status: i32, words: &[&str]) {
        let message = self.0.refuses(self.command(line), status, words);
        assert_eq!(message.matches("error:").count(), 1, "{message}");
    }
}

#[test]
fn what_is_not_spread_over_ranks_is_done_once() {
    let folder = Folder::without_gpus();
    for line in ["devices --device cpu --threads 3", "--version"] {
        assert_eq!(succeeded(finish(Ranks(&folder, 3).command(line))), folder.text(line));
    }
    Ranks(&folder, 3).fails("solve --no-such-flag", 2, &["--no-such-flag"]);
}
